"""What all readers share: their result, their refusal and their limits."""

import io
import zipfile
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

MAX_BYTES = 32 * 2**20
"""The most bytes of a document, also once it is unzipped."""
MAX_PAGES = 500
MAX_SECONDS = 60
MAX_ELEMENTS = 300_000
"""The most tags, cells or control words in a document. They, and not its bytes, decide the time it takes."""
SMALLEST_FONT = 2.5
"""Text that is smaller than this, in points, cannot be read and counts as invisible."""

ENCRYPTED = "is encrypted; save it without a password"
LARGE_PICTURE = "a picture as large as a page, which may be a scan"
EMBEDDED = "an embedded chart, diagram or file"
_PAGE = 612 * 792


class Reading(NamedTuple):
    """What was read of a file."""

    text: str
    left_out: tuple[str, ...] = ()
    """Each part that a person would see but that could not be read, such as "page 2, which is a scan"."""


class Refused(ValueError):
    """Why a file is not read, in words that follow its name."""


def check_unzipped(sizes: Iterable[int]) -> None:
    if any(total > MAX_BYTES for total in accumulate(sizes)):
        raise Refused(f"unzips to more than the limit of {MAX_BYTES // 2**20} MB")


def check_elements(count: int) -> None:
    if count > MAX_ELEMENTS:
        raise Refused(f"has more than the limit of {MAX_ELEMENTS:,} elements; split it, or save it as PDF")


def unzipped(data: bytes) -> dict[str, bytes]:
    """Return the XML parts of an office file, by name."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_unzipped(member.file_size for member in archive.infolist())
        parts = {name: archive.read(name) for name in archive.namelist() if name.endswith((".xml", ".rels"))}
    check_elements(sum(part.count(b"<") - part.count(b"</") for part in parts.values()))
    return parts


def with_pictures(text: str, areas: Iterable[float], has_objects: bool = False) -> Reading:
    """Note what a document holds besides `text`. `areas` are its pictures', in square points."""
    largest = max(areas, default=0)
    if largest > 0.4 * _PAGE and len(text.split(maxsplit=30)) < 30:
        raise Refused("is a scan: it has a large picture and hardly any text; run OCR on it")
    return Reading(text, (LARGE_PICTURE,) * (largest > 0.5 * _PAGE) + (EMBEDDED,) * has_objects)
