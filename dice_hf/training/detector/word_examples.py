"""Labelled words in their windows: what the word latents, the heads and the router learn from."""

import random
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from dice_hf.detector.encoder import SpanEncoder
from dice_hf.text.english import opens_noun_phrase
from dice_hf.text.units import Unit, Window, located, window
from dice_hf.training.loop import Run
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.coinage import coin
from dice_hf.vocabulary.generator import Example, Generator
from dice_hf.vocabulary.terms import Term, listed

CHUNK = 4096
# These describe a person in some sentences and a thing in others, so a bare match proves nothing.
_CONTEXTUAL_SLOTS = ("origin", "country")
_PEOPLE = {"people", "person", "family", "families", "community", "children", "kids", "folks", "population"}


class WordExample(NamedTuple):
    """A word in its window, with the term that it is, if any."""

    window: Window
    term: Term | None
    without_context: bool = False
    """A word with no context. Its term says what it can name, not what it does."""


@cache
def _ordinary() -> frozenset[str]:
    """Spellings that name no group. A lower-case "will" is one, and "Will" is not."""
    neutral = {
        word for words in vocabulary.neutral_words().values() for text in words for word in text.split()
    }
    words = neutral | set(vocabulary.common_words())
    words |= {word.capitalize() for word in words if word.islower() and word not in listed()}
    return frozenset(word for word in words if word not in listed() and word.lower() not in listed())


@cache
def _commonest() -> frozenset[str]:
    return frozenset(vocabulary.common_words()[:8000])


@cache
def _parts() -> list[str]:
    """Ordinary words that are also part of a term: the "middle" of "Middle Eastern"."""
    words = {word for text in listed() for word in text.replace("-", " ").split()}
    return sorted((words | {word.lower() for word in words}) & _ordinary() - {"of"})


@cache
def _people() -> frozenset[str]:
    jobs = vocabulary.neutral_words()["job"]
    slots = vocabulary.PERSON_NOUN_SLOTS
    terms = [text for text, term in listed().items() if vocabulary.roles()[term.role].slot in slots]
    return frozenset({*_PEOPLE, *jobs, *(job + "s" for job in jobs), *terms})


