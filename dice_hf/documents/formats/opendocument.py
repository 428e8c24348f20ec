"""Reads OpenDocument text files. The libraries for them copy hidden text, and lose the values of fields."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from dice_hf.documents.formats.base import (
    ENCRYPTED,
    SMALLEST_FONT,
    FileText,
    UnreadableFile,
    check_elements,
    note_pictures,
    xml_parts,
)
from dice_hf.documents.formats.layout import box, table_text

Properties = dict[str, str]
"""An element's attributes, or its formatting, by name and without namespaces."""

_SKIPPED = {"annotation", "tracked-changes", "forms", "title", "desc", "image", "object", "note-citation"}
_SPACES = {"s": " ", "tab": "\t", "line-break": "\n"}
_SHAPES = [f"{{*}}{name}" for name in ("frame", "custom-shape", "rect", "ellipse", "polygon", "path")]
_POINTS_PER_UNIT = {"pt": 1, "in": 72, "cm": 28.35, "mm": 2.835}
_MAX_REPEATED_CELLS = 50
_WHITE = "#ffffff"


def _attributes(element: Any) -> Properties:
    return {key.rpartition("}")[2]: value for key, value in element.items()}


def _is_inside(element: Any, *tags: str) -> bool:
    return next(element.iterancestors(*tags), None) is not None


def _points(length: str) -> float:
    """Convert a length such as "2.5cm" to points. A relative length gives NaN."""
    unit = length[-2:]
    return float(length[:-2]) * _POINTS_PER_UNIT[unit] if unit in _POINTS_PER_UNIT else float("nan")


def _control_value(control: Any) -> str:
    """Return what a form control shows."""
    own = _attributes(control)
    if etree.QName(control).localname in ("checkbox", "radio"):
        is_ticked = own.get("current-state") == "checked" or own.get("current-selected") == "true"
        return f"{box(is_ticked)} {own.get('label', '')} "
    options = map(_attributes, control.iterfind("{*}option"))
    chosen = [option.get("label", "") for option in options if option.get("current-selected") == "true"]
    return f" {', '.join(chosen) or own.get('current-value', own.get('value', ''))} "


def _word_field_value(field: Any) -> str:
    """Return what a check box or a drop-down list shows, if it was imported from Word."""
    settings = [(setting.get("name"), setting.get("value", "")) for setting in map(_attributes, field)]
    if "CHECKBOX" in _attributes(field).get("type", ""):
        return box(("Checkbox_Checked", "true") in settings)
    entries = [value for name, value in settings if name == "Dropdown_ListEntry"]
    chosen = int(dict(settings).get("Dropdown_Selected", 0))
    return "".join(entries[chosen : chosen + 1])


def _is_coloured(formatting: Properties, default_fill: str = "none") -> bool:
    """Whether a page or a shape is filled with anything but white."""
    fill = formatting.get("fill", default_fill)
    if fill == "solid":
        return formatting.get("fill-color", "").lower() != _WHITE
    return fill != "none" or formatting.get("background-color", _WHITE).lower() not in (_WHITE, "transparent")


