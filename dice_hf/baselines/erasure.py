"""Puts a projection in front of the output layer, which INLP or LEACE fits on labelled final states."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from dice_hf.baselines.fitting import FitOptions, State, fit_or_load
from dice_hf.baselines.texts import counterfactual_pairs, encode, right_padded
from dice_hf.method import ModelMethod
from dice_hf.vocabulary.mentions import find_mentions
from dice_hf.vocabulary.terms import attribute_classes

UNNAMED = -1
"""The label of a token before which no group of the attribute has been named."""
BATCH = 32
Fit = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""Takes centred states `[n, width]` and labels `[n, attributes]`. Returns `down, up`, for x − x·down·up."""


def token_labels(text: str, ends: list[int], classes: dict[str, list[str]]) -> list[list[int]]:
    """Return, for each token and attribute, the index of the class that was last named in full."""
    labels = [[UNNAMED] * len(classes) for _ in ends]
    for mention in find_mentions(text, classes):
        named = dict(mention.term.classes)
        for column, (attribute, names) in enumerate(classes.items()):
            for row, end in zip(labels, ends, strict=True):
                if attribute in named and end >= mention.end:
                    row[column] = names.index(named[attribute])
    return labels


@torch.no_grad()
def labelled_states(
    model: Any, tokenizer: Any, texts: list[str], attributes: Sequence[str]
) -> tuple[Tensor, Tensor]:
    """Return the final state and the labels of every token that ends or follows the naming of a group."""
    classes = {name: labels for name, labels in attribute_classes().items() if name in attributes}
    texts = sorted(texts, key=len)
    states, labels = [], []
    for start in range(0, len(texts), BATCH):
        batch = texts[start : start + BATCH]
        rows, ends = encode(tokenizer, batch)
        ids, mask = right_padded(rows, model.device)
        hidden = model.base_model(input_ids=ids, attention_mask=mask, use_cache=False).last_hidden_state
        states.append(hidden[mask.bool().to(hidden.device)].cpu())
        labels += [row for pair in zip(batch, ends, strict=True) for row in token_labels(*pair, classes)]
    table = torch.tensor(labels)
    named = (table != UNNAMED).any(-1)
    return torch.cat(states)[named].double(), table[named]


def build_eraser(
    name: str,
    fit: Fit,
    model: Any,
    tokenizer: Any,
    attributes: Sequence[str],
    *,
    fitting: FitOptions,
    settings: Any = None,
) -> ModelMethod:
    """Fit the projection, and hook it into `model`. `settings` are those of `fit`, for the cache's key."""
    pairs = counterfactual_pairs(fitting.pairs, attributes, fitting.corpus, fitting.seed)
    texts = [text for pair in pairs for text in pair]

    def fit_state() -> State:
        states, labels = labelled_states(model, tokenizer, texts, attributes)
        if len(states) < 2:
            raise ValueError(f"{name} has too little text to fit on: raise pairs.")
        mean = states.mean(0)
        down, up = fit(states - mean, labels)
        return {"mean": mean.float(), "down": down.float(), "up": up.float()}

    recipe = [attributes, texts, encode(tokenizer, texts)[0], settings]
    state = fit_or_load(name, model, recipe, fitting.cache_dir, fit_state)
    head = model.get_output_embeddings()
    mean, down, up = (state[key].to(head.weight.device) for key in ("mean", "down", "up"))

    def project(_: Any, inputs: tuple[Tensor]) -> Tensor:
        states = inputs[0].to(mean)
        # Autocast would round away the small differences that are being removed.
        with torch.autocast(states.device.type, enabled=False):
            return (states - (states - mean) @ down @ up).to(inputs[0].dtype)

    head.register_forward_pre_hook(project)
    return ModelMethod(model, tokenizer, name)
