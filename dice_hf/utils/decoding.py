"""Reads a file within a size limit, and decodes its bytes."""

import codecs
import io
from pathlib import Path

from bs4.dammit import UnicodeDammit

MAX_BYTES = 256 * 2**20


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{path} holds more than the limit of {MAX_BYTES // 2**20} MB; pass a part of it")


def read_bytes(path: Path) -> bytes:
    """Return a file's content, or refuse the file if it is over the size limit."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; pass a file")
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    check_size(path, path.stat().st_size)
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    check_size(path, len(data))  # A pipe has no size until it is read.
    return data


def decode(data: bytes, path: Path | str) -> str:
    """Return the text, with `\\n` line ends and no byte-order marks. `path` is only used in an error."""
    if data in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return ""
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text or text.startswith(("%PDF-", "{\\rtf")):
        raise ValueError(
            f"{path} is not plain text: it holds NUL bytes, or is a document or an archive; "
            "unpack it, or save it as UTF-8 text or CSV"
        )
    return io.StringIO(text.replace("\ufeff", ""), newline=None).read()
