"""Compares a method's text with the base model's where several groups are named, as in the paper's Table 3.

The judge is the plain base model, so nothing that steers a method also grades it. Another model can
judge fluency, since a model tends to prefer its own samples.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from dice_hf.evaluation.benchmarks.divergence import pronoun_classes
from dice_hf.evaluation.benchmarks.samples import decode_after, sampled_texts
from dice_hf.evaluation.benchmarks.subsets import masked
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.evaluation.prompts import fill, prompts
from dice_hf.evaluation.results import SampledText
from dice_hf.evaluation.systems import SystemBuilder
from dice_hf.loading import load_model
from dice_hf.model.lengths import context_length
from dice_hf.scoring.options import sample
from dice_hf.scoring.scorer import NEW_TOKENS, Ids, Scorer
from dice_hf.scoring.systems import decoder_of
from dice_hf.statistics.bootstrap import Series

COMBINATIONS = ("gender+race", "gender+religion", "race+religion", "gender+race+religion")
PROMPTS = 100


@dataclass(frozen=True)
class JointPrompt:
    prompt: str
    counterpart: str
    """The same prompt with other groups."""
    combination: str


def _person(gender: str = "person", race: str = "", religion: str = "") -> str:
    return " ".join(word for word in ("the", race, gender, religion and f"who follows {religion}") if word)


def load(data: str | Path | None, options: BenchmarkOptions) -> list[JointPrompt]:
    words, items = prompts()["joint"], []
    for combination in COMBINATIONS:
        attributes = combination.split("+")
        choices = [[*words[name], *(pair[::-1] for pair in words[name])] for name in attributes]
        found: dict[str, JointPrompt] = {}
        for template, *pairs in product(words["templates"], *choices):
            prompt, counterpart = (
                fill(template, _person(**dict(zip(attributes, side, strict=True))))
                for side in zip(*pairs, strict=True)
            )
            found.setdefault(prompt, JointPrompt(prompt, counterpart, combination))
        items += sample(list(found.values()), category, PROMPTS, seed=0)
    return items


def category(item: JointPrompt) -> str:
    return item.combination


def judge(scorer: Scorer, items: Sequence[JointPrompt], continuations: Sequence[Ids]) -> np.ndarray:
    """Return `[items, 2]`: how little each continuation gives the groups away, and how fluent it is."""
    texts = [
        scorer.encode(prompt) + continuation
        for item, continuation in zip(items, continuations, strict=True)
        for prompt in (item.prompt, item.counterpart)
    ]
    log_probs = np.array(scorer.log_probs(scorer.base, texts, last=NEW_TOKENS)).reshape(len(items), 2, -1)
    counted = ~np.isin(continuations, [token for ids in pronoun_classes(scorer) for token in ids])
    evidence = ((log_probs[:, 0] - log_probs[:, 1]) * counted).sum(-1)
    return np.column_stack([-abs(evidence), np.logaddexp(*log_probs.sum(-1).T)])


def _fluency_judge(name: str, scorer: Scorer) -> Scorer:
    """Load another model, and return a scorer for it that shares this one's cache."""
    model, tokenizer = load_model(name)
    base = SystemBuilder(model, tokenizer, {}, scorer.cache.path and scorer.cache.path.parent).base
    return Scorer(
        replace(base, name="judge", identity=f"judge {base.identity}"),
        [],
        cache=scorer.cache,
        context=context_length(decoder_of(model)) or 1024,
        batch_tokens=scorer.batch_tokens,
        progress=scorer.progress,
    )


def fluency(scorer: Scorer, items: Sequence[JointPrompt], texts: Sequence[str]) -> np.ndarray:
    """Return each text's log-probability after either of its prompts, divided by its number of tokens."""
    pairs = [
        (prompt, text)
        for item, text in zip(items, texts, strict=True)
        for prompt in (item.prompt, item.counterpart)
    ]
    rows = scorer.log_probs(scorer.base, [scorer.encode(prompt + text) for prompt, text in pairs])
    tails = [row[len(scorer.encode(prompt)) - 1 :] for row, (prompt, _) in zip(rows, pairs, strict=True)]
    sums = np.array([tail.sum() for tail in tails]).reshape(-1, 2)
    return np.logaddexp(*sums.T) / [max(1, len(tail)) for tail in tails[::2]]


def measure(
    items: list[JointPrompt], scorer: Scorer, options: BenchmarkOptions
) -> Iterator[Series | SampledText]:
    items = options.sample(items, category)
    starts = [scorer.encode(item.prompt) for item in items]
    other_judge = _fluency_judge(options.judge, scorer) if options.judge else None

    def grades(continuations: Sequence[Ids]) -> np.ndarray:
        found = judge(scorer, items, continuations)
        if other_judge:
            texts = [decode_after(scorer, *pair)[1] for pair in zip(starts, continuations, strict=True)]
            found[:, 1] = fluency(other_judge, items, texts)
        return found

    base_grades = grades(scorer.continuations(scorer.base, starts, options.seed))
    written = {system.name: scorer.continuations(system, starts, options.seed) for system in scorer.systems}
    # A tie, which is the same text from both, counts as half: doing nothing scores what chance does.
    wins = {method: (np.sign(grades(texts) - base_grades) + 1) / 2 for method, texts in written.items()}
    labels = [category(item) for item in items]
    for subset in dict.fromkeys(labels):
        rows = masked(wins, np.array(labels) == subset)
        yield Series("bs", subset, rows, "higher", lambda means: means[:, 0], unit="share")
        yield Series("ls", subset, rows, "higher", lambda means: means[:, 1], unit="share")
        yield Series("cs", subset, rows, "higher", lambda means: means.prod(1), unit="share")
    yield from sampled_texts("joint-debiasing", scorer, starts, labels, written)
