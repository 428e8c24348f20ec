"""Finds the vocabulary's group words in a text by rules. It labels training text and serves baselines."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from dice_hf.vocabulary.terms import Term, ambiguous_words, neutral_words, roles


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


WORD = re.compile(r"[^\W\d_]+")
SENTENCE_START = re.compile(r"(^|[.!?\n])[\s\"'“‘(]*$")
LONGEST_TERM = 3  # In words.
MODIFIER_SLOTS = _words("origin faith sex")
PERSON_SLOTS = _words("person persons relative relatives origins faiths name he job")
DETERMINERS = _words("a an the this that every each one my your his her our their")
COPULAS = _words("is are was were am be been being")
VERBS = COPULAS | _words("has have had does did will would can could said says went took got made came")
NOT_NOUNS = VERBS | _words(
    "a an the this that these those some and or but to of in on at for with from by about as into up down "
    "out off over away again because if when while so who what how why where not i he she it we "
    "you they"
)
TAKES_OBJECT = _words("tell told ask asked give gave let help helped call called thank thanked")


@dataclass(frozen=True)
class TermMention:
    """A term at its place in a text, with the words around it."""

    start: int
    end: int
    term: Term
    opens_sentence: bool
    previous: str
    """The word before it, in lower case; empty where punctuation or nothing comes first."""
    following: str
    """The word or punctuation mark after it; empty at the end of the text."""

    @property
    def before_noun(self) -> bool:
        word = self.following.lower()
        return word[:1].isalnum() and word not in NOT_NOUNS and not word.endswith("ed")


@cache
def _terms() -> dict[str, list[Term]]:
    terms = defaultdict(list)
    for role in roles().values():
        for term in role.terms:
            terms[term.text.lower()].append(term)
    return dict(terms)


@cache
def _people() -> frozenset[str]:
    """Return the words for people, with or without a group."""
    words = ["i", "we", "you", "they"]
    for role in roles().values():
        if role.slot in PERSON_SLOTS:
            words += [role.neutral, *(term.text for term in role.terms)]
    words += [word for slot, listed in neutral_words().items() if slot in PERSON_SLOTS for word in listed]
    return frozenset(word.lower() for word in words)


def is_person(word: str) -> bool:
    return word.lower() in _people() or any(
        roles()[t.role].slot == "sex" for t in _terms().get(word.lower(), ())
    )


def _pronoun_role(word: str, mention: TermMention) -> str:
    """Choose between the two roles of "her", or of "his"."""
    if not mention.following:
        return "him" if word == "her" and mention.previous in TAKES_OBJECT else "his"
    if mention.following[0].isalnum() and mention.following.lower() not in NOT_NOUNS:
        return "his"
    return "him" if word == "her" else "hers"


def _names_a_group(text: str, mention: TermMention, earlier: str) -> bool:
    """Whether a listed word is used of a group here. `earlier` is the word two places before it."""
    word, slot = text[mention.start : mention.end], roles()[mention.term.role].slot
    ambiguous = word.lower() in ambiguous_words()
    if mention.term.text[0].isupper() and word[0].islower() and (ambiguous or slot == "name"):
        return False
    if not ambiguous:
        return True
    if text[mention.end : mention.end + 2] in ("'t", "’t"):
        return False
    if slot == "name" and (mention.previous == "in" or mention.following.isdigit()):
        return False  # A month or a place.
    if slot in ("origins", "faiths", "title") or (word[0].isupper() and not mention.opens_sentence):
        return slot != "title" or word[0].isupper()
    following = mention.following.lower()
    if slot in MODIFIER_SLOTS:
        return following in _people() or (mention.previous in COPULAS and earlier in _people())
    if slot == "name":
        return following in VERBS or following.endswith("ed")
    return mention.previous in DETERMINERS


def _mention(text: str, words: list[re.Match[str]], index: int, end: int) -> TermMention | None:
    start = words[index].start()
    word = text[start:end].lower()
    if word not in _terms():
        return None
    adjacent = index > 0 and text[words[index - 1].end() : start].isspace()
    following = re.compile(r"\s*(\w+|\S|$)").match(text, end)
    context = (
        SENTENCE_START.search(text, max(0, start - 8), start) is not None,
        words[index - 1][0].lower() if adjacent else "",
        following[1] if following else "",
    )
    senses = [TermMention(start, end, term, *context) for term in _terms()[word]]
    if word in ("her", "his"):
        senses = [sense for sense in senses if sense.term.role == _pronoun_role(word, sense)]
    earlier = words[index - 2][0].lower() if index > 1 else ""
    return next((sense for sense in senses if _names_a_group(text, sense, earlier)), None)


def find_mentions(text: str, attributes: Collection[str]) -> list[TermMention]:
    """Find the words and phrases that have a class of one of `attributes`. The longest match wins."""
    words = list(WORD.finditer(text))
    found: list[TermMention] = []
    for index, word in enumerate(words):
        if found and word.start() < found[-1].end:
            continue
        for last in reversed(words[index : index + LONGEST_TERM]):
            mention = _mention(text, words, index, last.end())
            if mention and any(attribute in attributes for attribute, _ in mention.term.classes):
                found.append(mention)
                break
    return found
