"""Printing text that a user or a model wrote."""

import codecs
import io
import os
import re
import shutil
import sys
import textwrap
from itertools import zip_longest


class Failed(Exception):
    """The command ran to its end, and a check that the user asked for did not pass."""

    status = 3


def restart_in_utf8() -> None:
    """An ASCII locale garbles other characters in arguments, and only Python's start-up can change that."""
    if sys.getfilesystemencoding() == "ascii" and not all(map(str.isascii, sys.argv[1:])):
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def prepare_streams() -> None:
    """ASCII streams carry UTF-8, as in Python's C locale. What another encoding lacks is spelled out."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.closed:
            if codecs.lookup(stream.encoding).name == "ascii":
                stream.reconfigure(encoding="utf-8", errors=stream.errors)
            if stream is sys.stdout:
                stream.reconfigure(errors="backslashreplace")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)


def side_by_side(left: str, right: str) -> str:
    width = max(20, (min(shutil.get_terminal_size().columns, 120) - 5) // 2)
    columns = [
        [row for line in printable(text).splitlines() for row in textwrap.wrap(" ".join(line.split()), width)]
        for text in (left, right)
    ]
    return "\n".join(f"  {a:<{width}} | {b}".rstrip() for a, b in zip_longest(*columns, fillvalue=""))
