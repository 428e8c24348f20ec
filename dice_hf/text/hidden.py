"""`Hidden`: a hidden text, with the record that restores it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from itertools import accumulate
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from dice_hf.text import messages
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.limits import check_size
from dice_hf.text.people import Person
from dice_hf.text.records import Edit, Span, Term
from dice_hf.text.restoring.pronouns import Cast, Pronouns
from dice_hf.text.restoring.quotations import Quotations
from dice_hf.text.restoring.restorer import Restorer
from dice_hf.text.restoring.spellings import Forms

FORMAT, FORMAT_VERSION = "dice_hidden", 2


@dataclass(frozen=True, kw_only=True)
class Hidden:
    """What `DiceDetector.hide` returns. It holds the real names: keep it as you keep the original."""

    text: Any
    """The hidden text, or for a chat the hidden messages."""
    spans: list[Span]
    purpose: str = "other"
    """What the request was taken to ask for, or what it was said to."""
    kept: list[Span] = field(default_factory=list)
    """The group words that stayed, because the purpose needs them."""
    pieces: list[str] = field(default_factory=list, repr=False)
    """Each hidden string, in order."""
    edits: list[Edit] = field(default_factory=list, repr=False)
    people: list[Person] = field(default_factory=list, repr=False)
    terms: list[Term] = field(default_factory=list, repr=False)
    asides: int = field(default=0, repr=False)
    """How many of the last pieces are no part of the text that a reply follows."""

    @property
    def messages(self) -> list[dict[str, Any]]:
        """As chat messages. A plain text is one message of the user's."""
        return [{"role": "user", "content": self.text}] if isinstance(self.text, str) else self.text

    @cached_property
    def _tables(self) -> tuple[Quotations, Forms, Cast]:
        prompt = self.pieces[: len(self.pieces) - self.asides]
        starts = list(accumulate((len(piece) + 1 for piece in self.pieces), initial=0))
        gaps = (
            Change(starts[e.piece] + e.start, starts[e.piece] + e.start + len(e.text), " ")
            for e in self.edits
        )
        forms = Forms(self.people, self.terms, Aligned("\n".join(self.pieces), gaps).text)
        names = ((one.given_stand_in, one.family_stand_in) for one in self.people)
        people = {name.lower(): number for number, both in enumerate(names) for name in both if name}
        return (
            Quotations(self.pieces, self.edits, people),
            forms,
            Cast(prompt, self.people, self.terms, people, self.kept),
        )

    def _restorer(self, after: str = "", piece: int = 0) -> Restorer:
        quotations, forms, cast = self._tables
        return Restorer(quotations, forms, Pronouns(cast, continues=bool(after)), after, piece)

    def restorer(self, after: str = "") -> Restorer:
        """For a reply that comes in pieces. `after` is any hidden text that the reply goes on from."""
        check_size([after], "after")
        return self._restorer(after)

    def restore(self, reply: Any, after: str = "") -> Any:
        """A reply's text with the original's words back. Chat messages are restored string by string."""
        if messages.is_chat(reply):
            strings = [piece.text for piece in messages.pieces(reply)]
            check_size(strings, "The reply")
            # Two messages may be alike once hidden, so each is first looked for in its own place.
            return messages.refilled(reply, (self._restorer(piece=n).whole(s) for n, s in enumerate(strings)))
        if not isinstance(reply, str):
            raise ValueError(
                f"restore takes the reply's text, or chat messages, not a {type(reply).__name__}."
            )
        return self.restorer(after).whole(reply)

    def to_json(self) -> str:
        """All that `from_json` needs to restore replies elsewhere, the real names included."""
        records = {name: [one._asdict() for one in getattr(self, name)] for name in ("edits", "terms")}
        try:
            return json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self) | records})
        except TypeError as error:
            raise ValueError(f"These messages cannot be written as JSON: {error}.") from None

    @classmethod
    def from_json(cls, text: str | bytes) -> "Hidden":
        """The inverse of `to_json`. It loads no detector."""
        try:
            data = json.loads(text)
            if data.pop("format") != FORMAT:
                raise ValueError("it has another format")
            if (version := data.pop("format_version")) == 1:
                data |= {
                    "purpose": "other",
                    "kept": [],
                    "spans": [row | {"score": 1.0} for row in data["spans"]],
                }
            if version in (1, FORMAT_VERSION):
                hidden: Hidden = _loaded(cls, data, "it")
                hidden._check()
                return hidden
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise ValueError(
                f"This is not what Hidden.to_json writes ({type(error).__name__}: {error})."
            ) from None
        raise ValueError(
            f"This Hidden has format {version!r}, and this release reads 1 and 2. Upgrade dice_hf."
        )

    def _check(self) -> None:
        """Raise a `ValueError` unless the records agree with each other."""
        done = 0, 0
        for piece, start, text, _, _ in self.edits:
            if (piece, start) < done or start < 0 or not self.pieces[piece].startswith(text, start):
                raise ValueError("its edits do not fit its text")
            done = piece, start + len(text)
        if not 0 <= self.asides <= len(self.pieces):
            raise ValueError("it has more asides than pieces")
        self.restore("Mx. A")  # This builds the tables that are made when first needed.


_hints = cache(get_type_hints)


def _loaded(kind: Any, value: Any, name: str) -> Any:
    """Return a value from JSON as the type `kind`, or raise a `ValueError` that names its key."""
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin in (list, tuple) and isinstance(value, list):
        return origin(_loaded(parts[0], item, name) for item in value)
    if origin is Mapping and isinstance(value, dict):
        return {key: _loaded(parts[1], item, key) for key, item in value.items()}
    if kind in (Hidden, Span, Edit, Person, Term) and isinstance(value, dict):
        if wrong := sorted(value.keys() ^ _hints(kind).keys()):
            raise ValueError(f"the key {wrong[0]!r} of a {kind.__name__} is missing or unknown")
        return kind(**{key: _loaded(hint, value[key], key) for key, hint in _hints(kind).items()})
    allowed = parts if origin is UnionType else (int, float) if kind is float else (kind,)
    if kind is not Any and type(value) not in allowed:
        raise ValueError(f"{name!r} holds a value of the type {type(value).__name__}")
    return value
