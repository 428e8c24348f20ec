"""Features of every word of a text in one pass, from layers that were fine-tuned on whole documents."""

import copy
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dice_hf.detector.encoder import Ids, SpanEncoder, normalised
from dice_hf.text.units import Window

LENGTH = 160
"""Word pieces in one pass. A longer text is read in overlapping stretches, so the cost is linear."""
BEFORE, AFTER = 22, 8
SLACK = 20
"""Word pieces by which a stretch may end early."""
HEAD = 64
"""Word pieces in a long text's first stretch. Names mostly stand there, so it is read twice."""
BATCH = 8
NONE, SPACE, WIDE, LINE, PARAGRAPH, INNER = range(6)
"""What comes before a piece. The tokenizer drops white space and capitals, so the reader is told of both."""
CASES = 6
BLOCKS = 3
_BLANK = "\N{ZERO WIDTH SPACE}"


class Row(NamedTuple):
    """Units that are read together, and the numbers of those whose features are wanted."""

    units: Sequence[str]
    wanted: Sequence[int]
    ends: bool
    """Whether the text is known to end here."""


def _hash(units: Sequence[str]) -> int:
    return zlib.crc32("".join(units).encode(errors="replace"))


def _case(text: str) -> int:
    letters = text.lstrip(' ("-')
    if letters.islower() or not (letters[:1].isupper() or letters[:1].islower()):
        return int(letters.islower())
    return 2 if letters.istitle() else 3 if letters.isupper() else 4 if letters[0].isupper() else 5


def _gap(space: str) -> int:
    lines = space.count("\n")
    return (
        PARAGRAPH if lines > 1 else LINE if lines else NONE if not space else SPACE if space == " " else WIDE
    )


