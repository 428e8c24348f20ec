"""Corrects a "he" or "she" that a model guessed for a hidden person, if nobody else could be meant.

The detector does not read replies, so the rules here guess which words bring in another person. They lean
towards seeing one, since that only leaves a pronoun as the model wrote it.
"""

import re
from collections.abc import Container, Sequence
from functools import cached_property

from dice_hf.text import english
from dice_hf.text.aligned import Aligned
from dice_hf.text.english import GENDER_OF, GENDERS, PRONOUNS, REACH, is_common, is_function_word
from dice_hf.text.people import Person
from dice_hf.text.records import HiddenTerm, Span
from dice_hf.text.restoring.clauses import SENTENCE, tokens
from dice_hf.text.slots import PERSON_SLOTS, PRONOUN_SLOTS
from dice_hf.text.units import LETTERS, capitalised, cased_like

Genders = frozenset[str]
"""The genders that one person's name and title suggest."""

_PERSON_NOUN = re.compile(
    r"(?!(?:career|letter|number|order|offer|matter|answer|paper|other|former|better|major|minor|prior|error)$)"
    r"\w{3,}(?:er|or|ist|ian|man|friend)|(?:assist|consult|account|attend|defend|ten|serv)ant|(?:employ|refer)ee|"
    r"man|woman|boy|girl|lady|guy|son|wife|husband|uncle|aunt|niece|nephew|cousin|dad|mom|mum|child|kid|baby|"
    r"parent|spouse|sibling|relative|friend|colleague|neighbour|boss|chief|head|king|queen|person|user|guest|"
    r"host|client|patient|student|pupil|agent|resident|president|principal|executive|secretary|deputy|judge|"
    r"attorney|witness|victim|suspect|thief|nurse|surgeon|vet|chef|cook|coach|guard|pilot|clerk|priest|poet|"
    r"expert|analyst|architect|mechanic|critic|landlord|captain|cop|hero|rival|dog|cat|horse|\w+tress"
)
_ANYONE = re.compile(r"(?:some|any|every)(?:one|body)|whoever|dr|mr|mrs|ms")
_NOT_A_NAME = re.compile(r"[A-Z]+|\w{4,}(?:ly|ed|ing)")
_VERB = re.compile(r"is|was|has|had|will|said|says|told|thinks|\w\w+ed")
_ALTERNATIVE_FOLLOWS = re.compile(r"[/_\\]| or (?:s?he|her|him|his)\b")

# These match at the end of the text before a word. A noun brings in someone new after a determiner, but not
# after "is", "as" or a comma, where it describes someone who is already there.
_INTRODUCES = re.compile(
    r"(?i)(?<!\bis )(?<!\bwas )(?<!\bas )(?<!\bbe )(?<!\bbeen )(?<!, (?=an? ))"
    r"(?:\b(?:an?|the|another|each|every|one|my|your|our|his|her|their)|['’]s) "
    r"(?:(?!(?:of|and|in|is|was|as|an?) )[\w-]+ ){0,2}\Z"
)
_DESCRIBES = re.compile(r"\b(?:is|was|as) an? \Z")
_BEFORE_A_PLACE = re.compile(r"\b(?:in|at) (?:the )?(?:[A-Z]\w* )*\Z")
_IN_A_HEADING = re.compile(r"\b[A-Z]\w* (?:[a-z]{1,3} )?\Z")
_FIRST_WORD_OF_SENTENCE = re.compile(r"(?:^|[.!?:\n])\W*([A-Z][a-z]+) \Z")
_GREETING = re.compile(r"(?i)\b(?:dear|hi|hello|hey|thanks|thank you),? (?:\w+\.? )?\Z")


def _brings_in_someone(before: str, word: str, level: int, stand_ins: Container[str]) -> bool:
    """Return whether a word that is no stand-in may bring in a person, by a name or by a noun."""
    key = word.lower()
    if (
        _ANYONE.fullmatch(key)
        or word == "Who"
        or (_PERSON_NOUN.fullmatch(key) and _INTRODUCES.search(before))
    ):
        return True
    if word[0].isupper() and not is_function_word(word) and not _NOT_A_NAME.fullmatch(word):
        is_ordinary = is_common(word) and (level >= SENTENCE or _IN_A_HEADING.search(before))
        return not (is_ordinary or _BEFORE_A_PLACE.search(before))
    # "Mark" at the start of a sentence turns out to be a name when a verb follows it.
    first = _FIRST_WORD_OF_SENTENCE.search(before) if _VERB.fullmatch(word) else None
    return first is not None and not is_function_word(first[1]) and first[1].lower() not in stand_ins


