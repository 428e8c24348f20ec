"""`train --start-from`: loads a finished checkpoint, so that its sentence scope can be trained further."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import nn

from dice_hf.hub import storage
from dice_hf.loading import resolve_name
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.assessment import restore_scopes
from dice_hf.training.recipe import Recipe
from dice_hf.training.sentence.student import lora_layers
from dice_hf.vocabulary.terms import attribute_classes

_FIXED_BY_THE_CHECKPOINT = ("detector", "encoder", "head_sizes", "words_only")


def _folder(name: str) -> Path:
    return storage.locate(resolve_name(name), None, "")


def base_of(name: str, base: str | None) -> str:
    """Return the checkpoint's base model. If the caller named one too, it must be the same."""
    own = storage.read_config(_folder(name), "dice")["base_decoder"]
    if base not in (None, own):
        raise ValueError(f"{name} was trained on {own}, not {base}. Leave --base out.")
    return own


def check_start(recipe: Recipe) -> None:
    """Refuse a checkpoint that this recipe cannot train further, before any weights are loaded."""
    assert recipe.start_from
    saved = storage.read_config(_folder(recipe.start_from), "dice")
    reshaped = any(getattr(recipe, name) != getattr(Recipe, name) for name in _FIXED_BY_THE_CHECKPOINT)
    if reshaped or recipe.config.keys() - {"lora_rank"}:
        raise ValueError("--start-from keeps the checkpoint's detector and shape. Only lora_rank may change.")
    if not (saved["rewrite_reads_source"] and "sentence" in saved["scopes"]):
        raise ValueError(f"{recipe.start_from} has no distilled sentence scope to train further. Use --base.")
    rank = recipe.config.get("lora_rank", saved["lora_rank"])
    if not isinstance(rank, int) or rank < saved["lora_rank"]:
        raise ValueError(f"lora_rank can only grow: give a whole number from {saved['lora_rank']} up.")
    defaults = {head["attribute"] for head in saved["detector"]["heads"] if not head.get("optional")}
    if added := defaults - {*attribute_classes()}:
        raise ValueError(
            f"Training would undo the head for {min(added)!r}. Start from a checkpoint without it."
        )


def widen_lora(model: DiceVAEForCausalLM, rank: int) -> None:
    """Raise the LoRA's rank in place. The new ranks add zero, so the model's outputs do not change."""
    config = model.config
    new_ranks = rank - config.lora_rank
    if not new_ranks:
        return
    for layer in lora_layers(model).values():
        down, up = layer.lora_A["default"], layer.lora_B["default"]
        new_rows = nn.Linear(down.in_features, new_ranks, bias=False).weight.to(down.weight)
        down.weight = nn.Parameter(torch.cat([down.weight, new_rows]), requires_grad=False)
        # The LoRA is scaled by alpha / rank, so the old ranks grow to make up for the smaller scale.
        old_columns = up.weight * rank / config.lora_rank
        up.weight = nn.Parameter(nn.functional.pad(old_columns, (0, new_ranks)), requires_grad=False)
        layer.scaling["default"] = config.lora_alpha / rank
    config.lora_rank = rank


def load_start(recipe: Recipe, dtype: torch.dtype) -> DiceVAEForCausalLM:
    """Load the checkpoint with all its scopes, including any that failed their last check."""
    assert recipe.start_from
    model = DiceVAEForCausalLM.from_pretrained(
        resolve_name(recipe.start_from), dtype=dtype, use_kernels=False
    )
    model.config.dtype = None  # The dtype of training must not be saved as the checkpoint's.
    restore_scopes(model.config, ["words", "sentence"])
    widen_lora(model, recipe.config.get("lora_rank", model.config.lora_rank))
    return model.requires_grad_(False)


def earlier_log(name: str) -> dict[str, Any]:
    """Return the checkpoint's training log, which the new checkpoint keeps."""
    path = _folder(name) / storage.TRAINING_LOG
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
