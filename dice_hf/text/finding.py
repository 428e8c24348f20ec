"""Finds the mentions of a request, in passes.

Each pass reads the text with a placeholder for everything that has been found, so what else is hidden cannot
depend on who is named. Known names have theirs from the start.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise

from dice_hf.text import english, stand_ins
from dice_hf.text.aligned import Aligned
from dice_hf.text.memory import Memory, Pass
from dice_hf.text.mentions import NAME, TERM, Mention, mentions_in
from dice_hf.text.people import SUFFIX, People
from dice_hf.text.shapes import CHOICE, IDENTIFIER, KEY, Piece
from dice_hf.text.slots import KNOWN, NOUN_SLOTS, slot
from dice_hf.text.tagging import Tagger, Tags
from dice_hf.text.units import Finding, Passage, Word, cased_like, fold, words_in
from dice_hf.text.wording import reworded

SURE = 0.9
"""A mention that is less certain than this is judged again, beside the placeholders of those that are."""
KNOWN_TERM = Finding("term", KNOWN, english.KNOWN_TERM, {}, {})
_CASES = {"him": "them", "his": "their"}
_GIVEN, _FAMILY = stand_ins.name(stand_ins.GIVEN, 0), stand_ins.name(stand_ins.FAMILY, 0)
_ONE_WORD = re.compile(r"[a-z]+\W*")
Wordings = dict[tuple[str, str], Finding]


@dataclass(eq=False)
class Text:
    """One string of a request, with what has been found in it. Units are those of its readable view."""

    piece: Piece
    view: Aligned
    passage: Passage
    fixed: set[int]
    """The units that are protected."""
    findings: dict[int, Finding]
    """At first, those of the known terms."""
    doubts: set[int] = field(default_factory=set)
    topics: set[tuple[int, int]] = field(default_factory=set)
    """The first and last unit of each mention that reads as a topic."""
    words: list[Word] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    last_read: tuple[str, list[int]] | None = None
    """The text of the latest pass, and where its placeholders were."""
    passes: list[Pass] = field(default_factory=list)
    memory: Memory | None = None
    recalled: bool = False
    """Whether its words, mentions and passes come from the memory, so that it is not read."""

    @property
    def is_read(self) -> bool:
        # A key such as "max" or "ruby" has no context, and goes only as a name that is known.
        is_identifier = self.piece.kind == KEY and IDENTIFIER.fullmatch(self.piece.text)
        return len(self.fixed) < len(self.passage.units) and not is_identifier


def _placeholder(mention: Mention, lower: bool) -> str:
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
        name = _FAMILY if mention.title else _GIVEN
    return cased_like(text, name)


def _masked(text: Text) -> Aligned:
    passage = text.passage
    hidden = {word.unit for mention in text.mentions for word in mention.words}
    lower = all(word.text.islower() for word in text.words if word.unit not in hidden)
    placeholders = [one.replacement(passage, _placeholder(one, lower)) for one in text.mentions]
    return reworded(passage.text, placeholders)


def _cut(masked: Aligned) -> Passage:
    """A placeholder is a word of its own, even within a script that has no spaces."""
    text, pairs = masked.text, zip(masked.starts, masked.changes, strict=True)
    edges = sorted({edge for start, change in pairs for edge in (start, start + len(change.text))})
    return Passage.of(text, [n for n in edges if 0 < n < len(text) and text[n - 1 : n + 1].isalpha()])


def _counts(finding: Finding, piece: Piece) -> bool:
    """Of a key, only a name does. A choice such as "max" is an identifier, and goes only as a known name."""
    if piece.kind == CHOICE and finding.slot == NAME:
        return not _ONE_WORD.fullmatch(piece.text, piece.lead)
    return piece.kind != KEY or finding.slot == NAME


def _absorb(text: Text, masked: Aligned, passage: Passage, tags: Tags) -> None:
    """Take what a pass says: of a placeholder, whether it is a topic; of any other word, all."""
    settled = {word.unit: word for mention in text.mentions for word in mention.words}
    text.findings = {unit: word.finding for unit, word in settled.items() if word.finding}
    text.doubts &= settled.keys()
    text.topics, text.last_read = set(), (masked.text, masked.starts)
    starting = {start: unit for unit, (start, end) in enumerate(text.passage.places) if start < end}
    placeholders: dict[int, list[int]] = {}
    for number, (start, end) in enumerate(passage.places):
        if change := masked.change_at(start):
            if passage.units[number].is_word and starting.get(change.start) in settled:
                placeholders.setdefault(change.cause, []).append(number)
        elif number in tags.doubts:
            unit, finding = starting.get(masked.back(start, end)[0]), tags.findings.get(number)
            if unit is not None and unit not in text.fixed and unit not in settled:
                text.doubts.add(unit)
                if finding and _counts(finding, text.piece):
                    text.findings[unit] = finding
    for number, units in placeholders.items():
        read, end = [tags.findings[n] for n in units if n in tags.findings], passage.places[units[-1]][1]
        _judge(text, text.mentions[number], read, masked.text[end : end + english.REACH])


def _judge(text: Text, mention: Mention, read: Sequence[Finding], after: str) -> None:
    """Note what was `read` in a mention's placeholder."""
    if sum(finding.topic for finding in read) > len(read) / 2:
        text.topics.add((mention.first.unit, mention.last.unit))
    # "Him" and "his" show their case and "her" does not, so all three get the one that "her" is read in.
    if mention.slot in _CASES and (own := mention.finding) and not own.after:
        case = "his" if english.is_possessive_her(after, any(one.slot == "him" for one in read)) else "him"
        text.findings[mention.first.unit] = own._replace(role=case, slot=case, wording=_CASES[case])