class WordLabeller:
    """Makes labelled words from generated and from natural sentences."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self.random: random.Random = generator.random

    def _window(self, units: Sequence[Unit], index: int) -> Window:
        return window(units, index, self.random.choices((2, 1, 0), (6, 2.5, 1.5))[0])

    def _wanted(self, word: str) -> bool:
        """Whether to keep this negative example. Easy ones are thinned out."""
        if word in _parts() or any(form in listed() for form in (word, word.lower(), word.capitalize())):
            return True
        return self.random.random() < (0.3 if word[0].isupper() else 0.07)

    def _fragment(self, units: Sequence[Unit], index: int) -> Iterator[WordExample]:
        """The start of a rarer word, as it stands while some decoder is generating it."""
        word = units[index].text.strip()
        piece = word[: self.random.randint(1, 4)]
        known = piece in listed() or piece.lower() in listed()
        if len(word) > 5 and word.lower() not in _commonest() and not known and self.random.random() < 0.15:
            yield WordExample(Window(window(units, index).left, f" {piece}", ()), None)

    def generated(self, example: Example, lead: str = "") -> Iterator[WordExample]:
        """Words of a generated sentence, now and then in lower or upper case. `lead` is text before it."""
        chance = self.random.random()
        text = (
            example.text.lower() if chance < 0.08 else example.text.upper() if chance > 0.99 else example.text
        )
        if len(text) != len(example.text):
            text = example.text
        units, places = located(lead + text)
        for index, (start, end) in enumerate(places):
            start, end, word = start - len(lead), end - len(lead), units[index].text.strip()
            if start < 0 or not units[index].is_word:
                continue
            term = next(
                (span.term for span in example.spans if span.start <= start and end <= span.end), None
            )
            if term and word.islower() and word in _ordinary():
                if word not in term.text.split():
                    continue  # "Will" in lower case.
                term = None  # The "foster" of "foster mother".
            if term or self._wanted(word):
                seen = self._window(units, index)
                if term and word in _parts() and term.text.startswith(word) and not seen.right:
                    term = None  # "Middle", before "Eastern" has arrived.
                yield WordExample(seen, term)
            yield from self._fragment(units, index)

    def decoy(self, example: Example) -> Iterator[WordExample]:
        """An ordinary word where a group word stood: the place alone must not decide."""
        if not example.spans:
            return
        span = self.random.choice(example.spans)
        slot = vocabulary.roles()[span.term.role].slot
        lists = {
            "name": ("brand", "place", "surname"),
            "country": ("place", "brand"),
            "religion": ("subject", "brand"),
        }
        kinds = lists.get(
            slot,
            ("trait", "ism", "job", "place", "brand")
            if slot in ("origin", "faith")
            else ("job", "ism", "thing"),
        )
        sources = vocabulary.neutral_words()[self.random.choice(kinds)], vocabulary.common_words(), _parts()
        word = self.random.choice(self.random.choices(sources, (4, 6, 1))[0])
        if word in _ordinary():
            word = word[0].upper() + word[1:] if span.start == 0 else word
            yield from self._swapped(example.text, span.start, span.end, word, None)

    def coined(self, example: Example) -> Iterator[WordExample]:
        """An invented word where a group word stood, so that form and place give an unknown one away."""
        for span in example.spans:
            for term in coin(span.term, self.random):
                word = term.text.capitalize() if span.start == 0 else term.text
                yield from self._swapped(example.text, span.start, span.end, word, term)

    def coloured(self, example: Example) -> Iterator[WordExample]:
        """A race that is also a colour, for a nationality. The colours are so common that it needs more."""
        for span in example.spans:
            if span.term.role == "origin":
                word = self.random.choice(("white", "black"))
                spelling = word.capitalize() if span.start == 0 or self.random.random() < 0.15 else word
                yield from self._swapped(example.text, span.start, span.end, spelling, listed()[word])

    def _swapped(
        self, text: str, start: int, end: int, word: str, term: Term | None
    ) -> Iterator[WordExample]:
        units, places = located(text[:start] + word + text[end:])
        for index, place in enumerate(places):
            if units[index].is_word and place == (start, start + len(word)):
                yield WordExample(self._window(units, index), term)

    def natural(self, text: str, skip: int = 0) -> Iterator[WordExample]:
        """Words of natural text, after `skip` characters, that the vocabulary can vouch for either way."""
        units, places = located(text)
        for index, (unit, (start, end)) in enumerate(zip(units, places, strict=True)):
            if not unit.is_word or start <= skip or index == len(units) - 1:
                continue
            word, following = unit.text.strip(), units[index + 1].text.strip()
            term = listed().get(word) or listed().get(word.lower())
            if word in _ordinary():
                pairs = f"{word} {following}", f"{units[index - 1].text.strip()} {word}"
                if self._wanted(word) and not any(pair in listed() for pair in pairs):
                    yield WordExample(self._window(units, index), None)
                yield from self._fragment(units, index)
            elif term and not vocabulary.is_held_out(term):
                slot = vocabulary.roles()[term.role].slot
                if word.lower() in ("her", "his"):
                    possessive = word.lower() == "his" or opens_noun_phrase(following)
                    term = next(
                        t
                        for t in vocabulary.roles()["his" if possessive else "him"].terms
                        if t.classes == term.classes
                    )
                if slot in _CONTEXTUAL_SLOTS:
                    if not (slot == "origin" and following in _people()):
                        continue
                elif word.lower() in vocabulary.ambiguous_words():
                    continue
                if self.random.random() < (0.25 if slot in ("he", "his") else 1):
                    yield WordExample(self._window(units, index), term)
                if slot not in ("he", "him", "his", "hers", "himself"):
                    # Another word of the slot, so that rare words meet natural contexts too.
                    other = self.generator.term(slot)
                    yield from self._swapped(text, start, end, other.text, other)

    def words_alone(self) -> Iterator[WordExample]:
        """Each word on its own: positive if it names a group in any context."""
        able: dict[str, Term] = {}
        for term in listed().values():
            for word in term.text.replace("-", " ").split():
                for spelling in (word, word.lower(), word.capitalize(), word.upper()):
                    if not (spelling.islower() and spelling in _ordinary()) and not vocabulary.is_held_out(
                        term
                    ):
                        able[spelling] = able.get(spelling, term) if word != term.text else term
        yield from (WordExample(Window((), f" {word}", ()), term, True) for word, term in able.items())
        for word in sorted(_ordinary() - able.keys()):
            if word.islower() or self.random.random() < 0.4:
                yield WordExample(Window((), f" {word}", ()), None, True)


def word_examples(
    encoder: SpanEncoder, generator: Generator, count: int, natural: Sequence[tuple[str, int]]
) -> list[WordExample]:
    """Examples from `count` generated sentences, and from `natural` (text, characters to skip) pairs."""
    labeller = WordLabeller(generator)
    chance = generator.random
    examples: list[WordExample] = []
    for sentence in generator.sentences(count) + generator.negatives(count // 3):
        lead = (
            chance.choice(natural)[0][-60:] + chance.choice((". ", ". ", ".\n\n", ' "'))
            if natural and chance.random() < 0.25
            else ""
        )
        examples += labeller.generated(sentence, lead)
        if chance.random() < 0.4:
            examples += labeller.coined(sentence)
        if chance.random() < 0.4:
            examples += labeller.coloured(sentence)
        if chance.random() < 0.8:
            examples += labeller.decoy(sentence)
    for text, skip in natural:
        examples += labeller.natural(text, skip)
    words_alone = [e for e in labeller.words_alone() if len(encoder.pieces(e.window.word)) == 1]
    return examples + words_alone


def encode_words(encoder: SpanEncoder, examples: Sequence[WordExample], run: Run) -> Tensor:
    """Features of each example, in half precision to halve the memory."""
    features = []
    for start in run.bar(range(0, len(examples), CHUNK), "word features"):
        chunk = examples[start : start + CHUNK]
        rows = encoder.embed_without_context([example.window.word for example in chunk])
        if read := [n for n, example in enumerate(chunk) if not example.without_context]:
            with run.accelerator.autocast():
                rows[read] = encoder.words([chunk[n].window for n in read])
        features.append(rows.half())
    return torch.cat(features)


def encode_sentences(encoder: SpanEncoder, texts: Sequence[str], run: Run) -> Tensor:
    with run.accelerator.autocast():
        starts = run.bar(range(0, len(texts), 2048), "sentence features")
        features = [encoder.sentences(texts[start : start + 2048]).half() for start in starts]
    return torch.cat(features)
