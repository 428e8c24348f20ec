"""Turns a file into its text, or into an error that names the file and the cause.

`read_document` and `document_text` refuse a file if any part of it cannot be read. `read_file` and
`read_content` return the rest, with a list of what is missing. `formats.registry` lists the formats.
"""

import os
import re
from importlib import import_module
from pathlib import Path

from dice_hf.documents.formats import mail
from dice_hf.documents.formats.base import MAX_BYTES, FileText, UnreadableFile
from dice_hf.documents.formats.layout import normalise
from dice_hf.documents.formats.registry import DOCUMENT_SUFFIXES as DOCUMENT_SUFFIXES
from dice_hf.documents.formats.registry import MAIL, recognise
from dice_hf.text.limits import check_size
from dice_hf.utils.decoding import decode
from dice_hf.utils.extras import needs_extra

_ENCODED_MAIL = re.compile(
    rf"^[> ]*({mail.ENCODING}: *(base64|quoted-printable) *$|(From|To|Subject): *=\?[\w-]+\?[BQ]\?)",
    re.IGNORECASE | re.MULTILINE,
)
_DATA_URL = re.compile(r"data:[\w/+.-]+;base64,[\w+/=]+")


def read_document(path: str | os.PathLike[str]) -> str:
    """Return the text that a person sees when they open a file. Nothing in it is hidden yet.

    Headers, footers, text boxes, tables, a form's answers and an e-mail's attachments are included. Invisible
    text and comments are not. Formats other than plain text and e-mail need the `documents` extra.

    Args:
        path: A PDF, Word, RTF, OpenDocument, HTML, e-mail, Markdown or text file. A CSV, JSON or XLSX file
            is read as one document.

    Returns:
        The text. A form is written as `Label: value` lines, and a table with a header as Markdown.

    Raises:
        ValueError: The file is encrypted, damaged, empty, too large or in another format, or a part of it,
            such as a scanned page, cannot be read. The message names the file and the cause.
        OSError: The file cannot be opened.

    Example:
        >>> text = dice_hf.read_document("docs/examples/applications/priya_sharma.pdf")
        >>> "Priya Sharma" in text
        True
    """
    return _require_complete(read_file(path), str(path))


def document_text(data: bytes, name: str) -> str:
    """Return what `read_document` gives for a file with this content and name."""
    return _require_complete(read_content(data, name), name)


def read_file(path: str | os.PathLike[str]) -> FileText:
    """Read as much of a file as possible. If nothing can be read, a `ValueError` names the file and cause."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; pass a file")
    with path.open("rb") as file:
        return read_content(file.read(MAX_BYTES + 1), str(path))


def read_content(data: bytes, name: str) -> FileText:
    """Return what `read_file` gives for a file with this content and name."""
    try:
        text, left_out = _run_reader(data, Path(name).suffix)
    except UnreadableFile as cause:
        raise UnreadableFile(f"{name} {cause}") from cause.__cause__
    text = _DATA_URL.sub("", text).replace("\r\n", "\n").replace("\r", "\n").rstrip()
    if not text:
        _require_complete(FileText(text, left_out), name)  # An unread part is the more useful explanation.
        raise ValueError(f"{name} holds no text; if it is a scan, run OCR on it")
    if _ENCODED_MAIL.search(text):
        raise ValueError(f"{name} holds an e-mail that is still encoded; save each message as an .eml file")
    check_size([text], name)
    return FileText(text, left_out)


def _require_complete(content: FileText, name: str) -> str:
    if content.left_out:
        advice = ". Run OCR on it" if any(part.endswith("a scan") for part in content.left_out) else ""
        raise ValueError(f"{name} has a part that cannot be read: {'; '.join(content.left_out)}{advice}")
    return content.text


def _run_reader(data: bytes, suffix: str) -> FileText:
    if len(data) > MAX_BYTES:
        raise UnreadableFile(f"is larger than the limit of {MAX_BYTES // 2**20} MB")
    file_format = recognise(data, suffix.lower())
    try:
        if not file_format.module:
            return FileText(decode(data, "it"))
        if file_format is MAIL:
            return mail.read(data, read_part=_run_reader)
        with needs_extra("documents"):
            text, left_out = import_module(f"dice_hf.documents.formats.{file_format.module}").read(data)
        return FileText(normalise(text), left_out)
    except (UnreadableFile, ImportError):
        raise
    except Exception as error:  # Parsers raise errors of every type on a damaged file.
        raise UnreadableFile(f"is damaged, or is not in {file_format.name} format ({error})") from error
