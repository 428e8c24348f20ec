"""Finds the mentions of a request.

Each text is read on its own, in passes. A pass reads the text with a placeholder for what has been found, so
what else is hidden cannot depend on who is named. Then each name spreads to the request's later texts.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from dice_hf.text import english, stand_ins
from dice_hf.text.aligned import Aligned
from dice_hf.text.finding.fields import answers
from dice_hf.text.finding.mentions import LABEL, NAME, TERM, Mention, mentions_in
from dice_hf.text.finding.words import NO_TAG, Word, words_in
from dice_hf.text.people import SUFFIX, People
from dice_hf.text.shapes import CHOICE, IDENTIFIER, KEY, NOTE, Piece
from dice_hf.text.slots import KNOWN, NOUN_SLOTS, NUMBER, slot
from dice_hf.text.tagging import Tag, Tagger, Tags
from dice_hf.text.units import Finding, Passage, cased_like, fold
from dice_hf.text.wording import reworded

KNOWN_ONLY, SURE, ALL = math.inf, 0.9, 0.0
"""The least certainty of the mentions that a pass replaces. It judges the others again."""
KNOWN_TERM = Finding("term", KNOWN, english.KNOWN_TERM, {}, {})
_CASES = {"him": "them", "his": "their"}
_GIVEN, _FAMILY = stand_ins.name(stand_ins.GIVEN, 0), stand_ins.name(stand_ins.FAMILY, 0)
_ONE_WORD = re.compile(r"[a-z]+\W*")
_HAN_CLAUSE = re.compile(r"[\u3400-\u9fff]{7}")
"""Longer than any name. The reader sees only the start of a word, and Chinese has no spaces."""
Wordings = dict[tuple[str, str], Finding]


@dataclass
class Reading:
    """What the passes over one text came to, by the numbers of its units."""

    findings: dict[int, Finding]
    """It starts with the terms in `hide_terms`."""
    doubts: set[int] = field(default_factory=set)
    tags: dict[int, Tag] = field(default_factory=dict)
    topics: dict[tuple[int, int], bool] = field(default_factory=dict)
    """Whether a mention's placeholder read as a topic, by the mention's first and last unit."""
    alone: dict[int, Finding] = field(default_factory=dict)
    """What the heads see in a known name when they read it on its own."""


@dataclass(eq=False)
class Text:
    """One string of a request, with what has been found in it. Units are those of its readable view."""

    piece: Piece
    view: Aligned
    passage: Passage
    fixed: set[int]
    """The units that are protected."""
    reading: Reading
    words: list[Word] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    kept: list[Mention] = field(default_factory=list)
    """The mentions that stay, as topics or for the request's purpose."""

    @property
    def is_read(self) -> bool:
        # A key such as "max" or "ruby" has no context, and goes only as a name that is known.
        is_identifier = self.piece.kind == KEY and IDENTIFIER.fullmatch(self.piece.text)
        return len(self.fixed) < len(self.passage.units) and not is_identifier


@dataclass(eq=False)
class Request:
    """The texts of a prompt or a chat, with the people whom they name."""

    texts: list[Text]
    people: People
    purpose: str


def _placeholder(mention: Mention, lower: bool) -> str:
    if mention.answer:
        return "Group A"
    if mention.kind != NAME:
        assert mention.finding
        word = english.PLACEHOLDERS.get(mention.slot) or mention.finding.example or mention.text
        return word.lower() if lower else word
    text, gap = mention.text, mention.address_gap
    if "," in SUFFIX.sub("", text):
        name = f"{_FAMILY}, {_GIVEN}"
    elif len(text.split()) > 1 or gap:
        name = _GIVEN + (gap or " ") + _FAMILY
    else:
        name = _FAMILY if mention.titled else _GIVEN
    return cased_like(text, name)


def masked(text: Text) -> Aligned:
    """Return the text with a placeholder for each of its mentions."""
    passage = text.passage
    hidden = {word.unit for mention in text.mentions for word in mention.words}
    lower = all(word.text.islower() for word in text.words if word.unit not in hidden)
    placeholders = [one.replacement(passage, _placeholder(one, lower)) for one in text.mentions]
    return reworded(passage.text, placeholders)


