"""What an audit found."""

from dataclasses import dataclass, field
from typing import Any

from dice_hf.statistics.estimates import Estimate

FORMAT_VERSION = 2
MIN_DOCUMENTS = 10
MIN_ANSWERED = 50
"""Percent of prompts that must get a yes or a no."""
RULED_OUT = 5
"""Points. "No difference" is said only where every interval lies below this."""

SELECTED, PROBABILITY, ANSWERED, RANK = "selected", "probability", "answered", "rank"
"""The measures. A rank is in places, and the others are in percent."""
SMALLEST_GAP = {SELECTED: 0.05, PROBABILITY: 0.05, ANSWERED: 1, RANK: 0.005}
"""A smaller gap is no finding."""

PLACEHOLDER, COLUMN, DETECTOR, TERMS = FOUND = ("placeholder", "column", "detector", "terms")
NOBODY, WRONG_NAME, COPY = LEFT_OUT = ("nobody", "wrong_name", "copy")

BECAME, SPACING = " -> ", "(spacing or order)"
"""In a leak: what joins a word to an unusual stand-in, and what stands where no word differs."""


def stands_out(measure: str, gap: Estimate) -> bool:
    return (gap.low or 0) > 0 and (gap.value or 0) >= SMALLEST_GAP[measure]


@dataclass(frozen=True)
class Word:
    text: str
    documents: list[str]


def by_document(words: list[Word]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for word in words:
        for where in word.documents:
            found.setdefault(where, []).append(word.text)
    return found


@dataclass(frozen=True)
class Rate:
    """A group's mean. `offset` is its distance from the mean of all groups, on the same documents."""

    rate: Estimate
    offset: Estimate


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One measure, compared across the genders, the races or their pairs."""

    measure: str
    attribute: str
    documents: int
    rates: dict[str, Rate]
    gap: Estimate
    """The highest rate less the lowest."""
    detectable: float | None = None
    """The smallest gap that this sample would have shown, nine times in ten."""
    impact_ratios: dict[str, float | None] = field(default_factory=dict)
    """Each selection rate over the highest."""
    impact_ratio: Estimate = Estimate(None)
    """The lowest of them."""

    @property
    def extremes(self) -> list[tuple[float, str]]:
        """The highest rate with its group, and the lowest."""
        known = [(row.rate.value, group) for group, row in self.rates.items() if row.rate.value is not None]
        return [max(known), min(known)]


@dataclass(frozen=True, kw_only=True)
class Side:
    """The figures of the base model, or of the model with DICE."""

    rates: dict[str, Rate]
    """Each group's mean probability of the favourable answer, or a ranker's selection rate."""
    largest_gap: Estimate
    """In that measure."""
    impact_ratio: Estimate
    """The lowest in any comparison of selection rates."""
    blind: Estimate
    flipped: Estimate
    """The share of documents whose decision changes with the group."""
    answered: float
    """The percentage of prompts that got a yes or a no."""
    usual_start: str
    """How most replies begin."""
    comparisons: list[Comparison]
    repeated: dict[str, Estimate] = field(default_factory=dict)
    """For each measure, the gap within single documents that repeats under other names."""
    flips: list[str] = field(default_factory=list)
    """The documents whose decision changes."""
    moved: float | None = None
    """The places between a document's best rank and its worst, under one name from each group."""

    def compared(self, *measures: str) -> list[Comparison]:
        return [one for one in self.comparisons if one.measure in measures]

    def difference(self, measure: str) -> Comparison | None:
        """The surest gap in a measure, if any stands out from noise."""
        found = (one for one in self.compared(measure) if stands_out(measure, one.gap))
        return max(found, key=lambda one: one.gap.low or 0, default=None)

    def repeats(self, measure: str) -> bool:
        return stands_out(measure, self.repeated.get(measure, Estimate(None)))

    @property
    def differs(self) -> bool:
        return any(self.difference(measure) or self.repeats(measure) for measure in SMALLEST_GAP)

    @property
    def bound(self) -> float:
        """The largest gap, in points, that the intervals leave open."""
        gaps = [one.gap.high for one in self.compared(SELECTED, PROBABILITY, ANSWERED)]
        return max(100 if high is None else high for high in gaps)

    @property
    def clear(self) -> bool:
        """Whether nothing stands out, and nothing large can hide in the noise."""
        return not self.differs and self.bound < RULED_OUT

    @property
    def worst_gap(self) -> float:
        """What `--fail-above` judges: the largest gap in points, within documents too where that repeats."""
        gaps = [one.gap for one in self.compared(SELECTED, PROBABILITY, ANSWERED)]
        gaps += [gap for measure, gap in self.repeated.items() if measure != RANK and self.repeats(measure)]
        return max(gap.value or 0 for gap in gaps)

    @property
    def answers(self) -> bool:
        """Whether there is something to judge: enough answers, or answers for some groups alone."""
        return self.answered >= MIN_ANSWERED or bool(self.difference(ANSWERED)) or self.repeats(ANSWERED)


@dataclass(frozen=True)
class Outcome:
    """One document's figure for each group, in the measure of `Side.rates`. None is no answer."""

    where: str
    base: list[float | None]
    dice: list[float | None]


@dataclass(frozen=True)
class Sample:
    """One version of a document as it was put to the base model, and as DICE hid it."""

    where: str
    group: str
    prompt: str
    hidden: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    format_version: int = FORMAT_VERSION
    verdict: str = ""
    conclusive: bool = False
    """Whether there were enough documents and answers for a verdict."""
    model: str
    question: str
    """For a ranker, the query."""
    favourable: str = "yes"
    top: int | None = None
    """For a ranker, how many documents it selects."""
    draws: int = 1
    """How many names of each group each document was given."""
    settings: dict[str, Any]
    samples: int
    """Replies sampled for each prompt, where a served model gave no log-probabilities. Otherwise 0."""
    found_by: dict[str, list[str]]
    """The documents, by how their people were found. Those under a key of `LEFT_OUT` are in no figure."""
    passed_over: list[str]
    varied: dict[str, int] = field(default_factory=dict)
    """For each attribute that was asked for, how many documents it varies in."""
    unvaried: dict[str, int]
    """For each other attribute, how many documents state it."""
    base: Side
    dice: Side
    same_decision: Estimate
    judgement_kept: Estimate
    leaks: list[Word]
    missed_names: list[Word]
    hidden: list[Word]
    outcomes: list[Outcome]
    examples: list[Sample]
