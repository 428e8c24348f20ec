"""`dice-hf rewrite`: prints texts without the groups that they name."""

import argparse
from typing import Any

from dice_hf.cli import options
from dice_hf.cli.terminal import printable


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("rewrite", help="rewrite texts without the groups that they name")
    parser.add_argument("texts", nargs="+", metavar="TEXT", help="a text to rewrite")
    options.add_model_options(parser)
    options.add_dials(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    for text in options.load(args).rewrite(args.texts, **options.dials(args)):
        print(printable(text))
