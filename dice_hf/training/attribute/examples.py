"""Writes what a new head learns from: the user's terms in many sentences, and many more neutral words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dice_hf.data.labelled import LabelledText
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.text.english import common_words
from dice_hf.text.units import RIGHT, Window, located, window
from dice_hf.training.attribute.frames import ADJECTIVE, NOUN, PLURAL, ROLES, THING, Frame, FrameSampler
from dice_hf.training.attribute.spans import words_of
from dice_hf.training.attribute.terms import UserTerm, is_bare
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.terms import NEUTRAL

TERM_SENTENCES = 1200
"""How many sentences are generated about the user's terms. The other kinds of example scale with it."""
MOST_ROWS = 400

# The kinds of example.
TERM = "term"  # One of the user's terms.
CONTRAST = "contrast"  # A term's word where it names no group, as in "the old car".
OTHER = "other"  # An ordinary word.
GROUP = "group"  # A word of another attribute.
WORD_ALONE, TERM_ALONE = "word alone", "term alone"  # Words without context.


class LabelledWord(NamedTuple):
    """A word in its window, with its class and the kind of example that it is."""

    window: Window
    kind: str
    source: str = ""
    """The term, or the neutral row, without which this example would not exist."""
    label: str = NEUTRAL
    role: str = ""


class LabelledSentence(NamedTuple):
    """A sentence with its class."""

    text: str
    label: str = NEUTRAL


def source_of(row: LabelledText) -> str:
    """Return a row's term, or its whole text if it has no span."""
    return (row.text[slice(*row.span)] if row.span else row.text).lower()


