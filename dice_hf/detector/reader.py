"""Features of every word of a text in one pass, from an encoder that was adapted on whole documents."""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from itertools import accumulate
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from dice_hf.detector import adapter
from dice_hf.detector.encoder import Ids, SpanEncoder, normalised
from dice_hf.text.units import Window

LENGTH = 160
"""Word pieces in one pass. A longer text is read in overlapping stretches, so the cost is linear."""
BEFORE, AFTER = 22, 8
SLACK = 20
"""Word pieces by which a stretch may end early."""
HEAD = 64
"""Word pieces in a long text's first stretch. Names mostly stand there, so it is read twice."""
OPENING, CLOSING = 70, 50
"""Word pieces of a long request from which its purpose is read. An ask mostly stands at one end."""
BATCH, GPU_BATCH = 1280, 32768
"""Word pieces that are read together."""
SHARED = 96
"""Word pieces of short rows that share one grid of attention."""
NONE, SPACE, WIDE, LINE, PARAGRAPH, INNER = range(6)
"""What comes before a piece. Words are spelled without spacing and case, so the reader is told of both."""
CASES = 6
BLOCKS = 3
_BLANK = "\N{ZERO WIDTH SPACE}"
_shapes: ContextVar[Tensor] = ContextVar("shapes")
_merged: WeakKeyDictionary[nn.Module, tuple[list[tuple[int, int]], Any]] = WeakKeyDictionary()
"""Each reader's merged encoder, with the adapter's state at the time. It is never saved or pickled."""


class Row(NamedTuple):
    """Units that are read together, and the numbers of those whose features are wanted."""

    units: Sequence[str]
    wanted: Sequence[int]
    ends: bool
    """Whether the text is known to end here."""


class Features(NamedTuple):
    words: Tensor
    """For each wanted unit: its embedding, its first piece's state, and the mean of its pieces' states."""
    rows: Tensor
    """For each row: its first state, and the mean and the maximum of its states."""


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