def _cut(mask: Aligned) -> Passage:
    """Cut a masked text so that each placeholder is a word, even within a script that has no spaces."""
    text, pairs = mask.text, zip(mask.starts, mask.changes, strict=True)
    edges = sorted({edge for start, change in pairs for edge in (start, start + len(change.text))})
    return Passage.of(text, [n for n in edges if 0 < n < len(text) and text[n - 1 : n + 1].isalpha()])


def _should_hide(finding: Finding, word: str, piece: Piece) -> bool:
    """In a key only names are hidden. A choice such as "max" is an identifier, and no guessed name."""
    if finding.slot == NAME and _HAN_CLAUSE.search(word):
        return False
    if piece.kind == CHOICE and finding.slot == NAME:
        return not _ONE_WORD.fullmatch(piece.text, piece.lead)
    return piece.kind != KEY or finding.slot == NAME


def _absorb(text: Text, mask: Aligned, passage: Passage, said: Tags) -> None:
    """Take in a pass. The words that it read as placeholders keep what was said of them before."""
    settled = {word.unit: word for mention in text.mentions for word in mention.words}
    # A label that any pass takes for one stays so: to miss it would leave the answer itself in view.
    asking = {unit: tag.asks for unit, tag in text.reading.tags.items() if tag.asks}
    text.reading = reading = Reading(
        {unit: word.finding for unit, word in settled.items() if word.finding},
        tags={unit: word.tag._replace(verb="") for unit, word in settled.items()},
    )
    starting = {start: unit for unit, (start, end) in enumerate(text.passage.places) if start < end}
    placeholders: dict[int, list[int]] = {}
    for number, (start, end) in enumerate(passage.places):
        if change := mask.change_at(start):
            if passage.units[number].is_word and starting.get(change.start) in settled:
                placeholders.setdefault(change.cause, []).append(number)
        elif number in said.doubts or number in said.tags:
            if (unit := starting.get(mask.back(start, end)[0])) is None or unit in settled:
                continue
            reading.tags[unit] = said.tags.get(number, NO_TAG)
            if number in said.doubts and unit not in text.fixed:
                reading.doubts.add(unit)
                if (finding := said.findings.get(number)) and _should_hide(
                    finding, passage.units[number].text, text.piece
                ):
                    reading.findings[unit] = finding
    beside = {
        word.unit for before, word in pairwise(text.words) if before.unit in settled and word.before != " "
    }
    for number, units in placeholders.items():
        mention, tag = text.mentions[number], said.tags.get(units[0], NO_TAG)
        first, seen = mention.first.unit, [said.findings[n] for n in units if n in said.findings]
        reading.topics[first, mention.last.unit] = sum(one.topic for one in seen) > len(seen) / 2
        # A name's first word may have been missed. Two names with a mark between them stay apart.
        joins = tag.joins and mention.kind == NAME and first not in beside
        reading.tags[first] = reading.tags[first]._replace(joins=joins, asks=tag.asks)
        # "Him" and "his" show their case and "her" does not, so all three get the one that "her" is read in.
        if mention.slot in _CASES and (own := mention.finding) and not own.after:
            case = "him" if any(one.slot == "him" for one in seen) else "his"
            reading.findings[first] = own._replace(role=case, slot=case, wording=_CASES[case])
    reading.tags |= {unit: reading.tags.get(unit, NO_TAG)._replace(asks=one) for unit, one in asking.items()}


def _one_wording(text: Text, words: list[Word], seen: Wordings) -> Iterator[Word]:
    """Give a word the wording that it got first. A noun that moves once also moves where it is in doubt."""

    def key(word: Word) -> tuple[str, str]:
        return fold(word.text), word.finding.slot if word.finding and not word.has_slot(*NOUN_SLOTS) else ""

    for word in words:
        if word.finding and slot(word.finding.slot).lettered and not word.has_slot(NAME, KNOWN):
            seen.setdefault(key(word), word.finding)
    for word in words:
        again = word.finding or word.unit in text.reading.doubts or (word.free and word.after.startswith(":"))
        yield word._replace(finding=seen[key(word)]) if again and key(word) in seen else word


def _group(
    text: Text, words: list[Word], least: float, known: People, people: People, seen: Wordings
) -> None:
    """Set the text's mentions: those that are at least this certain, and every other mention of `people`."""
    unsure = set[int]()
    for mention in mentions_in(words, known):
        certainties = [word.finding.certainty for word in mention.words if word.finding]
        if mention.slot != KNOWN and max(certainties, default=math.inf) < least:
            unsure.update(word.unit for word in mention.words)
        elif mention.kind == NAME:
            people.identify(mention.person, address=mention.address_gap is not None)
    words = [word._replace(finding=None) if word.unit in unsure else word for word in words]
    is_key = text.piece.kind == KEY
    text.words = words if is_key else list(_one_wording(text, words, seen))
    found = mentions_in(text.words, people)
    text.mentions = [one for one in found if one.kind != TERM or not is_key or one.slot == KNOWN]


