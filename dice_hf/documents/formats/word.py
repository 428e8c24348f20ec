"""Reads Word (.docx) files with mammoth, which converts them to HTML.

mammoth copies invisible text, and skips headers, footers, formulas and some fields. So the XML is rewritten
first: invisible text is removed, and what mammoth would skip is put in elements that it reads.
"""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import mammoth
from lxml import etree

from dice_hf.documents.formats.base import SMALLEST_FONT, FileText, note_pictures, xml_parts
from dice_hf.documents.formats.html import markup_text

_TEXT_PART = re.compile(r"word/(document|header|footer|footnotes|endnotes)\d*\.xml")
_TEXT_TAGS = ("{*}t", "{*}sym", "{*}noBreakHyphen")
_EMU_PER_POINT = 12_700
_FALSE = ("0", "false", "off", "f")
_WHITE = ("", "auto", "ffffff", "#ffffff", "#fff", "white", "bg1", "lt1")
"""The ways in which shading or a shape's fill says that it is white, or has no colour."""


def _attribute(element: Any, name: str = "val", default: str = "") -> str:
    """Return an attribute's value. The namespace is ignored, since it differs in Strict files."""
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if key.rpartition("}")[2] == name), default)


def _contains(element: Any, *tags: str) -> bool:
    return next(element.iter(*tags), None) is not None


def _rename(element: Any, name: str, namespace_of: Any = None) -> None:
    namespace = etree.QName(element if namespace_of is None else namespace_of).namespace
    element.tag = etree.QName(namespace, name).text


def _is_filled(shape: Any) -> bool:
    """Whether a drawing holds a picture, or a shape that is filled with anything but white."""
    if _contains(shape, "{*}blip", "{*}imagedata", "{*}gradFill", "{*}pattFill"):
        return True
    for fill in shape.iterfind(".//{*}solidFill"):
        is_area = etree.QName(fill.getparent()).localname in ("spPr", "grpSpPr")  # Not an outline or a font.
        # A colour's children darken it.
        if is_area and any(len(colour) or _attribute(colour).lower() not in _WHITE for colour in fill):
            return True
    for themed in shape.iterfind(".//{*}style/{*}fillRef"):
        own = themed.getparent().getparent().find("{*}spPr")
        is_overridden = own is not None and any(one.tag.endswith("Fill") for one in own)
        if themed.get("idx") != "0" and not is_overridden:
            return True
    # Older files describe their shapes in VML.
    vml = (one for one in shape.iterfind(".//*[@fillcolor]") if one.get("filled") not in _FALSE)
    return any(one.get("fillcolor").partition(" ")[0].lower() not in _WHITE for one in vml)


def _is_behind_text(shape: Any) -> bool:
    is_vml_behind = any("z-index:-" in one.get("style", "") for one in shape)
    # A floating shape in a header or a footer always lies behind the body.
    is_floating = etree.QName(shape).localname != "inline"
    is_in_margin = next(shape.iterancestors("{*}hdr", "{*}ftr"), None) is not None
    return shape.get("behindDoc") in ("1", "true") or is_vml_behind or (is_floating and is_in_margin)


class _Visibility:
    """Decides whether a run of text can be seen, and removes the text if it cannot."""

    def __init__(self, style_sheet: Any, roots: list[Any]) -> None:
        self.styles = {_attribute(style, "styleId"): style for style in style_sheet.iterfind("{*}style")}
        pages = [page for root in roots for page in root.iterfind("{*}background")]
        drawings = (shape for root in roots for shape in root.iter("{*}anchor", "{*}inline", "{*}pict"))
        shapes = [
            shape
            for shape in filter(_is_filled, drawings)
            if etree.QName(shape).localname != "inline" or _contains(shape, "{*}txbxContent")
        ]
        page_is_coloured = any(len(page) or _attribute(page, "color").lower() not in _WHITE for page in pages)
        self._body_has_backdrop = page_is_coloured or any(map(_is_behind_text, shapes))
        self._text_boxes_have_backdrop = page_is_coloured or bool(shapes)

    def _style_and_bases(self, reference: Any) -> Iterator[Any]:
        for _ in range(20):  # Styles may be based on one another in a circle.
            if (style := self.styles.get(_attribute(reference))) is None:
                return
            yield style
            reference = style.find("{*}basedOn")

    def remove_invisible_text(self, run: Any) -> None:
        paragraph = next(run.iterancestors("{*}p"), run)
        references = run.find("{*}rPr/{*}rStyle"), paragraph.find("{*}pPr/{*}pStyle")
        # Each source of formatting overrides those after it.
        sources = [run, *(style for reference in references for style in self._style_and_bases(reference))]
        formatting = {
            etree.QName(setting).localname: setting
            for source in reversed(sources)
            for setting in source.iterfind("{*}rPr/*")
        }
        if "vanish" in formatting and _attribute(formatting["vanish"]) not in _FALSE:
            etree.strip_elements(run, *_TEXT_TAGS)
            return
        half_points = _attribute(formatting.get("sz"))
        is_tiny = half_points.isdecimal() and int(half_points) / 2 < SMALLEST_FONT
        is_white = _attribute(formatting.get("color")).upper() == "FFFFFF"
        is_highlighted = _attribute(formatting.get("highlight")) not in ("", "none", "white")
        if is_tiny or (is_white and not is_highlighted and not self._has_backdrop(run, sources)):
            # A text box that is anchored in this run has its own formatting, so it stays.
            for text in list(run.iterchildren(*_TEXT_TAGS)):
                run.remove(text)

    def _has_backdrop(self, run: Any, sources: list[Any]) -> bool:
        """Whether a coloured page, a shape or any shading may lie behind a run."""
        in_text_box = next(run.iterancestors("{*}txbxContent"), None) is not None
        if self._text_boxes_have_backdrop if in_text_box else self._body_has_backdrop:
            return True
        around = [*sources, *run.iterancestors("{*}p", "{*}tc", "{*}tbl")]
        shades = [shade for one in around for shade in one.iterfind("*/{*}shd")]
        for one in around:
            for table_style in self._style_and_bases(one.find("{*}tblPr/{*}tblStyle")):
                shades += table_style.iter("{*}shd")
        return any(_attribute(shade, "fill").lower() not in _WHITE for shade in shades)


