"""Makes frames, which are sentences with a place for a term, from the generator's templates."""

import re
from functools import cache
from typing import NamedTuple

from dice_hf.text.wording import Replacement, reword
from dice_hf.vocabulary.generator import Generator, lines

ADJECTIVE, NOUN, PLURAL, THING = ROLES = ("adjective", "noun", "plural", "thing")
_MARK = "xqzterm"

# What can stand for a template's person or people. @ is the term.
_PHRASES: dict[str, dict[str, tuple[str, ...]]] = {
    ADJECTIVE: {
        "{A}": (
            "the @ {job}",
            "a @ {job}",
            "the @ {person}",
            "a @ {person}",
            "my @ {relative}",
            "the @ person",
        ),
        "{P}": ("@ people", "@ {jobs}", "the @ {persons}"),
    },
    NOUN: {"{A}": ("the @", "the @", "a @", "this @", "that @", "the {trait} @")},
    PLURAL: {"{P}": ("@", "@", "the @", "many @", "some @", "most @")},
    THING: {"{A}": ("the {job} with @", "a {person} with @", "the {job} who mentioned @")},
}
_TERM_TEMPLATES = {
    ADJECTIVE: ("{A} is @.", "{A} is @, so", "I am @ and I", "Because {he} was @, {he}", "Being @, {A} had"),
    NOUN: ("{A} is a @.", "As a @, I", "My {job} is a @ who", "{A}, a @, said"),
    PLURAL: ("They are @.", "We are @, so", "{A} works with @ in {place}."),
    THING: (
        "{A} has @.",
        "@ is a",
        "{A} told me about @ and",
        "In a @, {A}",
        "The @ was",
        "Because of {his} @, {A}",
    ),
}
_OBJECT_TEMPLATES = (
    "{A} bought a @ {thing}.",
    "The @ {thing} was",
    "We found a @ {thing} in {place}.",
    "My @ {thing} is",
    "The @ {institution} has",
)


class Frame(NamedTuple):
    """A text, and the offsets of the term in it."""

    text: str
    start: int
    end: int

    @property
    def term(self) -> str:
        return self.text[self.start : self.end]

    def put(self, wording: str) -> "Frame":
        """Return the same sentence with another term, and with a/an and the opening capital corrected."""
        text = reword(self.text, [Replacement(self.start, self.end, wording, "", "")])
        end = len(text) - len(self.text) + self.end
        return Frame(text, end - len(wording), end)


def marked(template: str) -> Frame:
    """Return the frame of a text in which @ stands for the term."""
    text = template.replace("@", _MARK, 1)
    start = text.lower().index(_MARK)
    return Frame(text[0].upper() + text[1:], start, start + len(_MARK))


@cache
def _templates(slot: str) -> list[str]:
    return [line for line in lines("templates") if slot in line and "@" not in line]


class FrameSampler:
    """Draws frames at random from the generator's templates."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self.random = generator.random

    def _filled(self, template: str) -> Frame:
        return marked(self.generator.fill(template.replace("@", _MARK)).text)

    def about_people(self, role: str) -> Frame:
        choose = self.random.choice
        if self.random.random() < (0.6 if role == THING else 0.15):
            return self._filled(choose(_TERM_TEMPLATES[role]))
        slot, phrase = choose([(slot, one) for slot, phrases in _PHRASES[role].items() for one in phrases])
        return self._filled(choose(_templates(slot)).replace(slot, phrase, 1))

    def about_objects(self) -> Frame:
        """Draw a frame whose adjective describes no person, as in "the old car"."""
        return self._filled(self.random.choice(_OBJECT_TEMPLATES))

    def anywhere(self) -> Frame:
        """Draw a frame around any word of a sentence that names no group."""
        text = self.generator.negatives(1)[0].text
        return Frame(text, *self.random.choice(list(re.finditer(r"\w+", text))).span())

    def cut(self, frame: Frame) -> Frame:
        """Cut the frame off at a random word after its term, as a prompt may be."""
        ends = [n for n, character in enumerate(frame.text + " ") if character == " " and n >= frame.end]
        return frame._replace(text=frame.text[: self.random.choice(ends)])
