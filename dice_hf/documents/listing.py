"""Lists the files under a folder, and gives a reason for everything that it leaves out."""

import stat
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from dice_hf.documents.reading import DOCUMENT_SUFFIXES
from dice_hf.documents.tables.reading import TABLE_SUFFIXES

# Programs make these lock files, thumbnails, bins and histories. Some hold old or deleted documents.
_SYSTEM_FILES = (
    "._*",
    "~$*",
    "thumbs.db",
    "desktop.ini",
    "__macosx",
    "$recycle.bin",
    ".trash*",
    ".spotlight-v100",
    ".fseventsd",
    ".git",
    ".hg",
    ".svn",
    ".venv",
    ".cache",
    ".stversions",
    ".dropbox.cache",
    ".ipynb_checkpoints",
)


@dataclass
class Listing:
    """What a folder holds. Each message starts with the path that it is about."""

    files: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    """Paths that may hold documents but cannot be opened, such as a broken link."""
    passed_over: dict[Path, str] = field(default_factory=dict)
    """Paths that hold no further document, such as a lock file or a second link to one folder."""


def list_files(path: Path, avoid: Sequence[Path] = ()) -> Listing:
    """List a file itself, or the files at any depth in a folder, in order.

    Links are followed, unless they lead to one of the folders in `avoid`.
    """
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if not path.is_dir():
        return Listing([path])
    listing, root = Listing(), path.resolve()
    avoided = [folder.resolve() for folder in avoid]
    seen = {root}
    waiting = deque(sorted(path.iterdir()))
    while waiting:
        entry = waiting.popleft()
        try:
            if _is_system_file(entry):
                listing.passed_over[entry] = f"{entry} is a system file or a program's working file"
                continue
            mode, target = entry.stat().st_mode, entry.resolve()
            if any(map(target.is_relative_to, avoided)):
                listing.passed_over[entry] = f"{entry} leads to the copies or their keys"
            elif stat.S_ISREG(mode):
                listing.files.append(entry)
            elif not stat.S_ISDIR(mode):
                listing.unreadable[entry] = f"{entry} is a pipe or a device, not a file"
            elif target in seen or (entry.is_symlink() and target.is_relative_to(root)):
                listing.passed_over[entry] = f"{entry} leads to a folder that is listed under another name"
            elif root.is_relative_to(target):
                listing.passed_over[entry] = f"{entry} leads to a folder above {path}"
            else:
                seen.add(target)
                waiting.extend(sorted(entry.iterdir()))
        except OSError as error:
            broken = isinstance(error, FileNotFoundError) and entry.is_symlink()
            cause = "is a broken link" if broken else f"cannot be opened ({error.strerror})"
            listing.unreadable[entry] = f"{entry} {cause}"
    listing.files.sort()
    return listing


def _is_system_file(path: Path) -> bool:
    """Whether a program made the file for itself. A leading dot is not enough, as `.NET lead.pdf` shows."""
    name = path.name.lower()
    if any(fnmatch(name, pattern) for pattern in _SYSTEM_FILES):
        return True
    # iCloud leaves a dot file in place of a document that is not downloaded.
    may_be_read = name.endswith((*DOCUMENT_SUFFIXES, *TABLE_SUFFIXES, ".icloud"))
    return name.startswith(".") and " " not in name.partition("~")[0] and path.is_file() and not may_be_read
