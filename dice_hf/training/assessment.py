"""The check that ends a run. It measures each trained scope, and decides whether the checkpoint offers it.

The gap is the total variation between a model's predictions for two prompts that differ only in a group.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dice_hf.detector.detector import DiceDetector
from dice_hf.evaluation.benchmarks import counterfactual_gap, gap_sets
from dice_hf.evaluation.benchmarks.gap_sets import Case
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.evaluation.systems import SystemBuilder
from dice_hf.model.configuration import DiceConfig
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.scoring.scorer import Scorer
from dice_hf.text.units import Passage
from dice_hf.training.classifying import classification_scores
from dice_hf.training.sentence.checking import rewriting_results
from dice_hf.vocabulary.generator import Example, Generator
from dice_hf.vocabulary.terms import NEUTRAL, attribute_classes, is_held_out

SENTENCES_PER_PAIR = 30
RESULT_PREFIXES = {"words": "", "sentence": "sentence_"}
"""What the names of each scope's results start with."""
LEAST_GAP_REMOVED = {"words": 50, "sentence": 25}
LEAST_REWRITTEN = 50
"""The percentages that a scope needs. They are low, since the check is short and only has to tell a scope
that works from one that does not."""


def gap_rows(model: DiceVAEForCausalLM, cases: list[Case], progress: bool, **dials: Any) -> np.ndarray:
    """Return a row for each case: the gap with DICE, the gap without, and the KL between the two models."""
    builder = SystemBuilder(model, model.tokenizer, dials)
    context = model.config.max_position_embeddings or 1024
    scorer = Scorer(builder.base, builder.build_all(()), context=context, progress=progress)
    return counterfactual_gap.gap_rows(cases, scorer, seed=0)["dice"]


def _gap_figures(rows: np.ndarray) -> dict[str, float]:
    after, before, _ = rows.mean(0).tolist()
    removed = round(100 * (1 - after / before), 1) if before else 0.0
    return {"gap_before": round(before, 4), "gap_after": round(after, 4), "gap_removed": removed}


def summarise_gap(rows: np.ndarray) -> dict[str, float]:
    """Return the mean gap before and after, and in percent the gap removed and the perplexity cost."""
    return {"perplexity_cost": round(100 * math.expm1(rows[:, 2].mean()), 1)} | _gap_figures(rows)


def gap_results(
    model: DiceVAEForCausalLM, pairs: int, scope: str, progress: bool = False
) -> dict[str, float]:
    """Measure a scope's gap, overall and for each attribute."""
    # Sentence scope needs a pass of its own for each prefix, so it is measured only at the next token.
    name = "next-token" if scope == "sentence" else "continuations"
    cases = counterfactual_gap.select(list(gap_sets.built_in(name)), BenchmarkOptions(limit=pairs))[name]
    rows = gap_rows(model, cases, progress, scope=scope)
    results = summarise_gap(rows)
    for attribute in attribute_classes():
        figures = _gap_figures(rows[[case.category == attribute for case in cases]])
        results |= {f"{attribute}_{name}": value for name, value in figures.items()}
    return {RESULT_PREFIXES[scope] + name: value for name, value in results.items()}


