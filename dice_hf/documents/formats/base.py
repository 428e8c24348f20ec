"""What all readers share: the type of their result, their error, and the limits on a file's size."""

import io
import zipfile
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

MAX_BYTES = 32 * 2**20
"""The largest size of a document, both as a file and once it is unzipped."""
MAX_PAGES = 500
MAX_SECONDS = 60
MAX_ELEMENTS = 300_000
"""The most tags, cells or control words in a document. Reading time depends on these more than on bytes."""
SMALLEST_FONT = 2.5
"""Text that is smaller than this, in points, cannot be read and counts as invisible."""

ZIP_START = b"PK\x03\x04"
OLD_OFFICE_START = b"\xd0\xcf\x11\xe0"
ENCRYPTED = "is encrypted; save it without a password"
_PAGE_AREA = 612 * 792  # US Letter, in square points.


class FileText(NamedTuple):
    """The text of a file, and a list of what could not be read."""

    text: str
    left_out: tuple[str, ...] = ()
    """Each part that a person would see but that could not be read, such as "page 2, which is a scan"."""


class UnreadableFile(ValueError):
    """A file cannot be read. A reader leaves the file's name out of the message, as in "is encrypted"."""


def check_unzipped(sizes: Iterable[int]) -> None:
    if any(total > MAX_BYTES for total in accumulate(sizes)):
        raise UnreadableFile(f"unzips to more than the limit of {MAX_BYTES // 2**20} MB")


def check_elements(count: int) -> None:
    if count > MAX_ELEMENTS:
        raise UnreadableFile(
            f"has more than the limit of {MAX_ELEMENTS:,} elements; split it, or save it as PDF"
        )


def xml_parts(data: bytes) -> dict[str, bytes]:
    """Unzip an office file within the limits, and return its `.xml` and `.rels` parts by name."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unzipped(member.file_size for member in archive.infolist())
        parts = {name: archive.read(name) for name in archive.namelist() if name.endswith((".xml", ".rels"))}
    check_elements(sum(part.count(b"<") - part.count(b"</") for part in parts.values()))
    return parts


def note_pictures(text: str, picture_areas: Iterable[float], has_objects: bool) -> FileText:
    """Return the text, noting large pictures and embedded objects as left out. Areas are in square points."""
    share_of_page = max(picture_areas, default=0) / _PAGE_AREA
    if share_of_page > 0.4 and len(text.split(maxsplit=30)) < 30:
        raise UnreadableFile("is a scan: it has a large picture and hardly any text; run OCR on it")
    left_out = []
    if share_of_page > 0.5:
        left_out.append("a picture as large as a page, which may be a scan")
    if has_objects:
        left_out.append("an embedded chart, diagram or file")
    return FileText(text, tuple(left_out))
