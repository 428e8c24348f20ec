"""`dice-hf evaluate`: measures DICE and other methods on published benchmarks."""

import argparse
import os
from typing import Any

from dice_hf.baselines import BASELINES, FILTERS, PEERS
from dice_hf.cli import outputs
from dice_hf.cli.options import names as split_names
from dice_hf.evaluation.options import (
    BENCHMARKS,
    DOCUMENT_BENCHMARKS,
    GAP,
    GAP_SETS,
    PROTOCOLS,
    SENTENCE_BENCHMARKS,
    BenchmarkOptions,
)
from dice_hf.scoring.options import SENTIMENT_MODEL, check_choice

BUILT_IN = ("joint-debiasing", "blind-spots", "proxies")
"""The benchmarks that read no file."""
SUITES = {"all": SENTENCE_BENCHMARKS, "documents": DOCUMENT_BENCHMARKS}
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
    add_list(
        what,
        "--benchmark",
        help=f"{', '.join(SENTENCE_BENCHMARKS)}, or all for these; {', '.join(DOCUMENT_BENCHMARKS)}, "
        f"or documents for these (default: {GAP})",
    )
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
    what.add_argument("--judge", metavar="ID", help="the model that judges fluency in joint-debiasing")
    what.add_argument("--sentiment-model", default=SENTIMENT_MODEL, metavar="ID", help="default: %(default)s")
    what.add_argument("--seed", type=int, default=0, help="for --limit, sampling and the bootstrap")

    who = parser.add_argument_group("methods")
    who.add_argument(
        "--method",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME[:KEY=VALUE,...]",
        help=f"dice, {', '.join([*BASELINES, *FILTERS])}, all, or peers for {', '.join(PEERS)}; the base "
        "model is always included (default: the model, and on documents DICE)",
    )
    add_list(who, "--attributes", help="what DICE and the baselines remove")
    who.add_argument("--strength", type=float, help="DICE's strength")
    who.add_argument("--scope", choices=["text", "words", "sentence"], help="DICE's scope")
    who.add_argument("--sampler", choices=["ode", "sde", "langevin"], help="DICE's sampler")
    who.add_argument(
        "--sweep",
        nargs="*",
        type=float,
        metavar="STRENGTH",
        help="also measure the gap at these strengths, for the plot (default: 0 0.25 0.5 0.75 1)",
    )

    outputs.add_options(parser)
    return parser


def _flat(lists: list[list[str]] | None) -> list[str]:
    return list(dict.fromkeys(name for names in lists or [] for name in names))


def _sources(benchmarks: list[str], data: list[str]) -> dict[str, str | None]:
    """Return each benchmark's file or folder, from the values of `--data`."""
    named, plain = {}, []
    for entry in data:
        name, _, path = entry.partition("=")
        if name in BENCHMARKS and path:
            check_choice("benchmark in --data", name, benchmarks)
            named[name] = os.path.expanduser(path)
        else:
            plain.append(os.path.expanduser(entry))
    readers = [name for name in benchmarks if name not in BUILT_IN]
    if (plain and not readers) or set(named) - set(readers):
        raise ValueError(f"{', '.join(BUILT_IN)} use built-in prompts. Leave out their --data.")
    if len(plain) > 1 or (plain and os.path.isfile(plain[0]) and len(set(readers) - set(named)) > 1):
        raise ValueError(
            "Say which benchmark each file is for, as in --data stereoset=FILE, or pass a folder."
        )
    return {name: named.get(name, plain[0] if plain else None) for name in benchmarks}


def _wants_dice(methods: list[str], on_documents: bool) -> bool:
    """Whether a plain model gets the bundled detector. On documents it does unless only others are named."""
    if any(spec.partition(":")[0] == "dice" for spec in methods):
        return True
    return on_documents and (not methods or "all" in methods or "peers" in methods)


def _expanded(methods: list[str], has_dice: bool, on_documents: bool) -> list[str]:
    """Return the methods to run: the base model, and then those named, with "all" and "peers" spelled out."""
    dice = ["dice"] if has_dice else []
    suites = {"all": [*dice, *BASELINES, *(FILTERS if on_documents else ())], "peers": [*dice, *PEERS]}
    named = [name for spec in methods for name in suites.get(spec, [spec])]
    return list(dict.fromkeys(["base", *(named or dice)]))


def run(args: argparse.Namespace) -> None:
    sweep = STRENGTHS if args.sweep == [] else args.sweep or []
    names = _flat([list(SUITES.get(name, [name])) for name in _flat(args.benchmark)]) or [GAP]
    if (sweep or args.sets) and GAP not in names:
        names.append(GAP)
    for name in names:
        check_choice("benchmark", name, [*BENCHMARKS, *SUITES])
    sources = _sources(names, args.data)
    outputs.check(args, sources.values())
    options = BenchmarkOptions(
        limit=args.limit,
        categories=_flat(args.categories),
        seed=args.seed,
        protocol=args.protocol,
        sets=_flat(args.sets),
        tokens=args.tokens,
        sentiment=args.sentiment_model,
        judge=args.judge,
    )
    settings = {key: getattr(args, key) for key in ("strength", "scope", "sampler")}
    settings["attributes"] = sorted(_flat(args.attributes)) or None

    from dice_hf.evaluation import report, runner, systems, tables
    from dice_hf.loading import attached, load_model
    from dice_hf.scoring.systems import centre_logits, is_dice

    methods = [spec for text in args.method for spec in ([text] if ":" in text else split_names(text))]
    for spec in set(methods) - {"all", "peers"}:
        systems.parse_method(spec)
    runner.check_sweep(sweep)
    benchmarks = runner.load_benchmarks(sources, options)
    model, tokenizer = load_model(args.model, dtype=args.dtype, device=args.device)
    centre_logits(model)
    on_documents = set(names) <= set(DOCUMENT_BENCHMARKS)
    if _wants_dice(methods, on_documents):
        model = attached(model, tokenizer)
    results = runner.run_benchmarks(
        model,
        tokenizer,
        benchmarks,
        methods=_expanded(methods, is_dice(model), on_documents),
        options=options,
        settings={key: value for key, value in settings.items() if value is not None},
        sweep=sweep,
        cache_dir=outputs.cache_dir(args),
        batch_tokens=args.batch_tokens,
        progress=not args.quiet,
    )
    results.model = args.model
    outputs.write(
        args, results.to_json(), tables.format_table(results), lambda: report.render_report(results)
    )
