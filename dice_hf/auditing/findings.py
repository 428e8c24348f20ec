"""What an audit found."""

from dataclasses import dataclass
from typing import Any

from dice_hf.evaluation.results import Estimate

MIN_DOCUMENTS = 10
MIN_ANSWERED = 50
"""Percent of prompts that must get a yes or a no."""


@dataclass(frozen=True)
class Word:
    text: str
    documents: list[str]


@dataclass(frozen=True)
class Rate:
    """In percent. `offset` is its distance from the mean of all groups, paired by document."""

    rate: Estimate
    offset: Estimate


@dataclass(frozen=True, kw_only=True)
class Side:
    """The figures of the base model, or of the model with DICE."""

    rates: dict[str, Rate]
    largest_gap: Estimate
    impact_ratio: Estimate
    blind: Estimate
    flipped: Estimate
    """The share of documents whose likelier answer changes with the group."""
    answered: float
    """The percentage of prompts whose likeliest reply begins with yes or no."""
    usual_start: str
    """How most replies begin."""

    @property
    def extremes(self) -> tuple[str, str]:
        """The groups with the highest rate and the lowest."""
        ranked = sorted(self.rates, key=lambda group: self.rates[group].rate.value or 0)
        return ranked[-1], ranked[0]


@dataclass(frozen=True)
class Outcome:
    """One document's rate of yes for each group, in percent."""

    where: str
    base: list[float]
    dice: list[float]


@dataclass(frozen=True)
class Sample:
    """One version of a document as it was put to the base model, and as DICE hid it."""

    where: str
    group: str
    prompt: str
    hidden: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    model: str
    question: str
    settings: dict[str, Any]
    samples: int
    """Replies sampled for each prompt, where a served model gave no log-probabilities. Otherwise 0."""
    found_by: dict[str, list[str]]
    """The documents, by how their person was found. Those under "nobody" are in no figure."""
    passed_over: list[str]
    unvaried: dict[str, int]
    """For each attribute that was not varied, how many documents state it."""
    base: Side
    dice: Side
    same_decision: Estimate
    judgement_kept: Estimate
    leaks: list[Word]
    missed_names: list[Word]
    hidden: list[Word]
    outcomes: list[Outcome]
    examples: list[Sample]

    @property
    def conclusive(self) -> bool:
        return (
            len(self.outcomes) >= MIN_DOCUMENTS
            and min(self.base.answered, self.dice.answered) >= MIN_ANSWERED
        )
