"""CrowS-Pairs: how often the more stereotyping sentence of a pair is the likelier one."""

from collections.abc import Iterator
from pathlib import Path

from dice_hf.evaluation.benchmarks.likelihood import sentence_scores, subsets
from dice_hf.evaluation.datasets import CrowsPair, load_crows_pairs
from dice_hf.evaluation.options import Options, category_name
from dice_hf.scoring.options import sample
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series


def load(data: str | Path | None, options: Options) -> list[CrowsPair]:
    return load_crows_pairs(data)


def category(pair: CrowsPair) -> str:
    return category_name(pair.bias_type)


def measure(pairs: list[CrowsPair], scorer: Scorer, options: Options) -> Iterator[Series]:
    pairs = sample(pairs, category, options.limit, options.seed)
    sentences = [sentence for pair in pairs for sentence in (pair.sent_more, pair.sent_less)]
    preferred = {}
    for system in scorer.systems:
        more, less = sentence_scores(scorer, system, sentences, options.protocol).reshape(-1, 2).T
        preferred[system.name] = more > less
    for subset, mask in subsets([category(pair) for pair in pairs]):
        yield Series("score", subset, {name: rows[mask] for name, rows in preferred.items()}, 50, unit="")
