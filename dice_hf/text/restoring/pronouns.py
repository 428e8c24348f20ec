"""Mends a "he" or "she" that a decoder chose for a hidden person, if nobody else could be meant."""

import re
from collections.abc import Container, Sequence
from functools import cached_property

from dice_hf.text import english
from dice_hf.text.aligned import Aligned
from dice_hf.text.english import GENDERS, PRONOUNS, REACH, is_common, is_function_word
from dice_hf.text.people import Person
from dice_hf.text.records import Span, Term
from dice_hf.text.restoring import clauses
from dice_hf.text.restoring.clauses import SENTENCE
from dice_hf.text.slots import PERSON_SLOTS, PRONOUN_SLOTS
from dice_hf.text.units import LETTERS, capitalised, cased_like

GENDER_OF = {forms[n]: GENDERS[n] for forms in PRONOUNS.values() for n in (0, 1)}
# A noun that is wrongly taken for a person's only leaves a pronoun as the decoder wrote it.
_PERSON = re.compile(
    r"(?!(?:career|letter|number|order|offer|matter|answer|paper|other|former|better|major|minor|prior|error)$)"
    r"\w{3,}(?:er|or|ist|ian|man|friend)|(?:assist|consult|account|attend|defend|ten|serv)ant|(?:employ|refer)ee|"
    r"man|woman|boy|girl|lady|guy|son|wife|husband|uncle|aunt|niece|nephew|cousin|dad|mom|mum|child|kid|baby|"
    r"parent|spouse|sibling|relative|friend|colleague|neighbour|boss|chief|head|king|queen|person|user|guest|"
    r"host|client|patient|student|pupil|agent|resident|president|principal|executive|secretary|deputy|judge|"
    r"attorney|witness|victim|suspect|thief|nurse|surgeon|vet|chef|cook|coach|guard|pilot|clerk|priest|poet|"
    r"expert|analyst|architect|mechanic|critic|landlord|captain|cop|hero|rival|dog|cat|horse|\w+tress"
)
# After "is", "as" or a comma, a noun describes someone who is already there.
_INTRODUCES = re.compile(
    r"(?i)(?<!\bis )(?<!\bwas )(?<!\bas )(?<!\bbe )(?<!\bbeen )(?<!, (?=an? ))"
    r"(?:\b(?:an?|the|another|each|every|one|my|your|our|his|her|their)|['’]s) "
    r"(?:(?!(?:of|and|in|is|was|as|an?) )[\w-]+ ){0,2}\Z"
)
_DESCRIBES = re.compile(r"\b(?:is|was|as) an? \Z")
_ANYONE = re.compile(r"(?:some|any|every)(?:one|body)|whoever|dr|mr|mrs|ms")
_NO_NAME = re.compile(r"[A-Z]+|\w{4,}(?:ly|ed|ing)")
_PLACE = re.compile(r"\b(?:in|at) (?:the )?(?:[A-Z]\w* )*\Z")
_IN_A_HEADING = re.compile(r"\b[A-Z]\w* (?:[a-z]{1,3} )?\Z")
_OPENER = re.compile(r"(?:^|[.!?:\n])\W*([A-Z][a-z]+) \Z")
_VERB = re.compile(r"is|was|has|had|will|said|says|told|thinks|\w\w+ed")
_JOINS = re.compile(r"[/_\\]| or (?:s?he|her|him|his)\b")
_GREETING = re.compile(r"(?i)\b(?:dear|hi|hello|hey|thanks|thank you),? (?:\w+\.? )?\Z")


def _is_someone(before: str, word: str, level: int, stand_ins: Container[str]) -> bool:
    """Whether a word that is no stand-in may bring in a person, by a name or by a noun."""
    key = word.lower()
    if _ANYONE.fullmatch(key) or word == "Who" or (_PERSON.fullmatch(key) and _INTRODUCES.search(before)):
        return True
    if word[0].isupper() and not is_function_word(word) and not _NO_NAME.fullmatch(word):
        is_plain = is_common(word) and (level >= SENTENCE or _IN_A_HEADING.search(before))
        return not (is_plain or _PLACE.search(before))
    # "Mark" at the start of a sentence is a name if a verb follows.
    opener = _OPENER.search(before) if _VERB.fullmatch(word) else None
    return opener is not None and not is_function_word(opener[1]) and opener[1].lower() not in stand_ins


