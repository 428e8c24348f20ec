"""`dice-hf hide`: what a decoder would see."""

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

from dice_hf.cli import options
from dice_hf.cli.terminal import printable


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("hide", help="show texts as a model would see them")
    parser.add_argument("texts", nargs="+", metavar="TEXT", help="- reads standard input")
    parser.add_argument("--json", action="store_true", help="one line for each text, with its spans")
    options.add_detector(parser)
    options.add_detector_dials(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    from dice_hf.detector.loading import load_detector

    texts = [sys.stdin.read().removesuffix("\n") if text == "-" else text for text in args.texts]
    for hidden in load_detector(args.detector, args.device).hide(texts, **options.dials(args)):
        if args.json:
            print(json.dumps({"text": hidden.text, "spans": [asdict(span) for span in hidden.spans]}))
        else:
            print(printable(hidden.text.replace("\r\n", "\n")))
