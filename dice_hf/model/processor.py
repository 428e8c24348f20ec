"""Word scope's correction of references, as a logits processor."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

import torch
from torch import Tensor
from transformers import LogitsProcessor, PreTrainedModel

from dice_hf.model.options import ModelDials
from dice_hf.model.reading.reader import Reading
from dice_hf.model.settings import Settings


class DiceLogitsProcessor(LogitsProcessor):
    """Keeps pronouns, names and other references to the people in the text right, in word scope.

    A DICE model does this by itself, before any other processor. Pass one to `generate` to choose its place
    in the order, or call it in your own loop on logits from `keep_references=False`. It holds no state
    between calls.

    Args:
        model: A `DiceVAEForCausalLM`.
        **dials: The same dials as the call that it serves.

    Example:
        >>> processor = DiceLogitsProcessor(model)
        >>> logits = model(ids, keep_references=False).logits[:, -1]
        >>> next_token = processor(ids, logits).argmax(-1)
    """

    def __init__(self, model: PreTrainedModel, **dials: Unpack[ModelDials]) -> None:
        self.model = model
        self.settings = model.scoring_settings(**dials)

    @torch.no_grad()
    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if self.settings.strength == 0:
            return scores
        rows, scope = input_ids.tolist(), self.model.get_scope(self.settings.scope)
        read = scope.reader(self.settings).read([Reading() for _ in rows], rows, [1] * len(rows))
        views = [views[0] if views else None for _, views in read]
        return torch.where(scores.isneginf(), scores, scope.correct(scores.clone(), views, self.settings))


def defer_to_processor(settings: Settings, processors: Iterable[Any]) -> Settings:
    """Turn the built-in correction off if one of the call's processors is a `DiceLogitsProcessor`."""
    for processor in processors:
        if isinstance(processor, DiceLogitsProcessor):
            if settings.scope == "text" and settings.strength:
                raise ValueError("DiceLogitsProcessor needs scope='words': text scope restores the text.")
            settings = replace(settings, keep_references=False)
            if replace(processor.settings, keep_references=False) != settings:
                raise ValueError("Give DiceLogitsProcessor the same dials as this call to generate.")
    return settings
