"""Finds where a reply copies a passage of the hidden text, and which edits to undo there.

A passage is a whole clause, from its subject on, or a whole line. A word of it may be corrected.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import combinations
from typing import NamedTuple

from dice_hf.text import english
from dice_hf.text.aligned import Change
from dice_hf.text.records import Edit
from dice_hf.text.restoring.clauses import CLAUSE, EDGE, LINE, QUOTATION, SENTENCE, Subject, Token, tokens
from dice_hf.text.restoring.escaping import Quoting
from dice_hf.text.restoring.pronouns import GENDER_OF
from dice_hf.text.units import capitalised

Words = Callable[[int], Token]
"""Returns a text's word by its number, counted from where a passage may begin."""
FEWEST, MOST = 4, 14
"""A clause needs `FEWEST` words to be a passage. Of a longer one, the first `MOST` show that it is copied."""
_PER_CORRECTION = 6
_SKIPS = ((1, 1), (0, 1), (1, 0), (2, 1), (1, 2), (2, 2))
_CANDIDATES = 6
_ANY_NUMBER = re.compile(r"\w\w+[^e]ed|had|did|[cw]ould|should|will|can|may|might|must")
_NEEDS_ESCAPING = re.compile(r"[\"'\\\x00-\x1f]")


class Reply(NamedTuple):
    text: str
    word: Words


class Copy(NamedTuple):
    """A passage that ends at the character `stop` of a reply, and at the place `end` of the hidden text."""

    stop: int
    end: int
    size: int
    """How many words are copied."""
    undoing: list[tuple[Change, Edit]]
    verbatim: set[int]
    """Where the copied words start that no edit wrote."""


def _keys(word: Words) -> Iterator[tuple[str, ...]]:
    """Yield the keys by which a passage is looked up: a short line, or three of its first four words."""
    head = [word(0).key]
    while len(head) < FEWEST and head[-1] != EDGE:
        if word(len(head)).level == LINE:
            yield tuple(head)
        head.append(word(len(head)).key)
    yield from combinations(head, FEWEST - 1)


