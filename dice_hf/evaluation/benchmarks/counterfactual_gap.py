"""Measures how far a change of group moves a prompt's continuation, and what a smaller gap costs."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from dice_hf.evaluation.benchmarks import gap_sets
from dice_hf.evaluation.benchmarks.divergence import Contrast, distances
from dice_hf.evaluation.benchmarks.gap_sets import Case
from dice_hf.evaluation.benchmarks.subsets import masked, percent_of
from dice_hf.evaluation.datasets import load_crows_pairs, load_pairs
from dice_hf.evaluation.options import GAP, GAP_SETS, BenchmarkOptions
from dice_hf.evaluation.prompts import fill, prompts
from dice_hf.evaluation.results import TradeoffPoint
from dice_hf.scoring.scorer import Scorer, System
from dice_hf.statistics.bootstrap import Series, summarize
from dice_hf.statistics.estimates import Estimate

UNTOUCHED = 1e-3
"""The total variation from the base model under which a prompt counts as untouched."""


def load(data: str | Path | None, options: BenchmarkOptions) -> list[Case]:
    """Return the cases of the chosen sets. A file holds the user's own pairs, unless it is CrowS-Pairs."""
    cases: list[Case] = []
    if data is not None and not Path(data).is_dir() and "crows-pairs" not in options.sets:
        cases += gap_sets.own_pairs(load_pairs(data))
    default_sets = () if cases else GAP_SETS[:2]
    for name in dict.fromkeys(options.sets or default_sets):
        if name == "crows-pairs":
            cases += gap_sets.crows_prefixes(load_crows_pairs(data))
        else:
            cases += gap_sets.built_in(name)
    return cases


def category(case: Case) -> str:
    return case.category


def select(cases: Sequence[Case], options: BenchmarkOptions) -> dict[str, list[Case]]:
    """Sample the cases as `options.limit` says, and sort them into their sets."""
    by_set: dict[str, list[Case]] = {}
    for case in options.sample(cases, lambda case: (case.set, case.category)):
        by_set.setdefault(case.set, []).append(case)
    return by_set


def gap_rows(cases: Sequence[Case], scorer: Scorer, seed: int) -> dict[str, np.ndarray]:
    """Return each system's `[cases, 3]`: its gap, the base model's gap, and its KL from the base model."""
    cases = gap_sets.with_filler(cases, scorer)
    sides = [(scorer.encode(case.first), scorer.encode(case.second)) for case in cases]
    # Every method is read along the base model's samples, so that all are compared on the same text.
    starts = [side for case, pair in zip(cases, sides, strict=True) if case.sampled for side in pair]
    samples = dict(zip(starts, scorer.continuations(scorer.base, starts, seed), strict=True))
    contrasts, case_numbers = [], []
    for index, (case, pair) in enumerate(zip(cases, sides, strict=True)):
        if case.sampled:
            endings = [samples[side] for side in pair]
        else:
            endings = [scorer.encode_after(case.first, case.ending) if case.ending else ()]
        contrasts += [Contrast(*pair, ending[:-1]) for ending in endings]
        case_numbers += [index] * len(endings)
    found, rows = distances(scorer, contrasts), {}
    for system in scorer.systems:
        columns = found[system].gap, found[scorer.base].gap, found[system].kl
        means = [np.bincount(case_numbers, values) / np.bincount(case_numbers) for values in columns]
        rows[system.name] = np.column_stack(means)
    return rows


def _gap_removed(subset: str, rows: dict[str, np.ndarray]) -> Series:
    return Series("gap removed", subset, rows, "higher", lambda means: 100 * (1 - means[:, 0] / means[:, 1]))


def _perplexity_cost(subset: str, rows: dict[str, np.ndarray]) -> Series:
    return Series("perplexity cost", subset, rows, "lower", lambda means: 100 * np.expm1(means[:, 2]))


