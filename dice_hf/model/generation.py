"""`generate`: the decoder's own in text scope, and else transformers' loop around DICE's cache."""

import copy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, GenerationMixin, LogitsProcessorList

from dice_hf.model.checkpoint import take_dials
from dice_hf.model.evening import Evener
from dice_hf.model.lengths import check_length, context_length
from dice_hf.model.processor import DiceLogitsProcessor
from dice_hf.model.settings import DIALS, UNSUPPORTED, Settings
from dice_hf.model.text import caching
from dice_hf.model.text import generation as text_scope
from dice_hf.model.words.cache import DiceCache, refuse_debiased

_ROLLS_BACK = "it rolls the cache back"
REFUSED = {
    "assistant_model": _ROLLS_BACK,
    "prompt_lookup_num_tokens": _ROLLS_BACK,
    "assistant_early_exit": _ROLLS_BACK,
    "use_mtp": _ROLLS_BACK,
    "penalty_alpha": _ROLLS_BACK,
    "dola_layers": "it reads hidden states",
    "custom_generate": "it replaces the loop that carries DICE's cache",
    "guidance_scale": "its second pass would not get this call's dials",
    "prefill_chunk_size": "the prompt is read in one piece",
    "position_ids": "positions follow from attention_mask",
    "cache_implementation": "DICE needs its own dynamic cache",
} | dict.fromkeys(UNSUPPORTED, "DICE feeds its decoder other positions than the text's")
_HARMLESS = {"cache_implementation": ("dynamic", "hybrid"), "guidance_scale": (1,), "penalty_alpha": (0,)}


def _longest(ids: Tensor, mask: Tensor | None) -> int:
    return ids.shape[1] if mask is None else int(mask.sum(-1).max())


class DiceGenerationMixin(GenerationMixin):
    def generate(
        self, inputs: Tensor | None = None, generation_config: Any = None, *args: Any, **options: Any
    ) -> Any:
        """As any transformers model's, with the dials of `DiceVAEForCausalLM` as further options."""
        self._refuse_prompt_learning()
        settings = self.settings(generation_config, **take_dials(options))
        options.update(
            zip(("logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn"), args, strict=False)
        )
        if "past_key_values" in options:
            options["cache"] = options.pop("past_key_values")
        for step in options.get("logits_processor") or ():
            if isinstance(step, DiceLogitsProcessor):
                if settings.scope == "text" and settings.strength:
                    raise ValueError("DiceLogitsProcessor needs scope='words': text scope restores the text.")
                settings = replace(settings, keep_references=False)
                if replace(step.settings, keep_references=False) != settings:
                    raise ValueError("Give DiceLogitsProcessor the same dials as this call to generate.")

        def option(name: str) -> Any:
            sources = (
                options.get(name),
                *(getattr(c, name, None) for c in (generation_config, self.generation_config)),
            )
            return next((value for value in sources if value is not None), None)

        if (named := options.pop("input_ids", None)) is not None:
            inputs = named
        if inputs is not None:
            inputs = self._opened(inputs, options)
        mask = options.get("attention_mask")
        if settings.strength and mask is not None and not mask[:, -1].all():
            raise ValueError("The batch is padded on the right. Set the tokenizer's padding_side to 'left'.")
        if settings.strength == 0 or settings.scope == "text":
            return self._by_decoder(inputs, generation_config, settings, options)
        if inputs is not None:
            self.check_length(_longest(inputs, mask))

        for name, reason in REFUSED.items():
            value = option(name)
            if isinstance(value, Tensor) or value not in (None, False, *_HARMLESS.get(name, ())):
                way_out = (
                    "pass strength=0"
                    if name in (*text_scope.REFUSED, "token_type_ids")
                    else "use scope='text'"
                )
                raise ValueError(
                    f"{name} does not work in scope={settings.scope!r}: {reason}. Drop it, or {way_out}."
                )
        if option("use_cache") is False and settings.scope == "sentence":
            raise ValueError(
                "use_cache=False is not supported in sentence scope: the cache holds the prompt's latent."
            )
        return super().generate(inputs, generation_config, settings=settings, **options)

    def _by_decoder(
        self,
        inputs: Tensor | None,
        given: GenerationConfig | None,
        settings: Settings,
        options: dict[str, Any],
    ) -> Any:
        """The decoder may be the caller's, so our defaults reach it in a config for this call alone."""
        refuse_debiased(options.get("cache"))
        config = copy.deepcopy(given or self.generation_config)
        config.update(**self.generation_config.to_dict(), defaults_only=True, allow_custom_entries=True)
        for name in DIALS:
            vars(config).pop(name, None)
        # A None in the config would be filled from the decoder's own defaults.
        unset = {name: None for name, value in options.items() if value is None and hasattr(config, name)}
        options = config.update(**options) | unset
        if config.eos_token_id is None:
            options["eos_token_id"] = None
        if config.stop_strings:
            options.setdefault("tokenizer", self.tokenizer)
        evener = Evener(self.detector, self.segmenter, settings) if settings.even_gender else None
        if evener:
            if options.get("inputs_embeds") is not None:
                raise ValueError("even_gender reads the text, so it takes input_ids and not inputs_embeds.")
            options["logits_processor"] = LogitsProcessorList(
                [evener, *(options.get("logits_processor") or ())]
            )
        if settings.strength and (inputs is not None or options.get("inputs_embeds") is not None):
            return text_scope.generate(
                self.decoder, self.detector, self.prompts, inputs, config, settings, options, evener
            )
        caching.refuse_hidden(options.get("cache"))
        if inputs is not None:
            check_length(_longest(inputs, options.get("attention_mask")), context_length(self.decoder))
            options["input_ids"] = inputs
        return self.decoder.generate(generation_config=config, **options)

    def _opened(self, ids: Tensor, options: dict[str, Any]) -> Tensor:
        """Give each empty prompt a start token, as transformers does when there is no prompt at all."""
        mask = options.get("attention_mask")
        if ids.shape[1] and (mask is None or mask.any(-1).all()):
            return ids
        if not ids.shape[1]:
            ids = mask = torch.zeros(len(ids), 1, dtype=torch.long, device=ids.device)
        assert mask is not None
        start = (
            self.tokenizer.eos_token_id
            if self.tokenizer.bos_token_id is None
            else self.tokenizer.bos_token_id
        )
        empty = torch.zeros_like(mask, dtype=torch.bool)
        empty[:, -1] = ~mask.bool().any(-1)
        options["attention_mask"] = mask.masked_fill(empty, 1)
        return ids.masked_fill(empty, start)

    def _prepare_cache_for_generation(self, generation_config: Any, model_kwargs: dict, *_: Any) -> None:
        if model_kwargs.get("cache") is None and generation_config.use_cache:
            model_kwargs["cache"] = DiceCache()

    def prepare_inputs_for_generation(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        cache: Any = None,
        settings: Settings | None = None,
        use_cache: bool | None = None,
        **kwargs: Any,
    ) -> dict[str, Any]:
        read = cache.length if isinstance(cache, DiceCache) else 0
        return {
            "input_ids": input_ids[:, read:],
            "attention_mask": attention_mask,
            "cache": cache,
            "use_cache": use_cache,
            "logits_to_keep": 1,
            "settings": settings,
        }
