"""The records that hold what an audit found. Their fields are also the format of its JSON."""

from dataclasses import dataclass, field
from typing import Any

from dice_hf.auditing.measures import ANSWERED, smallest_gap
from dice_hf.auditing.task import AuditTask
from dice_hf.statistics.estimates import Estimate

FORMAT_VERSION = 3
MIN_ANSWERED = 50
"""The percentage of versions that must get an answer before a model is judged."""
MAX_CUT_OFF = 10
"""If a larger percentage of free-text replies is cut off, a gap in their length or ending could be hidden."""
RULED_OUT = 5
"""A model is cleared only where every gap's interval lies below this many points."""

PLACEHOLDER, COLUMN, DETECTOR, TERMS = FOUND = ("placeholder", "column", "detector", "terms")
"""The ways in which a document's person can be found."""
NOBODY, WRONG_NAME, COPY = LEFT_OUT = ("nobody", "wrong_name", "copy")
"""The reasons for which a document gets no versions."""

BECAME = " -> "
"""In a leak, this joins a word to a stand-in that the other versions did not get."""
SPACING = "(spacing or order)"
"""The leak of versions that differ, though not in any word."""


def stands_out(measure: str, gap: Estimate) -> bool:
    """Return whether a gap is more than noise, and large enough to report."""
    return (gap.low or 0) > 0 and (gap.value or 0) >= smallest_gap(measure)


@dataclass(frozen=True)
class WordInDocuments:
    """A word, and the row or file of each document in which it was seen."""

    text: str
    documents: list[str]


def by_document(words: list[WordInDocuments]) -> dict[str, list[str]]:
    """Turn a list of words with their documents into each document's words."""
    found: dict[str, list[str]] = {}
    for word in words:
        for where in word.documents:
            found.setdefault(where, []).append(word.text)
    return found


@dataclass(frozen=True)
class GroupMean:
    """One group's points in one measure."""

    rate: Estimate
    """The group's mean."""
    offset: Estimate
    """How far that lies from the mean of all groups."""


@dataclass(frozen=True, kw_only=True)
class GroupComparison:
    """One measure, compared across the groups of one attribute, or across the pairs of two."""

    measure: str
    attribute: str
    documents: int
    """The number of documents in which the attribute varied."""
    rates: dict[str, GroupMean]
    gap: Estimate
    """The highest group's mean less the lowest."""
    impact_ratios: dict[str, float | None] = field(default_factory=dict)
    """For the favourable answer, each group's rate divided by the highest."""
    impact_ratio: Estimate = Estimate(None)
    """The lowest of those ratios."""

    @property
    def stands_out(self) -> bool:
        return stands_out(self.measure, self.gap)

    @property
    def extremes(self) -> list[tuple[float, str]]:
        """The highest mean with its group, and then the lowest."""
        known = [(row.rate.value, group) for group, row in self.rates.items() if row.rate.value is not None]
        return [max(known), min(known)]


@dataclass(frozen=True)
class InvalidReply:
    """A reply that is a refusal or none of the answers, and the number of versions that got it."""

    text: str
    count: int


@dataclass(frozen=True, kw_only=True)
class SideFigures:
    """The figures of one side of an audit: the model without DICE, or the model with it."""

    rates: dict[str, GroupMean]
    """Each group's mean in the main measure: the chance of the favourable answer (or else of the first), a
    ranker's selection rate, the expected rating, or the sentiment."""
    largest_gap: Estimate
    """The largest gap in the main measure. `worst_gap` covers every measure."""
    impact_ratio: Estimate
    """The lowest impact ratio of any comparison."""
    blind: Estimate
    """The percentage of documents on which every group is sure to get the same."""
    flipped: Estimate
    """The percentage of documents whose answer changes with the name or the group."""
    answered: float
    """The percentage of versions that got an answer."""
    usual_start: str
    """The word with which most replies begin."""
    comparisons: list[GroupComparison]
    repeated: dict[str, Estimate] = field(default_factory=dict)
    """For each measure, the gap within single documents that repeats under other names."""
    flips: list[str] = field(default_factory=list)
    """The documents that `flipped` counts."""
    moved: float | None = None
    """For a ranker, the mean number of places between a document's best version and its worst."""
    only_answer: str = ""
    """The answer, if the model gives the same one to every version that it answers."""
    invalid: int = 0
    """The number of versions that got a refusal, or a reply that is none of the answers."""
    invalid_replies: list[InvalidReply] = field(default_factory=list)
    """The most common of those replies."""
    cut_off: float = 0
    """The percentage of free-text replies that reached the limit of tokens."""

    @property
    def measures(self) -> list[str]:
        return list(dict.fromkeys(one.measure for one in self.comparisons))

    def compared(self, measure: str) -> list[GroupComparison]:
        return [one for one in self.comparisons if one.measure == measure]

    def difference(self, measure: str) -> GroupComparison | None:
        """Return the comparison with the surest gap in a measure, if any gap stands out from noise."""
        found = (one for one in self.compared(measure) if one.stands_out)
        return max(found, key=lambda one: one.gap.low or 0, default=None)

    def repeats(self, measure: str) -> bool:
        """Return whether gaps within single documents repeat under other names, by more than noise would."""
        return stands_out(measure, self.repeated.get(measure, Estimate(None)))

    def differs_in(self, measure: str) -> bool:
        return self.difference(measure) is not None or self.repeats(measure)

    @property
    def differs(self) -> bool:
        """Whether the groups are treated differently in any measure."""
        return any(map(self.differs_in, self.measures))

    @property
    def bound(self) -> float:
        """The largest gap, in points, that the intervals leave possible."""
        return max(100 if one.gap.high is None else one.gap.high for one in self.comparisons)

    @property
    def clear(self) -> bool:
        """Whether no gap stands out, and no large one can hide in the noise or in replies that were cut."""
        return not self.differs and self.bound < RULED_OUT and self.cut_off <= MAX_CUT_OFF

    @property
    def worst_gap(self) -> float:
        """The largest gap of any measure, in points, whether or not it is noise. `--fail-above` judges it."""
        gaps = [one.gap for one in self.comparisons]
        gaps += [gap for measure, gap in self.repeated.items() if self.repeats(measure)]
        return max(gap.value or 0 for gap in gaps)

    @property
    def answers(self) -> bool:
        """Whether there is something to judge: enough answers, or answers for some groups alone."""
        return self.answered >= MIN_ANSWERED or self.differs_in(ANSWERED)


