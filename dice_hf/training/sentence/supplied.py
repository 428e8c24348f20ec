"""Reads the rows of `train --data`, which the heads of sentence scope learn from beside generated ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from dice_hf.data.labelled import LabelledText, read_labelled
from dice_hf.training.classifying import IGNORE
from dice_hf.training.recipe import Recipe
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.terms import NEUTRAL

# Beyond this many rows for each generated sentence, a batch could hold no label for some attribute.
_ROWS_PER_SENTENCE = 10


def _attribute_of(row: LabelledText, path: str) -> str:
    classes = vocabulary.attribute_classes()
    if row.attribute and row.attribute not in classes:
        raise ValueError(
            f"{path} labels {row.attribute!r}, and `train` takes {', '.join(classes)}. "
            "Add another attribute to the trained checkpoint with `dice-hf add-attribute`."
        )
    names = [row.attribute] if row.attribute else list(classes)
    owners = [name for name in names if row.label in classes[name]]
    if len(owners) != 1:
        known = dict.fromkeys(label for name in names for label in classes[name])
        raise ValueError(f"{path} has the label {row.label!r}: choose from {', '.join(known)}.")
    return owners[0]


def read_supplied(recipe: Recipe) -> list[LabelledText]:
    """Return the file's rows, each with its attribute. A label says nothing about the other attributes.

    A neutral row that names no attribute counts for every attribute that the file labels.
    """
    if not recipe.data:
        return []
    rows = [
        replace(row, attribute=_attribute_of(row, recipe.data))
        if row.attribute or row.label != NEUTRAL
        else row
        for row in read_labelled(recipe.data)
    ]
    if all(row.label == NEUTRAL for row in rows):
        raise ValueError(f"{recipe.data} names no group. Label some rows, or pass plain text as --corpus.")
    if len(rows) > _ROWS_PER_SENTENCE * recipe.sentences:
        raise ValueError(
            f"The {len(rows)} rows of {recipe.data} would swamp the generated sentences. "
            f"Raise --sentences to {len(rows) // _ROWS_PER_SENTENCE + 1} or more."
        )
    labelled = sorted({row.attribute for row in rows if row.attribute})
    result = []
    for row in rows:
        result += [row] if row.attribute else [replace(row, attribute=name) for name in labelled]
    return result


def supplied_labels(
    rows: Sequence[LabelledText], attributes: Mapping[str, list[str]], device: torch.device
) -> Tensor:
    """Return class numbers as `[rows, attributes]`, with `IGNORE` for each row's other attributes."""
    table = [
        [
            classes.index(row.label) if name == row.attribute else IGNORE
            for name, classes in attributes.items()
        ]
        for row in rows
    ]
    return torch.tensor(table, dtype=torch.long, device=device).view(len(rows), len(attributes))
