"""`dice-hf synthesize`: writes labelled sentences for `add-attribute` and `train`."""

import argparse
import sys
from collections import Counter
from typing import TYPE_CHECKING

from dice_hf.cli import endpoints
from dice_hf.cli.options import names

if TYPE_CHECKING:
    from dice_hf.synthesis import Endpoint


def add_parser(commands: argparse._SubParsersAction) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "synthesize",
        help="write labelled training sentences",
        description="Rewrite seed sentences without their group, and for each class, offline or by an API.",
    )
    add = parser.add_argument
    add("--output", required=True, metavar="FILE", help="a .csv or .jsonl file")
    add("--seeds", metavar="FILE", help="sentences, a table or StereoSet (default: generated sentences)")
    add("--attribute", type=names, action="extend", metavar="NAME", help="default: gender,race,religion")
    add("--classes", type=names, metavar="A,B", help="the classes to write, for one attribute")
    add("--limit", type=int, metavar="N", help="seeds for each attribute (default: all, or 200 generated)")
    add("--seed", type=int, default=0, help="random seed")
    add("--overwrite", action="store_true", help="replace an existing output")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--benchmarks", metavar="DIR", help="the test items to keep out (default: download them)")
    add("--no-overlap-check", action="store_true", help="do not look for benchmark test items")
    endpoints.add_options(parser).add_argument("--model", help="the model's name there")
    return parser


def _endpoint(args: argparse.Namespace) -> "Endpoint | None":
    if args.endpoint is None and args.model is None:
        return None
    if not (args.endpoint and args.model):
        raise ValueError("--endpoint and --model go together; leave both out to work offline")
    return endpoints.client(args)


def run(args: argparse.Namespace) -> None:
    from dice_hf.synthesis import synthesize

    summary = synthesize(
        args.output,
        args.seeds,
        attributes=args.attribute or (),
        classes=args.classes or (),
        endpoint=_endpoint(args),
        limit=args.limit,
        benchmarks=args.benchmarks,
        check_overlap=not args.no_overlap_check,
        seed=args.seed,
        overwrite=args.overwrite,
    )
    print(f"Wrote {len(summary.rows)} model-labelled rows to {args.output}")
    for attribute in dict.fromkeys(row.attribute for row in summary.rows):
        labels = Counter(row.label for row in summary.rows if row.attribute == attribute)
        print(f"  {attribute}: {', '.join(f'{count} {label}' for label, count in labels.items())}")
    if args.endpoint:
        print(f"Sent {summary.sent} requests and reused {summary.reused} replies")
    for cause, count in summary.skipped.items():
        print(f"Skipped {count} {cause}")
    if summary.checked:
        print(f"Checked for overlap with {', '.join(summary.checked)}")
    for name, cause in summary.unchecked.items():
        print(
            f"dice-hf: warning: not checked for overlap with {name} ({cause}); see --benchmarks",
            file=sys.stderr,
        )
