"""Stopping criteria for text scope, where the decoder's prompt and names are not the user's."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import StoppingCriteria

from dice_hf.model.scopes.text.prompts import HiddenPrompt
from dice_hf.text.tokens import Codec
from dice_hf.text.units import LETTERS, fold

_CONTEXT = 24
"""How many tokens before a stop string are restored with it, so that a title or a given name is seen."""


class AfterUsersPrompt(StoppingCriteria):
    """Calls a user's criterion with the user's own prompt, since it may count new tokens from its length."""

    def __init__(self, criterion: Callable[..., Any], prompt: Tensor, hidden_width: int) -> None:
        self._criterion, self._prompt, self._width = criterion, prompt, hidden_width

    def __call__(self, input_ids: Tensor, scores: Any, **options: Any) -> Any:
        prompt = self._prompt.repeat_interleave(len(input_ids) // len(self._prompt), 0).to(input_ids)
        return self._criterion(torch.cat([prompt, input_ids[:, self._width :]], 1), scores, **options)


def touched_by_restoring(stop: str, prompts: Sequence[HiddenPrompt]) -> bool:
    """Whether a stop string shares a word with something hidden, or with what stands in for it."""
    spans = (span for prompt in prompts for span in prompt.hidden.spans)
    words = {word for span in spans for word in LETTERS.findall(fold(f"{span.text} {span.stand_in}"))}
    return not words.isdisjoint(LETTERS.findall(fold(stop)))


class RestoredStops(StoppingCriteria):
    """Stops where the restored reply holds one of the strings. It keeps no state, so beams may reorder."""

    def __init__(
        self, stops: Sequence[str], prompts: Sequence[HiddenPrompt], codec: Codec, hidden_width: int
    ) -> None:
        self._stops, self._prompts, self._codec, self._width = stops, prompts, codec, hidden_width
        self._reach = max(map(len, stops)) + _CONTEXT

    def __call__(self, input_ids: Tensor, scores: Any, **_: Any) -> Tensor:
        rows = input_ids[:, max(self._width, input_ids.shape[1] - self._reach) :].tolist()
        copies = len(rows) // len(self._prompts)
        texts = (
            self._prompts[n // copies].hidden.restore(self._codec.decode(row)) for n, row in enumerate(rows)
        )
        return torch.tensor(
            [any(stop in text for stop in self._stops) for text in texts], device=input_ids.device
        )