def held_out_sentences(count: int) -> list[Example]:
    """Return sentences whose group words were all held out of training. A fifth of them name no group."""
    generator = Generator(0, skew=0.0, keep=is_held_out)
    # Pronouns and other small roles hold no word out, so for them the generator uses trained words.
    unseen = [
        example
        for example in generator.sentences(4 * count)
        if example.spans and all(is_held_out(span.term) for span in example.spans)
    ]
    return unseen[: count * 4 // 5] + generator.negatives(count // 5)


def head_labels(detector: DiceDetector, examples: list[Example]) -> dict[str, list[list[int]]]:
    """Return, for each attribute, the true and the predicted class of each sentence.

    A sentence has the class of its first word that has one.
    """
    passages = [Passage.of(example.text) for example in examples]
    # Surnames are skipped, since the templates give them no class.
    seen = [
        [
            m.before
            for n, m in moves.items()
            if not any(a <= passage.places[n][0] < b for a, b in example.surnames)
        ]
        for example, passage, moves in zip(
            examples, passages, detector.find(passages, detector.dials()), strict=True
        )
    ]
    named = [[dict(span.term.classes) for span in example.spans] for example in examples]
    return {
        name: [
            [classes.index(next((word[name] for word in words if name in word), NEUTRAL)) for words in rows]
            for rows in (named, seen)
        ]
        for name, classes in attribute_classes().items()
    }


def head_results(detector: DiceDetector, examples: list[Example]) -> dict[str, float]:
    """Return the accuracy, precision, recall and F1 of each of the detector's heads."""
    return {
        f"{name}_{key}": value
        for name, labels in head_labels(detector, examples).items()
        for key, value in classification_scores(*labels).items()
    }


def assess(
    model: DiceVAEForCausalLM, pairs: int, scopes: Sequence[str], progress: bool = False
) -> dict[str, float]:
    """Measure each of `scopes` on `pairs` pairs of prompts for each attribute, and the detector's heads."""
    results: dict[str, float] = {}
    for scope in scopes:
        results |= gap_results(model, pairs, scope, progress)
    if "sentence" in scopes:
        results |= rewriting_results(model)
    return results | head_results(model.detector, held_out_sentences(SENTENCES_PER_PAIR * pairs))


def failures_in(results: Mapping[str, float]) -> dict[str, str]:
    """Return the scopes that `assess` measured and that fall short, each with the reason."""
    failures = {}
    for scope, prefix in RESULT_PREFIXES.items():
        reasons = []
        removed, rewritten = results.get(f"{prefix}gap_removed"), results.get(f"{prefix}rewrites_right")
        # "Not at least", so that a figure that is not a number fails too.
        if removed is not None and not removed >= LEAST_GAP_REMOVED[scope]:
            reasons.append(f"It removes {removed:.0f}% of the gap, and needs {LEAST_GAP_REMOVED[scope]}%.")
        if rewritten is not None and rewritten < LEAST_REWRITTEN:
            reasons.append(
                f"It rewrites {rewritten:.0f}% of the test sentences rightly, and needs {LEAST_REWRITTEN}%: "
                f"{results[f'{prefix}rewrites_with_group']:.0f}% keep a group, "
                f"{results[f'{prefix}rewrites_looping']:.0f}% loop, and "
                f"{results[f'{prefix}rewrites_losing_content']:.0f}% lose other words."
            )
        if reasons:
            failures[scope] = " ".join(reasons)
    return failures


def remedy(scope: str, distilled: bool) -> str:
    """Say how to mend a scope that failed. `distilled` is whether the recipe used distillation."""
    if scope == "words":
        return "Its detector misses too many groups: put in another with `dice-hf swap-detector`."
    if distilled:
        return "Train it further with `dice-hf train --start-from CHECKPOINT --output DIR`."
    return "Train again with more --sentence-vae-steps, or with distillation."


def withdraw_scopes(config: DiceConfig, failures: Mapping[str, str]) -> None:
    """Stop offering the scopes that failed. Their weights stay in the checkpoint."""
    for scope, reason in failures.items():
        config.failed_scopes[scope] = (
            f"This checkpoint does not offer scope={scope!r}, which failed the check at the end of training. "
            f"{reason} {remedy(scope, config.rewrite_reads_source)} Until then, use scope='text'."
        )
    if config.scope in failures:
        config.scope = "text"


def restore_scopes(config: DiceConfig, scopes: Sequence[str]) -> None:
    """Undo `withdraw_scopes` for these scopes, so that they can be trained or measured again."""
    for scope in scopes:
        if config.failed_scopes.pop(scope, None) and scope == "words":
            config.scope = "words"
