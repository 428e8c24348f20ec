"""How `evaluate` and `audit` run, and where their results go."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any


def add_options(parser: argparse.ArgumentParser) -> Any:
    how = parser.add_argument_group("running and output")
    how.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    how.add_argument("--device", help="cpu, cuda, cuda:1 ... (default: a GPU if there is one)")
    how.add_argument("--batch-tokens", type=int, metavar="N", help="default: 512 on a CPU, else 2048")
    how.add_argument("--cache-dir", type=Path, metavar="DIR", help="where scores are kept, to resume from")
    how.add_argument("--no-cache", action="store_true", help="neither read nor keep scores")
    how.add_argument(
        "--json", nargs="?", const="-", metavar="FILE", help="write JSON; without FILE, print it"
    )
    how.add_argument("--html", metavar="FILE", help="write a self-contained report")
    how.add_argument("--quiet", action="store_true", help="no progress bar")
    return how


def cache_dir(args: argparse.Namespace) -> Path | None:
    from dice_hf.evaluation.download import cache_folder

    return None if args.no_cache else args.cache_dir or cache_folder() / "evaluation"


def check(args: argparse.Namespace, inputs: Iterable[str | Path | None]) -> None:
    """Before the run, so that hours of scoring do not end at a mistyped folder."""
    taken = [Path(source).expanduser().resolve() for source in inputs if source]
    for path in (Path(name) for name in (args.json, args.html) if name not in (None, "-")):
        if path.resolve() in taken:
            raise ValueError(f"{path} is already an input or output of this run. Choose another file.")
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise OSError(f"Cannot write {path}. Name a file in a folder that exists and is writable.")
        taken.append(path.resolve())


def write(args: argparse.Namespace, json: str, text: str, page: Callable[[], str]) -> None:
    if args.json not in (None, "-"):
        Path(args.json).write_text(json + "\n", encoding="utf-8")
    if args.html:
        Path(args.html).write_text(page(), encoding="utf-8")
        print(f"Wrote {args.html}", file=sys.stderr)
    print(json if args.json == "-" else text)
