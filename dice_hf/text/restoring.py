"""Writes names, titles and values back into a reply, whole or as it streams."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from dice_hf.text.cast import LABEL, NAME, TERM, Part
from dice_hf.text.people import Person, squashed, tidy
from dice_hf.text.pronouns import Pronouns
from dice_hf.text.quoting import Quoting
from dice_hf.text.units import LETTERS, fold, is_cased
from dice_hf.text.wording import NOUN_SLOTS, REACH, capitalised, takes_an

_TITLES = ("Mx", "Mr", "Mrs", "Ms", "Miss", "Mr./Ms", "Mr/Ms", "Mr./Mrs", "Mr/Mrs", "Ms./Mr")
_DEFINITE = re.compile(r"(?i)(?:\b(?:the|my|your|our|their|his|her)|['’]s) $")
_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-fA-F]{4})$")
_SINGULAR = {
    "are": "is",
    "were": "was",
    "have": "has",
    "do": "does",
    "aren": "isn",
    "weren": "wasn",
    "haven": "hasn",
    "don": "doesn",
}


class Original(NamedTuple):
    text: str
    person: int | None = None


class Table:
    """Strings to look for at the start of a text."""

    def __init__(self, originals: Mapping[str, Original]) -> None:
        self.originals = originals
        self._sorted = sorted(originals)

    def find(self, text: str, start: int, complete: bool) -> str | None:
        """The longest that stands at `start` and ends a word: "" if none does, None if more text may tell."""
        found = ""
        for end in range(start + 1, len(text) + 1):
            begun = text[start:end]
            place = bisect_left(self._sorted, begun)
            if place == len(self._sorted) or not self._sorted[place].startswith(begun):
                return found
            if self._sorted[place] == begun and not is_cased(text[end : end + 1]):
                found = begun
        return found if complete else None


def _forms(person: Person) -> Iterator[tuple[str, str]]:
    """Each way to write the person's stand-in, with what it stands for."""
    given, family = person.given_stand_in, person.family_stand_in
    names = {given: person.given, family: person.family}
    if given and family and person.given:
        full = person.full or f"{person.given} {person.family}"
        names |= {f"{given} {family}": full, f"{given[0]}. {family}": f"{person.given[0]}. {person.family}"}
        names[given[0] + family] = person.given[0] + squashed(person.family)
        for gap in (".", "_", "-", ""):
            names[given + gap + family] = squashed(person.given) + gap + squashed(person.family)
            if gap:
                names[given[0] + gap + family] = person.given[0] + gap + squashed(person.family)
    names.pop("", None)
    for stand_in, name in names.items():
        yield from ((stand_in, name), (stand_in.upper(), name.upper()), (stand_in.lower(), name.lower()))
    if person.pool and not person.title:
        return  # The decoder saw the gender, and its title is no guess.
    for stand_in in filter(names.__contains__, (given, family, f"{given} {family}")):
        # With no title to put back, the whole name is right whoever the person is.
        # So it is where the title and the given name disagree, since they may be two people's.
        titled = person.title and (stand_in == family or len(person.genders) < 2)
        name = f"{person.title} {names[stand_in]}" if titled else person.full or names[stand_in]
        for title in _TITLES:
            for written in (f"{title}. {stand_in}", f"{title} {stand_in}"):
                yield from ((written, name), (written.upper(), name.upper()))


def _labels(part: Part) -> Iterator[tuple[str, str]]:
    """Each way to write a term's label, with the term. A field's value comes back exactly as it was."""
    lower = part.stand_in[0].lower() + part.stand_in[1:]
    is_noun = part.finding is not None and part.finding.slot in NOUN_SLOTS
    terms = {lower: part.text.lower() if is_noun else part.text}
    terms[capitalised(lower)] = capitalised(part.text, is_noun and part.stand_in == lower)
    for label, term in terms.items():
        yield label, term
        if takes_an(term) != takes_an(label):
            for article in "aA":
                yield f"{article}{'n' * takes_an(label)} {label}", f"{article}{'n' * takes_an(term)} {term}"


