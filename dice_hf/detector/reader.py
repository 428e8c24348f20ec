"""Features of every word of a text in one pass, from layers that were fine-tuned on whole documents."""

import copy
import math
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dice_hf.detector.encoder import Ids, SpanEncoder, normalised
from dice_hf.detector.products import product
from dice_hf.text.units import Window

LENGTH = 160
"""Word pieces in one pass. A longer text is read in overlapping stretches, so the cost is linear."""
BEFORE, AFTER = 22, 8
SLACK = 20
"""Word pieces by which a stretch may end early."""
HEAD = 64
"""Word pieces in a long text's first stretch. Names mostly stand there, so it is read twice."""
BATCH = 8
"""Rows of full length that are read together, or more that are shorter."""
STEP, SHARED = 16, 32
"""Cells: a grid of attention grows by what fills a CPU's registers, and short rows share one."""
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


class _Attention(NamedTuple):
    """Pieces are padded into grids for attention alone, so that no other product is spent on padding."""

    sources: Tensor
    """The piece in each cell of the grids."""
    cells: Tensor
    """The cell of each piece."""
    mask: Tensor

    def __call__(self, heads: Any, states: Tensor) -> Tensor:
        size = heads.attention_head_size
        grids = product(states, heads.query, heads.key, heads.value).index_select(0, self.sources)
        query, key, value = grids.view(len(self.mask), -1, 3, heads.num_attention_heads, size).permute(
            2, 0, 3, 1, 4
        )
        # The fused kernel is far slower to train through on a CPU.
        if query.requires_grad:
            mixed = (query @ key.mT * size**-0.5 + self.mask).softmax(-1) @ value
        else:
            mixed = nn.functional.scaled_dot_product_attention(query, key, value, self.mask.to(query.dtype))
        return mixed.transpose(1, 2).reshape(len(self.sources), -1).index_select(0, self.cells)


def _through(layer: Any, states: Tensor, attention: _Attention, wanted: Tensor | None = None) -> Tensor:
    """A BERT layer on `[pieces, width]` states. Past its attention it goes on with the wanted ones alone."""
    mixed, output = attention(layer.attention.self, states), layer.attention.output
    if wanted is not None:
        mixed, states = mixed[wanted], states[wanted]
    states = output.LayerNorm(product(mixed, output.dense) + states)
    inner = layer.intermediate.intermediate_act_fn(product(states, layer.intermediate.dense))
    return layer.output.LayerNorm(product(inner, layer.output.dense) + states)


class Reader(SpanEncoder):
    """The base encoder lends its embeddings and lowest layers, and still reads for sentence scope."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__(model, tokenizer)
        # The lowest third stays as it is, and with it more of what the encoder knows of rare words.
        self._frozen = len(model.encoder.layer) // 3
        self.layers = copy.deepcopy(model.encoder.layer[self._frozen :])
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

        The rows of a pack share one grid of attention, and cannot see each other.
        """
        table: list[tuple[int, ...]] = []
        bounds: list[tuple[int, int]] = []
        grids: list[list[tuple[int, int]]] = [[] for _ in packs]
        for pack, grid in zip(packs, grids, strict=True):
            for number, row in enumerate(pack):
                pieces, found = self._spelled(row, len(table))
                grid += [(len(table) + n, number) for n in range(len(pieces))]
                table += pieces
                bounds += found
        length = STEP * math.ceil(max(map(len, grids)) / STEP)
        cells = [length * number + n for number, grid in enumerate(grids) for n in range(len(grid))]
        padded = [grid + [(0, -1)] * (length - len(grid)) for grid in grids]
        sources, rows = self._integers(padded).unbind(-1)
        mask = (rows[:, :, None] != rows[:, None])[:, None] * -1e4
        attention = _Attention(sources.flatten(), self._integers(cells), mask)
        inside = self._integers([n for a, b in bounds for n in range(a, b)])
        offsets = self._integers([0, *accumulate(b - a for a, b in bounds)][:-1])

        ids, gaps, cases, positions = self._integers(table).T[:, None]
        states = self.model.embeddings(input_ids=ids, position_ids=positions, token_type_ids=0 * ids)[0]
        for layer in islice(self.model.encoder.layer, self._frozen):
            states = _through(layer, states, attention)
        states = states + nn.functional.embedding(torch.cat([gaps, INNER + 1 + cases]), self.shapes).sum(0)
        for number, layer in enumerate(self.layers, 1):
            states = _through(layer, states, attention, inside if number == len(self.layers) else None)
        states, pool = states.float(), nn.functional.embedding_bag
        static = pool(ids[0, inside], self.model.get_input_embeddings().weight, offsets)
        means = pool(torch.arange(len(states), device=states.device), states, offsets)
        return normalised(torch.stack([static, states[offsets], means], 1))

    def _integers(self, values: Sequence[Any]) -> Tensor:
        return torch.from_numpy(np.array(values, dtype=np.int64)).to(self.shapes.device)

    def passes(self, rows: Iterable[Row]) -> Iterator[Tensor]:
        """The features of the rows' wanted units, in order, some at a time."""
        packs: list[list[Row]] = []
        longest = filled = 0
        for row in rows:
            size = self.size(row.units) - (not row.ends)
            if not packs or filled + size > SHARED:
                if packs and (len(packs) + 1) * max(longest, size) > BATCH * self.length:
                    yield self.read(packs)
                    packs, longest = [], 0
                packs.append([])
                filled = 0
            packs[-1].append(row)
            filled += size
            longest = max(longest, filled)
        if packs:
            yield self.read(packs)

    @torch.no_grad()
    def embed_without_context(self, words: Sequence[str]) -> Tensor:
        return self.without_context(self._static(words))

    def without_context(self, embeddings: Tensor) -> Tensor:
        """The features of words of which only the embeddings are known."""
        return nn.functional.pad(normalised(embeddings), (0, (BLOCKS - 1) * self.width))

    @torch.no_grad()
    def words(self, windows: Sequence[Window], alone: dict[str, Tensor] | None = None) -> Tensor:
        rows = (Row((*left, word, *right), [len(left)], False) for left, word, right in windows)
        return torch.cat(list(self.passes(rows)))
