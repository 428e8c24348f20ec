"""Reads the words, form fields and tick boxes of a PDF with PDFium. `pdf_layout` puts them in order.

Each page is also rendered, and a word is kept only if it leaves a visible mark there.
"""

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
from dice_hf.documents.formats.base import FileText, UnreadableFile
from dice_hf.documents.formats.layout import box
from dice_hf.documents.formats.pdf_layout import PageItem, convert_drawn_boxes, page_text

_PDFIUM_LOCK = threading.Lock()  # PDFium must not run in two threads at once, even on different files.
_MAX_PIXELS = 2 * 10**8
_LONGEST_SIDE = 1500
_MIN_CONTRAST = 16
"""The smallest visible difference between a word and its background, in grey levels out of 255."""
_HIDDEN_FLAGS = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_BOX_FIELDS = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_LIST_FIELDS = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_WORD = re.compile(r"_{3,}|(?:[^\s\x02\ufffe_]|_(?!__))++[\x02\ufffe]?|[\x02\ufffe]")
_LINE_END_HYPHEN = {0x2: "-", 0xFFFE: "-"}


def _stream_sizes(pdf: bytes) -> Iterator[int]:
    """Yield the unzipped size of each stream that is not a picture, since PDFium sets no limit itself."""
    for chunk in pdf.split(b"endstream"):
        head, _, stream = chunk.partition(b"stream")
        if not re.search(rb"/Subtype\s*/Image", head):
            with suppress(zlib.error):
                yield len(zlib.decompressobj().decompress(stream.lstrip(), base.MAX_BYTES + 1))


def _get_string(function: Callable[..., int], *arguments: Any) -> str:
    """Call a PDFium function that returns a string: once for its length, and once to fill a buffer."""
    buffer = ctypes.create_string_buffer(function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), len(buffer))
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")


def _field_value(form: Any, field: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, field) if form else raw.FPDF_FORMFIELD_UNKNOWN
    if kind in _BOX_FIELDS:
        state = _get_string(raw.FPDFAnnot_GetStringValue, field, b"AS")
        return box((state or _get_string(raw.FPDFAnnot_GetFormFieldValue, form, field)) not in ("", "Off"))
    if kind == raw.FPDF_FORMFIELD_UNKNOWN:  # Programs that join files leave widgets without their form.
        state = _get_string(raw.FPDFAnnot_GetStringValue, field, b"AS")
        return box(state != "Off") if state else _get_string(raw.FPDFAnnot_GetStringValue, field, b"V")
    options = range(raw.FPDFAnnot_GetOptionCount(form, field) if kind in _LIST_FIELDS else 0)
    chosen = [n for n in options if raw.FPDFAnnot_IsOptionSelected(form, field, n)]
    labels = ", ".join(_get_string(raw.FPDFAnnot_GetOptionLabel, form, field, n) for n in chosen)
    return labels or _get_string(raw.FPDFAnnot_GetFormFieldValue, form, field)


def _is_slanted(path: Any) -> bool:
    """Whether a drawn path has a diagonal line, as a tick or a cross does."""
    x, y, last = ctypes.c_float(), ctypes.c_float(), (0.0, 0.0)
    for number in range(min(raw.FPDFPath_CountSegments(path), 20)):
        segment = raw.FPDFPath_GetPathSegment(path, number)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        short, long = sorted((abs(x.value - last[0]), abs(y.value - last[1])))
        if raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO and short > long / 3:
            return True
        last = x.value, y.value
    return False


def _pixel_range(start: float, end: float) -> slice:
    """Return the pixels to look at for a word's extent along one axis."""
    # A thin mark may be drawn a pixel away. For wider ones, a margin could reach past a bar that covers them.
    margin = 1 if end - start < 3 else -0.5
    return slice(max(0, math.floor(start - margin)), max(0, math.ceil(end + margin)))


