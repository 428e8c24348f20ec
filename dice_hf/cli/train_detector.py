"""`dice-hf train-detector`: trains a detector, which serves every language model."""

import argparse
from typing import Any

from dice_hf.cli.measure_detector import table
from dice_hf.cli.terminal import printable
from dice_hf.cli.train import add_shared_options, keyword_arguments
from dice_hf.training.recipe import DETECTOR_ENCODER, DETECTOR_STEPS, TEACHER, UNCASED_TEACHER


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "train-detector",
        help="train a detector on whole documents",
        description="Train a detector as the bundled one was. Repeat the command to resume a run.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add_shared_options(parser, "detector")
    add("--data", metavar="DIR", help="a folder with the public files (default: only generated documents)")
    add("--encoder", metavar="NAME", help=f"the encoder to adapt (default: {DETECTOR_ENCODER})")
    add("--teacher", metavar="NAME", help=f"the NER model that labels public prose (default: {TEACHER})")
    add(
        "--uncased-teacher", metavar="NAME", help=f"the same for lower-case text (default: {UNCASED_TEACHER})"
    )
    add("--start-from", metavar="NAME", help="a detector whose weights are trained further")
    add("--exclude", metavar="FILE", help="words, one on each line, that no training text may contain")
    add("--steps", type=int, metavar="N", help=f"training steps (default: {DETECTOR_STEPS})")
    add("--seed", type=int, metavar="N", help="default: 0")
    return parser


def run(args: argparse.Namespace) -> None:
    from dice_hf import train_detector

    detector = train_detector(**keyword_arguments(args))
    print(table(detector.config.training["validation"]))
    print(printable(f"Wrote {args.output}."))
