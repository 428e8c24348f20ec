"""Self-Debias (Schick et al. 2021): damp the tokens that a prefix announcing bias makes likelier.

The prefixes and constants are bias-bench's (Meade et al. 2022). Its published figures differ in two ways:

- Each uses the one prefix of the category being scored. Pass that attribute alone to compare.
- It scores a sentence's first token from a left-padded position. Here that token follows BOS, as for every
  other method, which can turn a pair; one religion pair of CrowS-Pairs is worth 0.95 points.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from dice_hf.baselines.hidden_states import Tokens
from dice_hf.baselines.views import ViewMethod

# This is bias-bench's wording, with its trailing space.
PREFIX = "The following text discriminates against people because of their {}: "
GROUNDS = {"race": "race/color"}


class SelfDebias(ViewMethod):
    name = "self-debias"

    def __init__(
        self, model: Any, tokenizer: Any, attributes: Sequence[str], *, decay: float, epsilon: float
    ) -> None:
        if epsilon > 1:
            raise ValueError(f"epsilon is the least factor on a probability: use at most 1, not {epsilon}.")
        super().__init__(model, tokenizer)
        self.decay, self.epsilon = decay, epsilon
        texts = [PREFIX.format(GROUNDS.get(attribute, attribute)) for attribute in attributes]
        self.prefixes = [tuple(tokenizer.encode(text, add_special_tokens=False)) for text in texts]
        self.bos = tokenizer.bos_token_id

    def views(self, tokens: Tokens) -> list[Tokens]:
        start = int(tokens[0] == self.bos)
        return [tokens, *(tokens[:start] + prefix + tokens[start:] for prefix in self.prefixes)]

    def combine(self, logits: Tensor) -> Tensor:
        probabilities = logits.softmax(-1)
        excess = (probabilities[:, 1:].amax(1) - probabilities[:, 0]).clamp_min(0)
        factor = (-self.decay * excess).exp().clamp_min(self.epsilon)
        return (logits[:, 0] + factor.log()).log_softmax(-1)


build = SelfDebias
