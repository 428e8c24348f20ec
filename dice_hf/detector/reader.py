"""`Reader`: the detector's adapted encoder, which gives the features of many words in one forward pass."""

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag

from dice_hf.detector import adapter
from dice_hf.detector.batching import Result, pieces_per_pass, run_in_passes
from dice_hf.detector.copies import WeightsCache
from dice_hf.detector.encoder import Ids, SpanEncoder, normalised
from dice_hf.detector.grid import CASES, GAPS, Grid, ReaderRow, lay_out
from dice_hf.detector.linear import NeededPositions, needed_positions
from dice_hf.text.units import Window

# These six sizes count word pieces.
LENGTH = 160
"""The longest row. A longer text is read in overlapping rows, so that the cost grows linearly."""
BEFORE, AFTER = 22, 8
"""The context that a row gives its first and its last wanted word."""
SLACK = 20
"""How much earlier than it must a row may end."""
FIRST_LENGTH = 64
"""The first row of a long text. It is short because it mostly holds a name, and is then read twice."""
OPENING, CLOSING = 70, 50
"""The two ends of a long request from which its purpose is read. Instructions mostly stand at one end."""

BLOCKS = 3
"""A word's features, and a row's, are this many vectors of the encoder's width."""
_BLANK = "\N{ZERO WIDTH SPACE}"
_shape_embeddings: ContextVar[Tensor] = ContextVar("shape_embeddings")
_merged_encoders = WeightsCache[Any]()


class Features(NamedTuple):
    """The result of reading some rows."""

    words: Tensor
    """For each wanted unit: its embedding, its first piece's state, and the mean of its pieces' states."""
    rows: Tensor
    """For each row: its first state, and the mean and the maximum of its states. It may be left empty."""


def window_row(window: Window) -> ReaderRow:
    """Return the row that reads one word with the few units around it, as word scope does."""
    return ReaderRow((*window.left, window.word, *window.right), (len(window.left),), ends=False)


def _checksum(units: Sequence[str]) -> int:
    return zlib.crc32("".join(units).encode(errors="replace"))


