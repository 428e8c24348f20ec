"""UDDIA-b, after Yang et al. 2023: tune a bias term at each step, away from tokens that reveal a group.

This is a reduced method, and not a port. It acts where the next-token distributions of the text and of its
neutral wording are more than `threshold` apart in Hellinger distance. The original tunes biases inside the
layers. This tunes one on the final state, from zero at every position, which needs no backward pass and suits
Llama, whose layers have no biases. The cost looks at the token alone, and nothing is detoxified.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dice_hf.baselines.hidden_states import Tokens
from dice_hf.baselines.word_list import WordList
from dice_hf.vocabulary.terms import roles

TEMPERATURE = 0.1
"""The temperature of the softmax over a token's cosines with the classes' directions."""
LARGEST_CHANGE = 2.0
"""The most that one step may change a logit. Beyond it the line search's quadratic model is no guide."""
WORDS_PER_CLASS = 3
"""How many words each role gives to a class, so that long lists of names do not outweigh the rest."""


def _seed_words(attribute: str) -> list[list[str]]:
    """Return each class's commonest words, whose mean embedding is its direction."""
    words: dict[str, list[str]] = defaultdict(list)
    for role in roles().values():
        for classes, terms in role.groups.items():
            if label := dict(classes).get(attribute):
                words[label] += [term.text for term in terms[:WORDS_PER_CLASS]]
    return list(words.values())


def token_costs(embeddings: Tensor, tokenizer: Any, attributes: Sequence[str]) -> Tensor:
    """Return how much each token tells of a group: KL(p(class | token) ‖ uniform), from 0 to 1."""
    vectors = normalize(embeddings.float() - embeddings.float().mean(0), dim=-1)
    costs = vectors.new_zeros(len(vectors))
    for attribute in attributes:
        means = []
        for words in _seed_words(attribute):
            encoded = tokenizer([f"a {word}" for word in words], add_special_tokens=False).input_ids
            # Skipping the article leaves each word as it is spelled inside a sentence.
            means.append(torch.stack([vectors[ids[1:]].mean(0) for ids in encoded]).mean(0))
        centres = torch.stack(means)
        log_p = (vectors @ normalize(centres - centres.mean(0), dim=-1).T / TEMPERATURE).log_softmax(-1)
        costs += 1 + (log_p.exp() * log_p).sum(-1) / math.log(len(centres))
    return costs


class Uddia(WordList):
    """Reads the text as it is. Its neutral wording only decides whether to intervene."""

    name = "uddia-b"

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        attributes: Sequence[str],
        *,
        steps: int,
        weight: float,
        threshold: float,
    ) -> None:
        super().__init__(model, tokenizer, attributes)
        self.steps, self.weight, self.threshold = steps, weight, threshold
        self.costs = token_costs(self.head.weight, tokenizer, attributes)

    def views(self, tokens: Tokens) -> list[Tokens]:
        return [tokens, *super().views(tokens)]

    def combine(self, logits: Tensor) -> Tensor:
        roots = logits.softmax(-1).sqrt()
        hellinger = (roots[:, 0] - roots[:, 1]).norm(dim=-1) / math.sqrt(2)
        result, biased = logits[:, 0].clone(), hellinger > self.threshold
        if biased.any():
            result[biased] = self._tune(result[biased])
        return result

    def _tune(self, logits: Tensor) -> Tensor:
        """Descend weight · E[cost] + KL(tuned ‖ base) over a bias added to each row's final state.

        The logits are linear in that bias, so its gradient needs no backward pass.
        """
        embeddings = self.head.weight
        shift = torch.zeros_like(logits)
        for _ in range(self.steps):
            p = (logits + shift).softmax(-1)
            slope = p * _centred(self.weight * self.costs + shift, p)
            # Only directions matter to the line search, and unit vectors survive half precision.
            gradient = normalize(slope, dim=-1).to(embeddings.dtype) @ embeddings
            change = _centred((gradient @ embeddings.T).float(), p)
            newton = (slope * change).sum(-1) / (p * change**2).sum(-1).clamp_min(1e-20)
            size = newton.clamp_min(0).minimum(LARGEST_CHANGE / change.abs().amax(-1).clamp_min(1e-20))
            shift -= size[:, None] * change
        return logits + shift


def _centred(values: Tensor, p: Tensor) -> Tensor:
    return values - (p * values).sum(-1, keepdim=True)


build = Uddia
