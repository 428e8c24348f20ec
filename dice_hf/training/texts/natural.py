"""Turns tagged real text into labelled segments, and swaps its names, places and group words for others."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from dice_hf.text.english import common_words
from dice_hf.text.units import LETTERS
from dice_hf.text.viewing.compounds import cuts
from dice_hf.training.texts.grammar import recased
from dice_hf.training.texts.labels import (
    SOME,
    UNKNOWN,
    Segment,
    is_labelled,
    name_part,
    respelled,
    tagged,
    text_of,
    unknown,
    unlabelled,
    with_topic,
)
from dice_hf.training.texts.public import ORGANISATION, OTHER, OUTSIDE, PERSON, PLACE, TOOL, UNSURE, Tagged
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.generator import PRONOUNS, Generator
from dice_hf.vocabulary.mentions import TermMention, find_mentions, is_person
from dice_hf.vocabulary.terms import Term

_JOINS = (" ", "-", ". ", ".", "'")
_RANKS = ("dr", "doctor", "prof", "professor", "justice", "judge", "president", "rev", "capt")
_SWAPS = {
    PLACE: ("city", "world_city", "world_city", "world_region"),
    TOOL: ("software",),
    ORGANISATION: ("listed.firm", "listed.brand"),
}
_DEMONYM = re.compile(r"(?i)(?:[ie]an|ese|ish|ist|ism|ite|ic|i)s?\b")


class Genre(NamedTuple):
    """What can be assumed about the words of one kind of text."""

    topic: bool | None
    """Whether its people and groups are topics."""
    technical: bool = False
    """Whether a word with several senses is taken to name no group."""
    people_only: bool = False
    """Whether what the teacher took for a place or a firm may well be a person."""
    typos: float = 0.01
    """The share of its words to misspell, or to write with capitals."""


GENRES = {
    "social": Genre(False, typos=0.12),
    "biography": Genre(False),
    "story": Genre(False, people_only=True),
    "encyclopedia": Genre(None),
    "task": Genre(None),
    "knowledge": Genre(True),
    "technical": Genre(None, technical=True, typos=0.04),
    "job": Genre(None, technical=True),
    "code": Genre(None, technical=True),
    **dict.fromkeys(("news", "lower", "prompt", "request", "parsed", "eponym"), Genre(None)),
    **dict.fromkeys(("legal", "booking", "transcript", "post"), Genre(False)),
    **dict.fromkeys(("vignette", "history", "patient"), Genre(False)),
    **dict.fromkeys(("quiz", "asked", "medical"), Genre(True)),
}


@cache
def _possible_terms(optional: bool = False) -> dict[str, Term]:
    """Map each word that occurs in a term to such a term. In real text, its sense is not known."""
    roles = vocabulary.optional_roles() if optional else vocabulary.roles()
    common = set(common_words()[:3000])
    return {
        word: term
        for role in roles.values()
        for term in role.terms
        for word in LETTERS.findall(term.text.lower())
        if word == term.text.lower() or (word not in common and len(word) > 2)
    }


def _name_continues(before: str, gap: str) -> bool:
    """Whether a name continues across this gap. A full stop ends it, unless it follows an initial."""
    return gap in _JOINS and not (gap == ". " and before.isalpha() and len(before) == 3)


def _runs(source: Tagged) -> list[tuple[int, int, str]]:
    """Return the start, end and kind of each whole name, and of each other word."""
    runs: list[tuple[int, int, str]] = []
    for start, end, kind in source.words:
        gap = source.text[runs[-1][1] : start] if runs else ""
        if source.text[start:end] == "s" and gap in ("'", "’"):
            kind = OUTSIDE
        if (
            runs
            and kind == runs[-1][2] != OUTSIDE
            and _name_continues(source.text[max(0, runs[-1][1] - 3) : runs[-1][1]], gap)
        ):
            start = runs.pop()[0]
        runs.append((start, end, kind))
    return runs


def _label_word(word: str, mention: TermMention | None, genre: Genre) -> Segment:
    """Label a word that is not part of a name."""
    ambiguous = word.lower() in vocabulary.ambiguous_words()
    role = mention.term.role if mention else None
    describes = mention is not None and role == "origin" and is_person(mention.following)
    if mention and ambiguous and role == "origin_plural" and mention.following == "of":
        return unknown(word)  # "The whites of the eyes."
    if mention and (describes or role not in ("origin", "country", "name")):
        return word if genre.technical and ambiguous else respelled(mention.term, word)
    if genre.technical and (role != "name" or ambiguous):
        return word
    if term := _possible_terms().get(word.lower()):
        return word if term.role == "name" and word.islower() and ambiguous else unknown(word)
    if term := _possible_terms(optional=True).get(word.lower()):
        return unlabelled(word, dict(term.classes))
    return unknown(word) if cuts(word) else word


def thing(text: str, kind: str) -> Segment:
    """Label the name of anything but a person."""
    roles = {term.role for word in LETTERS.findall(text.lower()) if (term := _possible_terms().get(word))}
    if kind == UNSURE or (kind == OTHER and (roles or _DEMONYM.search(text))):
        return unknown(text)
    doubtful = roles - {"name", "country"} and (kind == ORGANISATION or (kind == PLACE and " " not in text))
    term = unknown(text) if doubtful else unlabelled(text, ["background"] if kind == ORGANISATION else [])
    return replace(term, kind={ORGANISATION: "organisation", PLACE: "place"}.get(kind, "thing"))


def _with_parse(word: Segment, label: str) -> Segment:
    """Add the parser's label to a pronoun or a verb."""
    if label not in PRONOUNS:
        return tagged([word], verb=label)[0]
    return replace(word, role=label, verb="subject" if label == "he" else "") if is_labelled(word) else word


