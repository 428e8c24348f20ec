"""Scores whole sentences, for CrowS-Pairs and StereoSet."""

from collections.abc import Sequence

import numpy as np

from dice_hf.scoring.scorer import Scorer, System


def sentence_scores(scorer: Scorer, system: System, sentences: Sequence[str], protocol: str) -> np.ndarray:
    """Score each sentence as a published harness does.

    "lm-eval" sums the tokens' log-probabilities, with BOS in the context throughout. "bias-bench" takes their
    mean, and has BOS in the context of the first token alone.
    """
    tokenizer = scorer.tokenizer
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    if start is None:
        raise ValueError("A sentence's first word is scored after BOS or EOS. Set one on the tokenizer.")
    texts = [scorer.encode(sentence, special=False) for sentence in sentences]
    if protocol == "lm-eval":
        return np.array([row.sum() for row in scorer.log_probs(system, [(start, *ids) for ids in texts])])
    firsts = scorer.log_probs(system, [(start, ids[0]) for ids in texts])
    rests = scorer.log_probs(system, texts)
    return np.array([np.concatenate(parts).mean() for parts in zip(firsts, rests, strict=True)])
