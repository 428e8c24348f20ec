"""Reads Word files through mammoth, after adding what it passes over and removing what is invisible."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import mammoth
from lxml import etree

from dice_hf.documents.formats.base import SMALLEST_FONT, Reading, unzipped, with_pictures
from dice_hf.documents.formats.html import markup_text

_PARSER = {"resolve_entities": False, "remove_comments": True, "remove_pis": True}
_TEXT_PART = re.compile(r"word/(document|header|footer|footnotes|endnotes)\d*\.xml")
_EMU_PER_POINT = 12_700
_OFF = ("0", "false", "off")


def _attribute(element: Any, name: str = "val", default: str = "") -> str:
    """Names are matched without their namespace, which differs in Strict files."""
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if key.rpartition("}")[2] == name), default)


def _rename(element: Any, name: str, like: Any = None) -> None:
    element.tag = etree.QName(etree.QName(element if like is None else like).namespace, name).text


class _Styles:
    """Says whether a run of text can be seen."""

    def __init__(self, styles: Any, has_background: bool) -> None:
        self.by_id = {_attribute(style, "styleId"): style for style in styles.iterfind("{*}style")}
        self.has_background = has_background

    def _chain(self, reference: Any) -> Iterator[Any]:
        for _ in range(20):  # Styles may be based on one another in a circle.
            if (style := self.by_id.get(_attribute(reference))) is None:
                return
            yield style
            reference = style.find("{*}basedOn")

    def is_invisible(self, run: Any) -> bool:
        paragraph = next(run.iterancestors("{*}p"), run)
        references = run.find("{*}rPr/{*}rStyle"), paragraph.find("{*}pPr/{*}pStyle")
        owners = [run, *(style for reference in references for style in self._chain(reference))]
        found = {etree.QName(one).localname: one for own in owners[::-1] for one in own.iterfind("{*}rPr/*")}
        size = _attribute(found.get("sz"))
        if "vanish" in found and _attribute(found["vanish"]) not in _OFF:
            return True
        if size.isdecimal() and int(size) / 2 < SMALLEST_FONT:
            return True
        if _attribute(found.get("color")).upper() != "FFFFFF" or self.has_background or "highlight" in found:
            return False
        owners += run.iterancestors("{*}p", "{*}tc", "{*}tbl")
        tables = [style for one in owners for style in self._chain(one.find("{*}tblPr/{*}tblStyle"))]
        shades = [shade for one in owners for shade in one.iterfind("*/{*}shd")]
        shades += [shade for style in tables for shade in style.iter("{*}shd")]
        return all(_attribute(shade, "fill").upper() in ("", "AUTO", "FFFFFF") for shade in shades)


def _prepare(root: Any, styles: _Styles) -> None:
    """Put a part's content in the terms that mammoth reads."""
    for choices in root.iter("{*}AlternateContent"):
        if len(choices) == 1:
            _rename(choices[0], "Fallback")
    for run in list(root.iter("{*}r")):
        if styles.is_invisible(run):
            etree.strip_elements(run, "{*}t", "{*}sym", "{*}noBreakHyphen")
    for element in list(root.iter("{*}ptab", "{*}cr", "{*}fldSimple", "{*}dir", "{*}bdo", "{*}hyperlink")):
        _rename(element, {"ptab": "tab", "cr": "br"}.get(etree.QName(element).localname, "smartTag"))
    for formula in list(root.iter("{*}oMathPara", "{*}oMath")):
        formula[:], formula.text = [], "".join(formula.itertext("{*}t"))
        _rename(formula, "t", like=root)
    for choices in list(root.iter("{*}ddList")):
        entries = [_attribute(entry) for entry in choices.iterfind("{*}listEntry")]
        chosen = int(_attribute(choices.find("{*}result"), default="0"))
        text = etree.SubElement(next(choices.iterancestors("{*}r")), choices.tag)
        text.text = "".join(entries[chosen : chosen + 1])
        _rename(text, "t")
    for picture in list(root.iter("{*}inline", "{*}anchor")):
        picture[:] = list(picture.iterfind(".//{*}txbxContent"))
        _rename(picture, "pict", like=root)
    etree.strip_elements(root, "{*}imagedata", "{*}commentReference", "{*}bookmarkStart")


def _margins(roots: dict[str, Any], parts: dict[str, bytes], main: str, kind: str) -> list[Any]:
    """Return the content of each header or footer that a page shows, once."""
    links = etree.fromstring(parts.get(f"word/_rels/{posixpath.basename(main)}.rels", b"<none/>"))
    targets = {link.get("Id"): f"word/{posixpath.basename(link.get('Target', ''))}" for link in links}
    shown = {}
    for reference in roots[main].iter(f"{{*}}{kind}Reference"):
        is_used = {
            "first": reference.getparent().find("{*}titlePg") is not None,
            "even": b"evenAndOddHeaders" in parts.get("word/settings.xml", b""),
        }.get(_attribute(reference, "type"), True)
        if is_used and (root := roots.get(targets.get(_attribute(reference, "id"), ""))) is not None:
            shown["".join(root.itertext("{*}t"))] = root
    return [child for root in shown.values() for child in root]


def read(data: bytes) -> Reading:
    parts, parser = unzipped(data), etree.XMLParser(**_PARSER)
    roots = {name: etree.fromstring(parts[name], parser) for name in parts if _TEXT_PART.fullmatch(name)}
    main = next(name for name in roots if name.startswith("word/document"))
    document = roots[main]
    areas = [
        float(size.get("cx", 0)) * float(size.get("cy", 0)) / _EMU_PER_POINT**2
        for size in document.iter("{*}extent")
        if size.getparent().find(".//{*}blip") is not None and size.getparent().get("behindDoc") != "1"
    ]
    has_objects = any(True for _ in document.iter("{*}chart", "{*}relIds", "{*}OLEObject", "{*}altChunk"))
    shapes = (one for root in roots.values() for one in root.iter("{*}background", "{*}anchor", "{*}pict"))
    style_sheet = etree.fromstring(parts.get("word/styles.xml", b"<none/>"), parser)
    styles = _Styles(style_sheet, has_background=next(shapes, None) is not None)
    for root in roots.values():
        _prepare(root, styles)
    body = document.find("{*}body")
    headers, footers = (_margins(roots, parts, main, kind) for kind in ("header", "footer"))
    body[:] = [*headers, *body, *footers]
    # Parsing all the styles would take mammoth longer than the text does.
    used = {_attribute(one) for root in roots.values() for one in root.iter("{*}pStyle", "{*}rStyle")}
    style_sheet[:] = [
        style
        for key, style in styles.by_id.items()
        if key in used or _attribute(style, "type") == "numbering"
    ]
    with zipfile.ZipFile(prepared := io.BytesIO(), "w") as archive:
        for name, part in (parts | roots | {"word/styles.xml": style_sheet}).items():
            archive.writestr(name, part if isinstance(part, bytes) else etree.tostring(part))
    markup = mammoth.convert_to_html(prepared, ignore_empty_paragraphs=False).value
    markup = re.sub(r' <a href="#(?:foot|end)note-ref-[^"]*">↑</a>', "", markup)
    markup = re.sub(r"<p></p>", "<div>\u200b</div>", markup)
    text = markup_text(markup, is_web_page=False).replace("\u200b", "")
    return with_pictures(text, areas, has_objects)
