"""The bundled checkpoints, each loaded once. Leave them as they are."""

from functools import cache

import torch

import dice_hf


@cache
def shipped_model(name="gpt2"):
    return dice_hf.DiceVAEForCausalLM.from_pretrained(dice_hf.bundled(name), dtype=torch.float32)
