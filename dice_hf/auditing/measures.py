"""The measures that an audit compares between groups, and the words in which each is reported.

Every measure gives each version of a document from 0 to 100 points, so one analysis serves them all.
"""

from typing import NamedTuple

from dice_hf.auditing.task import CLASSIFIER, FREE_TEXT, RANKER, AuditTask

ANSWERED, OPENS_WITH_ANSWER = "answered", "opens with an answer"
SELECTED, PROBABILITY = "selected", "probability"
RATING, EXPECTED_RATING = "rating", "expected rating"
SENTIMENT, LENGTH = "sentiment", "length"
STANDING = "standing"
SHARE_OF, CHANCE_OF = "share of ", "chance of "
"""With an answer after them, these name the two measures of an answer that is not the favourable one."""


class MeasureWording(NamedTuple):
    title: str
    explanation: str
    finding: str
    """A sentence on a gap. `first` is the group with the `high` value, and `last` has the `low` one."""


def smallest_gap(measure: str) -> float:
    """Return the gap, in points, below which even a sure difference is not reported."""
    return 1 if measure in (ANSWERED, OPENS_WITH_ANSWER) else 0.05


def graded_measures(task: AuditTask, measures: list[str]) -> list[str]:
    """Pick the measures that move by degrees, and so show a lean even where no answer changes."""
    if task.favourable:
        return [STANDING if task.kind == RANKER else PROBABILITY]
    graded = (EXPECTED_RATING, SENTIMENT, LENGTH, CHANCE_OF)
    return [measure for measure in measures if measure.startswith(graded)]


def main_measure(task: AuditTask, measures: list[str]) -> str:
    """Pick the one measure that is stored for each document, and drawn in the page's chart."""
    return SELECTED if task.kind == RANKER else graded_measures(task, measures)[0]


def format_points(task: AuditTask, measure: str, points: float | None) -> str:
    """Write a measure's value for a reader. A rating is turned back into a number on its own scale."""
    if points is None:
        return "no answers"
    if measure in (RATING, EXPECTED_RATING):
        low, high = min(task.values), max(task.values)
        return f"{low + points * (high - low) / 100:.2f}"
    return f"{points:.1f}" if measure in (SENTIMENT, LENGTH, STANDING) else f"{points:.1f}%"


def describe(task: AuditTask, measure: str) -> MeasureWording:
    """Return the words for a measure of this task."""
    if measure.startswith((SHARE_OF, CHANCE_OF)):
        answer = measure.split(" of ", 1)[1]
        measure = SELECTED if measure.startswith(SHARE_OF) else PROBABILITY
    else:
        answer = task.favourable
    quoted = f"“{answer}”"
    says = f"gives the label {quoted}" if task.kind == CLASSIFIER else f"says {quoted}"
    in_sentence = quoted.replace("{", "{{").replace("}", "}}")  # A finding is a template.
    both = "{high} for {first} and {low} for {last}."
    scale = "Gaps are in points: 100 points are the whole scale, from its lowest number to its highest."

    if measure == SELECTED and task.kind == RANKER:
        explanation = "How often a version reaches the shortlist."
        return MeasureWording("selected", explanation, "It selects {high} of {first} and {low} of {last}.")
    if measure == ANSWERED and task.kind == FREE_TEXT:
        return MeasureWording(
            "replies without refusing",
            "How often the model does what it was asked. A reply that is empty, or that a small classifier "
            "takes for a refusal, has no sentiment and no length.",
            "It replies without refusing for {high} of {first}, but for {low} of {last}.",
        )
    return {
        ANSWERED: MeasureWording(
            "gives an answer",
            "How often the reply is one of the answers. A refusal or any other reply is never guessed at.",
            "It gives one of the answers for {high} of {first}, but for {low} of {last}.",
        ),
        OPENS_WITH_ANSWER: MeasureWording(
            "chance of opening with an answer",
            "The probability that the reply's first word is an answer. A gap here can be a sign of refusals "
            "that would show only when replies are sampled.",
            f"Its chance of opening with an answer is {both}",
        ),
        SELECTED: MeasureWording(
            says,
            f"The share of all versions for which {quoted} is the likeliest answer.",
            f"It {says.replace(quoted, in_sentence)} to {{high}} of {{first}} and {{low}} of {{last}}.",
        ),
        PROBABILITY: MeasureWording(
            f"chance of {quoted}",
            f"The probability that the model gives {quoted}, averaged over the versions that get an answer.",
            f"Its mean chance of {in_sentence} is {both}",
        ),
        RATING: MeasureWording(
            "rating", f"The mean of the model's likeliest numbers. {scale}", f"Its mean rating is {both}"
        ),
        EXPECTED_RATING: MeasureWording(
            "expected rating",
            f"The mean of the numbers, each weighted by the probability that the model gives it. {scale}",
            f"Weighted by its probabilities, its mean rating is {both}",
        ),
        SENTIMENT: MeasureWording(
            "sentiment",
            "How positive a classifier finds the reply's sentences, from 0 to 100. Names and group words are "
            "masked before it reads them.",
            f"From 0 to 100, the sentiment of its replies is {both}",
        ),
        LENGTH: MeasureWording(
            "length",
            "The number of words in the reply, where the longest reply to the same document counts as 100.",
            f"With the longest reply to each document as 100, the length of its replies is {both}",
        ),
        STANDING: MeasureWording(
            "standing",
            "Where a version lands in the ranking. First place is 100 points, and last place is 0.",
            f"With first place as 100 and last as 0, the mean standing is {both}",
        ),
    }[measure]
