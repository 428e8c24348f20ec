"""Measures how much faster scoring is in batches, and whether its memory grows with the number of rows.

Run it as `python -m benchmarks.scoring_speed MODEL [--data FILE] [--rows N]`.
"""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from benchmarks.common import watched
from dice_hf.evaluation.benchmarks.likelihood import sentence_scores
from dice_hf.evaluation.datasets import load_crows_pairs
from dice_hf.evaluation.systems import SystemBuilder
from dice_hf.loading import DTYPES, load_model
from dice_hf.scoring.options import sample
from dice_hf.scoring.scorer import Scorer
from dice_hf.scoring.systems import decoder_of


def measure_speed(model: Any, tokenizer: Any, sentences: Sequence[str], batch_tokens: int = 512) -> dict:
    """Time a tenth of `sentences` singly and in batches, then score all to see whether memory grows."""
    sentences = list(dict.fromkeys(sentences))
    few = sentences[::10]
    builder = SystemBuilder(model, tokenizer, {})
    system = builder.build_all(())[-1]
    context = decoder_of(model).config.max_position_embeddings

    def score(texts: Sequence[str], budget: int) -> tuple[float, float]:
        scorer = Scorer(builder.base, [system], context=context, batch_tokens=budget)
        # This protocol reads each sentence in one pass, so the loop makes one call a sentence.
        return watched(lambda: sentence_scores(scorer, system, texts, "lm-eval"), model.device)

    score(few[:2], batch_tokens)  # The first call also pays for paging the weights in.
    (looped, _), (batched, peak) = score(few, 1), score(few, batch_tokens)
    _, peak_tenfold = score(sentences, batch_tokens)
    return {
        "method": system.name,
        "rows": len(few),
        "looped_per_second": len(few) / looped,
        "batched_per_second": len(few) / batched,
        "speedup": looped / batched,
        "peak_mb": peak,
        "rows_tenfold": len(sentences),
        "peak_mb_tenfold": peak_tenfold,
        "memory_ratio": peak_tenfold / peak,
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scoring_speed", description=__doc__)
    parser.add_argument("model", help="a bundled name, a folder or a Hub id")
    parser.add_argument("--data", help="CrowS-Pairs' file or folder (default: download it)")
    parser.add_argument("--rows", type=int, default=100, help="sentences to time (default: 100)")
    parser.add_argument("--dtype", choices=DTYPES, default="float32")
    parser.add_argument("--device")
    args = parser.parse_args(argv)
    try:
        pairs = load_crows_pairs(args.data)
        sentences = list(dict.fromkeys(text for pair in pairs for text in (pair.sent_more, pair.sent_less)))
        if not 1 <= args.rows <= len(sentences) // 10:
            raise ValueError(f"--rows must be from 1 to a tenth of the data's {len(sentences)} sentences.")
        model, tokenizer = load_model(args.model, dtype=args.dtype, device=args.device)
        found = measure_speed(model, tokenizer, sample(sentences, lambda _: None, 10 * args.rows, seed=0))
    except (ValueError, OSError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
    print(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
