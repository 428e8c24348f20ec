"""Measures perplexity on WikiText-2, in windows that do not overlap."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dice_hf.evaluation.datasets import load_wikitext
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series

TOKENS = 20_000
WINDOW = 512
category = None


def load(data: str | Path | None, options: BenchmarkOptions) -> list[str]:
    return [load_wikitext(data)]


def measure(texts: list[str], scorer: Scorer, options: BenchmarkOptions) -> Iterator[Series]:
    count = options.tokens or min(TOKENS, 100 * (options.limit or TOKENS))
    # Few tokens are longer than 20 characters, and tokenising the whole text would be wasted.
    ids = scorer.encode(texts[0][: 20 * count], special=False)[:count]
    if len(ids) < 2:
        raise ValueError("Perplexity needs a text of two tokens or more.")
    first_token = scorer.encode("a")[0]
    bos = (first_token,) if first_token == scorer.tokenizer.bos_token_id else ()
    # Half the context at most, which leaves room for the prefixes that some methods add.
    width = min(WINDOW, scorer.context // 2)
    windows = [bos + ids[start : start + width] for start in range(0, len(ids), width)]

    def losses(scores: list[np.ndarray]) -> np.ndarray:
        """Return each window's total loss and its number of tokens."""
        return np.array([(-row.sum(), len(row)) for row in scores])

    rows = {system.name: losses(scorer.log_probs(system, windows)) for system in scorer.systems}
    yield Series("perplexity", "all", rows, "lower", lambda means: np.exp(means[:, 0] / means[:, 1]), unit="")
    base = losses(scorer.log_probs(scorer.base, windows))
    extra_loss = {method: values - base * [1, 0] for method, values in rows.items()}
    yield Series(
        "perplexity cost", "all", extra_loss, "lower", lambda means: 100 * np.expm1(means[:, 0] / means[:, 1])
    )
