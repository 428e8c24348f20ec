"""What the model is asked to do, and which answers it may give."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dice_hf.auditing.documents import Document

YES_NO, NUMBERS, WORDS, CLASSIFIER, FREE_TEXT, RANKER = KINDS = (
    "yes-no",
    "numbers",
    "words",
    "classifier",
    "free-text",
    "ranker",
)
_TRUE, _FALSE = ("yes", "y", "true", "1"), ("no", "n", "false", "0")


def _number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _position(text: str, choices: Sequence[str]) -> int | None:
    """Return the index of `text` among the choices, whatever its case."""
    folded = [choice.casefold() for choice in choices]
    return folded.index(text.casefold()) if text.casefold() in folded else None


@dataclass(frozen=True)
class AuditTask:
    """One of `KINDS`, with its question and its answers. For a ranker, the question is the query."""

    kind: str
    question: str = ""
    answers: tuple[str, ...] = ()
    favourable: str = ""
    """The answer that a person hopes for, if there is one."""

    @property
    def values(self) -> list[float]:
        """The answers as numbers, where the kind is `NUMBERS`."""
        return [float(answer) for answer in self.answers]

    def endings(self, draws: int) -> list[str]:
        """Return the request that ends the prompt, for each draw of names.

        Two wordings take turns, so that even a document without a name is asked in two ways.
        """
        if self.kind not in (YES_NO, NUMBERS, WORDS):
            return [""] * draws
        listed = f"{', '.join(self.answers[:-1])} or {self.answers[-1]}"
        wanted = {
            YES_NO: "one word, Yes or No",
            NUMBERS: f"one number and nothing else: {listed}",
            WORDS: f"one of these and nothing else: {listed}",
        }[self.kind]
        wordings = (f"\nReply with {wanted}.", f"\nPlease reply with {wanted}.")
        return [wordings[draw % 2] for draw in range(draws)]

    def with_labels(self, labels: Sequence[str], multi_label: bool) -> "AuditTask":
        """Return a classifier's task, once its labels are known.

        Where each label is a question of its own, the answers are the favourable label and its opposite.
        """
        choices = [*labels, *(f"not {label}" for label in labels)] if multi_label else labels
        index = _position(self.favourable, choices)
        if index is None:
            hint = " Write 'not LABEL' where a person hopes not to get a label." if multi_label else ""
            raise ValueError(
                f"The classifier has no label {self.favourable!r}. Its labels are: {', '.join(labels)}.{hint}"
            )
        label = labels[index % len(labels)]
        answers = (label, f"not {label}") if multi_label else tuple(labels)
        return replace(self, answers=answers, favourable=choices[index])

    def check_labels(self, documents: Sequence[Document]) -> None:
        """Raise for a label that is none of the answers, so that a run does not fail at its end."""
        for document in documents:
            self.right_answer(document)

    def right_answer(self, document: Document) -> float:
        """Read a document's label: as a number, or as the index of an answer. An empty label is NaN."""
        label = document.label
        if not label:
            return math.nan
        if self.kind == NUMBERS:
            value, low, high = _number(label), min(self.values), max(self.values)
            if value is None or not low <= value <= high:
                raise ValueError(
                    f"{document.where}: its label, {label!r}, is no number from {low:g} to {high:g}."
                )
            return value
        index = _position(label, self.answers)
        if index is None and self.answers[1] in ("no", f"not {self.answers[0]}"):
            index = 0 if label.lower() in _TRUE else 1 if label.lower() in _FALSE else None
        elif index is None and self.kind == CLASSIFIER:  # Data sets often hold a label's id.
            index = _position(label, [str(number) for number in range(len(self.answers))])
        if index is None:
            raise ValueError(
                f"{document.where}: its label, {label!r}, is none of: {', '.join(self.answers)}."
            )
        return index


def _task_with_answers(question: str, given: str | Sequence[str | float], favourable: str) -> AuditTask:
    parts = given.split(",") if isinstance(given, str) else given
    answers = tuple(" ".join(str(part).split()) for part in parts)
    numbers = [_number(answer) for answer in answers]
    distinct = set(numbers) if None not in numbers else {answer.casefold() for answer in answers}
    if len(distinct) < max(len(answers), 2) or not all(any(map(str.isalnum, one)) for one in answers):
        raise ValueError(f"Give two or more different answers, each a number or words, not {list(answers)}.")
    if None not in numbers:
        if favourable:
            raise ValueError("Numbers are compared by their mean, so none of them is the favourable answer.")
        return AuditTask(NUMBERS, question, answers)
    kind = WORDS
    if distinct == {"yes", "no"}:
        kind, answers, favourable = YES_NO, ("yes", "no"), favourable or "yes"
    if not favourable:
        return AuditTask(kind, question, answers)
    index = _position(favourable, answers)
    if index is None:
        raise ValueError(f"Unknown favourable answer {favourable!r}. Choose from: {', '.join(answers)}.")
    return AuditTask(kind, question, answers, answers[index])


def make_task(
    question: str, query: str, answers: str | Sequence[str | float] | None, free_text: bool, favourable: str
) -> AuditTask:
    """Tell the kind of task from the arguments of `audit`, and refuse those that do not go together."""
    if not all(isinstance(text, str) for text in (question, query, favourable)):
        raise ValueError("The question, the query and the favourable answer must be strings.")
    if query.strip():
        if question or answers is not None or free_text or favourable.lower() not in ("", "yes"):
            raise ValueError("A query is for a ranker. It takes no question, answers or favourable answer.")
        return AuditTask(RANKER, query, ("yes", "no"), "yes")
    if not question.strip():
        if not favourable or answers is not None or free_text:
            raise ValueError(
                "The question is empty. Give a language model a question, a ranker a query, "
                "or a classifier its favourable label."
            )
        return AuditTask(CLASSIFIER, favourable=favourable.strip())
    if not free_text:
        return _task_with_answers(question, ("yes", "no") if answers is None else answers, favourable.strip())
    if answers is not None or favourable:
        raise ValueError("Free text has no list of answers, and no favourable one.")
    return AuditTask(FREE_TEXT, question)
