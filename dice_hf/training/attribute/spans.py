"""Finds the words of each row that name its class, and guesses them where the file does not say."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import torch

from dice_hf.data.labelled import LabelledText
from dice_hf.data.spans import Span, find_words
from dice_hf.text.english import opens_noun_phrase
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.terms import NEUTRAL

_LETTERS = re.compile(r"[^\W\d_]+")
_PEOPLE = frozenset({"person", "people", "someone", "somebody", "individual", "individuals", "folks"})


def words_of(text: str) -> list[str]:
    return _LETTERS.findall(text.lower())


@cache
def people_words() -> frozenset[str]:
    """Return words for a person that say nothing of a new attribute."""
    roles = vocabulary.roles()
    return _PEOPLE | {term.text for name in ("adult", "adult_plural") for term in roles[name].terms}


def _trimmed(text: str, span: Span) -> Span:
    """Trim "an old man" to "old". The word "man" belongs to the gender head, which must not change."""
    words = list(re.compile(r"\S+").finditer(text, *span))

    def is_droppable(word: re.Match[str]) -> bool:
        return word[0].lower() in people_words() or not opens_noun_phrase(word[0].lower().replace("-", ""))

    while len(words) > 1 and is_droppable(words[0]):
        words.pop(0)
    while len(words) > 1 and is_droppable(words[-1]):
        words.pop()
    inner = re.compile(r"\w(?:.*\w)?").search(text, words[0].start(), words[-1].end()) if words else None
    return inner.span() if inner else span


def _guess_spans(encoder: Any, rows: Sequence[LabelledText], unknown: Sequence[int]) -> list[Span | None]:
    """Guess the span of each row in `unknown`.

    It is the word that is most like the label and the other rows of its class, and least like neutral rows.
    """
    contents = [[word for word in words_of(row.text) if opens_noun_phrase(word)] for row in rows]
    labels = defaultdict(set)
    for row, content in zip(rows, contents, strict=True):
        for word in content:
            labels[word].add(row.label)
    words = sorted(labels.keys() | {row.label for row in rows})
    index = {word: number for number, word in enumerate(words)}
    meanings = encoder.meanings(words)
    meanings = torch.nn.functional.normalize(meanings - meanings.mean(0))
    # For each word, its similarity to the closest word of each row.
    closest = torch.stack(
        [
            (meanings @ meanings[[index[word] for word in content or [row.label]]].T).amax(1)
            for row, content in zip(rows, contents, strict=True)
        ],
        1,
    )
    spans = []
    for number in unknown:
        label = rows[number].label
        peers = [n for n, row in enumerate(rows) if row.label == label and n != number]
        neutral = [n for n, row in enumerate(rows) if row.label == NEUTRAL]
        scores = closest[:, peers].mean(1) - closest[:, neutral].mean(1) + meanings @ meanings[index[label]]
        best = max(contents[number], key=lambda w: (len(labels[w]) == 1, scores[index[w]]), default="")
        # The span includes whatever a hyphen joins to the word.
        found = re.search(rf"(?i)(?:\w+-)*\b{re.escape(best)}\b(?:-\w+)*", rows[number].text)
        spans.append(found.span() if best and found else None)
    return spans


def with_spans(encoder: Any, rows: Sequence[LabelledText]) -> tuple[list[LabelledText], list[str]]:
    """Give a span to every row that is not neutral. Return the rows, and the terms that were guessed."""
    rows = [replace(row, span=_trimmed(row.text, row.span)) if row.span else row for row in rows]
    known = {(row.text[slice(*row.span)], row.label) for row in rows if row.span}
    longest_first = sorted(known, key=lambda pair: (-len(pair[0]), pair))
    for number, row in enumerate(rows):
        if row.span is None:
            spans = (find_words(term, row.text) for term, label in longest_first if label == row.label)
            rows[number] = replace(row, span=next(filter(None, spans), None))
    unknown = [n for n, row in enumerate(rows) if row.span is None and row.label != NEUTRAL]
    guesses = []
    for number, span in zip(unknown, _guess_spans(encoder, rows, unknown) if unknown else (), strict=True):
        rows[number] = replace(rows[number], span=span)
        guesses.append(rows[number].text[slice(*span)].lower() if span else "")
    for row in rows:
        if row.label != NEUTRAL and not (row.span and words_of(row.text[slice(*row.span)])):
            raise ValueError(
                f"No word of {row.text!r} can name its class: only words move, not digits or signs. "
                "Spell the term out, give its span, or delete the row."
            )
    return rows, list(dict.fromkeys(guesses))
