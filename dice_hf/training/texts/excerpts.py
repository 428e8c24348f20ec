"""Fills the grammar's slots that draw on real text and public lists."""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle

from dice_hf.training.texts import natural
from dice_hf.training.texts.grammar import Grammar
from dice_hf.training.texts.labels import NAME, SOME, UNKNOWN, Segment, name_part, text_of, with_topic
from dice_hf.training.texts.public import OPTION, ORGANISATION, OUTSIDE, PERSON, THING, UNSURE, Tagged
from dice_hf.training.texts.sources import RealText
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.generator import Generator
from dice_hf.vocabulary.terms import Term

SWAP_SHARE = 0.4
"""The share of texts whose names are swapped for others."""
_FALLBACK_RULES = {"tool": "skill", "college": "university", "famous": "N", "firm": "firm", "rare": "common"}
_KINDS = dict.fromkeys(("firm", "brand", "team"), ORGANISATION)
_LEGAL_FORM = re.compile(
    r"(?i)(?:[ ,]+(?:inc|ltd|limited|co|corp|corporation|plc|ag|s\.?a|ab|tbk|berhad)\b\.?)+$"
)
_OPTIONS = ("\n{A}. ", "\n{A}. ", "\n{A}) ", "\n({a}) ", "\n{n}. ", "\n- ", " ({A}) ", " {a}) ", "\n")
_DRAWN_EVENLY = ("request", "quiz", "parsed", "technical", "story")
_SPEAKERS = dict.fromkeys(("i", "you", "we", "me", "us"), "") | dict.fromkeys(("my", "your", "our"), "'s")
_SENTENCE = re.compile(r"\S.*?(?:[a-z\d]{3}[.?!](?= [A-Z])|$)")


def _sentences_with_people(texts: Sequence[Tagged]) -> Iterator[Tagged]:
    for text, words, _ in texts:
        for sentence in _SENTENCE.finditer(text):
            start, end = sentence.span()
            own = [(a - start, b - start, kind) for a, b, kind in words if start <= a < end]
            if any(kind == PERSON for *_, kind in own):
                yield Tagged(sentence[0], own)


def _is_dense(source: Tagged) -> bool:
    """Whether at least one word in twenty is part of a name, so that the text teaches more than most."""
    return 20 * sum(kind not in (OUTSIDE, UNSURE) for *_, kind in source.words) >= len(source.words)


class Excerpts:
    """Draws labelled excerpts. Each method takes a kind of text, and uses the grammar if there is none."""

    def __init__(self, real: RealText, generator: Generator, grammar: Grammar) -> None:
        self.real, self.random, self.grammar = real, generator.random, grammar
        self._label = natural.Labeller(generator, grammar)
        self._dense = {kind: list(filter(_is_dense, texts)) for kind, texts in real.texts.items()}
        self._with_people = {kind: list(_sentences_with_people(texts)) for kind, texts in real.texts.items()}

    def _draw(self, kind: str, texts: Sequence[Tagged] | None) -> list[Segment]:
        if not texts:
            return self.grammar("negative")
        return self._label(self.random.choice(texts), natural.GENRES[kind], self.random.random() < SWAP_SHARE)

    def text(self, kind: str) -> list[Segment]:
        """Draw a whole text. For most kinds, one with many names is preferred."""
        dense = self._dense.get(kind) if self.random.random() < 0.7 and kind not in _DRAWN_EVENLY else None
        parts = self._draw(kind, dense or self.real.texts.get(kind))
        return self._with_options(parts) if kind == "quiz" else parts

    def _with_options(self, parts: list[Segment]) -> list[Segment]:
        """Put letters, numbers or bullets before a question's options."""
        form, letters = self.random.choice(_OPTIONS), cycle(enumerate("ABCD", 1))

        def mark(_: object) -> str:
            number, letter = next(letters)
            return form.format(A=letter, a=letter.lower(), n=number)

        return [re.sub(f"{OPTION}|\n", mark, part) if isinstance(part, str) else part for part in parts]

    def sentence(self, kind: str) -> list[Segment]:
        """Draw a sentence that names a person."""
        return self._draw(kind, self._with_people.get(kind))

    def phrase(self, kind: str) -> list[Segment]:
        """Draw a few consecutive words from anywhere in a text."""
        parts = self.text(kind)
        words = [n for n, part in enumerate(parts) if text_of(part)[:1].isalpha()] or [0]
        first = self.random.randrange(max(1, len(words) - 3))
        return parts[words[first] : words[first : first + self.random.randint(2, 7)][-1] + 1]

    def with_person(self, kind: str) -> list[Segment]:
        """Draw a text in which a private person takes the place of "I", "you" or "we"."""
        for _ in range(20):
            parts = self.text(kind)
            texts = [*map(text_of, parts), ""]
            places = [n for n, word in enumerate(texts) if word.lower() in _SPEAKERS]
            if places := [n for n in places if not texts[n + 1].startswith(("'", "’"))]:
                at = self.random.choice(places)
                return [*parts[:at], *self.grammar("p"), _SPEAKERS[texts[at].lower()], *parts[at + 1 :]]
        return parts

    def acquaintance(self, kind: str) -> list[Segment]:
        """Draw a sentence, and introduce its first named person as someone whom the writer knows."""
        parts = self.sentence(kind)
        first = next((n for n, p in enumerate(parts) if isinstance(p, Term) and p.role == NAME), 0)
        return with_topic([*parts[:first], *self.grammar("known_as"), " ", *parts[first:]], False)

    def item(self, kind: str) -> list[Segment]:
        """Draw an item of a public list. A famous person may go by their surname."""
        if kind not in self.real.lists:
            return self.grammar(_FALLBACK_RULES.get(kind, "product"))
        text = self.random.choice(self.real.lists[kind])
        if kind in ("college", "rare", "medical", "food"):
            return [text]
        if kind != "famous":
            text = _LEGAL_FORM.sub("", text) if self.random.random() < 0.7 else text
            return [natural.thing(text.title() if text.islower() else text, _KINDS.get(kind, THING))]
        words = text.split()
        if not all(word.istitle() and word.lower() not in vocabulary.listed() for word in words):
            return self.grammar("N")
        return [name_part(words[-1] if self.random.random() < 0.3 else text, SOME, UNKNOWN)]