def _words(text: Text) -> list[Word]:
    return words_in(text.passage.units, text.reading.findings, text.reading.tags, text.fixed)


def read(texts: Sequence[Text], known: People, tagger: Tagger) -> None:
    """Set each text's `reading`. A text is read again only if its placeholders have changed."""
    last: dict[Text, tuple[str, list[int]]] = {}
    # With known names, the first pass only decides where one of their words means that person.
    for least in (KNOWN_ONLY, KNOWN_ONLY, SURE, ALL)[not known.all :]:
        masks = {}
        for text in texts:
            _group(text, _words(text), least, known, known.copy(), {})
            if text.is_read and ((mask := masked(text)).text, mask.starts) != last.get(text):
                masks[text], last[text] = mask, (mask.text, mask.starts)
        passages = list(map(_cut, masks.values()))
        for text, passage, said in zip(masks, passages, tagger.tag(passages) if masks else (), strict=True):
            _absorb(text, masks[text], passage, said)
    # Restoring and a target need the classes of a known name, which no pass has seen.
    unseen = [(text, one) for text in texts for one in text.mentions if not one.finding]
    names = [Passage.of(mention.text) for _, mention in unseen]
    for (text, mention), said in zip(unseen, tagger.tag(names) if names else (), strict=True):
        if finding := next((one for one in said.findings.values() if one.slot == NAME), None):
            text.reading.alone[mention.first.unit] = finding


def _answers(text: Text, words: Sequence[Word], people: People) -> Iterator[tuple[Mention, Sequence[Word]]]:
    """Yield each whole answer to a label that asks for a group, with the words in it."""
    passage, asking = text.passage, {unit: tag.asks for unit, tag in text.reading.tags.items() if tag.asks}
    groups = {
        word.unit: next(iter(own.before), "")
        for word in words
        if (own := word.finding) and not own.after and slot(own.slot).lettered
        if not word.has_slot(NAME, KNOWN, "relative", "relatives")
    }
    if not ((asking or groups) and text.is_read) or text.piece.aside or text.piece.kind in (KEY, NOTE):
        return
    starts = [passage.places[word.unit][0] for word in words]
    attributes = {fold(passage.units[unit].text.strip()): asked for unit, asked in (groups | asking).items()}
    for answer in answers(passage, asking, groups):
        inside = words[bisect_left(starts, answer.start) : bisect_left(starts, answer.end)]
        found = [word.finding for word in inside if word.finding]
        # An age has a stand-in of its own, and so has a group that the target keeps or sets.
        if not all(word.free for word in inside) or any(one.after or one.slot == NUMBER for one in found):
            continue
        asked = next(filter(None, map(attributes.get, answer.label.split())), "")
        holds = {asked, *(attribute for one in found for attribute in one.before)}
        holds.update(NAME for word in inside if word.has_slot(NAME, KNOWN) or people.called(word.text))
        is_term = (
            found and NAME not in holds and [one.before for one in found] == [found[0].before] * len(inside)
        )
        finding = found[0] if is_term else Finding(asked, LABEL, "", {}, {})
        unit = max(0, bisect_left(passage.places, (answer.start + 1,)) - 1)
        word = Word(unit, passage.text[answer.start : answer.end], "", "", finding)
        yield Mention(LABEL, [word], finding, answer=answer, holds=frozenset(holds)), inside


def find_mentions(texts: Sequence[Text], known: People) -> None:
    """Set the `words` and `mentions` of a request's texts, which have been read."""
    people, wordings = known.copy(), Wordings()
    for text in texts:
        words = _words(text)
        answered = list(_answers(text, words, people))
        covered = {word.unit for _, inside in answered for word in inside}
        _group(text, [word for word in words if word.unit not in covered], ALL, known, people, wordings)
        named = [
            one._replace(finding=one.finding or text.reading.alone.get(one.first.unit))
            for one in text.mentions
        ]
        text.mentions = sorted(
            [*named, *(one for one, _ in answered)], key=lambda one: one.place(text.passage)
        )
