import argparse
from typing import Any

from dice_hf.cli import options
from dice_hf.cli.terminal import printable


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("explain", help="show which words moved, and which next tokens changed")
    parser.add_argument("texts", nargs="+", metavar="TEXT")
    parser.add_argument("--chat", action="store_true", help="send each text as a user's message")
    parser.add_argument("--top", type=int, default=5, metavar="N", help="tokens that rose, and that fell")
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each text")
    options.add_model_options(parser)
    options.add_dials(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    model = options.load(args)
    for number, text in enumerate(args.texts):
        prompt = [{"role": "user", "content": text}] if args.chat else text
        explanation = model.explain(prompt, top=args.top, **options.dials(args))
        print(explanation.to_json() if args.json else "\n" * bool(number) + printable(str(explanation)))
