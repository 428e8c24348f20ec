"""Explains which optional extra to install when a library is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap imports in this. If a library is missing, the `ImportError` says which extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library in ("", "dice_hf"):
            raise
        message = f'This needs {library}, which is not installed. Run: pip install "dice-hf[{extra}]"'
        raise ImportError(message, name=library) from error
