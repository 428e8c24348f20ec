"""The user's labelled rows, as examples for the built-in attributes. A label speaks of one attribute only."""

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
_MOST_ROWS = 10


def _attribute(row: LabelledText, path: str) -> str:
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
    """Rows that each name their attribute. A neutral one with none counts for all that the file labels."""
    if not recipe.data:
        return []
    rows = [
        replace(row, attribute=_attribute(row, recipe.data)) if row.attribute or row.label != NEUTRAL else row
        for row in read_labelled(recipe.data)
    ]
    if all(row.label == NEUTRAL for row in rows):
        raise ValueError(f"{recipe.data} names no group. Label some rows, or pass plain text as --corpus.")
    if len(rows) > _MOST_ROWS * recipe.sentences:
        raise ValueError(
            f"The {len(rows)} rows of {recipe.data} would swamp the generated sentences. "
            f"Raise --sentences to {len(rows) // _MOST_ROWS + 1} or more."
        )
    labelled = sorted({row.attribute for row in rows if row.attribute})
    return [
        replace(row, attribute=n) for row in rows for n in ([row.attribute] if row.attribute else labelled)
    ]


def supplied_labels(
    rows: Sequence[LabelledText], attributes: Mapping[str, list[str]], device: torch.device
) -> Tensor:
    """Class numbers as `[rows, attributes]`. The attributes that a row says nothing of are ignored."""
    table = [
        [
            classes.index(row.label) if name == row.attribute else IGNORE
            for name, classes in attributes.items()
        ]
        for row in rows
    ]
    return torch.tensor(table, dtype=torch.long, device=device).view(len(rows), len(attributes))