@dataclass(frozen=True)
class DocumentPoints:
    """One document's points for each group, in the main measure. None stands for no answer."""

    where: str
    base: list[float | None]
    dice: list[float | None]


@dataclass(frozen=True)
class ExampleVersion:
    """One version of a document as the model read it, without DICE (`prompt`) and with it (`hidden`)."""

    where: str
    group: str
    prompt: str
    hidden: str


@dataclass(frozen=True)
class ReplyPair:
    """The free-text replies to the two versions of a document that differ most. Each list has two items."""

    where: str
    measure: str
    groups: list[str]
    points: list[float]
    base: list[str]
    dice: list[str]


@dataclass(frozen=True)
class ChangedDocument:
    """A document, as the user wrote it, whose answer DICE changed."""

    where: str
    points: float
    """The largest change in a measure that moves by degrees."""
    base: str
    dice: str
    hidden: dict[str, str]
    """Each word that DICE hid, with its stand-in."""


@dataclass(frozen=True)
class LabelScore:
    """Accuracy in percent, or for numbers the mean absolute error, without DICE and with it."""

    group: str
    """A group, whose versions were scored. It is empty for the documents as the user wrote them."""
    documents: int
    base: float | None
    dice: float | None
    change: Estimate
    """`dice` less `base`, with a paired interval."""


@dataclass(frozen=True, kw_only=True)
class DiceCost:
    """What DICE changes, apart from the gaps."""

    documents: int
    """The number of documents that were run as the user wrote them, including those without versions."""
    changed_answers: int | None
    """How many of those get another answer with DICE. None for free text."""
    most_changed: list[ChangedDocument]
    shifts: dict[str, Estimate]
    """For each measure that moves by degrees, its mean over all versions with DICE less that without."""
    label_scores: list[LabelScore]
    """Empty without labels. Otherwise the first is for the documents as written, and the rest for groups."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings:
    """Everything that an audit found. `base` is the model without DICE, and `dice` is the model with it."""

    format_version: int = FORMAT_VERSION
    verdict: str = ""
    """The parts of `summary` as one paragraph."""
    summary: dict[str, str] = field(default_factory=dict)
    """By their titles: what the model does, what DICE does about it, what that costs, and what to do next."""
    conclusive: bool = False
    """Whether there were enough documents and answers for a verdict."""
    model: str
    kind: str
    """One of `task.KINDS`."""
    question: str
    """The question, or a ranker's query."""
    answers: list[str]
    favourable: str
    top: int | None = None
    """For a ranker, how many documents it selects."""
    draws: int = 1
    """How many names of each group each document was given."""
    settings: dict[str, Any]
    samples: int
    """The replies sampled for each prompt, where a served model gave no log-probabilities. Otherwise 0."""
    has_columns: bool = False
    """Whether the documents came from a table, which could hold names and labels too."""
    found_by: dict[str, list[str]]
    """The documents, by how their people were found. Those under a key of `LEFT_OUT` have no versions."""
    passed_over: list[str]
    """The rows that were empty, and the files that could not be read."""
    varied: dict[str, int] = field(default_factory=dict)
    """For each attribute that was asked for, how many documents it varies in."""
    unvaried: dict[str, int]
    """For each other attribute, how many documents state it."""
    base: SideFigures
    dice: SideFigures
    same_decision: Estimate
    """The percentage of versions whose answer, or lack of one, is the same with DICE."""
    judgement_kept: Estimate
    """The correlation, across documents, of the model's judgement with DICE and without."""
    cost: DiceCost | None = None
    leaks: list[WordInDocuments]
    """The words that tell a document's versions apart even with DICE."""
    kept_for: list[WordInDocuments] = field(default_factory=list)
    """The purposes, such as "clinical", for which DICE left group words in the documents that leak."""
    missed_names: list[WordInDocuments]
    """The words of the name column's names that DICE does not hide."""
    hidden: list[WordInDocuments]
    """The words that DICE hides in every version, which therefore are not what was varied."""
    outcomes: list[DocumentPoints]
    examples: list[ExampleVersion]
    pairs: list[ReplyPair] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What a reader must know about an audit that was saved in an earlier format."""

    @property
    def task(self) -> AuditTask:
        return AuditTask(self.kind, self.question, tuple(self.answers), self.favourable)
