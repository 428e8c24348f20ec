"""`dice-hf attach`: saves a checkpoint that puts the detector in front of any causal language model."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from dice_hf.cli.terminal import printable


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "attach", help="make a DICE checkpoint for any language model, with no training"
    )
    parser.add_argument("model", metavar="MODEL", help="the language model, as a Hub id or a folder")
    parser.add_argument(
        "--output", required=True, metavar="DIR", help="the folder to write the checkpoint to"
    )
    parser.add_argument(
        "--detector", metavar="NAME", help="the detector, as a folder or a Hub id (default: the bundled one)"
    )
    parser.add_argument("--revision", help="the branch, tag or commit of the language model")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a checkpoint that is already in DIR"
    )
    return parser


def run(args: argparse.Namespace) -> None:
    from dice_hf import DiceVAEForCausalLM
    from dice_hf.training.publishing import check_output, publish, short_name

    output = Path(args.output).expanduser().resolve()
    check_output(output, args.overwrite)
    model = DiceVAEForCausalLM.from_base(args.model, detector=args.detector, revision=args.revision)
    # The model card shows this command, so it must not hold any local path.
    words = ["dice-hf", "attach", short_name(args.model), "--output", output.name]
    for flag, value in (("--detector", args.detector), ("--revision", args.revision)):
        words += [flag, short_name(value)] if value else []
    model.config.training = {"command": shlex.join(words)}
    publish(model, output, args.overwrite)
    print(printable(f"Wrote {args.output}. It supports these scopes: {', '.join(model.config.scopes)}."))
