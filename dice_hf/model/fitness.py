"""Finds out, by running it, whether a decoder gives the right logits in word and sentence scope.

Those scopes feed it branches of a text, with their own positions and masks. A few tokens are fed that way,
cached, uncached and in one pass, and must give the logits that the decoder gives the plain text. Faults that
only length brings out are found with the same few tokens, set far apart.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dice_hf.model import passes
from dice_hf.model.lengths import context_length
from dice_hf.model.sentence.infusion import Slots, lora_rows
from dice_hf.model.words import layout
from dice_hf.model.words.cache import DiceCache, Row
from dice_hf.model.words.inputs import Input
from dice_hf.model.words.reading import Node, View

SAMPLE = "The car is in the street. It was a good day for people to go home."
LENGTH, FORK, HALF = 8, 2, 4
SHORTEST = 16
"""The extent that the trials of branching cover."""
SMALLEST_NUDGE = 2**-12
"""Enough to stir the rounding of TF32 and of quantised layers, whose dtype says float32."""
MARGIN = 4
"""How many times the noise of rounding two results may differ by."""
_LOCK = threading.Lock()


def _chain(
    tokens: Sequence[int], position: int = 0, parent: int = -1, first: int | None = None
) -> list[Node]:
    """Nodes that follow one another, numbered from `first`."""
    first = parent + 1 if first is None else first
    return [Node(Input((t,)), position + n, first + n - 1 if n else parent) for n, t in enumerate(tokens)]


def _distance(one: Tensor, other: Tensor) -> float:
    """The largest, over rows of logits, of their spread around each other."""
    difference = one.float().log_softmax(-1) - other.float().log_softmax(-1)
    # Some decoders rule tokens out with the lowest number there is.
    difference = difference.masked_fill((one < -1e4) & (other < -1e4), 0)
    return difference.std(-1).max().item()


class _Trials:
    """Each trial yields its name, the logits that it got and the right ones."""

    def __init__(self, decoder: Any, tokens: Sequence[int], device: torch.device) -> None:
        self.decoder, self.device = decoder, device
        # Two texts that start alike.
        self.old = [tokens[n % len(tokens)] for n in range(LENGTH)]
        self.new = self.old[:FORK] + [tokens[-n % len(tokens)] for n in range(1, LENGTH - FORK + 1)]
        ids = torch.tensor([self.old, self.new], device=device)
        self.right_old, self.right_new = self._plain(input_ids=ids, use_cache=False)
        embeddings = decoder.get_input_embeddings()(ids)
        signs = torch.randn(embeddings.shape, generator=torch.Generator().manual_seed(0), device="cpu").sign()
        nudge = max(torch.finfo(embeddings.dtype).eps, SMALLEST_NUDGE) * signs.to(embeddings)
        both = self._plain(inputs_embeds=torch.cat([embeddings, embeddings * (1 + nudge)]), use_cache=False)
        self.noise = _distance(*both.chunk(2))

    def _plain(self, **inputs: Any) -> Tensor:
        # `forward`, so that the caller's hooks see only the caller's passes.
        return self.decoder.forward(**inputs).logits

    def _feed(self, cache: DiceCache, read: Sequence[tuple[list[Node], list[int]]], cached: bool) -> Tensor:
        """Each row's new nodes, with the numbers of those that are to give logits."""
        cache.rows = cache.rows or [Row() for _ in read]
        keep = len(read[0][1])
        views = [(nodes, [View(n, (), 0, "", "") for n in wanted]) for nodes, wanted in read]
        laid = layout.lay_out(cache.rows, views, np.ones((len(read), keep), dtype=bool))
        embeddings = layout.embed(laid.inputs, self.decoder.get_input_embeddings(), 1.0, self.device)
        used = cache if cached else None
        return passes.run(self.decoder.forward, self.decoder.config, laid, cache.rows, embeddings, used, keep)

    def branching(self, slots: Slots | None) -> Iterator[tuple[str, Tensor, Tensor]]:
        old, new = _chain(self.old), _chain(self.new[FORK:], FORK, FORK - 1, LENGTH)
        last = LENGTH + len(new) - 1

        def start() -> DiceCache:
            cache = DiceCache()
            if slots:
                cache.fill_slots(slots(slots.scale.new_ones(1, slots.latent)), [None], self.decoder.dtype)
            return cache

        found = self._feed(start(), [(old + new, [*range(LENGTH), last])], bool(slots))
        yield "in one pass", found[0], torch.cat([self.right_old, self.right_new[-1:]])
        cache = start()
        steps = (old, LENGTH - 1), (new[:-1], last - 1), (new[-1:], last)
        found = torch.cat([self._feed(cache, [(nodes, [wanted])], True)[0] for nodes, wanted in steps])
        yield "with a cache", found, torch.cat([self.right_old[-1:], self.right_new[-2:]])
        if not slots:
            found = self._feed(
                DiceCache(), [(old[:HALF], [HALF - 1]), (_chain(self.new), [LENGTH - 1])], False
            )
            yield "without a cache", found[:, 0], torch.stack([self.right_old[HALF - 1], self.right_new[-1]])

    def _padded(self, columns: int) -> tuple[DiceCache, Tensor]:
        """A cache of the text's first half and then of dead columns, and the logits of that half."""
        cache = DiceCache()
        logits = self._feed(cache, [(_chain(self.old[:HALF]), [*range(HALF)])], True)[0]
        for number, layer in enumerate(cache.layers):
            dead = (t.new_zeros(*t.shape[:2], columns - HALF, t.shape[3]) for t in (layer.keys, layer.values))
            cache.update(*dead, number)
        row = cache.rows[0]
        row.visible, row.positions = (
            np.pad(old, (0, columns - HALF)) for old in (row.visible, row.positions)
        )
        return cache, logits

    def far_apart(self, extent: int) -> Iterator[tuple[str, Tensor, Tensor]]:
        cache, _ = self._padded(extent - HALF)
        found = self._feed(cache, [(_chain(self.old[HALF:], HALF, HALF - 1), [LENGTH - 1])], True)
        yield "past dead branches", found[0], self.right_old[-1:]

        # To the decoder itself, this is a long text whose middle is masked.
        start = min(extent, context_length(self.decoder) or extent) - HALF
        cache, early = self._padded(start)
        late = self._plain(
            input_ids=torch.tensor([self.old[HALF:]], device=self.device),
            attention_mask=torch.tensor([[*cache.rows[0].visible, *[True] * HALF]], device=self.device),
            position_ids=torch.arange(start, start + HALF, device=self.device)[None],
            cache=cache,
            use_cache=True,
        )
        nodes = _chain(self.old[:HALF]) + _chain(self.old[HALF:], start, HALF - 1)
        found = self._feed(DiceCache(), [(nodes, [*range(LENGTH)])], False)
        yield "in one pass and with a cache", found[0], torch.cat([early, late[0]])


