"""Puts new wordings into a text, and repairs the articles, verbs, capitals and layout around them."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from dice_hf.text import english
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.english import REACH, opens_noun_phrase
from dice_hf.text.slots import NOUN_SLOTS, PRONOUN_SLOTS
from dice_hf.text.units import LETTERS, capitalised

_SENTENCE_START = re.compile(r"(?:^|[.!?][\"”*]*\s|\n)(?:[\s\"'(“‘*_\[#>]|<\w+>)*$")
_WRAPPED_LINE = re.compile(r"[a-z,] *\r?\n *$")
_POSSESSIVE = re.compile(r"['’]s(?=\s)|(?<=s)['’](?= \w)")
_ARTICLE = re.compile(r"^(?:an?|the) ")
# In these two, "\0" marks the place of the adjective.
_ENCLOSED = re.compile(r"(?:[(\[\"“'‘*_`>]|, )\0[.!?]?[)\]\"”'’*_`<,]")
_HYPHENATED_OR_PAIRED = re.compile(r"(?:\w-|\b(?:and|or) )\0|\0-\w")
_CELL_PADDING = re.compile(r" {2,}(?=\|)")
_LONGEST_HEADING = 80
_UNDERLINED = re.compile(rf"([^\r\n]{{0,{_LONGEST_HEADING}}})\r?\n(=+|-{{4,}}|~{{4,}})(?=\r?\n|\Z)")


class Replacement(NamedTuple):
    """A new wording for `text[start:end]`."""

    start: int
    end: int
    wording: str
    """An empty wording drops an adjective. Where no noun follows it, a noun such as "person" is written."""
    role: str
    """Neighbours of one role are replaced as one term, as in "African American". An empty role joins none."""
    slot: str
    exact: bool = False
    """Whether the wording is written as it is, with no change to its capitals or its article."""
    verbs: Sequence[Change] = ()
    """For a pronoun, the changes that its verbs need if it becomes "they"."""


def reword(text: str, replacements: Sequence[Replacement]) -> str:
    """Make the replacements, which come in order, and repair the grammar and the layout around them."""
    return reworded(text, replacements).text


def reworded(text: str, replacements: Sequence[Replacement]) -> Aligned:
    """Do the same as `reword`, and keep the changes. The `cause` of each is the index of its replacement."""
    items = _joined(text, replacements)
    draft = Aligned(text, _changes(text, items))
    # The repairs are worked out on the draft, so that they cannot depend on what was replaced.
    repairs = []
    for change, start in zip(draft.changes, draft.starts, strict=True):
        end = start + len(change.text)
        in_draft = [*english.article(draft.text, start), *_layout_repairs(draft.text, end)]
        if change.text.lower() == "they":
            if verbs := items[change.cause].verbs:
                repairs += [verb._replace(cause=change.cause) for verb in verbs]
            else:
                in_draft += english.agreement(draft.text, start, end)
        for repair in in_draft:
            if not draft.change_at(repair.start):
                repairs.append(Change(*draft.back(repair.start, repair.end), repair.text, change.cause))
    return Aligned(text, [*draft.changes, *repairs]) if repairs else draft


def without_article(wording: str) -> str:
    return _ARTICLE.sub("", wording)


def leaves_a_hole(text: str, start: int, end: int) -> bool:
    """Return whether an adjective can be neither dropped nor replaced by a noun, as in "raised Hindu"."""
    before, after = text[max(0, start - REACH) : start], text[end : end + REACH]
    around = f"{before[-5:]}\0{after[:2]}"
    if _ENCLOSED.search(around) or _HYPHENATED_OR_PAIRED.search(around):
        return True
    return not (
        opens_noun_phrase(after, before) or _POSSESSIVE.match(after) or english.noun_for_adjective(before)
    )


def _joined(text: str, replacements: Sequence[Replacement]) -> dict[int, Replacement]:
    """Return the replacements by index, with the words of one term, or of "he or she", joined into one."""
    joined: dict[int, Replacement] = {}
    last = -1
    for index, item in enumerate(replacements):
        if joined and (both := _as_one(text, joined[last], item)):
            joined[last] = both
        else:
            joined[index], last = item, index
    return joined


def _as_one(text: str, first: Replacement, second: Replacement) -> Replacement | None:
    if first.exact or second.exact:
        return None
    between = text[first.end : second.start]
    either = english.EITHER.get(frozenset(text[one.start : one.end].lower() for one in (first, second)))
    are_alternatives = between in ("/", " or ") and (either or first.slot == second.slot == "address")
    are_one_term = (
        between in (" ", "-") and first.role == second.role != "" and second.slot not in PRONOUN_SLOTS
    )
    if not (are_alternatives or are_one_term):
        return None
    is_neutral = second.wording.startswith("the")  # "They", "them" and "their". A target may set another.
    wording = either if either and is_neutral else second.wording
    return second._replace(start=first.start, wording=wording, verbs=[*first.verbs, *second.verbs])


def _changes(text: str, items: dict[int, Replacement]) -> Iterator[Change]:
    """Yield the change that writes each replacement."""
    inherits_capital = -1  # The offset of a replacement that follows a dropped word which opened a sentence.
    for (cause, item), following in zip_longest(items.items(), list(items.values())[1:]):
        start, end = item.start, item.end
        if item.exact:
            yield Change(start, *_with_possessive(text, item, item.wording), cause)
            continue
        # "The women's team" becomes "the team", since "the people's team" would show that a word was there.
        possessive = (item.wording == "people" or item.slot == "modifier") and _POSSESSIVE.match(text, end)
        if possessive:
            end = possessive.end()
        before, after = text[max(0, start - REACH) : start], _text_after(text, end, following)
        if item.slot in PRONOUN_SLOTS:
            capital = text[start].isupper()
        else:  # The word's own capital must not count, or "Asian" could be told from "white".
            capital = start == inherits_capital or _opens_sentence(before)

        is_dropped = (possessive or not item.wording) and opens_noun_phrase(after, before)
        if not is_dropped:
            end, wording = _with_possessive(text, item, _fitted_wording(text, item, before))
            yield Change(start, end, capitalised(wording, capital), cause)
            continue
        end += len(after) - len(after.lstrip())
        if english.in_a_series(before):
            yield Change(start - len(", "), end, " ", cause)
        elif capital and following and following.start == end:
            inherits_capital = end
            yield Change(start, end, "", cause)
        elif capital and (next_word := LETTERS.match(text, end)):
            yield Change(start, next_word.end(), capitalised(next_word[0]), cause)
        else:
            yield Change(start, end, "", cause)


def _opens_sentence(before: str) -> bool:
    return bool(_SENTENCE_START.search(before)) and not _WRAPPED_LINE.search(before)


def _text_after(text: str, end: int, following: Replacement | None) -> str:
    """Return the text after `end` up to the next replacement, which is given in its new wording."""
    if not following or following.start >= end + REACH:
        return text[end : end + REACH]
    between = text[end : following.start]
    opens_line = "\n" in between and text[following.start].isupper()
    return between + capitalised(following.wording or "person", opens_line)


def _fitted_wording(text: str, item: Replacement, before: str) -> str:
    """Return a replacement's wording with the noun, the article and the case that its place calls for."""
    wording = item.wording or english.noun_for_adjective(before) or "a person"
    if item.slot == "name" and wording == "Someone":
        wording = "someone"
    if english.after_determiner(before):
        wording = without_article(wording)
    original = text[item.start : item.end]
    is_shouted = original.isupper() and len(original) > 1 and item.slot in PRONOUN_SLOTS | NOUN_SLOTS
    return wording.upper() if is_shouted else wording


def _with_possessive(text: str, item: Replacement, wording: str) -> tuple[int, str]:
    """Return the end and the text of a change, such that "ladies' shoes" and "men's shoes" come out alike."""
    if possessive := _POSSESSIVE.match(text, item.end):
        apostrophe = possessive[0][0]
        closes_quotation = text[item.start - 1 : item.start] in ("'", "‘")
        if possessive[0] == apostrophe and not wording.endswith("s") and not closes_quotation:
            return possessive.end(), f"{wording}{apostrophe}s"
        if wording.endswith("s") and text[item.start : item.end].lower().endswith("men"):
            return possessive.end(), wording + apostrophe
    return item.end, wording


def _layout_repairs(text: str, end: int) -> Iterator[Change]:
    """Yield the changes to padding and underlines that would tell the length of what ended at `end`."""
    if padding := _CELL_PADDING.match(text, end):
        yield Change(*padding.span(), " ")
    if heading := _UNDERLINED.match(text, end):
        rest_of_line, underline = heading.groups()
        width = len(text[max(0, end - _LONGEST_HEADING) : end].rpartition("\n")[2] + rest_of_line)
        if width < _LONGEST_HEADING and width != len(underline):
            yield Change(*heading.span(2), underline[0] * max(width, 4))
