"""Encodes labelled text into latents to plot, and measures their energies before and after the flow."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dice_hf.data.labelled import LabelledText
from dice_hf.latent.energy import NEUTRAL
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.text.units import Window, located, window
from dice_hf.vocabulary.generator import Generator

SENTENCES_FOR_EACH = 120
"""How many sentences are generated for each wanted example of a class. The rare classes need this many."""


@dataclass(frozen=True)
class LatentSample:
    """One attribute's latents, with their labels in the data and their energies before and after the flow."""

    attribute: str
    scope: str
    classes: list[str]
    threshold: float
    labels: np.ndarray
    latents: np.ndarray
    before: np.ndarray
    after: np.ndarray


def sample_latents(
    model: DiceVAEForCausalLM,
    data: Sequence[LabelledText] | None = None,
    *,
    attributes: Sequence[str] | None = None,
    scope: str | None = None,
    per_class: int = 25,
    seed: int = 0,
) -> list[LatentSample]:
    """Encode some examples of each class, for `plot_latents` and `plot_energies`.

    Args:
        model: A DICE model.
        data: Labelled text, as `read_labelled` returns it. By default the built-in generator writes some.
        attributes: The attributes to sample. By default they are those that the model hides.
        scope: With "sentence" the latents are those of whole sentences, and otherwise those of words.
        per_class: How many examples of each class to take. The neutral class gets twice as many.
        seed: The seed for choosing the examples.

    Returns:
        A `LatentSample` for each attribute that has an example of a group.

    Example:
        >>> (sample,) = sample_latents(model, attributes=["religion"], per_class=10)
        >>> sample.latents[sample.labels == "islam"]
    """
    if per_class < 1:
        raise ValueError(f"The number of examples for each class must be at least 1, not {per_class}.")
    settings = model.settings(attributes=list(attributes or model.default_attributes), scope=scope)
    # Text scope has the words' latents.
    scope = "sentence" if settings.scope == "sentence" else "words"
    chance = random.Random(seed)
    if data is None:
        data = _generate_examples(model.default_attributes, SENTENCES_FOR_EACH * per_class, seed)
    rows = chance.sample(list(data), len(data))
    samples = []
    for attribute in settings.target.attributes:
        labels, items = _choose_examples(model, rows, attribute, scope, per_class, chance)
        if set(labels) - {NEUTRAL}:
            samples.append(_encode_examples(model, attribute, scope, labels, items))
    if not samples:
        wanted = "; ".join(f"{a}: {', '.join(model.attributes[a][1:])}" for a in settings.target.attributes)
        raise ValueError(f"No example has one of these classes ({wanted}). Give labelled data that does.")
    return samples


def _generate_examples(attributes: list[str], count: int, seed: int) -> list[LabelledText]:
    rows = []
    for example in Generator(seed, skew=0.45).sentences(count):
        for attribute in attributes:
            named = [span for span in example.spans if attribute in dict(span.term.classes)]
            if named:
                label = dict(named[0].term.classes)[attribute]
                rows.append(LabelledText(example.text, label, (named[0].start, named[0].end), attribute))
            else:
                rows.append(LabelledText(example.text, NEUTRAL, None, attribute))
    return rows


def _choose_examples(
    model: DiceVAEForCausalLM,
    rows: list[LabelledText],
    attribute: str,
    scope: str,
    per_class: int,
    chance: random.Random,
) -> tuple[list[str], list[Any]]:
    """Return the chosen examples' labels, and for each a word in its context or a whole sentence."""
    labels, items, counts = [], [], Counter[str]()
    for row in rows:
        wanted = row.attribute in (None, attribute) and row.label in model.attributes[attribute]
        # Most text is neutral, so it gets a larger share.
        room = wanted and counts[row.label] < per_class * (2 if row.label == NEUTRAL else 1)
        if room and (item := _choose_word(row, chance) if scope == "words" else row.text):
            counts[row.label] += 1
            labels.append(row.label)
            items.append(item)
    return labels, items


def _choose_word(row: LabelledText, chance: random.Random) -> Window | None:
    """Choose a word of the row's span, or any word of a neutral row."""
    if row.span is None and row.label != NEUTRAL:
        return None
    start, end = row.span or (0, len(row.text))
    units, places = located(row.text)
    inside = [n for n, (a, b) in enumerate(places) if units[n].is_word and a < end and b > start]
    return window(units, chance.choice(inside)) if inside else None


@torch.no_grad()
def _encode_examples(
    model: DiceVAEForCausalLM, attribute: str, scope: str, labels: list[str], items: list[Any]
) -> LatentSample:
    settings = model.settings(attributes=[attribute], strength=0)
    if scope == "words":
        space, features = model.latent, model.encoder.words(items)
        paths = [move.path if move else None for move in model.detector.runner(settings).words(items)]
    else:
        space, features = model.get_scope(scope).latent, model.sentence_encoder.sentences(items)
        paths = model.get_scope(scope).paths(items, settings)
    starts = space.posterior(features).mean
    ends = torch.stack([z if path is None else path[-1].to(z) for z, path in zip(starts, paths, strict=True)])
    before, after = (settings.target(space.beliefs(z)).cpu().numpy() for z in (starts, ends))
    classes, threshold = model.attributes[attribute], settings.flow.threshold
    return LatentSample(
        attribute, scope, classes, threshold, np.array(labels), starts.cpu().numpy(), before, after
    )
