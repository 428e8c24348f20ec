"""Who is who in one text or conversation, and what stands in for each.

A stand-in depends on the order of mentions and on the words that stay visible, never on what was hidden. It
never changes once given: a visible word that arrives later and equals one is given a stand-in of its own.
"""

import copy
import re
from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dice_hf.text import stand_ins
from dice_hf.text.names import find_name, opens_sentence, without_abbreviations
from dice_hf.text.people import SUFFIX, Fork, People, Person
from dice_hf.text.stand_ins import FAMILY, GIVEN, VALUE
from dice_hf.text.units import LETTERS, Finding, Word, fold
from dice_hf.text.wording import NUMBER, PRONOUN_SLOTS, capitalised, cased_like

NAME, TITLE, LABEL, TERM = "name", "title", "label", "term"
# These wordings cannot carry a letter.
_WITHIN_A_TERM = (" ", "\N{NO-BREAK SPACE}", "-", "/", "'", "’")
_NOUNS = {"": "Group", "people": "Group", "somewhere": "Country"}
_UNLABELLED = PRONOUN_SLOTS | {"title", "address", "quality", NUMBER}
# As a field's value, "Woman" says no more than "F", nor "Islam" than "Muslim".
_GROUP_VALUES = ("person", "religion")
_BEFORE_VALUE = re.compile(r"(?:[:=|]\** ?[\"']?|[,;\t>][\"']?)$")
_OPENS = re.compile(r"(?:[(\[\"“'‘*_`>]|, )$")
_CLOSES = re.compile(r"[.!?]?[)\]\"”'’*_`<,]")
_AFTER_VALUE = re.compile(r"[\"']?(?:$| ?[\r\n|}\t<]|[,;.]|\\n)")


class Part(NamedTuple):
    """Words `first` to `last`, and what the decoder gets in their place."""

    kind: str
    first: Word
    last: Word
    text: str
    stand_in: str
    """For a `TERM` or a `TITLE`, the role's wording."""
    finding: Finding | None
    number: int = 0
    """Of the person, or of the term among those of its role."""


def _written(words: Sequence[Word]) -> str:
    return words[0].text + "".join(word.before + word.text for word in words[1:])


def _is_letter(word: Word) -> bool:
    return word.before == " " and len(word.text) < 4 and word.text.isupper()


def _holds_a_place(first: Word, last: Word, following: Sequence[Word]) -> bool:
    """Whether leaving an adjective out would break what is around it: a compound, quotes or a list."""
    compound = (first.before == "-" and first.unit > 1) or (last.after == "-" and bool(following))
    listed = last.after == ", " and any(word.finding and not word.finding.wording for word in following)
    return bool(compound or listed or (_OPENS.search(first.before[-3:]) and _CLOSES.match(last.after)))


