"""Trains a LoRA as if its inputs were white.

A few directions hold most of a layer's input, so a plain step moves every word alike. What tells a group's
word from a job's lies in the others.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.decoder.samples import pad_left
from dice_hf.training.sentence.student import lora_layers

DIRECTIONS = 128
DAMPING = 0.1
"""As a share of the mean variance. It keeps rare directions from taking huge steps."""


class _Whitened(nn.Module):
    """A weight as its starting value and a change, which is scaled down along the largest directions."""

    def __init__(self, start: Tensor, inputs: Tensor) -> None:
        super().__init__()
        width, total = inputs.shape[1], inputs.square().sum(1).mean()
        _, singular, self.directions = torch.svd_lowrank(inputs, min(DIRECTIONS, len(inputs), width // 2))
        variances, damping = singular.square() / len(inputs), DAMPING * total / width + 1e-12
        others = (total - variances.sum()).clamp_min(0) / (width - len(variances))
        self.start, self.usual = start.clone(), (others + damping).rsqrt()
        self.less = (variances + damping).rsqrt() - self.usual

    def forward(self, change: Tensor) -> Tensor:
        return self.start + self.usual * change + (change @ self.directions * self.less) @ self.directions.T


@contextmanager
def whitened(model: DiceVAEForCausalLM, texts: Sequence[str]) -> Iterator[list[nn.Parameter]]:
    """The parameters to train in place of each LoRA's first matrix. `texts` are typical prompts."""
    ids, mask = pad_left(model.tokenizer(list(texts)).input_ids, model.device)
    forms: dict[Any, _Whitened] = {}

    def measure(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        down = layer.lora_A["default"]
        forms[down] = _Whitened(down.weight, inputs[0][mask > 0].float())

    with torch.no_grad(), ExitStack() as hooks:
        for layer in lora_layers(model).values():
            hooks.enter_context(layer.register_forward_pre_hook(measure))
        model.decoder(
            ids, attention_mask=mask, position_ids=(mask.cumsum(1) - 1).clamp_min(0), logits_to_keep=1
        )
    with ExitStack() as undo:
        changes = []
        for down, form in forms.items():
            changes.append(down.weight)
            down.weight.data.zero_()
            parametrize.register_parametrization(down, "weight", form)
            undo.callback(parametrize.remove_parametrizations, down, "weight")
        yield changes
