"""`Hidden`: a hidden text, together with the record that restores a reply to it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from types import UnionType
from typing import Any, Generic, TypeVar, cast, get_args, get_origin, get_type_hints, overload

from dice_hf.text import messages
from dice_hf.text.limits import check_size
from dice_hf.text.messages import Chat, Messages
from dice_hf.text.people import Person
from dice_hf.text.records import Edit, HiddenTerm, Span
from dice_hf.text.restoring.restorer import PromptIndex, Restorer

FORMAT, FORMAT_VERSION = "dice_hidden", 2
TextT = TypeVar("TextT", covariant=True)


@dataclass(frozen=True, kw_only=True)
class Hidden(Generic[TextT]):
    """A text or chat with its people and groups hidden, as `DiceDetector.hide` returns it.

    Send `text` to a model, and pass its reply to `restore`. The object holds the real names, so keep it as
    safe as you keep the original.

    Attributes:
        text: The hidden string or, for a chat, the hidden messages.
        spans: What was hidden, in order.
        purpose: What the request was taken to be for, or the `purpose` that you set.
        kept: What was found and stayed, as a topic or because the purpose needs it.

    Example:
        >>> hidden = detector.hide("Write to Mrs. Priya Sharma.")
        >>> hidden.text
        'Write to Mx. Alex Parker.'
        >>> hidden.restore("Dear Mr. Parker,")
        'Dear Mrs. Sharma,'
    """

    text: TextT
    spans: list[Span]
    purpose: str = "other"
    kept: list[Span] = field(default_factory=list)
    # The other fields are for restoring.
    pieces: list[str] = field(default_factory=list, repr=False)
    """Each hidden string, in order."""
    edits: list[Edit] = field(default_factory=list, repr=False)
    people: list[Person] = field(default_factory=list, repr=False)
    terms: list[HiddenTerm] = field(default_factory=list, repr=False)
    asides: int = field(default=0, repr=False)
    """How many of the last pieces, such as stop strings, are no part of the text that a reply follows."""

    @property
    def messages(self) -> Messages:
        """The hidden text as chat messages. A plain string becomes one message from the user."""
        return (
            [{"role": "user", "content": self.text}]
            if isinstance(self.text, str)
            else cast(Messages, self.text)
        )

    @overload
    def restore(self, reply: str, after: str = "") -> str: ...

    @overload
    def restore(self, reply: Chat, after: str = "") -> Messages: ...

    def restore(self, reply: str | Chat, after: str = "") -> str | Messages:
        """Put the original names and words back into a model's reply.

        A stand-in such as "Alex Parker" or "Group A" comes back anywhere. A word such as "they" or "parent"
        comes back only where the reply copies a passage of the hidden text.

        Args:
            reply: The reply's text, or chat messages, whose strings are restored one by one.
            after: For a string that continues a prompt, the hidden text that it follows.

        Returns:
            The restored string, or a restored copy of the messages.

        Example:
            >>> detector.hide("Write to Priya Sharma.").restore("Dear Alex,")
            'Dear Priya,'
        """
        if isinstance(reply, str):
            return self.restorer(after).whole(reply)
        if not messages.is_chat(reply):
            raise ValueError(
                f"restore takes the reply's text, or chat messages, not a {type(reply).__name__}."
            )
        strings = [piece.text for piece in messages.pieces(reply)]
        check_size(strings, "The reply")
        # Two messages may be alike once hidden, so each is first compared with the one in its own place.
        restored = (Restorer(self._index, piece=piece).whole(string) for piece, string in enumerate(strings))
        return messages.refilled(reply, restored)

    def restorer(self, after: str = "") -> Restorer:
        """Start to restore a reply that arrives in pieces, as a stream does.

        Args:
            after: For a reply that continues a prompt, the hidden text that it follows.

        Returns:
            A `Restorer` for one reply. However the reply is cut, the result is that of `restore`.

        Example:
            >>> restorer = detector.hide("Write to Priya Sharma.").restorer()
            >>> restorer.feed("Dear Al") + restorer.feed("ex,") + restorer.finish()
            'Dear Priya,'
        """
        check_size([after], "after")
        return Restorer(self._index, after)

    @cached_property
    def _index(self) -> PromptIndex:
        return PromptIndex(self.pieces, self.asides, self.edits, self.people, self.terms, self.kept)

    def to_json(self) -> str:
        """Write everything that is needed to restore replies in another process.

        Returns:
            A JSON string for `from_json`. It holds the real names.

        Example:
            >>> Path("key.json").write_text(hidden.to_json())
        """
        data = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}
        data["edits"] = [edit._asdict() for edit in self.edits]
        data["terms"] = [term._asdict() for term in self.terms]
        try:
            return json.dumps(data)
        except TypeError as error:
            raise ValueError(f"These messages cannot be written as JSON: {error}.") from None

    @classmethod
    def from_json(cls, text: str | bytes) -> "Hidden[Any]":
        """Read what `to_json` wrote, in this release or an earlier one. No detector is loaded.

        Args:
            text: The JSON.

        Returns:
            A `Hidden` that restores replies as the original did.

        Raises:
            ValueError: If the JSON is damaged, or was written by a later release in a new format.

        Example:
            >>> Hidden.from_json(Path("key.json").read_text()).restore("Dear Alex,")
            'Dear Priya,'
        """
        try:
            data = json.loads(text)
            if data.pop("format") != FORMAT:
                raise ValueError("it has another format")
            version = data.pop("format_version")
            if version == 1:  # Format 2 added purposes and scores.
                spans = [span | {"score": 1.0} for span in data["spans"]]
                data |= {"purpose": "other", "kept": [], "spans": spans}
            if version in (1, FORMAT_VERSION):
                hidden: Hidden[Any] = _parsed(cls, data, "it")
                hidden._check()
                return hidden
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            problem = f"{type(error).__name__}: {error}"
            raise ValueError(f"This is not what Hidden.to_json writes ({problem}).") from None
        raise ValueError(
            f"This Hidden has format {version!r}, and this release reads 1 and 2. Upgrade dice_hf."
        )

    def _check(self) -> None:
        """Raise an error now, and not in a later `restore`, unless the records agree with each other."""
        last_end = 0, 0
        for edit in self.edits:
            is_in_order = (edit.piece, edit.start) >= last_end and edit.start >= 0
            if not (is_in_order and self.pieces[edit.piece].startswith(edit.text, edit.start)):
                raise ValueError("its edits do not fit its text")
            last_end = edit.piece, edit.start + len(edit.text)
        if not 0 <= self.asides <= len(self.pieces):
            raise ValueError("it has more asides than pieces")
        self.restore("Mx. A")  # This builds the tables that are otherwise built on first use.


_field_types = cache(get_type_hints)


def _parsed(kind: Any, value: Any, key: str) -> Any:
    """Convert a JSON value to the type `kind`, or raise a `ValueError` that names its key."""
    if kind is TextT:  # Messages may hold any JSON.
        return value
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin in (list, tuple) and isinstance(value, list):
        return origin(_parsed(arguments[0], item, key) for item in value)
    if origin is Mapping and isinstance(value, dict):
        return {name: _parsed(arguments[1], item, name) for name, item in value.items()}
    if kind in (Hidden, Span, Edit, Person, HiddenTerm) and isinstance(value, dict):
        fields = _field_types(kind)
        if wrong := sorted(value.keys() ^ fields.keys()):
            raise ValueError(f"the key {wrong[0]!r} of a {kind.__name__} is missing or unknown")
        return kind(**{name: _parsed(field_type, value[name], name) for name, field_type in fields.items()})
    allowed = arguments if origin is UnionType else (kind,)
    if type(value) not in allowed and not (kind is float and type(value) is int):
        raise ValueError(f"{key!r} holds a value of the type {type(value).__name__}")
    return value