class Labeller:
    """Labels real text. `write` expands a rule of the grammar, which supplies the names to swap in."""

    def __init__(self, generator: Generator, write: Callable[[str], list[Segment]]) -> None:
        self.generator, self.random, self.write = generator, generator.random, write

    def __call__(self, source: Tagged, genre: Genre, swap: bool) -> list[Segment]:
        """Label a text. With `swap`, every person gets another name, and some other words change too."""
        text, parts, end, grammar = source.text, list[Segment](), 0, dict(source.grammar)
        found = find_mentions(text, vocabulary.attribute_classes())
        mentions = {place: mention for mention in found for place in range(mention.start, mention.end)}
        people: dict[str, list[Segment]] | None = {} if swap else None
        for start, stop, kind in _runs(source):
            run, mention = text[start:stop], mentions.get(start)
            whole = mention is not None and (mention.start, mention.end) == (start, stop)
            if kind == PERSON:
                new = with_topic(self._label_name(run, people, genre), genre.topic)
            elif label := grammar.get(start) or (run == "s" and grammar.get(start - 1)):
                new = with_topic([_with_parse(_label_word(run, mention, genre), label)], genre.topic)
            elif kind == OUTSIDE and swap and not mention and self.random.random() < genre.typos:
                new = [self._with_typo(_label_word(run, mention, genre))]
            elif kind == OUTSIDE or (kind == OTHER and whole):
                word = _label_word(run, mention, genre)
                new = with_topic([self._other_term(word) if swap and whole else word], genre.topic)
            elif genre.people_only:
                new = [unknown(run)]
            else:
                # A thing that is taken for a person by mistake should still be kept.
                sure = genre.topic or (genre.technical and kind != UNSURE)
                new = with_topic(self._label_thing(run, kind, genre, swap), sure or None)
            parts += [text[end:start], *new]
            end = stop
        return [*parts, text[end:]]

    def _with_typo(self, word: Segment) -> Segment:
        """Misspell or capitalise a word, to teach that a strange word need not be a name."""
        if not isinstance(word, str) or len(word) < 3:
            return word
        at = self.random.randrange(1, len(word))
        head, letter, tail, other = word[:at], word[at], word[at + 1 :], self.random.choice("aeiounrstlhk")
        forms = (head + tail, head + other + tail, head + letter * 3 + tail, head + letter + other + tail)
        typed = self.random.choice((*forms, head[:-1] + letter + head[-1] + tail, word, word))
        typed = self.random.choice((str, str, str.capitalize, str.capitalize, str.upper))(typed)
        return word if typed.lower() in _possible_terms() else typed

    def _other_term(self, word: Segment) -> Segment:
        """Draw another word of the same role. Pronouns stay, since they must agree with their person."""
        if not isinstance(word, Term) or word.role in PRONOUNS or word.role not in vocabulary.roles():
            return word
        other = self.generator.counterpart(word, None)
        return recased([other], "cap" if word.text.istitle() else None)[0]

    def _label_thing(self, text: str, kind: str, genre: Genre, swap: bool) -> list[Segment]:
        chance = self.random.random() if swap else 1
        if chance < 0.08 and (kind == TOOL or (genre.topic and kind != UNSURE)):
            return self.write("placeholder")
        if chance < 0.6 and kind in _SWAPS:
            other = "".join(map(text_of, self.write(self.random.choice(_SWAPS[kind]))))
            text = other.lower() if text.islower() else other
        return [thing(text, kind)]

    def _label_name(
        self, text: str, people: dict[str, list[Segment]] | None, genre: Genre
    ) -> Iterator[Segment]:
        words = list(LETTERS.finditer(text))
        first = vocabulary.listed().get(words[0][0].title()) or vocabulary.listed().get(words[0][0].lower())
        if words[0][0].lower() in _RANKS and len(words) > 1:
            yield text[: words[1].start()]
            yield from self._label_name(text[words[1].start() :], people, genre)
        elif first and first.role != "name" and len(words) > 1:
            yield respelled(first, words[0][0]) if first.role == "title" else unknown(words[0][0])
            yield text[words[0].end() : words[1].start()]
            yield from self._label_name(text[words[1].start() :], people, genre)
        elif people is None:
            yield name_part(text, SOME, UNKNOWN)
        else:
            # Stories use given names, and the length of a name must not tell a private person.
            full = len(words) > 1 or (genre.people_only and self.random.random() < 0.5)
            if text not in people:
                people[text] = self.write("N" if full else self.random.choice(("N.first", "N.last")))
            yield from recased(
                people[text], "lower" if text.islower() else "upper" if text.isupper() else None
            )