@contextmanager
def _steady(decoder: Any, device: torch.device) -> Iterator[None]:
    """No dropout, no LoRA of ours and no autocast."""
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
class Fitness:
    """Remembers the trials, so each is run once for a decoder's attention kernel."""

    tokenizer: Any
    _flaws: dict[tuple, str | None] = field(default_factory=dict)

    def _try(self, decoder: Any, device: torch.device, slots: Slots | None, extent: int) -> str | None:
        try:
            with _steady(decoder, device):
                trials = _Trials(decoder, self.tokenizer.encode(SAMPLE, add_special_tokens=False), device)
                results = trials.branching(slots) if extent == SHORTEST else trials.far_apart(extent)
                for name, found, right in results:
                    if not _distance(found, right) <= MARGIN * trials.noise:
                        return f"its logits {name} are not those of the plain text"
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
        """What is wrong with a pass that reaches `extent` positions or cache columns, if anything."""
        kernel = decoder.config.get_text_config(decoder=True)._attn_implementation
        trials = [(None, SHORTEST), (slots, SHORTEST), (None, max(SHORTEST, 1 << (extent - 1).bit_length()))]
        for given, size in trials:
            if (key := (kernel, bool(given), size)) not in self._flaws:
                with _LOCK:
                    self._flaws[key] = self._try(decoder, device, given, size)
            if flaw := self._flaws[key]:
                where = f"past {size // 2} tokens, " if size > SHORTEST else ""
                return f"{where}with {kernel} attention, {flaw}"
        return None
