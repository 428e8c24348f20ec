"""Reads the words, fields and boxes that a PDF's pages show, through PDFium."""

import ctypes
import math
import re
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from statistics import mode
from typing import Any

import pypdfium2
from pypdfium2 import raw

from dice_hf.documents.formats import base
from dice_hf.documents.formats.base import Reading, Refused
from dice_hf.documents.formats.layout import box
from dice_hf.documents.formats.page import Piece, page_text, with_drawn_boxes

_PDFIUM = threading.Lock()  # PDFium must not run in two threads at once, even on different files.
_MOST_PIXELS = 2 * 10**8
_LONGEST_SIDE = 1500
_FAINTEST = 16
"""The least difference between a word's ink and its paper that can be seen, of 255."""
_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOSEN = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_WORD = re.compile(r"_{3,}|(?:[^\s\x02\ufffe_]|_(?!__))++[\x02\ufffe]?|[\x02\ufffe]")
_LINE_END_HYPHEN = {0x2: "-", 0xFFFE: "-"}


def _stream_sizes(pdf: bytes) -> Iterator[int]:
    """Yield the unzipped size of each stream but pictures. PDFium has no limit to set."""
    for chunk in pdf.split(b"endstream"):
        head, _, stream = chunk.partition(b"stream")
        if not re.search(rb"/Subtype\s*/Image", head):
            with suppress(zlib.error):
                yield len(zlib.decompressobj().decompress(stream.lstrip(), base.MAX_BYTES + 1))


def _string(function: Callable[..., int], *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")


def _field_value(form: Any, field: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, field) if form else raw.FPDF_FORMFIELD_UNKNOWN
    if kind in _TICKED:
        state = _string(raw.FPDFAnnot_GetStringValue, field, b"AS")
        return box((state or _string(raw.FPDFAnnot_GetFormFieldValue, form, field)) not in ("", "Off"))
    if kind == raw.FPDF_FORMFIELD_UNKNOWN:  # Programs that join files leave widgets without their form.
        state = _string(raw.FPDFAnnot_GetStringValue, field, b"AS")
        return box(state != "Off") if state else _string(raw.FPDFAnnot_GetStringValue, field, b"V")
    options = range(raw.FPDFAnnot_GetOptionCount(form, field) if kind in _CHOSEN else 0)
    chosen = [n for n in options if raw.FPDFAnnot_IsOptionSelected(form, field, n)]
    labels = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, field, n) for n in chosen)
    return labels or _string(raw.FPDFAnnot_GetFormFieldValue, form, field)


def _is_slanted(path: Any) -> bool:
    x, y, last = ctypes.c_float(), ctypes.c_float(), (0.0, 0.0)
    for number in range(min(raw.FPDFPath_CountSegments(path), 20)):
        segment = raw.FPDFPath_GetPathSegment(path, number)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        short, long = sorted((abs(x.value - last[0]), abs(y.value - last[1])))
        if raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO and short > long / 3:
            return True
        last = x.value, y.value
    return False


def _pixels(start: float, end: float) -> slice:
    """A thin mark may be drawn a pixel away. A margin round others could reach past their cover."""
    margin = 1 if end - start < 3 else -0.5
    return slice(max(0, math.floor(start - margin)), max(0, math.ceil(end + margin)))


