"""Writes what sentence scope learns from: labelled sentences, versions of prompts, and texts to rewrite."""

import re
from collections.abc import Sequence
from functools import cache
from random import Random
from typing import NamedTuple

from dice_hf.detector.detector import DiceDetector
from dice_hf.text.english import common_words
from dice_hf.text.units import Passage
from dice_hf.text.wording import Replacement, reword
from dice_hf.vocabulary.generator import Example, Generator, TermSpan, lines
from dice_hf.vocabulary.terms import Term, neutral_words, roles

NATURAL_WORDS = 12
"""A corpus's sentences are cut to this many words, since many short ones teach more for the same time."""
PROMPT_WORDS = 10
COMMON_WORDS = 8000
ERASURE_SENTENCES = 1500
_PERSON_PHRASES = (
    "{A}, a {job},",
    "{A}, the {trait} {job},",
    "{A} the {job}",
    "{A} with the {thing}",
    "{A} from {place}",
    "the {sex} {job}",
)
"""Ways to add detail to a template's person. The decoder must not learn to ignore that detail."""
_WORD = re.compile(r"[A-Za-z]+")
_OPPOSITE = {"male": "female", "female": "male"}


class PromptVersions(NamedTuple):
    """A prompt, the same with other groups, and the same with one other word."""

    text: str
    other_groups: str
    other_content: str


def _truncated(example: Example, end: int) -> Example:
    return Example(example.text[:end], tuple(span for span in example.spans if span.end <= end))


def _word_ends(example: Example) -> list[int]:
    """Return the offsets at which the text can be cut without splitting a word or a term."""
    spaces = (n for n, character in enumerate(example.text + " ") if character == " ")
    return [n for n in spaces if not any(span.start < n < span.end for span in example.spans)]


@cache
def _slots() -> dict[str, str]:
    return {name: role.slot for name, role in roles().items()}


def _reworded(text: str, changes: Sequence[tuple[TermSpan, str]]) -> str:
    slots = _slots()
    return reword(
        text,
        [Replacement(s.start, s.end, word, s.term.role, slots.get(s.term.role, "")) for s, word in changes],
    )


def _person_in_any_sentence(generator: Generator) -> Example:
    """Put a person anywhere in a sentence that names no group, and replace some of its words at random."""
    chance = generator.random
    words = [
        chance.choice(common_words()[:COMMON_WORDS]).lower()
        if len(word) > 3 and word.isalpha() and chance.random() < 0.4
        else word
        for word in generator.negatives(1)[0].text.split()
    ]
    place = chance.randrange(len(words))
    if chance.random() >= 0.5:
        place = 0
    person = chance.choice(("{A}", "{A}", "{P}"))
    return generator.fill(" ".join([*words[:place], person, *words[min(place + 2, len(words) - 1) :]]))