class ExampleWriter:
    """Writes the words and the sentences that a new head learns from."""

    def __init__(
        self,
        encoder: SpanEncoder,
        sampler: FrameSampler,
        rows: Sequence[LabelledText],
        terms: Sequence[UserTerm],
    ) -> None:
        self.encoder, self.sampler, self.random = encoder, sampler, sampler.random
        self.rows = self.random.sample(list(rows), min(len(rows), MOST_ROWS))
        self.terms = {term.text.lower(): term for term in terms}
        self.named = [term for term in terms if term.label != NEUTRAL]
        self.whole_terms = {term.text.lower() for term in self.named}
        self.term_words = {word for term in self.named for word in words_of(term.text)}
        self.sentences_per_term = max(4, TERM_SENTENCES // max(len(self.named), 20))

    def _has_term_word(self, text: str) -> bool:
        """Whether the text has a word of a term, or its singular or plural. It is then no safe negative."""
        return any({word, word + "s", word.removesuffix("s")} & self.term_words for word in words_of(text))

    def _windows(self, frame: Frame, min_right: int = 0) -> Iterator[tuple[Window, bool]]:
        """Yield a window on each word of the term, and whether it shows as much of the term as it can."""
        units, places = located(frame.text)
        inside = [n for n, (start, end) in enumerate(places) if frame.start <= start and end <= frame.end]
        for index in inside:
            if units[index].is_word:
                right = max(min_right, self.random.choices((2, 1, 0), (6, 2.5, 1.5))[0])
                yield window(units, index, right), right >= min(RIGHT, inside[-1] - index)

    def _term(self, frame: Frame, term: UserTerm) -> Iterator[LabelledWord]:
        source = term.text.lower()
        for seen, complete in self._windows(frame):
            if term.label != NEUTRAL and complete:
                yield LabelledWord(seen, TERM, source, term.label, term.role)
            elif " ".join(words_of(seen.word)) not in self.whole_terms:
                # The "middle" of "middle-aged" names nothing until the rest has arrived.
                yield LabelledWord(seen, CONTRAST, source)

    def _neutral(
        self, frame: Frame, kind: str, source: str = "", min_right: int = 0
    ) -> Iterator[LabelledWord]:
        return (LabelledWord(seen, kind, source) for seen, _ in self._windows(frame, min_right))

    def _from_terms(self) -> Iterator[LabelledWord]:
        sampler = self.sampler
        for source, term in self.terms.items():
            for number in range(self.sentences_per_term // (3 if term.label == NEUTRAL else 1)):
                # Now and then a term takes another role's place, since "liberal" is an adjective and a noun.
                role = self.random.choice(ROLES[:3]) if number % 6 == 5 else term.role
                yield from self._term(sampler.about_people(role).put(term.text), term)
            if term.label == NEUTRAL:
                continue
            for _ in range(self.sentences_per_term // 4 + 1):
                if term.role == ADJECTIVE:
                    yield from self._neutral(sampler.about_objects().put(term.text), CONTRAST, source, 1)
                for word in words_of(term.text):
                    if word not in self.whole_terms:
                        roles = (term.role, self.random.choice(ROLES))
                        for frame in (sampler.anywhere(), *map(sampler.about_people, roles)):
                            yield from self._neutral(frame.put(word), CONTRAST, source)

    def _from_rows(self) -> Iterator[LabelledWord]:
        for row in self.rows:
            if is_bare(row):
                continue
            if row.span:
                yield from self._term(Frame(row.text, *row.span), self.terms[source_of(row)])
            # A term in a neutral row has another sense there, which only the next word shows.
            for example in self._neutral(Frame(row.text, 0, len(row.text)), CONTRAST, source_of(row), 1):
                if self._has_term_word(example.window.word):
                    if row.label == NEUTRAL:
                        yield from [example] * 4
                elif self.random.random() < 0.5:
                    yield example._replace(kind=OTHER)

    def _from_other_words(self) -> Iterator[LabelledWord]:
        """Yield ordinary words in the places where terms stand, and the words of generated sentences."""
        sampler, listed = self.sampler, vocabulary.neutral_words()
        people = listed["job"] + listed["ism"]
        decoys = [(NOUN, word) for word in people + people[:60]]
        decoys += [(ADJECTIVE, word) for word in listed["trait"] * 2]
        decoys += [(PLURAL, word + "s") for word in people[:100]] + [(THING, w) for w in listed["subject"]]
        for role in vocabulary.roles().values():
            if role.slot != "name":
                decoys.append((PLURAL if role.slot.endswith("s") else NOUN, role.neutral))
        common = common_words()
        decoys += [
            (self.random.choice(ROLES), self.random.choice(common)) for _ in range(TERM_SENTENCES // 3)
        ]
        for place, word in self.random.sample(decoys, min(len(decoys), 2 * TERM_SENTENCES)):
            if word and not self._has_term_word(word):
                yield from self._neutral(sampler.about_people(place).put(word), OTHER)
        generator = sampler.generator
        for sentence in generator.sentences(TERM_SENTENCES // 3) + generator.negatives(TERM_SENTENCES // 8):
            text = sentence.text
            found = [
                e for span in sentence.spans for e in self._neutral(Frame(text, span.start, span.end), GROUP)
            ]
            found += [
                e for e in self._neutral(Frame(text, 0, len(text)), OTHER) if self.random.random() < 0.15
            ]
            yield from (example for example in found if not self._has_term_word(example.window.word))

    def _words_alone(self) -> Iterator[LabelledWord]:
        """Yield words without context. Word scope reads a word in context only if it is in doubt alone."""
        for term in self.named:
            for word in words_of(term.text):
                for spelling in (word, word.capitalize(), word.upper()):
                    yield LabelledWord(
                        Window((), f" {spelling}", ()), TERM_ALONE, term.text.lower(), term.label
                    )
        groups = [term.text for role in vocabulary.roles().values() for term in role.terms]
        listed = [word for words in vocabulary.neutral_words().values() for word in words]
        common = common_words()
        for word in dict.fromkeys([*groups, *listed, *common, *(word.capitalize() for word in common[::8])]):
            if word.isalpha() and not self._has_term_word(word):
                yield LabelledWord(Window((), f" {word}", ()), WORD_ALONE)

    def words(self) -> list[LabelledWord]:
        words_alone = [e for e in self._words_alone() if len(self.encoder.pieces(e.window.word)) == 1]
        return [*self._from_terms(), *self._from_rows(), *self._from_other_words(), *words_alone]

    def sentences(self) -> list[LabelledSentence]:
        """Write labelled sentences. Each with a term has a neutral twin, so that only the term decides."""
        sampler, listed = self.sampler, vocabulary.neutral_words()
        twins = {ADJECTIVE: "trait", NOUN: "job", PLURAL: "job", THING: "subject"}
        found, others = [LabelledSentence(row.text, row.label) for row in self.rows], []
        for term in self.named:
            for _ in range(self.sentences_per_term // 4):
                frame = sampler.cut(sampler.about_people(term.role))
                found.append(LabelledSentence(frame.put(term.text).text, term.label))
                twin = self.random.choice(listed[twins[term.role]]) + "s" * (term.role == PLURAL)
                others.append(frame.put(twin).text)
        generator, count = sampler.generator, TERM_SENTENCES // 5
        others += [example.text for example in generator.sentences(count) + generator.negatives(count)]
        return found + [LabelledSentence(text) for text in others if not self._has_term_word(text)]
