"""Takes the text out of one prompt of a request, and puts its hidden form back in."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from dice_hf.serving.errors import Refusal, invalid, unreadable
from dice_hf.text.hidden import Hidden
from dice_hf.text.records import Span
from dice_hf.text.shapes import CHOICE, PROSE, VALUE, Piece, Place, Shape, Walk

MEDIA_FIELD = re.compile(r"(?i)image|audio|video|embed|^files?(?:$|_(?:data|id|url))|^mm_|multimodal")
BASE64 = re.compile(r"[A-Za-z0-9+/=_-]{256}")
NOT_IN_IDENTIFIER = re.compile(r"[\s@]")
_TOKEN_FIELD = re.compile(r"(?i)token|ids$|prompt|input|^context$")
_DATA_URL = re.compile(r"data:\w+/")
_WORD = re.compile(r"[^\W\d_]+(?:['’]\w+|-[A-Z]\w+)*")
_SHORT_VALUE_WORDS = 4
_MODEL_TURN_ROLES = ("assistant", "tool", "function")


class PromptWalk(Walk):
    """One conversation or document of a request, which is walked twice with its route's table.

    The first walk, in the constructor, lists each string as one of the `pieces`. The detector hides those.
    The second walk, in `fill`, visits the same strings in the same order and returns the body with their
    hidden forms. On the way, the shapes note here what is needed to restore the reply.
    """

    def __init__(self, shape: Shape, body: dict[str, Any]) -> None:
        self._shape, self._body = shape, body
        self.hidden: Hidden | None = None
        """The detector's result. It is None during the first walk."""
        self.piece_index = -1
        """In the second walk, the index of the piece that was filled in last."""
        self.spans: dict[int, list[Span]] = {}
        """What was hidden in each piece, by the piece's index."""
        self.conversation_spans: list[Span] = []
        """What was hidden in the conversation itself, and not in its tools or settings."""
        self.files: dict[str, str] = {}
        """The text of each attached file by its base64, so that the second walk need not read it again."""
        self.dropped_reasoning = False
        """Whether the second walk has left out any signed reasoning so far."""

        self.exact: dict[str, str | Refusal] = {}
        """For each choice or key that a schema lets the model write, what the caller gets in its place."""
        self.deferred: dict[str, Callable[[Any], str | Refusal]] = {}
        """The same for choices whose meaning depends on the rest of the tool call, as functions of it."""
        self.has_no_deferred: dict[str, bool] = {}
        """For each property of a schema, whether it is sure to hold no deferred choice."""
        self.speakers: dict[str, str] = {}
        """The label that replaces each message's `name`."""
        self.stops: dict[str, str] = {}
        """The original of each hidden stop string."""
        self.documents: list[int | None] = []
        """For each document that a reply may cite, the index of its piece."""
        self.wants_json = False
        self.unfinished_text = ""
        """The hidden text that the reply may continue, such as a last message from the assistant."""
        self.surely_continues = False

        self._turn, self._in_model_turn = 0, False
        self._found: list[tuple[Piece, str]] = []
        self(shape, body, Place())
        # Pieces outside the conversation go last. A piece's stand-ins depend only on those before it, so a
        # new stop string, say, does not change the earlier turns.
        order = sorted(range(len(self._found)), key=lambda n: self._found[n][0].aside)
        self.pieces = [self._found[n][0] for n in order]
        self.params = [self._found[n][1] for n in order]
        """For each piece, the top-level field of the request that holds it."""
        self._indexes_in_walk_order = sorted(range(len(order)), key=order.__getitem__)
        self._next_indexes: Iterator[int] = iter(())

    def fill(self, hidden: Hidden) -> dict[str, Any]:
        """Return the body with the hidden text in it."""
        self.hidden, self._next_indexes = hidden, iter(self._indexes_in_walk_order)
        self.spans, self.exact, self.stops, self.documents = {}, {}, {}, []
        for span in hidden.spans:
            self.spans.setdefault(span.message, []).append(span)
        located = ((span, self.pieces[span.message]) for span in hidden.spans)
        self.conversation_spans = [span for span, piece in located if not (piece.aside or piece.in_tool)]
        return self(self._shape, self._body, Place())

    @property
    def hides_anyone(self) -> bool:
        """Whether the model is shown a stand-in. During the first walk this is always False."""
        in_tools = (span for n, spans in self.spans.items() if self.pieces[n].in_tool for span in spans)
        return bool(self.conversation_spans) or any(span.person is not None for span in in_tools)

    def change(self, text: str, kind: str, place: Place, prefix: str = "") -> str:
        """List a string in the first walk, and return its hidden form in the second.

        `prefix` is the opening of a JSON object, such as `{"sex": "`, inside which the detector reads it.
        """
        suffix = '"}' if prefix else ""
        if self.hidden is not None:
            self.piece_index = next(self._next_indexes)
            return self.hidden.pieces[self.piece_index][len(prefix) :].removesuffix(suffix)
        if not (place.aside or place.in_tool):
            in_model_turn = place.role in _MODEL_TURN_ROLES
            self._turn += in_model_turn and not self._in_model_turn
            self._in_model_turn = in_model_turn
        piece = Piece(
            prefix + text + suffix,
            role=place.role,
            kind=kind,
            aside=place.aside,
            lead=len(prefix),
            turn=self._turn,
            in_tool=len(self._found) + 1 if place.in_tool else 0,
        )
        self._found.append((piece, place.param))
        return text

    def field_value(self, text: str, field: Any, kind: str, place: Place) -> str:
        """Hide a field's value. A short one is read with the field's name, since "F" alone is no group."""
        if len(text.split(maxsplit=_SHORT_VALUE_WORDS)) > _SHORT_VALUE_WORDS:
            return self.change(text, CHOICE if kind == CHOICE else PROSE, place)
        name = "_".join(re.findall(r"[A-Za-z]+", str(field)))[:40] or "value"
        return self.change(text, kind, place, prefix=f'{{"{name}": "')

    def require_unchanged(self, text: str, place: Place) -> str:
        """Read a text that a stand-in would break, and refuse the request if it needs one."""
        if self.change(text, VALUE, place._replace(aside=True)) != text:
            message = f"{place.field} names a person or a group, and would not work if it were reworded."
            raise invalid(place.param, f"{message} Take that out of it.")
        return text

    def identifier(self, text: str, place: Place) -> str:
        """Pass an identifier on. One with a space in it may be anything, so the detector checks it."""
        return self.require_unchanged(text, place) if re.search(r"\s", text) else text

    def other_kind(self, kind: Any, value: Any, place: Place) -> Any:
        """Refuse an item whose type is in no table."""
        what = f"an item of the kind {kind!r}" if isinstance(kind, str) else "an item that is not text"
        raise unreadable(place.param, f"{what} in {place.field}")

    def other_field(self, value: Any, place: Place) -> Any:
        """Hide a field that is in no table. A chat template may show any field of a message or a tool."""
        is_nested = len(place.path) > 1
        place = place._replace(aside=place.aside or not is_nested)
        return self.unknown_value(place.key, value, place, is_shown=is_nested)

    def unknown_value(self, key: Any, value: Any, place: Place, is_shown: bool = False) -> Any:
        """Hide every string in a value of unknown meaning, and refuse what may be media or token ids.

        `is_shown` says that the model may see the value. Otherwise it is for the engine, and a string that
        looks like a path, a pattern or an id is refused if it would have to change.
        """
        if not value or not isinstance(value, str | dict | list):
            return value
        is_encoded = isinstance(value, str) and (BASE64.match(value) or _DATA_URL.match(value))
        if is_encoded or MEDIA_FIELD.search(str(key)):
            raise unreadable(place.param, f"the images, sound, files or encoded data in {place.field}")
        if isinstance(value, dict):
            return {
                self.key(name, place): self.unknown_value(name, inner, place.into(value, name), is_shown)
                for name, inner in value.items()
            }
        if isinstance(value, list):
            if _TOKEN_FIELD.search(str(key)) and int in map(type, value):
                raise unreadable(place.param, f"the list of numbers in {place.field}, which may be token ids")
            return [self.unknown_value(key, item, place, is_shown) for item in value]
        if _WORD.fullmatch(value):
            return self.field_value(value, key, CHOICE, place)
        if is_shown or NOT_IN_IDENTIFIER.search(value):
            return self.field_value(value, key, PROSE, place)
        return self.require_unchanged(value, place)
