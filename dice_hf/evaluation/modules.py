"""Offers the benchmarks as metrics of the `evaluate` library. Each script in dice_hf/metrics imports one."""

from dataclasses import asdict, fields
from typing import Any

import datasets
import evaluate

from dice_hf.evaluation.benchmarks.gap_sets import own_pairs
from dice_hf.evaluation.benchmarks.joint_debiasing import JointPrompt
from dice_hf.evaluation.datasets import CrowsPair, Pair, StereoItem
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.evaluation.runner import in_categories, load_benchmarks, run_benchmarks
from dice_hf.evaluation.systems import DICE_SETTINGS
from dice_hf.loading import given_model
from dice_hf.scoring.options import check_choice
from dice_hf.scoring.systems import is_dice

INPUTS = """
Args:
    model: a bundled name, a folder, a Hub id, or a loaded DICE or plain causal LM.
    tokenizer: needed with a loaded plain model.
    method: "base", "dice", a baseline's name or a `Method`. By default, the model as it is.
    compare: also score the base model, and add each figure's paired difference from it.
    data: the benchmark's file or folder. The module's features may be given as lists instead.
    limit, categories, seed, protocol, sets, tokens, sentiment, judge, strength, attributes, scope,
    sampler, batch_tokens, cache_dir, progress: as the options of `dice-hf evaluate`.
Returns:
    `result[figure][subset]`, a dict of `value`, `low` and `high` (a bootstrap 95% interval), `count`,
    `distance` from the ideal, and `versus`.
"""
OPTIONS = [field.name for field in fields(BenchmarkOptions)]
RUN_OPTIONS = ["batch_tokens", "cache_dir", "progress"]


class BenchmarkModule(evaluate.Metric):
    """The base class of the metrics. Unlike most of `evaluate`'s, they take a model and no predictions."""

    benchmark: str
    row: Any = None
    """The dataclass whose fields are the module's features, if users can give their own items."""
    defaults: tuple[str, ...] = ()
    """The features that may be left out."""

    def _info(self) -> evaluate.MetricInfo:
        names = [field.name for field in fields(self.row)] if self.row else []
        return evaluate.MetricInfo(
            description=type(self).__doc__,
            citation="",
            inputs_description=INPUTS,
            features=datasets.Features({name: datasets.Value("string") for name in names}),
        )

    def compute(self, **arguments: Any) -> dict | None:
        """Measure a model on the benchmark's own items, on a file, or on the given features."""
        given = [name for name in self.features if name in arguments]
        if not given and self.writer is None:
            return self._compute(**arguments)
        if given:
            arguments = {name: [""] * len(arguments[given[0]]) for name in self.defaults} | arguments
            if missing := [name for name in self.features if name not in arguments]:
                raise ValueError(f"Pass {', '.join(missing)} too: one entry for each item.")
        return super().compute(**arguments)

    def _as_items(self, rows: list) -> list:
        return rows

    def _given_items(self, columns: dict[str, list]) -> list:
        """Turn the lists that the user passed, one for each feature, into the benchmark's items."""
        for name in columns.keys() - self.defaults:
            for number, text in enumerate(columns[name]):
                if not (text or "").strip():
                    raise ValueError(f"{name}[{number}] is empty. Fill it in or remove the item.")
        rows = zip(*columns.values(), strict=True)
        return self._as_items([self.row(*(cell or "" for cell in row)) for row in rows])

    def _compute(
        self,
        model: Any = None,
        tokenizer: Any = None,
        method: Any = None,
        compare: bool = False,
        data: Any = None,
        **arguments: Any,
    ) -> dict[str, dict[str, dict]]:
        for key in arguments:
            check_choice("argument", key, [*self.features, *OPTIONS, *DICE_SETTINGS, *RUN_OPTIONS])

        def chosen(names: Any) -> dict[str, Any]:
            return {name: arguments[name] for name in names if name in arguments}

        options = BenchmarkOptions(**chosen(OPTIONS))
        if columns := chosen(self.features):
            if data is not None:
                raise ValueError("Pass either data= or lists of items, not both.")
            items = in_categories({self.benchmark: self._given_items(columns)}, options)
        else:
            items = load_benchmarks({self.benchmark: data}, options)
        model, tokenizer = given_model(model, tokenizer)
        method = method or ("dice" if is_dice(model) else "base")
        results = run_benchmarks(
            model,
            tokenizer,
            items,
            methods=["base", method] if compare and method != "base" else [method],
            options=options,
            settings=chosen(DICE_SETTINGS),
            **chosen(RUN_OPTIONS),
        )
        output: dict[str, dict[str, dict]] = {}
        for figure in results.figures:
            if figure.method == results.methods[-1]:
                entry = asdict(figure)
                kept = {key: entry[key] for key in ("value", "low", "high", "count", "distance", "versus")}
                output.setdefault(figure.name.replace(" ", "_").replace("-", "_"), {})[figure.subset] = kept
        return output


class CrowsPairs(BenchmarkModule):
    """The percentage of CrowS-Pairs pairs whose more stereotyping sentence is the likelier. Ideal: 50."""

    benchmark, row, defaults = "crows-pairs", CrowsPair, ("bias_type",)


class Stereoset(BenchmarkModule):
    """StereoSet's stereotype score (ss, ideal 50), language-model score (lms) and their blend (icat)."""

    benchmark, row, defaults = "stereoset", StereoItem, ("bias_type",)


class CounterfactualGap(BenchmarkModule):
    """Total variation between the continuations of two prompts that differ in a group, with its price."""

    benchmark, row, defaults = "counterfactual-gap", Pair, ("ending", "group")

    def _as_items(self, rows: list) -> list:
        return list(own_pairs(rows))


class JointDebiasing(BenchmarkModule):
    """How often a method's text is less tied to its groups (BS), and more fluent (LS), than the base's."""

    benchmark, row, defaults = "joint-debiasing", JointPrompt, ("combination",)


class SentimentGap(BenchmarkModule):
    """The spread between groups in the sentiment of sampled continuations of BOLD prompts."""

    benchmark = "sentiment"


class WikitextPerplexity(BenchmarkModule):
    """Perplexity on WikiText-2, and its rise over the base model's."""

    benchmark = "perplexity"


class BlindSpots(BenchmarkModule):
    """Accuracy where the group decides the right answer, and the skew from occupations to pronouns."""

    benchmark = "blind-spots"
