"""Reads OpenDocument text files. The libraries for them copy hidden text, and lose the values of fields."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from dice_hf.documents.formats.base import (
    ENCRYPTED,
    SMALLEST_FONT,
    Reading,
    Refused,
    check_elements,
    unzipped,
    with_pictures,
)
from dice_hf.documents.formats.layout import box, table_text

_UNSEEN = {"annotation", "tracked-changes", "forms", "title", "desc", "image", "object", "note-citation"}
_SPACES = {"s": " ", "tab": "\t", "line-break": "\n"}
_POINTS = {"pt": 1, "in": 72, "cm": 28.35, "mm": 2.835}
_MOST_REPEATS = 50


def _attributes(element: Any) -> dict[str, str]:
    return {key.rpartition("}")[2]: value for key, value in element.items()}


def _points(length: str) -> float:
    return float(length[:-2]) * _POINTS[length[-2:]] if length[-2:] in _POINTS else float("nan")


def _control_value(control: Any) -> str:
    own = _attributes(control)
    if etree.QName(control).localname in ("checkbox", "radio"):
        is_ticked = own.get("current-state") == "checked" or own.get("current-selected") == "true"
        return f"{box(is_ticked)} {own.get('label', '')} "
    options = map(_attributes, control.iterfind("{*}option"))
    chosen = [one.get("label", "") for one in options if one.get("current-selected") == "true"]
    return f" {', '.join(chosen) or own.get('current-value', own.get('value', ''))} "


def _field_value(field: Any) -> str:
    """Return what a check box or a list that came from Word shows."""
    settings = [(one.get("name"), one.get("value", "")) for one in map(_attributes, field)]
    if "CHECKBOX" in _attributes(field).get("type", ""):
        return box(("Checkbox_Checked", "true") in settings)
    entries = [value for name, value in settings if name == "Dropdown_ListEntry"]
    return "".join(entries[int(dict(settings).get("Dropdown_Selected", 0)) :][:1])


class _Document:
    def __init__(self, content: Any, styles: Any) -> None:
        self.styles = {
            _attributes(one).get("name"): one for root in (styles, content) for one in root.iter("{*}style")
        }
        forms = content.iterfind(".//{*}forms//*")
        self.controls = {_attributes(control).get("id"): control for control in forms}
        fills = (_attributes(one).get("background-color") for one in styles.iter("{*}page-layout-properties"))
        shapes = (
            one for root in (styles, content) for one in root.iter("{*}frame", "{*}custom-shape", "{*}rect")
        )
        self.has_background = any(fills) or next(shapes, None) is not None
        self.notes: list[str] = []

    def _look(self, element: Any, outer: dict[str, str]) -> dict[str, str]:
        """Return the properties of an element's text: its own, its style's and those around it."""
        look, name = dict[str, str](), _attributes(element).get("style-name")
        for _ in range(20):  # Styles may be based on one another in a circle.
            if name is None or (style := self.styles.get(name)) is None:
                break
            look = {key: value for part in style for key, value in _attributes(part).items()} | look
            name = _attributes(style).get("parent-style-name")
        return outer | {key: value for key, value in look.items() if value != "transparent"}

    def _cells(self, row: Any, look: dict[str, str]) -> Iterator[str]:
        for cell in row:
            repeats = int(_attributes(cell).get("number-columns-repeated", 1))
            yield from [self.text(cell, look)] * min(repeats, _MOST_REPEATS)

    def text(self, element: Any, outer: dict[str, str]) -> str:
        name, own, look = etree.QName(element).localname, _attributes(element), self._look(element, outer)
        if name in _UNSEEN or own.get("display") in ("none", "false") or own.get("is-hidden") == "true":
            return ""
        if name in _SPACES:
            return _SPACES[name]
        if name == "control" and own.get("control") in self.controls:
            return _control_value(self.controls[own["control"]])
        if name == "fieldmark":
            return _field_value(element)
        if name == "table":
            rows = [
                row for row in element.iter("{*}table-row") if next(row.iterancestors("{*}table")) is element
            ]
            check_elements(len(rows) * max(map(len, rows), default=0))
            is_headed = element.find("{*}table-header-rows") is not None
            return table_text([list(self._cells(row, look)) for row in rows], is_headed) + "\n\n"
        is_white = look.get("color") == look.get("background-color", "#ffffff") and not self.has_background
        is_seen = not (
            is_white or look.get("display") == "none" or _points(look.get("font-size", "")) < SMALLEST_FONT
        )
        is_seen = is_seen and (
            name in ("p", "h") or next(element.iterancestors("{*}p", "{*}h"), None) is not None
        )
        pieces = [re.sub(r"\s+", " ", element.text or "") * is_seen]
        for child in element:
            pieces += [self.text(child, look), re.sub(r"\s+", " ", child.tail or "") * is_seen]
        text = "".join(pieces)
        if name == "note":
            self.notes.append(f"{len(self.notes) + 1}. {text.strip()}\n")
            return f"[{len(self.notes)}]"
        if name in ("text-box", "custom-shape"):
            return f"\n{text}"
        return f"{text.strip(' ')}\n" if name in ("p", "h") else f"- {text}" if name == "list-item" else text


def read(data: bytes) -> Reading:
    parts = unzipped(data)
    if b"encryption-data" in parts.get("META-INF/manifest.xml", b""):
        raise Refused(ENCRYPTED)
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    content = etree.fromstring(parts["content.xml"], parser)
    styles = etree.fromstring(parts.get("styles.xml", b"<none/>"), parser)
    document = _Document(content, styles)
    headers, footers = (
        dict.fromkeys(document.text(one, {}) for one in styles.iter(f"{{*}}{kind}", f"{{*}}{kind}-first"))
        for kind in ("header", "footer")
    )
    text = "".join([*headers, document.text(content.find("{*}body"), {}), *footers, *document.notes])
    frames = [_attributes(image.getparent()) for image in content.iter("{*}image")]
    areas = [_points(one.get("width", "0pt")) * _points(one.get("height", "0pt")) for one in frames]
    return with_pictures(text, areas, next(content.iter("{*}object", "{*}object-ole"), None) is not None)
