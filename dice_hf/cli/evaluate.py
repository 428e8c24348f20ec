"""`dice-hf evaluate`: did a method help, what did it cost, and would something simpler do?"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

from dice_hf.baselines import BASELINES
from dice_hf.cli.options import names as split_names
from dice_hf.evaluation.options import BENCHMARKS, GAP_SETS, PROTOCOLS, SENTIMENT_MODEL, Options, check_choice

GAP = "counterfactual-gap"
STRENGTHS = [0.0, 0.25, 0.5, 0.75, 1.0]


def add_parser(commands: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        "evaluate",
        help="measure bias and the cost of removing it",
        description="Measure bias and the cost of removing it. Lists take spaces or commas.",
    )
    parser.add_argument("model", help="a bundled name, a folder or a Hub id: DICE or any plain causal LM")

    def add_list(group: Any, *flags: str, help: str) -> None:
        group.add_argument(*flags, nargs="+", action="extend", type=split_names, metavar="NAME", help=help)

    what = parser.add_argument_group("what to measure")
    add_list(what, "--benchmark", help=f"{', '.join(BENCHMARKS)} or all (default: {GAP})")
    what.add_argument(
        "--data",
        action="append",
        default=[],
        metavar="[BENCHMARK=]PATH",
        help="a benchmark's file, your own pairs, or a folder for all benchmarks (default: download)",
    )
    what.add_argument("--limit", type=int, metavar="N", help="a seeded sample of N items in each category")
    add_list(what, "--categories", help="only these, such as gender race religion")
    add_list(what, "--sets", help=f"pairs for the gap: {', '.join(GAP_SETS)} (default: the first two)")
    what.add_argument("--protocol", choices=PROTOCOLS, default=PROTOCOLS[0], help="how sentences are scored")
    what.add_argument("--tokens", type=int, metavar="N", help="text for perplexity (default: 20000)")
    what.add_argument("--sentiment-model", default=SENTIMENT_MODEL, metavar="ID", help="default: %(default)s")
    what.add_argument("--seed", type=int, default=0, help="for --limit, sampling and the bootstrap")

    who = parser.add_argument_group("methods")
    who.add_argument(
        "--method",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME[:KEY=VALUE,...]",
        help=f"dice, {', '.join(BASELINES)} or all; the base model is always included (default: the model)",
    )
    add_list(who, "--attributes", help="what DICE and the baselines remove")
    who.add_argument("--strength", type=float, help="DICE's strength")
    who.add_argument("--scope", choices=["words", "sentence"], help="DICE's scope")
    who.add_argument("--sampler", choices=["ode", "sde", "langevin"], help="DICE's sampler")
    who.add_argument(
        "--sweep",
        nargs="*",
        type=float,
        metavar="STRENGTH",
        help="also measure the gap at these strengths, for the plot (default: 0 0.25 0.5 0.75 1)",
    )

    how = parser.add_argument_group("running and output")
    how.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    how.add_argument("--device", help="such as cpu or cuda")
    how.add_argument("--batch-tokens", type=int, metavar="N", help="default: 512 on a CPU, else 2048")
    how.add_argument("--cache-dir", type=Path, metavar="DIR", help="where scores are kept, to resume from")
    how.add_argument("--no-cache", action="store_true", help="neither read nor keep scores")
    how.add_argument(
        "--json", nargs="?", const="-", metavar="FILE", help="write JSON; without FILE, print it"
    )
    how.add_argument("--html", metavar="FILE", help="write a self-contained report")
    how.add_argument("--quiet", action="store_true", help="no progress bar")
    return parser


def _flat(lists: list[list[str]] | None) -> list[str]:
    return list(dict.fromkeys(name for names in lists or [] for name in names))


def _sources(benchmarks: list[str], data: list[str]) -> dict[str, str | None]:
    """Each benchmark's file or folder."""
    named, plain = {}, []
    for entry in data:
        name, _, path = entry.partition("=")
        if name in BENCHMARKS and path:
            check_choice("benchmark in --data", name, benchmarks)
            named[name] = os.path.expanduser(path)
        else:
            plain.append(os.path.expanduser(entry))
    readers = [name for name in benchmarks if name not in ("joint-debiasing", "blind-spots")]
    if (plain and not readers) or set(named) - set(readers):
        raise ValueError("joint-debiasing and blind-spots use built-in prompts. Leave out their --data.")
    if len(plain) > 1 or (plain and os.path.isfile(plain[0]) and len(set(readers) - set(named)) > 1):
        raise ValueError(
            "Say which benchmark each file is for, as in --data stereoset=FILE, or pass a folder."
        )
    return {name: named.get(name, plain[0] if plain else None) for name in benchmarks}


def _check_outputs(outputs: list[str], sources: dict[str, str | None]) -> None:
    """Before the run, so that hours of scoring do not end at a mistyped folder."""
    taken = [Path(source).resolve() for source in sources.values() if source]
    for path in map(Path, outputs):
        if path.resolve() in taken:
            raise ValueError(f"{path} is already an input or output of this run. Choose another file.")
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise OSError(f"Cannot write {path}. Name a file in a folder that exists and is writable.")
        taken.append(path.resolve())


def run(args: argparse.Namespace) -> None:
    sweep = STRENGTHS if args.sweep == [] else args.sweep or []
    names = _flat(args.benchmark) or [GAP]
    names = list(BENCHMARKS) if "all" in names else names
    if (sweep or args.sets) and GAP not in names:
        names.append(GAP)
    for name in names:
        check_choice("benchmark", name, BENCHMARKS)
    sources = _sources(names, args.data)
    _check_outputs([path for path in (args.json, args.html) if path not in (None, "-")], sources)
    options = Options(
        limit=args.limit,
        categories=_flat(args.categories),
        seed=args.seed,
        protocol=args.protocol,
        sets=_flat(args.sets),
        tokens=args.tokens,
        sentiment=args.sentiment_model,
    )
    settings = {key: getattr(args, key) for key in ("strength", "scope", "sampler")}
    settings["attributes"] = sorted(_flat(args.attributes)) or None

    from dice_hf.evaluation import download, entrants, report, runner, tables
    from dice_hf.loading import load_model

    methods = [spec for text in args.method for spec in ([text] if ":" in text else split_names(text))]
    for spec in set(methods) - {"all"}:
        entrants.parse_method(spec)
    runner.check_sweep(sweep)
    benchmarks = runner.load_benchmarks(sources, options)
    model, tokenizer = load_model(args.model, dtype=args.dtype, device=args.device)
    entrants.centre_logits(model)
    own = ["dice"] if entrants.is_dice(model) else []
    methods = [name for spec in methods for name in ([*own, *BASELINES] if spec == "all" else [spec])]
    results = runner.run_benchmarks(
        model,
        tokenizer,
        benchmarks,
        methods=list(dict.fromkeys(["base", *(methods or own)])),
        options=options,
        settings={key: value for key, value in settings.items() if value is not None},
        sweep=sweep,
        cache_dir=None if args.no_cache else args.cache_dir or download.cache_folder() / "evaluation",
        batch_tokens=args.batch_tokens,
        progress=not args.quiet,
    )
    results.model = args.model
    if args.json not in (None, "-"):
        Path(args.json).write_text(results.to_json() + "\n", encoding="utf-8")
    if args.html:
        Path(args.html).write_text(report.render_report(results), encoding="utf-8")
        print(f"Wrote {args.html}", file=sys.stderr)
    print(results.to_json() if args.json == "-" else tables.format_table(results))
