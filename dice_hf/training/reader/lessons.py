"""Cuts labelled documents into the rows that a reader learns from."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dice_hf.data import vocabulary
from dice_hf.data.documents.labels import SOME, UNKNOWN, name_part
from dice_hf.data.documents.writer import Writer
from dice_hf.data.generator import Example
from dice_hf.data.vocabulary import Term
from dice_hf.detector.reader import Reader, Row
from dice_hf.text.tables import with_keys
from dice_hf.text.units import LEFT, LETTERS, RIGHT, fold, located

SHARES = {"document": 17, "real": 22, "line": 17, "sentence": 10, "casual": 4, "window": 48}
"""Of the rows. A window is what word scope reads: a few units of a text that may go on."""


class Lesson(NamedTuple):
    row: Row
    terms: list[Term | None]
    """One for each wanted unit."""


def labelled_units(example: Example) -> tuple[list[str], dict[int, Term | None]]:
    """The units as the reader gets them, and the term, or None, of each word and number."""
    units, places = located(example.text)
    texts, positions = with_keys(example.text, units)
    starts = [span.start for span in example.spans]
    terms: dict[int, Term | None] = {}
    for unit, (start, end), position in zip(units, places, positions, strict=True):
        if unit.is_word or unit.text[-1:].isdecimal():
            # By its last letter: "McKay" is one unit and two spans.
            number = bisect_right(starts, end - 1) - 1
            term = example.spans[number].term if number >= 0 and example.spans[number].end > start else None
            if not (term and term.role == UNKNOWN):
                terms[position] = (
                    term if term and (unit.is_word or term.text.isdecimal() or "0" in term.text) else None
                )
    return texts, terms


class Lessons:
    """No text with one of the `excluded` words, or with a held-out term, is taught."""

    def __init__(self, reader: Reader, writer: Writer, excluded: Sequence[str] = ()) -> None:
        self.reader, self.writer, self.random = reader, writer, writer.random
        held = [term.text for term in vocabulary.listed().values() if vocabulary.is_held_out(term)]
        self._excluded = {fold(word) + ending for word in (*excluded, *held) for ending in ("", "s")}
        self._common = frozenset(vocabulary.common_words()[:3000])
        self._whole_words = {text.lower() for text in vocabulary.listed()}
        self._glances = [
            (word, term)
            for word, term in self._glanced().items()
            if word not in self._excluded and len(reader.pieces(word)) == 1
        ]
        self._suspects = [pair for pair in self._glances if pair[1]]

    def _glanced(self) -> dict[str, Term | None]:
        """Each word in lower case, with what it can name in any context."""
        words: dict[str, Term | None] = dict.fromkeys(w for w in vocabulary.common_words() if w.islower())
        for name in (name.lower() for pool in self.writer.namer.pools for name in pool.names):
            words.setdefault(name, name_part(name, SOME, UNKNOWN))
        for role in (*vocabulary.optional_roles().values(), *vocabulary.roles().values()):
            for term in role.terms:
                words |= dict.fromkeys(set(LETTERS.findall(term.text.lower())) - {"of"}, term)
        return words | {letter: Term(letter, "sex", (("gender", SOME),)) for letter in "fm"}

    def glances(self, count: int) -> list[tuple[str, Term | None]]:
        return self.random.choices(self._glances, k=count) + self.random.choices(self._suspects, k=count // 4)

    def _example(self, rule: str) -> Example:
        while True:
            example = self.writer.write(rule)
            words = LETTERS.findall(fold(example.text))
            if words and self._excluded.isdisjoint(
                [*words, *map(" ".join, zip(words, words[1:], strict=False))]
            ):
                break
        chance = self.random.random()
        text = (
            example.text.lower() if chance < 0.05 else example.text.upper() if chance > 0.99 else example.text
        )
        return Example(text, example.spans) if len(text) == len(example.text) else example

    def _cut(
        self, units: list[str], terms: dict[int, Term | None], first: int, last: int, ends: bool
    ) -> Lesson:
        # A word at a cut edge has lost what would explain it.
        wanted = [n for n in range(first + 3 * bool(first), last) if n in terms]
        return Lesson(Row(units[first:last], [n - first for n in wanted], ends), [terms[n] for n in wanted])

    def _window(self) -> Lesson:
        units, terms = labelled_units(
            self._example(self.random.choice(("document", "line", "line", "sentence")))
        )
        weights = [
            6 if terms.get(n) else 3 if unit[:2].strip().isupper() else 1 for n, unit in enumerate(units)
        ]
        (index,) = self.random.choices(range(len(units)), weights)
        right = self.random.choices(range(RIGHT + 1), (3, 2, 5))[0]
        return self._cut(units, terms, max(0, index - LEFT), min(len(units), index + 1 + right), False)

    def _fragment(self) -> Lesson:
        """The start of a word, as a decoder has it while writing it. Moved, it could not be finished."""
        units, terms = labelled_units(self._example(self.random.choice(("real", "line", "sentence"))))
        rare = [n for n in terms if len(units[n]) > 4 and units[n].strip().lower() not in self._common]
        index = self.random.choice(rare or range(len(units)))
        word = units[index].strip()
        if not rare or self.random.random() < 0.2:
            word = self.random.choice(vocabulary.common_words()[3000:])
            word = word.capitalize() if units[index].strip().istitle() else word
        longest = max(1, len(word) - 2)
        begun = word[
            : min(longest, self.random.choice((1, 2, 3, 3, 4, 4, 5, self.random.randint(1, longest))))
        ]
        units[index], terms[index] = " " * units[index].startswith(" ") + begun, None
        if begun.lower() in self._whole_words:
            del terms[index]
        return self._cut(units, terms, max(0, index - LEFT), index + 1, False)

    def _whole(self, rule: str, room: int) -> Lesson:
        units, terms = labelled_units(self._example(rule))
        long = self.reader.size(units) > room
        first = last = (
            self.random.randrange(len(units) // 2 + 1) if long and self.random.random() < 0.4 else 0
        )
        room -= self.reader.size(())
        while last < len(units) and (room := room - len(self.reader.pieces(units[last]))) >= 0:
            last += 1
        return self._cut(units, terms, first, last, last == len(units))

    def pack(self, seed: int, only: str | None = None) -> Iterator[Lesson]:
        """Rows that fill one pass, of all kinds or of one. They depend on the seed alone."""
        self.random.seed(seed)
        self.writer.faker.seed_instance(seed)
        room = self.reader.length
        kinds = self.random.choices(list(SHARES), list(SHARES.values()), k=room // 8)
        if self.random.random() < 0.3:
            kinds[0] = "document"
        for kind in [only] * len(kinds) if only else kinds:
            if kind == "window" or room < 24:
                lesson = self._window() if self.random.random() < 0.58 else self._fragment()
            else:
                lesson = self._whole(kind, room)
            if (size := self.reader.size(lesson.row.units)) > room:
                return
            room -= size
            yield lesson