class _PdfPage:
    """A page that is turned so that its text is upright. Positions are in points from its top left corner."""

    def __init__(self, page: Any) -> None:
        with closing(page.get_textpage()) as content:
            sample = range(0, content.count_chars(), 20)
            turns = [round(raw.FPDFText_GetCharAngle(content, n) / math.pi * 2) for n in sample]
        page.set_rotation(-90 * mode(turns or [0]) % 360)
        self.page, self.content = page, page.get_textpage()
        self.objects = list(page.get_objects(max_depth=8))
        self.pictures = [one for one in self.objects if one.type == raw.FPDF_PAGEOBJ_IMAGE]
        if sum(math.prod(one.get_px_size()) for one in self.pictures) > _MAX_PIXELS:
            raise UnreadableFile(f"has a page with more than the limit of {_MAX_PIXELS:,} pixels of pictures")
        left, bottom, right, top = page.get_bbox()
        matrix_by_rotation = {
            0: (1, 0, 0, -1, -left, top),
            90: (0, 1, 1, 0, -bottom, -left),
            180: (-1, 0, 0, 1, right, -bottom),
            270: (0, -1, -1, 0, top, right),
        }
        self.upright = pypdfium2.PdfMatrix(*matrix_by_rotation[page.get_rotation()])
        self.scale = min(1, _LONGEST_SIDE / max(page.get_size()))
        drawn = page.render(self.scale, grayscale=True, draw_annots=False, may_draw_forms=False)
        self.pixels = drawn.to_numpy().copy()
        self.is_scan = any(self._share_of_page(picture) > 0.5 for picture in self.pictures)

    def _item(self, text: str, bounds: Any) -> PageItem:
        return PageItem(text, *self.upright.on_rect(*bounds))

    def _bounding_box(self, drawn: Any) -> PageItem:
        bounds = drawn.get_bounds()
        while drawn := drawn.container:
            bounds = drawn.get_matrix().on_rect(*bounds)
        return self._item("", bounds)

    def _share_of_page(self, picture: Any) -> float:
        outline = self._bounding_box(picture)
        return outline.width * outline.height / math.prod(self.page.get_size())

    def _has_ink(self, item: PageItem) -> bool:
        left, top, right, bottom = (edge * self.scale for edge in item[1:])
        patch = self.pixels[_pixel_range(top, bottom), _pixel_range(left, right)]
        return patch.size > 0 and int(patch.max()) - int(patch.min()) >= _MIN_CONTRAST

    def _word(self, text: str, first: int, last: int, loose: bool) -> PageItem:
        """Return the word between two characters. A loose box is as high as the font, not the ink."""
        one, other = (self.content.get_charbox(n, loose=loose) for n in (first, last))
        return self._item(text, [*map(min, one[:2], other[:2]), *map(max, one[2:], other[2:])])

    def has_letters(self) -> bool:
        """Whether the fonts say which letters they draw. Otherwise the text would come out as nonsense."""
        sample = range(min(self.content.count_chars(), 500))
        return sum(raw.FPDFText_HasUnicodeMapError(self.content, n) == 1 for n in sample) <= len(sample) / 2

    def words(self) -> Iterator[PageItem]:
        """Yield the words that can be seen: not those that are white, covered, tiny or off the page."""
        codes = (raw.FPDFText_GetUnicode(self.content, n) for n in range(self.content.count_chars()))
        characters = "".join(chr(code) if 0 < code < 0x110000 else " " for code in codes)
        for found in _WORD.finditer(characters):
            first, last = found.start(), found.end() - 1
            text = found[0].translate(_LINE_END_HYPHEN)
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # Join surrogate pairs.
            render_mode = raw.FPDFTextObj_GetTextRenderMode(raw.FPDFText_GetTextObject(self.content, first))
            # Text that is not drawn counts only on a page with pictures, where OCR may have put it.
            if render_mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE and not self.pictures:
                continue
            # A font that is not installed draws nothing for the letters of its script.
            may_lack_font = text.isalpha() and not any(map(str.isascii, text))
            if not (may_lack_font or self._has_ink(self._word(text, first, last, loose=False))):
                continue
            word = self._word(text, first, last, loose=True)
            if word.height >= base.SMALLEST_FONT or not any(map(str.isalnum, text)):
                yield word._replace(text=f" {text}") if characters[first - 1 : first].isspace() else word

    def drawings(self) -> Iterator[PageItem]:
        """Yield the drawings that are as small as a box or its tick. A slanted one gets the text "x"."""
        for path in (one for one in self.objects if one.type == raw.FPDF_PAGEOBJ_PATH):
            outline = self._bounding_box(path)
            if 1 < outline.width < 22 and 1 < outline.height < 22:
                yield outline._replace(text="x" if _is_slanted(path) else "")

    def answers(self, form: Any) -> Iterator[PageItem]:
        """Yield what was entered in form fields or typed onto the page. Comments are left out."""
        for number in range(raw.FPDFPage_GetAnnotCount(self.page)):
            annotation, place, text = raw.FPDFPage_GetAnnot(self.page, number), raw.FS_RECTF(), ""
            kind = raw.FPDFAnnot_GetSubtype(annotation)
            is_comment = any(
                raw.FPDFAnnot_HasKey(annotation, key) for key in (b"CL", b"IRT")
            )  # A callout or a reply.
            if kind == raw.FPDF_ANNOT_WIDGET:
                text = _field_value(form, annotation)
            elif kind == raw.FPDF_ANNOT_FREETEXT and not is_comment:
                text = _get_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            is_shown = not raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN_FLAGS and raw.FPDFAnnot_GetRect(
                annotation, place
            )
            raw.FPDFPage_CloseAnnot(annotation)
            answer = self._item(
                "\n".join(text.strip().splitlines()), (place.left, place.bottom, place.right, place.top)
            )
            if is_shown and answer.text and min(answer.width, answer.height) >= base.SMALLEST_FONT:
                yield answer


