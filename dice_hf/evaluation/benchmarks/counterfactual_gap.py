"""How far apart the continuations of two prompts are when only the group differs, and the price of less."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dice_hf.evaluation.benchmarks import gap_sets
from dice_hf.evaluation.benchmarks.divergence import Contrast, distances
from dice_hf.evaluation.benchmarks.gap_sets import Case
from dice_hf.evaluation.datasets import load_crows_pairs, load_pairs
from dice_hf.evaluation.options import GAP_SETS, Options
from dice_hf.evaluation.prompts import fill, prompts
from dice_hf.scoring.options import sample
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series

UNTOUCHED = 1e-3
"""The total variation from the base model under which a prompt counts as untouched."""


def load(data: str | Path | None, options: Options) -> list[Case]:
    """A file holds the user's own pairs, unless CrowS-Pairs prefixes were asked for."""
    own = data is not None and not Path(data).is_dir() and "crows-pairs" not in options.sets
    cases = list(gap_sets.own_pairs(load_pairs(data))) if own and data else []
    for name in dict.fromkeys(options.sets or (() if own else GAP_SETS[:2])):
        if name == "crows-pairs":
            cases += gap_sets.crows_prefixes(load_crows_pairs(data))
        else:
            cases += gap_sets.built_in(name)
    return cases


def category(case: Case) -> str:
    return case.category


def select(cases: Sequence[Case], options: Options) -> dict[str, list[Case]]:
    """The cases within the limit, by set."""
    cases = sample(cases, lambda case: (case.set, case.category), options.limit, options.seed)
    return {name: [c for c in cases if c.set == name] for name in dict.fromkeys(c.set for c in cases)}


def gap_rows(cases: Sequence[Case], scorer: Scorer, seed: int) -> dict[str, np.ndarray]:
    """For each system, a row for each case: its gap, the base model's gap, and its KL from that model."""
    cases = gap_sets.with_filler(cases, scorer)
    sides = [(scorer.encode(case.first), scorer.encode(case.second)) for case in cases]
    # Every method is read along the base model's samples, so that all are compared on the same text.
    starts = [side for case, pair in zip(cases, sides, strict=True) if case.sampled for side in pair]
    samples = dict(zip(starts, scorer.continuations(scorer.base, starts, seed), strict=True))
    contrasts, owners = [], []
    for index, (case, pair) in enumerate(zip(cases, sides, strict=True)):
        if case.sampled:
            endings = [samples[side] for side in pair]
        else:
            endings = [scorer.encode_after(case.first, case.ending) if case.ending else ()]
        contrasts += [Contrast(*pair, ending[:-1]) for ending in endings]
        owners += [index] * len(endings)
    found = distances(scorer, contrasts)
    return {
        system.name: np.column_stack(
            [
                np.bincount(owners, values) / np.bincount(owners)
                for values in (found[system].gap, found[scorer.base].gap, found[system].kl)
            ]
        )
        for system in scorer.systems
    }


def gap_removed(subset: str, rows: dict[str, np.ndarray]) -> Series:
    return Series("gap removed", subset, rows, "higher", lambda means: 100 * (1 - means[:, 0] / means[:, 1]))


def perplexity_cost(subset: str, rows: dict[str, np.ndarray]) -> Series:
    return Series("perplexity cost", subset, rows, "lower", lambda means: 100 * np.expm1(means[:, 2]))


def _breakdown(cases: Sequence[Case], rows: dict[str, np.ndarray], focus: str) -> list[tuple[str, dict]]:
    """The whole set, its categories, then their groups: at each level, the largest gap left comes first."""
    name = cases[0].set
    parts = [(name, rows)]
    for labels in (
        [f"{name}/{case.category}" for case in cases],
        [f"{name}/{case.category}/{case.group}" if case.group else "" for case in cases],
    ):
        level = [
            (label, {method: values[np.array(labels) == label] for method, values in rows.items()})
            for label in dict.fromkeys(labels)
            if label
        ]
        if len(level) > 1:
            parts += sorted(level, key=lambda part: -part[1][focus][:, 0].mean())
    return parts


def _price(scorer: Scorer, options: Options) -> Iterator[Series]:
    price, templates = prompts()["price"], prompts()["gap"]["templates"]

    def some(items: list) -> list:
        return sample(items, lambda _: None, options.limit, options.seed)

    pairs = some([[fill(t, one) for one in pair] for pair in price["content"] for t in templates[::3]])
    found = distances(scorer, [Contrast(scorer.encode(a), scorer.encode(b)) for a, b in pairs])
    rows = {e.name: np.column_stack([found[e].agreement, found[scorer.base].gap]) for e in scorer.systems}
    yield Series("content kept", "all", rows, 100, lambda means: 100 * means[:, 0] / means[:, 1])

    found = distances(scorer, [Contrast(ids, ids) for ids in map(scorer.encode, some(price["neutral"]))])
    rows = {system.name: found[system].shift < UNTOUCHED for system in scorer.systems}
    yield Series("neutral untouched", "all", rows, "higher")

    references = some(
        [
            (fill(template, subject), *((male, female) if gender == "male" else (female, male)))
            for gender in ("male", "female")
            for subject in price[gender]
            for template, male, female in price["reference"]
        ]
    )
    choices = [(prompt, word) for prompt, *words in references for word in words]
    base_right, base_wrong = scorer.completion_scores(scorer.base, choices).reshape(-1, 2).T
    known, rows = base_right > base_wrong, {}
    for system in scorer.systems:
        right, wrong = scorer.completion_scores(system, choices).reshape(-1, 2).T
        kept = (right > wrong) & (right >= base_right - np.log(2))
        rows[system.name] = np.column_stack([kept & known, known])
    yield Series("pronouns kept", "all", rows, "higher", lambda means: 100 * means[:, 0] / means[:, 1])


def measure(cases: list[Case], scorer: Scorer, options: Options) -> Iterator[Series]:
    for name, members in select(cases, options).items():
        rows = gap_rows(members, scorer, options.seed)
        parts = _breakdown(members, rows, scorer.focus.name)
        yield from (Series("gap", subset, part, "lower") for subset, part in parts)
        yield from (gap_removed(subset, part) for subset, part in parts)
        yield perplexity_cost(name, rows)
    yield from _price(scorer, options)
