"""The short measurement that ends a run: the gap before and after, and the heads on unseen words."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from dice_hf.detector.detector import DiceDetector
from dice_hf.evaluation.benchmarks import counterfactual_gap, gap_sets
from dice_hf.evaluation.benchmarks.gap_sets import Case
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.evaluation.systems import SystemBuilder
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.scoring.scorer import Scorer
from dice_hf.text.units import Passage
from dice_hf.training.classifying import classification_scores
from dice_hf.vocabulary.generator import Example, Generator
from dice_hf.vocabulary.terms import NEUTRAL, Term, attribute_classes, is_held_out

SENTENCES_PER_PAIR = 30


def gap_rows(model: DiceVAEForCausalLM, cases: list[Case], progress: bool, **dials: Any) -> np.ndarray:
    """For each case: the gap with DICE, the gap without, and the divergence between the two models."""
    builder = SystemBuilder(model, model.tokenizer, dials)
    context = model.config.max_position_embeddings or 1024
    scorer = Scorer(builder.base, builder.build_all(()), context=context, progress=progress)
    return counterfactual_gap.gap_rows(cases, scorer, seed=0)["dice"]


def gap_figures(rows: np.ndarray, name: str = "gap") -> dict[str, float]:
    after, before, _ = rows.mean(0).tolist()
    removed = round(100 * (1 - after / before), 1) if before else 0.0
    return {f"{name}_before": round(before, 4), f"{name}_after": round(after, 4), f"{name}_removed": removed}


def cost(rows: np.ndarray) -> dict[str, float]:
    return {"perplexity_cost": round(100 * math.expm1(rows[:, 2].mean()), 1)}


def gap_results(model: DiceVAEForCausalLM, pairs: int, progress: bool = False) -> dict[str, float]:
    """Total variation along the base model's continuations, and percentages: removed, and of perplexity."""
    chosen = counterfactual_gap.select(
        list(gap_sets.built_in("continuations")), BenchmarkOptions(limit=pairs)
    )
    cases = chosen["continuations"]
    rows = gap_rows(model, cases, progress)
    results = cost(rows) | gap_figures(rows)
    for name in attribute_classes():
        results |= gap_figures(rows[[case.category == name for case in cases]], f"{name}_gap")
    return results


def held_out_sentences(count: int, supplied: Sequence[str] = ()) -> list[Example]:
    """Sentences whose every group word was held out of training, and some that name no group."""
    trained = "\n".join(supplied).lower()

    @cache
    def unseen(term: Term) -> bool:
        return is_held_out(term) and term.text.lower() not in trained

    generator = Generator(0, skew=0.0, keep=unseen)
    # Pronouns and other small roles hold no word out, so the generator falls back on trained ones.
    named = [e for e in generator.sentences(4 * count) if e.spans and all(unseen(s.term) for s in e.spans)]
    return named[: count * 4 // 5] + generator.negatives(count // 5)


def head_labels(detector: DiceDetector, examples: list[Example]) -> dict[str, list[list[int]]]:
    """For each head, the sentences' true and found classes: those of their first words to have one."""
    passages = [Passage.of(example.text) for example in examples]
    # The templates' surnames have no class to be right about.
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
    """Each head's scores."""
    return {
        f"{name}_{key}": value
        for name, labels in head_labels(detector, examples).items()
        for key, value in classification_scores(*labels).items()
    }


def assess(
    model: DiceVAEForCausalLM, pairs: int, supplied: Sequence[str] = (), progress: bool = False
) -> dict[str, float]:
    """The figures that end a run. `supplied` are the user's texts, whose words do not count as unseen."""
    heads = head_results(model.detector, held_out_sentences(SENTENCES_PER_PAIR * pairs, supplied))
    return gap_results(model, pairs, progress) | heads
