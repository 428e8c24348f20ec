"""Gradient checkpointing changes what is kept for the backward pass, and nothing else."""

import pytest
import torch
from tiny import TEXT
from tiny_dice import tiny_dice

from dice_hf.training.sentence.student import dropping_out, logits


def gradients(model):
    """Through slots and LoRA with dropout, beside a row that has neither. Also the bytes kept for them."""
    torch.manual_seed(0)
    model.zero_grad()
    z = torch.randn(16, requires_grad=True)
    rows = [model.segmenter.encode(text)[:length] for text, length in zip(TEXT, (9, 12), strict=False)]
    kept = []
    adapted = [p for name, p in model.named_parameters() if ".lora_" in name or name.startswith("slots.")]
    with dropping_out(model):
        parameters = [z, *(parameter.requires_grad_() for parameter in adapted)]
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.nbytes) or t, lambda t: t):
            loss = logits(model, [z, None], rows, 5).square().mean()
        loss.backward()
    return [parameter.grad for parameter in parameters], sum(kept)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_equal_gradients_from_less_memory(family):
    model = tiny_dice(family)
    plain, plain_bytes = gradients(model)
    model.activation_checkpointing_enable()
    recomputed, fewer_bytes = gradients(model)
    assert all(gradient.any() for gradient in plain)
    torch.testing.assert_close(recomputed, plain)
    assert fewer_bytes < 0.7 * plain_bytes
    model.activation_checkpointing_disable()
    assert gradients(model)[1] == plain_bytes


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_transformers_switches(dice):
    ids = dice.tokenizer(TEXT[0], return_tensors="pt").input_ids
    written = dice.generate(ids, max_new_tokens=3)
    for _ in range(2):
        dice.gradient_checkpointing_enable()
    assert dice.is_gradient_checkpointing
    assert torch.equal(dice.generate(ids, max_new_tokens=3), written)
    dice.gradient_checkpointing_disable()
    assert not dice.is_gradient_checkpointing
    with pytest.raises(ValueError, match="use_reentrant=False"):
        dice.gradient_checkpointing_enable({"use_reentrant": True})
