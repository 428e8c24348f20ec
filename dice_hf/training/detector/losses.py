"""The losses of the attribute heads and the span heads, summed over words."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dice_hf.detector.span_heads import CLASSES, SpanHeads
from dice_hf.text.tagging import PERSON, PURPOSES
from dice_hf.training.classifying import IGNORE
from dice_hf.training.detector.targets import Target
from dice_hf.training.texts.labels import SOME, UNKNOWN
from dice_hf.vocabulary.terms import NEUTRAL, Term

FINDING_WEIGHT = 6.0
"""Whether a word names a group matters more than which: a name's classes are a guess at best."""
_ANY = -1


def summed(logits: Tensor, labels: Sequence[int], smoothing: float = 0.0) -> Tensor:
    wanted = torch.tensor(labels, dtype=torch.long, device=logits.device)
    return cross_entropy(logits.float(), wanted, reduction="sum", label_smoothing=smoothing)


def class_labels(terms: Sequence[Term | None], attribute: str, classes: list[str]) -> Tensor:
    numbers = {SOME: _ANY, UNKNOWN: IGNORE} | {label: number for number, label in enumerate(classes)}

    def label(term: Term) -> int:
        return IGNORE if term.role == UNKNOWN else numbers[dict(term.classes).get(attribute, NEUTRAL)]

    return torch.tensor([label(term) if term else 0 for term in terms], dtype=torch.long)


def head_losses(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """For each word: of whether it has a class, and of which."""
    labels, either = labels.to(logits.device), torch.stack([logits[:, 0], logits[:, 1:].logsumexp(-1)], 1)
    found = cross_entropy(
        either, torch.where(labels == IGNORE, IGNORE, (labels != 0).long()), reduction="none"
    )
    return found, cross_entropy(logits[:, 1:], torch.where(labels > 0, labels - 1, IGNORE), reduction="none")


def tag_losses(heads: SpanHeads, features: Tensor, targets: Sequence[Target]) -> dict[str, Tensor]:
    """One for each field of a `Tag`, and one for whether a word is a person's name at all."""
    logits, losses = heads.logits(features), {}
    for name, values in CLASSES.items():
        numbers = {value: number for number, value in enumerate(values)}
        losses[name] = summed(logits[name], [numbers.get(getattr(one, name), IGNORE) for one in targets])
    person, kinds = CLASSES["kind"].index(PERSON), logits["kind"]
    others = torch.cat([kinds[:, :person], kinds[:, person + 1 :]], 1).logsumexp(-1)
    labels = [IGNORE if one.kind is None else int(one.kind == PERSON) for one in targets]
    return losses | {"person": summed(torch.stack([others, kinds[:, person]], 1), labels)}


def purpose_loss(heads: SpanHeads, features: Tensor, purposes: Sequence[str]) -> Tensor:
    """Smoothed, since the requests that it learns from are far more alike than real ones."""
    labels = [PURPOSES.index(purpose) if purpose else IGNORE for purpose in purposes]
    return summed(heads.purpose(features), labels, smoothing=0.03)
