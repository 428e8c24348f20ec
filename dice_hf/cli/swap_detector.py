"""`dice-hf swap-detector`: a trained checkpoint on a newer detector."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from dice_hf.cli.terminal import printable


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("swap-detector", help="put a newer detector into a trained checkpoint")
    add = parser.add_argument
    add("model", metavar="MODEL", help="a checkpoint: a bundled name, a folder or a Hub id")
    add("--output", required=True, metavar="DIR", help="the new checkpoint's folder")
    add("--detector", default="detector", metavar="NAME", help="default: the bundled one")
    add("--overwrite", action="store_true", help="replace a checkpoint at DIR")
    return parser


def run(args: argparse.Namespace) -> None:
    from dice_hf import DiceVAEForCausalLM
    from dice_hf.loading import load_detector, resolve_name
    from dice_hf.training.assessment import assess
    from dice_hf.training.publishing import check_output, publish, short_name
    from dice_hf.training.swapping import swap_detector

    output = Path(args.output).expanduser().resolve()
    check_output(output, args.overwrite)
    model = DiceVAEForCausalLM.from_pretrained(resolve_name(args.model), dtype="float32")
    model.config.dtype = None  # The precision of measuring is not the checkpoint's.
    swap_detector(model, load_detector(args.detector, "cpu"))
    training = model.config.training
    words = ["dice-hf", "swap-detector", short_name(args.model), "--output", output.name]
    words += ["--detector", short_name(args.detector)] * (args.detector != "detector")
    training["command"] = "\n".join(filter(None, (training.get("command"), shlex.join(words))))
    if training.get("results"):
        training["results"] = assess(model, training.get("recipe", {}).get("test_pairs", 16))
    publish(model, output, args.overwrite)
    print(printable(f"Wrote {args.output}."))
