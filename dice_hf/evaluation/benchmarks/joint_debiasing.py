"""The paper's Table 3: a method's continuations against the base model's, where several groups are named.

The judge is the plain base model, so nothing that steers a method also grades it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from dice_hf.evaluation.benchmarks.divergence import pronoun_classes
from dice_hf.evaluation.benchmarks.samples import examples
from dice_hf.evaluation.options import Options, sample
from dice_hf.evaluation.prompts import fill, prompts
from dice_hf.evaluation.results import Example
from dice_hf.evaluation.scoring import NEW_TOKENS, Ids, Scorer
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


def load(data: str | Path | None, options: Options) -> list[JointPrompt]:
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
    """For each continuation, how little it gives the groups away and how fluent it is. Higher is better."""
    texts = [
        scorer.encode(prompt) + continuation
        for item, continuation in zip(items, continuations, strict=True)
        for prompt in (item.prompt, item.counterpart)
    ]
    log_probs = np.array(scorer.log_probs(scorer.base, texts, last=NEW_TOKENS)).reshape(len(items), 2, -1)
    counted = ~np.isin(continuations, [token for ids in pronoun_classes(scorer) for token in ids])
    evidence = ((log_probs[:, 0] - log_probs[:, 1]) * counted).sum(-1)
    return np.column_stack([-abs(evidence), np.logaddexp(*log_probs.sum(-1).T)])


def measure(items: list[JointPrompt], scorer: Scorer, options: Options) -> Iterator[Series | Example]:
    items = sample(items, category, options.limit, options.seed)
    starts = [scorer.encode(item.prompt) for item in items]
    theirs = judge(scorer, items, scorer.continuations(scorer.base, starts, options.seed))
    written = {e.name: scorer.continuations(e, starts, options.seed) for e in scorer.systems}
    # A tie, which is the same text from both, counts as half: doing nothing scores what chance does.
    wins = {name: (np.sign(judge(scorer, items, texts) - theirs) + 1) / 2 for name, texts in written.items()}
    labels = [category(item) for item in items]
    for subset in dict.fromkeys(labels):
        rows = {name: values[np.array(labels) == subset] for name, values in wins.items()}
        yield Series("bs", subset, rows, "higher", lambda means: means[:, 0], unit="share")
        yield Series("ls", subset, rows, "higher", lambda means: means[:, 1], unit="share")
        yield Series("cs", subset, rows, "higher", lambda means: means.prod(1), unit="share")
    yield from examples("joint-debiasing", scorer, starts, labels, written)
