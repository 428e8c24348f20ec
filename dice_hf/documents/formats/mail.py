"""Reads an e-mail with its attachments."""

import email
import email.policy
import mimetypes
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dice_hf.documents.formats.base import FileText, UnreadableFile

ENCODING = "Content-Transfer-Encoding"
_SHOWN_HEADERS = ("From", "Reply-To", "To", "Cc", "Date", "Subject")
_BODY_TYPES = ("text/plain", "text/html", "multipart/")
# Text that is marked ISO-8859-1 is often Windows-1252, whose letters then come out as control characters.
_WINDOWS_1252 = {code: bytes([code]).decode("cp1252", "ignore") for code in range(0x80, 0xA0)}
PartReader = Callable[[bytes, str], FileText]
"""A function that reads an attachment or an HTML body, given its content and its suffix."""


def read(data: bytes, read_part: PartReader) -> FileText:
    parts = list(_read_message(email.message_from_bytes(data, policy=email.policy.default), read_part))
    text = "\n\n".join(part.text for part in parts if part.text).translate(_WINDOWS_1252)
    return FileText(text, tuple(missing for part in parts for missing in part.left_out))


def _read_message(message: Any, read_part: PartReader) -> Iterator[FileText]:
    headers = (f"{name}: {value}" for name in _SHOWN_HEADERS for value in message.get_all(name, ()))
    yield FileText("\n".join(headers))
    yield from _read_parts(message, read_part)


def _read_parts(part: Any, read_part: PartReader) -> Iterator[FileText]:
    """Yield the text of each part. Attachments' file names are left out, since they often name the sender."""
    kind = part.get_content_type()
    is_inline_picture = kind.startswith("image/") and "Content-ID" in part and not part.is_attachment()
    if kind == "message/rfc822":
        yield from _read_message(part.get_content(), read_part)
    elif part.is_multipart():
        children = part.get_payload()
        if kind == "multipart/encrypted":
            raise UnreadableFile("is encrypted; save it decrypted")
        if kind == "multipart/alternative":
            # The alternatives repeat one another, and the last is the most complete.
            children = [child for child in children if child.get_content_type().startswith(_BODY_TYPES)][-1:]
        elif kind == "multipart/signed":
            children = children[:1]
        for child in children:
            yield from _read_parts(child, read_part)
    elif not is_inline_picture:
        yield _read_single_part(part, read_part)
    if part.defects:
        raise UnreadableFile(f"is damaged or cut short ({type(part.defects[0]).__name__})")


def _read_single_part(part: Any, read_part: PartReader) -> FileText:
    kind, name = part.get_content_type(), part.get_filename() or ""
    # The library passes a part on undecoded unless this header is exactly one that it knows.
    if header := part[ENCODING]:
        if header.cte not in ("7bit", "8bit", "binary", "base64", "quoted-printable"):
            raise UnreadableFile(f"has a part in an unknown encoding, {header.cte}")
        part.replace_header(ENCODING, header.cte)
    if kind in ("text/plain", "text/html") and part.get_content_charset() and not name:
        text = part.get_content(errors="strict")
        return read_part(text.encode(), ".html") if kind == "text/html" else FileText(text)
    suffix = Path(name).suffix or mimetypes.guess_extension(kind) or ".bin"
    try:
        text, left_out = read_part(part.get_payload(decode=True), suffix)
    except UnreadableFile as cause:
        return FileText("", (f"the attachment {name or kind}, which {cause}",))
    return FileText(text, tuple(f"in the attachment {name or kind}, {missing}" for missing in left_out))
