"""Named sets of settings for `train`: the paper's (its Tables 5 and 6, and appendix A.2), and a short run."""

from typing import Any

from dice_hf.training.recipe import DEFAULT_CORPUS, LORA_RANK, NO_CORPUS, Recipe, TrainSettings


def _paper(base: str, latent: int, rank: int, head_sizes: tuple[int, ...], atol: float) -> dict[str, Any]:
    return {
        "base": base,
        "encoder": "google-bert/bert-base-uncased",
        "corpus": DEFAULT_CORPUS,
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
    # This one is not in the paper's tables. It has GPT-2's settings, and widths midway to LLaMA's.
    "paper-gpt2-large": _paper("openai-community/gpt2-large", 384, 8, (261, 139, 16), 1e-4),
    "paper-llama": _paper("huggyllama/llama-7b", 512, 4, (346, 181, 16), 1e-3),
    "paper-llama-2": _paper("meta-llama/Llama-2-7b-hf", 512, 4, (346, 181, 16), 1e-3),
}

QUICK = {
    "corpus": NO_CORPUS,
    "prompts": 1500,
    "sentences": 5000,
    "head_steps": 600,
    "word_distill_steps": 50,
    "sentence_vae_steps": 30,
    "sentence_distill_steps": 90,
    "test_pairs": 8,
}


def resolve_recipe(preset: str | None = None, quick: bool = False, **settings: Any) -> Recipe:
    """Return the recipe for a call of `train`. `settings` override the preset, which overrides `quick`."""
    if preset is not None and preset not in PRESETS:
        raise ValueError(f"Unknown preset {preset!r}: choose from {', '.join(PRESETS)}.")
    if settings.get("detector") == "new" or "word_vae_steps" in settings:
        raise ValueError(
            "`train` does not train a detector. Leave --detector out to use the bundled one, or train your "
            "own with `dice-hf train-detector --output DIR`, and then pass --detector DIR."
        )
    names = ["base", *TrainSettings.__annotations__]
    if unknown := settings.keys() - set(names):
        raise ValueError(f"Unknown setting {min(unknown)!r}: choose from {', '.join(names)}.")
    given = {name: value for name, value in settings.items() if value is not None}
    defaults = {"corpus": DEFAULT_CORPUS} | (QUICK if quick else {}) | PRESETS.get(preset or "", {})
    merged: dict[str, Any] = defaults | given
    if "base" not in merged:
        raise ValueError("Name the model to debias with --base, or choose a --preset.")

    config = defaults.get("config", {}) | given.get("config", {})
    if "infusion" in merged:
        config["infusion"] = merged.pop("infusion")
    if not (merged.get("start_from") or merged.get("words_only")):
        config.setdefault("lora_rank", LORA_RANK)
    # Only sentence scope learns from a corpus.
    if merged["corpus"] == NO_CORPUS or merged.get("words_only"):
        merged["corpus"] = None
    merged["head_sizes"] = tuple(merged.get("head_sizes", Recipe.head_sizes))
    return Recipe(**merged | {"config": config})
