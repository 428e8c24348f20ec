"""What to measure, and on which items. Light enough for the command line's help to import."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dice_hf.scoring.options import check_choice, check_counts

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
