"""The most text that one call takes."""

from collections.abc import Iterable

MAX_CHARACTERS = 2_000_000
"""Of one text, chat or reply: about 350,000 English words. Reading keeps several objects for each word."""


def check_size(texts: Iterable[str], what: str = "A text") -> None:
    """Refuse `texts` if together they are over the limit."""
    if (size := sum(map(len, texts))) > MAX_CHARACTERS:
        raise ValueError(
            f"{what} has {size:,} characters, and the limit is {MAX_CHARACTERS:,}. Split it into several."
        )
