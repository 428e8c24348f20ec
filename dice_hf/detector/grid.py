"""Lays rows of text out as the integers that the reader takes, and copies them to the device at once."""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

# The reader splits a word into the same pieces whatever its spacing and case, so it is told both separately.
NO_GAP, SPACE, WIDE_SPACE, LINE, PARAGRAPH, INSIDE_WORD = GAPS = range(6)
"""What comes before a piece."""
NO_CASE, LOWER, TITLE, UPPER, MIXED_FROM_UPPER, MIXED_FROM_LOWER = CASES = range(6)
"""How the word of a piece is written. "McKay" is mixed from upper case, and "iPhone" from lower case."""
_PADDING_ROW = -1


class ReaderRow(NamedTuple):
    """A run of units (words, numbers and marks) that the reader reads as one sequence."""

    units: Sequence[str]
    wanted: Sequence[int]
    """The indices of the units whose features are wanted."""
    ends: bool
    """Whether the text is known to end here. Only then does the row end in the separator token."""


class Bags(NamedTuple):
    """Groups of positions in a flattened grid, in the form that `embedding_bag` takes."""

    positions: Tensor
    offsets: Tensor
    """Where each group starts in `positions`."""

    @property
    def first_positions(self) -> Tensor:
        return self.positions[self.offsets]


class Grid(NamedTuple):
    """A padded batch of the encoder's tokens, which this package calls word pieces.

    A pack is one or more short rows joined into one sequence. The first five fields are `[packs, pieces]`.
    """

    ids: Tensor
    gaps: Tensor
    cases: Tensor
    positions: Tensor
    """The index of each piece in its own row."""
    row_numbers: Tensor
    words: Bags
    """The pieces of each wanted unit."""
    rows: Bags
    """The pieces of each row."""


def _case(text: str) -> int:
    letters = text.lstrip(' ("-')
    if letters.islower():
        return LOWER
    if not (letters[:1].isupper() or letters[:1].islower()):
        return NO_CASE
    if letters.istitle():
        return TITLE
    if letters.isupper():
        return UPPER
    return MIXED_FROM_UPPER if letters[0].isupper() else MIXED_FROM_LOWER


def _gap(space: str) -> int:
    if not space:
        return NO_GAP
    if space == " ":
        return SPACE
    if "\n" not in space:
        return WIDE_SPACE
    return LINE if space.count("\n") == 1 else PARAGRAPH


def _row_pieces(
    row: ReaderRow, pieces_of: Callable[[str], Sequence[int]], first_id: int, last_id: int
) -> tuple[list[tuple[int, int, int]], list[range]]:
    """Return the id, gap and case of each of a row's pieces, and the pieces that each wanted unit covers."""
    pieces, covered, space = [(first_id, NO_GAP, NO_CASE)], [], ""
    for unit in row.units:
        ids, case = pieces_of(unit), _case(unit)
        covered.append(range(len(pieces), len(pieces) + len(ids)))
        # A decoder's special token arrives as an empty unit, and counts as a line break.
        space += unit[: len(unit) - len(unit.lstrip())] if unit else "\n"
        pieces += [(piece, INSIDE_WORD if index else _gap(space), case) for index, piece in enumerate(ids)]
        if ids and not unit.isspace():
            space = unit[len(unit.rstrip()) :]
    if row.ends:
        pieces.append((last_id, _gap(space), NO_CASE))
    return pieces, [covered[index] for index in row.wanted]


def _bags(groups: Sequence[range]) -> tuple[list[int], list[int]]:
    return list(chain.from_iterable(groups)), [0, *accumulate(map(len, groups))][:-1]


def lay_out(
    packs: Sequence[Sequence[ReaderRow]],
    pieces_of: Callable[[str], Sequence[int]],
    tokenizer: Any,
    device: torch.device,
) -> Grid:
    """Return a grid with one line for each pack, which holds the pack's rows one after another."""
    first_id, last_id, pad_id = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id
    spelled = [[_row_pieces(row, pieces_of, first_id, last_id) for row in pack] for pack in packs]
    length = max(sum(len(pieces) for pieces, _ in pack) for pack in spelled)

    cells: list[tuple[int, ...]] = []
    words: list[range] = []
    rows: list[range] = []
    for line, pack in enumerate(spelled, 1):
        for pieces, wanted in pack:
            start, row_number = len(cells), len(rows)
            cells += [(*piece, position, row_number) for position, piece in enumerate(pieces)]
            words += [range(start + word.start, start + word.stop) for word in wanted]
            rows.append(range(start, len(cells)))
        cells += [(pad_id, NO_GAP, NO_CASE, 0, _PADDING_ROW)] * (line * length - len(cells))

    # Each copy to a GPU waits for it, so all the integers travel in one array.
    fields = [*zip(*cells, strict=True), *_bags(words), *_bags(rows)]
    joined = torch.from_numpy(np.fromiter(chain.from_iterable(fields), dtype=np.int64)).to(device)
    tensors = joined.split([len(field) for field in fields])
    ids, gaps, cases, positions, row_numbers = (tensor.view(len(packs), length) for tensor in tensors[:5])
    return Grid(ids, gaps, cases, positions, row_numbers, Bags(*tensors[5:7]), Bags(*tensors[7:]))