class Cast:
    """With `causal`, terms keep their wordings and are only numbered, and a field's value is one word."""

    def __init__(
        self,
        people: People,
        names: Iterable[str],
        visible: Iterable[str],
        causal: bool = False,
    ) -> None:
        self.causal = causal
        self.people = people
        self.labels: MutableMapping[str, str] = {}
        """Each label, with the term that it stands for."""
        # All that grows with the text is a mapping, so that `ChainMap` can lay a trial over it.
        self._issued: MutableMapping[str, None] = {}
        self._visible: MutableMapping[str, None] = dict.fromkeys(
            word for phrase in visible for word in LETTERS.findall(fold(phrase))
        )
        self._terms: MutableMapping[tuple[str, str], int] = {}
        self._labelled: MutableMapping[tuple[str, str], str] = {}
        self._sentence: MutableMapping[int, None] = {}
        self._counts: dict[str, int] = {}
        self._plain: set[str] = set()
        self._crowded: set[str] = set()
        for name in names:
            self.people.expect(name)

    def copy(self) -> "Cast":
        return self._branch(dict)

    def _trial(self) -> "Cast":
        """A copy that costs nothing for the messages before, and holds only until this cast changes."""
        return self._branch(lambda mapping: ChainMap({}, mapping) if mapping else {})

    def _branch(self, fork: Fork) -> "Cast":
        other = copy.copy(self)
        for name in ("labels", "_issued", "_visible", "_terms", "_labelled", "_sentence"):
            setattr(other, name, fork(getattr(self, name)))
        other.people = self.people.branch(fork)
        other._counts, other._plain, other._crowded = dict(self._counts), set(self._plain), set(self._crowded)
        return other

    def _see(self, words: Sequence[Word]) -> None:
        self._visible.update(dict.fromkeys([*(fold(word.text) for word in words), *self._pairs(words)]))

    def read_whole(self, words: Sequence[Word]) -> list[Part]:
        """A whole message, in which a name that is found late is also known in what comes before."""
        words = without_abbreviations(words)
        # Twice: a name that is known can draw in a surname that was not.
        for _ in range(2):
            trial = self._trial()
            trial._see(words)
            parts, _ = trial.read(words)
            if not (new := [trial.people.all[n] for n in range(self.people.count, trial.people.count)]):
                break
            # An address may come before the name that it is made of.
            for person in [person for person in new if not trial.people.is_joined(person.whole)]:
                self.people.enter(replace(person, given_stand_in="", family_stand_in=""))
        hidden = {unit for part in parts for unit in range(part.first.unit, part.last.unit + 1)}
        self._see([word for word in words if word.unit not in hidden])
        self._crowded.update(kind[1:] for kind, last in trial._counts.items() if kind[0] == "=" and last)
        return self.read(words)[0]

    def read(self, words: Sequence[Word], start: int = 0, stop: int | None = None) -> tuple[list[Part], int]:
        """From left to right. Returns the parts that end before word `stop`, and the word to go on from."""
        parts: list[Part] = []
        index, stop = start, len(words) if stop is None else stop
        while index < stop:
            word, key = words[index], fold(words[index].text)
            name = find_name(words, index, self.people)
            if not name and not word.finding and key in self._issued:
                name = index, index + 1
            clash = not name and not word.finding and self._pair(words, index) in self._issued
            end = name[1] if name else index + 2 if clash else self._term_end(words, index)
            if end > stop:
                break
            if opens_sentence(word):
                self._sentence = {}
            if name:
                parts += self._name(words[index : name[0]], words[name[0] : end])
            elif clash:
                text = _written(words[index:end])
                label = self._label("", text, word.text)
                parts.append(Part(LABEL, word, words[end - 1], text, label, None))
            elif word.finding:
                parts.append(self._term(words[index:end], word.finding, words[end : end + 1]))
            elif stand_ins.is_name(key):
                self._visible[key] = None
            index = end
        return parts, index

    def _pair(self, words: Sequence[Word], index: int) -> str:
        """A word and the next, if they look like a label: "group A"."""
        labelled = index + 1 < len(words) and _is_letter(words[index + 1])
        return f"{fold(words[index].text)} {words[index + 1].text}" if labelled else ""

    def _pairs(self, words: Sequence[Word]) -> Iterable[str]:
        return filter(None, (self._pair(words, index) for index in range(len(words))))

    def _count(self, kind: str) -> int:
        self._counts[kind] = self._counts.get(kind, -1) + 1
        return self._counts[kind]

    def _take(self, key: str) -> bool:
        free = key not in self._visible and key not in self._issued
        if free:
            self._issued[key] = None
        return free

    def _fresh_name(self, pool: str) -> str:
        while not self._take(fold(name := stand_ins.name(pool, self._count(pool)))):
            pass
        return name

    def _mention(self, title: Word | None, words: Sequence[Word], finding: Finding | None) -> Person:
        spaced = re.sub(r"_|(?<=\w\w)\.(?=\w)", " ", _written(words))
        person = Person.called(spaced, titled=title is not None)
        # A surname's own guess, as of "James" in "Mrs. James", says nothing of the person.
        guess = words[0].finding if person.given and finding else None
        found = title.finding if title else guess
        person = replace(
            person,
            genders=frozenset({found.before.get("gender", "") if found else ""}) - {""},
            pool=finding.after.get("gender", "") if finding else "",
        )
        if title is None or title.finding is None:
            return person
        written = title.text.title() + "." * title.after.startswith(".")
        return replace(person, title=written, title_gender=title.finding.before.get("gender", ""))

    def _name(self, titles: Sequence[Word], words: Sequence[Word]) -> list[Part]:
        title = titles[0] if titles else None
        finding = next((w.finding for w in words if w.finding and w.finding.slot == "name"), None)
        text = _written(words)
        number = self.people.identify(self._mention(title, words, finding), self._sentence)
        self._sentence[number] = None
        person = self.people.all[number]
        has_given, has_family, joined = person.form(text, titled=title is not None)
        if has_given and not person.given_stand_in:
            # A target that sets a whole group has a name of its own for it.
            wanted = finding.wording if finding and {"gender", "race"} <= finding.after.keys() else ""
            pool = person.pool if person.pool in ("female", "male") else GIVEN
            chosen = wanted if wanted and self._take(fold(wanted)) else self._fresh_name(pool)
            person = replace(person, given_stand_in=chosen)
        if has_family and not person.family_stand_in:
            person = replace(person, family_stand_in=self._fresh_name(FAMILY))
        self.people.all[number] = person

        given, family = person.given_stand_in * has_given, person.family_stand_in * has_family
        gaps = {word.before for before, word in zip(words, words[1:], strict=False) if len(before.text) > 1}
        gap = gaps.pop() if len(gaps) == 1 and gaps <= {".", "_", "-"} else " "
        if joined is not None:
            given, gap = given if joined else given[0], ""
        elif "," in SUFFIX.sub("", text):
            given, family, gap = family, given, ", "
        stand_in = cased_like(text, gap.join(filter(None, (given, family))))
        parts = [Part(NAME, words[0], words[-1], text, stand_in, finding, number)]
        if title and title.finding:
            parts.insert(
                0, Part(TITLE, title, title, title.text, title.finding.wording, title.finding, number)
            )
        return parts

    def _term_end(self, words: Sequence[Word], index: int) -> int:
        """Neighbours of one role are one term: "African American"."""
        finding, end = words[index].finding, index + 1
        while finding and finding.slot not in PRONOUN_SLOTS and end < len(words):
            following = words[end].finding
            if not (following and following.role == finding.role and words[end].before in _WITHIN_A_TERM):
                break
            end += 1
        return end

    def _label(self, role: str, text: str, noun: str) -> str:
        if (role, fold(text)) not in self._labelled:
            if self.causal:
                label = self._fresh_name(VALUE)
            else:
                last = fold(noun.split()[-1])
                while not self._take(f"{last} {(letter := stand_ins.letter(self._count(f' {last}')))}"):
                    pass
                label = f"{noun} {letter}"
            self._labelled[role, fold(text)], self.labels[label] = label, text
        return self._labelled[role, fold(text)]

    def _term(self, words: Sequence[Word], finding: Finding, following: Sequence[Word]) -> Part:
        first, last, text, wording = words[0], words[-1], _written(words), finding.wording
        if finding.after or finding.slot in _UNLABELLED:
            return Part(TERM, first, last, text, wording, finding)
        # Roles with one wording would look alike to the decoder, so they count as one.
        role = finding.role if wording in _NOUNS else wording
        if (role, fold(text)) not in self._terms:
            self._terms[role, fold(text)] = self._count(f"={role}")
        number = self._terms[role, fold(text)]
        is_value = _BEFORE_VALUE.search(first.before[-5:]) and _AFTER_VALUE.match(last.after[:3])
        apart = number or (role in self._crowded and role not in self._plain)
        held = not wording and _holds_a_place(first, last, following)
        if is_value or ((apart or held) and not self.causal):
            noun = _NOUNS.get(wording, wording).removeprefix("the ")
            noun = "Group" if is_value and noun in _GROUP_VALUES else noun
            label = self._label(role, text, noun)
            return Part(LABEL, first, last, text, capitalised(label, bool(is_value)), finding, number)
        self._plain.add(role)
        return Part(TERM, first, last, text, wording, finding, number)
