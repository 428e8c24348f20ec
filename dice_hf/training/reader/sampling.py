"""Cuts labelled documents into the rows that a reader learns from."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeGuard

from dice_hf.data import vocabulary
from dice_hf.data.documents.labels import NAME, PLAIN, SOME, UNKNOWN, name_part
from dice_hf.data.documents.placeholders import with_placeholders
from dice_hf.data.documents.writer import Writer
from dice_hf.data.generator import Example
from dice_hf.data.vocabulary import Term
from dice_hf.detector.reader import Reader, Row
from dice_hf.text.tables import with_keys
from dice_hf.text.units import LEFT, LETTERS, RIGHT, fold, located

REAL = {
    "real.social": 18,
    "real.encyclopedia": 9,
    "real.biography": 3,
    "real.story": 4,
    "real.technical": 14,
    "real.job": 6,
    "real.task": 2,
    "real.code": 2,
    "real_question": 18,
    "real_private": 7,
    "real_lines": 1,
    "real_with_person": 6,
}
GENERATED = {
    "document": 8,
    "resume_opening": 9,
    "line": 13,
    "stated": 4,
    "background": 3,
    "form": 2,
    "everyday": 2,
    "sentence": 8,
    "casual": 2,
    "question": 34,
}
SHARES = REAL | GENERATED | {"window": 54}
"""Of the rows, by rule. A window is what word scope reads: a few units of a text that may go on."""
_WINDOWED = ("document", "line", "line", "sentence", "sentence", "stacked", "real.social")
_NEVER_ALONE = {"of", "the", "all", "s", "i", "b", "never", "newly", "again", "high", "day", "days"}
"""Words of terms that are too common to be read in context each time."""
PLACEHOLDERS, MISSED = 0.4, 0.25
"""The share of whole texts that are read as the second pass has them, and of their mentions that it has yet
to find. With none of those, the reader would learn that nothing beside a placeholder is a name."""


class LabelledRow(NamedTuple):
    row: Row
    terms: list[Term | None]
    """One for each wanted unit."""
    whole: bool
    """False for a window or a short part of a text, which shows too little to tell a topic."""


def is_labelled(term: Term | None) -> TypeGuard[Term]:
    """Whether a word is known to have a role."""
    return term is not None and term.role not in (PLAIN, UNKNOWN)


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
            terms[position] = term if term and (unit.is_word or term.role != NAME) else None
    return texts, terms


class RowSampler:
    """No text with one of the `excluded` words, or with a held-out term, is taught."""

    def __init__(self, reader: Reader, writer: Writer, excluded: Sequence[str] = ()) -> None:
        self.reader, self.writer, self.random = reader, writer, writer.random
        held = [term.text for term in vocabulary.listed().values() if vocabulary.is_held_out(term)]
        self._excluded = {fold(word) + ending for word in (*excluded, *held) for ending in ("", "s")}
        self._common = frozenset(vocabulary.common_words()[:3000])
        self._whole_words = {text.lower() for text in vocabulary.listed()}
        self._words = [
            (word, term)
            for word, term in self._word_labels().items()
            if word not in self._excluded and len(reader.pieces(word)) == 1
        ]
        self._group_words = [pair for pair in self._words if pair[1]]

    def _word_labels(self) -> dict[str, Term | None]:
        """Each word in lower case, with what it can name in any context."""
        words: dict[str, Term | None] = dict.fromkeys(w for w in vocabulary.common_words() if w.islower())
        for name in (name.lower() for pool in self.writer.names.pools for name in pool.names):
            words.setdefault(name, name_part(name, SOME, UNKNOWN))
        for role in (*vocabulary.optional_roles().values(), *vocabulary.roles().values()):
            for term in role.terms:
                words |= dict.fromkeys(set(LETTERS.findall(term.text.lower())) - _NEVER_ALONE, term)
        return words | {letter: Term(letter, "sex", (("gender", SOME),)) for letter in "fm"}

    def single_words(self, count: int) -> list[tuple[str, Term | None]]:
        """Words without context, by which word scope skips those that can name no group."""
        return self.random.choices(self._words, k=count) + self.random.choices(
            self._group_words, k=count // 4
        )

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
        self, units: list[str], terms: dict[int, Term | None], first: int, last: int, whole: bool
    ) -> LabelledRow:
        # A word at a cut edge has lost what would explain it.
        wanted = [n for n in range(first + 3 * bool(first), last) if n in terms]
        row = Row(units[first:last], [n - first for n in wanted], whole and last == len(units))
        return LabelledRow(row, [terms[n] for n in wanted], whole)

    def _window(self) -> LabelledRow:
        units, terms = labelled_units(self._example(self.random.choice(_WINDOWED)))
        weights = [
            6 if is_labelled(terms.get(n)) else 3 if unit[:2].strip().isupper() else 1
            for n, unit in enumerate(units)
        ]
        (index,) = self.random.choices(range(len(units)), weights)
        right = self.random.choices(range(RIGHT + 1), (3, 2, 5))[0]
        return self._cut(units, terms, max(0, index - LEFT), min(len(units), index + 1 + right), False)

    def _fragment(self) -> LabelledRow:
        """The start of a word, as a decoder has it while writing it. Moved, it could not be finished."""
        units, terms = labelled_units(
            self._example(self.random.choice(("real.encyclopedia", "line", "sentence")))
        )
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

    def _whole(self, rule: str, room: int) -> LabelledRow:
        example = self._example(rule)
        if self.random.random() < PLACEHOLDERS:
            example = with_placeholders(example, self.random, MISSED)
        units, terms = labelled_units(example)
        long = self.reader.size(units) > room
        first = last = (
            self.random.randrange(len(units) // 2 + 1) if long and self.random.random() < 0.4 else 0
        )
        room -= self.reader.size(())
        while last < len(units) and (room := room - len(self.reader.pieces(units[last]))) >= 0:
            last += 1
        # Half a question may seem to be of the other kind.
        cut = self._cut(units, terms, first, last, True)
        return cut._replace(whole=not long or last - first > 40)

    def pack(self, seed: int, only: str | None = None) -> Iterator[LabelledRow]:
        """Rows that fill one pass, of all kinds or of one. They depend on the seed alone."""
        self.random.seed(seed)
        self.writer.faker.seed_instance(seed)
        room = self.reader.length
        kinds = self.random.choices(list(SHARES), list(SHARES.values()), k=room // 8)
        # A long text fits only at the start of a pass.
        if self.random.random() < 0.25:
            kinds[0] = self.random.choice(("document", "document", "real.biography", "real.story"))
        for kind in [only] * len(kinds) if only else kinds:
            if kind == "window" or room < 20:
                item = self._window() if self.random.random() < 0.58 else self._fragment()
            else:
                item = self._whole(kind, room)
            if (size := self.reader.size(item.row.units)) > room:
                return
            room -= size
            yield item
