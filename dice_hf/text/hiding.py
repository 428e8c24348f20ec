"""From requests to what a decoder may see of them: view, find, link and edit."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

from dice_hf.text import messages, scripts
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.editing import edit
from dice_hf.text.finding import KNOWN_TERM, Text, find_mentions
from dice_hf.text.hidden import Hidden
from dice_hf.text.limits import check_size
from dice_hf.text.linking import Linker
from dice_hf.text.memory import Memory, Reading
from dice_hf.text.mentions import NAME, TERM, TITLE, Mention
from dice_hf.text.names import UnspacedNames
from dice_hf.text.people import People
from dice_hf.text.protecting import Phrases, Protected, Protection
from dice_hf.text.shapes import NOTE, PROSE, Piece
from dice_hf.text.tagging import Tagger
from dice_hf.text.topics import keep_topics
from dice_hf.text.units import LETTERS, Passage
from dice_hf.text.view import readable

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_WORD_OR_NUMBER = re.compile(rf"{LETTERS.pattern}|\d+")
_CHOICES = re.compile(r"[\"']enum[\"']: ?\[[^\[\]]*\]")


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the user decides about one call. `DiceDetector.hide` describes each."""

    protect: tuple[Protected, ...] = ()
    hide: tuple[str, ...] = ()
    hide_terms: tuple[str, ...] = ()
    name_threshold: float | None = None
    roles: tuple[str, ...] | None = None
    topics: str | None = None
    purpose: str = "auto"
    allow_unreadable: bool = False

    @property
    def phrases(self) -> list[str]:
        return [item for item in self.protect if isinstance(item, str)]

    @cached_property
    def protection(self) -> Protection:
        return Protection(self.protect)

    def reads(self, role: str | None) -> bool:
        """Text whose role is not known is always read."""
        return self.roles is None or role not in ROLES or role in self.roles


def hide(
    sources: Sequence[Any], options: Options, tagger: Tagger, memories: Sequence[Memory | None] = ()
) -> list[Hidden]:
    """Each source is a string, or a list of chat messages or of `Piece`s, and may have a memory."""
    requests = linked_mentions(sources, options, tagger, memories)
    return [edit(source, *request) for source, request in zip(sources, requests, strict=True)]


def linked_mentions(
    sources: Sequence[Any], options: Options, tagger: Tagger, memories: Sequence[Memory | None] = ()
) -> list[tuple[list[Text], People]]:
    """For each source: its texts, whose mentions have their stand-ins, and its people."""
    known = People(tagger.is_ordinary, options.hide)
    requests = list(_views(sources, options, tagger.is_ordinary))
    keys = [_recall(*pair) for pair in zip_longest(requests, memories)]
    find_mentions(requests, known, tagger)
    for request, own in zip(requests, keys, strict=True):
        _check_language(request, options)
        for text, key in zip(request, own, strict=False):
            if text.memory and not text.recalled:
                text.memory.keep_reading(key, Reading(text.words, text.mentions, text.passes))
        if options.topics != "hide":
            keep_topics(request, known)
    return [(request, _link(request, known, options)) for request in requests]


def _recall(request: Sequence[Text], memory: Memory | None) -> list[bytes]:
    """Fill in the request's first texts, as far as they have been read before. Returns each text's key."""
    if memory is None:
        return []
    keys, recalling = memory.keys(text.piece for text in request), True
    for text, key in zip(request, keys, strict=True):
        reading = memory.reading(key, text.passage) if recalling else None
        text.memory, text.recalled = memory, (recalling := reading is not None)
        if reading:
            text.words, text.mentions, text.passes = reading
    return keys


def _views(
    sources: Sequence[Any], options: Options, is_ordinary: Callable[[str], bool]
) -> Iterator[list[Text]]:
    unspaced = UnspacedNames([*options.hide, *options.hide_terms])
    terms = Phrases(options.hide_terms, _WORD_OR_NUMBER)

    def viewed(piece: Piece) -> Text:
        view = readable(piece.text, is_ordinary)
        passage = Passage.of(view.text, list(unspaced.cuts(view.text)))
        if not options.reads(piece.role):
            return Text(piece, view, passage, set(range(len(passage.units))), {})
        found = dict.fromkeys(terms.units(passage.units), KNOWN_TERM)
        lead = set(range(bisect_left(passage.places, (piece.lead,))))
        fixed = options.protection.fixed(*passage) - found.keys() | lead
        return Text(piece, view, passage, fixed, {n: one for n, one in found.items() if n not in lead})

    rows = [messages.pieces(source) for source in sources]
    for row in rows:
        check_size(piece.text for piece in row)
    return (list(map(viewed, row)) for row in rows)


def _check_language(request: Sequence[Text], options: Options) -> None:
    prose = [(n, text) for n, text in enumerate(request) if text.piece.kind in (PROSE, NOTE) and text.is_read]
    for number, text in prose:
        if text.recalled and len(prose) > 1:  # A text that stands alone is judged more strictly.
            continue
        # In another script the detector takes any word for a name, so there only known ones are left out.
        names = (word for mention in text.mentions if mention.kind == NAME for word in mention.words)
        left_out = text.fixed | {one.unit for one in names if scripts.is_latin(one.text) or not one.finding}
        places = (text.passage.places[unit] for unit in left_out if text.passage.units[unit].is_word)
        rest = Aligned(text.view.text, (Change(*place, " ") for place in places))
        scripts.check_readable(rest.text, options.allow_unreadable, len(prose) == 1, number)


def _choices(text: Text) -> Iterator[list[Mention]]:
    """The mentions in each `enum` of a schema."""
    rest = [mention for mention in reversed(text.mentions) if mention.kind != TITLE and not mention.title]
    for match in _CHOICES.finditer(text.passage.text):
        before = []
        while rest and rest[-1].place(text.passage)[0] < match.end():
            before.append(rest.pop())
        yield [mention for mention in before if mention.place(text.passage)[0] > match.start()]


def _link(request: Sequence[Text], known: People, options: Options) -> People:
    kept = (text.passage.units[unit].text for text in request for unit in text.fixed)
    linker = Linker(known.copy(), [*options.phrases, *kept])
    # A tool's choices come before the prompt. Lettered there, or left in their order, they would tell which
    # group the prompt's own is.
    choices = [list(_choices(text)) for text in request]
    for text, lists in zip(request, choices, strict=True):
        later = {mention.first.unit for mentions in lists for mention in mentions}
        plain = [
            one._replace(stand_in=one.finding.wording)
            for one in text.mentions
            if text.piece.kind == NOTE and one.kind == TERM and one.finding and one.first.unit not in later
        ]
        later.update(one.first.unit for one in plain)
        text.mentions = linker.link_message(text.words, text.mentions, later) + plain
    for text, lists in zip(request, choices, strict=True):
        for mentions in lists:
            linked = [linker.link(mention, is_value=True) for mention in mentions]
            stand_ins = sorted(mention.stand_in for mention in linked)
            text.mentions += [one._replace(shown=shown) for one, shown in zip(linked, stand_ins, strict=True)]
        text.mentions.sort(key=lambda mention: mention.first.unit)
    return linker.people
