"""`Method`: the one interface through which benchmarks use DICE, a plain model or a baseline."""

from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor


@runtime_checkable
class Method(Protocol):
    """A way of scoring and continuing text, which the benchmarks can compare with others.

    Implement it to evaluate a debiasing method of your own. Batches hold ids of the base model's tokenizer.
    They are padded on the left, and may be on any device.

    Attributes:
        name: What the results call the method.
        tokenizer: The base model's tokenizer.

    Example:
        >>> mine = ModelMethod(my_debiased_model, tokenizer, name="mine")
        >>> metric = evaluate.load(dice_hf.metric_path("crows_pairs"))
        >>> result = metric.compute(model=base_model, tokenizer=tokenizer, method=mine, compare=True)
    """

    name: str
    tokenizer: Any

    def logits(self, input_ids: Tensor, attention_mask: Tensor, last: int = 0) -> Tensor:
        """Score the next token at each position, which may depend only on its own text up to there.

        Args:
            input_ids: The texts' ids, as `[batch, tokens]`.
            attention_mask: 1 for each token, and 0 for padding.
            last: How many of the final positions to score. With 0, all are scored.

        Returns:
            The logits, as `[batch, positions, vocabulary]`.
        """

    def generate(self, input_ids: Tensor, attention_mask: Tensor, **options: Any) -> Tensor:
        """Continue each text.

        Args:
            input_ids: The prompts' ids, as `[batch, tokens]`.
            attention_mask: 1 for each token, and 0 for padding.
            **options: The options of transformers' `generate`.

        Returns:
            The given ids, followed by those of their continuations.
        """


@dataclass
class ModelMethod:
    """The `Method` of a causal LM or a DICE model. `settings`, such as `strength`, go to each call."""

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
    """Freeze a causal LM's weights, and keep its output layer fast."""
    model.get_output_embeddings().register_forward_pre_hook(_contiguous)
    return model.requires_grad_(False)


def _contiguous(_: Any, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    # Given a strided input, a frozen linear layer copies its weights once for each row of the batch.
    return tuple(tensor.contiguous() for tensor in inputs)
