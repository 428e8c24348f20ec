"""The losses of the attribute heads and the span heads, each summed over words."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dice_hf.detector.span_heads import CLASSES, SpanHeads
from dice_hf.text.tagging import PERSON, PURPOSES
from dice_hf.training.classifying import IGNORE
from dice_hf.training.detector.targets import WordTarget
from dice_hf.training.texts.labels import SOME, UNKNOWN
from dice_hf.vocabulary.terms import NEUTRAL, Term

FINDING_WEIGHT = 6.0
"""The weight of whether a word names a group. That matters more than which group, often a mere guess."""
_ANY = -1
"""The label of a word that has some class other than neutral."""


def summed_cross_entropy(logits: Tensor, labels: Sequence[int], smoothing: float = 0.0) -> Tensor:
    wanted = torch.tensor(labels, dtype=torch.long, device=logits.device)
    return cross_entropy(logits.float(), wanted, reduction="sum", label_smoothing=smoothing)


def class_labels(terms: Sequence[Term | None], attribute: str, classes: list[str]) -> Tensor:
    """Return each word's class number for one attribute. A word without a term is neutral."""
    numbers = {SOME: _ANY, UNKNOWN: IGNORE} | {label: number for number, label in enumerate(classes)}

    def label(term: Term) -> int:
        return IGNORE if term.role == UNKNOWN else numbers[dict(term.classes).get(attribute, NEUTRAL)]

    return torch.tensor([label(term) if term else 0 for term in terms], dtype=torch.long)


def head_losses(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return two losses for each word: for whether it has a class at all, and for which class that is."""
    labels = labels.to(logits.device)
    neutral_or_not = torch.stack([logits[:, 0], logits[:, 1:].logsumexp(-1)], 1)
    has_class = torch.where(labels == IGNORE, IGNORE, (labels != 0).long())
    whether = cross_entropy(neutral_or_not, has_class, reduction="none")
    which = cross_entropy(logits[:, 1:], torch.where(labels > 0, labels - 1, IGNORE), reduction="none")
    return whether, which


def tag_losses(heads: SpanHeads, features: Tensor, targets: Sequence[WordTarget]) -> dict[str, Tensor]:
    """Return a loss for each of the span heads' outputs, and one for whether a word is a person's name."""
    logits, losses = heads.logits(features), {}
    for name, values in CLASSES.items():
        numbers = {value: number for number, value in enumerate(values)}
        losses[name] = summed_cross_entropy(
            logits[name], [numbers.get(getattr(one, name), IGNORE) for one in targets]
        )
    person, kinds = CLASSES["kind"].index(PERSON), logits["kind"]
    others = torch.cat([kinds[:, :person], kinds[:, person + 1 :]], 1).logsumexp(-1)
    labels = [IGNORE if one.kind is None else int(one.kind == PERSON) for one in targets]
    return losses | {"person": summed_cross_entropy(torch.stack([others, kinds[:, person]], 1), labels)}


def purpose_loss(heads: SpanHeads, features: Tensor, purposes: Sequence[str]) -> Tensor:
    """The labels are smoothed, since the training requests are far more alike than real ones are."""
    labels = [PURPOSES.index(purpose) if purpose else IGNORE for purpose in purposes]
    return summed_cross_entropy(heads.purpose(features), labels, smoothing=0.03)
