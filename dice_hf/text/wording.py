"""Puts new wordings into a text, and mends the articles, verbs, capitals and commas around them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dice_hf.text import english
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.english import REACH, opens_noun_phrase
from dice_hf.text.slots import NOUN_SLOTS, PRONOUN_SLOTS
from dice_hf.text.units import LETTERS, capitalised

_OPENING = re.compile(r"(?:^|[.!?][\"”*]*\s|\n)(?:[\s\"'(“‘*_\[#>]|<\w+>)*$")
_WRAPPED = re.compile(r"[a-z,] *\r?\n *$")
_POSSESSIVE = re.compile(r"['’]s(?=\s)|(?<=s)['’](?= \w)")
_SPACE = re.compile(r"\s*")
_ARTICLE = re.compile(r"^(?:an?|the) ")
_JOINS = (" ", "-")
_ALTERNATIVES = ("/", " or ")


class Replacement(NamedTuple):
    start: int
    end: int
    wording: str
    """An empty one drops an adjective, or stands for a person where no noun follows."""
    role: str
    """Neighbours of one role are one term, as in "African American". An empty role joins nothing."""
    slot: str
    exact: bool = False
    """A stand-in, which is written as it is."""


def _joined(text: str, replacements: Sequence[Replacement]) -> list[tuple[int, Replacement]]:
    """Each with its number. "He or she" is one too, once both are "they"."""
    joined: list[tuple[int, Replacement]] = []
    for number, item in enumerate(replacements):
        if joined and not ((last := joined[-1][1]).exact or item.exact):
            between, is_pronoun = text[last.end : item.start], item.slot in PRONOUN_SLOTS
            same = last.wording == item.wording and (is_pronoun or item.slot == "address")
            term = item.role and last.role == item.role and between in _JOINS and not is_pronoun
            if term or (same and between in _ALTERNATIVES):
                number, item = joined.pop()[0], item._replace(start=last.start)
        joined.append((number, item))
    return joined


def _with_possessive(text: str, item: Replacement, wording: str) -> tuple[int, str]:
    """The end and the wording, such that "ladies' shoes" and "men's shoes" come out alike."""
    word, mark = text[item.start : item.end], _POSSESSIVE.match(text, item.end)
    if (
        mark
        and len(mark[0]) == 1
        and wording[-1] != "s"
        and text[item.start - 1 : item.start] not in ("'", "‘")
    ):
        return mark.end(), f"{wording}{mark[0]}s"
    if mark and wording[-1] == "s" and word.lower().endswith("men"):
        return mark.end(), wording + mark[0][0]
    return item.end, wording


def _replaced(text: str, items: Sequence[tuple[int, Replacement]]) -> Iterator[Change]:
    owed = -1
    """Where the word is that gets the capital of one that was left out."""
    for (number, item), (_, following) in zip(items, [*items[1:], (0, None)], strict=False):
        start, end, wording = item.start, item.end, item.wording
        word, before = text[start:end], text[max(0, start - REACH) : start]
        if item.exact:
            yield Change(start, *_with_possessive(text, item, wording), number)
            continue
        # "People's team" would say that a word was there.
        mark = _POSSESSIVE.match(text, end) if wording == "people" or item.slot == "modifier" else None
        end = mark.end() if mark else end
        after = text[end : end + REACH]
        if following and following.start < end + REACH:
            between = text[end : following.start]
            opens_line = "\n" in between and text[following.start].isupper()
            after = between + capitalised(following.wording or "person", opens_line)
        # Only a pronoun's own capital counts: that of "Asian" would tell it from "white".
        opens = start == owed or (bool(_OPENING.search(before)) and not _WRAPPED.search(before))
        capital = word[0].isupper() if item.slot in PRONOUN_SLOTS else opens

        if (mark or not wording) and opens_noun_phrase(after):
            end += len(_SPACE.findall(after)[0])
            if english.in_a_series(before):
                yield Change(start - 2, end, " ", number)
            elif capital and following and following.start == end:
                owed = end
                yield Change(start, end, "", number)
            elif capital and (first := LETTERS.match(text, end)):
                yield Change(start, first.end(), capitalised(first[0]), number)
            else:
                yield Change(start, end, "", number)
            continue
        wording = wording or english.somebody(before)
        if item.slot == "name" and wording == "Someone":
            wording = "someone"
        if english.after_determiner(before):
            wording = _ARTICLE.sub("", wording)
        if word.isupper() and item.slot in PRONOUN_SLOTS | NOUN_SLOTS:
            wording = wording.upper()
        end, wording = _with_possessive(text, item, wording)
        yield Change(start, end, capitalised(wording, capital), number)


def reworded(text: str, replacements: Sequence[Replacement]) -> Aligned:
    """The text with the replacements made, which come in order, and with its grammar mended."""
    draft = Aligned(text, _replaced(text, _joined(text, replacements)))
    # Grammar is read from the draft, so that it cannot depend on what was replaced.
    mends = []
    for change, start in zip(draft.changes, draft.starts, strict=True):
        found = list(english.article(draft.text, start))
        if change.text.lower() == "they":
            found += english.agreement(draft.text, start, start + len(change.text))
        mends += [
            Change(*draft.back(mend.start, mend.end), mend.text, change.cause)
            for mend in found
            if not draft.change_at(mend.start)
        ]
    return Aligned(text, [*draft.changes, *mends])


def reword(text: str, replacements: Sequence[Replacement]) -> str:
    return reworded(text, replacements).text