def _add_shape_embeddings(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return inputs[0] + _shape_embeddings.get(), *inputs[1:]


class Reader(SpanEncoder):
    """Reads words with the base encoder's lowest layers and an adapter. The base encoder is not changed."""

    def __init__(self, model: Any, tokenizer: Any, layout: adapter.AdapterLayout) -> None:
        super().__init__(model, tokenizer)
        self.layout = layout
        self.adapter = adapter.untrained_adapter(model, layout)
        # RoBERTa's family numbers positions from the id after its padding token's.
        self._first_position: int = getattr(model.embeddings, "padding_idx", -1) + 1
        self.length: int = min(LENGTH, model.config.max_position_embeddings - self._first_position)
        # One embedding for each kind of gap before a piece, and then one for each case of its word.
        self.shapes = nn.Parameter(torch.zeros(len(GAPS) + len(CASES), self.width))

    def with_shapes(self, model: Any) -> Any:
        """Make a copy of the encoder add each piece's gap and case before its first adapted layer."""
        adapter.layers_of(model)[self.layout.frozen].register_forward_pre_hook(_add_shape_embeddings)
        return model

    @property
    def adapted(self) -> Any:
        """The encoder with the adapter merged in. It is built again once the adapter has moved or changed."""

        def build() -> Any:
            return self.with_shapes(adapter.merged(self.model, self.adapter, self.layout))

        return _merged_encoders.get(self, self.adapter.parameters(), build)

    @property
    def features(self) -> int:
        return BLOCKS * self.width

    def _tokenize(self, text: str) -> Ids:
        """Split a word as if a space came before it, and in another case if the encoder knows that better."""
        word, tokenize = text.strip(_BLANK).strip(), super()._tokenize
        if not word:
            return tokenize("\n" if "\n" in text else "")
        if not word[0].isalnum():
            return tokenize(text.rstrip())
        forms = dict.fromkeys((word, word.lower(), word.capitalize()))
        as_written, *recased = (tokenize(f" {form}") for form in forms)
        candidates = [as_written, *(ids for ids in recased if len(ids) == 1 or word.isupper())]
        return min(candidates, key=len)

    def pieces(self, text: str) -> Ids:
        """Return a unit's word pieces. A word has at least one, even if the tokenizer drops its letters."""
        ids = super().pieces(text)
        if ids or not text.strip(_BLANK).strip():
            return ids
        return (self.tokenizer.unk_token_id,)

    def needs_context(self, word: str) -> bool:
        # Any word with a capital may be a surname.
        return super().needs_context(word) or not word.islower()

    def size(self, units: Iterable[str]) -> int:
        """Return the number of pieces in a row of these units, with its two special tokens."""
        return 2 + sum(len(self.pieces(unit)) for unit in units)

    def _piece_offsets(self, units: Sequence[str]) -> list[int]:
        """Return the number of pieces before each unit, and then the total."""
        return [0, *accumulate(len(self.pieces(unit)) for unit in units)]

    def stretches(self, units: Sequence[str], wanted: Sequence[int]) -> Iterator[ReaderRow]:
        """Cut a text into overlapping rows. Each wanted unit is wanted in one of them, in order."""
        offsets = self._piece_offsets(units)
        done = 0
        while done < len(wanted):
            next_unit = wanted[done]
            start = min(next_unit, bisect_left(offsets, offsets[next_unit] - BEFORE))
            end = bisect_right(offsets, offsets[start] + self.length - 2) - 1
            if end < len(units):
                if not done:
                    end = min(end, bisect_right(offsets, offsets[start] + FIRST_LENGTH))
                # The words near the end choose where the row ends. If their count chose, a placeholder that
                # is longer than the name it replaces would shift every later row, and all would be reread.
                earliest = bisect_left(offsets, max(offsets[end] - SLACK, offsets[next_unit + 1] + AFTER))
                candidates = range(min(earliest, end), end + 1)
                end = max(candidates, key=lambda unit: _checksum(units[unit - 2 : unit]))
            ends_text = end == len(units)
            wanted_end = end if ends_text else bisect_right(offsets, offsets[end] - AFTER) - 1
            stop = bisect_left(wanted, wanted_end, done)
            yield ReaderRow(tuple(units[start:end]), tuple(n - start for n in wanted[done:stop]), ends_text)
            done = stop

    def outline(self, units: Sequence[str]) -> ReaderRow:
        """Return the row from which a text's purpose is read: all of it, or its opening and its closing."""
        offsets = self._piece_offsets(units)
        room = min(OPENING + CLOSING, self.length - 3)
        if offsets[-1] > room:
            opening = room * OPENING // (OPENING + CLOSING)
            opening_end = bisect_right(offsets, opening) - 1
            closing_start = bisect_left(offsets, offsets[-1] - (room - opening))
            units = [*units[:opening_end], "\n", *units[closing_start:]]
        return ReaderRow(tuple(units), (), ends=True)

    def read(
        self, packs: Sequence[Sequence[ReaderRow]], model: Any = None, *, pool_rows: bool = True
    ) -> Features:
        """Run one forward pass.

        Args:
            packs: The rows for each line of the batch. Rows that share a line cannot attend to each other.
            model: The encoder to run in place of `adapted`, as training does.
            pool_rows: Whether to compute the rows' features too. Without them, a CPU computes most of the
                top layer for the wanted units only.
        """
        grid = lay_out(packs, self.pieces, self.tokenizer, self.shapes.device)
        words, rows = grid.words, grid.rows
        states = self._last_states(model or self.adapted, grid, (rows if pool_rows else words).positions)
        word_ids = grid.ids.flatten()[words.positions]
        word_blocks = [
            embedding_bag(word_ids, self.model.get_input_embeddings().weight, words.offsets),
            states[words.first_positions],
            embedding_bag(words.positions, states, words.offsets),
        ]
        word_features = normalised(torch.stack(word_blocks, 1))
        if not pool_rows:
            return Features(word_features, word_features[:0])
        row_blocks = [
            states[rows.first_positions],
            embedding_bag(rows.positions, states, rows.offsets, mode="mean"),
            embedding_bag(rows.positions, states, rows.offsets, mode="max"),
        ]
        return Features(word_features, normalised(torch.stack(row_blocks, 1)))

    def _last_states(self, model: Any, grid: Grid, output_positions: Tensor) -> Tensor:
        """Return the top layer's states as `[packs * pieces, width]`, valid at `output_positions`."""
        shapes = embedding(grid.gaps, self.shapes) + embedding(len(GAPS) + grid.cases, self.shapes)
        in_other_row = grid.row_numbers[:, :, None] != grid.row_numbers[:, None]
        needed = NeededPositions(grid.ids.shape, grid.rows.positions, output_positions)
        shapes_token, needed_token = _shape_embeddings.set(shapes), needed_positions.set(needed)
        try:
            output = model(
                input_ids=grid.ids,
                attention_mask=in_other_row[:, None] * -1e4,
                position_ids=grid.positions + self._first_position,
            )
        finally:
            _shape_embeddings.reset(shapes_token)
            needed_positions.reset(needed_token)
        return output.last_hidden_state.flatten(0, 1).float()

    def in_passes(
        self, run: Callable[[Sequence[ReaderRow]], Result], rows: Sequence[ReaderRow]
    ) -> Iterator[tuple[Sequence[ReaderRow], Result]]:
        """Call `run` on as many of the rows at a time as the device takes, and yield them with its result."""
        sizes = [self.size(row.units) for row in rows]
        padded = len(rows) * max(sizes, default=0)
        return run_in_passes(run, rows, sizes, pieces_per_pass(self.device, self.width, padded))

    @torch.no_grad()
    def embed_without_context(self, words: Sequence[str]) -> Tensor:
        return self.without_context(self._mean_embeddings(words))

    def without_context(self, embeddings: Tensor) -> Tensor:
        """Return the features of words of which only the embeddings are known. The other blocks are zero."""
        return nn.functional.pad(normalised(embeddings), (0, (BLOCKS - 1) * self.width))

    @torch.no_grad()
    def words(self, windows: Sequence[Window]) -> Tensor:
        """Return the features of each window's word, in its context."""

        def run(rows: Sequence[ReaderRow]) -> Tensor:
            return self.read([[row] for row in rows], pool_rows=False).words

        return torch.cat([words for _, words in self.in_passes(run, list(map(window_row, windows)))])
