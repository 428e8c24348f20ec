"""The text of one conversation or document in a request: taken out, and put back hidden."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from dice_hf.serving.errors import Refusal, invalid, unreadable
from dice_hf.text.hidden import Hidden
from dice_hf.text.records import Span
from dice_hf.text.shapes import CHOICE, PROSE, VALUE, Piece, Place, Shape, Walk

MEDIA = re.compile(r"(?i)image|audio|video|embed|^files?(?:$|_(?:data|id|url))|^mm_|multimodal")
_TOKENS = re.compile(r"(?i)token|ids$|prompt|input|^context$")
ENCODED = re.compile(r"[A-Za-z0-9+/=_-]{256}")
_DATA_URL = re.compile(r"data:\w+/")
_WORD = re.compile(r"[^\W\d_]+(?:['’]\w+|-[A-Z]\w+)*")
_SPACE = re.compile(r"\s")
NO_IDENTIFIER = re.compile(r"[\s@]")
_FEW_WORDS = 4
_ANSWERING = ("assistant", "tool", "function")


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
        self.late: dict[str, Callable[[Any], str | Refusal]] = {}
        """For each choice that a later turn gave its meaning: what comes back, given the record around it."""
        self.is_plain: dict[str, bool] = {}
        """For each property of a schema, whether it is sure to hold none of those choices."""
        self.lost_reasoning = False
        """Whether the second walk has left out some signed reasoning so far."""
        self.speakers: dict[str, str] = {}
        self.stops: dict[str, str] = {}
        self.files: dict[str, str] = {}
        """The text of each file, which is read in the first walk alone."""
        self.documents: list[int | None] = []
        """The piece of each document that a reply may cite."""
        self.wants_json = False
        self.open_text, self.surely_continues = "", False
        """The hidden text that a reply may go on from."""

        self._turn, self._answering = 0, False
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
        pieces = ((span, self.pieces[span.message]) for span in hidden.spans)
        self.said = [span for span, piece in pieces if not (piece.aside or piece.in_tool)]
        return self(self._shape, self._body, Place())

    @property
    def hides_anyone(self) -> bool:
        """Whether the model is shown a stand-in. The first walk cannot tell yet, and says no."""
        people = (spans for number, spans in self.spans.items() if self.pieces[number].in_tool)
        return bool(self.said) or any(span.person is not None for spans in people for span in spans)

    def change(self, text: str, kind: str, place: Place, lead: str = "") -> str:
        end = '"}' * bool(lead)
        if self.hidden is None:
            if not (place.aside or place.in_tool):
                was, self._answering = self._answering, place.role in _ANSWERING
                self._turn += self._answering and not was
            piece = Piece(lead + text + end, role=place.role, kind=kind, aside=place.aside, lead=len(lead))
            in_tool = len(self._found) + 1 if place.in_tool else 0
            self._found.append((piece._replace(turn=self._turn, in_tool=in_tool), place.param))
            return text
        self.number = next(self._numbers)
        return self.hidden.pieces[self.number][len(lead) :].removesuffix(end)

    def value(self, text: str, field: Any, kind: str, place: Place) -> str:
        """A short text is read as its field's value in JSON, by which "F" is known for a group."""
        if len(text.split(maxsplit=_FEW_WORDS)) > _FEW_WORDS:
            return self.change(text, PROSE if kind != CHOICE else kind, place)
        name = "_".join(re.findall(r"[A-Za-z]+", str(field)))[:40] or "value"
        return self.change(text, kind, place, f'{{"{name}": "')

    def unchanged(self, text: str, place: Place) -> str:
        """Read a text that a stand-in would break, and refuse the request if it needs one."""
        if self.change(text, VALUE, place._replace(aside=True)) != text:
            message = f"{place.field} names a person or a group, and would not work if it were reworded."
            raise invalid(place.param, f"{message} Take that out of it.")
        return text

    def identifier(self, text: str, place: Place) -> str:
        """Several words are no identifier, whatever their field is meant for."""
        return self.unchanged(text, place) if _SPACE.search(text) else text

    def other_kind(self, kind: Any, value: Any, place: Place) -> Any:
        what = f"an item of the kind {kind!r}" if isinstance(kind, str) else "an item that is no text"
        raise unreadable(place.param, f"{what} in {place.field}")

    def other_field(self, value: Any, place: Place) -> Any:
        """One that no table has. A template may show any field of a message or a tool."""
        inner = len(place.path) > 1
        return self.setting(place.key, value, place._replace(aside=place.aside or not inner), shown=inner)

    def setting(self, key: Any, value: Any, place: Place, shown: bool = False) -> Any:
        """Hide every string. Unless the model is `shown` it, a path, a pattern or an id must not change."""
        if not value or not isinstance(value, str | dict | list):
            return value
        is_encoded = isinstance(value, str) and (ENCODED.match(value) or _DATA_URL.match(value))
        if is_encoded or MEDIA.search(str(key)):
            raise unreadable(place.param, f"the images, sound, files or encoded data in {place.field}")
        if isinstance(value, dict):
            return {
                self.key(name, place): self.setting(name, inner, place.into(value, name), shown)
                for name, inner in value.items()
            }
        if isinstance(value, list):
            if _TOKENS.search(str(key)) and int in map(type, value):
                raise unreadable(place.param, f"the list of numbers in {place.field}, which may be token ids")
            return [self.setting(key, item, place, shown) for item in value]
        if _WORD.fullmatch(value):
            return self.value(value, key, CHOICE, place)
        if shown or NO_IDENTIFIER.search(value):
            return self.value(value, key, PROSE, place)
        return self.unchanged(value, place)