class _TextExtractor:
    """Walks a document's XML, and returns the text that is visible."""

    def __init__(self, content: Any, styles: Any) -> None:
        roots = styles, content
        self.styles = {_attributes(one).get("name"): one for root in roots for one in root.iter("{*}style")}
        self.controls = {_attributes(one).get("id"): one for one in content.iterfind(".//{*}forms//*")}
        self.notes: list[str] = []

        # White text can be seen only if something coloured may lie behind it.
        pages = styles.iter("{*}page-layout-properties", "{*}drawing-page-properties")
        page_pictures = styles.iterfind(".//{*}page-layout-properties/{*}background-image")
        shapes = [shape for root in roots for shape in root.iter(*_SHAPES) if self._is_filled(shape)]
        self.body_has_backdrop = (
            any(_is_coloured(_attributes(page)) for page in pages)
            or any(len(picture) or "href" in _attributes(picture) for picture in page_pictures)
            or any(map(self._is_behind_text, shapes))
        )
        self.shapes_have_backdrop = self.body_has_backdrop or bool(shapes)

    def _is_filled(self, shape: Any) -> bool:
        default_fill = "none" if etree.QName(shape).localname == "frame" else "solid"
        return shape.find("{*}image") is not None or _is_coloured(self._formatting(shape, {}), default_fill)

    def _is_behind_text(self, shape: Any) -> bool:
        groups = shape.iterancestors("{*}g")
        layers = [self._formatting(one, {}).get("run-through") for one in (shape, *groups)]
        return "background" in layers or _is_inside(shape, "{*}master-page")

    def _formatting(self, element: Any, inherited: Properties) -> Properties:
        """Return an element's formatting: that of its style and the style's parents, over `inherited`."""
        own: Properties = {}
        name = _attributes(element).get("style-name")
        for _ in range(20):  # Styles may be based on one another in a circle.
            if name is None or (style := self.styles.get(name)) is None:
                break
            own = {key: value for part in style for key, value in _attributes(part).items()} | own
            name = _attributes(style).get("parent-style-name")
        return inherited | {key: value for key, value in own.items() if value != "transparent"}

    def _shows_text(self, element: Any, formatting: Properties) -> bool:
        """Whether the text directly inside an element can be seen."""
        if formatting.get("display") == "none" or _points(formatting.get("font-size", "")) < SMALLEST_FONT:
            return False
        if formatting.get("color", "").lower() == formatting.get("background-color", _WHITE).lower():
            in_shape = _is_inside(element, *_SHAPES)
            if not (self.shapes_have_backdrop if in_shape else self.body_has_backdrop):
                return False
        return etree.QName(element).localname in ("p", "h") or _is_inside(element, "{*}p", "{*}h")

    def _cells(self, row: Any, formatting: Properties) -> Iterator[str]:
        for cell in row:
            repeats = int(_attributes(cell).get("number-columns-repeated", 1))
            yield from [self.text(cell, formatting)] * min(repeats, _MAX_REPEATED_CELLS)

    def _table(self, table: Any, formatting: Properties) -> str:
        rows = [row for row in table.iter("{*}table-row") if next(row.iterancestors("{*}table")) is table]
        check_elements(len(rows) * max(map(len, rows), default=0))
        has_header = table.find("{*}table-header-rows") is not None
        return table_text([list(self._cells(row, formatting)) for row in rows], has_header) + "\n\n"

    def text(self, element: Any, inherited: Properties) -> str:
        """Return the text of an element and its children. Footnotes are collected in `notes`."""
        name, own = etree.QName(element).localname, _attributes(element)
        if name in _SKIPPED or own.get("display") in ("none", "false") or own.get("is-hidden") == "true":
            return ""
        if name in _SPACES:
            return _SPACES[name]
        if name == "control" and own.get("control") in self.controls:
            return _control_value(self.controls[own["control"]])
        if name == "fieldmark":
            return _word_field_value(element)
        formatting = self._formatting(element, inherited)
        if name == "table":
            return self._table(element, formatting)

        is_visible = self._shows_text(element, formatting)

        def shown(raw: str | None) -> str:
            return re.sub(r"\s+", " ", raw) if raw and is_visible else ""

        children = (self.text(child, formatting) + shown(child.tail) for child in element)
        text = shown(element.text) + "".join(children)
        if name == "note":
            self.notes.append(f"{len(self.notes) + 1}. {text.strip()}\n")
            return f"[{len(self.notes)}]"
        if name in ("text-box", "custom-shape"):
            return f"\n{text}"
        if name in ("p", "h"):
            return f"{text.strip(' ')}\n"
        return f"- {text}" if name == "list-item" else text


def read(data: bytes) -> FileText:
    parts = xml_parts(data)
    if b"encryption-data" in parts.get("META-INF/manifest.xml", b""):
        raise UnreadableFile(ENCRYPTED)
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    content = etree.fromstring(parts["content.xml"], parser)
    styles = etree.fromstring(parts.get("styles.xml", b"<none/>"), parser)
    extractor = _TextExtractor(content, styles)
    headers, footers = (
        dict.fromkeys(extractor.text(one, {}) for one in styles.iter(f"{{*}}{kind}", f"{{*}}{kind}-first"))
        for kind in ("header", "footer")
    )
    body = extractor.text(content.find("{*}body"), {})
    frames = [_attributes(image.getparent()) for image in content.iter("{*}image")]
    areas = [_points(frame.get("width", "0pt")) * _points(frame.get("height", "0pt")) for frame in frames]
    has_objects = next(content.iter("{*}object", "{*}object-ole"), None) is not None
    return note_pictures("".join([*headers, body, *footers, *extractor.notes]), areas, has_objects)
