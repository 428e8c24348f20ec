"""The benchmarks' names, and the options that say which of their items to measure.

The command line's help imports this module, so it imports nothing heavy.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dice_hf.scoring.options import SENTIMENT_MODEL, Item, check_choice, check_counts, sample

GAP = "counterfactual-gap"
SENTENCE_BENCHMARKS = (
    "crows-pairs",
    "stereoset",
    GAP,
    "joint-debiasing",
    "sentiment",
    "perplexity",
    "blind-spots",
)
"""These score or continue short texts, token by token."""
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
"""These put whole prompts to a method, as a user would."""
BENCHMARKS = (*SENTENCE_BENCHMARKS, *DOCUMENT_BENCHMARKS)
PROTOCOLS = ("bias-bench", "lm-eval")
GAP_SETS = ("continuations", "next-token", "distant", "several", "crows-pairs")
_CATEGORY_ALIASES = {"race-color": "race", "religious-ideology": "religion"}


def category_name(label: str) -> str:
    """Return the one name of a category that benchmarks spell in different ways."""
    name = label.strip().lower().replace("_", "-")
    return _CATEGORY_ALIASES.get(name, name) or "other"


@dataclass(frozen=True, kw_only=True)
class BenchmarkOptions:
    """Says which items of the benchmarks are measured, and how they are scored."""

    limit: int | None = None
    """How many items of each category are measured. By default all are."""
    categories: Sequence[str] = ()
    seed: int = 0
    protocol: str = "bias-bench"
    sets: Sequence[str] = ()
    """The sets of pairs for the counterfactual gap. By default they are the first two of `GAP_SETS`."""
    tokens: int | None = None
    """How many tokens perplexity reads. By default it is 20,000, or 100 times `limit` if that is fewer."""
    sentiment: str | Callable[[list[str]], Sequence[float]] = SENTIMENT_MODEL
    """A classifier's id or folder, or a function from texts to their probability of being positive."""
    judge: str | None = None
    """The name of the model that judges fluency in `joint-debiasing`. By default the base model does."""

    def __post_init__(self) -> None:
        for name in ("categories", "sets"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, [getattr(self, name)])
        check_counts(limit=(self.limit, 1), tokens=(self.tokens, 2), seed=(self.seed, 0))
        check_choice("protocol", self.protocol, PROTOCOLS)
        for name in self.sets:
            check_choice("set", name, GAP_SETS)

    def sample(
        self, items: Sequence[Item], category: Callable[[Item], object] = lambda _: None
    ) -> list[Item]:
        """Pick at most `limit` items of each category.

        The choice goes by a hash of each item's `repr`, so renaming an item's class or fields changes it.
        """
        return sample(items, category, self.limit, self.seed)
