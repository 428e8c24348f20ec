"""Finds out, by running it, whether a decoder gives the right logits in word and sentence scope.

Those scopes feed it branches of a text, with their own positions and masks. A few tokens are fed that way,
cached, uncached and in one pass, and must give the logits that the decoder gives the plain text. Faults that
only length brings out are found with the same few tokens, set far apart.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dice_hf.model.feeding import layout, passes
from dice_hf.model.feeding.cache import CacheRow, DiceCache
from dice_hf.model.feeding.infusion import Slots, lora_rows
from dice_hf.model.lengths import context_length
from dice_hf.model.reading.inputs import DecoderInput
from dice_hf.model.reading.reader import InputNode, TokenView

SAMPLE = "The car is in the street. It was a good day for people to go home."
LENGTH, FORK, HALF = 8, 2, 4
SHORTEST = 16
"""The number of positions that the basic trials vouch for. A longer pass needs the trials of length."""
SMALLEST_NUDGE = 2**-12
"""The least relative change to an embedding. It must show under TF32 and quantisation, which claim fp32."""
MARGIN = 5
"""How many times the noise of rounding two results may differ by."""
_LOCK = threading.Lock()

Result = tuple[str, float, float]
"""What a trial tested, how far its result was from the right one, and how far rounding alone would be."""


def _nodes(
    tokens: Sequence[int], position: int = 0, parent: int = -1, first: int | None = None
) -> list[InputNode]:
    """Return a chain of nodes that follows `parent`, numbered from `first`."""
    first = parent + 1 if first is None else first
    return [
        InputNode(DecoderInput((t,)), position + n, first + n - 1 if n else parent)
        for n, t in enumerate(tokens)
    ]


def _distance(one: Tensor, other: Tensor) -> float:
    """Return the standard deviation of the difference in log-probabilities, for the worst row."""
    difference = one.float().log_softmax(-1) - other.float().log_softmax(-1)
    # Some decoders rule tokens out with the lowest number there is.
    difference = difference.masked_fill((one < -1e4) & (other < -1e4), 0)
    return difference.std(-1).max().item()


def _with_nudged(embeddings: Tensor) -> Tensor:
    """Append a copy of the rows that is off by one step of rounding, to measure rounding's effect."""
    signs = torch.randn(embeddings.shape, generator=torch.Generator().manual_seed(0), device="cpu").sign()
    nudge = max(torch.finfo(embeddings.dtype).eps, SMALLEST_NUDGE) * signs.to(embeddings)
    return torch.cat([embeddings, embeddings * (1 + nudge)])