def _rewrite_for_mammoth(root: Any, visibility: _Visibility) -> None:
    """Remove a part's invisible text, and put the rest in elements that mammoth reads."""
    for alternatives in root.iter("{*}AlternateContent"):
        if len(alternatives) == 1:
            _rename(alternatives[0], "Fallback")
    for run in list(root.iter("{*}r")):
        visibility.remove_invisible_text(run)
    # mammoth reads the content of a smartTag and ignores the tag, which also drops a link's target.
    for element in list(root.iter("{*}ptab", "{*}cr", "{*}fldSimple", "{*}dir", "{*}bdo", "{*}hyperlink")):
        _rename(element, {"ptab": "tab", "cr": "br"}.get(etree.QName(element).localname, "smartTag"))
    for formula in list(root.iter("{*}oMathPara", "{*}oMath")):
        formula[:], formula.text = [], "".join(formula.itertext("{*}t"))
        _rename(formula, "t", namespace_of=root)
    for drop_down in list(root.iter("{*}ddList")):
        entries = [_attribute(entry) for entry in drop_down.iterfind("{*}listEntry")]
        chosen = int(_attribute(drop_down.find("{*}result"), default="0"))
        text = etree.SubElement(next(drop_down.iterancestors("{*}r")), drop_down.tag)
        text.text = "".join(entries[chosen : chosen + 1])
        _rename(text, "t")
    for drawing in list(root.iter("{*}inline", "{*}anchor")):  # Only its text boxes are kept.
        drawing[:] = list(drawing.iterfind(".//{*}txbxContent"))
        _rename(drawing, "pict", namespace_of=root)
    etree.strip_elements(root, "{*}imagedata", "{*}commentReference", "{*}bookmarkStart")


def _margin_content(roots: dict[str, Any], parts: dict[str, bytes], main: str, kind: str) -> list[Any]:
    """Return the content of each header, or of each footer, that a page shows. Repeats are left out."""
    links = etree.fromstring(parts.get(f"word/_rels/{posixpath.basename(main)}.rels", b"<none/>"))
    targets = {link.get("Id"): f"word/{posixpath.basename(link.get('Target', ''))}" for link in links}
    by_text = {}
    for reference in roots[main].iter(f"{{*}}{kind}Reference"):
        is_used = {
            "first": reference.getparent().find("{*}titlePg") is not None,
            "even": b"evenAndOddHeaders" in parts.get("word/settings.xml", b""),
        }.get(_attribute(reference, "type"), True)
        root = roots.get(targets.get(_attribute(reference, "id"), ""))
        if is_used and root is not None:
            by_text["".join(root.itertext("{*}t"))] = root
    return [child for root in by_text.values() for child in root]


def _to_text(parts: dict[str, Any]) -> str:
    """Zip the parts, each of which is bytes or an XML tree, and convert them."""
    prepared = io.BytesIO()
    with zipfile.ZipFile(prepared, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part if isinstance(part, bytes) else etree.tostring(part))
    markup = mammoth.convert_to_html(prepared, ignore_empty_paragraphs=False).value
    markup = re.sub(r' <a href="#(?:foot|end)note-ref-[^"]*">↑</a>', "", markup)
    markup = markup.replace("<p></p>", "<div>\u200b</div>")  # A zero-width space keeps the empty line.
    return markup_text(markup, is_web_page=False).replace("\u200b", "")


def read(data: bytes) -> FileText:
    parts = xml_parts(data)
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    roots = {name: etree.fromstring(parts[name], parser) for name in parts if _TEXT_PART.fullmatch(name)}
    main = next(name for name in roots if name.startswith("word/document"))
    document = roots[main]
    picture_areas = [
        float(size.get("cx", 0)) * float(size.get("cy", 0)) / _EMU_PER_POINT**2
        for size in document.iter("{*}extent")
        if _contains(size.getparent(), "{*}blip") and size.getparent().get("behindDoc") != "1"
    ]
    has_objects = _contains(document, "{*}chart", "{*}relIds", "{*}OLEObject", "{*}altChunk")

    style_sheet = etree.fromstring(parts.get("word/styles.xml", b"<none/>"), parser)
    visibility = _Visibility(style_sheet, list(roots.values()))
    for root in roots.values():
        _rewrite_for_mammoth(root, visibility)
    body = document.find("{*}body")
    headers, footers = (_margin_content(roots, parts, main, kind) for kind in ("header", "footer"))
    body[:] = [*headers, *body, *footers]
    # Unused styles are dropped, since parsing them would take mammoth longer than the text does.
    used = {_attribute(one) for root in roots.values() for one in root.iter("{*}pStyle", "{*}rStyle")}
    style_sheet[:] = [
        style
        for key, style in visibility.styles.items()
        if key in used or _attribute(style, "type") == "numbering"
    ]
    text = _to_text(parts | roots | {"word/styles.xml": style_sheet})
    return note_pictures(text, picture_areas, has_objects)
