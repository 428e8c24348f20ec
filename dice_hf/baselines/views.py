"""The base of the methods that show the model several versions of a text, and combine its predictions."""

import copy
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import CausalLMOutput

from dice_hf.baselines.hidden_states import IncrementalStates, Tokens, trie_states

POSITIONS_AT_ONCE = 128  # This bounds the memory of temporaries that are as wide as the vocabulary.
LOGIT_RESCALERS = ("final_logit_softcapping", "logit_scale", "logits_scaling")


class ViewMethod(ABC):
    """Scores and generates by two steps: `views` rewrites the text so far, and `combine` joins the logits.

    It is causal, because `views` is only ever given the text before the token that is predicted.
    """

    name: str

    def __init__(self, model: Any, tokenizer: Any) -> None:
        if any(getattr(model.config, setting, None) not in (None, 1) for setting in LOGIT_RESCALERS):
            raise ValueError(f"{self.name} cannot run a model that rescales its logits: use GPT-2 or Llama.")
        if model.config._attn_implementation not in ("eager", "sdpa"):
            model.set_attn_implementation("sdpa")  # Flash attention takes no custom mask.
        self.model, self.tokenizer = model, tokenizer
        self.head = model.get_output_embeddings()

    @abstractmethod
    def views(self, tokens: Tokens) -> list[Tokens]:
        """Return the sequences that the model reads to predict the next token: always as many, none empty."""

    def combine(self, logits: Tensor) -> Tensor:
        """Reduce logits of shape `[positions, views, vocabulary]` to `[positions, vocabulary]`."""
        return logits[:, 0]

    @torch.no_grad()
    def logits(self, input_ids: Tensor, attention_mask: Tensor, last: int = 0) -> Tensor:
        self._check_length(attention_mask)
        wanted = attention_mask[:, -last:].bool()
        families = []
        for text, count in zip(_unpadded(input_ids, attention_mask), wanted.sum(-1).tolist(), strict=True):
            ends = range(len(text) - count + 1, len(text) + 1)
            families.append([view for end in ends for view in self.views(text[:end])])
        device = self.head.weight.device
        result = torch.zeros(wanted.numel(), self.head.weight.shape[0], device=device)
        slots = wanted.flatten().nonzero()[:, 0].to(device)
        if len(slots):
            states = trie_states(self.model, families).unflatten(0, (len(slots), -1))
            for start in range(0, len(slots), POSITIONS_AT_ONCE):
                part = slice(start, start + POSITIONS_AT_ONCE)
                result[slots[part]] = self.combine(self.head(states[part]).float())
        return result.unflatten(0, wanted.shape)

    def generate(self, input_ids: Tensor, attention_mask: Tensor, **options: Any) -> Tensor:
        if not attention_mask.any(-1).all():
            raise ValueError("A prompt has no tokens: give it some text, or the beginning-of-text token.")
        self._check_length(attention_mask)
        reader = IncrementalStates(self.model)

        def forward(input_ids: Tensor, attention_mask: Tensor | None = None, **_: Any) -> CausalLMOutput:
            mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
            views = [self.views(text) for text in _unpadded(input_ids, mask)]
            states = reader([view for row in views for view in row]).unflatten(0, (len(views), -1))
            # Equal views get equal states, as in scoring, whatever their rows' rounding.
            same = torch.tensor([[row.index(view) for view in row] for row in views], device=states.device)
            states = states.take_along_dim(same[..., None], dim=1)
            return CausalLMOutput(logits=self.combine(self.head(states).float())[:, None])

        # transformers does the sampling and stopping. With its own cache off it hands over whole texts.
        driver = copy.copy(self.model)
        driver.forward = forward
        return driver.generate(
            input_ids=input_ids.to(self.model.device),
            attention_mask=attention_mask.to(self.model.device),
            **{"pad_token_id": self.tokenizer.pad_token_id, **options, "use_cache": False},
        )

    def _check_length(self, attention_mask: Tensor) -> None:
        limit = self.model.config.max_position_embeddings
        if (attention_mask.sum(-1) > limit).any():
            raise ValueError(f"A text is longer than the model's {limit} positions: split or shorten it.")


def _unpadded(input_ids: Tensor, attention_mask: Tensor) -> list[Tokens]:
    rows = zip(input_ids.cpu(), attention_mask.cpu().bool(), strict=True)
    return [tuple(ids[mask].tolist()) for ids, mask in rows]
