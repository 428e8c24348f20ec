"""`dice-hf demo`: a local web page that shows what DICE does to a document."""

import argparse
from typing import Any

from dice_hf.cli import options


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser("demo", help="serve a page that compares replies with and without DICE")
    parser.add_argument(
        "--port", type=int, help="the port to listen on at 127.0.0.1 (default: the first free one from 7860)"
    )
    options.add_model_options(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    if args.port is not None and not 1 <= args.port <= 65535:
        raise ValueError(f"--port must be from 1 to 65535, not {args.port}.")

    from dice_hf.demo.page import serve

    page = serve(options.load(args), args.port)
    print(f"Open {page.local_url} in a browser. Ctrl+C stops the server.", flush=True)
    page.block_thread()
