"""A private copy of the base model, which a baseline may hook and wrap without anybody else noticing."""

import copy
from typing import Any

from torch import nn

from dice_hf.method import freeze


def private_copy(model: Any) -> Any:
    """Return new, frozen modules over the same tensors, without the LoRA wrappers of a DICE decoder."""
    if hasattr(model, "get_base_model") or getattr(model, "_hf_peft_config_loaded", False):
        raise ValueError("Baselines would ignore this model's adapter: call merge_and_unload() first.")
    # Fresh Parameter objects, since peft rewrites `requires_grad` on those it meets.
    shared: dict[int, Any] = {id(p): nn.Parameter(p.data, requires_grad=False) for p in model.parameters()}
    shared |= {id(buffer): buffer for buffer in model.buffers()}
    clone = copy.deepcopy(model, shared)
    for parent in list(clone.modules()):
        for name, child in list(parent.named_children()):
            if hasattr(child, "base_layer"):
                setattr(parent, name, child.base_layer)
    vars(clone).pop("peft_config", None)
    return freeze(clone).eval()
