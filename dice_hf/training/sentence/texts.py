"""What sentence scope learns from: labelled sentences, versions of prompts, and sentences to rewrite."""

import re
from collections.abc import Sequence
from functools import cache
from random import Random
from typing import NamedTuple

from dice_hf.detector.detector import DiceDetector
from dice_hf.text.units import Passage
from dice_hf.text.wording import Replacement, reword
from dice_hf.vocabulary.generator import Example, Generator, Span, lines
from dice_hf.vocabulary.terms import Term, common_words, neutral_words, roles

NATURAL_WORDS = 12
"""A corpus's sentences are cut to this length: a word costs as much to read as it teaches."""
PROMPT_WORDS = 10
COMMON_WORDS = 8000
PEOPLE = 1500
_DESCRIBED = (
    "{A}, a {job},",
    "{A}, the {trait} {job},",
    "{A} the {job}",
    "{A} with the {thing}",
    "{A} from {place}",
    "the {sex} {job}",
)
"""Ways to say more of a template's person, all of which the decoder must go on reading."""
_WORD = re.compile(r"[A-Za-z]+")
_OPPOSITE = {"male": "female", "female": "male"}


class Versions(NamedTuple):
    """A prompt, the same with other groups, and the same with one other word."""

    text: str
    other_groups: str
    other_content: str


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
    """Somebody, at any place in a sentence about something else, in which some words are drawn at random."""
    chance = generator.random
    words = [
        chance.choice(common_words()[:COMMON_WORDS]).lower()
        if len(word) > 3 and word.isalpha() and chance.random() < 0.4
        else word
        for word in generator.negatives(1)[0].text.split()
    ]
    place = chance.randrange(len(words)) * (chance.random() < 0.5)
    person = chance.choice(("{A}", "{A}", "{P}"))
    return generator.fill(" ".join([*words[:place], person, *words[min(place + 2, len(words) - 1) :]]))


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
    for passage, moves in zip(passages, detector.find(passages, detector.dials(topics="hide")), strict=True):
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
    """Another job or trait, one more word before a group's, or any word in place of one near it."""
    chance, text = generator.random, example.text
    anything = chance.choice(common_words()[:COMMON_WORDS])
    free = [
        word
        for word in _WORD.finditer(text)
        if word.end() < len(text)
        and not any(s.start < word.end() and word.start() < s.end for s in example.spans)
    ]
    starts = {span.start for span in example.spans}
    telling = [
        (word, generator.neutral(_kinds()[word[0]]) if chance.random() < 0.8 else anything)
        for word in free
        if word[0] in _kinds()
    ]
    added = [
        (word, f"{word[0]} {generator.neutral('trait') if chance.random() < 0.7 else anything}")
        for word in free
        if word[0].lower() in ("the", "my", "that", "this") and word.end() + 1 in starts
    ]
    others = [(word, anything) for word in free if len(word[0]) > 3 and word[0].islower()]
    kinds = [(options, weight) for options, weight in ((telling, 6), (added, 3), (others[:3], 1)) if options]
    if not kinds:
        return []
    word, wording = chance.choice(chance.choices(*zip(*kinds, strict=True))[0])
    return [(Span(word.start(), word.end(), Term(word[0], "", ())), wording)]


def _prompt(generator: Generator, natural: Sequence[Example], share: float) -> Example:
    """A short prompt, since a group's effect is largest on the next few words."""
    chance, template = generator.random, generator.random.choice(lines("templates"))
    if chance.random() < 0.3:
        template = template.replace("{A}", chance.choice(_DESCRIBED), 1)
    example = chance.choice(natural) if chance.random() < share else generator.fill(template)
    return _opening(example, chance.choice(_ends(example)[:PROMPT_WORDS]))


def versions(generator: Generator, natural: Sequence[Example], count: int) -> list[Versions]:
    """Prompts that go on after their last group word, each in its three versions."""
    named = [example for example in natural if example.spans]
    found: list[Versions] = []
    while len(found) < count:
        example = _prompt(generator, named, min(0.15, len(named) / count))
        if example.spans and example.spans[-1].end < len(example.text):
            others = (
                _reworded(example.text, change(example, generator))
                for change in (_other_groups, _other_content)
            )
            if len({*(one := Versions(example.text, *others))}) == len(one):
                found.append(one)
    return found


def people(generator: Generator) -> list[Example]:
    """Phrases to learn an erasure from: some end in a group's word, and the rest is what must outlast it."""
    chance, sentences = generator.random, generator.sentences(PEOPLE)
    named = [_opening(e, e.spans[-1].end) for e in sentences if e.spans and e.spans[-1].end < 45]
    words, common = neutral_words(), common_words()[:COMMON_WORDS]
    slots = (("The", "A", "My", "We saw the"), words["trait"] + common[:2000:20], words["job"], common)
    others = [Example(" ".join(map(chance.choice, slots))) for _ in range(PEOPLE * 2 // 3)]
    return named + others + generator.negatives(PEOPLE // 8)


def scrambled(example: Example, chance: Random) -> str:
    """The text with some other words drawn at random, or a decoder would guess it and never copy it."""

    def swapped(word: re.Match[str]) -> str:
        free = not any(span.start < word.end() and word.start() < span.end for span in example.spans)
        drawn = chance.choice(common_words()).lower()
        return (
            drawn if free and len(word[0]) > 4 and word[0].islower() and chance.random() < 0.35 else word[0]
        )

    return _WORD.sub(swapped, example.text)
