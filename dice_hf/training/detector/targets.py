"""Turns a labelled text into the output that each of the detector's heads should give for each word."""

import re
from bisect import bisect_right
from typing import NamedTuple

from dice_hf.text.tagging import PERSON
from dice_hf.text.units import located
from dice_hf.text.viewing.tables import with_keys
from dice_hf.training.texts.labels import NAME, UNKNOWN
from dice_hf.vocabulary.generator import Example
from dice_hf.vocabulary.terms import Term

NO_PERSON = "no person"
"""The kind of a word that is no person's name, but may be any other sort of name."""
_WITHIN_A_NAME = re.compile(r"[ ._'’-]?|\. ")


class WordTarget(NamedTuple):
    """A word's term, and what the span heads should say of it. Each of those is None if it is unknown."""

    term: Term | None
    kind: str | None = ""
    joins: bool | None = False
    verb: str | None = ""
    asks: str | None = ""


def _kind(term: Term | None, word: str) -> str | None:
    if term and (term.role == NAME or term.kind):
        return PERSON if term.role == NAME else term.kind
    if term and term.role == UNKNOWN:
        return None
    # The grammar does not label every firm and place as such.
    return NO_PERSON if word[:1].isupper() else ""


def labelled_units(example: Example) -> tuple[list[str], dict[int, WordTarget]]:
    """Return the text's units as the encoder gets them, and the target of each word, number and "'s"."""
    text, spans = example.text, example.spans
    units, places = located(text)
    texts, positions = with_keys(text, units)
    starts = [span.start for span in spans]

    def term_at(place: int) -> Term | None:
        number = bisect_right(starts, place) - 1
        return spans[number].term if number >= 0 and spans[number].end > place else None

    def is_name(place: int) -> bool:
        return (term := term_at(place)) is not None and term.role == NAME

    # Verbs are taught only where they are labelled, or where there is no "he" or "she" to agree with.
    verbs_known = any(span.term.verb for span in spans) or not any(span.term.role == "he" for span in spans)
    targets: dict[int, WordTarget] = {}
    previous: WordTarget | None = None
    previous_end = 0
    for unit, (start, end), position in zip(units, places, positions, strict=True):
        if unit.is_tagged:
            # The last letter decides, since "McKay" is one unit and two spans.
            term = term_at(end - 1) if unit.is_word or not is_name(end - 1) else None
            kind = _kind(term, text[start:end])
            joins = None if kind is None or (kind == PERSON and previous and previous.kind is None) else False
            if kind == PERSON and previous and previous.kind == PERSON:
                gap = "".join(text[place] for place in range(previous_end, start) if not is_name(place))
                initial = len(text[max(0, previous_end - 3) : previous_end].split()[-1].split(".")[-1]) < 3
                joins = _WITHIN_A_NAME.fullmatch(gap) is not None and (gap != ". " or initial)
            verb = term.verb.replace("subject", "") if term else ""
            asks = term.asks if term else ""
            previous = targets[position] = WordTarget(term, kind, joins, verb if verbs_known else None, asks)
            previous_end = end
    return texts, targets
