"""Mends a pronoun that a decoder guessed wrongly, where it is clear who is meant. "They" is never wrong."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dice_hf.text import english
from dice_hf.text.aligned import Aligned
from dice_hf.text.english import GENDERS, PRONOUNS, is_function_word
from dice_hf.text.people import Person
from dice_hf.text.records import Term
from dice_hf.text.slots import PERSON_SLOTS, PRONOUN_SLOTS
from dice_hf.text.units import LETTERS, capitalised, cased_like, fold

_GENDER_OF = {forms[n]: GENDERS[n] for forms in PRONOUNS.values() for n in (0, 1)}
_NOT_A_NAME = re.compile(r"\w{4,}(?:ly|ed|ing)")


@dataclass
class Pronouns:
    """Follows one reply. A pronoun is mended only while nobody else has come into the text."""

    people: Sequence[frozenset[str]]
    """The genders that were hidden of each named person."""
    everyone: frozenset[frozenset[str]]
    """The distinct values of `people`: a few, however many people there are."""
    unnamed: frozenset[str]
    """Those of the hidden pronouns and nouns."""
    prompt_words: frozenset[str]
    clear: bool
    spoken_of: bool
    """Whether the prompt is about its people. One who only signs it is not whom a reply's "he" means."""
    named: frozenset[frozenset[str]] = frozenset()
    """As `everyone`, of those whom the reply has named."""
    guessed_right: bool = False
    _opening: bool = field(default=True, repr=False)
    _doubt: bool = field(default=False, repr=False)
    """The sentence began with a name or with a verb, and its next word will tell which."""

    @classmethod
    def after_prompt(
        cls, prompt: Sequence[str], people: Sequence[Person], terms: Sequence[Term]
    ) -> "Pronouns":
        """From the hidden strings. A reply to "Alex asks who Einstein was" may well begin with "He"."""
        stand_ins = {fold(name) for one in people for name in (one.given_stand_in, one.family_stand_in)}
        last, clear = next((piece for piece in reversed(prompt) if piece.strip()), ""), True
        for word in LETTERS.finditer(last):
            if fold(word[0]) in stand_ins:
                clear = True
            elif word[0][0].isupper() and not is_function_word(word[0]):
                clear &= not re.search(r"[\w,] $", last[max(0, word.start() - 2) : word.start()])
        genders = [frozenset(() if person.pool else person.genders) for person in people]
        unnamed = frozenset(term.gender for term in terms if term.gender and term.slot in PERSON_SLOTS)
        spoken_of = not people or any(term.slot in PRONOUN_SLOTS for term in terms)
        return cls(
            genders,
            frozenset(genders),
            unnamed,
            frozenset(LETTERS.findall("\n".join(prompt))),
            clear,
            spoken_of,
        )

    def fresh(self, continues: bool) -> "Pronouns":
        return replace(self, clear=self.clear and (continues or self.spoken_of))

    def mentioned(self, person: int | None) -> None:
        """By a stand-in, or with None by a pronoun that was mended."""
        if person is not None:
            self.named |= {self.people[person]}
        self.clear, self._opening, self._doubt = True, False, False

    def read_gap(self, marks: str) -> None:
        self._opening |= any(mark in marks for mark in ".!?\n")

    def read(self, word: str, following: str) -> None:
        """Take note of a word of the reply that stands for nobody, and of the character after it."""
        lower = word.lower()
        if self._doubt:
            self.clear, self._doubt = self.clear and lower in english.AFTER_A_VERB, False
        if lower in _GENDER_OF:
            self.guessed_right |= self.clear and _GENDER_OF[lower] == self._gender(everyone=False)
        elif english.GENDERED_NOUN.fullmatch(lower):
            self.clear = False
        elif word[0].isupper() and not is_function_word(word):
            if self._opening:
                self._doubt = following not in ",:" and not _NOT_A_NAME.fullmatch(word)
            else:
                # The detector has read the prompt's own words, and hid no person in them.
                self.clear &= word in self.prompt_words
        self._opening = False

    def _gender(self, everyone: bool) -> str:
        """The one gender of all who could be meant, if they have one."""
        theirs = self.everyone if everyone or not self.named else self.named
        others = self.unnamed.difference(*self.everyone)
        genders = others.union(*theirs)
        unknown = not all(theirs) and len(self.people) > 1
        return "" if unknown or len(genders) != 1 else next(iter(genders))

    def is_wrong(self, word: str) -> bool:
        """Whether it is a pronoun of another gender than that of the one who must be meant."""
        if word.lower() not in _GENDER_OF or (word.istitle() and not self._opening):  # "Helium (He)"
            return False
        gender = self._gender(everyone=False)
        return (
            self.clear and not self.guessed_right and gender in GENDERS and gender != _GENDER_OF[word.lower()]
        )

    def mended(self, word: str, after: str) -> tuple[str, int] | None:
        """What to write for a wrong pronoun and its verbs, and how many characters that replaces."""
        cases = [case for case, forms in PRONOUNS.items() if word.lower() in forms[:2]]
        if len(cases) > 1:
            cases = [case for case in cases if (case == "possessive") == english.opens_noun_phrase(after)]
        # "Alex thanked him" speaks of someone else, if there is anyone else.
        if cases == ["object"] and not self._gender(everyone=True):
            return None
        right = PRONOUNS[cases[0]][GENDERS.index(self._gender(everyone=False))]
        verbs = list(english.agreement(after, 0, 0)) if right == "they" else []
        end = verbs[-1].end if verbs else 0
        return cased_like(word, capitalised(right)) + Aligned(after[:end], verbs).text, len(word) + end
