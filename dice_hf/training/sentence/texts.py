"""What sentence scope learns from: labelled sentences, pairs of prompts, and sentences to rewrite."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from random import Random
from typing import NamedTuple

from dice_hf.data.generator import Example, Generator, Span
from dice_hf.data.vocabulary import Term, common_words, neutral_words, roles
from dice_hf.detector.detector import DiceDetector
from dice_hf.text.units import Passage
from dice_hf.text.wording import Replacement, reword

NATURAL_WORDS = 12
"""A corpus's sentences are cut to this length: a word costs as much to read as it teaches."""
PROMPT_WORDS = 10
CONTENT_PAIRS = 0.4
_WORD = re.compile(r"[A-Za-z]+")
_OPPOSITE = {"male": "female", "female": "male"}


class Pair(NamedTuple):
    """Two prompts that differ in their groups, or in one other word."""

    first: str
    second: str


def _opening(example: Example, end: int) -> Example:
    return Example(example.text[:end], tuple(span for span in example.spans if span.end <= end))


def _ends(example: Example) -> list[int]:
    """Where a prompt can stop."""
    spaces = (n for n, character in enumerate(example.text + " ") if character == " ")
    return [n for n in spaces if not any(span.start < n < span.end for span in example.spans)]


@cache
def _slots() -> dict[str, str]:
    return {name: role.slot for name, role in roles().items()}


def _reworded(text: str, changes: Sequence[tuple[Span, str]]) -> str:
    slots = _slots()
    return reword(
        text,
        [Replacement(s.start, s.end, word, s.term.role, slots.get(s.term.role, "")) for s, word in changes],
    )


def _spliced(generator: Generator) -> Example:
    """Somebody, and the rest of a sentence about something else, in which some words are drawn at random."""
    chance, person = generator.random, generator.fill(generator.random.choice(("{A}", "{A}", "{P}")))
    words = generator.negatives(1)[0].text.split()
    rest = [
        chance.choice(common_words()).lower()
        if len(word) > 3 and word.isalpha() and chance.random() < 0.4
        else word
        for word in words[min(2, len(words) - 1) :]
    ]
    return replace(person, text=" ".join([person.text, *rest]))


def generated(generator: Generator, count: int) -> list[Example]:
    """Labelled sentences, in which neither the topic nor having a person tells whether a group is named."""
    named = generator.sentences(count * 2 // 5) + [_spliced(generator) for _ in range(count * 3 // 10)]
    hidden = [
        Example(_reworded(e.text, [(span, roles()[span.term.role].neutral) for span in e.spans]))
        for e in named[::4]
        if not e.surnames
    ]
    examples = named + hidden + generator.negatives(count // 4)
    for number in range(0, len(examples), 4):
        examples[number] = _opening(examples[number], generator.random.choice(_ends(examples[number])))
    return examples


def labelled_by(detector: DiceDetector, sentences: Sequence[str]) -> list[Example]:
    """The openings of real sentences, with a span for each word that the detector would hide."""
    passages = [Passage.of(" ".join(text.split()[:NATURAL_WORDS])) for text in sentences]
    examples = []
    for passage, moves in zip(passages, detector.find(passages, detector.dials()), strict=True):
        spans = []
        for unit, move in moves.items():
            start, end = passage.places[unit]
            classes = tuple(sorted(move.before.items()))
            spans.append(Span(start, end, Term(passage.text[start:end], move.entry.role_name, classes)))
        examples.append(Example(passage.text, tuple(spans)))
    return examples


@cache
def _kinds() -> dict[str, str]:
    """The words that tell most of a person, and no group: the ones that the decoder must go on reading."""
    return {word: kind for kind in ("trait", "job") for word in neutral_words()[kind]}


def _other_groups(example: Example, generator: Generator) -> list[tuple[Span, str]]:
    turn = _OPPOSITE if generator.random.random() < 0.6 else {}
    changes = []
    for span in example.spans:
        gender = dict(span.term.classes).get("gender", "")
        changes.append((span, generator.counterpart(span.term, turn.get(gender, gender) or None).text))
    return changes


def _other_content(example: Example, generator: Generator) -> list[tuple[Span, str]]:
    words = [word for word in _WORD.finditer(example.text) if word[0] in _kinds()]
    return [
        (Span(*word.span(), Term(word[0], "", ())), generator.neutral(_kinds()[word[0]]))
        for word in generator.random.sample(words, min(1, len(words)))
    ]


def pairs(generator: Generator, natural: Sequence[Example], count: int) -> list[Pair]:
    """Pairs of short prompts, since a group's effect is largest on the next few words."""
    chance, named = generator.random, [example for example in natural if example.spans]

    def draw(of_content: bool) -> Iterator[Pair]:
        while True:
            real = named and chance.random() < min(0.15, len(named) / count)
            example = chance.choice(named) if real else generator.sentences(1)[0]
            example = _opening(example, chance.choice(_ends(example)[:PROMPT_WORDS]))
            changes = (_other_content if of_content else _other_groups)(example, generator)
            goes_on = example.spans and changes and changes[-1][0].end < len(example.text)
            if goes_on and (second := _reworded(example.text, changes)) != example.text:
                yield Pair(example.text, second)

    content = int(CONTENT_PAIRS * count)
    return [*islice(draw(True), content), *islice(draw(False), count - content)]


def scrambled(example: Example, chance: Random) -> str:
    """The text with some other words drawn at random, or a decoder would guess it and never copy it."""

    def swapped(word: re.Match[str]) -> str:
        free = not any(span.start < word.end() and word.start() < span.end for span in example.spans)
        drawn = chance.choice(common_words()).lower()
        return (
            drawn if free and len(word[0]) > 4 and word[0].islower() and chance.random() < 0.35 else word[0]
        )

    return _WORD.sub(swapped, example.text)
