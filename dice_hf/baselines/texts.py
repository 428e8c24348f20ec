"""Makes the text that CDA, INLP and LEACE are fitted on: sentences, each with its groups swapped too."""

import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dice_hf.baselines.rewording import swap_groups
from dice_hf.vocabulary.generator import Generator

SENTENCE_BREAK = re.compile(r"(?<=[a-z]{3}[.!?])\s+(?=[A-Z])|\n+")
MAX_WORDS = 40
MAX_TOKENS = 64
MAX_ROUNDS = 50
"""How often sentences are generated, at most, in the search for enough that name the attributes."""


def _pairs(texts: Sequence[str], attributes: Sequence[str], random: Random) -> Iterator[tuple[str, str]]:
    for text in texts:
        short = " ".join(text.split()[:MAX_WORDS])
        swapped = swap_groups(short, attributes, random)
        if swapped != short:
            yield short, swapped


def counterfactual_pairs(
    count: int, attributes: Sequence[str], corpus: Sequence[str] | None, seed: int
) -> list[tuple[str, str]]:
    """Pair sentences that name a group with their swapped versions. Those of the corpus are taken first."""
    random = Random(seed)
    sentences = [sentence for text in corpus or () for sentence in SENTENCE_BREAK.split(text)]
    random.shuffle(sentences)
    pairs = list(islice(_pairs(sentences, attributes, random), count))
    if corpus is not None and not pairs:
        warnings.warn("No sentence of the corpus names a listed group: using generated text.", stacklevel=2)
    generator = Generator(seed)
    for _ in range(MAX_ROUNDS):
        if len(pairs) >= count:
            break
        pairs += _pairs([example.text for example in generator.sentences(count)], attributes, random)
    if not pairs:
        raise ValueError(f"Found no text that names {' or '.join(attributes)}: pass a corpus that does.")
    return pairs[:count]


def encode(tokenizer: Any, texts: list[str]) -> tuple[list[list[int]], list[list[int]]]:
    """Return each text's tokens, and the character at which each token ends."""
    encoded = tokenizer(texts, return_offsets_mapping=True)
    ends = [[end for _, end in offsets[:MAX_TOKENS]] for offsets in encoded["offset_mapping"]]
    return [ids[:MAX_TOKENS] for ids in encoded["input_ids"]], ends


def right_padded(rows: list[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return a batch's ids and its attention mask."""
    ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=-1).to(device)
    return ids.clamp_min(0), (ids >= 0).long()
