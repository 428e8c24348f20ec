"""From a file's bytes to text, in the encodings that editors and spreadsheets save."""

import codecs
import re
from pathlib import Path

from bs4.dammit import UnicodeDammit

MAX_BYTES = 256 * 2**20

# After a byte-order mark, in this order. Latin-1 takes any bytes, which keeps the library from guessing.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
_EMPTY = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_LE)
_NOT_TEXT = {
    b"PK\x03\x04": "is a workbook or a zip archive; save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "is an Office document; save it as CSV or plain text",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"%PDF-": "is a PDF; save its text as CSV or plain text",
    b"{\\rtf": "is rich text; save it as plain text",
    b"version https://git-lfs": "is a Git LFS pointer; fetch the real file with `git lfs pull`",
}


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{path} holds more than the limit of {MAX_BYTES // 2**20} MB; pass a part of it")


def read_bytes(path: Path) -> bytes:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; pass a file")
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    check_size(path, path.stat().st_size)
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    check_size(path, len(data))  # A pipe has no size until it is read.
    return data


def _check_whole(path: Path, data: bytes, encoding: str | None) -> None:
    """Refuses damaged UTF-8, whose sound characters would each be read as two or three wrong ones."""
    if encoding == "latin-1" or (encoding == "windows-1252" and not data.decode(errors="ignore").isascii()):
        line = data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise ValueError(f"{path}, line {line}: not valid utf-8 text; save the file as UTF-8")


def decode(data: bytes, path: Path) -> str:
    """The text, with `\\n` line ends and no byte-order marks."""
    for start, cause in _NOT_TEXT.items():
        if data.startswith(start):
            raise ValueError(f"{path} {cause}")
    if data in _EMPTY:
        return ""
    found = UnicodeDammit(data, user_encodings=_ENCODINGS)
    text = (found.unicode_markup or "").rstrip("\0\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{path}, line {line}: a NUL byte, which no text holds; save the file as UTF-8 text")
    _check_whole(path, data, found.original_encoding)
    # Joining two files leaves the second one's mark in the middle.
    text = text.replace("\ufeff", "")
    # Python's csv module on Windows ends a line with two returns. Without a line feed, each ends a line.
    text = re.sub(r"(?<!\r)\r+\n", "\n", text).replace("\r", "\n")
    # A table copied from a chat keeps its code fence. Its line stays, so that line numbers hold.
    fenced = re.fullmatch(r"(\s*)```\w*(\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] + fenced[2] if fenced else text
