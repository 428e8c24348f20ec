"""Draws the detector's training rows from the grammar and from real text.

A row is a stretch of one text. A pack is as many rows as fill one pass through the encoder.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from dice_hf.detector.grid import ReaderRow
from dice_hf.detector.reader import Reader
from dice_hf.text.english import common_words
from dice_hf.text.units import LEFT, LETTERS, RIGHT, fold
from dice_hf.training.detector.targets import WordTarget, labelled_units
from dice_hf.training.texts.labels import SOME, UNKNOWN, is_labelled, name_part
from dice_hf.training.texts.placeholders import with_placeholders
from dice_hf.training.texts.writer import Writer
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.generator import Example
from dice_hf.vocabulary.terms import Term

REAL = {
    "real.social": 30,
    "real.lower": 14,
    "real.news": 8,
    "real.encyclopedia": 5,
    "real.prompt": 4,
    "real.parsed": 7,
    "real.technical": 6,
    "real.legal": 2.5,
    "real.booking": 3,
    "real.transcript": 1,
    "real.history": 1,
    "real.eponym": 4,
    "real.post": 2,
    "real.biography": 0.7,
    "real.story": 1.5,
    "real.job": 2,
    "real.task": 0.5,
    "real.code": 0.7,
    "real_lines": 0.3,
    "real_with_person": 3,
}
QUESTIONS = {
    "real_question": 20,
    "real.asked": 4,
    "real.quiz": 9,
    "real.medical": 3,
    "real_private": 5,
    "question": 46,
    "exam": 14,
}
"""These rules teach what is a topic. The detector reads topics from text with placeholders."""
GENERATED = {
    "frame": 38,
    "confusable": 34,
    "lettered": 5,
    "form_fields": 11,
    "labelled_field": 20,
    "agreement": 12,
    "lexical": 40,
    "document": 3,
    "resume_opening": 8,
    "line": 12,
    "stated": 5,
    "background": 3,
    "optional": 2,
    "everyday": 5,
    "marked_entry": 12,
    "sentence": 10,
    "casual": 6,
}
SHARES = REAL | QUESTIONS | GENERATED | {"window": 50}
"""How often each rule is drawn. A window is what word scope reads: a few words of an unfinished text."""
PURPOSE_SHARES = {
    "decision": 32,
    "other": 24,
    "clinical": 14,
    "discrimination": 18,
    "faith": 8,
    "writing": 10,
}
REQUEST_PACKS, LONG_PACKS = 0.22, 0.1
"""The shares of packs that teach purposes, and of those that start with a long text."""
SHORT_ROW_TOKENS = 56
"""The most tokens in any other row. Many short rows teach more than a few long ones."""
_WINDOWED = ("document", "line", "line", "sentence", "sentence", "stacked", "real.social", "lexical")
_NEVER_ALONE = {"of", "the", "all", "s", "i", "b", "never", "newly", "again", "high", "day", "days"}
"""Words that occur in terms, but are too common for word scope to read them in context every time."""
PLACEHOLDER_SHARE, MISSED_SHARE = 0.2, 0.25
"""The share of texts that get placeholders, as in the detector's second pass, and the share of their mentions
that are left as if the first pass had missed them. Without those, it would learn that no word beside a
placeholder is a name."""
_PLACEHOLDER_SHARES = {"agreement": 0.7, "form_fields": 0.4, "labelled_field": 0.3}
"""A higher share of placeholders, for the rules that teach what is read in the second pass."""


class LabelledRow(NamedTuple):
    """A row for the encoder, with all that the heads should say of it."""

    row: ReaderRow
    targets: list[WordTarget]
    """One for each wanted unit."""
    whole: bool
    """Whether the row shows enough of its text to tell what is a topic."""
    purpose: str = ""
    """The request's purpose, or empty if that is unknown."""


