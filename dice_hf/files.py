"""Writing a file or a folder so that an interruption leaves the old one or the new one."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PARTIAL = ".partial-"
"""How the name of unfinished work starts. A killed process leaves it behind."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path of the same name to write to, which takes `path`'s place if no error is raised."""
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=path.parent) as scratch:
        fresh, old = Path(scratch, path.name), Path(scratch, f"{path.name}.old")
        yield fresh
        try:
            # No rename replaces a folder that holds files.
            if fresh.is_dir() and path.is_dir():
                path.rename(old)
            fresh.replace(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as fresh:
        fresh.write_text(json.dumps(value))