def _is_worded(word: Word) -> bool:
    return word.finding is not None and slot(word.finding.slot).lettered and not word.has_slot(NAME, KNOWN)


def _wording_key(word: Word) -> tuple[str, str]:
    return fold(word.text), word.finding.slot if word.finding and not word.has_slot(*NOUN_SLOTS) else ""


def _note_wordings(terms: Sequence[Word], seen: Wordings) -> None:
    for word in terms:
        assert word.finding
        seen.setdefault(_wording_key(word), word.finding)


def _one_wording(words: list[Word], seen: Wordings) -> Iterator[Word]:
    """A word keeps the wording that it got first. A noun that moves once also moves where it is in doubt."""
    for word in words:
        again = word.finding or (word.free and (word.doubtful or word.after.startswith(":")))
        yield word._replace(finding=seen[key]) if again and (key := _wording_key(word)) in seen else word


def _with_whole_names(words: list[Word]) -> list[Word]:
    """A word in doubt right before a name of one word is its first. So is a faith: "Christian Bell"."""
    found = [*(word.has_slot(NAME) for word in words), False, False]
    for index, (word, name) in enumerate(pairwise(words)):
        lone = found[index + 1] and not found[index + 2] and name.before == " " and name.text.istitle()
        if lone and word.doubtful and word.text.istitle() and (not word.finding or word.has_slot("faith")):
            words[index] = (
                word if english.is_function_word(word.text) else word._replace(finding=name.finding)
            )
    return words


def _earlier(request: Sequence[Text], known: People) -> Iterator[tuple[People, Wordings]]:
    """For each pass: the people and wordings of the recalled texts, with which a request starts."""
    rows = [text.passes for text in request if text.recalled]
    before = None
    for number in count():
        # Most passes repeat the one before.
        if (passes := [row[number] for row in rows]) != before:
            before, people, wordings = passes, known.copy(), Wordings()
            for one in passes:
                for person, in_an_address in one.people:
                    people.identify(person, address=in_an_address)
                _note_wordings(one.terms, wordings)
        yield people.copy(), wordings.copy()


def _group(request: Sequence[Text], known: People, least: float, people: People, wordings: Wordings) -> None:
    """Set each text's mentions: those at least this certain, and every other mention of their names."""
    for text in request:
        words = _with_whole_names(words_in(text.passage.units, text.findings, text.fixed, doubts=text.doubts))
        names, unsure = [], set[int]()
        for mention in mentions_in(words, known):
            certainties = [word.finding.certainty for word in mention.words if word.finding]
            if mention.slot != KNOWN and max(certainties, default=math.inf) < least:
                unsure.update(word.unit for word in mention.words)
            elif mention.kind == NAME:
                names.append(mention)
                people.identify(mention.person, address=mention.address_gap is not None)
        words = [word._replace(finding=None) if word.unit in unsure else word for word in words]
        is_key = text.piece.kind == KEY
        terms = [] if is_key else list(filter(_is_worded, words))
        text.passes.append(Pass(names, terms))
        _note_wordings(terms, wordings)
        text.words = words if is_key else list(_one_wording(words, wordings))
        text.mentions = [
            mention._replace(topic=(mention.first.unit, mention.last.unit) in text.topics)
            for mention in mentions_in(text.words, people)
            if mention.kind != TERM or not is_key or mention.slot == KNOWN
        ]


def _tags(texts: Sequence[Text], passages: Sequence[Passage], tagger: Tagger) -> Iterator[Tags]:
    pairs = list(zip(texts, passages, strict=True))
    kept = [text.memory.tags(passage) if text.memory else None for text, passage in pairs]
    fresh = iter(tagger.tag([passage for passage, tags in zip(passages, kept, strict=True) if not tags]))
    for (text, passage), known in zip(pairs, kept, strict=True):
        tags = Tags(*known, {}) if known else next(fresh)
        if text.memory and not known:
            text.memory.keep_tags(passage, *tags[:2])
        yield tags


def _classify_known(texts: Sequence[Text], tagger: Tagger) -> None:
    """Read each known name on its own, for the classes that restoring and a target need."""
    unread = [(text, n) for text in texts for n, one in enumerate(text.mentions) if not one.finding]
    names = [Passage.of(text.mentions[n].text) for text, n in unread]
    for (text, n), tags in zip(unread, tagger.tag(names), strict=True):
        finding = next((one for one in tags.findings.values() if one.slot == NAME), None)
        text.mentions[n] = text.mentions[n]._replace(finding=finding)


def find_mentions(requests: Sequence[Sequence[Text]], known: People, tagger: Tagger) -> None:
    """Set the `words` and `mentions` of each text. A name spreads to the later texts of its request."""
    unread = [([text for text in one if not text.recalled], _earlier(one, known)) for one in requests]
    texts = [text for request, _ in unread for text in request]

    def group(least: float) -> None:
        for request, earlier in unread:
            if request:
                _group(request, known, least, *next(earlier))

    group(math.inf)
    # With known names, a first pass decides only where one of their words means that person.
    for least in (*[math.inf] * bool(known.all), SURE, 0.0, 0.0):
        masks = {text: _masked(text) for text in texts if text.is_read}
        fresh = {text: _cut(one) for text, one in masks.items() if (one.text, one.starts) != text.last_read}
        for text, tags in zip(fresh, _tags(list(fresh), list(fresh.values()), tagger), strict=True):
            _absorb(text, masks[text], fresh[text], tags)
        group(least)
    _classify_known(texts, tagger)
