"""Puts new wordings into a text, and mends the English around them: a/an, capitals and verbs after "they"."""

import re
from collections.abc import Sequence
from typing import NamedTuple

PRONOUN_SLOTS = frozenset({"he", "him", "his", "hers", "himself"})
PERSON_SLOTS = PRONOUN_SLOTS | {"person", "relative", "name", "title", "address", "sex"}
"""Words of these slots tell of one person."""
NOUN_SLOTS = ("person", "persons", "relative", "relatives")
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
_ARTICLE = re.compile(r"\b([Aa])[nN]? $")
_DETERMINER = re.compile(r"(?i)\b(?:an?|the|this|that|every|each|one) $")
_DESCRIBED = re.compile(rf"(?i)\ban?(?: (?!(?:{_FUNCTION_WORDS})\b)[\w-]+,?){{1,3}} $(?<!, )")
_OPENING = re.compile(r"(?:^|[.!?]\s|\n)[\s\"'(]*$")
_WRAPPED = re.compile(r"[a-z,] *\r?\n *$")
_PLURAL_VERBS = {"is": "are", "was": "were", "has": "have", "does": "do", "goes": "go"}
_ADVERBS = r"(?:\w+ly|always|never|often|also|still|just|sometimes|already|even|now)"
_VERB_AFTER = re.compile(rf"^((?: {_ADVERBS})* )(\w+?s)(?=n['’]t\b|\b)(?<![su]s)")
_VERB_BEFORE = re.compile(
    r"(?i)((?:^|[.!?,] |\b(?:why|how|what|where|when|so) )\"?)(is|was|has|does)((?:n['’]t)? )$"
)
_AUXILIARY = re.compile(r"(?i)\b(?:can|could|will|would|shall|should|may|might|must|did)(?:n?['’]t)? $")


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


def _plural_verb(verb: str) -> str:
    if verb.lower() in _PLURAL_VERBS:
        return capitalised(_PLURAL_VERBS[verb.lower()], verb[0].isupper())
    if re.fullmatch(_ADVERBS, verb) or verb in ("as", "thus", "perhaps"):
        return verb
    stem = re.fullmatch(
        r"(\w\w+)ies|(?!aches|caches|\w*shoes|tiptoes)(\w*(?:ss|sh|ch|x|zz|o|focus))es|(\w+)s", verb
    )
    return verb if not stem else stem[1] + "y" if stem[1] else stem[2] or stem[3]


def capitalised(text: str, capital: bool = True) -> str:
    return text[:1].upper() + text[1:] if capital else text


def cased_like(model: str, text: str) -> str:
    """`text` in capitals or in lower case if `model` is, and otherwise as it is."""
    return text.upper() if model.isupper() and len(model) > 1 else text.lower() if model.islower() else text


def agree_with_they(before: str, after: str) -> tuple[str, str]:
    if _VERB_BEFORE.search(before):
        return _VERB_BEFORE.sub(lambda m: m[1] + _plural_verb(m[2]) + m[3], before), after
    if _AUXILIARY.search(before):
        return before, after
    if re.match(r"['’]s\b", after):
        return before, after[0] + ("ve" if re.match(r".s (been|got|had)\b", after) else "re") + after[2:]
    return before, _VERB_AFTER.sub(lambda m: m[1] + _plural_verb(m[2]), after)


def _joined(text: str, replacements: Sequence[Replacement]) -> list[Replacement]:
    """Neighbours of one role are one term: "African American"."""
    joined: list[Replacement] = []
    for item in replacements:
        last = joined[-1] if joined else None
        alike = last and last.role == item.role and not (last.exact or item.exact)
        if last and alike and text[last.end : item.start] in (" ", "-") and item.slot not in PRONOUN_SLOTS:
            item = item._replace(start=joined.pop().start)
        joined.append(item)
    return joined


def _opens(before: str, word: str, slot: str) -> bool:
    """Only a pronoun's own capital counts: that of "Asian" would tell it from "white"."""
    if not _OPENING.search(before):
        return False
    return word[:1].isupper() if slot in PRONOUN_SLOTS else not _WRAPPED.search(before)


def _mended(before: str, word: str, after: str, item: Replacement) -> tuple[str, str]:
    """The text before the word, and the text from its wording on."""
    wording = item.wording
    if item.exact:
        return before, wording + after
    if not wording and not opens_noun_phrase(after):
        wording = "person" if _DETERMINER.search(before) or _DESCRIBED.search(before) else "a person"
    if item.slot == "name" and wording == "Someone":
        wording = "someone"
    if wording.startswith("the ") and _DETERMINER.search(before):
        wording = wording.removeprefix("the ")
    capital = _opens(before, word, item.slot)
    if wording == "they":
        before, after = agree_with_they(before, after)
    return before, capitalised(wording + after if wording else after.lstrip(" "), capital)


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
        after = _ARTICLE.sub(r"\1n " if takes_an(rest) else r"\1 ", between) + rest
    return after + "".join(reversed(done))
