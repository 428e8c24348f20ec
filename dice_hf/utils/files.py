"""Writing a file or a folder so that a kill at any point leaves the old one or the new one."""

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
"""How the name of unfinished work starts. A killed process leaves it behind."""
_READY = f"{PARTIAL}ready-"
CONFIG = "config.json"


def writing(path: Path) -> AbstractContextManager[IO[bytes]]:
    """A file that takes `path`'s place if no error is raised. Several processes may write one at once."""
    return atomic_save(path, part_file=PARTIAL + uuid4().hex)


def write_bytes(path: Path, content: bytes) -> None:
    with writing(path) as file:
        file.write(content)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json.dumps(value).encode())


def _names(folder: Path, patterns: Sequence[str]) -> set[Path]:
    found = {path.relative_to(folder) for pattern in patterns for path in folder.glob(pattern)}
    return {name for name in found if not (name.parts[0].startswith(PARTIAL) or (folder / name).is_dir())}


def _discard_unfinished(folder: Path) -> None:
    # By a rename first, or a kill would leave half of a copy that `settled` trusts.
    for ready in list(folder.glob(f"{_READY}*")):
        ready.rename(folder / f"{PARTIAL}{uuid4().hex}")
    for path in list(folder.glob(f"{PARTIAL}*")):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@contextmanager
def saving(folder: Path, stale: Sequence[str] = ()) -> Iterator[Path]:
    """Yields an empty folder to fill, whose files then replace `folder`'s, along with any that match `stale`.

    One that exists may hold other files or be a mount, so it cannot be swapped whole. Instead its config.json
    goes first, and until the other files have followed, `settled` finds them in the whole copy beside it.
    """
    key = hashlib.sha256(bytes(folder.resolve())).hexdigest()
    with FileLock(Path(tempfile.gettempdir(), f"dice-hf-{key}.lock")):
        new = not folder.exists()
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=folder.parent if new else folder) as scratch:
            (fresh := Path(scratch, "files")).mkdir()
            yield fresh
            ready = fresh.rename(folder if new else folder / f"{_READY}{uuid4().hex}")
        if new:
            return
        names = _names(ready, ["**/*"])
        for name in sorted(names, key=lambda name: name != Path(CONFIG)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(folder / name, (ready / name).read_bytes())
        for name in _names(folder, stale) - names:
            (folder / name).unlink()
            with suppress(OSError):
                os.removedirs((folder / name).parent)  # Only if that was their last file.
        _discard_unfinished(folder)


def settled(folder: Path) -> Path:
    """Where to read what was last saved to `folder`: itself, unless that save was cut short."""
    config = folder / CONFIG
    for ready in folder.glob(f"{_READY}*") if config.is_file() else ():
        if (ready / CONFIG).read_bytes() == config.read_bytes():
            return ready
    return folder
