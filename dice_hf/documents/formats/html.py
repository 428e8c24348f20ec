"""Reads HTML as a browser shows it, and writes it as Markdown."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import css_inline
from bs4 import BeautifulSoup, Tag, UnicodeDammit
from markdownify import MarkdownConverter
from PIL import ImageColor

from dice_hf.documents.formats.base import SMALLEST_FONT, FileText, UnreadableFile, check_elements
from dice_hf.documents.formats.layout import box, labelled, table_text

_PLAIN_TAGS = ["a", "b", "strong", "i", "em", "code", "img", "video"]
_INVISIBLE_TAGS = {"head", "title", "script", "style", "template", "datalist", "noscript", "button"}
_INVISIBLE_INPUTS = {"hidden", "password", "submit", "reset", "button", "image", "file"}
_BLOCKS = {"fieldset", "legend", "form", "header", "footer", "main", "aside", "nav", "address", "summary"}
_HIDING_STYLE = re.compile(
    r"(?:^|;)(?:display:none|visibility:(?:hidden|collapse)|opacity:0(?![.\d]*[1-9])"
    r"|(?:left|top|text-indent):-\d{4}|(?:max-)?(?:height|width):[01](?:px)?(?![\w.%])(?=.*overflow:hidden))"
)
_STRAY_SPACES = re.compile(r"(^```\n.*?^```$)|(?<=[^\s|]) +(?= )|^ (?=\S)", re.MULTILINE | re.DOTALL)
_MAX_STYLINGS = 10**8
"""The most pairs of a tag and a style rule. Applying a style sheet takes time for each pair."""
_MAX_SPAN = 50
_TAB = "\ufdd0"  # This stands in for a tab, which the conversion would turn into a space.


def _style(tag: Tag) -> dict[str, str]:
    rules = re.sub(r"\s|!important", "", str(tag.get("style", "")).lower()).split(";")
    return dict(rule.partition(":")[::2] for rule in rules if rule)


def _colour(value: str) -> object:
    with suppress(ValueError):
        return ImageColor.getrgb(value)
    return value


def _is_hidden(tag: Tag) -> bool:
    style = _style(tag)
    # The pattern expects "overflow" to come after a height or a width.
    rules = ";".join(f"{name}:{style[name]}" for name in sorted(style, key="overflow".__eq__))
    is_box = tag.get("type") in ("checkbox", "radio")  # Pages hide these in order to draw their own.
    return (
        tag.name in _INVISIBLE_TAGS
        or tag.has_attr("hidden")
        or bool(_HIDING_STYLE.search(rules) and not is_box)
    )


def _remove_invisible(soup: BeautifulSoup) -> None:
    """Remove what a browser does not draw, and text that is tiny or has the colour of its background."""
    # A style sheet in another file may set any background.
    background = "unknown" if soup.find("link", rel="stylesheet") else "white"
    # Each tag comes with what it inherits: the text's colour, the background, and whether the font is tiny.
    stack: list[tuple[Tag, str, str, bool]] = [(soup, "black", background, False)]
    while stack:
        tag, colour, background, is_tiny = stack.pop()
        style = _style(tag)
        colour = style.get("color") or str(tag.get("color", colour))
        if style.get("position") in ("absolute", "fixed"):
            background = "unknown"
        else:
            settings = (style | tag.attrs).items()
            own = "".join(str(value) for name, value in settings if re.match("background|bgcolor", name))
            background = re.sub("transparent|none", "", own) or background
        if size := style.get("font-size"):
            points = re.fullmatch(r"(\d*\.?\d+)(p[tx])?|0\D*", size)
            is_tiny = points is not None and float(points[1] or 0) < SMALLEST_FONT
        text_is_invisible = is_tiny or _colour(colour) == _colour(background)
        kept = [child for child in tag.children if not (isinstance(child, Tag) and _is_hidden(child))]
        if text_is_invisible or len(kept) < len(tag.contents):
            tag.clear()  # Removing the children one by one would take quadratic time.
            tag.extend([child if isinstance(child, Tag) or not text_is_invisible else " " for child in kept])
        stack += [(child, colour, background, is_tiny) for child in kept if isinstance(child, Tag)]


def _field_value(field: Tag) -> str:
    if field.name == "textarea":
        return field.get_text().strip()
    if field.name == "select":
        options = field.find_all("option")
        chosen = [one for one in options if one.has_attr("selected")]
        shown = chosen if field.has_attr("multiple") else chosen[-1:] or options[:1]
        return ", ".join(one.get_text().strip() for one in shown)
    kind = str(field.get("type", "")).lower()
    if kind in ("checkbox", "radio"):
        return box(field.has_attr("checked"))
    return "" if kind in _INVISIBLE_INPUTS else str(field.get("value", ""))


class _MarkdownWriter(MarkdownConverter):
    """Extends markdownify with form fields and `table_text`. Each `convert_NAME` method writes one tag."""

    def __init__(self, between_paragraphs: str) -> None:
        super().__init__(
            strip=_PLAIN_TAGS,
            heading_style="atx",  # An underline would be as long as the name above it.
            wrap=True,  # With no width, this joins the lines of a paragraph.
            wrap_width=None,
            escape_asterisks=False,
            escape_underscores=False,
        )
        self.between = between_paragraphs
        self.cells: dict[int, str] = {}  # The text of each table cell, by the id of its tag.
        self.items = Counter[int]()  # The number of items so far in each list, by the id of its tag.

    def convert_p(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"{self.between}{text.strip()}{self.between}"

    def convert_li(self, el: Any, text: str, parent_tags: Any) -> str:
        """Write a list item. markdownify recounts the earlier items each time, which is quadratic."""
        self.items[id(el.parent)] += 1
        start = str(el.parent.get("start", ""))
        number = self.items[id(el.parent)] + (int(start[:9]) - 1 if start.isdecimal() else 0)
        mark = f"{number}. " if el.parent.name == "ol" else "- "
        return mark + text.strip().replace("\n", "\n" + " " * len(mark)) + "\n" if text.strip() else ""

    def convert_input(self, el: Tag, text: str, parent_tags: Any) -> str:
        value = _field_value(el)
        return f" {value} " if el.get("type") in ("checkbox", "radio") else f" {value}\n"

    convert_select = convert_textarea = convert_input

    def convert_label(self, el: Tag, text: str, parent_tags: Any) -> str:
        field = el.find(["input", "select", "textarea"]) or el.find_next_sibling()
        if not text.strip() or field is None or field.get("type") in ("checkbox", "radio"):
            return f" {text} "
        if field.parent is not el.parent:  # The field is inside its label.
            label, value, rest = text.rstrip().rpartition(_field_value(field) or "\0")
            return f"\n{labelled(label.strip(), value + rest)}\n" if label.strip() else f"{text} "
        before = el.find_previous_sibling()
        is_option = (
            before is not None
            and before.get("type") in ("checkbox", "radio")
            and el.get("for") == before.get("id")
        )
        return f" {text} " if is_option else f"\n{labelled(text.strip(), '')}"

    def convert_dt(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"\n{labelled(text.strip(), '')}"

    def convert_dd(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"{text.strip()}\n"

    def convert_cell(self, el: Tag, text: str, parent_tags: Any) -> str:
        self.cells[id(el)] = text.replace(_TAB, "\t")
        return f"\n{text}\n"

    def convert_tr(self, el: Tag, text: str, parent_tags: Any) -> str:
        return text

    def convert_table(self, el: Tag, text: str, parent_tags: Any) -> str:
        rows = [[cell for cell in row.children if id(cell) in self.cells] for row in _own_tags(el, "tr")]
        grid: list[list[str]] = [[] for _ in rows]
        covered = set[tuple[int, int]]()  # The positions that earlier cells span.
        for number, (row, texts) in enumerate(zip(rows, grid, strict=True)):
            for cell in row:
                while (number, len(texts)) in covered:
                    texts.append("")
                down, across = (range(_cell_span(cell, name)) for name in ("rowspan", "colspan"))
                covered.update((number + y, len(texts) + x) for y in down for x in across)
                texts.append(self.cells[id(cell)])
                check_elements(len(covered))
        check_elements(len(grid) * max(map(len, grid), default=0))
        has_header = bool(rows) and len(rows[0]) > 1 and all(cell.has_attr("header") for cell in rows[0])
        caption = "".join(f"{one.get_text().strip()}\n" for one in _own_tags(el, "caption"))
        # Cells outside any row would be lost from the grid, so such a table is written as plain text.
        is_regular = len(_own_tags(el, "cell")) == sum(map(len, rows)) > 0
        return f"{self.between}{caption + table_text(grid, has_header) if is_regular else text}\n\n"


def _own_tags(table: Tag, name: str) -> list[Any]:
    """Return a table's tags of one name, without those of the tables inside it."""
    return [tag for tag in table.find_all(name) if tag.find_parent("table") is table]


