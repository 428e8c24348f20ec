"""`dice-hf train-detector`: one detector for all models, from whole documents."""

import argparse
from typing import Any

from dice_hf.cli.measure_detector import table
from dice_hf.cli.terminal import printable
from dice_hf.training.recipe import PRECISIONS, READER_ENCODER, READER_STEPS


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "train-detector",
        help="train a detector on whole documents",
        description="Train a detector as the bundled one was. Repeat the command to resume a run.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("--output", required=True, metavar="DIR", help="the detector's folder")
    add("--data", metavar="DIR", help="the public files (default: generated documents alone)")
    add("--encoder", metavar="NAME", help=f"the encoder to adapt (default: {READER_ENCODER})")
    add("--teacher", metavar="NAME", help="labels the public prose (default: dslim/bert-base-NER)")
    add(
        "--uncased-teacher",
        metavar="NAME",
        help="labels the questions (default: dslim/bert-base-NER-uncased)",
    )
    add("--start-from", metavar="NAME", help="a detector whose weights to go on from")
    add("--exclude", metavar="FILE", help="words, one a line, that no training text may hold")
    add("--steps", type=int, metavar="N", help=f"default: {READER_STEPS}")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--mixed-precision", choices=PRECISIONS, help="default: auto, which is bf16 on hardware that has it")
    add("--overwrite", action="store_true", help="replace a detector at DIR")
    add("--quiet", dest="progress", action="store_false", help="no progress bars")
    return parser


def run(args: argparse.Namespace) -> None:
    from dice_hf import train_detector

    detector = train_detector(**{k: value for k, value in vars(args).items() if k not in ("command", "run")})
    print(table(detector.config.training["validation"]))
    print(printable(f"Wrote {args.output}."))
