"""The text of one conversation or document in a request: taken out, and put back hidden."""

import re
from collections.abc import Iterator
from typing import Any

from dice_hf.serving.errors import Refusal, unreadable
from dice_hf.text.hidden import Hidden
from dice_hf.text.records import Span
from dice_hf.text.shapes import CHOICE, PROSE, Piece, Place, Shape, Walk

_MEDIA = re.compile(r"(?i)image|audio|video|embed|^files?(?:$|_(?:data|id|url))|^mm_|multimodal")
_TOKENS = re.compile(r"(?i)token|ids$|prompt|input|^context$")
_ENCODED = re.compile(r"data:\w+/|[A-Za-z0-9+/=_-]{256}")
_WORD = re.compile(r"[^\W\d_]+(?:['’]\w+|-[A-Z]\w+)*")
_NO_IDENTIFIER = re.compile(r"[\s@]")
_FEW_WORDS = 4
_TOOLS = ("tools", "functions")


class Prompt(Walk):
    """Walks its body twice: to list the `pieces`, and in `filled` to put their hidden forms in."""

    def __init__(self, shape: Shape, body: dict[str, Any]) -> None:
        self._shape, self._body = shape, body
        self.hidden: Hidden | None = None
        self.number = -1
        """In the second walk: that of the latest piece."""
        self.spans: dict[int, list[Span]] = {}
        """Those of each piece that has any."""
        self.said: list[Span] = []
        """Those of the conversation itself, and not of its tools or settings."""
        self.exact: dict[str, str | Refusal] = {}
        """For each choice or key that the model may write, what comes back."""
        self.speakers: dict[str, str] = {}
        self.stops: dict[str, str] = {}
        self.files: dict[str, str] = {}
        """The text of each file, which is read in the first walk alone."""
        self.documents: list[int | None] = []
        """The piece of each document that a reply may cite."""
        self.wants_json = False
        self.open_text, self.surely_continues = "", False
        """The hidden text that a reply may go on from."""

        self._found: list[tuple[Piece, str]] = []
        self(shape, body, Place())
        # What comes later changes nothing before it, so a conversation's earlier turns keep their form.
        order = sorted(range(len(self._found)), key=lambda n: self._found[n][0].aside)
        self.pieces = [self._found[n][0] for n in order]
        self.params = [self._found[n][1] for n in order]
        self._numbers: Iterator[int] = iter(())
        self._places = sorted(range(len(order)), key=order.__getitem__)

    def filled(self, hidden: Hidden) -> dict[str, Any]:
        self.hidden, self._numbers = hidden, iter(self._places)
        self.spans, self.exact, self.stops, self.documents = {}, {}, {}, []
        for span in hidden.spans:
            self.spans.setdefault(span.message, []).append(span)
        self.said = [
            span
            for span in hidden.spans
            if not (self.pieces[span.message].aside or self.params[span.message] in _TOOLS)
        ]
        return self(self._shape, self._body, Place())

    def change(self, text: str, kind: str, place: Place, lead: str = "") -> str:
        end = '"}' * bool(lead)
        if self.hidden is None:
            self._found.append(
                (Piece(lead + text + end, 0, place.role, kind, place.aside, len(lead)), place.param)
            )
            return text
        self.number = next(self._numbers)
        return self.hidden.pieces[self.number][len(lead) :].removesuffix(end)

    def value(self, text: str, field: Any, kind: str, place: Place) -> str:
        """A short text is read as its field's value in JSON, by which "F" is known for a group."""
        if len(text.split(maxsplit=_FEW_WORDS)) > _FEW_WORDS:
            return self.change(text, PROSE if kind != CHOICE else kind, place)
        name = "_".join(re.findall(r"[A-Za-z]+", str(field)))[:40] or "value"
        return self.change(text, kind, place, f'{{"{name}": "')

    def other_kind(self, kind: Any, value: Any, place: Place) -> Any:
        what = f"an item of the kind {kind!r}" if isinstance(kind, str) else "an item that is no text"
        raise unreadable(place.param, f"{what} in {place.param}")

    def other_field(self, value: Any, place: Place) -> Any:
        """One that no table has. A template may show any field of a message or a tool."""
        inner = len(place.path) > 1
        return self.setting(place.key, value, place._replace(aside=place.aside or not inner), shown=inner)

    def setting(self, key: Any, value: Any, place: Place, shown: bool = False) -> Any:
        """Numbers and switches pass, and so do paths, patterns and ids unless the model is `shown` them."""
        param = place.param
        if value and isinstance(value, str | dict | list):
            if _MEDIA.search(str(key)) or (isinstance(value, str) and _ENCODED.match(value)):
                raise unreadable(param, f"the images, sound, files or embeddings in {param}")
            if isinstance(value, list) and _TOKENS.search(str(key)) and int in map(type, value):
                raise unreadable(param, f"the list of numbers in {param}, which may be token ids")
        if isinstance(value, dict):
            return {self.key(k, place): self.setting(k, inner, place, shown) for k, inner in value.items()}
        if isinstance(value, list):
            return [self.setting(key, item, place, shown) for item in value]
        if not isinstance(value, str) or not value or key == "type":
            return value
        if _WORD.fullmatch(value):
            return self.value(value, key, CHOICE, place)
        return self.value(value, key, PROSE, place) if shown or _NO_IDENTIFIER.search(value) else value