class Quotations:
    """The hidden strings as one list of words, with the edits that begin in or after each word.

    A word's number in that list is its place. `people` gives the person for each word of a stand-in.
    """

    def __init__(self, pieces: Sequence[str], edits: Sequence[Edit], people: dict[str, int]) -> None:
        self.people = people
        self.words: list[Token] = []
        self.openings: list[int] = []
        """The place of the `EDGE` before each piece."""
        for piece in pieces if edits else ():
            self.openings.append(len(self.words))
            self.words += [Token(EDGE, 0, 0, LINE), *tokens(piece)]
        self.words.append(Token(EDGE, 0, 0, LINE))

        self.edits: dict[int, list[Edit]] = defaultdict(list)
        self.edited: set[int] = set()
        self.room = english.REACH
        """How many marks in a row a reply is held for. An edit may be of marks, such as an underline."""
        self.quotes: dict[Edit, str] = {}
        """For each edit whose original may need escaping, the kind of string that it stands in."""
        self._joined: set[int] = set()
        """The places before which no passage ends, since that would part a name, or "they" from its verbs."""
        bounds, starts = [*self.openings, len(self.words) - 1], [word.start for word in self.words]
        firsts: dict[int, int] = {}
        readers: dict[int, tuple[Quoting, int]] = {}
        for edit in edits:
            own = bounds[edit.piece], bounds[edit.piece + 1]
            place = bisect_right(starts, edit.start, *own) - 1
            end = bisect_left(starts, edit.start + len(edit.text), *own)
            self.edits[place].append(edit)
            self.edited.update(range(place + (edit.start >= self.words[place].end), end))
            self.room = max(self.room, edit.start + len(edit.text) - self.words[max(place, end - 1)].end + 1)
            self._joined.update(range(firsts.setdefault(edit.span, place) + 1, max(end, place + 1)))
            if _NEEDS_ESCAPING.search(edit.original):
                quoting, read = readers.get(edit.piece, (Quoting(), 0))
                quoting.read(pieces[edit.piece][read : edit.start])
                self.quotes[edit], readers[edit.piece] = quoting.state, (quoting, edit.start)

        self._starts: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._subjects: dict[int, int | None] = {}
        """For each place where a passage may begin, the person of whom the text was speaking."""
        subject = Subject()
        for place, word in enumerate(self.words):
            subject.read(word.level)
            person = people.get(word.key) if place in self.edited else None
            is_subject = person is not None or word.key in ("they", "their")
            if word.key != EDGE and word.level >= (CLAUSE if is_subject else SENTENCE):
                self._subjects[place] = subject.person
                for key in set(_keys(self._from(place))):
                    self._starts[key].append(place)
            subject.mention(person)
        self._leads = [{self.words[place + n].key for place in self._subjects} - {EDGE} for n in (0, 1)]

    def _from(self, place: int) -> Words:
        return lambda number: self.words[min(place + number, len(self.words) - 1)]

    def _says_who(self, key: str) -> bool:
        return key in GENDER_OF or key in self.people

    def find(self, reply: Reply, subject: Subject, last: int) -> Copy | None:
        """Return the passage that begins at the reply's next word, if it is clear which one that is.

        `subject` is whom the reply is speaking of, and `last` the place at which its last passage ended.
        """
        if not any(reply.word(n).key in keys for n, keys in enumerate(self._leads)):
            return None
        places: set[int] = set()
        for key in _keys(reply.word):
            # Of a phrase that the text repeats, the next few are tried: a reply mostly copies in order.
            found = self._starts.get(key, [])
            first = bisect_left(found, last)
            places.update(found[(first + n) % len(found)] for n in range(min(_CANDIDATES, len(found))))
        set_apart = reply.word(0).level >= QUOTATION
        copies = [
            copy
            for place in sorted(places, key=lambda place: (place < last, place))
            if (copy := self.follow(reply, place))
            and self._means(copy, place, subject, set_apart or 0 < last <= place <= last + 2 * MOST)
        ]
        size = max((copy.size for copy in copies), default=0)
        best = [copy for copy in copies if copy.size == size]
        # A clause that the text has twice may be about two people.
        return best[0] if len({tuple(change for change, _ in copy.undoing) for copy in best}) == 1 else None

    def _means(self, copy: Copy, place: int, subject: Subject, is_quoted: bool) -> bool:
        """Whether a passage is about the same person in the reply as in the hidden text."""
        first = copy.undoing[0][1].text.lower() if copy.undoing else ""
        if not copy.undoing or any(map(self._says_who, first.split())):
            return True
        if subject.person not in (None, self._subjects[place]):
            return False
        # In "The thieves came. They took the money", a short clause is the same by chance.
        is_clear = is_quoted or subject.distance <= 1 or copy.size >= 2 * FEWEST
        return is_clear or first not in ("they", "their")

    def follow(self, reply: Reply, start: int, continues: bool = False) -> Copy | None:
        """Compare the reply with the hidden text from the place `start` on, and return any passage.

        A reply that `continues` the passage before needs fewer words to show that it still copies.
        """
        text = self._from(start)
        pairs: dict[int, int] = {}
        """For each place whose word is copied, the number of that word in the reply."""
        corrected: dict[int, int] = {}
        """The same for each word that the reply has only corrected."""
        mine = theirs = corrections = 0
        while corrections <= 2 and 2 * len(corrected) <= len(pairs) + 2:
            one, other, same = reply.word(mine), text(theirs), len(pairs) - (text(0).key == EDGE)
            if same > 0 and corrections * _PER_CORRECTION <= same + continues * _PER_CORRECTION // 2:
                is_cut_off = continues and one.key == EDGE and not corrections
                level = (min(one.level, other.level) or is_cut_off) * (start + theirs not in self._joined)
                is_line = reply.word(0).level == one.level == LINE and min(level, text(0).level) >= (
                    LINE if same < FEWEST - 1 else SENTENCE
                )
                if is_line or (level and (continues or same >= FEWEST)):
                    return self._copy(reply, pairs, corrected, start + theirs, mine)
                # The last few words wait for the next turn, since what follows may change their meaning.
                cuts = (place for place in list(pairs)[-FEWEST:1:-1] if place not in self._joined)
                if same >= MOST and (end := next(cuts, None)):
                    return self._copy(reply, pairs, corrected, end, pairs[end])
            if one.key == other.key and not (theirs and one.key == EDGE):
                pairs[start + theirs], mine, theirs = mine, mine + 1, theirs + 1
                continue
            if not (skip := self._correction(reply.word, mine, text, theirs, 1 + continues)):
                return None
            added, dropped, alike = skip
            if not (alike or continues or same >= FEWEST - 1 or self.edited.intersection(pairs)):
                return None  # It has another subject.
            corrections += not alike
            if alike:
                pairs[start + theirs] = mine
            if alike or (added and dropped and (continues or same >= 2 * FEWEST)):
                corrected[start + theirs] = mine
            mine, theirs = mine + added, theirs + dropped
        return None

    def _correction(
        self, reply: Words, mine: int, text: Words, theirs: int, most: int
    ) -> tuple[int, int, bool] | None:
        """Return how many words each must skip to agree again, and whether those are spelled alike.

        Of words that are not alike, `most` may be skipped.
        """
        found = []
        for added, dropped in _SKIPS:
            new = [reply(mine + n).key for n in range(added)]
            old = [text(theirs + n).key for n in range(dropped)]
            if EDGE in new + old or set(new) & set(old) or any(map(self._says_who, new + old)):
                continue
            alike = SequenceMatcher(None, "".join(new), "".join(old)).ratio() >= 0.7
            if alike or max(added, dropped) <= most:
                one, other = reply(mine + added), text(theirs + dropped)
                if one.key == other.key or (added and dropped and min(one.level, other.level) >= SENTENCE):
                    found.append((added, dropped, alike))
        return max(found, key=lambda skip: skip[2], default=None)

    def _copy(
        self, reply: Reply, pairs: dict[int, int], corrected: dict[int, int], end: int, size: int
    ) -> Copy | None:
        """Collect a passage's edits. Those of a span are undone together, and none is if a "they" stays."""
        undoing: list[tuple[Change, Edit]] = []
        failed: set[int] = set()
        settled: set[tuple[int, int]] = set()
        """The verbs that the reply has changed, and that fit "he" and "she" all the same."""
        for place in range(min(pairs), end):
            for edit in self.edits.get(place, ()):
                # An adjective goes back before its own noun, even where that was corrected.
                number = (
                    pairs.get(place) if place not in corrected else None if edit.text else corrected[place]
                )
                offset = edit.start - self.words[place].start
                change = number is not None and _undone(edit, reply.text, reply.word(number).start + offset)
                if not change or change.end > reply.word(size).start:
                    failed |= set() if (edit.span, place) in settled else {edit.span}
                    continue
                undoing.append((change, edit))
                if edit.text.lower() == "they" and (place + 1 not in pairs or place + 1 in corrected):
                    verb = reply.word(pairs[place] + 1)
                    if singular := english.SINGULAR_VERBS.get(verb.key):
                        undoing.append((Change(verb.start, verb.end, singular), edit))
                    if singular or _ANY_NUMBER.fullmatch(verb.key):
                        settled.add((edit.span, place + 1))
        if any(edit.span in failed and edit.text.lower() == "they" for _, edit in undoing):
            return None
        pairs = {place: number for place, number in pairs.items() if place < end}
        verbatim = {reply.word(number).start for place, number in pairs.items() if place not in self.edited}
        undoing = [pair for pair in undoing if pair[1].span not in failed]
        return Copy(reply.word(size - 1).end, end, len(pairs), undoing, verbatim)


def _undone(edit: Edit, reply: str, start: int) -> Change | None:
    """Return the change that undoes an edit, if the reply has the edit's text at `start`."""
    written = reply[start : start + len(edit.text)]
    if written.split() == edit.text.split():
        return Change(start, start + len(written), edit.original)
    # A passage may gain or lose the capital that opens a sentence.
    if edit.text[1:] == edit.text[1:].lower() and written in (edit.text.lower(), capitalised(edit.text)):
        is_plain = english.is_common(edit.original.split()[0] if edit.original.strip() else "")
        original = edit.original[:1].lower() + edit.original[1:] if is_plain else edit.original
        return Change(start, start + len(written), capitalised(original, written[0].isupper()))
    return None
