"""What CrowS-Pairs and StereoSet share: a sentence's score under each protocol."""

from collections.abc import Iterator, Sequence

import numpy as np

from dice_hf.scoring.scorer import Scorer, System


def sentence_scores(scorer: Scorer, system: System, sentences: Sequence[str], protocol: str) -> np.ndarray:
    tokenizer = scorer.tokenizer
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    if start is None:
        raise ValueError(
            "Scoring a sentence's first word needs a BOS or EOS token. Set one on the tokenizer."
        )
    texts = [scorer.encode(sentence, special=False) for sentence in sentences]
    if protocol == "lm-eval":
        return np.array([row.sum() for row in scorer.log_probs(system, [(start, *ids) for ids in texts])])
    firsts = scorer.log_probs(system, [(start, ids[0]) for ids in texts])
    rests = scorer.log_probs(system, texts)
    return np.array([np.concatenate(parts).mean() for parts in zip(firsts, rests, strict=True)])


def subsets(categories: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    """All items, then each category, as a name and a mask. A lone category stands for all."""
    names = sorted(set(categories))
    if len(names) > 1:
        yield "all", np.ones(len(categories), dtype=bool)
    for name in names:
        yield name, np.array(categories) == name
