"""The strings of one request, in the order that they are read, and where their hidden forms go."""

import json
import re
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from dice_hf.serving.errors import invalid
from dice_hf.text.hidden import Hidden
from dice_hf.text.messages import KEY, PROSE, VALUE, Piece, refilled


class Turn(IntEnum):
    """What comes later changes nothing before it, so a conversation's earlier turns keep their form."""

    TOOLS = 0
    PROMPT = 1
    ASIDE = 2


class Text(NamedTuple):
    turn: Turn
    text: str
    param: str
    role: str | None
    put: Callable[[str], object]
    kind: str = PROSE

    @property
    def piece(self) -> Piece:
        return Piece(self.text, role=self.role, kind=self.kind, aside=self.turn == Turn.ASIDE)


class Texts:
    """`add` every string, hide `ordered`, then `fill`. The request is changed in place."""

    def __init__(self) -> None:
        self._texts: list[Text] = []
        self._last: list[Callable[[], object]] = []
        self._stand_ins: dict[str, str] = {}
        self.exact: dict[str, str] = {}
        """What the model may write of a schema's values and keys, with what must come back for each."""

    @property
    def ordered(self) -> list[Text]:
        return sorted(self._texts, key=lambda text: text.turn)

    def add(self, owner: Any, key: Any, param: str, turn: Turn = Turn.ASIDE) -> None:
        def put(hidden: str) -> None:
            owner[key] = hidden

        kind = VALUE if param in ("stop", "bad_words") else PROSE
        self._texts.append(Text(turn, owner[key], param, "system" if turn == Turn.TOOLS else None, put, kind))

    def message(self, message: dict[str, Any], pieces: list[Piece]) -> None:
        """One whose strings are these."""
        hidden: list[str] = []
        self._texts += [
            Text(Turn.PROMPT, one.text, "messages", one.role, hidden.append, one.kind) for one in pieces
        ]
        self.afterwards(lambda: message.update(refilled([message], hidden)[0]))

    def check(self, value: Any, param: str) -> None:
        """A grammar, a pattern or a template cannot be reworded without breaking it."""
        code = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

        def put(hidden: str) -> None:
            if hidden != code:
                raise invalid(param, f"{param} names a person or a group in code, which cannot be reworded.")

        self._texts.append(Text(Turn.ASIDE, code, param, None, put, VALUE))

    def value(self, value: str, field: str, param: str) -> None:
        """One that the model must write exactly. As a field's value, "F" is known for a group."""
        self._exactly(value, ("_".join(re.findall(r"\w+", field)) or "value") + ": ", param, VALUE)

    def key(self, name: str, param: str) -> None:
        self._exactly(name, "", param, KEY)

    def _exactly(self, value: str, lead: str, param: str, kind: str) -> None:
        def put(hidden: str) -> None:
            if (stand_in := hidden.partition(": ")[2] if lead else hidden) != value:
                self._stand_ins.setdefault(value, stand_in or "Group")
            else:
                self.exact[value] = value

        self._texts.append(Text(Turn.ASIDE, lead + value, param, None, put, kind))

    def stand_in(self, value: Any) -> Any:
        return self._stand_ins.get(value, value) if isinstance(value, str) else value

    def afterwards(self, step: Callable[[], object]) -> None:
        self._last.append(step)

    def fill(self, hidden: Hidden) -> None:
        for text, piece in zip(self.ordered, hidden.pieces, strict=True):
            text.put(piece)
        self.exact = {value: value for value in self.exact if value not in self._stand_ins}
        for value, stand_in in self._stand_ins.items():
            # "He" and "she" must stay two choices.
            unique, number = stand_in, 1
            while unique in self.exact:
                unique = f"{stand_in} {(number := number + 1)}"
            self._stand_ins[value], self.exact[unique] = unique, value
        for step in self._last:
            step()