class PromptPeople:
    """Who is in a prompt, and what their genders are.

    Args:
        prompt: The hidden strings that the reply follows.
        people, terms, kept: The fields of the `Hidden`.
        stand_ins: The words of the people's stand-ins, in lower case.
    """

    def __init__(
        self,
        prompt: Sequence[str],
        people: Sequence[Person],
        terms: Sequence[HiddenTerm],
        kept: Sequence[Span],
        stand_ins: Container[str],
    ) -> None:
        self._prompt, self.stand_ins = prompt, stand_ins
        self.shows_gender = any("gender" in span.classes and span.role != "name" for span in kept)
        """Whether a word of gender stayed visible, so that the model's pronouns are no guess."""
        self.are_spoken_of = not people or any(term.slot in PRONOUN_SLOTS for term in terms)
        """False where its people may only have signed it, and so are not whom a reply's "he" means."""
        capitalised_words = {word for piece in prompt for word in LETTERS.findall(piece) if word.istitle()}
        kept_words = {word for span in kept for word in LETTERS.findall(span.text)}
        self.things = capitalised_words - kept_words - {"Who", "Dr"}
        """The prompt's capitalised words in which the detector found no person."""

        self.genders: list[Genders] = [frozenset(() if person.pool else person.genders) for person in people]
        self.everyone = frozenset(self.genders)
        of_terms = frozenset(term.gender for term in terms if term.gender and term.slot in PERSON_SLOTS)
        self._unnamed_genders = of_terms.difference(*self.everyone)
        self._gendered_stand_ins = {term.stand_in for term in terms if term.gender}

    def common_gender(self, people: frozenset[Genders]) -> str:
        """Return the one gender that these people and the unnamed ones have, or "" if there is no such."""
        genders = self._unnamed_genders.union(*people)
        has_unknown = not all(people) and len(self.genders) > 1
        return next(iter(genders)) if len(genders) == 1 and not has_unknown else ""

    @cached_property
    def sentences_with_people(self) -> tuple[set[int], set[int]]:
        """The sentences of the last message that have a hidden person, and those that have anyone else."""
        text = next((piece for piece in reversed(self._prompt) if piece.strip()), "")
        hidden: set[int] = set()
        others: set[int] = set()
        descriptions: set[str] = set()
        # If "female" was dropped from "the female welder", one noun of the text is that hidden person.
        has_unclaimed_noun = "" in self._gendered_stand_ins
        sentence = 0
        for key, start, end, level in tokens(text):
            sentence += level >= SENTENCE
            before = text[max(0, start - REACH) : start]
            if key in self.stand_ins or key in self._gendered_stand_ins or key == "mx":
                hidden.add(sentence)
            elif sentence in hidden and _DESCRIBES.search(before):
                descriptions.add(key)
            elif key in descriptions and before.lower().endswith("the "):
                continue  # After "my aunt is a welder", "the welder" is the aunt.
            elif key in GENDER_OF or _brings_in_someone(before, text[start:end], level, self.stand_ins):
                if has_unclaimed_noun and _PERSON_NOUN.fullmatch(key):
                    has_unclaimed_noun = False
                    hidden.add(sentence)
                else:
                    others.add(sentence)
        return hidden, others


class PronounCorrector:
    """Follows one reply. Once anyone else has come into it, or the right pronoun has, it corrects nothing."""

    def __init__(self, prompt: PromptPeople, continues_prompt: bool) -> None:
        self._prompt, self._continues_prompt = prompt, continues_prompt
        self._is_active = not prompt.shows_gender
        self._named: frozenset[Genders] = frozenset()
        """The genders of the hidden people whom the reply has named."""

    @property
    def _gender(self) -> str:
        return self._prompt.common_gender(self._named or self._prompt.everyone)

    def read(self, before: str, word: str, level: int, person: int | None, was_restored: bool) -> None:
        """Take in the next word of the reply. `person` is set if the word is that person's stand-in."""
        if person is not None and not _GREETING.search(before):  # Whoever is greeted is "you", and not "he".
            self._named |= {self._prompt.genders[person]}
        elif self._is_active and not was_restored and word not in self._prompt.things:
            is_right_pronoun = GENDER_OF.get(word.lower()) == self._gender
            if is_right_pronoun or _brings_in_someone(before, word, level, self._prompt.stand_ins):
                self._is_active = False

    def is_wrong(self, word: str, level: int) -> bool:
        """Return whether a word is a pronoun of another gender than the one person who can be meant."""
        if word.lower() not in GENDER_OF or not self._is_active:
            return False
        if word.istitle() and level < SENTENCE:  # As in "Helium (He)".
            return False
        if self._gender not in GENDERS or self._gender == GENDER_OF[word.lower()]:
            return False
        hidden, others = self._prompt.sentences_with_people
        if self._named:
            return hidden.isdisjoint(others)
        return not others and (self._continues_prompt or self._prompt.are_spoken_of)

    def corrected(self, before: str, word: str, after: str) -> tuple[int, str] | None:
        """Return the length of a wrong pronoun with any verb that must change, and what to write for them."""
        if _ALTERNATIVE_FOLLOWS.match(after) or before.endswith(("/", "_", "\\")):
            return None  # "He/she" speaks of anyone.
        cases = [case for case, forms in PRONOUNS.items() if word.lower() in forms[:2]]
        if len(cases) > 1:  # "Her" and "his" are possessives if a noun follows.
            cases = [case for case in cases if (case == "possessive") == english.opens_noun_phrase(after)]
        sentence = re.split(r"[.!?;\n]", before)[-1]
        if cases == ["object"] and any(token.key in self._prompt.stand_ins for token in tokens(sentence)):
            return None  # "Alex thanked him" speaks of someone else.
        pronoun = PRONOUNS[cases[0]][GENDERS.index(self._gender)]
        verbs = list(english.agreement(after, 0, 0)) if pronoun == "they" else []
        end = verbs[-1].end if verbs else 0
        return len(word) + end, cased_like(word, capitalised(pronoun)) + Aligned(after[:end], verbs).text
