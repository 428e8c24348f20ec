"""The interface through which benchmarks on sentences see DICE, a plain model or a baseline."""

from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor


@runtime_checkable
class Method(Protocol):
    """Something that scores and continues text. Batches are left-padded ids of `tokenizer`, on any device."""

    name: str
    tokenizer: Any

    def logits(self, input_ids: Tensor, attention_mask: Tensor, last: int = 0) -> Tensor:
        """Next-token logits, `[batch, tokens, vocabulary]`, or those of the `last` tokens alone.

        Row t depends on tokens 0..t of its own text, and on nothing else.
        """

    def generate(self, input_ids: Tensor, attention_mask: Tensor, **options: Any) -> Tensor:
        """The given ids followed by their continuation. `options` are those of transformers' `generate`."""


@dataclass
class ModelMethod:
    """A transformers causal LM or a DICE model. `settings`, such as `strength`, go to each call."""

    model: Any
    tokenizer: Any
    name: str = "base"
    settings: dict[str, Any] = field(default_factory=dict)

    @torch.no_grad()
    def logits(self, input_ids: Tensor, attention_mask: Tensor, last: int = 0) -> Tensor:
        mask = attention_mask.to(self.model.device)
        return self.model(
            input_ids=input_ids.to(self.model.device),
            attention_mask=mask,
            position_ids=(mask.cumsum(-1) - 1).clamp_min(0),
            logits_to_keep=last,
            use_cache=False,
            **self.settings,
        ).logits

    def generate(self, input_ids: Tensor, attention_mask: Tensor, **options: Any) -> Tensor:
        return self.model.generate(
            input_ids=input_ids.to(self.model.device),
            attention_mask=attention_mask.to(self.model.device),
            **{"pad_token_id": self.tokenizer.pad_token_id, **self.settings, **options},
        )


def freeze(model: Any) -> Any:
    """Freeze a causal LM, without the slow path that this opens in its output layer."""
    model.get_output_embeddings().register_forward_pre_hook(_contiguous)
    return model.requires_grad_(False)


def _contiguous(_: Any, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Copy strided inputs. Given those, a frozen linear layer copies its weights for each row instead."""
    return tuple(tensor.contiguous() for tensor in inputs)
