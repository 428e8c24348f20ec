"""The arguments of a call to `generate`, and the hooks that make transformers' loop carry a `DiceCache`."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import torch
from torch import Tensor
from transformers import GenerationConfig, GenerationMixin

from dice_hf.model.feeding.cache import DiceCache
from dice_hf.model.settings import DIALS, Settings

_POSITIONAL = ("logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn")
REFUSED_IN_EVERY_SCOPE = {
    "inputs_embeds": "embeddings cannot be read, so nothing in them would be hidden",
    "position_ids": "the hidden text has other positions than the prompt",
    "token_healing": "it rewrites the end of the prompt, which is not the one that the decoder reads",
}


def _with_start_tokens(ids: Tensor, options: dict[str, Any], tokenizer: Any) -> Tensor:
    """Give each empty prompt a start token, as transformers does when there is no prompt at all."""
    mask = options.get("attention_mask")
    if ids.shape[1] and (mask is None or mask.any(-1).all()):
        return ids
    if not ids.shape[1]:
        ids = mask = torch.zeros(len(ids), 1, dtype=torch.long, device=ids.device)
    assert mask is not None
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    empty = torch.zeros_like(mask, dtype=torch.bool)
    empty[:, -1] = ~mask.bool().any(-1)
    options["attention_mask"] = mask.masked_fill(empty, 1)
    return ids.masked_fill(empty, start)


@dataclass(frozen=True)
class GenerateCall:
    """What one call to `generate` was given, without its dials."""

    ids: Tensor | None
    config: GenerationConfig | None
    options: dict[str, Any]
    defaults: GenerationConfig
    """The model's own generation config."""
    loop: Callable[..., Any]
    """transformers' `generate`, which calls the DICE model's `forward` at each step."""

    @classmethod
    def of(
        cls, model: Any, loop: Callable[..., Any], ids: Any, config: Any, args: Sequence[Any], options: dict
    ) -> Self:
        """Collect a call's arguments, giving one name to each that has several."""
        options.update(zip(_POSITIONAL, args, strict=False))
        if "past_key_values" in options:
            options["cache"] = options.pop("past_key_values")
        if (named := options.pop("input_ids", None)) is not None:
            ids = named
        if ids is not None:
            ids = _with_start_tokens(ids, options, model.tokenizer)
        return cls(ids, config, options, model.generation_config, loop)

    def option(self, name: str) -> Any:
        """Return an option's value in the call, else in the call's config, else in the model's."""
        sources = self.options.get(name), getattr(self.config, name, None), getattr(self.defaults, name, None)
        return next((value for value in sources if value is not None), None)

    @property
    def longest_prompt(self) -> int:
        """The number of tokens in the longest prompt, without padding."""
        if self.ids is None:
            return 0
        mask = self.options.get("attention_mask")
        return self.ids.shape[1] if mask is None else int(mask.sum(-1).max())

    def check_left_padding(self) -> None:
        if (mask := self.options.get("attention_mask")) is not None and not mask[:, -1].all():
            raise ValueError("The batch is padded on the right. Set the tokenizer's padding_side to 'left'.")

    def for_decoder(self) -> tuple[GenerationConfig, dict[str, Any]]:
        """Return a generation config and the other options for the decoder's own `generate`.

        The config is a new one, since the decoder may be the caller's, and its own must not change.
        """
        config = copy.deepcopy(self.config or self.defaults)
        config.update(**self.defaults.to_dict(), defaults_only=True, allow_custom_entries=True)
        for name in DIALS:
            vars(config).pop(name, None)
        # A None in the config would be filled from the decoder's own defaults, so it stays an option too.
        unset = {
            name: None for name, value in self.options.items() if value is None and hasattr(config, name)
        }
        options = config.update(**self.options) | unset
        if config.eos_token_id is None:
            options["eos_token_id"] = None
        return config, options


class DiceGenerationMixin(GenerationMixin):
    """transformers' generation loop, changed to carry a `DiceCache` and a call's settings to `forward`."""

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
        already_read = cache.length if isinstance(cache, DiceCache) else 0
        return {
            "input_ids": input_ids[:, already_read:],
            "attention_mask": attention_mask,
            "cache": cache,
            "use_cache": use_cache,
            "logits_to_keep": 1,
            "settings": settings,
        }

    def init_continuous_batching(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse continuous batching, which packs prompts into one row and never calls `generate`."""
        raise ValueError(
            "A DICE model does not support generate_batch or continuous batching. Pass a padded batch to "
            "generate, or put `dice-hf serve` in front of an engine that batches."
        )

    generate_batch = init_continuous_batching
