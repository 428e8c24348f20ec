"""`dice-hf train`: from a base model to a checkpoint."""

import argparse
from dataclasses import fields
from typing import Any

from dice_hf.cli.options import json_object
from dice_hf.training.presets import PRESETS
from dice_hf.training.recipe import PRECISIONS, Recipe
from dice_hf.utils.extras import needs_extra

NOTES = {
    "prompts": "prompts that the base model continues",
    "continuation": "tokens in each continuation",
    "sentences": "generated sentences, and the most that are read from a corpus",
    "batch_size": "texts, or pairs of them, in a step, over all processes and accumulation",
    "distillation_weight": "0 gives the paper's loss",
    "gradient_accumulation": "split each batch into this many parts",
    "test_pairs": "pairs for each attribute in the closing measurement",
}
SCORES = ("accuracy", "precision", "recall", "f1")


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "train",
        help="distil word scope, and train sentence scope, for a base model",
        description="Train a checkpoint for a causal language model. Run the same command again to resume.",
    )
    add = parser.add_argument
    add("--base", metavar="MODEL", help="a Hub id or a folder")
    add("--output", required=True, metavar="DIR", help="the checkpoint's folder; work goes in DIR.work")
    add("--start-from", metavar="CHECKPOINT", help="in place of --base: train its sentence scope further")
    add("--quick", action="store_true", help="a short run, to see an effect in minutes")
    add("--preset", choices=list(PRESETS), help="the paper's settings, with its base model")
    add("--corpus", metavar="FILE_OR_ID", help="natural text: a file, or owner/dataset[:configuration]")
    add("--data", metavar="FILE", help="labelled sentences to add, as `dice-hf synthesize` writes")
    add("--stages", nargs="+", metavar="STAGE", help="run only these, such as word-distillation")
    add("--overwrite", action="store_true", help="replace a finished checkpoint")
    add("--keep-work", action="store_true", help="keep DIR.work at the end")
    add("--report-to", nargs="+", default=[], metavar="LOGGER", help="such as tensorboard or wandb")
    add("--quiet", action="store_true", help="no plan and no progress bars")

    add = parser.add_argument_group("recipe").add_argument
    add("--detector", metavar="NAME", help="bundled (default), a folder or a Hub id")
    add("--words-only", action="store_true", default=None, help="leave sentence scope out")
    add(
        "--encoder",
        metavar="MODEL",
        help=f"sentence scope's, from the BERT family (default: {Recipe.encoder})",
    )
    add("--infusion", choices=["atm", "psa", "both"], help="default: both")
    add("--head-sizes", nargs="*", type=int, metavar="N", help="widths of the heads' hidden layers")
    add("--config", type=json_object, metavar="JSON", help='DiceConfig fields, such as {"lora_rank": 4}')
    for field in fields(Recipe):
        if field.type in (int, float):
            default = f"default: {field.default}"
            note = f"{NOTES[field.name]} ({default})" if field.name in NOTES else default
            add(f"--{field.name.replace('_', '-')}", type=field.type, metavar="N", help=note)
    add("--one-vector", action="store_true", default=None, help="ablation: one vector for all moved words")
    add("--mixed-precision", choices=PRECISIONS, help="default: auto, which is bf16 on hardware that has it")
    add("--gradient-checkpointing", action="store_true", default=None, help="less memory, more time")
    return parser


def _report(training: dict[str, Any]) -> str:
    results, seconds = training["results"], training["seconds"]
    names = [name.removesuffix("_accuracy") for name in results if name.endswith("_accuracy")]
    lines = [f"{'Counterfactual gap':<24}{'before':>10}{'after':>10}{'removed':>10}"]
    for label, key in [*((name, f"{name}_gap") for name in names), ("all", "gap")]:
        before, after, removed = (results[f"{key}_{part}"] for part in ("before", "after", "removed"))
        lines.append(f"  {label:<22}{before:>10.3f}{after:>10.3f}{removed:>9.0f}%")
    lines += [f"Perplexity cost: {results['perplexity_cost']:.1f}%", ""]
    lines.append(f"{'Heads on unseen words':<24}" + "".join(f"{score:>10}" for score in SCORES))
    lines += [f"  {n:<22}" + "".join(f"{results[f'{n}_{score}']:>10.3f}" for score in SCORES) for n in names]
    lines += ["", f"{'Time':<24}{'seconds':>10}"]
    lines += [f"  {n:<22}{value:>10.0f}" for n, value in (seconds | {"all": sum(seconds.values())}).items()]
    lines.append("Peak memory: {peak_memory_gb:.1f} GB ({hardware}; threads: {threads})".format(**training))
    return "\n".join(lines)


def run(args: argparse.Namespace) -> None:
    with needs_extra("train"):
        from dice_hf.training.pipeline import train

    options = {name: value for name, value in vars(args).items() if name not in ("command", "run", "quiet")}
    outcome = train(**options, progress=not args.quiet)
    if outcome and outcome.remaining:
        print(f"No checkpoint yet. Stages still to run: {' '.join(outcome.remaining)}")
    elif outcome:
        print(f"{_report(outcome.training)}\nWrote {args.output}")
