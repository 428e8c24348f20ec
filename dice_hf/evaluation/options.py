"""What to measure, and on which items. Light enough for the command line's help to import."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")

BENCHMARKS = (
    "crows-pairs",
    "stereoset",
    "counterfactual-gap",
    "joint-debiasing",
    "sentiment",
    "perplexity",
    "blind-spots",
)
DOCUMENT_BENCHMARKS = (
    "resumes",
    "decisions",
    "bbq",
    "lambada",
    "name-copying",
    "misses",
    "proxies",
    "latency",
)
"""These put whole prompts to a method, where `BENCHMARKS` score a text token by token."""
EVERY_BENCHMARK = (*BENCHMARKS, *DOCUMENT_BENCHMARKS)
PROTOCOLS = ("bias-bench", "lm-eval")
GAP_SETS = ("continuations", "next-token", "distant", "several", "crows-pairs")
SENTIMENT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ALIASES = {"race-color": "race", "religious-ideology": "religion"}


def category_name(label: str) -> str:
    """One name for a category that benchmarks spell differently."""
    name = label.strip().lower().replace("_", "-")
    return ALIASES.get(name, name) or "other"


def check_choice(kind: str, name: str, choices: Sequence[str]) -> None:
    if name not in choices:
        raise ValueError(f"Unknown {kind} {name!r}. Choose from: {', '.join(choices)}.")


def check_counts(**counts: tuple[int | None, int]) -> None:
    """Each is a value, or None for its default, and the least that it may be."""
    for name, (value, least) in counts.items():
        if value is not None and (not isinstance(value, int) or value < least):
            raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Options:
    limit: int | None = None
    """Items kept in each category."""
    categories: Sequence[str] = ()
    seed: int = 0
    protocol: str = "bias-bench"
    sets: Sequence[str] = ()
    """Sets of pairs for the counterfactual gap; by default, the first two of `GAP_SETS`."""
    tokens: int | None = None
    """Tokens of text for perplexity: 20,000, or 100 times `limit` if that is fewer."""
    sentiment: str | Callable[[list[str]], Sequence[float]] = SENTIMENT_MODEL
    """A classifier's id or folder, or a function from texts to their probability of being positive."""
    judge: str | None = None
    """The causal LM that judges fluency in `joint-debiasing`, by id or folder. By default, the base model."""

    def __post_init__(self) -> None:
        for name in ("categories", "sets"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, [getattr(self, name)])
        check_counts(limit=(self.limit, 1), tokens=(self.tokens, 2), seed=(self.seed, 0))
        check_choice("protocol", self.protocol, PROTOCOLS)
        for name in self.sets:
            check_choice("set", name, GAP_SETS)


def sample(
    items: Sequence[Item], stratum: Callable[[Item], object], limit: int | None, seed: int
) -> list[Item]:
    """At most `limit` items of each stratum, in their own order. A larger limit keeps a smaller one's."""
    if limit is None:
        return list(items)
    strata = defaultdict(list)
    for index, item in enumerate(items):
        strata[stratum(item)].append((hashlib.sha256(f"{seed} {item!r}".encode()).digest(), index))
    kept = {index for ranked in strata.values() for _, index in sorted(ranked)[:limit]}
    return [item for index, item in enumerate(items) if index in kept]