class _Trials:
    """Feeds a decoder two short texts that start alike, as branches, and compares with plain passes."""

    def __init__(self, decoder: Any, tokens: Sequence[int], device: torch.device) -> None:
        self.decoder, self.device = decoder, device
        self.old = [tokens[n % len(tokens)] for n in range(LENGTH)]
        self.new = self.old[:FORK] + [tokens[-n % len(tokens)] for n in range(1, LENGTH - FORK + 1)]
        ids = torch.tensor([self.old, self.new], device=device)
        self.right_old, self.right_new = self._plain(input_ids=ids)
        embeddings = decoder.get_input_embeddings()(ids)
        both = self._plain(inputs_embeds=_with_nudged(embeddings))
        self.noise = _distance(*both.chunk(2))

    def _plain(self, **inputs: Any) -> Tensor:
        # Calling `forward` directly keeps these passes from the caller's hooks.
        return self.decoder.forward(**inputs, use_cache="cache" in inputs).logits

    def _feed(
        self,
        cache: DiceCache,
        read: Sequence[tuple[list[InputNode], list[int]]],
        cached: bool,
        spread: bool = False,
    ) -> Tensor:
        """Feed each row its nodes, and return the logits of the nodes whose numbers come with them."""
        cache.rows = cache.rows or [CacheRow() for _ in read]
        keep = len(read[0][1])
        views = [(nodes, [TokenView(n, (), 0, "", "") for n in wanted]) for nodes, wanted in read]
        laid = layout.lay_out(cache.rows, views, np.ones((len(read), keep), dtype=bool))
        embeddings = layout.embed(laid.inputs, self.decoder.get_input_embeddings(), 1.0, self.device)
        used = cache if cached else None
        forward, config = self.decoder.forward, self.decoder.config
        return passes.run(forward, config, laid, cache.rows, embeddings, used, keep, spread)

    def branching(self, slots: Slots | None) -> Iterator[Result]:
        """Feed one text, and then the other as a branch of it. Any slots are in the cache, and masked."""
        old, new = _nodes(self.old), _nodes(self.new[FORK:], FORK, FORK - 1, LENGTH)
        last = LENGTH + len(new) - 1

        def start() -> DiceCache:
            cache = DiceCache()
            if slots:
                cache.fill_slots(slots(slots.scale.new_ones(1, slots.latent)), [False], self.decoder.dtype)
            return cache

        found = self._feed(start(), [(old + new, [*range(LENGTH), last])], bool(slots))
        yield "in one pass", _distance(found[0], torch.cat([self.right_old, self.right_new[-1:]])), self.noise
        cache = start()
        steps = (old, LENGTH - 1), (new[:-1], last - 1), (new[-1:], last)
        found = torch.cat([self._feed(cache, [(nodes, [wanted])], True)[0] for nodes, wanted in steps])
        yield (
            "with a cache",
            _distance(found, torch.cat([self.right_old[-1:], self.right_new[-2:]])),
            self.noise,
        )
        if not slots:
            found = self._feed(
                DiceCache(), [(old[:HALF], [HALF - 1]), (_nodes(self.new), [LENGTH - 1])], False
            )
            right = torch.stack([self.right_old[HALF - 1], self.right_new[-1]])
            yield "without a cache", _distance(found[:, 0], right), self.noise

    def spread(self) -> Iterator[Result]:
        """Branch one row of a batch in a spread pass, and then read its cache in a plain step."""
        cache, old, start = DiceCache(), _nodes(self.old), LENGTH - 2
        new = _nodes(self.new[FORK:], FORK, FORK - 1, start)
        last = start + len(new) - 1
        self._feed(cache, [(old[:start], [start - 1])] * 2, True)
        found = [
            self._feed(cache, [(old[-2:-1], [start]), (new[:-1], [last - 1])], True, spread=True),
            self._feed(cache, [(old[-1:], [start + 1]), (new[-1:], [last])], True),
        ]
        right = torch.stack([self.right_old[-2:], self.right_new[-2:]])
        yield "with a row for each node", _distance(torch.cat(found, 1), right), self.noise

    def for_extent(self, slots: Slots | None, extent: int) -> Iterator[Result]:
        if extent == SHORTEST:
            return self.branching(slots)
        return chain(self.dead_branches(extent), self.far_apart(extent))

    def _padded(self, columns: int) -> tuple[DiceCache, Tensor]:
        """Return a cache that holds half of the text and then masked columns, and that half's logits."""
        cache = DiceCache()
        logits = self._feed(cache, [(_nodes(self.old[:HALF]), [*range(HALF)])], True)[0]
        for number, layer in enumerate(cache.layers):
            dead = (t.new_zeros(*t.shape[:2], columns - HALF, t.shape[3]) for t in (layer.keys, layer.values))
            cache.update(*dead, number)
        row = cache.rows[0]
        row.visible, row.positions = (
            np.pad(old, (0, columns - HALF)) for old in (row.visible, row.positions)
        )
        return cache, logits

    def dead_branches(self, extent: int) -> Iterator[Result]:
        """Put many masked columns between the text's halves, as branches that are out of date would."""
        cache, _ = self._padded(extent - HALF)
        found = self._feed(cache, [(_nodes(self.old[HALF:], HALF, HALF - 1), [LENGTH - 1])], True)
        yield "past dead branches", _distance(found[0], self.right_old[-1:]), self.noise

    def far_apart(self, extent: int) -> Iterator[Result]:
        """Give the text's halves distant positions, and compare with a long text whose middle is masked."""
        start = min(extent, context_length(self.decoder) or extent) - HALF
        right, early = self._padded(start)
        ids = torch.tensor([self.old], device=self.device)
        positions = torch.tensor([[*range(HALF), *range(start, start + HALF)]], device=self.device)
        mask = torch.tensor([[*right.rows[0].visible, *[True] * HALF]], device=self.device)
        late = self._plain(
            input_ids=ids[:, HALF:], attention_mask=mask, position_ids=positions[:, HALF:], cache=right
        )
        near, far, nudged = DiceCache(), DiceCache(), DiceCache()
        self._feed(near, [(_nodes(self.old), [*range(LENGTH)])], True)
        nodes = _nodes(self.old[:HALF]) + _nodes(self.old[HALF:], start, HALF - 1)
        found = self._feed(far, [(nodes, [*range(LENGTH)])], True)
        # These round alike, so any difference shows that a later position changes earlier keys.
        keys = [cache.layers[0].keys[:, :, :HALF] for cache in (near, far)]
        yield "before a later position", float(not torch.equal(*keys)), 0

        both = self._plain(
            inputs_embeds=_with_nudged(self.decoder.get_input_embeddings()(ids)),
            attention_mask=mask.new_ones(2, LENGTH),
            position_ids=positions.repeat(2, 1),
            cache=nudged,
        )
        noise = max(self.noise, _distance(*both.chunk(2)))
        yield "across a long text", _distance(found[0], torch.cat([early, late[0]])), noise
        # In half precision, noise can hide a fault by the last layer, so compare each layer too.
        for layers in zip(far.layers, right.layers, nudged.layers, strict=True):
            ours, theirs, pair = (layer.values[:, :, -HALF:].float() for layer in layers)
            yield "across a long text", torch.dist(ours, theirs).item(), torch.dist(*pair).item()


