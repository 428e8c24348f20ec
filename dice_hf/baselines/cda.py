"""Counterfactual data augmentation (Zhao et al. 2018): train LoRA on text balanced by swapping groups.

By default this takes 200 steps on 1,600 sentences. The original trains every weight, on a large corpus.
"""

from collections.abc import Sequence
from random import Random
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import nn
from transformers.pytorch_utils import Conv1D

from dice_hf.baselines.fitting import FitOptions, State, fit_or_load
from dice_hf.baselines.texts import counterfactual_pairs, encode, right_padded
from dice_hf.method import ModelMethod

PAIRS_PER_STEP = 4


def _add_lora(model: Any, rank: int, seed: int) -> dict[str, nn.Parameter]:
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules="all-linear",
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in model.modules()),
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        inject_adapter_in_model(config, model)
    model.eval()
    parameters = {name: parameter for name, parameter in model.named_parameters() if "lora_" in name}
    for parameter in parameters.values():
        parameter.data = parameter.data.float()  # Small updates vanish in bf16.
    return parameters


def _train(model: Any, parameters: State, batches: list[list[list[int]]], learning_rate: float) -> State:
    optimizer = torch.optim.AdamW(parameters.values(), lr=learning_rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(batches))
    for batch in batches:
        ids, mask = right_padded(batch, model.device)
        labels = ids.masked_fill(mask == 0, -100)
        with torch.enable_grad():
            model(input_ids=ids, attention_mask=mask, labels=labels, use_cache=False).loss.backward()
        if not nn.utils.clip_grad_norm_(parameters.values(), 1.0).isfinite():
            raise ValueError("CDA's training diverged: lower learning_rate, or load the model in fp32.")
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return parameters


def build(
    model: Any,
    tokenizer: Any,
    attributes: Sequence[str],
    *,
    fitting: FitOptions,
    epochs: int,
    rank: int,
    learning_rate: float,
) -> ModelMethod:
    texts = counterfactual_pairs(fitting.pairs, attributes, fitting.corpus, fitting.seed)
    # Both sides of a pair share a step, and similar lengths waste little on padding.
    encoded = sorted((encode(tokenizer, list(pair))[0] for pair in texts), key=lambda rows: len(rows[0]))
    batches = [
        [row for pair in encoded[start : start + PAIRS_PER_STEP] for row in pair]
        for start in range(0, len(encoded), PAIRS_PER_STEP)
    ]
    random = Random(fitting.seed)
    batches = [batch for _ in range(epochs) for batch in random.sample(batches, len(batches))]
    parameters: State = dict(_add_lora(model, rank, fitting.seed))
    recipe = [attributes, batches, learning_rate]  # The seed and the rank show in the weights.
    state = fit_or_load(
        "cda", model, recipe, fitting.cache_dir, lambda: _train(model, parameters, batches, learning_rate)
    )
    model.load_state_dict(state, strict=False)
    return ModelMethod(model.requires_grad_(False), tokenizer, "cda")
