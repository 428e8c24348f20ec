"""The file formats that can be read, and how a file's format is recognised.

To add a format:

1. Write a module in this package with a function `read(data: bytes) -> FileText`. It returns the text that a
   person who opens the file would see. Write tables with `layout.table_text`, enforce the limits in `base`,
   and raise `UnreadableFile` to refuse a file. Any other exception is reported as a damaged file.
2. Add a row to `FORMATS`. `read_document`, `hide --input`, the audit, the demo and the server all use it.
3. Add any library that the reader needs to the `documents` extra in pyproject.toml.
"""

from email.parser import BytesHeaderParser
from typing import NamedTuple

from dice_hf.documents.formats.base import OLD_OFFICE_START, ZIP_START, UnreadableFile


class FileFormat(NamedTuple):
    """One format, with the module that reads it and the signs by which it is recognised."""

    name: str
    """What error messages call the format."""
    module: str
    """The reader's module in this package. It is imported on first use, since its libraries are optional."""
    suffixes: tuple[str, ...]
    starts_with: bytes = b""
    """The first bytes of every such file. If this is given, the content overrides the file's suffix."""
    contains: bytes = b""
    """Bytes that tell the format from others with the same start, such as a name inside a zip archive."""
    is_table: bool = False
    """Whether such a file usually holds one person a row, and so is not listed among the documents."""


MAIL = FileFormat("e-mail", "mail", (".eml",))
HTML = FileFormat("HTML", "html", (".html", ".htm", ".xhtml"))
TEXT = FileFormat("text", "", (".txt", ".text", ".md", ".markdown"))
FORMATS = (
    FileFormat("PDF", "pdf", (".pdf",), b"%PDF-"),
    FileFormat("Word", "word", (".docx",), ZIP_START, b"word/document"),
    FileFormat("Word 97", "old_word", (".doc",), OLD_OFFICE_START, "WordDocument".encode("utf-16-le")),
    FileFormat("RTF", "rtf", (".rtf",), b"{\\rtf"),
    FileFormat(
        "OpenDocument",
        "opendocument",
        (".odt",),
        ZIP_START,
        b"mimetypeapplication/vnd.oasis.opendocument.text",
    ),
    MAIL,
    HTML,
    TEXT,
    FileFormat("Excel", "workbook", (".xlsx",), ZIP_START, b"xl/workbook.xml", is_table=True),
    FileFormat("text", "", (".csv", ".tsv", ".json", ".jsonl"), is_table=True),
)
"""Every format. One with no module is plain text, and is only decoded."""

DOCUMENT_SUFFIXES = tuple(suffix for one in FORMATS if not one.is_table for suffix in one.suffixes)
_BY_SUFFIX = {suffix: one for one in FORMATS for suffix in one.suffixes}
_MAIL_ONLY_HEADERS = ("MIME-Version", "Content-Transfer-Encoding", "Message-ID")


def recognise(data: bytes, suffix: str) -> FileFormat:
    """Return a file's format. The content comes first, since files are often misnamed or have no name."""
    for candidate in FORMATS:
        if candidate.starts_with and data.startswith(candidate.starts_with) and candidate.contains in data:
            return candidate
    if data.startswith(OLD_OFFICE_START):
        raise UnreadableFile(
            "is encrypted, or in an old Office format; save it as .docx or .xlsx without a password"
        )
    if suffix and suffix not in _BY_SUFFIX:
        raise UnreadableFile(f"is in a format that is not read; the formats are {', '.join(_BY_SUFFIX)}")
    headers = BytesHeaderParser().parsebytes(data[: 2**16])
    if any(name in headers for name in _MAIL_ONLY_HEADERS):
        return MAIL
    if suffix == ".doc" and b"<html" in data[:4096].lower():
        return HTML  # Job sites export web pages under the name of a Word file.
    return _BY_SUFFIX.get(suffix, TEXT)
