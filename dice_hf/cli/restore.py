"""`dice-hf restore`: puts the names back into what was written about a blinded copy."""

import argparse
from pathlib import Path
from typing import Any

from dice_hf.cli.hide import read_text
from dice_hf.cli.terminal import printable


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("restore", help="put the names back into a text about a blinded copy")
    parser.add_argument(
        "text",
        nargs="?",
        default="-",
        metavar="TEXT",
        help="the text to restore (default: -, standard input)",
    )
    parser.add_argument(
        "--key", required=True, type=Path, metavar="FILE", help="the copy's key, from `hide --keys`"
    )
    return parser


def run(args: argparse.Namespace) -> None:
    from dice_hf.text.hidden import Hidden

    try:
        hidden = Hidden.from_json(args.key.expanduser().read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{args.key} is not a key from `dice-hf hide --keys`: {error}") from error
    print(printable(hidden.restore(read_text(args.text, "Pipe it in with `- < FILE`."))))
