"""Lets a LoRA train as if its inputs were whitened.

A few directions hold most of the variance of a layer's input, so a plain gradient step changes every word
alike. What separates a group's word from a job's lies in the other directions.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from dice_hf.method import ModelMethod
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.decoder.samples import pad_left
from dice_hf.training.sentence.student import lora_layers

DIRECTIONS = 128
DAMPING = 0.1
"""What is added to each variance, as a share of their mean. It keeps steps in rare directions bounded."""


class _Whitened(nn.Module):
    """Computes a weight from its starting value and a change, which is damped in the largest directions."""

    def __init__(self, start: Tensor, inputs: Tensor) -> None:
        super().__init__()
        width, total = inputs.shape[1], inputs.square().sum(1).mean()
        _, singular, self.directions = torch.svd_lowrank(inputs, min(DIRECTIONS, len(inputs), width // 2))
        variances, damping = singular.square() / len(inputs), DAMPING * total / width + 1e-12
        remaining_variance = (total - variances.sum()).clamp_min(0) / (width - len(variances))
        self.start, self.base_scale = start.clone(), (remaining_variance + damping).rsqrt()
        self.scale_offsets = (variances + damping).rsqrt() - self.base_scale

    def forward(self, change: Tensor) -> Tensor:
        return (
            self.start
            + self.base_scale * change
            + (change @ self.directions * self.scale_offsets) @ self.directions.T
        )


@contextmanager
def whitened(model: DiceVAEForCausalLM, texts: Sequence[str]) -> Iterator[list[nn.Parameter]]:
    """Yield the parameters to train in place of the LoRA's A matrices. `texts` are typical prompts."""
    ids, mask = pad_left(model.tokenizer(list(texts)).input_ids, model.device)
    parametrizations: dict[Any, _Whitened] = {}

    def measure(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        down = layer.lora_A["default"]
        parametrizations[down] = _Whitened(down.weight, inputs[0][mask > 0].float())

    with ExitStack() as hooks:
        for layer in lora_layers(model).values():
            hooks.enter_context(layer.register_forward_pre_hook(measure))
        ModelMethod(model.decoder, model.tokenizer).logits(ids, mask, last=1)
    with ExitStack() as undo:
        changes = []
        for down, parametrization in parametrizations.items():
            changes.append(down.weight)
            down.weight.data.zero_()
            parametrize.register_parametrization(down, "weight", parametrization)
            undo.callback(parametrize.remove_parametrizations, down, "weight")
        yield changes
