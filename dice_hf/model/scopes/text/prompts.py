"""Turns the ids of a prompt into the ids of its hidden text.

Only what a person wrote is hidden. Special tokens, and the text that a chat template adds, stay as they are.
"""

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


class _TokenRun(NamedTuple):
    """Consecutive tokens of a prompt that are all special, or all ordinary."""

    tokens: list[int]
    pieces: list[str]
    """Its text: what a person wrote and what the template added, in turn. Empty for special tokens."""


class RunChange(NamedTuple):
    """Says how many tokens a run had before hiding, and how many it has now."""

    old_length: int
    new_length: int
    changed: bool


class HiddenPrompt(NamedTuple):
    """One prompt as the decoder will read it."""

    tokens: list[int]
    hidden: Hidden
    open_text: str
    """The hidden text that a reply continues. It is empty if the template or a special token comes last."""
    runs: list[RunChange]


class PromptHider:
    """Hides prompts for one tokenizer and its chat template."""

    def __init__(self, tokenizer: Any, codec: Codec) -> None:
        self.codec = codec
        self._special = {name: token for token in codec.special if (name := codec.backend.id_to_token(token))}
        self._template_text = own_text(tokenizer, self._special)
        self._openings = openings(tokenizer)

    def hide(self, rows: Sequence[Sequence[int]], detector: DiceDetector, dials: Dials) -> list[HiddenPrompt]:
        """Hide a batch of prompts, given as token ids without padding."""
        split = [self._split(row) for row in rows]
        hidden = detector.hide_each([self._written_by_people(runs, dials) for runs in split], dials)
        return [self._reassemble(*row) for row in zip(split, hidden, strict=True)]

    def written(self, text: str, dials: Dials) -> tuple[list[int], list[Piece]]:
        """Return where each piece that a person wrote starts in a rendered prompt, and those pieces."""
        runs, starts, position = [], [], 0
        for part in filter(None, re.split(f"({any_of(self._special)})", text)):
            pieces = [] if part in self._special else self._pieces(part)
            runs.append(_TokenRun([] if pieces else [self._special[part]], pieces))
            starts += list(accumulate(map(len, pieces), initial=position))[:-1:2]
            position += len(part)
        return starts, self._written_by_people(runs, dials)

    def _pieces(self, text: str) -> list[str]:
        """Cut a text so that the pieces with an odd index are the template's."""
        edges = [edge for match in self._template_text.finditer(text) for edge in match.span()]
        return [text[start:end] for start, end in pairwise([0, *edges, len(text)])]

    def _split(self, tokens: Sequence[int]) -> list[_TokenRun]:
        runs = []
        for is_special, group in groupby(tokens, lambda token: token in self.codec.special):
            run = list(group)
            runs.append(_TokenRun(run, [] if is_special else self._pieces(self.codec.decode(run))))
        return runs

    def _written_by_people(self, runs: Sequence[_TokenRun], dials: Dials) -> list[Piece]:
        """Return the pieces that people wrote, each with the role that the text before it shows."""
        written, before = [], ""
        longest_opening = max((len(opening) for _, opening in self._openings), default=1)
        for run in runs:
            if not run.pieces:
                before += "".join(map(self.codec.backend.id_to_token, run.tokens))
            for number, piece in enumerate(run.pieces):
                if number % 2 == 0:
                    leading_space = piece[: len(piece) - len(piece.lstrip())]
                    possible = roles_after(before + leading_space, self._openings)
                    # If several roles fit, choose one that is hidden.
                    written.append(Piece(piece, role=max(possible, key=dials.reads, default=None)))
                before = (before + piece)[-longest_opening:]
        return written

    def _reassemble(self, runs: Sequence[_TokenRun], hidden: Hidden) -> HiddenPrompt:
        """Put the hidden pieces back between the template's text and the special tokens."""
        hidden_pieces = iter(hidden.pieces)
        edited = {span.message for span in hidden.spans}
        tokens, changes, pieces, count = [], [], [""], 0
        for run in runs:
            pieces = [piece if n % 2 else next(hidden_pieces) for n, piece in enumerate(run.pieces)]
            first, count = count, count + len(pieces[::2])
            # Tokenize again even if a name is its own stand-in, or the old tokens could reveal that.
            changed = not edited.isdisjoint(range(first, count))
            new = self.codec.spell("".join(pieces)) if changed else run.tokens
            tokens += new
            changes.append(RunChange(len(run.tokens), len(new), changed))
        return HiddenPrompt(tokens, hidden, pieces[-1] if pieces else "", changes)
