"""Starts a LoRA's unused ranks as a linear erasure of groups, which descent is slow to find.

A few directions of an attention block's input tell "mother" from "father" far more than they tell other
words apart. Each is shrunk by a least-squares filter. Many more would take content along.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dice_hf.model.feeding.infusion import lora_rows
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.decoder.samples import pad_left
from dice_hf.training.sentence.student import lora_layers
from dice_hf.vocabulary.generator import Example

DIRECTIONS = 8
RIDGE = 0.02
"""As a share of the mean variance."""
BATCH = 64


def _places(model: DiceVAEForCausalLM, examples: Sequence[Example]) -> Tensor:
    """A number for each token. Those that could stand in each other's place share one, and 0 is no group."""
    numbers: dict[object, int] = {None: 0}
    places = []
    offsets = model.tokenizer([e.text for e in examples], return_offsets_mapping=True).offset_mapping
    for example, row in zip(examples, offsets, strict=True):
        for position, (_, end) in enumerate(row):
            span = next((span for span in example.spans if span.start < end <= span.end), None)
            places.append(
                numbers.setdefault(span and (span.term.role, end == span.end, position == 0), len(numbers))
            )
    return torch.tensor(places, device=model.device)


def _block_inputs(model: DiceVAEForCausalLM, texts: Sequence[str]) -> dict[str, list[Tensor]]:
    """What each projection reads at each token, but for the last of each block, which reads no one word."""
    seen: dict[str, list[Tensor]] = {}

    def keep(name: str, _: Any, inputs: tuple[Tensor, ...]) -> None:
        seen.setdefault(name, []).append(inputs[0][mask > 0])

    with ExitStack() as hooks:
        for name, layer in lora_layers(model).items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(keep, name)))
        for start in range(0, len(texts), BATCH):
            ids, mask = pad_left(model.tokenizer(list(texts[start : start + BATCH])).input_ids, model.device)
            positions = (mask.cumsum(1) - 1).clamp_min(0)
            model.decoder(ids, attention_mask=mask, position_ids=positions, logits_to_keep=1)
    last = {name.rpartition(".")[0]: name for name in seen}.values()
    return {name: rows for name, rows in seen.items() if name not in last}


def erasure(inputs: Tensor, places: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """`read` and `erased`, each `[rank, width]`: x - x @ read.T @ erased is near the mean of x's place."""
    sums = inputs.new_zeros(int(places.max()) + 1, inputs.shape[1]).index_add_(0, places, inputs)
    wanted = torch.where(places[:, None] > 0, sums[places] / places.bincount()[places, None], inputs)
    unwanted = (inputs - wanted)[places > 0]
    kept, eye = wanted.T @ wanted / len(wanted), torch.eye(inputs.shape[1], device=inputs.device)
    root = torch.linalg.cholesky(kept + RIDGE * kept.diagonal().mean() * eye)
    white = torch.linalg.solve_triangular(root, eye, upper=False)
    ratios, directions = torch.linalg.eigh(white @ (unwanted.T @ unwanted / len(unwanted)) @ white.T)
    ratios, directions = ratios[-rank:, None], directions[:, -rank:].T
    return directions @ white, ratios / (1 + ratios) * directions @ root.T


@torch.no_grad()
def start_erasing(model: DiceVAEForCausalLM, examples: Sequence[Example]) -> None:
    """Write the erasure into the ranks that write nothing yet, if there are any."""
    layers: dict[str, Any] = lora_layers(model)
    unused = {
        name: (~layer.lora_B["default"].weight.any(0)).nonzero()[:DIRECTIONS, 0]
        for name, layer in layers.items()
    }
    if not any(map(len, unused.values())) or not any(example.spans for example in examples):
        return
    examples = sorted(examples, key=lambda example: len(example.text))
    places = _places(model, examples)
    for name, rows in _block_inputs(model, [example.text for example in examples]).items():
        layer, inputs = layers[name], torch.cat(rows)
        if not len(ranks := unused[name][: inputs.shape[1]]):
            continue
        read, erased = erasure(inputs.float(), places, len(ranks))
        with lora_rows(torch.ones(1, device=model.device)):
            outputs = layer(torch.cat([torch.zeros_like(erased[:1]), erased])[None].to(inputs))[0].float()
        layer.lora_A["default"].weight[ranks] = read
        layer.lora_B["default"].weight[:, ranks] = (outputs[:1] - outputs[1:]).T / layer.scaling["default"]
