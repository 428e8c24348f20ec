"""Hides the people and groups in texts and chats. This file runs the steps, in order.

1. View (`viewing/`): take the strings out of each request, and clean them of escapes and broken words.
2. Find (`finding/passes.py`, `finding/grouping.py`): tag the words with the detector, and join the tagged
   words into mentions. A text that is not in English is refused here (`scripts.py`).
3. Keep (`finding/purposes.py`): set aside the mentions that are topics, or that the request's purpose needs.
4. Link (`replacing/linking.py`): decide which mentions are the same person or term, and give each a stand-in.
5. Edit (`replacing/editing.py`): write the stand-ins, mend the grammar, and record it all in a `Hidden`.

`Hidden.restore` then puts the original words back into a reply, with the code in `restoring/`.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from dice_hf.text import english, messages, scripts
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.finding.grouping import find_mentions
from dice_hf.text.finding.names import UnspacedNames
from dice_hf.text.finding.passes import tag_texts
from dice_hf.text.finding.protecting import PhraseFinder, Protected, Protection
from dice_hf.text.finding.purposes import keep_what_is_needed
from dice_hf.text.finding.working import WorkingRequest, WorkingText
from dice_hf.text.hidden import Hidden
from dice_hf.text.limits import check_size
from dice_hf.text.messages import Source
from dice_hf.text.people import People
from dice_hf.text.records import NAME
from dice_hf.text.replacing.editing import edit
from dice_hf.text.replacing.linking import link
from dice_hf.text.shapes import NOTE, PROSE, Piece
from dice_hf.text.slots import KNOWN
from dice_hf.text.tagging import Finding, Tag, Tagger
from dice_hf.text.units import LETTERS, Passage
from dice_hf.text.viewing.cleaning import cleaned

ROLES = ("system", "developer", "user", "assistant", "tool", "function")
BATCH_CHARACTERS = 500_000
"""How much of a list of texts is hidden at once. It is enough to fill a GPU, and it bounds the memory."""
_WORD_OR_NUMBER = re.compile(rf"{LETTERS.pattern}|\d+")
_LISTED_TERM = Tag(finding=Finding.by_rule("term", KNOWN, english.KNOWN_TERM))


@dataclass(frozen=True, kw_only=True)
class HideOptions:
    """The user's choices for one call. `DiceDetector.hide` describes each."""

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
        """The entries of `protect` that are words or phrases, and not patterns."""
        return [item for item in self.protect if isinstance(item, str)]

    @cached_property
    def protection(self) -> Protection:
        return Protection(self.protect)

    def reads(self, role: str | None) -> bool:
        """Return whether the messages of a chat role are hidden. Those of an unknown role always are."""
        return self.roles is None or role not in ROLES or role in self.roles


def hide(
    sources: Sequence[Source], options: HideOptions, tagger: Tagger, names: Sequence[Sequence[str]] = ()
) -> list[Hidden]:
    """Hide each source. Every pass gives the tagger the passages of all the sources in one call.

    Args:
        sources: Strings, chats, or lists of `Piece`s. Use `batches` to split a long list.
        options: What to hide and what to keep.
        tagger: The detector.
        names: For each source, people's names to hide in that source alone, besides `options.hide`.
    """
    requests = linked_mentions(sources, options, tagger, names)
    return [edit(source, request) for source, request in zip(sources, requests, strict=True)]


def linked_mentions(
    sources: Sequence[Source], options: HideOptions, tagger: Tagger, names: Sequence[Sequence[str]] = ()
) -> list[WorkingRequest]:
    """Run every step but the last, so that each mention that is to be hidden has its stand-in."""
    requests = _view(sources, options, tagger.is_ordinary, names)
    tag_texts(requests, tagger)
    for request in requests:
        find_mentions(request)
        _check_language(request, options.allow_unreadable)
    if options.topics != "hide":
        keep_what_is_needed(requests, options.purpose, tagger)
    for request in requests:
        link(request, options.phrases)
    return requests


def batches(sources: Sequence[Source]) -> list[slice]:
    """Split the sources into runs of at most `BATCH_CHARACTERS`. A longer source is a run of its own."""
    starts, total = [0], 0
    for index, source in enumerate(sources):
        strings = [piece.text for piece in messages.pieces(source)]
        check_size(strings)  # A source that is too long is refused before any batch is read.
        size = sum(map(len, strings))
        if total and total + size > BATCH_CHARACTERS:
            starts.append(index)
            total = 0
        total += size
    return [slice(start, end) for start, end in pairwise([*starts, len(sources)])]


def _view(
    sources: Sequence[Source],
    options: HideOptions,
    is_ordinary: Callable[[str], bool],
    names: Sequence[Sequence[str]],
) -> list[WorkingRequest]:
    """Return a request for each source, whose strings are cleaned and cut into units."""
    listed_people = People(is_ordinary, options.hide)
    listed_unspaced = UnspacedNames([*options.hide, *options.hide_terms])
    terms = PhraseFinder(options.hide_terms, _WORD_OR_NUMBER)
    purpose = "other" if options.purpose == "auto" else options.purpose

    requests = []
    for index, (source, own_names) in enumerate(zip(sources, names or [()] * len(sources), strict=True)):
        pieces = messages.pieces(source)
        check_size(piece.text for piece in pieces)
        people, unspaced = listed_people, listed_unspaced
        if own_names:
            people = listed_people.with_listed(own_names)
            unspaced = UnspacedNames([*listed_unspaced.words, *own_names])
        texts = []
        for piece in pieces:
            view = cleaned(piece.text, is_ordinary)
            passage = Passage.of(view.text, list(unspaced.cuts(view.text)), source=index)
            texts.append(_working_text(piece, view, passage, options, terms))
        requests.append(WorkingRequest(texts, people, purpose))
    return requests


def _working_text(
    piece: Piece, view: Aligned, passage: Passage, options: HideOptions, terms: PhraseFinder
) -> WorkingText:
    """Mark the units that the options decide: those that are protected, and those in `hide_terms`."""
    if not options.reads(piece.role):
        return WorkingText(piece, view, passage, protected=set(range(len(passage.units))))
    field_name = set(range(bisect_left(passage.places, (piece.lead,))))
    tags = {unit: _LISTED_TERM for unit in terms.units(passage.units) if unit not in field_name}
    protected = options.protection.protected_units(passage) - tags.keys()
    return WorkingText(piece, view, passage, protected | field_name, tags)


def _check_language(request: WorkingRequest, allow_unreadable: bool) -> None:
    """Refuse the request, or warn, if any of its prose is not in English."""
    prose = [
        (index, text)
        for index, text in enumerate(request.texts)
        if text.piece.kind in (PROSE, NOTE) and text.needs_tagging
    ]
    for index, text in prose:
        # A foreign word may have been taken for a name, so only the names that the user listed are left out.
        name_words = (word for mention in text.mentions if mention.kind == NAME for word in mention.words)
        left_out = text.protected | {word.unit for word in name_words if not word.finding}
        places = (text.passage.places[unit] for unit in left_out if text.passage.units[unit].is_word)
        rest = Aligned(text.view.text, (Change(start, end, " ") for start, end in places))
        scripts.check_readable(rest.text, allow_unreadable, alone=len(prose) == 1, piece=index)
