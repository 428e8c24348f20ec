"""Warns of a text that the detector cannot read, and would pass on with its groups in it."""

import re
import warnings

_LATIN = re.compile(r"[A-Za-zÀ-ʯḀ-ỿ]")


class UnreadableTextWarning(UserWarning):
    pass


def is_unreadable(text: str) -> bool:
    return not text.isascii() and 2 * len(_LATIN.findall(text)) < sum(map(str.isalpha, text))


def warn_if_unreadable(text: str) -> None:
    if is_unreadable(text):
        warnings.warn(
            "Most of this text is not in the Latin script. The detector reads English, so names and groups "
            "in it may stay visible. Pass the names that you know as hide=.",
            UnreadableTextWarning,
            stacklevel=2,
        )
