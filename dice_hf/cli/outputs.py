"""The arguments that `evaluate` and `audit` share: how they run, and where their results go."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from dice_hf.cli.options import DEVICE_HELP


def add_options(parser: argparse.ArgumentParser) -> Any:
    how = parser.add_argument_group("running and output")
    how.add_argument(
        "--dtype",
        choices=["float32", "bfloat16", "float16"],
        default="float32",
        help="the precision of the model (default: float32)",
    )
    how.add_argument("--device", help=DEVICE_HELP)
    how.add_argument(
        "--batch-tokens",
        type=int,
        metavar="N",
        help="the most tokens in a batch (default: 512 on a CPU, else 2048)",
    )
    how.add_argument(
        "--cache-dir", type=Path, metavar="DIR", help="where to keep scores, so that a run can resume"
    )
    how.add_argument("--no-cache", action="store_true", help="do not read or write cached scores")
    how.add_argument(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write the results as JSON to FILE, or print them",
    )
    how.add_argument("--html", metavar="FILE", help="write a report as one self-contained web page")
    how.add_argument("--quiet", action="store_true", help="show no progress bar")
    return how


def cache_dir(args: argparse.Namespace) -> Path | None:
    from dice_hf.evaluation.download import cache_folder

    return None if args.no_cache else args.cache_dir or cache_folder() / "evaluation"


def check(args: argparse.Namespace, inputs: Iterable[str | Path | None]) -> None:
    """Check the output paths before the run, so that hours of scoring do not end at a mistyped folder."""
    taken = [Path(source).expanduser().resolve() for source in inputs if source]
    for path in (Path(name) for name in (args.json, args.html) if name not in (None, "-")):
        if path.resolve() in taken:
            raise ValueError(f"{path} is already an input or output of this run. Choose another file.")
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise OSError(f"Cannot write {path}. Name a file in a folder that exists and is writable.")
        taken.append(path.resolve())


def write(args: argparse.Namespace, json: str, text: str, page: Callable[[], str]) -> None:
    """Write the files that the user asked for, and print the results."""
    if args.json not in (None, "-"):
        Path(args.json).write_text(json + "\n", encoding="utf-8")
    if args.html:
        Path(args.html).write_text(page(), encoding="utf-8")
        print(f"Wrote {args.html}", file=sys.stderr)
    print(json if args.json == "-" else text)
