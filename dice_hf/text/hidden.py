"""`Hidden`: a hidden text, with the record that restores it."""

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

from dice_hf.text import messages
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.forms import Forms
from dice_hf.text.limits import check_size
from dice_hf.text.people import Person
from dice_hf.text.pronouns import Pronouns
from dice_hf.text.quotations import Quotations
from dice_hf.text.records import Edit, Span, Term
from dice_hf.text.restoring import Restorer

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
    def _tables(self) -> tuple[Quotations, Forms, Pronouns]:
        prompt = self.pieces[: len(self.pieces) - self.asides]
        starts = list(accumulate((len(piece) + 1 for piece in self.pieces), initial=0))
        gaps = (
            Change(starts[e.piece] + e.start, starts[e.piece] + e.start + len(e.text), " ")
            for e in self.edits
        )
        forms = Forms(self.people, self.terms, Aligned("\n".join(self.pieces), gaps).text)
        return (
            Quotations(self.pieces, self.edits),
            forms,
            Pronouns.after_prompt(prompt, self.people, self.terms),
        )

    def _restorer(self, after: str = "", piece: int = 0) -> Restorer:
        quotations, forms, pronouns = self._tables
        return Restorer(quotations, forms, pronouns.fresh(continues=bool(after)), after, piece)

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
            if (version := data.pop("format_version")) in (1, FORMAT_VERSION):
                records = {
                    "spans": [Span(**row) for row in data["spans"]],
                    "kept": [Span(**row) for row in data.get("kept", [])],
                    "edits": [Edit(**row) for row in data["edits"]],
                    "people": [Person(**row | {"genders": tuple(row["genders"])}) for row in data["people"]],
                    "terms": [Term(**row) for row in data["terms"]],
                }
                hidden = cls(**data | records)
                if not all(hidden.pieces[one.piece].startswith(one.text, one.start) for one in hidden.edits):
                    raise ValueError("its edits do not fit its text")
                hidden.restore("")
                return hidden
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise ValueError(
                f"This is not what Hidden.to_json writes ({type(error).__name__}: {error})."
            ) from None
        raise ValueError(
            f"This Hidden has format {version!r}, and this release reads {FORMAT_VERSION}. Upgrade dice_hf."
        )
