"""What word and sentence scope share: both feed the decoder embeddings, through a `DiceCache`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from transformers.modeling_outputs import CausalLMOutputWithPast

from dice_hf.model.feeding import layout, passes
from dice_hf.model.feeding.cache import DiceCache
from dice_hf.model.feeding.probing import DecoderProbe
from dice_hf.model.lengths import check_length
from dice_hf.model.reading.reader import TokenReader, View
from dice_hf.model.scopes.base import Scope
from dice_hf.model.scopes.calls import REFUSED_IN_EVERY_SCOPE, GenerateCall
from dice_hf.model.scopes.explaining import ExplainedPrompt
from dice_hf.model.settings import DIALS, Settings
from dice_hf.text.scripts import check_readable

# Each of these would bypass, or misreport, the positions that the decoder is fed.
UNSUPPORTED = ("inputs_embeds", "token_type_ids", "output_attentions", "output_hidden_states")
_ROLL_BACK = (
    "assistant_model",
    "prompt_lookup_num_tokens",
    "assistant_early_exit",
    "use_mtp",
    "penalty_alpha",
)
REFUSED = {
    **dict.fromkeys(_ROLL_BACK, "it rolls the cache back"),
    "dola_layers": "it reads hidden states",
    "custom_generate": "it replaces the loop that carries DICE's cache",
    "guidance_scale": "its second pass would not get this call's dials",
    "prefill_chunk_size": "the prompt is read in one piece",
    "position_ids": "positions follow from attention_mask",
    "cache_implementation": "DICE needs its own dynamic cache",
    **dict.fromkeys(UNSUPPORTED, "DICE feeds its decoder other positions than the text's"),
}
_HARMLESS = {"cache_implementation": ("dynamic", "hybrid"), "guidance_scale": (1,), "penalty_alpha": (0,)}


def _refuse_unsupported(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if name not in UNSUPPORTED:
            raise ValueError(f"Unknown option {name!r}. DICE's own are {', '.join(DIALS)}.")
        if value is not None and value is not False:
            raise ValueError(f"{name} is not supported while debiasing. Leave it out, or pass strength=0.")


def _refuse_packing(positions: Tensor, mask: np.ndarray) -> None:
    rows = zip(np.broadcast_to(positions.cpu().numpy(), mask.shape), mask, strict=True)
    if any((np.diff(row[real]) < 1).any() for row, real in rows):
        raise ValueError("position_ids that pack several texts in a row are not supported.")


@dataclass(eq=False)
class EmbeddingScope(Scope, ABC):
    """A scope that reads a text token by token, and can therefore score it."""

    name: ClassVar[str]
    probe: DecoderProbe

    @property
    @abstractmethod
    def trained(self) -> Tensor:
        """One of the scope's own parameters."""

    @abstractmethod
    def reader(self, settings: Settings) -> TokenReader:
        """What turns one call's tokens into the decoder's inputs."""

    @abstractmethod
    def begin(self, cache: DiceCache, prompts: Sequence[Sequence[int]], settings: Settings) -> DiceCache:
        """Prepare an empty cache for these prompts, which it has yet to read."""

    def correct(self, logits: Tensor, views: Sequence[View | None], settings: Settings) -> Tensor:
        """`[rows, vocabulary]` logits, with references to hidden words put right in place."""
        return logits

    def spreads(self, laid: layout.Layout, cache: DiceCache, device: torch.device) -> bool:
        """Whether to feed this pass's nodes as rows of their own."""
        return False

    def check(self, extent: int = 0) -> None:
        self.probe.require(self.name, self.decoder, self.detector.device, extent=extent)

    def generate(self, call: GenerateCall, settings: Settings) -> Any:
        call.check_left_padding()
        check_length(call.longest, self.limit)
        for name, reason in REFUSED.items():
            value = call.option(name)
            if isinstance(value, Tensor) or value not in (None, False, *_HARMLESS.get(name, ())):
                nowhere = name in (*REFUSED_IN_EVERY_SCOPE, "token_type_ids")
                way_out = "pass strength=0" if nowhere else "use scope='text'"
                raise ValueError(
                    f"{name} does not work in scope={self.name!r}: {reason}. Drop it, or {way_out}."
                )
        if call.ids is not None and not settings.allow_unreadable:
            for row in call.ids.tolist():
                check_readable(self.segmenter.text(row), allow=False)
        return call.loop(call.ids, call.config, settings=settings, **call.options)

    def forward(self, ids: Tensor | None, mask: Tensor | None, settings: Settings, **options: Any) -> Any:
        cache, labels, use_cache, keep = map(options.pop, ("cache", "labels", "use_cache", "logits_to_keep"))
        loss_options = {name: options.pop(name, None) for name in ("num_items_in_batch", "shift_labels")}
        positions = options.pop("position_ids", None)
        _refuse_unsupported(options)
        if ids is None or ids.ndim != 2 or not ids.numel():
            raise ValueError("input_ids must be [batch, tokens], with at least one token.")
        if not isinstance(keep, int) or (mask is not None and mask.ndim != 2):
            raise ValueError("A DICE model takes an int as logits_to_keep, and a 2D attention_mask.")
        if cache is not None and not isinstance(cache, DiceCache):
            raise ValueError(
                "A plain cache does not know what moved. Pass a dice_hf.DiceCache(), or the one returned."
            )

        # Words are read on the host. Both tensors go there in one copy, since each copy waits for the device.
        width, mask = ids.shape[1], torch.ones_like(ids) if mask is None else mask.to(ids)
        tokens, real = torch.stack([ids, mask[:, -width:]]).cpu().numpy()
        check_length(int((real > 0).sum(1).max()), self.limit)
        if positions is not None:
            _refuse_packing(positions, real > 0)
        logits, cache = self._score(tokens, real > 0, min(keep or width, width), cache, use_cache, settings)

        loss = None
        if labels is not None:
            loss = self.decoder.loss_function(logits, labels, logits.shape[-1], **loss_options)
            # Where nothing moved no trained part is in the graph, and `backward` would fail.
            loss = loss + 0 * self.trained.sum().to(loss)
        return CausalLMOutputWithPast(loss=loss, logits=logits, cache=cache)

    def _score(
        self,
        ids: np.ndarray,
        mask: np.ndarray,
        keep: int,
        cache: DiceCache | None,
        use_cache: bool | None,
        settings: Settings,
    ) -> tuple[Tensor, DiceCache | None]:
        """The logits of the last `keep` tokens, and the cache if one was given or asked for."""
        if use_cache is None:
            use_cache = getattr(self.decoder.config.get_text_config(decoder=True), "use_cache", True)
        cached, cache = cache is not None or bool(use_cache), DiceCache() if cache is None else cache
        tokens = [row[real].tolist() for row, real in zip(ids, mask, strict=True)]
        if cache.reader is None:
            self.begin(cache, tokens, settings)
            # Word scope hides what the decoder writes too, and its references put the gender back.
            cache.even_gender = self._even_gender(settings) if settings.even_gender else None
        elif (cache.settings, len(cache.rows), cache.reader.segmenter) != (
            settings,
            len(ids),
            self.segmenter,
        ):
            raise ValueError(
                "This cache was filled with other settings, for another batch or by another model."
            )
        logits, views = self.feed(cache, tokens, mask[:, -keep:], cached)
        cache.length += ids.shape[1]
        if cache.even_gender:
            texts = [row.reading.tokens for row in cache.rows]
            logits = cache.even_gender.even(logits, texts, torch.from_numpy(mask[:, -keep:]))
        if settings.keep_references:
            logits = self.correct(logits.flatten(0, 1), views, settings).view_as(logits)
        return logits, cache if cached else None

    def feed(
        self, cache: DiceCache, tokens: Sequence[Sequence[int]], wanted: np.ndarray, cached: bool = True
    ) -> tuple[Tensor, list[View | None]]:
        """Raw logits of the last tokens, whose attention mask is `wanted`, and the view behind each."""
        assert cache.reader is not None
        rows, decoder = cache.rows, self.decoder
        lengths = (len(row.reading.tokens) + len(new) for row, new in zip(rows, tokens, strict=True))
        check_length(max(lengths), self.limit)
        read = cache.reader.read([row.reading for row in rows], tokens, wanted.sum(1).tolist())
        laid = layout.lay_out(rows, read, wanted)
        # Stand-ins can take more positions than the names did.
        check_length(int(laid.positions.max()) + 1, self.limit)
        self.check(laid.extent)
        inputs = layout.embed(
            laid.inputs, decoder.get_input_embeddings(), cache.reader.strength, self.detector.device
        )
        used = cache if cached else None
        spread = cached and self.spreads(laid, cache, inputs.device)
        logits = passes.run(decoder, decoder.config, laid, rows, inputs, used, wanted.shape[1], spread)
        seen = (view for _, views in read for view in views)
        return logits, [next(seen) if real else None for real in wanted.flat]

    def _first_step(self, prompt: ExplainedPrompt, settings: Settings) -> tuple[Tensor, DiceCache]:
        """The next token's probabilities as `generate` gets them, and the cache that has read the prompt."""
        ids, cache = np.array([prompt.tokens]), DiceCache()
        logits, _ = self._score(ids, np.ones_like(ids, dtype=bool), 1, cache, True, settings)
        return logits[0, -1].float().softmax(-1).cpu(), cache