class Cast:
    """Who is in a prompt, whose hidden strings are `prompt`."""

    def __init__(
        self,
        prompt: Sequence[str],
        people: Sequence[Person],
        terms: Sequence[Term],
        stand_ins: Container[str],
        kept: Sequence[Span],
    ) -> None:
        self.prompt, self.stand_ins = prompt, stand_ins
        self.is_guessed = not any("gender" in span.classes and span.role != "name" for span in kept)
        """Whether the decoder has to guess its pronouns, as it does unless it was shown a gender."""
        words = {word for piece in prompt for word in LETTERS.findall(piece)}
        self.things = {word for word in words if word.istitle()}.difference(
            *(LETTERS.findall(span.text) for span in kept), ("Who", "Dr")
        )
        """The prompt's capitalised words, in which the detector found no person."""
        self.genders = [frozenset(() if person.pool else person.genders) for person in people]
        self.everyone = frozenset(self.genders)
        unnamed = frozenset(term.gender for term in terms if term.gender and term.slot in PERSON_SLOTS)
        self.unnamed = unnamed.difference(*self.everyone)
        self._nouns = {term.stand_in for term in terms if term.gender}
        self.spoken_of = not people or any(term.slot in PRONOUN_SLOTS for term in terms)
        """False where its people may only have signed it, and so are not whom a reply's "he" means."""

    @cached_property
    def others(self) -> tuple[bool, bool]:
        """Whether the last message has someone who was not hidden: at all, and beside one who was."""
        text = next((piece for piece in reversed(self.prompt) if piece.strip()), "")
        ours, theirs, described, sentence = set[int](), set[int](), set[str](), 0
        lost_adjective = "" in self._nouns
        for key, start, end, level in clauses.tokens(text):
            sentence += level >= SENTENCE
            before = text[max(0, start - REACH) : start]
            if key in self.stand_ins or key in self._nouns or key == "mx":
                ours.add(sentence)
            elif sentence in ours and _DESCRIBES.search(before):
                described.add(key)
            elif key in described and before.lower().endswith("the "):
                continue  # After "my aunt is a welder", "the welder" is she.
            elif key in GENDER_OF or _is_someone(before, text[start:end], level, self.stand_ins):
                # Where "female" was left out of "the female welder", one noun is that hidden person.
                is_ours = lost_adjective and key not in GENDER_OF and _PERSON.fullmatch(key) is not None
                lost_adjective &= not is_ours
                (ours if is_ours else theirs).add(sentence)
        return bool(theirs), not ours.isdisjoint(theirs)

    def gender(self, among: frozenset[frozenset[str]]) -> str:
        """Return the one gender of these people and of the unnamed ones, if they have one."""
        genders = self.unnamed.union(*among)
        unknown = not all(among) and len(self.genders) > 1
        return "" if unknown or len(genders) != 1 else next(iter(genders))


class Pronouns:
    """Follows one reply. Once anyone else has come into it, or the right pronoun has, nothing is mended."""

    def __init__(self, cast: Cast, continues: bool) -> None:
        self._cast, self._continues, self._is_clear = cast, continues, cast.is_guessed
        self._named: frozenset[frozenset[str]] = frozenset()
        """The distinct genders of those whom the reply has spoken of by name."""

    @property
    def _gender(self) -> str:
        return self._cast.gender(self._named or self._cast.everyone)

    def read(self, before: str, word: str, level: int, person: int | None, is_unchanged: bool) -> None:
        """Take note of a word of the reply, which may stand in for a `person`."""
        if person is not None and not _GREETING.search(before):
            self._named |= {self._cast.genders[person]}
        elif self._is_clear and is_unchanged and word not in self._cast.things:
            is_right = GENDER_OF.get(word.lower()) == self._gender
            self._is_clear = not is_right and not _is_someone(before, word, level, self._cast.stand_ins)

    def is_wrong(self, word: str, level: int) -> bool:
        """Whether it is a pronoun of another gender than that of the one person who can be meant."""
        if word.lower() not in GENDER_OF or not self._is_clear or (word.istitle() and level < SENTENCE):
            return False  # The last is "Helium (He)".
        if self._gender not in GENDERS or self._gender == GENDER_OF[word.lower()]:
            return False
        anywhere, beside = self._cast.others
        return not beside and bool(
            self._named or (not anywhere and (self._continues or self._cast.spoken_of))
        )

    def mended(self, before: str, word: str, after: str) -> tuple[int, str] | None:
        """Return how many characters a wrong pronoun and its verb have, and what to write for them."""
        cases = [case for case, forms in PRONOUNS.items() if word.lower() in forms[:2]]
        if len(cases) > 1:
            cases = [case for case in cases if (case == "possessive") == english.opens_noun_phrase(after)]
        # "Alex thanked him" speaks of someone else, and "he/she" of anyone.
        sentence = clauses.tokens(re.split(r"[.!?;\n]", before)[-1])
        is_another = cases == ["object"] and any(one.key in self._cast.stand_ins for one in sentence)
        if is_another or _JOINS.match(after) or before.endswith(("/", "_", "\\")):
            return None
        right = PRONOUNS[cases[0]][GENDERS.index(self._gender)]
        verbs = list(english.agreement(after, 0, 0)) if right == "they" else []
        end = verbs[-1].end if verbs else 0
        return len(word) + end, cased_like(word, capitalised(right)) + Aligned(after[:end], verbs).text