class Spellings:
    """What each stand-in of one prompt stands for. The tables are built when first needed."""

    def __init__(self, people: Mapping[int, Person], parts: Sequence[Part], prompt: str) -> None:
        self._people, self._parts, self._prompt = people, parts, prompt
        names = (name for p in people.values() for name in (p.given_stand_in, p.family_stand_in))
        self.words = frozenset(map(fold, filter(None, names)))

    @cached_property
    def anywhere(self) -> Table:
        people = dict(self._people)
        # Each half of a name comes back as the text first had it alone: "Mary Ann", "Ms. Garcia".
        for part in reversed(self._parts):
            if part.kind == NAME and part.stand_in == (person := people[part.number]).given_stand_in:
                people[part.number] = replace(person, given=tidy(part.text))
            elif part.kind == NAME and part.stand_in == person.family_stand_in:
                people[part.number] = replace(person, family=tidy(part.text))
        table = dict(self._lone_title())
        table |= {
            form: Original(name, number) for number, one in people.items() for form, name in _forms(one)
        }
        # An address is put back as it was written, whatever it made of the name's accents and particles.
        for part in reversed(self._parts):
            if part.kind == NAME and (not part.stand_in.istitle() or "," in part.stand_in):
                table[part.stand_in] = Original(part.text, part.number)
            elif part.kind == LABEL:
                table |= {label: Original(term) for label, term in _labels(part)}
        return Table(table)

    def _lone_title(self) -> Iterator[tuple[str, Original]]:
        """With no name after it, a title is put back if there is no doubt which."""
        titles = [part for part in self._parts if part.finding and part.finding.slot == "title"]
        titles = [part for part in titles if part.kind == TERM] or titles
        if len(written := {part.text + "." * part.last.after.startswith(".") for part in titles}) == 1:
            yield f"{titles[0].stand_in}.", Original(written.pop())

    @cached_property
    def verbs(self) -> Table:
        """For a prompt that ends in "she": the decoder goes on from "they"."""
        last = self._parts[-1] if self._parts else None
        ends = last and last.stand_in == "they" and self._prompt.rstrip().endswith(last.text)
        return Table({plural: Original(singular) for plural, singular in _SINGULAR.items()} if ends else {})

    @cached_property
    def definite(self) -> Table:
        """After "your" or "the", the one "parent" that the decoder was shown is the mother."""
        nouns = {
            part.stand_in: Original(part.text.lower())
            for part in self._parts
            if part.kind == TERM and part.finding and part.finding.slot in NOUN_SLOTS
            if not part.finding.after and part.stand_in not in ("", "person", "people")
        }
        prompt = self._prompt.lower()
        return Table({k: v for k, v in nouns.items() if not re.search(rf"\b{re.escape(k)}\b", prompt)})


class Restorer:
    """`feed` it the pieces of one reply, then `finish`. It holds back only what it may yet have to change."""

    def __init__(self, spellings: Spellings, pronouns: Pronouns, after: str = "") -> None:
        self._spellings, self._pronouns, self._quoting = spellings, pronouns, Quoting()
        self.held = ""
        self._recent = after[-REACH:]
        self._word = ""
        self._goes_on = bool(after)
        """Until the first word of a continuation."""
        for character in after:
            self._quoting.read(character)

    def feed(self, text: str) -> str:
        return self._advance(self.held + text, complete=False)

    def finish(self) -> str:
        """What was held back. Anything fed after it starts a new word."""
        rest = self._advance(self.held, complete=True)
        self._recent, self._word = "", ""
        return rest

    def _advance(self, text: str, complete: bool) -> str:
        written, index = [], 0
        while index < len(text):
            piece, size = text[index], 1
            in_word = is_cased(self._recent[-1:]) and not _ESCAPE.search(self._recent[-6:])
            if piece.isalpha() and not in_word:
                if (change := self._change(text, index, complete)) is None:
                    break
                piece, size = change if change[1] else (piece, size)
            if size == 1:
                self._spell(piece, in_word)
            for character in piece:
                self._quoting.read(character)
            self._recent = (self._recent + piece)[-REACH:]
            self._goes_on &= piece == " "
            written.append(piece)
            index += size
        self.held = text[index:]
        return "".join(written)

    def _spell(self, character: str, in_word: bool) -> None:
        if character.isalpha():
            self._word = (self._word * in_word + character)[:REACH]
        else:
            self._pronouns.read(self._word, character)
            self._word = ""

    def _change(self, text: str, start: int, complete: bool) -> tuple[str, int] | None:
        """What to write at the start of a word and how many characters it replaces, or None to wait."""
        tables = [self._spellings.anywhere]
        if _DEFINITE.search(self._recent[-8:]):
            tables.append(self._spellings.definite)
        if self._goes_on:
            tables.append(self._spellings.verbs)
        for table in tables:
            if (found := table.find(text, start, complete)) is None:
                return None
            if found:
                return self._restored(found, table.originals[found], text[start + len(found) :][:1]), len(
                    found
                )
        return self._pronoun(text, start, complete)

    def _restored(self, stand_in: str, original: Original, following: str) -> str:
        name, self._word = original.text, ""
        if original.person is not None:
            self._pronouns.mentioned(original.person)
            name = name.removesuffix(following) if following == "." else name
            beside = {self._recent[-1:], following}
            if " " not in stand_in and (
                beside & {"_", "@"} or (self._quoting.in_code and stand_in.islower())
            ):
                name = re.sub(r"[^\w.]" if stand_in.isalpha() else r"[\s'’\"]", "", name)
        return self._quoting.escaped(name)

    def _pronoun(self, text: str, start: int, complete: bool) -> tuple[str, int] | None:
        ahead = text[start : start + REACH]
        word = LETTERS.match(ahead)
        if not word or self._quoting.in_code or self._recent[-1:] in ("/", "_", "\\"):
            return "", 0
        if not self._pronouns.could_mend(word[0]):
            return "", 0
        after = ahead[word.end() :]
        complete |= len(ahead) == REACH
        if not after and not complete:
            return None
        if after[:1] in ("/", "_") or (mended := self._pronouns.mended(word[0], after, complete)) == (
            word[0],
            after,
        ):
            return "", 0
        if mended is None:
            return None
        # The verb after "they" may have changed too: take the text up to the last difference.
        same = next(
            (n for n, (a, b) in enumerate(zip(after[::-1], mended[1][::-1], strict=False)) if a != b), None
        )
        same = min(len(after), len(mended[1])) if same is None else same
        self._word = ""
        self._pronouns.mentioned(None)
        return mended[0] + mended[1][: len(mended[1]) - same], len(ahead) - same