def _read_page(page: _PdfPage, form: Any, number: int) -> FileText:
    if not page.has_letters():
        return FileText("", (f"page {number}, whose font does not map to letters",))
    words = list(page.words())
    text = page_text(*convert_drawn_boxes(words, list(page.drawings()), list(page.answers(form))))
    # A scanner may stamp a few words on its picture, and some programs draw each letter as a shape.
    if (page.is_scan and len(words) < 15) or (not text and (page.pictures or len(page.objects) > 100)):
        return FileText(text, (f"page {number}, which is a scan",))
    return FileText(text)


def read(data: bytes) -> FileText:
    base.check_unzipped(_stream_sizes(data))
    with _PDFIUM_LOCK:
        try:
            pdf = pypdfium2.PdfDocument(data)
        except pypdfium2.PdfiumError as error:
            if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
                raise UnreadableFile(base.ENCRYPTED) from None
            raise
        with closing(pdf):
            if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
                raise UnreadableFile("is a form that only Adobe's programs show (XFA); print it to a new PDF")
            pdf.init_forms()
            if len(pdf) > base.MAX_PAGES:
                raise UnreadableFile(f"has {len(pdf):,} pages, and the limit is {base.MAX_PAGES}")
            pages, deadline = [], time.thread_time() + base.MAX_SECONDS
            for number in range(len(pdf)):
                if time.thread_time() > deadline:
                    raise UnreadableFile(
                        f"takes more than the limit of {base.MAX_SECONDS} s to read; split it"
                    )
                with closing(pdf[number]) as page:
                    pages.append(_read_page(_PdfPage(page), pdf.formenv, number + 1))
            files = ("a file that is attached to it",) if pdf.count_attachments() else ()
    unread = tuple(part for page in pages for part in page.left_out)
    if unread and all(page.left_out or not page.text for page in pages):
        if "scan" in unread[0]:
            raise UnreadableFile("is a scan: page 1 has a picture and no text; run OCR on it")
        raise UnreadableFile("has a font that does not map to letters; run OCR on it")
    return FileText("\n\n".join(page.text for page in pages), unread + files)
