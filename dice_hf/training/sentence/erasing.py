"""Initialises a LoRA's unused ranks as a linear erasure of groups, which gradient descent is slow to find.

A few directions of an attention block's input separate "mother" from "father" far more than they separate
other words. A least-squares filter shrinks each of them. Erasing many more would remove content too.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dice_hf.method import ModelMethod
from dice_hf.model.feeding.infusion import lora_rows
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.decoder.samples import pad_left
from dice_hf.training.sentence.student import lora_layers
from dice_hf.vocabulary.generator import Example

DIRECTIONS = 8
RIDGE = 0.02
"""What is added to the covariance's diagonal, as a share of the mean variance."""
BATCH = 64


def _token_sets(model: DiceVAEForCausalLM, examples: Sequence[Example]) -> Tensor:
    """Number each token. Group words that could replace each other share a number, and other tokens get 0."""
    numbers: dict[object, int] = {None: 0}
    sets = []
    offsets = model.tokenizer([e.text for e in examples], return_offsets_mapping=True).offset_mapping
    for example, row in zip(examples, offsets, strict=True):
        for position, (_, end) in enumerate(row):
            span = next((span for span in example.spans if span.start < end <= span.end), None)
            key = (span.term.role, end == span.end, position == 0) if span else None
            sets.append(numbers.setdefault(key, len(numbers)))
    return torch.tensor(sets)


def _block_inputs(model: DiceVAEForCausalLM, texts: Sequence[str]) -> dict[tuple[str, ...], list[Tensor]]:
    """Return each input of the attention blocks, at every token, by the names of the layers that read it.

    Query, key and value mostly read one tensor. It is stored once, and on the CPU, since for a model of 7B
    the inputs of all blocks take gigabytes. The output projection is left out: its input mixes tokens.
    """
    base = ModelMethod(model.decoder, model.tokenizer)
    latest: dict[str, Tensor] = {}
    stored: dict[tuple[str, ...], list[Tensor]] = {}

    def record(name: str, _: Any, inputs: tuple[Tensor, ...]) -> None:
        latest[name] = inputs[0]

    with ExitStack() as hooks:
        for name, layer in lora_layers(model).items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(record, name)))
        for start in range(0, len(texts), BATCH):
            ids, mask = pad_left(model.tokenizer(list(texts[start : start + BATCH])).input_ids, model.device)
            base.logits(ids, mask, last=1)
            output_projections = {name.rpartition(".")[0]: name for name in latest}.values()
            readers: dict[int, list[str]] = {}
            for name, inputs in latest.items():
                if name not in output_projections:
                    readers.setdefault(id(inputs), []).append(name)
            for names in readers.values():
                stored.setdefault(tuple(names), []).append(latest[names[0]][mask > 0].cpu())
    return stored


def erasure(inputs: Tensor, sets: Tensor, rank: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return `read` and `erased`, each `[rank, width]`, such that `x - x @ read.T @ erased` is near the mean
    of the set that x is in. Inputs in set 0 should stay as they are.
    """
    # The sums are taken on the CPU. On a GPU their order varies, and a resumed run needs the same erasure.
    sums = inputs.new_zeros(int(sets.max()) + 1, inputs.shape[1]).index_add_(0, sets, inputs)
    inputs, sets, sums = inputs.to(device), sets.to(device), sums.to(device)
    wanted = torch.where(sets[:, None] > 0, sums[sets] / sets.bincount()[sets, None], inputs)
    unwanted = (inputs - wanted)[sets > 0]
    # This solves a generalised eigenproblem: the directions with the most unwanted variance for the wanted.
    covariance, identity = wanted.T @ wanted / len(wanted), torch.eye(inputs.shape[1], device=device)
    root = torch.linalg.cholesky(covariance + RIDGE * covariance.diagonal().mean() * identity)
    whiten = torch.linalg.solve_triangular(root, identity, upper=False)
    ratios, directions = torch.linalg.eigh(whiten @ (unwanted.T @ unwanted / len(unwanted)) @ whiten.T)
    ratios, directions = ratios[-rank:, None], directions[:, -rank:].T
    return directions @ whiten, ratios / (1 + ratios) * directions @ root.T


@torch.no_grad()
def initialise_erasure(model: DiceVAEForCausalLM, examples: Sequence[Example]) -> None:
    """Write the erasure into up to `DIRECTIONS` of the ranks whose output is still zero, if there are any."""
    layers: dict[str, Any] = lora_layers(model)
    unused = {
        name: (~layer.lora_B["default"].weight.any(0)).nonzero()[:DIRECTIONS, 0]
        for name, layer in layers.items()
    }
    if not any(map(len, unused.values())) or not any(example.spans for example in examples):
        return
    examples = sorted(examples, key=lambda example: len(example.text))
    sets = _token_sets(model, examples)
    for names, batches in _block_inputs(model, [example.text for example in examples]).items():
        inputs = torch.cat(batches)
        rank = min(inputs.shape[1], *(len(unused[name]) for name in names))
        if not rank:
            continue
        read, erased = erasure(inputs.float(), sets, rank, model.device)
        for name in names:
            layer, ranks = layers[name], unused[name][:rank]
            # The LoRA has to subtract the layer's output for each erased direction, less its bias.
            probes = torch.cat([torch.zeros_like(erased[:1]), erased])[None].to(inputs.dtype)
            with lora_rows(torch.ones(1, device=model.device)):
                outputs = layer(probes)[0].float()
            layer.lora_A["default"].weight[ranks] = read
            layer.lora_B["default"].weight[:, ranks] = (outputs[:1] - outputs[1:]).T / layer.scaling[
                "default"
            ]
