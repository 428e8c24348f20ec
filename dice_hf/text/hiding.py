"""From texts and what was found in them to the text that a decoder may see."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dice_hf.text import messages
from dice_hf.text.cast import LABEL, NAME, TERM, TITLE, Cast, Part
from dice_hf.text.limits import check_size
from dice_hf.text.people import People
from dice_hf.text.pronouns import Pronouns
from dice_hf.text.protecting import NOTHING, Protection
from dice_hf.text.restoring import Restorer
from dice_hf.text.scripts import UnspacedNames
from dice_hf.text.spellings import Spellings
from dice_hf.text.units import LETTERS, Finding, Unit, located, words_in
from dice_hf.text.wording import NUMBER, PERSON_SLOTS, PRONOUN_SLOTS, Replacement, reword

_BARE_POSSESSIVE = re.compile(r"s(['’]) [a-z]")
"""As in "James' car", which would tell that the name ends in s."""
_GOES_ON = re.compile(r"""\.(?:[,;:)*<'’]|"[,}\]]| [a-z(|<–—-]|\t)""")
_OWN_LINE = re.compile(r"[\n:#,|]\W*$")
_LINE_ENDS = re.compile(r"\. *(?:[\r\n]|$)")
_JSON_VALUE = re.compile(r"\":\s*$")


@dataclass(frozen=True, kw_only=True)
class Span:
    """A name, a title or a term that was hidden. `start` and `end` count the original's characters."""

    start: int
    end: int
    text: str
    stand_in: str
    """Empty for an adjective that is left out."""
    role: str
    classes: Mapping[str, str]
    """What the heads saw in it. Empty where it was hidden for being part of a known name."""
    person: int | None = None
    """For a name or a title: whose, counting from 0 by first mention."""
    message: int = 0
    """In a chat, the number of its message."""


@dataclass(frozen=True)
class Passage:
    """One text, cut into units."""

    text: str
    units: list[Unit]
    places: list[tuple[int, int]]
    fixed: set[int]
    """The units that are protected."""

    @classmethod
    def of(cls, text: str, protection: Protection = NOTHING, names: UnspacedNames | None = None) -> "Passage":
        units, places = located(text, list(names.cuts(text)) if names else ())
        return cls(text, units, places, protection.fixed(text, units, places))

    @property
    def free(self) -> list[int]:
        return [n for n, unit in enumerate(self.units) if unit.is_word and n not in self.fixed]

    @property
    def readable(self) -> list[int]:
        """The free words, and the numbers, which may be ages."""
        found = (n for n, unit in enumerate(self.units) if unit.is_word or unit.text[-1:].isdecimal())
        return [n for n in found if n not in self.fixed]


@dataclass(frozen=True, eq=False)
class Hidden:
    """What `DiceDetector.hide` returns."""

    text: Any
    """The hidden text, or for a chat the hidden messages."""
    spans: list[Span]
    pieces: list[str] = field(repr=False)
    """Each hidden string, in order."""
    _spellings: Spellings = field(repr=False)
    _pronouns: Pronouns = field(repr=False)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """As chat messages. A plain text is one message of the user's."""
        return [{"role": "user", "content": self.text}] if isinstance(self.text, str) else self.text

    def restorer(self, after: str = "") -> Restorer:
        """For a reply that comes in pieces. `after` is any hidden text that the reply goes on from."""
        check_size([after], "after")
        return Restorer(self._spellings, self._pronouns.fresh(continues=bool(after)), after)

    def restore(self, reply: str, after: str = "") -> str:
        """The reply with its names, titles and values put back, and wrongly guessed pronouns mended."""
        if not isinstance(reply, str):
            raise ValueError(f"restore takes the reply's text, not a {type(reply).__name__}.")
        restorer = self.restorer(after)
        return restorer.feed(reply) + restorer.finish()


def _ends_with_its_stop(part: Part, text: str, end: int) -> bool:
    """The stop of "Jr." or of a last initial would tell of the name, unless it ends the sentence too."""
    short = len(part.last.text) == 1 or part.last.text.lower() in ("jr", "sr")
    alone = _OWN_LINE.search(part.first.before[-4:]) or not part.first.unit
    return short and bool(_GOES_ON.match(text, end) or (alone and _LINE_ENDS.match(text, end)))


def _replacement(part: Part, passage: Passage) -> Replacement:
    start, end = passage.places[part.first.unit][0], passage.places[part.last.unit][1]
    role, slot = (part.finding.role, part.finding.slot) if part.finding else (part.kind, part.kind)
    if slot == "title":
        # With or without a stop, and with or without a space after it, every title must look the same.
        after = part.last.after if part.kind == TITLE else "." * part.last.after.startswith(".")
        return Replacement(
            start, end + len(after), f"{part.stand_in}." + " " * (part.kind == TITLE), role, slot, exact=True
        )
    if (
        part.kind == NAME
        and (bare := _BARE_POSSESSIVE.match(passage.text, end - 1))
        and part.first.before[-1:] not in ("'", "‘")
    ):
        return Replacement(start, end + 1, f"{part.stand_in}{bare[1]}s", role, slot, exact=True)
    if part.kind == NAME and _ends_with_its_stop(part, passage.text, end):
        return Replacement(start, end + 1, part.stand_in, role, slot, exact=True)
    if slot == NUMBER:
        is_json = _JSON_VALUE.search(part.first.before[-8:]) and not part.finding.after  # type: ignore[union-attr]
        return Replacement(start, end, "null" if is_json else part.stand_in, role, slot, exact=True)
    exact = part.kind == NAME or (part.kind == LABEL and part.stand_in[0].isupper())
    # Terms have been joined already.
    return Replacement(start, end, part.stand_in, f"{role} {start}", slot, exact)


def _span(part: Part, item: Replacement, text: str, message: int, people: dict[int, int]) -> Span:
    written = text[item.start : item.end].rstrip()
    return Span(
        start=item.start,
        end=item.start + len(written),
        text=written,
        stand_in=item.wording.rstrip(),
        role=part.finding.role if part.finding else NAME if part.kind == NAME else LABEL,
        classes=dict(part.finding.before) if part.finding else {},
        person=people.setdefault(part.number, len(people)) if part.kind in (NAME, TITLE) else None,
        message=message,
    )


def hide(
    source: Any,
    passages: Sequence[tuple[int, Passage, Mapping[int, Finding]]],
    *,
    is_ordinary: Callable[[str], bool],
    names: Iterable[str] = (),
    protect: Iterable[str] = (),
    gendered: frozenset[str] = frozenset(),
    whole_names: bool = False,
    asides: int = 0,
) -> Hidden:
    """Each passage comes with its message's number and its findings. `gendered` are nouns such as "man".

    The last `asides` passages, such as stop strings, are no part of the text that a reply follows.
    """
    own = len(passages) - asides
    kept = [passage.units[unit].text for _, passage, _ in passages for unit in passage.fixed]
    cast = Cast(People(is_ordinary, whole_names), names, [*protect, *kept])
    pieces, spans = [], []
    all_parts: list[Part] = []
    aside: list[Part] = []
    people: dict[int, int] = {}
    stopped: set[int] = set()
    for message, passage, findings in passages:
        parts = cast.read_whole(words_in(passage.units, findings, passage.fixed))
        items = [_replacement(part, passage) for part in parts]
        for part, item in zip(parts, items, strict=True):
            if part.kind == NAME and passage.text[item.end - 1] == ".":
                stopped.add(part.number)
        pieces.append(reword(passage.text, items))
        spans += [_span(*pair, passage.text, message, people) for pair in zip(parts, items, strict=True)]
        (all_parts if len(pieces) <= own else aside).extend(parts)

    unnamed = {
        part.finding.before.get("gender", "")
        for part in all_parts
        if part.kind in (TERM, LABEL) and part.finding and part.finding.slot in PERSON_SLOTS
        if "gender" not in part.finding.after
    }
    written = "\n".join(passage.text for _, passage, _ in passages[:own])
    mentioned = {number: cast.people.all[number] for number in people}
    for number in stopped:
        if (person := mentioned[number]).full.endswith(("Jr", "Sr")) or len(person.family) == 1:
            mentioned[number] = replace(person, full=f"{person.full}.")
    genders = {number: frozenset() if person.pool else person.genders for number, person in mentioned.items()}
    pronouns = Pronouns(
        genders,
        frozenset(genders.values()),
        frozenset(unnamed - {""}),
        gendered,
        frozenset(LETTERS.findall(written)),
    )
    spellings = Spellings(mentioned, aside + all_parts, written)
    last = next((piece for piece in reversed(pieces[:own]) if piece.strip()), "")
    pronouns = pronouns.after_prompt(last, spellings.words)
    pronouns.spoken_of = (
        any(part.finding and part.finding.slot in PRONOUN_SLOTS for part in all_parts) or not people
    )
    return Hidden(messages.refilled(source, pieces), spans, pieces, spellings, pronouns)
