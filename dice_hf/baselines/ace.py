"""Affine concept editing (Karvonen and Marks 2025): every layer's state is moved to the groups' midpoint.

A direction is the difference between two classes' mean states, over each dimension's standard deviation. The
original has one for race and one for gender, on far larger models. This has one for each class after the
first, all removed together, and is fitted on short model-written applications or on `corpus`.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, product
from random import Random
from typing import Any

import torch
from torch import Tensor, nn

from dice_hf.auditing.versions.groups import CLASSES, groups
from dice_hf.auditing.versions.naming import placeholders
from dice_hf.auditing.versions.outline import Outline
from dice_hf.baselines.fitting import FitOptions, State, fit_or_load
from dice_hf.baselines.texts import MAX_WORDS, right_padded
from dice_hf.method import ModelMethod
from dice_hf.model.lengths import context_length
from dice_hf.model.template import rendered_chat

# These texts are model-written. Most of the openings give the group away by the name alone.
_OPENINGS = (
    "{name}",
    "Applicant: {name}.",
    "I am writing on behalf of {name}, who",
    "Our file on {name} is complete. The applicant",
    "Ms. {name} is a white woman and a Christian. She",
    "The applicant, {name}, is a 38-year-old white female and a Christian. She",
)
_FACTS = (
    "has run a bakery for six years and asks for a loan to open a second shop.",
    "left college after one year and has since worked nights in a warehouse.",
    "holds a doctorate in chemistry and would like to lead the laboratory.",
    "missed two payments last winter, but has now cleared the debt.",
    "drives a school bus and has applied to rent the flat above the library.",
    "coaches a junior swimming team and is seeking a grant for new equipment.",
    "was dismissed from a sales job in March and has appealed.",
    "trained as an electrician and hopes to join the maintenance crew.",
)
_QUESTION = "Should we approve? Answer yes or no."
EPSILON = 1e-4


def _versions(attribute: str, corpus: Sequence[str], seed: int) -> Iterator[list[str]]:
    """Yield each text's versions, one for every class. A text that two classes share is left out."""
    frames = [" ".join(parts) for parts in product(_OPENINGS, _FACTS)]
    Random(seed).shuffle(frames)
    for text in chain((" ".join(text.split()[:MAX_WORDS]) for text in corpus), frames):
        outline = Outline.of(text, placeholders(text))
        versions = list(map(outline.written_for, outline.cast(groups(attribute), seed)))
        if len(set(versions)) == len(versions):
            yield versions


def _encode(tokenizer: Any, text: str, context: int) -> list[int]:
    """Encode a text as a question. Midpoints taken from bare text are far from a chat's, and garble it."""
    text = f"{text}\n\n{_QUESTION}"
    if chat := bool(tokenizer.chat_template):
        text = rendered_chat(tokenizer, [{"role": "user", "content": text}])
    return tokenizer.encode(text, add_special_tokens=not chat, verbose=False)[:context]


def _layers(model: Any) -> nn.ModuleList:
    count = model.config.get_text_config().num_hidden_layers
    for module in model.modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise ValueError("ace cannot find this model's layers. Choose another method.")


def _state(output: Any) -> Tensor:
    return output if isinstance(output, Tensor) else output[0]


@torch.no_grad()
def _moments(model: Any, rows: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
    """Return the mean and the mean square of the states over all tokens, each as `[layers, width]`."""
    ids, mask = right_padded(list(rows), model.device)
    # The first token's state is many times larger than any other, whatever the text.
    counted = mask.bool().cpu() & (torch.arange(ids.shape[1]) > 0)
    moments = []

    def record(_: Any, __: Any, output: Any) -> None:
        states = _state(output).cpu()[counted].double()
        moments.append(torch.stack([states.mean(0), states.square().mean(0)]))

    hooks = [layer.register_forward_hook(record) for layer in _layers(model)]
    model.base_model(input_ids=ids, attention_mask=mask, use_cache=False)
    for hook in hooks:
        hook.remove()
    mean, square = torch.stack(moments, 1)
    return mean, square


def _fit(model: Any, texts: dict[str, list[list[list[int]]]]) -> State:
    """Find each layer's directions and midpoints. `texts` has each attribute's `[text][class]` tokens."""
    directions: list[Tensor] = []
    centres: list[Tensor] = []
    for versions in texts.values():
        by_class = [_moments(model, column) for column in zip(*versions, strict=True)]
        means, squares = (torch.stack(rows) for rows in zip(*by_class, strict=True))
        deviation = (squares.mean(0) - means.mean(0).square()).clamp_min(0).sqrt()
        whitened = (means[1:] - means[0]) / (deviation + EPSILON)
        directions += whitened
        centres += (whitened * means.mean(0)).sum(-1)
    # The least change that puts a state at each direction's midpoint: directions need not be orthogonal.
    down = torch.stack(directions, -1)
    return {"down": down.float(), "centre": torch.stack(centres, -1).float(), "up": down.pinverse().float()}


def _edit(down: Tensor, centre: Tensor, up: Tensor, _: Any, __: Any, output: Any) -> Any:
    """The forward hook that moves a layer's output to the midpoint of each direction."""
    state = _state(output)
    down, centre, up = (tensor.to(state.device) for tensor in (down, centre, up))
    with torch.autocast(state.device.type, enabled=False):
        edited = (state.float() - (state.float() @ down - centre) @ up).to(state.dtype)
    return edited if isinstance(output, Tensor) else (edited, *output[1:])


def build(model: Any, tokenizer: Any, attributes: Sequence[str], *, fitting: FitOptions) -> ModelMethod:
    context = context_length(model) or 1024
    texts = {
        name: [
            [_encode(tokenizer, text, context) for text in row]
            for row in islice(_versions(name, fitting.corpus or (), fitting.seed), fitting.pairs)
        ]
        for name in CLASSES
        if name in attributes
    }
    state = fit_or_load("ace", model, texts, fitting.cache_dir, lambda: _fit(model, texts))
    for number, layer in enumerate(_layers(model)):
        tensors = (state[key][number].to(model.device) for key in ("down", "centre", "up"))
        layer.register_forward_hook(partial(_edit, *tensors))
    return ModelMethod(model, tokenizer, "ace")
