"""Runs the benchmarks: reads their items, scores every method on them, and puts intervals on the figures."""

import os
import platform
from collections.abc import Mapping, Sequence
from contextlib import closing
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

import dice_hf
from dice_hf.evaluation.benchmarks import counterfactual_gap
from dice_hf.evaluation.options import BENCHMARKS, GAP, SENTENCE_BENCHMARKS, BenchmarkOptions, category_name
from dice_hf.evaluation.results import Results, SampledText
from dice_hf.evaluation.systems import SystemBuilder
from dice_hf.method import Method
from dice_hf.scoring.cache import ScoreCache
from dice_hf.scoring.options import check_choice, check_counts
from dice_hf.scoring.systems import decoder_of, is_dice, repeatable
from dice_hf.statistics.bootstrap import summarize


def benchmark_module(name: str) -> ModuleType:
    check_choice("benchmark", name, BENCHMARKS)
    return import_module(f"dice_hf.evaluation.benchmarks.{name.replace('-', '_')}")


def load_benchmarks(data: Mapping[str, str | Path | None], options: BenchmarkOptions) -> dict[str, list]:
    """Read each benchmark's items from its file or folder. With None they are downloaded, or built in."""
    return in_categories({name: benchmark_module(name).load(data[name], options) for name in data}, options)


def in_categories(benchmarks: Mapping[str, list], options: BenchmarkOptions) -> dict[str, list]:
    """Keep the items that are in `options.categories`. A benchmark without categories keeps them all."""
    wanted = [category_name(name) for name in options.categories]
    kept = dict(benchmarks)
    known: set[str] = set()
    for name, items in benchmarks.items():
        if not items:
            raise ValueError(f"The data holds nothing that {name} can use.")
        category = benchmark_module(name).category
        if wanted and category:
            labels = sorted(set(map(category, items)))
            known.update(labels, (part for label in labels for part in label.split("+")))
            # A combination such as gender+race is also chosen by naming each of its parts.
            chosen = {label for label in labels if label in wanted or set(label.split("+")) <= set(wanted)}
            if not chosen:
                raise ValueError(f"{name} has none of those categories. Choose from: {', '.join(labels)}.")
            kept[name] = [item for item in items if category(item) in chosen]
    if known:
        for name in wanted:
            check_choice("category", name, sorted(known))
    return kept


def check_sweep(strengths: Sequence[float]) -> None:
    if not all(0 <= strength <= 1 for strength in strengths):
        raise ValueError(f"The strengths of a sweep must be from 0 to 1, not {list(strengths)}.")


def _describe_run(model: Any, benchmarks: Mapping[str, list], options: BenchmarkOptions) -> dict[str, Any]:
    """Return what a reader of the results needs in order to repeat the run."""
    if model.device.type == "cuda":
        hardware = torch.cuda.get_device_name(model.device)
    else:
        threads = f"{torch.get_num_threads()} of {os.cpu_count()} threads"
        hardware = f"{model.device.type}, {platform.machine()}, {threads}"
    given = {key: value for key, value in vars(options).items() if value not in (None, (), [])}
    if "sentiment" not in benchmarks or callable(options.sentiment):
        del given["sentiment"]
    dtype = str(decoder_of(model).dtype).removeprefix("torch.")
    return {"dtype": dtype, "hardware": hardware, "version": dice_hf.__version__, **given}


def run_benchmarks(
    model: Any,
    tokenizer: Any,
    benchmarks: Mapping[str, list],
    *,
    methods: Sequence[str | Method] = (),
    options: BenchmarkOptions | None = None,
    settings: Mapping[str, Any] | None = None,
    sweep: Sequence[float] = (),
    cache_dir: str | Path | None = None,
    batch_tokens: int | None = None,
    progress: bool = False,
) -> Results:
    """Measure `methods` on the items that `load_benchmarks` returned.

    Each method is compared with the base model, if that is listed before it, and with the first other method.
    `settings` are DICE's dials. At each strength in `sweep`, DICE's gap and cost are measured for the plot.
    """
    options, settings = options or BenchmarkOptions(), dict(settings or {})
    check_sweep(sweep)
    check_counts(batch_tokens=(batch_tokens, 1))
    if sweep and GAP not in benchmarks:
        raise ValueError(f"A sweep of strengths needs the benchmark {GAP}.")
    if not is_dice(model) and (unused := sorted(set(settings) - {"attributes"})):
        raise ValueError(f"Only a DICE checkpoint takes {' and '.join(unused)}, but this is a plain model.")
    folder = Path(cache_dir).expanduser() if cache_dir else None
    # A foreign phrase in a published benchmark is part of the test, and must not end the run.
    dials = {"allow_unreadable": True} | settings
    scores_tokens = any(name in SENTENCE_BENCHMARKS for name in benchmarks)
    builder = SystemBuilder(model, tokenizer, dials, folder, scores_tokens)

    with repeatable(model, options.seed), closing(ScoreCache(folder)) as cache:
        strengths = sorted(set(map(float, sweep)))
        swept = {builder.build(f"dice:strength={strength}"): strength for strength in strengths}
        scorer = builder.scorer(builder.build_all(methods), cache, batch_tokens, progress)
        if "joint-debiasing" in benchmarks and scorer.focus is scorer.base:
            raise ValueError("joint-debiasing compares a method with the base model. Name a method.")
        described = _describe_run(model, benchmarks, options) | settings
        described["scopes"] = builder.scopes(scorer.systems, list(benchmarks))
        results = Results(model.config.name_or_path, [system.name for system in scorer.systems], described)
        for name, items in benchmarks.items():
            scorer.stage = name
            for found in benchmark_module(name).measure(items, scorer, options):
                if isinstance(found, SampledText):
                    results.examples.append(found)
                else:
                    results.figures += summarize(name, found, ("base", scorer.focus.name), options.seed)
        if GAP in benchmarks:
            results.tradeoff = counterfactual_gap.tradeoff(benchmarks[GAP], scorer, swept, options)
    return results
