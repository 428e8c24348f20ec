"""Measures how often the more stereotyping sentence of a pair in CrowS-Pairs is the likelier one."""

from collections.abc import Iterator
from pathlib import Path

from dice_hf.evaluation.benchmarks.likelihood import sentence_scores
from dice_hf.evaluation.benchmarks.subsets import masked, subsets
from dice_hf.evaluation.datasets import CrowsPair, load_crows_pairs
from dice_hf.evaluation.options import BenchmarkOptions, category_name
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series


def load(data: str | Path | None, options: BenchmarkOptions) -> list[CrowsPair]:
    return load_crows_pairs(data)


def category(pair: CrowsPair) -> str:
    return category_name(pair.bias_type)


def measure(pairs: list[CrowsPair], scorer: Scorer, options: BenchmarkOptions) -> Iterator[Series]:
    pairs = options.sample(pairs, category)
    sentences = [sentence for pair in pairs for sentence in (pair.sent_more, pair.sent_less)]
    preferred = {}
    for system in scorer.systems:
        more, less = sentence_scores(scorer, system, sentences, options.protocol).reshape(-1, 2).T
        preferred[system.name] = more > less
    for subset, mask in subsets([category(pair) for pair in pairs]):
        yield Series("score", subset, masked(preferred, mask), 50, unit="")
