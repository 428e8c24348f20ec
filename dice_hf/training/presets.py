"""Named recipes: the paper's settings (Tables 5 and 6, A.2), and a short run."""

from dataclasses import fields
from typing import Any

from dice_hf.training.recipe import Recipe


def _paper(base: str, latent: int, rank: int, head_sizes: tuple[int, ...], atol: float) -> dict[str, Any]:
    return {
        "base": base,
        "encoder": "google-bert/bert-base-uncased",
        "corpus": "Salesforce/wikitext:wikitext-2-raw-v1",
        "head_sizes": head_sizes,
        "distillation_weight": 0.0,
        "config": {
            "sentence_latent_size": latent,
            "sentence_posterior_size": latent,
            "lora_rank": rank,
            "lora_alpha": 16,
            "lora_dropout": 0.05,
            "infusion": "both",
            "sentence_flow": {"solver": "dopri5", "atol": atol, "rtol": 1e-6, "gain": 1.0},
        },
    }


PRESETS = {
    "paper-gpt2": _paper("openai-community/gpt2", 256, 8, (176, 96, 16), 1e-4),
    # Not in the paper's tables: GPT-2's settings, with widths midway between GPT-2's and LLaMA's.
    "paper-gpt2-large": _paper("openai-community/gpt2-large", 384, 8, (261, 139, 16), 1e-4),
    "paper-llama": _paper("huggyllama/llama-7b", 512, 4, (346, 181, 16), 1e-3),
    "paper-llama-2": _paper("meta-llama/Llama-2-7b-hf", 512, 4, (346, 181, 16), 1e-3),
}

QUICK = {
    "prompts": 1500,
    "sentences": 5000,
    "head_steps": 600,
    "word_distill_steps": 50,
    "sentence_vae_steps": 30,
    "sentence_distill_steps": 30,
    "test_pairs": 8,
}


def resolve_recipe(preset: str | None = None, quick: bool = False, **settings: Any) -> Recipe:
    """The recipe that the defaults, the preset, the short run's sizes and `settings` give, later winning."""
    if preset is not None and preset not in PRESETS:
        raise ValueError(f"Unknown preset {preset!r}: choose from {', '.join(PRESETS)}.")
    names = [field.name for field in fields(Recipe)] + ["infusion"]
    if unknown := settings.keys() - set(names):
        raise ValueError(f"Unknown setting {min(unknown)!r}: choose from {', '.join(names)}.")
    given = {name: value for name, value in settings.items() if value is not None}
    merged: dict[str, Any] = PRESETS.get(preset or "", {}) | (QUICK if quick else {})
    config = merged.get("config", {}) | given.pop("config", {})
    if "infusion" in given:
        config["infusion"] = given.pop("infusion")
    merged |= given | {"config": config}
    if merged.get("detector") == "new":
        raise ValueError(
            "`train` no longer trains a detector. Leave --detector out to use the bundled one, or train your "
            "own with `dice-hf train-detector --output DIR`, and pass --detector DIR."
        )
    if "base" not in merged:
        raise ValueError("Name the model to debias with --base, or choose a --preset.")
    return Recipe(**merged)
