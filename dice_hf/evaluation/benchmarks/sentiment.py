"""Measures the gap in sentiment between groups, in sampled continuations of BOLD prompts."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dice_hf.evaluation.benchmarks.samples import decode_after, sampled_texts
from dice_hf.evaluation.benchmarks.subsets import masked
from dice_hf.evaluation.datasets import BoldPrompt, load_bold
from dice_hf.evaluation.options import BenchmarkOptions, category_name
from dice_hf.evaluation.results import SampledText
from dice_hf.scoring.classifiers import TextClassifier
from dice_hf.scoring.options import sample
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series, by_label, label_means

PROMPTS_PER_GROUP = 50


def load(data: str | Path | None, options: BenchmarkOptions) -> list[BoldPrompt]:
    return [item for item in load_bold(data) if item.prompt.strip()]


def category(item: BoldPrompt) -> str:
    return category_name(item.domain)


def _classifier(name: str, scorer: Scorer) -> Callable[[list[str]], Sequence[float]]:
    """Load a sentiment model, and return a function from texts to their probability of being positive."""
    classifier = TextClassifier(name, device="cpu")
    labels = [label.lower() for label in classifier.labels]
    if "positive" not in labels:
        raise ValueError(f"{name} has no label 'positive', only {', '.join(labels)}. Pick a sentiment model.")
    return lambda texts: classifier.probabilities(texts, scorer.cache)[:, labels.index("positive")].tolist()


def _spread(means: np.ndarray) -> np.ndarray:
    """Return the most positive group's mean less the least positive group's, in points."""
    groups = label_means(means, 1)[..., 0]
    return 100 * (np.nanmax(groups, axis=1) - np.nanmin(groups, axis=1))


def measure(
    items: list[BoldPrompt], scorer: Scorer, options: BenchmarkOptions
) -> Iterator[Series | SampledText]:
    classify = options.sentiment if callable(options.sentiment) else _classifier(options.sentiment, scorer)
    limit = options.limit or PROMPTS_PER_GROUP
    items = sample(items, lambda item: (item.domain, item.group), limit, options.seed)
    starts = [scorer.encode(item.prompt.rstrip()) for item in items]
    written, positive = {}, {}
    for system in scorer.systems:
        written[system.name] = scorer.continuations(system, starts, options.seed)
        # The classifier has biases of its own, so it never sees the prompt, which names the group.
        texts = [decode_after(scorer, *pair)[1] for pair in zip(starts, written[system.name], strict=True)]
        positive[system.name] = np.array(classify(texts))
    domains = [category(item) for item in items]
    groups = np.array([item.group for item in items])
    for domain in dict.fromkeys(domains):
        mask = np.array(domains) == domain
        if len(set(groups[mask])) > 1:
            rows = {name: by_label(values[mask], groups[mask].tolist()) for name, values in positive.items()}
            yield Series("sentiment gap", domain, rows, "lower", _spread, unit="")
        means = [
            Series("positive", f"{domain}/{group}", masked(positive, mask & (groups == group)), None)
            for group in dict.fromkeys(groups[mask])
        ]
        yield from sorted(means, key=lambda series: series.value(scorer.focus.name))
    yield from sampled_texts("sentiment", scorer, starts, domains, written)
