"""Checks for a user who fine-tunes a DICE model, with a peft adapter or without one."""

from typing import Any

import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from torch import Tensor, nn

from dice_hf.model.feeding.infusion import SECOND_ADAPTER, GatedLora


def adapted_layers(module: nn.Module) -> list[str]:
    """Return the names of the layers that have an adapter of the user's."""
    return [
        name
        for name, layer in module.named_modules()
        if isinstance(layer, BaseTunerLayer) and not isinstance(layer, GatedLora)
    ]


def check_adapter(model: Any) -> None:
    """Raise if the user's adapter reaches outside the decoder, or shares it with sentence scope's LoRA."""
    # peft sets this attribute on whatever it adapts, so a model without an adapter costs no search.
    if not (hasattr(model, "peft_config") or (model.slots and hasattr(model.decoder, "peft_config"))):
        return
    if model.slots and adapted_layers(model):
        raise ValueError(SECOND_ADAPTER)
    for name, part in model.named_children():
        if name != "decoder" and (stray := adapted_layers(part)):
            raise ValueError(
                f"The adapter's target_modules reach DICE's own {name}.{stray[0]}. Load the model again, and "
                r'keep the adapter to the decoder with exclude_modules=r"(?!decoder\.).*".'
            )


def refuse_prompt_learning(model: Any) -> None:
    """Raise if peft has added a learned prompt, which it feeds in a method that text scope never calls."""
    wrapper = getattr(model.prepare_inputs_for_generation, "__self__", model)
    adapter = getattr(wrapper, "active_peft_config", None)
    if adapter and adapter.is_prompt_learning:
        raise ValueError("An adapter that learns a prompt must be on the base model: pass that to from_base.")


def check_trainable(model: nn.Module, result: Tensor) -> None:
    """Raise if the model is being trained, and no gradient of `result` can reach a parameter."""
    if not (model.training and torch.is_grad_enabled()):
        return
    # Gradient checkpointing makes the inputs require a gradient, even if no parameter does.
    if not (result.requires_grad and any(parameter.requires_grad for parameter in model.parameters())):
        raise ValueError(
            "Nothing in this model can be trained, since DICE loads its base model frozen. Add a LoRA with "
            "peft's get_peft_model. Or call model.decoder.requires_grad_(True), train with "
            "save_strategy='no', and save the result with model.decoder.save_pretrained."
        )