def _cell_span(cell: Any, name: str) -> int:
    value = str(cell.get(name, "")).strip()
    return min(max(int(value[:4]), 1), _MAX_SPAN) if value.isdecimal() else 1


def _stands_apart(tag: Tag) -> bool:
    """Whether an inline tag is shown apart from the words beside it."""
    # The style may be in another file, so "Religion" and "Hindu" in adjacent spans are taken to be apart.
    if tag.name == "span" and isinstance(before := tag.previous_sibling, Tag) and before.name == "span":
        last, first = before.get_text(), tag.get_text()
        if len(last) > 2 and last[-2:].isalpha() and last[-1].islower() and first[:1].isupper():
            return True
    in_row = tag.parent is not None and _style(tag.parent).get("display", "").endswith(("flex", "grid"))
    return in_row or any(
        re.match("display|float|(margin|padding)-(left|right)", name) for name in _style(tag)
    )


def markup_text(markup: str, *, is_web_page: bool = True) -> str:
    """Return the text of HTML. HTML that was converted from a Word file keeps its tabs and empty lines."""
    soup = BeautifulSoup(markup if is_web_page else markup.replace("\t", _TAB), "lxml")
    _remove_invisible(soup)
    for tag in soup.find_all():
        if tag.name in ("td", "th"):
            tag.attrs |= {"header": ""} if tag.name == "th" else {}
            tag.name = "cell"  # markdownify would join the lines of a td.
        elif tag.name in _BLOCKS or (tag.name == "span" and _style(tag).get("display") == "block"):
            tag.name = "div"
        elif tag.name in _PLAIN_TAGS + ["span"] and _stands_apart(tag):
            tag.insert(0, " ")
            tag.append(" ")
    text = _MarkdownWriter("\n\n" if is_web_page else "\n").convert_soup(soup)
    return _STRAY_SPACES.sub(r"\1", text).replace(_TAB, "\t")


def read(data: bytes | str) -> FileText:
    markup = UnicodeDammit(data, user_encodings=["utf-8"], is_html=True).unicode_markup or ""  # type: ignore[arg-type]
    if "\0" in markup:
        raise ValueError("it holds NUL bytes")
    tags = markup.count("<") - markup.count("</")
    check_elements(tags)
    if re.search("<style", markup, re.IGNORECASE):
        if tags * markup.count("{") > _MAX_STYLINGS:
            raise UnreadableFile("has too many styles for its length; save it as PDF")
        with suppress(css_inline.InlineError):  # A browser, too, ignores a style that is not valid.
            markup = css_inline.inline(markup, load_remote_stylesheets=False, keep_link_tags=True)
    has_frame = re.search(r"<(iframe|object|embed)\b", markup, re.IGNORECASE)
    return FileText(markup_text(markup), ("a frame that shows another file",) if has_frame else ())
