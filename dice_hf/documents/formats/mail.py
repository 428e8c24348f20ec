"""Reads an e-mail with its attachments."""

import email
import email.policy
import mimetypes
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dice_hf.documents.formats.base import Reading, Refused

ENCODING = "Content-Transfer-Encoding"
_HEADERS = ("From", "Reply-To", "To", "Cc", "Date", "Subject")
_BODIES = ("text/plain", "text/html", "multipart/")
# Text that is marked ISO-8859-1 is often Windows-1252, whose letters then come out as control characters.
_WINDOWS_1252 = {code: bytes([code]).decode("cp1252", "ignore") for code in range(0x80, 0xA0)}
Reader = Callable[[bytes, str], Reading]
"""Reads a part's content, given its suffix."""


def read(data: bytes, read_part: Reader) -> Reading:
    parts = list(_message(email.message_from_bytes(data, policy=email.policy.default), read_part))
    text = "\n\n".join(part.text for part in parts if part.text).translate(_WINDOWS_1252)
    return Reading(text, tuple(one for part in parts for one in part.left_out))


def _message(message: Any, read_part: Reader) -> Iterator[Reading]:
    yield Reading("\n".join(f"{name}: {value}" for name in _HEADERS for value in message.get_all(name, ())))
    yield from _parts(message, read_part)


def _parts(part: Any, read_part: Reader) -> Iterator[Reading]:
    """Yield each part. Attachments' file names are not in the text, since they are often the sender's own."""
    kind = part.get_content_type()
    if kind == "message/rfc822":
        yield from _message(part.get_content(), read_part)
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
            yield from _parts(child, read_part)
    elif not (kind.startswith("image/") and "Content-ID" in part and not part.is_attachment()):
        yield _leaf(part, read_part)
    if part.defects:
        raise Refused(f"is damaged or cut short ({type(part.defects[0]).__name__})")


def _leaf(part: Any, read_part: Reader) -> Reading:
    kind, name = part.get_content_type(), part.get_filename() or ""
    # The library passes a part on undecoded unless this header is exactly one that it knows.
    if header := part[ENCODING]:
        if header.cte not in ("7bit", "8bit", "binary", "base64", "quoted-printable"):
            raise Refused(f"has a part in an unknown encoding, {header.cte}")
        part.replace_header(ENCODING, header.cte)
    if kind in ("text/plain", "text/html") and part.get_content_charset() and not name:
        text = part.get_content(errors="strict")
        return read_part(text.encode(), ".html") if kind == "text/html" else Reading(text)
    try:
        found = read_part(
            part.get_payload(decode=True), Path(name).suffix or mimetypes.guess_extension(kind) or ".bin"
        )
    except Refused as cause:
        return Reading("", (f"the attachment {name or kind}, which {cause}",))
    return Reading(found.text, tuple(f"in the attachment {name or kind}, {one}" for one in found.left_out))
