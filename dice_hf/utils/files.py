"""Writes files and folders so that a process killed at any point leaves the old version or the new one."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from boltons.fileutils import atomic_save
from filelock import FileLock

PARTIAL = ".partial-"
"""The name of an unfinished file or folder starts with this. A killed process leaves such files behind."""
_READY = f"{PARTIAL}ready-"
"""The name of a complete save that is still being copied into place starts with this."""
CONFIG = "config.json"


def atomic_file(path: Path) -> AbstractContextManager[IO[bytes]]:
    """Open a file that replaces `path` if no error is raised. Several processes may write it at once."""
    return atomic_save(path, part_file=PARTIAL + uuid4().hex)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json.dumps(value).encode())


def _relative_files(folder: Path, patterns: Sequence[str]) -> set[Path]:
    found = {path.relative_to(folder) for pattern in patterns for path in folder.glob(pattern)}
    return {name for name in found if not (name.parts[0].startswith(PARTIAL) or (folder / name).is_dir())}


def _discard_unfinished(folder: Path) -> None:
    # Rename first. Otherwise a kill could leave half of a copy that `last_complete_save` trusts.
    for ready in list(folder.glob(f"{_READY}*")):
        ready.rename(folder / f"{PARTIAL}{uuid4().hex}")
    for path in list(folder.glob(f"{PARTIAL}*")):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextmanager
def atomic_folder(folder: Path, stale: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty folder to fill, and then move its files into `folder`.

    Old files that match one of the glob patterns in `stale` are deleted.

    An existing folder may hold other files or be a mount point, so it cannot be swapped whole. Instead the
    complete save is put in a subfolder, and copied out of it, config.json first. If that is interrupted,
    `last_complete_save` returns the subfolder.
    """
    key = hashlib.sha256(bytes(folder.resolve())).hexdigest()
    with FileLock(Path(tempfile.gettempdir(), f"dice-hf-{key}.lock")):
        is_new = not folder.exists()
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=folder.parent if is_new else folder) as scratch:
            fresh = Path(scratch, "files")
            fresh.mkdir()
            yield fresh
            ready = fresh.rename(folder if is_new else folder / f"{_READY}{uuid4().hex}")
        if is_new:
            return
        names = _relative_files(ready, ["**/*"])
        for name in sorted(names, key=lambda name: name != Path(CONFIG)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(folder / name, (ready / name).read_bytes())
        for name in _relative_files(folder, stale) - names:
            (folder / name).unlink()
            with suppress(OSError):
                os.removedirs((folder / name).parent)  # This only removes folders that are now empty.
        _discard_unfinished(folder)


def last_complete_save(folder: Path) -> Path:
    """Return the folder to load from: `folder` itself, unless the last save to it was interrupted."""
    config = folder / CONFIG
    if config.is_file():
        for ready in folder.glob(f"{_READY}*"):
            if (ready / CONFIG).read_bytes() == config.read_bytes():
                return ready
    return folder