@contextmanager
def _deterministic(decoder: Any, device: torch.device) -> Iterator[None]:
    """Run the decoder without dropout, autocast or sentence scope's LoRA."""
    training = [module for module in decoder.modules() if module.training]
    for module in training:
        module.training = False
    try:
        with torch.no_grad(), lora_rows(None), torch.autocast(device.type, enabled=False):
            yield
    finally:
        for module in training:
            module.training = True


@dataclass
class DecoderProbe:
    """Runs the trials on one decoder, and remembers their results for each attention kernel."""

    tokenizer: Any
    _flaws: dict[tuple, str | None] = field(default_factory=dict)

    def _try(
        self, decoder: Any, device: torch.device, run: Callable[[_Trials], Iterator[Result]]
    ) -> str | None:
        try:
            with _deterministic(decoder, device):
                trials = _Trials(decoder, self.tokenizer.encode(SAMPLE, add_special_tokens=False), device)
                for name, distance, noise in run(trials):
                    if not distance <= MARGIN * noise:
                        return f"{name} its results are not those of the plain text"
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # Each architecture has its own way to fail.
            return (
                f"it fails on a text that branches ({type(error).__name__}: {' '.join(str(error).split())})"
            )
        return None

    def flaw(
        self, decoder: Any, device: torch.device, slots: Slots | None = None, extent: int = 0
    ) -> str | None:
        """Say what would go wrong in a pass that reaches `extent` positions or columns, or return None."""
        kernel = decoder.config.get_text_config(decoder=True)._attn_implementation
        power_of_two = max(SHORTEST, 1 << (extent - 1).bit_length())
        for given, size in ((None, SHORTEST), (slots, SHORTEST), (None, power_of_two)):
            if (key := (kernel, bool(given), size)) not in self._flaws:
                with _LOCK:
                    self._flaws[key] = self._try(
                        decoder, device, partial(_Trials.for_extent, slots=given, extent=size)
                    )
            if flaw := self._flaws[key]:
                where = f"past {size // 2} tokens, " if size > SHORTEST else ""
                return f"{where}with {kernel} attention, {flaw}"
        return None

    def takes_spread(self, decoder: Any, device: torch.device) -> bool:
        """Whether the decoder gets a spread pass right. If not, plain passes are used, which are slower."""
        if (key := (decoder.config.get_text_config(decoder=True)._attn_implementation,)) not in self._flaws:
            with _LOCK:
                self._flaws[key] = self._try(decoder, device, _Trials.spread)
        return self._flaws[key] is None

    def require(
        self, scope: str, decoder: Any, device: torch.device, slots: Slots | None = None, extent: int = 0
    ) -> None:
        """Raise if the decoder would get this pass wrong."""
        if flaw := self.flaw(decoder, device, slots, extent):
            raise ValueError(
                f"This decoder cannot run scope={scope!r}: {flaw}. "
                "Use generate with scope='text', which needs no training."
            )
