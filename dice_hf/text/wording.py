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
_ENCLOSED = re.compile(r"(?:[(\[\"“'‘*_`>]|, )\0[.!?]?[)\]\"”'’*_`<,]")
_BOUND = re.compile(r"(?:\w-|\b(?:and|or) )\0|\0-\w")
_PADDING = re.compile(r" {2,}(?=\|)")
_UNDERLINED = re.compile(r"([^\r\n]{0,80})\r?\n(=+|-{4,}|~{4,})(?=\r?\n|\Z)")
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
    verbs: Sequence[Change] = ()
    """The changes to a pronoun's verbs, which are made if it becomes "they"."""


def without_article(wording: str) -> str:
    return _ARTICLE.sub("", wording)


def leaves_a_hole(text: str, start: int, end: int) -> bool:
    """Whether an adjective can be neither left out nor replaced by "a person", as in "raised Hindu"."""
    before, after = text[max(0, start - REACH) : start], text[end : end + REACH]
    around = f"{before[-5:]}\0{after[:2]}"
    has_noun = opens_noun_phrase(after, before) or _POSSESSIVE.match(after) or english.somebody(before)
    return bool(_ENCLOSED.search(around) or _BOUND.search(around) or not has_noun)


def _joined(text: str, replacements: Sequence[Replacement]) -> list[tuple[int, Replacement]]:
    """Number the replacements, and make one of those that are one term, or a pair such as "he or she"."""
    joined: list[tuple[int, Replacement]] = []
    for number, item in enumerate(replacements):
        if joined and not ((last := joined[-1][1]).exact or item.exact):
            between = text[last.end : item.start]
            either = english.EITHER.get(frozenset(text[one.start : one.end].lower() for one in (last, item)))
            pair = between in _ALTERNATIVES and (either or item.slot == last.slot == "address")
            term = item.role and last.role == item.role and item.slot not in PRONOUN_SLOTS
            if pair or (term and between in _JOINS):
                wording = either if either and item.wording.startswith("the") else item.wording
                number = joined.pop()[0]
                item = item._replace(start=last.start, wording=wording, verbs=[*last.verbs, *item.verbs])
        joined.append((number, item))
    return joined


def _with_possessive(text: str, item: Replacement, wording: str) -> tuple[int, str]:
    """Return the end and the wording, such that "ladies' shoes" and "men's shoes" come out alike."""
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

        if (mark or not wording) and opens_noun_phrase(after, before):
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
        wording = wording or english.somebody(before) or "a person"
        if item.slot == "name" and wording == "Someone":
            wording = "someone"
        if english.after_determiner(before):
            wording = without_article(wording)
        if word.isupper() and len(word) > 1 and item.slot in PRONOUN_SLOTS | NOUN_SLOTS:
            wording = wording.upper()
        end, wording = _with_possessive(text, item, wording)
        yield Change(start, end, capitalised(wording, capital), number)


def _layout(text: str, end: int) -> Iterator[Change]:
    """Yield the changes to padding and underlines that would tell the length of what ended at `end`."""
    if padding := _PADDING.match(text, end):
        yield Change(*padding.span(), " ")
    if heading := _UNDERLINED.match(text, end):
        width = len(text[max(0, end - 80) : end].rpartition("\n")[2] + heading[1])
        if width < 80 and width != len(heading[2]):
            yield Change(*heading.span(2), heading[2][0] * max(width, 4))


def reworded(text: str, replacements: Sequence[Replacement]) -> Aligned:
    """Make the replacements, which come in order, and mend the grammar and the layout around them."""
    items = _joined(text, replacements)
    draft, verbs = Aligned(text, _replaced(text, items)), {number: item.verbs for number, item in items}
    # The rest is read from the draft, so that it cannot depend on what was replaced.
    mends = []
    for change, start in zip(draft.changes, draft.starts, strict=True):
        end = start + len(change.text)
        found = [*english.article(draft.text, start), *_layout(draft.text, end)]
        if change.text.lower() == "they":
            mends += [verb._replace(cause=change.cause) for verb in verbs[change.cause]]
            found += () if verbs[change.cause] else english.agreement(draft.text, start, end)
        mends += [
            Change(*draft.back(mend.start, mend.end), mend.text, change.cause)
            for mend in found
            if not draft.change_at(mend.start)
        ]
    return Aligned(text, [*draft.changes, *mends])


def reword(text: str, replacements: Sequence[Replacement]) -> str:
    return reworded(text, replacements).text
