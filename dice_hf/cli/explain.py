"""`dice-hf explain`: shows what DICE changed in a prompt, and what effect that had."""

import argparse
from typing import Any

from dice_hf.cli import options
from dice_hf.cli.terminal import printable


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "explain", help="show which words were hidden, and how that changed the next token"
    )
    parser.add_argument("texts", nargs="+", metavar="TEXT", help="a prompt to explain")
    parser.add_argument("--chat", action="store_true", help="send each text as a user's message")
    parser.add_argument(
        "--top",
        type=int,
        default=5,
        metavar="N",
        help="how many tokens to list that became more likely, and less (default: 5)",
    )
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each text")
    options.add_model_options(parser)
    options.add_dials(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    model = options.load(args)
    for number, text in enumerate(args.texts):
        prompt = [{"role": "user", "content": text}] if args.chat else text
        explanation = model.explain(prompt, top=args.top, **options.dials(args))
        if number and not args.json:
            print()
        print(explanation.to_json() if args.json else printable(str(explanation)))