def _add_shapes(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return inputs[0] + _shapes.get(), *inputs[1:]


class Reader(SpanEncoder):
    """Reads words with the encoder's lowest layers and an adapter. The base encoder stays as it is."""

    def __init__(self, model: Any, tokenizer: Any, layout: adapter.Layout) -> None:
        super().__init__(model, tokenizer)
        self.layout = layout
        self.adapter = adapter.untrained_adapter(model, layout)
        # RoBERTa's family counts positions from the one after its padding's.
        self._first_position: int = getattr(model.embeddings, "padding_idx", -1) + 1
        self.length: int = min(LENGTH, model.config.max_position_embeddings - self._first_position)
        self.shapes = nn.Parameter(torch.zeros(INNER + 1 + CASES, self.width))

    def with_shapes(self, model: Any) -> Any:
        """Have a copy of the encoder add each piece's gap and case before its first adapted layer."""
        adapter.layers_of(model)[self.layout.frozen].register_forward_pre_hook(_add_shapes)
        return model

    @property
    def adapted(self) -> Any:
        """The encoder with the adapter merged in. It is made again once the adapter has moved or changed."""
        state = [(p.data_ptr(), 0 if p.is_inference() else p._version) for p in self.adapter.parameters()]
        if (known := _merged.get(self)) is None or known[0] != state:
            model = self.with_shapes(adapter.merged(self.model, self.adapter, self.layout))
            known = _merged[self] = state, model
        return known[1]

    @property
    def features(self) -> int:
        return BLOCKS * self.width

    def _spell(self, text: str) -> Ids:
        """A word's pieces do not depend on its spacing, and it is read in the case that the encoder knows."""
        word, spell = text.strip(_BLANK).strip(), super()._spell
        if not word[:1].isalnum():
            return spell(text.rstrip() if word else "\n" * ("\n" in text))
        own, *others = (spell(f" {form}") for form in dict.fromkeys((word, word.lower(), word.capitalize())))
        return min([own, *(ids for ids in others if len(ids) == 1 or word.isupper())], key=len)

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

    def outline(self, units: Sequence[str]) -> Row:
        """The row from which a text's purpose is read: all of it, or its opening and its closing."""
        starts = [0, *accumulate(len(self.pieces(unit)) for unit in units)]
        if starts[-1] > (room := min(OPENING + CLOSING, self.length - 3)):
            opening = room * OPENING // (OPENING + CLOSING)
            first, last = bisect_right(starts, opening) - 1, bisect_left(starts, starts[-1] - room + opening)
            units = [*units[:first], "\n", *units[last:]]
        return Row(tuple(units), (), True)

    def _spelled(self, row: Row, start: int) -> tuple[list[tuple[int, ...]], list[tuple[int, int]]]:
        """Each piece's id, gap, case and position, and each wanted unit's pieces, counted from `start`."""
        pieces, bounds, space = [(self.tokenizer.cls_token_id, NONE, 0)], [], ""
        for unit in row.units:
            ids, case = self.pieces(unit), _case(unit)
            bounds.append((start + len(pieces), start + len(pieces) + len(ids)))
            # A special token is an empty unit, and counts as a line break.
            space += unit[: len(unit) - len(unit.lstrip())] if unit else "\n"
            pieces += [(piece, INNER if n else _gap(space), case) for n, piece in enumerate(ids)]
            if ids and not unit.isspace():
                space = unit[len(unit.rstrip()) :]
        pieces += [(self.tokenizer.sep_token_id, _gap(space), 0)] * row.ends
        return [(*piece, position) for position, piece in enumerate(pieces)], [bounds[n] for n in row.wanted]

    def read(self, packs: Sequence[Sequence[Row]], model: Any = None) -> Features:
        """The rows of a pack share one grid of attention, and cannot see each other.

        `model` takes the place of `adapted` in training.
        """
        grids: list[list[tuple[int, ...]]] = []
        length = max(sum(self.size(row.units) - (not row.ends) for row in pack) for pack in packs)
        words: list[tuple[int, int]] = []
        rows: list[tuple[int, int]] = []
        for pack in packs:
            grids.append(grid := list[tuple[int, ...]]())
            for row in pack:
                pieces, found = self._spelled(row, start := length * (len(grids) - 1) + len(grid))
                grid += [(*piece, len(rows)) for piece in pieces]
                words += found
                rows.append((start, start + len(pieces)))
            grid += [(self.tokenizer.pad_token_id, NONE, 0, 0, -1)] * (length - len(grid))
        ids, gaps, cases, positions, owners = self._integers(grids).unbind(-1)
        shapes = nn.functional.embedding(torch.stack([gaps, INNER + 1 + cases]), self.shapes).sum(0)
        mask = (owners[:, :, None] != owners[:, None])[:, None] * -1e4
        token = _shapes.set(shapes)
        try:
            inputs = {"attention_mask": mask, "position_ids": positions + self._first_position}
            states = (model or self.adapted)(input_ids=ids, **inputs).last_hidden_state.flatten(0, 1).float()
        finally:
            _shapes.reset(token)
        pool, embeddings = nn.functional.embedding_bag, self.model.get_input_embeddings().weight
        inside, starts = self._bags(words)
        of_words = (
            pool(ids.flatten()[inside], embeddings, starts),
            states[inside[starts]],
            pool(inside, states, starts),
        )
        inside, starts = self._bags(rows)
        of_rows = (
            states[inside[starts]],
            *(pool(inside, states, starts, mode=mode) for mode in ("mean", "max")),
        )
        return Features(normalised(torch.stack(of_words, 1)), normalised(torch.stack(of_rows, 1)))

    def _bags(self, spans: Sequence[tuple[int, int]]) -> tuple[Tensor, Tensor]:
        """All places within the spans, and where each span starts among those."""
        inside = [place for start, end in spans for place in range(start, end)]
        return self._integers(inside), self._integers([0, *accumulate(b - a for a, b in spans)][:-1])

    def _integers(self, values: Sequence[Any]) -> Tensor:
        return torch.from_numpy(np.array(values, dtype=np.int64)).to(self.shapes.device)

    def passes(self, rows: Iterable[Row]) -> Iterator[Features]:
        """The features of the rows, in order, some at a time."""
        on_cpu, packs = self.shapes.is_cpu, list[list[Row]]()
        longest = filled = 0
        for row in rows:
            size = self.size(row.units) - (not row.ends)
            if not packs or filled + size > max(SHARED, longest):
                # A CPU pays for padding in full, so there a much shorter pack starts a batch of its own.
                if on_cpu and packs[1:] and filled < 0.75 * longest:
                    yield self.read(packs[:-1])
                    packs, longest = packs[-1:], filled
                if packs and (len(packs) + 1) * max(longest, size) > (BATCH if on_cpu else GPU_BATCH):
                    yield self.read(packs)
                    packs, longest = [], 0
                packs.append([])
                filled = 0
            packs[-1].append(row)
            filled += size
            longest = max(longest, filled)
        short = on_cpu and len(packs) > 1 and filled < 0.75 * longest
        yield from map(self.read, filter(None, (packs[: len(packs) - short], packs[-1:] * short)))

    @torch.no_grad()
    def embed_without_context(self, words: Sequence[str]) -> Tensor:
        return self.without_context(self._static(words))

    def without_context(self, embeddings: Tensor) -> Tensor:
        """The features of words of which only the embeddings are known."""
        return nn.functional.pad(normalised(embeddings), (0, (BLOCKS - 1) * self.width))

    @torch.no_grad()
    def words(self, windows: Sequence[Window], alone: dict[str, Tensor] | None = None) -> Tensor:
        rows = (Row((*left, word, *right), [len(left)], False) for left, word, right in windows)
        return torch.cat([features.words for features in self.passes(rows)])