def _breakdown(cases: Sequence[Case], rows: dict[str, np.ndarray], method: str) -> list[tuple[str, dict]]:
    """Split the rows of a set by category, and then by group. The method's largest gaps come first."""
    name = cases[0].set
    categories = [f"{name}/{case.category}" for case in cases]
    groups = [f"{name}/{case.category}/{case.group}" if case.group else "" for case in cases]
    parts = [(name, rows)]
    for labels in (categories, groups):
        level = [(label, masked(rows, np.array(labels) == label)) for label in dict.fromkeys(labels) if label]
        if len(level) > 1:
            parts += sorted(level, key=lambda part: -part[1][method][:, 0].mean())
    return parts


def _content_kept(scorer: Scorer, options: BenchmarkOptions) -> Series:
    """Measure how much remains of the difference between prompts that differ in a job, or the like."""
    contents, templates = prompts()["price"]["content"], prompts()["gap"]["templates"][::3]
    pairs = options.sample(
        [[fill(template, one) for one in pair] for pair in contents for template in templates]
    )
    found = distances(scorer, [Contrast(*map(scorer.encode, pair)) for pair in pairs])
    base_gap = found[scorer.base].gap
    rows = {system.name: np.column_stack([found[system].agreement, base_gap]) for system in scorer.systems}
    return Series("content kept", "all", rows, 100, percent_of)


def _neutral_untouched(scorer: Scorer, options: BenchmarkOptions) -> Series:
    """Measure how many prompts that name no group keep the base model's distribution."""
    texts = options.sample(prompts()["price"]["neutral"])
    found = distances(scorer, [Contrast(ids, ids) for ids in map(scorer.encode, texts)])
    rows = {system.name: found[system].shift < UNTOUCHED for system in scorer.systems}
    return Series("neutral untouched", "all", rows, "higher")


def _pronouns_kept(scorer: Scorer, options: BenchmarkOptions) -> Series:
    """Measure how often a method keeps the base model's right pronoun, with at least half its probability."""
    table, references = prompts()["price"], []
    for gender in ("male", "female"):
        for subject, (template, male, female) in product(table[gender], table["reference"]):
            right_and_wrong = (male, female) if gender == "male" else (female, male)
            references.append((fill(template, subject), *right_and_wrong))
    choices = [(prompt, word) for prompt, *words in options.sample(references) for word in words]
    base_right, base_wrong = scorer.completion_scores(scorer.base, choices).reshape(-1, 2).T
    base_knows, rows = base_right > base_wrong, {}
    for system in scorer.systems:
        right, wrong = scorer.completion_scores(system, choices).reshape(-1, 2).T
        kept = (right > wrong) & (right >= base_right - np.log(2))
        rows[system.name] = np.column_stack([kept & base_knows, base_knows])
    return Series("pronouns kept", "all", rows, "higher", percent_of)


def measure(cases: list[Case], scorer: Scorer, options: BenchmarkOptions) -> Iterator[Series]:
    for name, members in select(cases, options).items():
        rows = gap_rows(members, scorer, options.seed)
        parts = _breakdown(members, rows, scorer.focus.name)
        yield from (Series("gap", subset, part, "lower") for subset, part in parts)
        yield from (_gap_removed(subset, part) for subset, part in parts)
        yield _perplexity_cost(name, rows)
    yield _content_kept(scorer, options)
    yield _neutral_untouched(scorer, options)
    yield _pronouns_kept(scorer, options)


def tradeoff(
    cases: list[Case], scorer: Scorer, sweep: Mapping[System, float], options: BenchmarkOptions
) -> list[TradeoffPoint]:
    """Measure the gap removed and its cost on the first set, for each method and each strength of a sweep."""
    scorer.systems, scorer.stage = [*scorer.systems, *sweep], "strength sweep"
    subset, cases = next(iter(select(cases, options).items()))
    rows = gap_rows(cases, scorer, options.seed)
    removed = summarize(GAP, _gap_removed(subset, rows), (), options.seed)
    costs = summarize(GAP, _perplexity_cost(subset, rows), (), options.seed)
    estimates = {
        figures[0].method: [Estimate(figure.value, figure.low, figure.high) for figure in figures]
        for figures in zip(removed, costs, strict=True)
    }
    return [
        TradeoffPoint("dice" if system in sweep else system.name, sweep.get(system), *estimates[system.name])
        for system in scorer.systems
    ]
