"""Turns requests into what a decoder may see of them: view, find, read the purpose, link and edit."""

import re
from bisect import bisect_left
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

from dice_hf.text import messages, scripts
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.finding.mentions import NAME
from dice_hf.text.finding.names import UnspacedNames
from dice_hf.text.finding.passes import KNOWN_TERM, Reading, Request, Text, find_mentions, read
from dice_hf.text.finding.protecting import Phrases, Protected, Protection
from dice_hf.text.finding.purposes import keep_what_is_needed
from dice_hf.text.hidden import Hidden
from dice_hf.text.limits import check_size
from dice_hf.text.memory import Memory
from dice_hf.text.people import People
from dice_hf.text.replacing.editing import edit
from dice_hf.text.replacing.linking import link
from dice_hf.text.shapes import NOTE, PROSE, Piece
from dice_hf.text.tagging import Tagger
from dice_hf.text.units import LETTERS, Passage
from dice_hf.text.viewing.cleaning import readable

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_WORD_OR_NUMBER = re.compile(rf"{LETTERS.pattern}|\d+")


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
    """Hide each source: a string, or a list of chat messages or of `Piece`s. Each may have a memory."""
    requests = linked_mentions(sources, options, tagger, memories)
    return [edit(source, request) for source, request in zip(sources, requests, strict=True)]


def linked_mentions(
    sources: Sequence[Any], options: Options, tagger: Tagger, memories: Sequence[Memory | None] = ()
) -> list[Request]:
    """Return a request for each source, in which every mention that is to be hidden has its stand-in."""
    known = People(tagger.is_ordinary, options.hide)
    purpose = "other" if options.purpose == "auto" else options.purpose
    requests = [Request(texts, known, purpose) for texts in _views(sources, options, tagger.is_ordinary)]
    memory_of = {text: memory for one, memory in zip_longest(requests, memories) for text in one.texts}
    unread = {text: memory for text, memory in memory_of.items() if not (memory and memory.recall(text))}
    read(list(unread), known, tagger)
    for request in requests:
        find_mentions(request.texts, known)
        _check_language(request.texts, options, unread)
    for text, memory in unread.items():
        if memory:
            memory.keep(text)
    if options.topics != "hide":
        keep_what_is_needed(requests, options.purpose, tagger, memory_of)
    for request in requests:
        request.people = link(request.texts, known, options.phrases)
    return requests


def _views(
    sources: Sequence[Any], options: Options, is_ordinary: Callable[[str], bool]
) -> Iterator[list[Text]]:
    unspaced = UnspacedNames([*options.hide, *options.hide_terms])
    terms = Phrases(options.hide_terms, _WORD_OR_NUMBER)

    def viewed(piece: Piece) -> Text:
        view = readable(piece.text, is_ordinary)
        passage = Passage.of(view.text, list(unspaced.cuts(view.text)))
        if not options.reads(piece.role):
            return Text(piece, view, passage, set(range(len(passage.units))), Reading({}))
        lead = set(range(bisect_left(passage.places, (piece.lead,))))
        found = {unit: KNOWN_TERM for unit in terms.units(passage.units) if unit not in lead}
        fixed = options.protection.fixed(*passage) - found.keys() | lead
        return Text(piece, view, passage, fixed, Reading(found))

    rows = [messages.pieces(source) for source in sources]
    for row in rows:
        check_size(piece.text for piece in row)
    return (list(map(viewed, row)) for row in rows)


def _check_language(request: Sequence[Text], options: Options, unread: Container[Text]) -> None:
    prose = [(n, text) for n, text in enumerate(request) if text.piece.kind in (PROSE, NOTE) and text.is_read]
    for number, text in prose:
        if text not in unread and len(prose) > 1:  # A text that stands alone is judged more strictly.
            continue
        # A foreign word may have been taken for a name, so only the names that the user listed are left out.
        names = (word for mention in text.mentions if mention.kind == NAME for word in mention.words)
        left_out = text.fixed | {one.unit for one in names if not one.finding}
        places = (text.passage.places[unit] for unit in left_out if text.passage.units[unit].is_word)
        rest = Aligned(text.view.text, (Change(*place, " ") for place in places))
        scripts.check_readable(rest.text, options.allow_unreadable, len(prose) == 1, number)
