"""`read_document`: from a file to its text, or to an error that names the file and the cause."""

import os
import re
from email.parser import BytesHeaderParser
from importlib import import_module
from pathlib import Path

from dice_hf.documents.formats import mail
from dice_hf.documents.formats.base import MAX_BYTES, Reading, Refused
from dice_hf.documents.formats.layout import plain
from dice_hf.text.limits import check_size
from dice_hf.utils.decoding import decode
from dice_hf.utils.extras import needs_extra

_DOCUMENTS = {
    ".pdf": "PDF",
    ".docx": "Word",
    ".doc": "Word 97",
    ".rtf": "RTF",
    ".odt": "OpenDocument",
    ".eml": "e-mail",
    **dict.fromkeys((".html", ".htm", ".xhtml"), "HTML"),
    **dict.fromkeys((".txt", ".text", ".md", ".markdown"), "text"),
}
DOCUMENT_SUFFIXES = tuple(_DOCUMENTS)
_KINDS = _DOCUMENTS | {".xlsx": "Excel"} | dict.fromkeys((".csv", ".tsv", ".json", ".jsonl"), "text")
_MODULES = {
    "PDF": "pdf",
    "Word": "word",
    "Word 97": "old_word",
    "RTF": "rtf",
    "OpenDocument": "opendocument",
    "HTML": "html",
    "Excel": "workbook",
}
"""Each kind's reader, which is imported when it is first needed."""
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SIGNATURES = (
    (b"%PDF-", b"", "PDF"),
    (b"{\\rtf", b"", "RTF"),
    (_ZIP, b"mimetypeapplication/vnd.oasis.opendocument.text", "OpenDocument"),
    (_ZIP, b"word/document", "Word"),
    (_ZIP, b"xl/workbook.xml", "Excel"),
    (_OLD_OFFICE, "WordDocument".encode("utf-16-le"), "Word 97"),
)
"""How a kind of file starts, and what it holds somewhere."""

_MAIL_ONLY_HEADERS = ("MIME-Version", mail.ENCODING, "Message-ID")
_STILL_ENCODED = re.compile(
    rf"^[> ]*({mail.ENCODING}: *(base64|quoted-printable) *$|(From|To|Subject): *=\?[\w-]+\?[BQ]\?)",
    re.IGNORECASE | re.MULTILINE,
)
_EMBEDDED_FILE = re.compile(r"data:[\w/+.-]+;base64,[\w+/=]+")


def read_document(path: str | os.PathLike[str]) -> str:
    """Return the text that a person sees in a PDF, Word, RTF, OpenDocument, HTML, e-mail or text file.

    Headers, footers, text boxes, tables, a form's answers and an e-mail's attachments are included. Invisible
    text and comments are not. A file that is encrypted, damaged, empty, too large or in another format, or of
    which a part such as a scanned page cannot be read, raises a `ValueError` that names it.
    """
    return _whole(read_file(path), str(path))


def document_text(data: bytes, name: str) -> str:
    """Return what `read_document` gives for a file with this content and name."""
    return _whole(read_content(data, name), name)


def read_file(path: str | os.PathLike[str]) -> Reading:
    """Read as much of a file as can be read. If nothing can, a `ValueError` names the file and the cause."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; pass a file")
    with path.open("rb") as file:
        return read_content(file.read(MAX_BYTES + 1), str(path))


def read_content(data: bytes, name: str) -> Reading:
    """Return what `read_file` gives for a file with this content and name."""
    try:
        text, left_out = _read(data, Path(name).suffix)
    except Refused as cause:
        raise Refused(f"{name} {cause}") from cause.__cause__
    text = _EMBEDDED_FILE.sub("", text).replace("\r\n", "\n").replace("\r", "\n").rstrip()
    if not text:
        _whole(Reading(text, left_out), name)
        raise ValueError(f"{name} holds no text; if it is a scan, run OCR on it")
    if _STILL_ENCODED.search(text):
        raise ValueError(f"{name} holds an e-mail that is still encoded; save each message as an .eml file")
    check_size([text], name)
    return Reading(text, left_out)


def _whole(reading: Reading, name: str) -> str:
    if reading.left_out:
        advice = ". Run OCR on it" * any(part.endswith("a scan") for part in reading.left_out)
        raise ValueError(f"{name} has a part that cannot be read: {'; '.join(reading.left_out)}{advice}")
    return reading.text


def _kind(data: bytes, suffix: str) -> str:
    """The content decides where it can, since files are often misnamed and a pipe has no name."""
    if len(data) > MAX_BYTES:
        raise Refused(f"is larger than the limit of {MAX_BYTES // 2**20} MB")
    for start, inside, kind in _SIGNATURES:
        if data.startswith(start) and inside in data:
            return kind
    if data.startswith(_OLD_OFFICE):
        raise Refused(
            "is encrypted, or in an old Office format; save it as .docx or .xlsx without a password"
        )
    if suffix and suffix not in _KINDS:
        raise Refused(f"is in a format that is not read; the formats are {', '.join(_KINDS)}")
    headers = BytesHeaderParser().parsebytes(data[: 2**16])
    if any(name in headers for name in _MAIL_ONLY_HEADERS):
        return "e-mail"
    # Job sites give the name of a Word file to a web page.
    return "HTML" if suffix == ".doc" and b"<html" in data[:4096].lower() else _KINDS.get(suffix, "text")


def _read(data: bytes, suffix: str) -> Reading:
    kind = _kind(data, suffix.lower())
    try:
        if kind == "text":
            return Reading(decode(data, "it"))
        if kind == "e-mail":
            return mail.read(data, _read)
        if kind == "Word 97" and not data.startswith(_OLD_OFFICE):
            raise ValueError("it does not start as one")
        with needs_extra("documents"):
            text, left_out = import_module(f"dice_hf.documents.formats.{_MODULES[kind]}").read(data)
        return Reading(plain(text), left_out)
    except (Refused, ImportError):
        raise
    except Exception as error:  # Parsers raise errors of every type on a damaged file.
        raise Refused(f"is damaged, or is no {kind} file ({error})") from error
