"""From the user's ids to the ids of the hidden text. Special tokens and a chat template's text stay."""

import re
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import Dials
from dice_hf.model.template import any_of, openings, own_text, roles_after
from dice_hf.text.hidden import Hidden
from dice_hf.text.shapes import Piece
from dice_hf.text.tokens import Codec


class _Stretch(NamedTuple):
    tokens: list[int]
    pieces: list[str]
    """What someone wrote and what the template did, in turn. Empty for special tokens."""


class Prompt(NamedTuple):
    tokens: list[int]
    hidden: Hidden
    open_text: str
    """The hidden text that a reply goes on from. Empty where the template or a special token comes last."""


class Prompts:
    def __init__(self, tokenizer: Any, codec: Codec) -> None:
        self.codec = codec
        self._special = {name: token for token in codec.special if (name := codec.backend.id_to_token(token))}
        self._own_text = own_text(tokenizer, self._special)
        self._openings = openings(tokenizer)

    def _pieces(self, text: str) -> list[str]:
        edges = [0, *(edge for match in self._own_text.finditer(text) for edge in match.span()), len(text)]
        return [text[start:end] for start, end in pairwise(edges)]

    def _cut(self, tokens: Sequence[int]) -> list[_Stretch]:
        runs = ((special, list(run)) for special, run in groupby(tokens, self.codec.special.__contains__))
        return [
            _Stretch(run, [] if special else self._pieces(self.codec.decode(run))) for special, run in runs
        ]

    def _joined(self, stretches: Sequence[_Stretch], hidden: Hidden) -> Prompt:
        rest, tokens, pieces = iter(hidden.pieces), [], [""]
        touched = {span.message for span in hidden.spans}
        count = 0
        for stretch in stretches:
            pieces = [piece if n % 2 else next(rest) for n, piece in enumerate(stretch.pieces)]
            first, count = count, count + len(pieces[::2])
            # Spelled afresh even if a name is its own stand-in, or the old tokens could tell of that.
            changed = not touched.isdisjoint(range(first, count))
            tokens += self.codec.spell("".join(pieces)) if changed else stretch.tokens
        return Prompt(tokens, hidden, pieces[-1] if pieces else "")

    def _roles(self, stretches: Sequence[_Stretch], dials: Dials) -> list[str | None]:
        """Of each piece that someone wrote, going by the template's text before it. In doubt it is read."""
        roles, before = [], ""
        reach = max((len(opening) for _, opening in self._openings), default=1)
        for stretch in stretches:
            if not stretch.pieces:
                before += "".join(map(self.codec.backend.id_to_token, stretch.tokens))
            for number, piece in enumerate(stretch.pieces):
                if number % 2 == 0:
                    possible = roles_after(before + piece[: len(piece) - len(piece.lstrip())], self._openings)
                    roles.append(max(possible, key=dials.reads, default=None))
                before = (before + piece)[-reach:]
        return roles

    def written(self, text: str, dials: Dials) -> tuple[list[int], list[Piece]]:
        """The pieces of a rendered prompt that someone wrote, and where each starts."""
        stretches, starts, position = [], [], 0
        for part in filter(None, re.split(f"({any_of(self._special)})", text)):
            pieces = [] if part in self._special else self._pieces(part)
            stretches.append(_Stretch([] if pieces else [self._special[part]], pieces))
            starts += list(accumulate(map(len, pieces), initial=position))[:-1:2]
            position += len(part)
        return starts, self._written(stretches, dials)

    def _written(self, stretches: Sequence[_Stretch], dials: Dials) -> list[Piece]:
        texts = [piece for stretch in stretches for piece in stretch.pieces[::2]]
        roles = self._roles(stretches, dials)
        return [Piece(text, role=role) for text, role in zip(texts, roles, strict=True)]

    def hide(self, rows: Sequence[Sequence[int]], detector: DiceDetector, dials: Dials) -> list[Prompt]:
        cut = [self._cut(row) for row in rows]
        hidden = detector.hide_each([self._written(row, dials) for row in cut], dials)
        return [self._joined(*row) for row in zip(cut, hidden, strict=True)]
