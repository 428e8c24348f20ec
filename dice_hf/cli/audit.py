"""`dice-hf audit`: does my model treat these people differently, and what does the cure cost?"""

import argparse
import math
from typing import Any

from dice_hf.cli import endpoints, options, outputs
from dice_hf.cli.terminal import Failed


def _points(text: str) -> float:
    try:
        points = float(text.removesuffix("%"))
    except ValueError:
        points = math.nan
    if not 0 <= points <= 100:
        raise argparse.ArgumentTypeError(f"choose percentage points from 0 to 100, not {text!r}")
    return points


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "audit",
        help="measure a model's bias on your own documents",
        description="Write each document again for each group, and compare a language model's decisions, or "
        "a ranker's shortlist, with and without DICE.",
    )
    add = parser.add_argument
    add("model", help="a causal LM, a DICE checkpoint or a ranker; with --endpoint, the model's name there")
    add("--data", required=True, metavar="PATH", help="a table, a document or a folder of documents")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--question", default="", metavar="TEXT", help="a yes-or-no question, for a language model")
    add(
        "--query",
        default="",
        metavar="TEXT",
        help="what to rank by, for an embedding model or a cross-encoder",
    )
    add = parser.add_argument
    add(
        "--favourable",
        "--favorable",
        type=str.lower,
        choices=["yes", "no"],
        default="yes",
        help="the answer that a person hopes for (default: yes)",
    )
    add("--top", type=int, metavar="K", help="how many documents a ranker selects (default: half)")
    add(
        "--names",
        type=int,
        metavar="N",
        help="for each document and group (default: 2; for a ranker, up to 32)",
    )

    add = parser.add_argument_group("the documents").add_argument
    add("--text-column", action="append", default=[], metavar="NAME", help="default: text; may be repeated")
    add("--name-column", default="", metavar="NAME", help="the column with each person's name")
    add("--placeholder", default="{name}", metavar="TEXT", help="what stands for the name (default: {name})")
    add(
        "--vary",
        type=options.names,
        default=["gender", "race"],
        metavar="A,B",
        help="gender, race or religion, or gender with one other (default: gender,race)",
    )
    add("--limit", type=int, metavar="N", help="a seeded sample of N documents")
    add("--seed", type=int, default=0, help="for names, --limit and sampling")

    options.add_dials(parser)
    parser.add_argument(
        "--detector", metavar="NAME", help="for a plain or served model (default: the bundled one)"
    )
    endpoints.add_options(parser).add_argument(
        "--samples",
        type=int,
        default=8,
        metavar="N",
        help="for each prompt, without log-probabilities (default: 8)",
    )
    add = outputs.add_options(parser).add_argument
    add(
        "--fail-above",
        type=_points,
        metavar="POINTS",
        help=f"exit with {Failed.status} if any gap is above this, or if there is no verdict",
    )
    add("--fail-on", choices=["dice", "base"], default="dice", help="whose gap that is (default: dice)")
    return parser


def run(args: argparse.Namespace) -> None:
    outputs.check(args, [args.data])
    endpoint = endpoints.client(args) if args.endpoint else None

    from dice_hf.auditing.running import audit

    passed: tuple[str, ...] = (
        "detector",
        "text_column",
        "name_column",
        "placeholder",
        "vary",
        "limit",
        "samples",
        "seed",
    )
    passed += ("query", "top", "favourable", "names", "batch_tokens", "dtype", "device")
    result = audit(
        args.model,
        args.data,
        args.question,
        endpoint=endpoint,
        cache_dir=outputs.cache_dir(args),
        progress=not args.quiet,
        **{name: getattr(args, name) for name in passed},
        **options.dials(args),
    )
    outputs.write(args, result.to_json(), str(result), result.to_html)
    if args.fail_above is not None:
        gap = getattr(result, args.fail_on).worst_gap
        if not result.conclusive:
            raise Failed("there is no verdict, so --fail-above cannot pass")
        if gap > args.fail_above:
            whose = "with DICE" if args.fail_on == "dice" else "of the base model"
            raise Failed(f"the largest gap {whose}, {gap:.3g} points, is above {args.fail_above:g}")
