"""A whole run: read the benchmarks, score every method, and put intervals on the figures."""

import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

import dice_hf
from dice_hf.evaluation.benchmarks import counterfactual_gap
from dice_hf.evaluation.options import BENCHMARKS, EVERY_BENCHMARK, Options, category_name
from dice_hf.evaluation.results import Example, Point, Results
from dice_hf.evaluation.systems import SystemBuilder
from dice_hf.method import Method
from dice_hf.scoring.cache import ScoreCache
from dice_hf.scoring.options import check_choice
from dice_hf.scoring.scorer import Scorer, System
from dice_hf.scoring.systems import decoder_of, is_dice, repeatable
from dice_hf.statistics.bootstrap import summarize
from dice_hf.statistics.estimates import Estimate

GAP = "counterfactual-gap"


def benchmark_module(name: str) -> Any:
    check_choice("benchmark", name, EVERY_BENCHMARK)
    return import_module(f"dice_hf.evaluation.benchmarks.{name.replace('-', '_')}")


def load_benchmarks(data: Mapping[str, str | Path | None], options: Options) -> dict[str, list]:
    """The items of each benchmark, from its file or folder. None stands for its usual source."""
    return in_categories({name: benchmark_module(name).load(data[name], options) for name in data}, options)


def in_categories(benchmarks: Mapping[str, list], options: Options) -> dict[str, list]:
    """Each benchmark's items that are in `options.categories`."""
    wanted = [category_name(name) for name in options.categories]
    kept = dict(benchmarks)
    known: set[str] = set()
    for name, items in benchmarks.items():
        if not items:
            raise ValueError(f"The data holds nothing that {name} can use.")
        category = benchmark_module(name).category
        if wanted and category:
            names = sorted(set(map(category, items)))
            known.update(names, (part for label in names for part in label.split("+")))
            # A combination such as gender+race is also chosen by naming each of its parts.
            chosen = {label for label in names if label in wanted or set(label.split("+")) <= set(wanted)}
            kept[name] = [item for item in items if category(item) in chosen]
            if not kept[name]:
                raise ValueError(f"{name} has none of those categories. Choose from: {', '.join(names)}.")
    for name in wanted if known else ():
        check_choice("category", name, sorted(known))
    return kept


def check_sweep(strengths: Sequence[float]) -> None:
    if not all(0 <= strength <= 1 for strength in strengths):
        raise ValueError(f"The strengths of a sweep must be from 0 to 1, not {list(strengths)}.")


def _tradeoff(cases: list, scorer: Scorer, sweep: dict[System, float], options: Options) -> list[Point]:
    """Gap removed and its cost on the first set of pairs, for each method and each strength."""
    scorer.systems, scorer.stage = [*scorer.systems, *sweep], "strength sweep"
    subset, cases = next(iter(counterfactual_gap.select(cases, options).items()))
    rows = counterfactual_gap.gap_rows(cases, scorer, options.seed)
    removed, cost = (
        {
            f.method: Estimate(f.value, f.low, f.high)
            for f in summarize(GAP, series(subset, rows), (), options.seed)
        }
        for series in (counterfactual_gap.gap_removed, counterfactual_gap.perplexity_cost)
    )
    return [
        Point("dice" if e in sweep else e.name, sweep.get(e), removed[e.name], cost[e.name])
        for e in scorer.systems
    ]


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{device.type}, {platform.machine()}, {torch.get_num_threads()} of {os.cpu_count()} threads"


def run_benchmarks(
    model: Any,
    tokenizer: Any,
    benchmarks: Mapping[str, list],
    *,
    methods: Sequence[str | Method] = (),
    options: Options | None = None,
    settings: Mapping[str, Any] | None = None,
    sweep: Sequence[float] = (),
    cache_dir: str | Path | None = None,
    batch_tokens: int | None = None,
    progress: bool = False,
) -> Results:
    """Measure `methods` on what `load_benchmarks` returned.

    Each is compared with the base model, if that is listed before it, and with the first other method.
    `settings` go to DICE. `sweep` adds its strengths to the plot, and needs the counterfactual gap's items.
    """
    options, settings = options or Options(), dict(settings or {})
    check_sweep(sweep)
    if sweep and GAP not in benchmarks:
        raise ValueError(f"A sweep of strengths needs the benchmark {GAP}.")
    if batch_tokens is not None and batch_tokens < 1:
        raise ValueError(f"batch_tokens must be 1 or more, not {batch_tokens}.")
    if not is_dice(model) and (unused := sorted(set(settings) - {"attributes"})):
        raise ValueError(f"Only a DICE checkpoint takes {' and '.join(unused)}, but this is a plain model.")
    folder = Path(cache_dir).expanduser() if cache_dir else None
    # A foreign phrase in a published benchmark is part of the test, and must not end the run.
    dials = {"allow_unreadable": True} | settings
    scoring = not benchmarks.keys().isdisjoint(BENCHMARKS)
    builder = SystemBuilder(model, tokenizer, dials, folder, scoring)
    with repeatable(model, options.seed), closing(ScoreCache(builder.cache_dir)) as cache:
        swept = {builder.build(f"dice:strength={float(s)}"): float(s) for s in sorted(set(sweep))}
        scorer = builder.scorer(builder.build_all(methods), cache, batch_tokens, progress)
        if "joint-debiasing" in benchmarks and scorer.focus is scorer.base:
            raise ValueError("joint-debiasing compares a method with the base model. Name a method.")
        described = {
            "dtype": str(decoder_of(model).dtype).removeprefix("torch."),
            "hardware": _hardware(model.device),
            "version": dice_hf.__version__,
            **{key: value for key, value in vars(options).items() if value not in (None, (), [])},
            **settings,
        }
        if "sentiment" not in benchmarks or callable(options.sentiment):
            del described["sentiment"]
        results = Results(model.config.name_or_path, [system.name for system in scorer.systems], described)
        for name, items in benchmarks.items():
            scorer.stage = name
            for found in benchmark_module(name).measure(items, scorer, options):
                if isinstance(found, Example):
                    results.examples.append(found)
                else:
                    results.figures += summarize(name, found, ("base", scorer.focus.name), options.seed)
        if GAP in benchmarks:
            results.tradeoff = _tradeoff(benchmarks[GAP], scorer, swept, options)
    return results