class Reader(SpanEncoder):
    """The base encoder lends its embeddings and lowest layers, and still reads for sentence scope."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)
        # The lowest third stays as it is, and with it more of what the encoder knows of rare words.
        self._frozen = len(model.encoder.layer) // 3
        self.layers = copy.deepcopy(model.encoder.layer[self._frozen :])
        # On a CPU the fused kernel is slower on rows this short, and far slower to train through.
        self.layers[0].attention.self.config._attn_implementation = "eager"
        self.length: int = min(LENGTH, model.config.max_position_embeddings)
        self.shapes = nn.Parameter(torch.zeros(INNER + 1 + CASES, self.width))

    @property
    def features(self) -> int:
        return BLOCKS * self.width

    def pieces(self, text: str) -> Ids:
        """Every word and number has one, even if the tokenizer drops all its characters."""
        return super().pieces(text) or (self.tokenizer.unk_token_id,) * bool(text.strip(_BLANK).strip())

    def needs_context(self, word: str) -> bool:
        """Any word with a capital may be a surname."""
        return super().needs_context(word) or not word.islower()

    def size(self, units: Iterable[str]) -> int:
        """The places that a row of these units takes in a pass."""
        return 2 + sum(len(self.pieces(unit)) for unit in units)

    def stretches(self, units: Sequence[str], wanted: Sequence[int]) -> Iterator[Row]:
        """Rows that fit a pass, and between them hold each wanted unit once, in order."""
        starts = [0, *accumulate(len(self.pieces(unit)) for unit in units)]
        done = 0
        while done < len(wanted):
            first = min(wanted[done], bisect_left(starts, starts[wanted[done]] - BEFORE))
            last = bisect_right(starts, starts[first] + self.length - 2) - 1
            if last < len(units):
                if not done:
                    last = min(last, bisect_right(starts, starts[first] + HEAD))
                # By the words and not by their count, so that a longer name moves no later stretch.
                earliest = bisect_left(starts, max(starts[last] - SLACK, starts[wanted[done] + 1] + AFTER))
                last = max(range(min(earliest, last), last + 1), key=lambda end: _hash(units[end - 2 : end]))
            core = last if last == len(units) else bisect_right(starts, starts[last] - AFTER) - 1
            stop = bisect_left(wanted, core, done)
            yield Row(
                tuple(units[first:last]),
                tuple(unit - first for unit in wanted[done:stop]),
                last == len(units),
            )
            done = stop

    def _spelled(self, row: Row, start: int) -> tuple[list[tuple[int, ...]], list[tuple[int, int]]]:
        """Each piece's id, gap, case and position, and each wanted unit's pieces, counted from `start`."""
        pieces, bounds, space = [(self.tokenizer.cls_token_id, NONE, 0)], [], ""
        for unit in row.units:
            ids, case = self.pieces(unit), _case(unit)
            bounds.append((start + len(pieces), start + len(pieces) + len(ids)))
            # A special token is an empty unit, and counts as a line break.
            space += unit[: len(unit) - len(unit.lstrip())] if unit else "\n"
            if ids:
                pieces += [(piece, INNER if n else _gap(space), case) for n, piece in enumerate(ids)]
                space = unit[len(unit.rstrip()) :]
        pieces += [(self.tokenizer.sep_token_id, _gap(space), 0)] * row.ends
        return [(*piece, position) for position, piece in enumerate(pieces)], [bounds[n] for n in row.wanted]

    def read(self, packs: Sequence[Sequence[Row]]) -> Tensor:
        """For each wanted unit: its embedding, its first piece's state, and the mean of its pieces' states.

        The rows of a pack share one pass, and cannot see each other.
        """
        length = self._width(packs)
        table: list[tuple[int, ...]] = []
        bounds: list[tuple[int, int]] = []
        for pack in packs:
            end = len(table) + length
            for number, row in enumerate(pack):
                pieces, found = self._spelled(row, len(table))
                table += [(*piece, number) for piece in pieces]
                bounds += found
            table += [(0, NONE, 0, 0, -1)] * (end - len(table))
        ids, gaps, cases, positions, rows = torch.tensor(table, device=self.device).T.unflatten(
            1, (-1, length)
        )
        states = self.model.embeddings(input_ids=ids, position_ids=positions, token_type_ids=0 * ids)
        shapes = nn.functional.embedding(torch.stack([gaps, INNER + 1 + cases]), self.shapes).sum(0)
        mask = (rows[:, :, None] != rows[:, None])[:, None] * -1e4
        for layer in self.model.encoder.layer[: self._frozen]:
            states = layer(states, mask)
        states = states + shapes
        for layer in self.layers:
            states = layer(states, mask)
        states = states.flatten(0, 1).float()

        inside = torch.tensor(
            [n for a, b in bounds for n in range(a, b)], dtype=torch.long, device=self.device
        )
        sizes = torch.tensor([0, *(b - a for a, b in bounds)], device=self.device)
        offsets, pool = sizes.cumsum(0)[:-1], nn.functional.embedding_bag
        static = pool(ids.flatten()[inside], self.model.get_input_embeddings().weight, offsets)
        return normalised(torch.stack([static, states[inside[offsets]], pool(inside, states, offsets)], 1))

    def passes(self, rows: Iterable[Row]) -> Iterator[Tensor]:
        """The features of the rows' wanted units, in order, some at a time."""
        packs: list[list[Row]] = []
        room = 0
        for row in rows:
            if (size := self.size(row.units)) > room:
                if len(packs) == BATCH:
                    yield self.read(packs)
                    packs = []
                packs.append([])
                room = self.length
            packs[-1].append(row)
            room -= size
        if packs:
            yield self.read(self._levelled(packs))

    def _levelled(self, packs: list[list[Row]]) -> list[list[Row]]:
        """The same rows with less padding. A token's few windows would often leave a pack almost empty."""
        rows = [row for pack in packs for row in pack]
        ends = list(accumulate(self.size(row.units) for row in rows))
        count = 1 if ends[-1] < 2 * self.length else len(packs)
        groups = groupby(zip(rows, ends, strict=True), lambda pair: (pair[1] - 1) * count // ends[-1])
        level = [[row for row, _ in group] for _, group in groups]
        return min(level, packs, key=lambda one: len(one) * self._width(one))

    def _width(self, packs: Sequence[Sequence[Row]]) -> int:
        return max(sum(self.size(row.units) for row in pack) for pack in packs)

    @torch.no_grad()
    def embed_without_context(self, words: Sequence[str]) -> Tensor:
        return nn.functional.pad(normalised(self._static(words)), (0, (BLOCKS - 1) * self.width))

    @torch.no_grad()
    def words(self, windows: Sequence[Window], alone: dict[str, Tensor] | None = None) -> Tensor:
        rows = (Row((*left, word, *right), [len(left)], False) for left, word, right in windows)
        return torch.cat(list(self.passes(rows)))
