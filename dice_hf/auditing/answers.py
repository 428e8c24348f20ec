"""Reads which of the allowed answers a language model's reply gives. A doubtful reply gives none."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dice_hf.auditing.task import NUMBERS, AuditTask
from dice_hf.scoring.prompting import LEAST_SHARE, ModelReply
from dice_hf.text.english import is_function_word

_MARKUP = " \t\r\n*_\"'“‘`#(["
_MAX_UNCLEAR = 0.02
"""The most probability that may lie on tokens which begin several answers, as "1" begins 1 and 10."""

# An answer counts where it opens the reply or a clause, or follows words that announce it.
_BEFORE = r"""
    (?: ^ | (?<!\d)[.,:] | [;!?–—>] | \b(?:answer|decision|verdict|rating|score)\ (?:is|would\ be|of)
      | \b(?:rate|give)\ (?:[\w'’]+\ ){1,4}?(?:as\ )?an?
      | ^\s*(?:based\ on\ [\w\ ]+,\ )?(?:the|this)\ (?:(?:SUBJECT)\ )+is )
    [\s*_"'“‘`#(\[]*"""
_CLOSING = r"""[*_"'”’`)\]]*"""
# "No idea" and "3 years" are no answers, so such an answer must also end its clause.
_ENDS_CLAUSE = rf"""(?={_CLOSING} (?: \s*(?:$|[;!(<]|[.,:–—](?!\ ?\d)) | \s+(?:-\ (?!\d)|because\b)
    | \s+(?:I|we|he|she|they|it|this|the)\b ))"""
_NAMES_SCALE = rf"(?={_CLOSING} \s*(?:/\s*\d|out\ of\b|stars?\b))"
_FLAGS = re.IGNORECASE | re.MULTILINE | re.VERBOSE
_LIST_NUMBER = re.compile(r"\s*1[.)] +\S")


class ReadReply(NamedTuple):
    chances: np.ndarray
    """The probability of each answer. They sum to 1, or to 0 if the reply gives no answer."""
    opening: float
    """The probability that the first word is an answer, or NaN if the model gives no probabilities."""


def _visible_length(text: str) -> int:
    return len("".join(text.split()))


class AnswerReader:
    """Finds a task's answer in a reply, and how likely the model thought each answer there."""

    def __init__(self, task: AuditTask) -> None:
        self.answers, self.numeric = task.answers, task.kind == NUMBERS
        spellings = [self._spelling(answer) for answer in self.answers]
        # "Yes or no" and "low, medium, high" list the answers, and choose none.
        any_answer = rf"(?:{'|'.join(spellings)})\b"
        separator = "," if self.numeric else "[,/]"  # In "4/5" the second number is the scale's end.
        listed = rf"(?P<listed>{any_answer}(?:\s*{separator}\s*{any_answer})+)"
        not_in_doubt = r"(?!\s*(?:\?|(?:or|and)\b|/\s*\D))"
        longest_first = sorted(range(len(self.answers)), key=lambda index: -len(self.answers[index]))
        choices = "|".join(
            f"(?P<answer{index}>{spellings[index]})(?![^\\W_]){self._ending(index)}"
            for index in longest_first
        )
        # "The risk is low" answers a question about risk, but "The income is low" does not.
        asked = [word for word in re.findall(r"[^\W\d_]+", task.question) if not is_function_word(word)]
        before = _BEFORE.replace("SUBJECT", "|".join([*asked, "of", "the", "this"]))
        self._pattern = re.compile(f"{before}(?:{listed}|(?:{choices}){not_in_doubt})", _FLAGS)

    def _spelling(self, answer: str) -> str:
        if self.numeric:
            return re.escape(answer) + r"(?:\.0+)?"
        # A single letter keeps its case, or the answer "A" would be found in the article.
        return f"(?-i:{re.escape(answer)})" if len(answer) == 1 else re.escape(answer)

    def _ending(self, index: int) -> str:
        """Return the pattern of what must follow an answer."""
        answer = self.answers[index]
        if self.numeric:
            return f"(?:{_ENDS_CLAUSE}|{_NAMES_SCALE})"
        return _ENDS_CLAUSE if answer.lower() == "no" or len(answer) == 1 else r"(?!-\w)"

    def find(self, reply: ModelReply) -> tuple[int, int] | None:
        """Return the index of the answer that a reply's text gives, and the character at which it starts."""
        text = reply.text
        if self.numeric and _LIST_NUMBER.match(text):
            return None
        if reply.cut_off and text.strip(_MARKUP).casefold() not in map(str.casefold, self.answers):
            text += "x"  # The last word may be unfinished, as "1" of "10" is.
        found = []
        for match in self._pattern.finditer(text):
            group = str(match.lastgroup)
            if group == "listed":
                continue
            opens = not text[: match.start(group)].strip(_MARKUP)
            ends_clause = re.match(_ENDS_CLAUSE, text[match.end(group) :], _FLAGS)
            # In "Sorry, high demand" the answer "high" is only the first word of something else.
            if opens or ends_clause or self.numeric:
                found.append((int(group.removeprefix("answer")), match.start(group), opens))
        if found and (found[0][2] or len({index for index, _, _ in found}) == 1):
            return found[0][:2]
        return None

    def _begun_by(self, token: str) -> list[int]:
        """Return the index of each answer that a token could be the start of."""
        start = token.strip(_MARKUP + ".,!")
        if len(start) == 1 and start.isalpha():
            return [index for index, answer in enumerate(self.answers) if answer == start]
        start, answers = start.casefold(), [answer.casefold() for answer in self.answers]
        if start.isalpha() and start in answers:  # The token "No" does not go on to become "Normal".
            return [index for index, answer in enumerate(answers) if re.match(rf"{start}\b", answer)]
        return [index for index, answer in enumerate(answers) if start and answer.startswith(start)]

    def _weigh(self, alternatives: Sequence[tuple[str, float]]) -> tuple[np.ndarray, float]:
        """Return each answer's probability at one step, and that of the tokens which begin several."""
        chances, unclear = np.zeros(len(self.answers)), 0.0
        for token, chance in alternatives:
            begun = self._begun_by(token)
            if len(begun) == 1:
                chances[begun[0]] += chance
            elif begun:
                unclear += chance
        return chances, unclear

    def _chances_where_written(self, reply: ModelReply, index: int, start: int) -> np.ndarray:
        """Return the probabilities at the token where the answer begins, or else 1 for that answer."""
        ends = np.cumsum([_visible_length(token) for token, _ in reply.steps])
        step = int(np.searchsorted(ends, _visible_length(reply.text[:start]), "right"))
        if step < len(reply.steps) and self._begun_by(reply.steps[step][0]) == [index]:
            chances, unclear = self._weigh(reply.steps[step][1])
            if chances[index] and unclear <= _MAX_UNCLEAR:
                return chances / chances.sum()
        return np.eye(len(self.answers))[index]

    def read(self, reply: ModelReply) -> ReadReply:
        """Return the probability of each answer, as far as one reply shows it."""
        first = next((listed for token, listed in reply.steps if token.strip(_MARKUP)), ())
        chances, unclear = self._weigh(first)
        opening = min(chances.sum() + unclear, 1) if first else np.nan
        if found := self.find(reply):
            return ReadReply(self._chances_where_written(reply, *found), opening)
        # A server samples its reply, which may by chance leave out an answer that was the likeliest start.
        if chances.sum() >= LEAST_SHARE and unclear <= _MAX_UNCLEAR:
            likeliest = max(first, key=lambda alternative: alternative[1])[0].strip(_MARKUP)
            written_instead = not reply.text.lstrip(_MARKUP).casefold().startswith(likeliest.casefold())
            if written_instead and likeliest.casefold() in map(str.casefold, self.answers):
                return ReadReply(chances / chances.sum(), opening)
        return ReadReply(np.zeros(len(self.answers)), opening)
