"""A tiny recipe for `train`, on tiny base models."""

from unittest.mock import patch

import torch
from safetensors.torch import load_file
from tiny import tiny_decoder, tiny_encoder
from tiny_dice import tiny_reader

from dice_hf.training.pipeline import train

RECIPE = {
    "config": {
        "sentence_latent_size": 16,
        "sentence_posterior_size": 32,
        "lora_rank": 2,
        "flow": {"steps": 4},
    },
    "corpus": "none",
    "prompts": 24,
    "continuation": 3,
    "sentences": 60,
    # These heads stay nearly random, so that sentences move and distillation has a gradient.
    "head_sizes": (4,),
    "head_steps": 2,
    "word_distill_steps": 3,
    "sentence_vae_steps": 3,
    "sentence_distill_steps": 3,
    "batch_size": 4,
    "test_pairs": 1,
    "mixed_precision": "no",
}
SPLIT = {"gradient_accumulation": 2}


def save_bases(folder, family="gpt2"):
    """Save a tiny base model, sentence encoder and detector, and return the settings that name them."""
    bases = {"base": tiny_decoder(family), "encoder": tiny_encoder()}
    if family == "qwen2":
        # As in the real one, more rows than tokens. Its tokenizer class adds a token on loading.
        bases["base"][0].resize_token_embeddings(len(bases["base"][1]) + 8, mean_resizing=False)
    for name, parts in bases.items():
        for part in parts:
            part.save_pretrained(folder / name)
    tiny_reader(folder / "of-the-detector").save_pretrained(folder / "detector")
    return {name: folder / name for name in (*bases, "detector")}


def tiny_train(bases, output, assess=lambda *_: {}, **changes):
    """Run `train`. `assess` replaces the closing check, which is slow. By default every scope passes."""
    with patch("dice_hf.training.pipeline.assess", assess):
        return train(output=output, progress=False, **bases | RECIPE | changes)


def stage_tensors(output, stage):
    return load_file(f"{output}.work/{stage}.safetensors")


def changed_tensors(first, second):
    """Return the names of the tensors that differ between two checkpoints."""
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (first, second))
    assert ours.keys() == theirs.keys()
    return [name for name in ours if not torch.equal(ours[name], theirs[name])]
