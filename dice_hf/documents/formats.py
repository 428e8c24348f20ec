"""The text of PDF, Word and HTML files, each through its library. Pictures and link targets are left out."""

import io
import re
import threading
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import accumulate
from typing import Any

MAX_BYTES = 32 * 2**20
"""Of a document, also once unzipped."""
MAX_PAGES = 500

_PDFIUM = threading.Lock()  # PDFium must not run in two threads at once, even on different files.
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
# What docx2python writes for links, pictures, footnote marks and symbols.
_WORD_MARKS = re.compile(
    r'<a href="[^"]*">|</a>|----Image alt text---->[^<]*<|----[^\s-]\S*?----|<span style=font[^<]*</span>'
)
_SYMBOL_BULLET = re.compile(r"^[\ue000-\uf8ff](?= )", re.MULTILINE)  # Of private use, so no font shows it.
_INLINE_TAGS = ["a", "b", "strong", "i", "em", "code", "img", "video"]


class Refused(ValueError):
    """Why a file is not read, in words that follow its name."""


def _check_unzipped(sizes: Iterable[int]) -> None:
    if any(total > MAX_BYTES for total in accumulate(sizes)):
        raise Refused(f"unzips to more than the limit of {MAX_BYTES // 2**20} MB")


def _stream_sizes(pdf: bytes) -> Iterator[int]:
    """The unzipped size of each stream but pictures, which are never opened. PDFium has no limit to set."""
    for chunk in pdf.split(b"endstream"):
        head, _, stream = chunk.partition(b"stream")
        if not re.search(rb"/Subtype\s*/Image", head):
            with suppress(zlib.error):
                yield len(zlib.decompressobj().decompress(stream.lstrip(), MAX_BYTES + 1))


def _page_text(pdf: Any, index: int) -> str:
    import pypdfium2.raw as raw

    if pdf.formenv:
        with closing(pdf[index]) as page:
            page.flatten()  # Makes what was typed into a form part of the page.
    with closing(pdf[index]) as page:
        content = page.get_textpage()
        text = content.get_text_range()
        unmapped = sum(raw.FPDFText_HasUnicodeMapError(content, n) == 1 for n in range(min(len(text), 500)))
        if unmapped > min(len(text), 500) / 2:
            raise Refused(f"has a font on page {index + 1} that does not map to letters; run OCR on it")
        if not text.strip() and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
            raise Refused(f"is a scan: page {index + 1} has a picture and no text; run OCR on it")
    # U+FFFE is PDFium's mark for a hyphen that ends a line.
    return _SYMBOL_BULLET.sub("•", text.replace("\ufffe", "-\n"))


def pdf_text(data: bytes) -> str:
    import pypdfium2

    _check_unzipped(_stream_sizes(data))
    with _PDFIUM:
        try:
            pdf = pypdfium2.PdfDocument(data)
        except pypdfium2.PdfiumError as error:
            if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
                raise Refused("is encrypted; save it without a password") from None
            raise
        with closing(pdf):
            pdf.init_forms()
            if len(pdf) > MAX_PAGES:
                raise Refused(f"has {len(pdf):,} pages, and the limit is {MAX_PAGES}")
            return "\n\n".join(_page_text(pdf, index) for index in range(len(pdf)))


def _lines(tables: list[list[list[list[str]]]]) -> Iterator[str]:
    """A row of short cells stays on one line, so that a value stays beside its label."""
    for row in (row for table in tables for row in table):
        if len(row) > 1 and all(len(cell) <= 1 for cell in row):
            yield " | ".join("".join(cell) for cell in row)
        else:
            yield from (paragraph for cell in row for paragraph in cell)


def docx_text(data: bytes) -> str:
    from docx2python import docx2python
    from docx2python.iterators import iter_paragraphs

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_unzipped(member.file_size for member in archive.infolist())
    with docx2python(io.BytesIO(data), duplicate_merged_cells=False) as word:
        # Word stores each text box twice, the second time for its older versions.
        for part in word.docx_reader.content_files():
            for copy in list(part.root_element.iter(_FALLBACK)):
                copy.clear()
        notes = filter(None, iter_paragraphs(word.footnotes + word.endnotes))
        text = "\n".join([*_lines(word.header + word.body + word.footer), *notes])
    return _WORD_MARKS.sub("", text).replace("--\t", "- ")


def html_text(data: Any) -> str:
    """Of bytes or a string, as Markdown, which keeps headings, lists and tables."""
    from bs4 import UnicodeDammit
    from markdownify import markdownify

    markup = UnicodeDammit(data, user_encodings=["utf-8"], is_html=True).unicode_markup or ""
    if "\0" in markup:
        raise ValueError("it holds NUL bytes")
    return markdownify(
        markup,
        bs4_options="lxml",
        strip=_INLINE_TAGS,
        heading_style="atx",  # An underline would be as long as the name above it.
        wrap=True,  # With no width, this joins the lines of a paragraph.
        wrap_width=None,
        table_infer_header=True,
        escape_asterisks=False,
        escape_underscores=False,
    )
