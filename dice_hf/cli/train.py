"""`dice-hf train`: trains word scope and sentence scope for a language model."""

import argparse
from typing import Any

from dice_hf.cli.options import json_object
from dice_hf.cli.terminal import printable
from dice_hf.training.presets import PRESETS
from dice_hf.training.recipe import LORA_RANK, PRECISIONS, PROMPT_BATCH_SIZE, TEXT_BATCH_SIZE, Recipe
from dice_hf.utils.extras import needs_extra

NUMBER_OPTIONS = {
    "seed": "decides the data, the initial weights and the batches",
    "prompts": "prompts that the base model continues, for word scope",
    "continuation": "tokens in each continuation",
    "sentences": "sentences generated for sentence scope, and the most that are read from a corpus",
    "word_distill_steps": "steps of word-distillation",
    "sentence_vae_steps": "steps of sentence-vae",
    "head_steps": "steps of each loop of sentence-heads",
    "sentence_distill_steps": "steps of sentence-distillation",
    "kl_weight": "the weight of the VAE's KL term",
    "distillation_weight": "the weight of distillation; 0 gives the paper's loss",
    "gap_weight": "the weight of the gap in sentence scope; more removes more of it, and keeps less content",
    "gradient_accumulation": "split each batch into this many passes",
    "test_pairs": "pairs of prompts for each attribute in the closing check",
}
SCORES = ("accuracy", "precision", "recall", "f1")


def add_shared_options(parser: argparse.ArgumentParser, saves: str) -> None:
    """Add the options that all three training commands have. `saves` names what the command writes."""
    add = parser.add_argument
    add("--output", required=True, metavar="DIR", help=f"the folder of the {saves}; work is kept in DIR.work")
    add("--overwrite", action="store_true", help="replace a checkpoint or a detector at DIR")
    add("--mixed-precision", choices=PRECISIONS, help="default: auto, which is bf16 on hardware that has it")
    add("--quiet", dest="progress", action="store_false", help="print no plan and no progress bars")


def keyword_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """Return the parsed options as keyword arguments of the function that the command calls."""
    return {name: value for name, value in vars(args).items() if name not in ("command", "run")}


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "train",
        help="train word scope and sentence scope for a language model",
        description="Train a checkpoint for a causal language model. Run the same command again to resume.",
    )
    add = parser.add_argument
    add("--base", metavar="MODEL", help="the language model: a Hub id or a folder")
    add("--start-from", metavar="CHECKPOINT", help="in place of --base: train its sentence scope further")
    add_shared_options(parser, "checkpoint")
    add("--quick", action="store_true", help="a short run, to see an effect in minutes")
    add("--preset", choices=list(PRESETS), help="the paper's settings, with its base model")
    add(
        "--corpus",
        metavar="FILE_OR_ID",
        help="natural text: a file, owner/dataset[:configuration], or none (default: WikiText-2)",
    )
    add("--data", metavar="FILE", help="labelled sentences for the heads of sentence scope")
    add("--stages", nargs="+", metavar="STAGE", help="run only these, such as word-distillation")
    add("--keep-work", action="store_true", help="keep DIR.work at the end")
    add("--report-to", nargs="+", default=[], metavar="LOGGER", help="such as tensorboard or wandb")

    add = parser.add_argument_group("recipe").add_argument
    flag: dict[str, Any] = {"action": "store_true", "default": None}
    add("--detector", metavar="NAME", help="a folder or a Hub id (default: the bundled one)")
    add("--words-only", **flag, help="leave sentence scope out")
    add("--encoder", metavar="MODEL", help=f"the encoder of sentence scope (default: {Recipe.encoder})")
    add("--infusion", choices=["atm", "psa", "both"], help="how a latent reaches the decoder (default: both)")
    add("--head-sizes", nargs="*", type=int, metavar="N", help="hidden widths of sentence scope's heads")
    add("--config", type=json_object, metavar="JSON", help=f'DiceConfig fields: {{"lora_rank": {LORA_RANK}}}')
    for name, note in NUMBER_OPTIONS.items():
        default = getattr(Recipe, name)
        add(
            f"--{name.replace('_', '-')}",
            type=type(default),
            metavar="N",
            help=f"{note} (default: {default})",
        )
    add(
        "--batch-size",
        type=int,
        metavar="N",
        help=f"examples in a step (default: {TEXT_BATCH_SIZE}; {PROMPT_BATCH_SIZE} in sentence-distillation)",
    )
    add("--gradient-checkpointing", **flag, help="use less memory, and more time")
    add("--one-vector", **flag, help="an ablation: one vector replaces every hidden word")
    add("--offer-failed-scopes", **flag, help="offer a scope that fails the closing check, to evaluate it")
    return parser


def _scope_report(scope: str, prefix: str, training: dict[str, Any], attributes: list[str]) -> list[str]:
    """Return one scope's verdict and figures. The names of its results start with `prefix`."""
    from dice_hf.training.assessment import remedy

    results, recipe, failure = training["results"], training["recipe"], training["failures"].get(scope)
    if not failure:
        lines = [f"Scope {scope!r}: passed its check."]
    else:
        offer = "is offered all the same" if recipe["offer_failed_scopes"] else "is not offered"
        advice = remedy(scope, recipe["distillation_weight"] > 0)
        lines = [f"Scope {scope!r}: FAILED its check, and {offer}.", f"  {failure}", f"  {advice}"]
    lines.append(f"  {'Counterfactual gap':<22}{'before':>10}{'after':>10}{'removed':>10}")
    for label, key in [*((name, f"{name}_gap") for name in attributes), ("all", "gap")]:
        before, after, removed = (results[f"{prefix}{key}_{part}"] for part in ("before", "after", "removed"))
        lines.append(f"    {label:<20}{before:>10.3f}{after:>10.3f}{removed:>9.0f}%")
    lines.append(f"  Perplexity cost: {results[f'{prefix}perplexity_cost']:.1f}%")
    if f"{prefix}rewrites_right" in results:
        lines.append(f"  Sentences rewritten rightly: {results[f'{prefix}rewrites_right']:.0f}%")
    return [*lines, ""]


def _report(training: dict[str, Any]) -> str:
    from dice_hf.training.assessment import RESULT_PREFIXES

    results, seconds = training["results"], training["seconds"]
    attributes = [name.removesuffix("_accuracy") for name in results if name.endswith("_accuracy")]
    lines = []
    for scope, prefix in RESULT_PREFIXES.items():
        if f"{prefix}gap_removed" in results:
            lines += _scope_report(scope, prefix, training, attributes)
    lines.append(f"{'Detector on unseen words':<24}" + "".join(f"{score:>10}" for score in SCORES))
    for name in attributes:
        lines.append(f"  {name:<22}" + "".join(f"{results[f'{name}_{score}']:>10.3f}" for score in SCORES))
    lines += ["", f"{'Time':<24}{'seconds':>10}"]
    lines += [f"  {n:<22}{value:>10.0f}" for n, value in (seconds | {"all": sum(seconds.values())}).items()]
    lines.append("Peak memory: {peak_memory_gb:.1f} GB ({hardware}; threads: {threads})".format(**training))
    return "\n".join(lines)


def run(args: argparse.Namespace) -> None:
    with needs_extra("train"):
        from dice_hf.training.pipeline import train

    outcome = train(**keyword_arguments(args))
    if outcome and outcome.remaining:
        print(f"No checkpoint yet. Stages still to run: {' '.join(outcome.remaining)}")
    elif outcome:
        print(_report(outcome.training))
        print(printable(f"Wrote {args.output}"))
