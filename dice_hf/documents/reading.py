"""`read_document`: from a file to its text, or to an error that names the file and the cause."""

import email
import email.policy
import mimetypes
import os
import re
from collections.abc import Iterator
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import Any, NamedTuple

from dice_hf.data.decoding import decode
from dice_hf.documents.formats import MAX_BYTES, Refused, docx_text, html_text, pdf_text
from dice_hf.extras import needs_extra
from dice_hf.text.limits import check_size

_KINDS = {
    ".pdf": "PDF",
    ".docx": "Word",
    ".eml": "e-mail",
    **dict.fromkeys((".html", ".htm", ".xhtml"), "HTML"),
    **dict.fromkeys((".txt", ".text", ".md", ".markdown"), "text"),
}
DOCUMENT_SUFFIXES = tuple(_KINDS)

_HEADERS = ("From", "Reply-To", "To", "Cc", "Date", "Subject")
_ENCODING = "Content-Transfer-Encoding"
_MAIL_ONLY_HEADERS = ("MIME-Version", _ENCODING, "Message-ID")
_BODIES = ("text/plain", "text/html", "multipart/")
_STILL_ENCODED = re.compile(
    rf"^[> ]*({_ENCODING}: *(base64|quoted-printable) *$|(From|To|Subject): *=\?[\w-]+\?[BQ]\?)", re.I | re.M
)
_EMBEDDED_FILE = re.compile(r"data:[\w/+.-]+;base64,[\w+/=]+")


class Reading(NamedTuple):
    """What was read of a file."""

    text: str
    left_out: tuple[str, ...] = ()
    """Each part that a person would see but that could not be read, such as "page 2, which is a scan"."""


def read_file(path: str | os.PathLike[str]) -> Reading:
    """Read as much of a file as can be read. If nothing can, a `ValueError` names the file and the cause."""
    return Reading(read_document(path))


def read_content(data: bytes, name: str) -> Reading:
    """Return what `read_file` gives for a file with this content and name."""
    return Reading(document_text(data, name))


def read_document(path: str | os.PathLike[str]) -> str:
    """The text of a PDF, Word, HTML, e-mail, Markdown or plain text file.

    Headers, footers, text boxes, tables and an e-mail's attachments are included. A file that is a scan,
    encrypted, damaged, empty, too large or in another format raises a `ValueError` that names it.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; pass a file")
    with path.open("rb") as file:
        return document_text(file.read(MAX_BYTES + 1), str(path))


def document_text(data: bytes, name: str) -> str:
    """What `read_document` gives for a file with this content and name."""
    text = _EMBEDDED_FILE.sub("", _text(data, name, Path(name).suffix))
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip()
    if not text:
        raise ValueError(f"{name} holds no text; if it is a scan, run OCR on it")
    if _STILL_ENCODED.search(text):
        raise ValueError(f"{name} holds an e-mail that is still encoded; save each message as an .eml file")
    check_size([text], name)
    return text


def _kind(data: bytes, suffix: str) -> str:
    """The content decides where it can, since files are often misnamed and a pipe has no name."""
    if len(data) > MAX_BYTES:
        raise Refused(f"is larger than the limit of {MAX_BYTES // 2**20} MB")
    if data.startswith(b"%PDF-"):
        return "PDF"
    if data.startswith(b"PK\x03\x04") and b"word/document" in data:
        return "Word"
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Refused("is encrypted, or in an old Office format; save it as .docx without a password")
    if suffix and suffix not in _KINDS:
        raise Refused(f"is in a format that is not read; the formats are {', '.join(_KINDS)}")
    headers = BytesHeaderParser().parsebytes(data[: 2**16])
    return "e-mail" if any(name in headers for name in _MAIL_ONLY_HEADERS) else _KINDS.get(suffix, "text")


def _text(data: bytes, name: str, suffix: str) -> str:
    readers = {"PDF": pdf_text, "Word": docx_text, "HTML": html_text, "e-mail": _mail_text}
    try:
        kind = _kind(data, suffix.lower())
        if kind != "text":
            with needs_extra("documents"):
                return readers[kind](data).strip()
    except Refused as cause:
        raise Refused(f"{name} {cause}") from None
    except ImportError:
        raise
    except Exception as error:  # Parsers raise errors of every type on a damaged file.
        raise Refused(f"{name} is damaged, or is no {kind} file ({error})") from error
    return decode(data, name)


def _mail_text(data: bytes) -> str:
    return "\n\n".join(_message(email.message_from_bytes(data, policy=email.policy.default)))


def _message(message: Any) -> Iterator[str]:
    yield "\n".join(f"{name}: {value}" for name in _HEADERS for value in message.get_all(name, ()))
    yield from _parts(message)


def _parts(part: Any) -> Iterator[str]:
    """The text of each part. Attachments' file names are left out, since they are often the sender's own."""
    kind = part.get_content_type()
    if kind == "message/rfc822":
        yield from _message(part.get_content())
    elif part.is_multipart():
        children = part.get_payload()
        if kind == "multipart/encrypted":
            raise Refused("is encrypted; save it decrypted")
        if kind == "multipart/alternative":
            # They repeat one another, and the last is the fullest.
            children = [child for child in children if child.get_content_type().startswith(_BODIES)][-1:]
        elif kind == "multipart/signed":
            children = children[:1]
        for child in children:
            yield from _parts(child)
    elif not (kind.startswith("image/") and "Content-ID" in part and not part.is_attachment()):
        yield _leaf(part)
    if part.defects:
        raise Refused(f"is damaged or cut short ({type(part.defects[0]).__name__})")


def _leaf(part: Any) -> str:
    kind, name = part.get_content_type(), part.get_filename() or ""
    # The library passes a part on undecoded unless this header is exactly one that it knows.
    if header := part[_ENCODING]:
        if header.cte not in ("7bit", "8bit", "binary", "base64", "quoted-printable"):
            raise Refused(f"has a part in an unknown encoding, {header.cte}")
        part.replace_header(_ENCODING, header.cte)
    if kind in ("text/plain", "text/html") and part.get_content_charset() and not name:
        text = part.get_content(errors="strict")
        return html_text(text) if kind == "text/html" else text
    suffix = Path(name).suffix or mimetypes.guess_extension(kind) or ".bin"
    return _text(part.get_payload(decode=True), f"has a part, {name or kind}, that", suffix)
