"""Helps commands to print text that a user or a model wrote, and to report a failed check."""

import io
import re
import shutil
import sys
import textwrap
from itertools import zip_longest


class Failed(Exception):
    """The command ran to its end, and a check that the user asked for did not pass."""

    status = 3


def prepare_output() -> None:
    """Print characters that the terminal's encoding lacks as escapes, instead of raising an error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def printable(text: str) -> str:
    """Replace control characters with escapes, since a terminal would obey them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)


def side_by_side(left: str, right: str) -> str:
    """Wrap two texts into columns that fit the terminal."""
    width = max(20, (min(shutil.get_terminal_size().columns, 120) - 5) // 2)
    columns = [
        [row for line in printable(text).splitlines() for row in textwrap.wrap(" ".join(line.split()), width)]
        for text in (left, right)
    ]
    return "\n".join(f"  {a:<{width}} | {b}".rstrip() for a, b in zip_longest(*columns, fillvalue=""))
