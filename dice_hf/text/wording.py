"""Puts new wordings into a text, and mends the articles, capitals and commas around them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dice_hf.text.agreement import agree_with_they

PRONOUN_SLOTS = frozenset({"he", "him", "his", "hers", "himself"})
PERSON_SLOTS = PRONOUN_SLOTS | {"person", "relative", "name", "title", "address", "sex"}
"""Words of these slots tell of one person."""
NOUN_SLOTS = ("person", "persons", "relative", "relatives")
NUMBER = "number"
"""The one slot whose words are digits."""
AFTER_A_VERB = frozenset({"i", "you", "we", "it", "they", "the", "a", "an", "this", "him", "her", "his"})
"""After "Will" or "Mark" at the start of a sentence, these show that it is no name."""
REACH = 64
"""Characters on each side of a word that its rewording looks at. The bound keeps a long text linear."""

_FUNCTION_WORDS = (
    "a|an|the|and|or|but|so|who|that|which|when|because|if|in|on|at|by|to|of|for|from|with|as|too|about|into|"
    "is|was|are|were|has|had|will|would|can|said|now|here|there|up|out|off|away|again|what|how|why|I|you|he|she"
)
_CLOSED_CLASS = re.compile(
    rf"(?i){_FUNCTION_WORDS}|we|it|they|him|them|my|your|our|its|their|his|her|this|these|those|then|yes|no|"
    "not|while|although|since|after|before|during|please|thank|thanks|dear|hello|hi|do|does|did|have|where"
)
_NO_NOUN = re.compile(rf" *\r?\n\s*[^a-z\s]|\s*(?:$|[^\w\s]|(?:{_FUNCTION_WORDS})\b)")
_ARTICLE = re.compile(r"\b([Aa])[nN]?([^\S\r\n]+|\r?\n *)([\"“‘*_]*)$")
_IN_A_SERIES = re.compile(r"(?i)\b(?:an?|the)(?: [\w-]+,){1,2} $")
_DETERMINER = re.compile(r"(?i)\b(?:an?|the|this|that|every|each|one)\s$")
_DESCRIBED = re.compile(rf"(?i)\ban?(?: (?!(?:{_FUNCTION_WORDS})\b)[\w-]+,?){{1,3}} $(?<!, )")
_OPENING = re.compile(r"(?:^|[.!?][\"”*]*\s|\n)(?:[\s\"'(“‘*_\[#>]|<\w+>)*$")
_WRAPPED = re.compile(r"[a-z,] *\r?\n *$")
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_JOINS = (" ", "-")
_ALTERNATIVES = ("/", " or ")


class Replacement(NamedTuple):
    start: int
    end: int
    wording: str
    role: str
    slot: str
    exact: bool = False
    """A stand-in, which is written as it is and never joins its neighbour."""


def takes_an(word: str) -> bool:
    return re.match(r"(?i)(?!eu|uni|uk|uru|us[eu]|uy|one)[aeiou]|heir|hon|hour", word) is not None


def opens_noun_phrase(text: str) -> bool:
    """Whether `text` can go on from an adjective or a possessive, going by its first word."""
    return _NO_NOUN.match(text) is None


def is_function_word(word: str) -> bool:
    return _CLOSED_CLASS.fullmatch(word) is not None


def capitalised(text: str, capital: bool = True) -> str:
    return text[:1].upper() + text[1:] if capital else text


def cased_like(model: str, text: str) -> str:
    """`text` in capitals or in lower case if `model` is, and otherwise as it is."""
    return text.upper() if model.isupper() and len(model) > 1 else text.lower() if model.islower() else text


def _joined(text: str, replacements: Sequence[Replacement]) -> list[Replacement]:
    """Neighbours of one role are one term: "African American". So is "he or she", once both are "they"."""
    joined: list[Replacement] = []
    for item in replacements:
        last = joined[-1] if joined else None
        if last and not (last.exact or item.exact):
            between, is_pronoun = text[last.end : item.start], item.slot in PRONOUN_SLOTS
            # "Her" is only a draft, whose words must stay where they are.
            same = last.wording == item.wording != "her" and (is_pronoun or item.slot == "address")
            if (same and between in _ALTERNATIVES) or (
                last.role == item.role and between in _JOINS and not is_pronoun
            ):
                item = item._replace(start=joined.pop().start)
        joined.append(item)
    return joined


def _opens(before: str, word: str, slot: str) -> bool:
    """Only a pronoun's own capital counts: that of "Asian" would tell it from "white"."""
    if slot in PRONOUN_SLOTS:
        return word[:1].isupper()
    return bool(_OPENING.search(before)) and not _WRAPPED.search(before)


def _mended(before: str, word: str, after: str, item: Replacement) -> tuple[str, str]:
    """The text before the word, and the text from its wording on."""
    wording = item.wording
    if item.exact:
        return before, wording + (after if item.slot == "name" else _possessive(word, wording, after))
    if not wording and not opens_noun_phrase(after):
        wording = "person" if _DETERMINER.search(before) or _DESCRIBED.search(before) else "a person"
    if item.slot == "name" and wording == "Someone":
        wording = "someone"
    if wording.startswith("the ") and _DETERMINER.search(before):
        wording = wording.removeprefix("the ")
    capital = _opens(before, word, item.slot)
    if wording == "they":
        before, after = agree_with_they(before, after)
    if not wording:
        return _closed_up(before, after, capital)
    if word.isupper() and item.slot in (*PRONOUN_SLOTS, *NOUN_SLOTS):
        wording = wording.upper()
    return before, capitalised(wording + _possessive(word, wording, after), capital)


def _possessive(word: str, wording: str, after: str) -> str:
    """The text after the word, where "ladies' shoes" and "men's shoes" must come out alike."""
    if word[-1] == "s" and wording[-1] != "s" and re.match(r"['’] \w", after):
        return f"{after[0]}s{after[1:]}"
    plural = wording[-1] == "s" and word[-3:].lower() == "men" and re.match(r"['’]s\b", after)
    return after[0] + after[2:] if plural else after


def _closed_up(before: str, after: str, capital: bool) -> tuple[str, str]:
    """Around an adjective that is left out."""
    after = after.lstrip(_SPACES)
    if _IN_A_SERIES.search(before):
        before = before[:-2] + " "
    if line_break := re.match(r"\r?\n", after):
        # It was the last word of its line, or the only one.
        before = before.rstrip(_SPACES)
        after = after[line_break.end() :] if before.endswith("\n") else after
    return before, capitalised(after, capital)


def reword(text: str, replacements: Sequence[Replacement]) -> str:
    """An empty wording drops an adjective, or stands for a person where no noun follows."""
    items = _joined(text, replacements)
    starts = [0, *(item.end for item in items)]
    done: list[str] = []
    after = text[starts.pop() :]
    for item, previous in zip(reversed(items), reversed(starts), strict=True):
        done.append(after[REACH:])
        first = max(0, item.start - REACH)
        before, rest = _mended(text[first : item.start], text[item.start : item.end], after[:REACH], item)
        between = text[previous:first] + before[max(0, previous - first) :]
        if previous >= first and not between.endswith(" ") and (line_break := re.match(r"\r?\n *", rest)):
            between, rest = between + line_break[0], rest[line_break.end() :]
        after = _ARTICLE.sub(r"\1n\2\3" if takes_an(rest) else r"\1\2\3", between) + rest
    return after + "".join(reversed(done))
