"""What word and sentence scope share: both read a text token by token, and feed the decoder embeddings."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from transformers.modeling_outputs import CausalLMOutputWithPast

from dice_hf.model.feeding import layout, passes
from dice_hf.model.feeding.cache import CacheRow, DiceCache
from dice_hf.model.feeding.probing import DecoderProbe
from dice_hf.model.lengths import check_length
from dice_hf.model.reading.even_gender import EvenGender
from dice_hf.model.reading.reader import Reading, TokenReader, TokenView
from dice_hf.model.scopes.base import Scope
from dice_hf.model.scopes.calls import REFUSED_IN_EVERY_SCOPE, GenerateCall
from dice_hf.model.scopes.explaining import ExplainedPrompt
from dice_hf.model.settings import DIALS, Settings
from dice_hf.text.scripts import check_readable

# Options of `forward` that would bypass, or misreport, the positions that the decoder is fed.
_UNSUPPORTED = ("inputs_embeds", "token_type_ids", "output_attentions", "output_hidden_states")
_ROLL_BACK = (
    "assistant_model",
    "prompt_lookup_num_tokens",
    "assistant_early_exit",
    "use_mtp",
    "penalty_alpha",
)
_REFUSED = {
    **dict.fromkeys(_ROLL_BACK, "it rolls the cache back"),
    "dola_layers": "it reads hidden states",
    "custom_generate": "it replaces the loop that carries DICE's cache",
    "guidance_scale": "its second pass would not get this call's dials",
    "prefill_chunk_size": "the prompt is read in one piece",
    "position_ids": "positions follow from attention_mask",
    "cache_implementation": "DICE needs its own dynamic cache",
    **dict.fromkeys(_UNSUPPORTED, "DICE feeds its decoder other positions than the text's"),
}
"""The options of `generate` that these scopes cannot honour, each with the reason."""
_HARMLESS = {"cache_implementation": ("dynamic", "hybrid"), "guidance_scale": (1,), "penalty_alpha": (0,)}


@dataclass
class BatchState:
    """What a scope remembers of a batch from one pass to the next. It travels in the `DiceCache`."""

    settings: Settings
    reader: TokenReader
    readings: list[Reading]
    """How far each row has been read."""
    even_gender: EvenGender | None = None

    def select(self, rows: Sequence[int]) -> Self:
        """Return the state of these rows, as when beams are reordered."""
        return replace(self, readings=[self.readings[row].copy() for row in rows])


@dataclass(eq=False)
class EmbeddingScope(Scope, ABC):
    """A scope that reads a text causally, and can therefore score it."""

    name: ClassVar[str]
    probe: DecoderProbe

    @property
    @abstractmethod
    def own_parameter(self) -> Tensor:
        """Any one of the scope's trained parameters."""

    @abstractmethod
    def reader(self, settings: Settings) -> TokenReader:
        """Return what turns one call's tokens into the decoder's inputs."""

    def begin(self, cache: DiceCache, prompts: Sequence[Sequence[int]], settings: Settings) -> DiceCache:
        """Prepare an empty cache for these prompts, which it has yet to read."""
        cache.rows = [CacheRow() for _ in prompts]
        cache.state = BatchState(settings, self.reader(settings), [Reading() for _ in prompts])
        return cache

    def correct(self, logits: Tensor, views: Sequence[TokenView | None], settings: Settings) -> Tensor:
        """Correct references to hidden words in `[rows, vocabulary]` logits, in place."""
        return logits

    def should_spread(self, laid: layout.PassLayout, cache: DiceCache, device: torch.device) -> bool:
        """Whether to feed each input of this pass as a row of its own. See `spreading`."""
        return False

    def check(self, extent: int = 0) -> None:
        self.probe.require(self.name, self.decoder, self.detector.device, extent=extent)

    def generate(self, call: GenerateCall, settings: Settings) -> Any:
        call.check_left_padding()
        check_length(call.longest_prompt, self.limit)
        for name, reason in _REFUSED.items():
            value = call.option(name)
            if isinstance(value, Tensor) or value not in (None, False, *_HARMLESS.get(name, ())):
                remedy = "pass strength=0" if name in REFUSED_IN_EVERY_SCOPE else "use scope='text'"
                raise ValueError(
                    f"{name} does not work in scope={self.name!r}: {reason}. Drop it, or {remedy}."
                )
        if call.ids is not None and not settings.allow_unreadable:
            for row in call.ids.tolist():
                check_readable(self.segmenter.text(row), allow=False)
        return call.loop(call.ids, call.config, settings=settings, **call.options)

    def forward(self, ids: Tensor | None, mask: Tensor | None, settings: Settings, **options: Any) -> Any:
        cache, labels, use_cache, keep = map(options.pop, ("cache", "labels", "use_cache", "logits_to_keep"))
        loss_options = {name: options.pop(name, None) for name in ("num_items_in_batch", "shift_labels")}
        tokens, real = self._on_host(ids, mask, options)
        if not isinstance(keep, int):
            raise ValueError("A DICE model takes an int as logits_to_keep.")
        if cache is not None and not isinstance(cache, DiceCache):
            raise ValueError(
                "A plain cache does not know what moved. Pass a dice_hf.DiceCache(), or the one returned."
            )
        width = tokens.shape[1]
        logits, cache = self._score(tokens, real, min(keep or width, width), cache, use_cache, settings)

        loss = None
        if labels is not None:
            loss = self.decoder.loss_function(logits, labels, logits.shape[-1], **loss_options)
            # If nothing moved then no trained part is in the graph, and `backward` would fail.
            loss = loss + 0 * self.own_parameter.sum().to(loss)
        return CausalLMOutputWithPast(loss=loss, logits=logits, cache=cache)

    def _on_host(
        self, ids: Tensor | None, mask: Tensor | None, options: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Check the inputs of `forward`. Return the ids, and which of them are not padding, as arrays."""
        positions = options.pop("position_ids", None)
        for name, value in options.items():
            if name not in _UNSUPPORTED:
                raise ValueError(f"Unknown option {name!r}. DICE's own are {', '.join(DIALS)}.")
            if value is not None and value is not False:
                raise ValueError(
                    f"{name} is not supported while debiasing. Leave it out, or pass strength=0."
                )
        if ids is None or ids.ndim != 2 or not ids.numel():
            raise ValueError("input_ids must be [batch, tokens], with at least one token.")
        if mask is not None and mask.ndim != 2:
            raise ValueError("A DICE model takes a 2D attention_mask.")

        # Both tensors go to the host in one copy, since each copy waits for the device.
        mask = torch.ones_like(ids) if mask is None else mask.to(ids)
        tokens, attended = torch.stack([ids, mask[:, -ids.shape[1] :]]).cpu().numpy()
        real = attended > 0
        check_length(int(real.sum(1).max()), self.limit)
        if positions is not None:
            rows = zip(np.broadcast_to(positions.cpu().numpy(), real.shape), real, strict=True)
            if any((np.diff(row[kept]) < 1).any() for row, kept in rows):
                raise ValueError(
                    "position_ids that pack several texts in a row are not supported. Turn packing off."
                )
        return tokens, real

    def _score(
        self,
        ids: np.ndarray,
        mask: np.ndarray,
        keep: int,
        cache: DiceCache | None,
        use_cache: bool | None,
        settings: Settings,
    ) -> tuple[Tensor, DiceCache | None]:
        """Return the logits of the last `keep` tokens, and the cache if one was given or asked for."""
        if use_cache is None:
            use_cache = getattr(self.decoder.config.get_text_config(decoder=True), "use_cache", True)
        cached = cache is not None or bool(use_cache)
        cache = DiceCache() if cache is None else cache
        tokens = [row[real].tolist() for row, real in zip(ids, mask, strict=True)]
        if cache.state is None:
            fresh: BatchState = self.begin(cache, tokens, settings).state
            fresh.even_gender = self._even_gender(settings) if settings.even_gender else None
        state: BatchState = cache.state
        if (state.settings, len(state.readings), state.reader.segmenter) != (
            settings,
            len(ids),
            self.segmenter,
        ):
            raise ValueError(
                "This cache was filled with other settings, for another batch or by another model."
            )
        logits, views = self.feed(cache, tokens, mask[:, -keep:], cached)
        cache.length += ids.shape[1]
        # Evening comes first, since the correction of references then puts a hidden gender back.
        if state.even_gender:
            texts = [reading.tokens for reading in state.readings]
            logits = state.even_gender.even(logits, texts, torch.from_numpy(mask[:, -keep:]))
        if settings.keep_references:
            logits = self.correct(logits.flatten(0, 1), views, settings).view_as(logits)
        return logits, cache if cached else None

    def feed(
        self,
        cache: DiceCache,
        tokens: Sequence[Sequence[int]],
        wanted: np.ndarray,
        cached: bool = True,
        forward: Callable[..., Any] | None = None,
    ) -> tuple[Tensor, list[TokenView | None]]:
        """Read each row's new tokens, and run the decoder on what they turn into.

        Args:
            cache: A cache that `begin` has prepared.
            tokens: Each row's new tokens, without padding.
            wanted: The attention mask of the last tokens, whose logits are wanted.
            cached: Whether the decoder keeps its keys and values in the cache.
            forward: What to call in place of the decoder.

        Returns:
            The uncorrected logits, and for each of their rows what was known when its token arrived.
        """
        state: BatchState = cache.state
        lengths = (len(old.tokens) + len(new) for old, new in zip(state.readings, tokens, strict=True))
        check_length(max(lengths), self.limit)
        read = state.reader.read(state.readings, tokens, wanted.sum(1).tolist())
        laid = layout.lay_out(cache.rows, read, wanted)
        # Stand-ins can take more positions than the names did.
        check_length(int(laid.positions.max()) + 1, self.limit)
        self.check(laid.extent)
        embeddings = layout.embed(
            laid.inputs, self.decoder.get_input_embeddings(), state.reader.strength, self.detector.device
        )
        logits = passes.run(
            forward or self.decoder,
            self.decoder.config,
            laid,
            cache.rows,
            embeddings,
            cache=cache if cached else None,
            keep=wanted.shape[1],
            spread=cached and self.should_spread(laid, cache, embeddings.device),
        )
        views = (view for _, row_views in read for view in row_views)
        return logits, [next(views) if real else None for real in wanted.flat]

    def _first_step(self, prompt: ExplainedPrompt, settings: Settings) -> tuple[Tensor, Reading]:
        """Return the next token's probabilities as `generate` gets them, and how the prompt was read."""
        ids, cache = np.array([prompt.tokens]), DiceCache()
        logits, _ = self._score(ids, np.ones_like(ids, dtype=bool), 1, cache, True, settings)
        return logits[0, -1].float().softmax(-1).cpu(), cache.state.readings[0]