class RowSampler:
    """Draws training rows. It skips any text that has one of the `excluded` words, or a held-out term."""

    def __init__(self, reader: Reader, writer: Writer, excluded: Sequence[str] = ()) -> None:
        self.reader, self.writer, self.random = reader, writer, writer.random
        held = [term.text for term in vocabulary.listed().values() if vocabulary.is_held_out(term)]
        self._excluded = {fold(word) + ending for word in (*excluded, *held) for ending in ("", "s")}
        self._common = frozenset(common_words()[:3000])
        self._whole_words = {text.lower() for text in vocabulary.listed()}
        self._words = [
            (word, term)
            for word, term in self._word_labels().items()
            if word not in self._excluded and len(reader.pieces(word)) == 1
        ]
        self._group_words = [pair for pair in self._words if pair[1]]

    def _word_labels(self) -> dict[str, Term | None]:
        """Map each known word, in lower case, to a term that it can be in some context, or to None."""
        words: dict[str, Term | None] = dict.fromkeys(w for w in common_words() if w.islower())
        for name in (name.lower() for pool in self.writer.names.pools for name in pool.names):
            words.setdefault(name, name_part(name, SOME, UNKNOWN))
        for role in (*vocabulary.optional_roles().values(), *vocabulary.roles().values()):
            for term in role.terms:
                words |= dict.fromkeys(set(LETTERS.findall(term.text.lower())) - _NEVER_ALONE, term)
        return words | {letter: Term(letter, "sex", (("gender", SOME),)) for letter in "fm"}

    def single_words(self, count: int) -> list[tuple[str, Term | None]]:
        """Draw words without context. They teach word scope to skip the words that can name no group."""
        any_words = self.random.choices(self._words, k=count)
        return any_words + self.random.choices(self._group_words, k=count // 4)

    def _example(self, rule: str) -> Example:
        """Write a text by a rule of the grammar. Now and then it is put in lower or upper case."""
        while True:
            example = self.writer.write(rule)
            words = LETTERS.findall(fold(example.text))
            if words and self._excluded.isdisjoint([*words, *map(" ".join, pairwise(words))]):
                break
        chance, text = self.random.random(), example.text
        if chance < 0.05:
            text = text.lower()
        elif chance > 0.98:
            text = text.upper()
        return Example(text, example.spans) if len(text) == len(example.text) else example

    def _row(
        self, units: list[str], terms: dict[int, WordTarget], first: int, last: int, whole: bool
    ) -> LabelledRow:
        # The first words after a cut have lost their context, so they are not taught.
        wanted = [n for n in range(first + 3 if first else 0, last) if n in terms]
        row = ReaderRow(units[first:last], [n - first for n in wanted], whole and last == len(units))
        return LabelledRow(row, [terms[n] for n in wanted], whole)

    def _window_row(self) -> LabelledRow:
        """Draw the window around one word. Group words and capitalised words are drawn more often."""
        units, terms = labelled_units(self._example(self.random.choice(_WINDOWED)))
        weights = [
            6 if n in terms and is_labelled(terms[n].term) else 3 if unit[:2].strip().isupper() else 1
            for n, unit in enumerate(units)
        ]
        (index,) = self.random.choices(range(len(units)), weights)
        right = self.random.choices(range(RIGHT + 1), (3, 2, 5))[0]
        return self._row(units, terms, max(0, index - LEFT), min(len(units), index + 1 + right), False)

    def _fragment_row(self) -> LabelledRow:
        """Draw a window that ends in a half-written word. It must stay, or a decoder could not finish it."""
        units, terms = labelled_units(
            self._example(self.random.choice(("real.encyclopedia", "line", "sentence")))
        )
        rare = [n for n in terms if len(units[n]) > 4 and units[n].strip().lower() not in self._common]
        index = self.random.choice(rare or range(len(units)))
        word = units[index].strip()
        if not rare or self.random.random() < 0.2:
            word = self.random.choice(common_words()[3000:])
            word = word.capitalize() if units[index].strip().istitle() else word
        longest = max(1, len(word) - 2)
        length = self.random.choice((1, 2, 3, 3, 4, 4, 5, self.random.randint(1, longest)))
        prefix = word[: min(longest, length)]
        units[index] = f" {prefix}" if units[index].startswith(" ") else prefix
        terms[index] = WordTarget(None)
        if prefix.lower() in self._whole_words:
            del terms[index]
        return self._row(units, terms, max(0, index - LEFT), index + 1, False)

    def _text_row(self, rule: str, room: int) -> LabelledRow:
        """Draw a text, or as much of one as fits into `room` tokens."""
        example = self._example(rule)
        if self.random.random() < (
            0.7 if rule in QUESTIONS else _PLACEHOLDER_SHARES.get(rule, PLACEHOLDER_SHARE)
        ):
            example = with_placeholders(example, self.random, MISSED_SHARE)
        units, terms = labelled_units(example)
        long = self.reader.size(units) > room
        later = long and self.random.random() < 0.4
        first = last = self.random.randrange(len(units) // 2 + 1) if later else 0
        room -= self.reader.size(())
        while last < len(units) and (room := room - len(self.reader.pieces(units[last]))) >= 0:
            last += 1
        cut = self._row(units, terms, first, last, True)
        purpose_is_other = not long and rule in ("real_question", "real.asked", "real.technical", "real.code")
        # Half of a question about a private person can look like a question of knowledge.
        return cut._replace(whole=not long or last - first > 36, purpose="other" if purpose_is_other else "")

    def _request_row(self, purpose: str) -> LabelledRow:
        """Draw a request as the purpose head reads it. Its topics have no labels, and are not taught."""
        units, terms = labelled_units(
            with_placeholders(self._example(f"purpose_{purpose}"), self.random, 0.04)
        )
        if len((outline := self.reader.outline(units)).units) < len(units):
            return LabelledRow(outline, [], False, purpose)
        return self._row(units, terms, 0, len(units), True)._replace(whole=False, purpose=purpose)

    def _request_rows(self) -> Iterator[LabelledRow]:
        room = self.reader.length
        for purpose in self.random.choices(list(PURPOSE_SHARES), list(PURPOSE_SHARES.values()), k=8):
            if (size := self.reader.size((item := self._request_row(purpose)).row.units)) <= room:
                room -= size
                yield item

    def pack(self, seed: int, only: str | None = None) -> list[LabelledRow]:
        """Draw rows of all kinds, or of `only` one rule, that fill a pass. They depend only on the seed."""
        self.random.seed(seed)
        self.writer.faker.seed_instance(seed)
        chance = 1 if only else self.random.random()
        rows = list(self._request_rows()) if chance < REQUEST_PACKS else []
        room = self.reader.length - sum(self.reader.size(item.row.units) for item in rows)
        kinds = self.random.choices(list(SHARES), list(SHARES.values()), k=room // 4)
        if only:
            kinds = [only] * len(kinds)
        elif REQUEST_PACKS <= chance < REQUEST_PACKS + LONG_PACKS:
            long = self.random.choice(("document", "document", "document", "real.news", "real.quiz"))
            rows.append(self._text_row(long, room))
            room -= self.reader.size(rows[-1].row.units)
        for kind in kinds:
            if room < 5:
                break
            if kind == "window" or room < 12:
                item = self._window_row() if self.random.random() < 0.62 else self._fragment_row()
            else:
                item = self._text_row(kind, SHORT_ROW_TOKENS if room < 24 else min(room, SHORT_ROW_TOKENS))
            if (size := self.reader.size(item.row.units)) <= room:
                room -= size
                rows.append(item)
            elif room < 12:
                break
        return rows
