"""The most text that one call takes."""

from collections.abc import Iterable

MAX_CHARACTERS = 2_000_000
"""The limit for one text, chat or reply, about 350,000 English words. Each word takes several objects."""


def check_size(texts: Iterable[str], what: str = "A text") -> None:
    """Raise a `ValueError` if the texts together are over the limit. `what` names them in its message."""
    if (size := sum(map(len, texts))) > MAX_CHARACTERS:
        raise ValueError(
            f"{what} has {size:,} characters, and the limit is {MAX_CHARACTERS:,}. Split it into several."
        )