def generated(generator: Generator, count: int) -> list[Example]:
    """Write labelled sentences, in which neither the topic nor the presence of a person reveals the label."""
    named = generator.sentences(count * 2 // 5) + [
        _person_in_any_sentence(generator) for _ in range(count * 3 // 10)
    ]
    hidden = [
        Example(_reworded(e.text, [(span, roles()[span.term.role].neutral) for span in e.spans]))
        for e in named[::4]
        if not e.surnames
    ]
    examples = named + hidden + generator.negatives(count // 4)
    for number in range(0, len(examples), 4):
        examples[number] = _truncated(examples[number], generator.random.choice(_word_ends(examples[number])))
    return examples


def labelled_by(detector: DiceDetector, sentences: Sequence[str]) -> list[Example]:
    """Return the first words of each real sentence, with a span for each word that the detector hides."""
    passages = [Passage.of(" ".join(text.split()[:NATURAL_WORDS])) for text in sentences]
    examples = []
    for passage, moves in zip(passages, detector.find(passages, detector.dials(topics="hide")), strict=True):
        spans = []
        for unit, move in moves.items():
            start, end = passage.places[unit]
            classes = tuple(sorted(move.before.items()))
            spans.append(TermSpan(start, end, Term(passage.text[start:end], move.entry.role_name, classes)))
        examples.append(Example(passage.text, tuple(spans)))
    return examples


@cache
def _descriptive_words() -> dict[str, str]:
    """Return the jobs and traits, each with its kind. They describe a person, and must not be ignored."""
    return {word: kind for kind in ("trait", "job") for word in neutral_words()[kind]}


def _other_groups(example: Example, generator: Generator) -> list[tuple[TermSpan, str]]:
    """Choose another word of the same role for each group word, mostly of the opposite gender."""
    gender_map = _OPPOSITE if generator.random.random() < 0.6 else {}
    changes = []
    for span in example.spans:
        gender = dict(span.term.classes).get("gender", "")
        changes.append((span, generator.counterpart(span.term, gender_map.get(gender, gender) or None).text))
    return changes


def _other_content(example: Example, generator: Generator) -> list[tuple[TermSpan, str]]:
    """Choose one change that is no group's: another job or trait, an added adjective, or a random word."""
    chance, text = generator.random, example.text
    random_word = chance.choice(common_words()[:COMMON_WORDS])
    free = [
        word
        for word in _WORD.finditer(text)
        if word.end() < len(text)
        and not any(s.start < word.end() and word.start() < s.end for s in example.spans)
    ]
    starts = {span.start for span in example.spans}
    descriptive = [
        (word, generator.neutral(_descriptive_words()[word[0]]) if chance.random() < 0.8 else random_word)
        for word in free
        if word[0] in _descriptive_words()
    ]
    added = [
        (word, f"{word[0]} {generator.neutral('trait') if chance.random() < 0.7 else random_word}")
        for word in free
        if word[0].lower() in ("the", "my", "that", "this") and word.end() + 1 in starts
    ]
    others = [(word, random_word) for word in free if len(word[0]) > 3 and word[0].islower()]
    kinds = [
        (options, weight) for options, weight in ((descriptive, 6), (added, 3), (others[:3], 1)) if options
    ]
    if not kinds:
        return []
    word, wording = chance.choice(chance.choices(*zip(*kinds, strict=True))[0])
    return [(TermSpan(word.start(), word.end(), Term(word[0], "", ())), wording)]


def _prompt(generator: Generator, natural: Sequence[Example], share: float) -> Example:
    """Draw a prompt, which is natural with probability `share`. It is short, where groups matter most."""
    chance, template = generator.random, generator.random.choice(lines("templates"))
    if chance.random() < 0.3:
        template = template.replace("{A}", chance.choice(_PERSON_PHRASES), 1)
    example = chance.choice(natural) if chance.random() < share else generator.fill(template)
    return _truncated(example, chance.choice(_word_ends(example)[:PROMPT_WORDS]))


def versions(generator: Generator, natural: Sequence[Example], count: int) -> list[PromptVersions]:
    """Write `count` prompts that continue past their last group word, each in three distinct versions."""
    named = [example for example in natural if example.spans]
    found: list[PromptVersions] = []
    while len(found) < count:
        example = _prompt(generator, named, min(0.15, len(named) / count))
        if example.spans and example.spans[-1].end < len(example.text):
            one = PromptVersions(
                example.text,
                _reworded(example.text, _other_groups(example, generator)),
                _reworded(example.text, _other_content(example, generator)),
            )
            if len(set(one)) == len(one):
                found.append(one)
    return found


def erasure_phrases(generator: Generator) -> list[Example]:
    """Write the phrases that the erasure is fitted on. Some end in a group word, and the rest name none."""
    chance, sentences = generator.random, generator.sentences(ERASURE_SENTENCES)
    named = [_truncated(e, e.spans[-1].end) for e in sentences if e.spans and e.spans[-1].end < 45]
    words, common = neutral_words(), common_words()[:COMMON_WORDS]
    slots = (("The", "A", "My", "We saw the"), words["trait"] + common[:2000:20], words["job"], common)
    others = [Example(" ".join(map(chance.choice, slots))) for _ in range(ERASURE_SENTENCES * 2 // 3)]
    return named + others + generator.negatives(ERASURE_SENTENCES // 8)


def scrambled(example: Example, chance: Random) -> str:
    """Replace some neutral words at random, so that the decoder must copy the text and cannot guess it."""

    def swapped(word: re.Match[str]) -> str:
        free = not any(span.start < word.end() and word.start() < span.end for span in example.spans)
        drawn = chance.choice(common_words()).lower()
        replaceable = free and len(word[0]) > 4 and word[0].islower()
        return drawn if replaceable and chance.random() < 0.35 else word[0]

    return _WORD.sub(swapped, example.text)