class _Page:
    """A page as it is shown: turned so that its text is upright, in points from its top left corner."""

    def __init__(self, page: Any) -> None:
        with closing(page.get_textpage()) as content:
            sample = range(0, content.count_chars(), 20)
            turns = [round(raw.FPDFText_GetCharAngle(content, n) / math.pi * 2) for n in sample]
        page.set_rotation(-90 * mode(turns or [0]) % 360)
        self.page, self.content = page, page.get_textpage()
        self.objects = list(page.get_objects(max_depth=8))
        self.pictures = [one for one in self.objects if one.type == raw.FPDF_PAGEOBJ_IMAGE]
        if sum(math.prod(one.get_px_size()) for one in self.pictures) > _MOST_PIXELS:
            raise Refused(f"has a page with more than the limit of {_MOST_PIXELS:,} pixels of pictures")
        left, bottom, right, top = page.get_bbox()
        self.upright = pypdfium2.PdfMatrix(
            *{
                0: (1, 0, 0, -1, -left, top),
                90: (0, 1, 1, 0, -bottom, -left),
                180: (-1, 0, 0, 1, right, -bottom),
                270: (0, -1, -1, 0, top, right),
            }[page.get_rotation()]
        )
        self.scale = min(1, _LONGEST_SIDE / max(page.get_size()))
        drawn = page.render(self.scale, grayscale=True, draw_annots=False, may_draw_forms=False)
        self.pixels = drawn.to_numpy().copy()
        self.is_scan = any(self._share(picture) > 0.5 for picture in self.pictures)

    def _piece(self, text: str, bounds: Any) -> Piece:
        return Piece(text, *self.upright.on_rect(*bounds))

    def _outline(self, drawn: Any) -> Piece:
        bounds = drawn.get_bounds()
        while drawn := drawn.container:
            bounds = drawn.get_matrix().on_rect(*bounds)
        return self._piece("", bounds)

    def _share(self, picture: Any) -> float:
        outline = self._outline(picture)
        return outline.width * outline.height / math.prod(self.page.get_size())

    def _has_ink(self, piece: Piece) -> bool:
        left, top, right, bottom = (edge * self.scale for edge in piece[1:])
        patch = self.pixels[_pixels(top, bottom), _pixels(left, right)]
        return patch.size > 0 and int(patch.max()) - int(patch.min()) >= _FAINTEST

    def _word(self, text: str, first: int, last: int, loose: bool) -> Piece:
        one, other = (self.content.get_charbox(n, loose=loose) for n in (first, last))
        return self._piece(text, [*map(min, one[:2], other[:2]), *map(max, one[2:], other[2:])])

    def has_letters(self) -> bool:
        sample = range(min(self.content.count_chars(), 500))
        return sum(raw.FPDFText_HasUnicodeMapError(self.content, n) == 1 for n in sample) <= len(sample) / 2

    def words(self) -> Iterator[Piece]:
        """Yield the words that can be seen: not those that are white, covered, tiny or off the page."""
        codes = (raw.FPDFText_GetUnicode(self.content, n) for n in range(self.content.count_chars()))
        characters = "".join(chr(code) if 0 < code < 0x110000 else " " for code in codes)
        for found in _WORD.finditer(characters):
            text = (
                found[0]
                .translate(_LINE_END_HYPHEN)
                .encode("utf-16", "surrogatepass")
                .decode("utf-16", "replace")
            )
            word = self._word(text, found.start(), found.end() - 1, loose=True)
            drawn = raw.FPDFText_GetTextObject(self.content, found.start())
            # OCR lays its invisible text over the picture that it read.
            if (
                raw.FPDFTextObj_GetTextRenderMode(drawn) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
                and not self.pictures
            ):
                continue
            # A font that is not installed draws nothing for the letters of its script.
            may_lack_font = not any(map(str.isascii, text)) and text.isalpha()
            is_seen = may_lack_font or self._has_ink(
                self._word(text, found.start(), found.end() - 1, loose=False)
            )
            if is_seen and (word.height >= base.SMALLEST_FONT or not any(map(str.isalnum, text))):
                yield word._replace(text=" " * characters[found.start() - 1 : found.start()].isspace() + text)

    def drawings(self) -> Iterator[Piece]:
        """Yield the drawings that are as small as a box or its tick."""
        for path in (one for one in self.objects if one.type == raw.FPDF_PAGEOBJ_PATH):
            outline = self._outline(path)
            if 1 < outline.width < 22 and 1 < outline.height < 22:
                yield outline._replace(text="x" * _is_slanted(path))

    def entries(self, form: Any) -> Iterator[Piece]:
        """Yield what was entered in fields or typed onto the page. Comments are no part of it."""
        for number in range(raw.FPDFPage_GetAnnotCount(self.page)):
            note, place, text = raw.FPDFPage_GetAnnot(self.page, number), raw.FS_RECTF(), ""
            kind = raw.FPDFAnnot_GetSubtype(note)
            if kind == raw.FPDF_ANNOT_WIDGET:
                text = _field_value(form, note)
            elif kind == raw.FPDF_ANNOT_FREETEXT and not any(
                raw.FPDFAnnot_HasKey(note, k) for k in (b"CL", b"IRT")
            ):
                text = _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
            is_shown = not raw.FPDFAnnot_GetFlags(note) & _HIDDEN and raw.FPDFAnnot_GetRect(note, place)
            raw.FPDFPage_CloseAnnot(note)
            entry = self._piece(
                "\n".join(text.strip().splitlines()), (place.left, place.bottom, place.right, place.top)
            )
            if is_shown and entry.text and min(entry.width, entry.height) >= base.SMALLEST_FONT:
                yield entry


def _read_page(page: _Page, form: Any, number: int) -> Reading:
    if not page.has_letters():
        return Reading("", (f"page {number}, whose font does not map to letters",))
    words = list(page.words())
    text = page_text(*with_drawn_boxes(words, list(page.drawings()), list(page.entries(form))))
    # A scanner may stamp a few words on its picture, and some programs draw each letter as a shape.
    if (page.is_scan and len(words) < 15) or (not text and (page.pictures or len(page.objects) > 100)):
        return Reading(text, (f"page {number}, which is a scan",))
    return Reading(text)


def read(data: bytes) -> Reading:
    base.check_unzipped(_stream_sizes(data))
    with _PDFIUM:
        try:
            pdf = pypdfium2.PdfDocument(data)
        except pypdfium2.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise Refused(base.ENCRYPTED) from None
            raise
        with closing(pdf):
            if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
                raise Refused("is a form that only Adobe's programs show (XFA); print it to a new PDF")
            pdf.init_forms()
            if len(pdf) > base.MAX_PAGES:
                raise Refused(f"has {len(pdf):,} pages, and the limit is {base.MAX_PAGES}")
            pages, deadline = [], time.thread_time() + base.MAX_SECONDS
            for number in range(len(pdf)):
                if time.thread_time() > deadline:
                    raise Refused(f"takes more than the limit of {base.MAX_SECONDS} s to read; split it")
                with closing(pdf[number]) as page:
                    pages.append(_read_page(_Page(page), pdf.formenv, number + 1))
            files = ("a file that is attached to it",) * bool(pdf.count_attachments())
    unread = tuple(part for page in pages for part in page.left_out)
    if unread and all(page.left_out or not page.text for page in pages):
        cause = (
            "is a scan: page 1 has a picture and no text"
            if "scan" in unread[0]
            else "has a font that does not map to letters"
        )
        raise Refused(f"{cause}; run OCR on it")
    return Reading("\n\n".join(page.text for page in pages), unread + files)
