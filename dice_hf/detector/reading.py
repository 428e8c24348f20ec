"""Runs the encoder over rows of text for one call, and remembers what it has read."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from dice_hf.detector.deciding import Decider
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.grid import ReaderRow
from dice_hf.detector.reader import Reader, window_row
from dice_hf.detector.span_heads import SpanHeads, decode_tags
from dice_hf.latent.posterior import Posterior
from dice_hf.text.tagging import PURPOSES, Tag
from dice_hf.text.units import Passage, Window
from dice_hf.text.viewing.compounds import close_up
from dice_hf.text.viewing.tables import with_keys

FROZEN_WINDOWS = 2048
"""How many windows a detector without an adapter decides at a time."""
Pause = Callable[[], object]


class PassageRows(NamedTuple):
    """The rows in which a passage is read."""

    rows: list[ReaderRow]
    words: dict[int, int]
    """For each unit that gets a tag, its index among all the units that the rows want."""


class _Outputs(NamedTuple):
    """What one forward pass gives, on the CPU. The last two are empty where they were not computed."""

    latents: Tensor
    tag_logits: Tensor
    purpose_logits: Tensor


def tagged_units(passage: Passage) -> list[int]:
    return [index for index, unit in enumerate(passage.units) if unit.is_tagged]


def passage_rows(reader: Reader, passage: Passage) -> PassageRows:
    """Cut a passage into rows. A table's cell is read after its column's name, and "Qur'an" as one word."""
    units = tagged_units(passage)
    texts, places = with_keys(passage.text, passage.units)
    places = close_up(texts, [places[unit] for unit in units])
    indices = {place: index for index, place in enumerate(dict.fromkeys(places))}
    words = {unit: indices[place] for unit, place in zip(units, places, strict=True)}
    return PassageRows(list(reader.stretches(texts, list(indices))), words)


def _copy_to_cpu(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Bring the tensors to the CPU in one copy, since each copy waits for the device."""
    joined = torch.cat([tensor.float().flatten() for tensor in tensors]).cpu()
    parts = joined.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


class TagReader:
    """Reads windows and rows, each at most once, and has a `Decider` tag their words.

    A batch takes one copy to the encoder's device and one back. `pause` is called after each batch.
    """

    def __init__(
        self,
        encoder: SpanEncoder,
        posterior: Posterior,
        span_heads: SpanHeads | None,
        decider: Decider,
        follow_autocast: bool,
    ) -> None:
        self._encoder, self._posterior, self._span_heads = encoder, posterior, span_heads
        self._decider, self._follow_autocast = decider, follow_autocast
        self._window_tags: dict[Window, Tag] = {}
        self._row_tags: dict[ReaderRow, list[Tag]] = {}
        self._purposes: dict[ReaderRow, dict[str, float]] = {}

    @torch.inference_mode()
    def tag_windows(self, windows: Sequence[Window], pause: Pause) -> dict[Window, Tag]:
        """Return the tag of each window's word."""
        unread = [window for window in dict.fromkeys(windows) if window not in self._window_tags]
        if isinstance(self._encoder, Reader):
            rows = {window: window_row(window) for window in unread}
            tags = self._read(rows.values(), pause, with_topics=False, with_purposes=False)
            self._window_tags |= {window: tags[row][0] for window, row in rows.items()}
        else:
            for start in range(0, len(unread), FROZEN_WINDOWS):
                batch = unread[start : start + FROZEN_WINDOWS]
                with self._precision():
                    outputs = self._apply_heads(self._encoder.words(batch))
                self._window_tags.update(zip(batch, self._decide(outputs, with_topics=False), strict=True))
                pause()
        return {window: self._window_tags[window] for window in windows}

    def tag_rows(
        self, rows: Sequence[ReaderRow], pause: Pause, with_purposes: bool
    ) -> dict[ReaderRow, list[Tag]]:
        """Return the tags of each row's wanted units. `with_purposes` saves a later pass for `purposes`."""
        unread = (row for row in rows if row not in self._row_tags)
        self._row_tags |= self._read(unread, pause, with_topics=True, with_purposes=with_purposes)
        return {row: self._row_tags[row] for row in rows}

    def purposes(self, rows: Sequence[ReaderRow], pause: Pause) -> dict[ReaderRow, dict[str, float]]:
        """Return the probability of each purpose for each row."""
        keys = {row: row._replace(wanted=()) for row in rows}
        unread = (key for key in keys.values() if key not in self._purposes)
        self._read(unread, pause, with_topics=False, with_purposes=True)
        return {row: self._purposes[key] for row, key in keys.items()}

    @torch.inference_mode()
    def _read(
        self, rows: Iterable[ReaderRow], pause: Pause, with_topics: bool, with_purposes: bool
    ) -> dict[ReaderRow, list[Tag]]:
        reader = self._encoder
        assert isinstance(reader, Reader)
        # Rows of a similar length need little padding.
        longest_first = sorted(dict.fromkeys(rows), key=lambda row: -reader.size(row.units))
        run = partial(self._run_pass, reader, with_purposes and self._span_heads is not None)
        tags_by_row = {}
        for batch, outputs in reader.in_passes(run, longest_first):
            tags = iter(self._decide(outputs, with_topics))
            tags_by_row.update({row: list(islice(tags, len(row.wanted))) for row in batch})
            for row, probabilities in zip(batch, outputs.purpose_logits.softmax(-1).tolist(), strict=False):
                self._purposes[row._replace(wanted=())] = dict(zip(PURPOSES, probabilities, strict=True))
            pause()
        return tags_by_row

    def _precision(self) -> AbstractContextManager:
        if self._follow_autocast:
            return nullcontext()
        return torch.autocast(self._encoder.device.type, enabled=False)

    def _run_pass(self, reader: Reader, with_purposes: bool, rows: Sequence[ReaderRow]) -> _Outputs:
        with self._precision():
            features = reader.read([[row] for row in rows], pool_rows=with_purposes)
            return self._apply_heads(features.words, features.rows if with_purposes else None)

    def _apply_heads(self, words: Tensor, rows: Tensor | None = None) -> _Outputs:
        latents = self._posterior(words).mean
        tag_logits = purpose_logits = latents[:0]
        if self._span_heads:
            tag_logits = self._span_heads.words(words)
            if rows is not None:
                purpose_logits = self._span_heads.purpose(rows)
        return _Outputs(*_copy_to_cpu([latents, tag_logits, purpose_logits]))

    def _decide(self, outputs: _Outputs, with_topics: bool) -> list[Tag]:
        if not len(outputs.latents):
            return []
        span_tags = decode_tags(outputs.tag_logits) if self._span_heads else None
        with torch.autocast("cpu", enabled=False):
            return self._decider.decide(outputs.latents, span_tags, with_topics)
