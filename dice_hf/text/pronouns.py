"""Mends a pronoun that a decoder guessed wrongly, where it is clear who is meant. "They" is never wrong."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

from dice_hf.text.units import LETTERS, fold
from dice_hf.text.wording import (
    AFTER_A_VERB,
    agree_with_they,
    capitalised,
    cased_like,
    is_function_word,
    opens_noun_phrase,
)

GENDERS = ("male", "female", "nonbinary")
_CASES = {
    "subject": ("he", "she", "they"),
    "object": ("him", "her", "them"),
    "possessive": ("his", "her", "their"),
    "alone": ("his", "hers", "theirs"),
    "reflexive": ("himself", "herself", "themselves"),
}
_GENDER_OF = {forms[n]: GENDERS[n] for forms in _CASES.values() for n in (0, 1)}
_NOT_A_NAME = re.compile(r"\w{4,}(?:ly|ed|ing)")
# Enough of what follows to tell "her" from "his", and to find the verb of "they".
_NEXT_WORD = re.compile(r" *(?:[^\w ]|\w+\W)")
_NEXT_WORDS = re.compile(r"(?:[ '’]+\w+){3}\W|[\w '’]*[^\w '’]")


@dataclass
class Pronouns:
    """Follows one reply. A pronoun is mended only while nobody else has come into the text."""

    people: Mapping[int, frozenset[str]]
    """The genders that were hidden of each named person."""
    everyone: frozenset[frozenset[str]]
    """The distinct values of `people`: a few, however many people there are."""
    unnamed: frozenset[str]
    """Those of the hidden pronouns and nouns."""
    gendered: frozenset[str]
    """Nouns that bring in someone with a gender of their own."""
    prompt_words: frozenset[str]
    clear: bool = True
    spoken_of: bool = True
    """Whether the prompt is about its people. One who only signs it is not whom a reply's "he" means."""
    named: frozenset[frozenset[str]] = frozenset()
    """As `everyone`, of those whom the reply has named."""
    guessed_right: bool = False
    _opening: bool = field(default=True, repr=False)
    _doubt: bool = field(default=False, repr=False)
    """The sentence began with a name or with a verb, and its next word will tell which."""

    def fresh(self, continues: bool) -> "Pronouns":
        return replace(self, clear=self.clear and (continues or self.spoken_of), _opening=True)

    def after_prompt(self, hidden: str, stand_ins: Container[str]) -> "Pronouns":
        """A reply to "Alex asks who Einstein was" may well begin with "He"."""
        clear = True
        for word in LETTERS.finditer(hidden):
            if fold(word[0]) in stand_ins:
                clear = True
            elif word[0][0].isupper() and not is_function_word(word[0]):
                clear &= not re.search(r"[\w,] $", hidden[max(0, word.start() - 2) : word.start()])
        return replace(self, clear=clear)

    def mentioned(self, person: int | None) -> None:
        """By a stand-in, or with None by a pronoun that was mended."""
        if person is not None:
            self.named |= {self.people[person]}
        self.clear, self._opening, self._doubt = True, False, False

    def read(self, word: str, following: str) -> None:
        """Take note of a word of the reply that stands for nobody, and of the character after it."""
        lower = word.lower()
        if self._doubt and word:
            self.clear, self._doubt = self.clear and lower in AFTER_A_VERB, False
        if lower in _GENDER_OF:
            self.guessed_right |= self.clear and _GENDER_OF[lower] == self._gender(everyone=False)
        elif lower in self.gendered:
            self.clear = False
        elif word[:1].isupper() and not is_function_word(word):
            if self._opening:
                self._doubt = following not in ",:" and not _NOT_A_NAME.fullmatch(word)
            else:
                # The detector has read the prompt's own words, and found no person in them.
                self.clear &= word in self.prompt_words
        self._opening = following in ".!?\n" or (self._opening and not word)

    def _gender(self, everyone: bool) -> str:
        """The one gender of all who could be meant, if they have one."""
        theirs = self.everyone if everyone or not self.named else self.named
        others = self.unnamed.difference(*self.everyone)
        genders = others.union(*theirs)
        unknown = not all(theirs) and len(self.people) > 1
        return "" if unknown or len(genders) != 1 else next(iter(genders))

    def could_mend(self, start: str) -> bool:
        """Whether a word that starts so could be a pronoun to mend."""
        if start.istitle() and len(start) > 1 and not self._opening:
            return False  # "Helium (He)"
        start = start.lower()
        if not self.clear or self.guessed_right or not any(word.startswith(start) for word in _GENDER_OF):
            return False
        gender = self._gender(everyone=False)
        return gender in GENDERS and any(
            w.startswith(start) and its != gender for w, its in _GENDER_OF.items()
        )

    def mended(self, word: str, after: str, complete: bool) -> tuple[str, str] | None:
        """The word and the text after it, or None while that text is too short to tell."""
        lower = word.lower()
        if lower not in _GENDER_OF or not self.could_mend(word):
            return word, after
        gender = self._gender(everyone=False)
        cases = [case for case, forms in _CASES.items() if lower in forms[:2]]
        agrees = gender == "nonbinary" and cases == ["subject"]
        needed = (_NEXT_WORDS if agrees else _NEXT_WORD).match(after)
        if (agrees or len(cases) > 1) and not needed and not complete:
            return None
        seen, rest = (needed[0], after[needed.end() :]) if needed else (after, "")
        if len(cases) > 1:
            cases = [case for case in cases if (case == "possessive") == opens_noun_phrase(seen)]
        # "Alex thanked him" speaks of someone else, if there is anyone else.
        if _GENDER_OF[lower] == gender or (cases == ["object"] and not self._gender(everyone=True)):
            return word, after
        right = cased_like(word, capitalised(_CASES[cases[0]][GENDERS.index(gender)]))
        return right, agree_with_they("", seen)[1] + rest if agrees else after
