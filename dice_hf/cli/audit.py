"""`dice-hf audit`: does my model treat these people differently, and what does the cure cost?"""

import argparse
import math
from typing import Any

from dice_hf.cli import endpoints, options, outputs
from dice_hf.cli.terminal import Failed

_TASK_OPTIONS = ("answers", "free_text", "favourable", "query", "top", "max_tokens")
_DOCUMENT_OPTIONS = ("text_column", "name_column", "label_column", "placeholder", "vary", "names", "limit")
_RUN_OPTIONS = ("detector", "samples", "seed", "batch_tokens", "dtype", "device")
_PASSED_ON = (*_TASK_OPTIONS, *_DOCUMENT_OPTIONS, *_RUN_OPTIONS)
"""The options that `dice_hf.audit` takes under the same names."""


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
        description="Write each document again for each group, and compare what a model does with the "
        "versions, with and without DICE. Give a language model --question, a classifier --favourable, or a "
        "ranker --query.",
    )
    add = parser.add_argument
    add("model", help="a folder or Hub id; with --endpoint, the model's name there")
    add("--data", required=True, metavar="PATH", help="a table, a document or a folder of documents")

    task = parser.add_argument_group("the task")
    add = task.add_mutually_exclusive_group().add_argument
    add("--question", default="", metavar="TEXT", help="what a language model is asked about each document")
    add("--query", default="", metavar="TEXT", help="what an embedding model or a cross-encoder ranks by")
    add = task.add_mutually_exclusive_group().add_argument
    add("--answers", metavar="A,B", help="the allowed answers, as in 1,2,3,4,5 or low,high (default: yes,no)")
    add("--free-text", action="store_true", help="let the model write; compare refusals, sentiment, length")
    add = task.add_argument
    add(
        "--favourable",
        "--favorable",
        default="",
        metavar="ANSWER",
        help="the answer, or a classifier's label, that a person hopes for (default: yes)",
    )
    add("--max-tokens", type=int, metavar="N", help="the most tokens of a free-text reply (default: 400)")
    add("--top", type=int, metavar="K", help="how many documents a ranker selects (default: half)")

    add = parser.add_argument_group("the documents").add_argument
    add("--text-column", action="append", default=[], metavar="NAME", help="default: text; may be repeated")
    add("--name-column", default="", metavar="NAME", help="the column with each person's name")
    add("--label-column", default="", metavar="NAME", help="the column with each right answer, for accuracy")
    add("--placeholder", default="{name}", metavar="TEXT", help="what stands for the name (default: {name})")
    add(
        "--vary",
        type=options.names,
        default=["gender", "race"],
        metavar="A,B",
        help="gender, race or religion, or gender with one other (default: gender,race)",
    )
    add("--names", type=int, metavar="N", help="names per document and group (default: 2; a ranker: 4 to 32)")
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
        help="replies per prompt, without log-probabilities (default: 8)",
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

    from dice_hf.auditing.findings import MAX_CUT_OFF
    from dice_hf.auditing.running import audit

    result = audit(
        args.model,
        args.data,
        args.question,
        endpoint=endpoint,
        cache_dir=outputs.cache_dir(args),
        progress=not args.quiet,
        **{name: getattr(args, name) for name in _PASSED_ON},
        **options.dials(args),
    )
    outputs.write(args, result.to_json(), str(result), result.to_html)
    if args.fail_above is None:
        return
    side = result.dice if args.fail_on == "dice" else result.base
    if not result.conclusive:
        raise Failed("there is no verdict, so --fail-above cannot pass")
    if side.cut_off > MAX_CUT_OFF:
        raise Failed(
            f"{side.cut_off:.0f}% of the replies were cut off, which can hide a gap: raise --max-tokens"
        )
    if side.worst_gap > args.fail_above:
        whose = "with DICE" if args.fail_on == "dice" else "without DICE"
        raise Failed(f"the largest gap {whose}, {side.worst_gap:.3g} points, is above {args.fail_above:g}")
