"""Finds where a reply copies a passage of the hidden text, and which edits to undo there.

A word such as "they" or "parent" may be the model's own, so it is restored only inside a copied passage. A
passage is a whole clause, from its subject on, or a whole line. The reply may have corrected a word of it.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import combinations
from typing import NamedTuple

from dice_hf.text import english
from dice_hf.text.aligned import Change
from dice_hf.text.records import Edit
from dice_hf.text.restoring.clauses import (
    CLAUSE,
    EDGE,
    LINE,
    QUOTATION,
    SENTENCE,
    SubjectTracker,
    Token,
    tokens,
)
from dice_hf.text.restoring.escaping import QuoteTracker
from dice_hf.text.units import capitalised

WordAt = Callable[[int], Token]
"""Returns a word of a text by its index, counted from where a passage may begin."""

_FEWEST_WORDS = 4
"""How many words a clause needs to be a passage."""
_ENOUGH_WORDS = 14
"""How many words show that a longer clause is copied, so that a stream need not wait for its end."""
_MOST_CORRECTIONS = 2
_WORDS_PER_CORRECTION = 6
_SKIPS = ((1, 1), (0, 1), (1, 0), (2, 1), (1, 2), (2, 2))
"""The corrections that are tried, as the number of words in the reply and in the hidden text."""
_SIMILAR_SPELLING = 0.7
_MOST_REPEATS = 6
"""How many places are tried for a phrase that the hidden text repeats."""
_VERB_OF_ANY_NUMBER = re.compile(r"\w\w+[^e]ed|had|did|[cw]ould|should|will|can|may|might|must")
_NEEDS_ESCAPING = re.compile(r"[\"'\\\x00-\x1f]")


class ReplyAhead(NamedTuple):
    """The part of a reply that has not been restored yet."""

    text: str
    word: WordAt


class CopiedPassage(NamedTuple):
    reply_end: int
    """The offset in the reply at which the passage ends."""
    end: int
    """The index of the word after it in the hidden text."""
    word_count: int
    undoings: list[tuple[Change, Edit]]
    """The changes to make to the reply, each with the edit that it undoes."""
    unedited: set[int]
    """The offsets in the reply of the copied words that no edit wrote."""


@dataclass
class _Alignment:
    """Maps the indices of words in the hidden text to those of words in the reply."""

    copied: dict[int, int] = field(default_factory=dict)
    """The words that the reply has as they are, or with their spelling corrected."""
    corrected: dict[int, int] = field(default_factory=dict)
    """The words that the reply has respelled or replaced."""


class QuotationFinder:
    """Holds the hidden strings as one list of words, indexed by how each of their clauses begins.

    Args:
        pieces: The hidden strings.
        edits: The edits that made them.
        person_of: The index of the person for each word of a stand-in, in lower case.
    """

    def __init__(self, pieces: Sequence[str], edits: Sequence[Edit], person_of: dict[str, int]) -> None:
        self._person_of = person_of
        self.words: list[Token] = []
        self.piece_starts: list[int] = []
        """The index of the `EDGE` before each piece."""
        for piece in pieces if edits else ():
            self.piece_starts.append(len(self.words))
            self.words += [Token(EDGE, 0, 0, LINE), *tokens(piece)]
        self.words.append(Token(EDGE, 0, 0, LINE))

        self.edited: set[int] = set()
        """The words that an edit wrote."""
        self.longest_gap = english.REACH
        """The longest punctuation that a stream waits through. It must hold any edit, even an underline."""
        self._edits_at: dict[int, list[Edit]] = defaultdict(list)
        """The edits that begin in or after each word."""
        self._unbreakable: set[int] = set()
        """The words before which no passage may end: that would split a name, or "they" and its verb."""
        self._index_edits(edits)
        self.quotes_around = _quotes_around(pieces, edits)

        self._starts_by_key: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._subject_at: dict[int, int | None] = {}
        """For each word at which a passage may begin, the person of whom the text was speaking."""
        self._index_starts()
        self._opening_words = [
            {self.words[start + n].key for start in self._subject_at} - {EDGE} for n in (0, 1)
        ]
        """The first and the second words of all passages, which rule out most of a reply at once."""

    def _index_edits(self, edits: Sequence[Edit]) -> None:
        bounds = [*self.piece_starts, len(self.words) - 1]
        offsets = [word.start for word in self.words]
        first_word_of_span: dict[int, int] = {}
        for edit in edits:
            piece, edit_end = bounds[edit.piece : edit.piece + 2], edit.start + len(edit.text)
            first = bisect_right(offsets, edit.start, *piece) - 1
            end = bisect_left(offsets, edit_end, *piece)
            self._edits_at[first].append(edit)
            starts_after_word = edit.start >= self.words[first].end
            self.edited.update(range(first + starts_after_word, end))
            self.longest_gap = max(self.longest_gap, edit_end - self.words[max(first, end - 1)].end + 1)
            span_start = first_word_of_span.setdefault(edit.span, first)
            self._unbreakable.update(range(span_start + 1, max(end, first + 1)))

    def _index_starts(self) -> None:
        """Index where a passage may begin: at a sentence, or at a clause that opens with a hidden person."""
        subject = SubjectTracker()
        for index, word in enumerate(self.words):
            person = self._person_of.get(word.key) if index in self.edited else None
            is_subject = person is not None or word.key in ("they", "their")
            if word.key != EDGE and word.level >= (CLAUSE if is_subject else SENTENCE):
                self._subject_at[index] = subject.person
                for key in set(_lookup_keys(self._words_from(index))):
                    self._starts_by_key[key].append(index)
            subject.read(word.level, person)

    def has_piece_ending_in_they(self) -> bool:
        """Return whether any hidden string ends in a "they" that took the place of "he" or "she"."""
        last_words = (edge - 1 for edge in (*self.piece_starts[1:], len(self.words) - 1))
        return any(index in self.edited and self.words[index].key == "they" for index in last_words)

    def _words_from(self, start: int) -> WordAt:
        return lambda index: self.words[min(start + index, len(self.words) - 1)]

    def _says_who(self, key: str) -> bool:
        return key in english.GENDER_OF or key in self._person_of

    def find(self, reply: ReplyAhead, subject: SubjectTracker, last_end: int) -> CopiedPassage | None:
        """Return the passage that begins at the reply's next word, if it is clear which one that is.

        Args:
            reply: The rest of the reply.
            subject: Whom the reply is speaking of.
            last_end: Where in the hidden text the reply's previous passage ended.
        """
        if not any(reply.word(n).key in keys for n, keys in enumerate(self._opening_words)):
            return None
        starts: set[int] = set()
        for key in _lookup_keys(reply.word):
            # A reply mostly copies in order, so of a repeated phrase the next few places are tried.
            repeats = self._starts_by_key.get(key, [])
            first = bisect_left(repeats, last_end)
            starts.update(
                repeats[(first + n) % len(repeats)] for n in range(min(_MOST_REPEATS, len(repeats)))
            )

        passages = []
        for start in sorted(starts, key=lambda start: (start < last_end, start)):
            follows_last = 0 < last_end <= start <= last_end + 2 * _ENOUGH_WORDS
            is_quoted = follows_last or reply.word(0).level >= QUOTATION
            if (passage := self.follow(reply, start)) and self._is_same_person(
                passage, start, subject, is_quoted
            ):
                passages.append(passage)
        most_words = max((passage.word_count for passage in passages), default=0)
        longest = [passage for passage in passages if passage.word_count == most_words]
        # A clause that the text has twice may be about two people. Then nothing is restored.
        results = {tuple(change for change, _ in passage.undoings) for passage in longest}
        return longest[0] if len(results) == 1 else None

    def _is_same_person(
        self, passage: CopiedPassage, start: int, subject: SubjectTracker, is_quoted: bool
    ) -> bool:
        """Return whether a passage is about the same person in the reply as in the hidden text."""
        if not passage.undoings:
            return True
        first_edit = passage.undoings[0][1].text.lower()
        if any(map(self._says_who, first_edit.split())):
            return True
        if subject.person not in (None, self._subject_at[start]):
            return False
        # In "The thieves came. They took the money", a short clause is the same only by chance.
        is_clear = is_quoted or subject.sentences_ago <= 1 or passage.word_count >= 2 * _FEWEST_WORDS
        return is_clear or first_edit not in ("they", "their")

    def follow(self, reply: ReplyAhead, start: int, continues: bool = False) -> CopiedPassage | None:
        """Compare the reply word by word with the hidden text from `start` on, and return any passage.

        A reply that `continues` from the previous passage needs fewer words to show that it still copies.
        """
        text = self._words_from(start)
        alignment = _Alignment()
        copied, corrected = alignment.copied, alignment.corrected
        in_reply = in_text = corrections = 0
        while corrections <= _MOST_CORRECTIONS and 2 * len(corrected) <= len(copied) + 2:
            reply_word, text_word = reply.word(in_reply), text(in_text)
            matched = len(copied) - (text(0).key == EDGE)

            # See whether the passage can end here.
            credit = _WORDS_PER_CORRECTION // 2 if continues else 0
            if matched > 0 and corrections * _WORDS_PER_CORRECTION <= matched + credit:
                is_cut_off = continues and reply_word.key == EDGE and not corrections
                level = min(reply_word.level, text_word.level) or (CLAUSE if is_cut_off else 0)
                # A very short line must be a whole line of the hidden text too. Otherwise a sentence will do.
                needed = LINE if matched < _FEWEST_WORDS - 1 else SENTENCE
                is_line = (
                    reply.word(0).level == reply_word.level == LINE and min(level, text(0).level) >= needed
                )
                is_clause = level > 0 and (continues or matched >= _FEWEST_WORDS)
                if (is_line or is_clause) and start + in_text not in self._unbreakable:
                    return self._passage(reply, alignment, start + in_text, in_reply)
                if matched >= _ENOUGH_WORDS and (end := self._early_end(alignment)):
                    return self._passage(reply, alignment, end, copied[end])

            if reply_word.key == text_word.key and not (in_text and reply_word.key == EDGE):
                copied[start + in_text] = in_reply
                in_reply, in_text = in_reply + 1, in_text + 1
                continue

            # The words differ, which may be a correction.
            skip = self._correction(reply.word, in_reply, text, in_text, most_replaced=2 if continues else 1)
            if not skip:
                return None
            added, dropped, is_respelling = skip
            if is_respelling:
                copied[start + in_text] = corrected[start + in_text] = in_reply
            elif continues or matched >= _FEWEST_WORDS - 1 or self.edited.intersection(copied):
                corrections += 1
                if added and dropped and (continues or matched >= 2 * _FEWEST_WORDS):
                    corrected[start + in_text] = in_reply
            else:
                return None  # The clause has another subject.
            in_reply, in_text = in_reply + added, in_text + dropped
        return None

    def _early_end(self, alignment: _Alignment) -> int | None:
        """Return where to end a long passage. Its last few words wait, as what follows may change them."""
        candidates = list(alignment.copied)[2 : 1 - _FEWEST_WORDS]
        return next((index for index in reversed(candidates) if index not in self._unbreakable), None)

    def _correction(
        self, reply: WordAt, in_reply: int, text: WordAt, in_text: int, most_replaced: int
    ) -> tuple[int, int, bool] | None:
        """Find how the reply and the hidden text can agree again after they differ.

        Returns:
            How many words of the reply and of the text to skip, and whether those are one word in two
            spellings. If they are not, at most `most_replaced` are skipped. None if no skip will do.
        """
        skips = []
        for added, dropped in _SKIPS:
            new = [reply(in_reply + n).key for n in range(added)]
            old = [text(in_text + n).key for n in range(dropped)]
            if EDGE in new + old or set(new) & set(old) or any(map(self._says_who, new + old)):
                continue
            is_respelling = SequenceMatcher(None, "".join(new), "".join(old)).ratio() >= _SIMILAR_SPELLING
            if is_respelling or max(added, dropped) <= most_replaced:
                reply_word, text_word = reply(in_reply + added), text(in_text + dropped)
                both_end = added and dropped and min(reply_word.level, text_word.level) >= SENTENCE
                if reply_word.key == text_word.key or both_end:
                    skips.append((added, dropped, is_respelling))
        return max(skips, key=lambda skip: skip[2], default=None)  # The first respelling, or else the first.

    def _passage(
        self, reply: ReplyAhead, alignment: _Alignment, end: int, reply_words: int
    ) -> CopiedPassage | None:
        """Collect the edits to undo in a passage that ends at the hidden text's word `end`.

        The edits of one span are undone together or not at all. If a "they" cannot be, there is no passage.
        """
        copied, corrected = alignment.copied, alignment.corrected
        undoings: list[tuple[Change, Edit]] = []
        failed_spans: set[int] = set()
        fitting_verbs: set[tuple[int, int]] = set()  # By span and word: those that the reply has replaced.
        for index in range(min(copied), end):
            for edit in self._edits_at.get(index, ()):
                change = self._undoing(edit, index, reply, alignment)
                if not change or change.end > reply.word(reply_words).start:
                    if (edit.span, index) not in fitting_verbs:
                        failed_spans.add(edit.span)
                    continue
                undoings.append((change, edit))
                # If the reply has another verb after "they", that must agree with "he" or "she" too.
                if edit.text.lower() == "they" and (index + 1 not in copied or index + 1 in corrected):
                    verb = reply.word(copied[index] + 1)
                    if singular := english.SINGULAR_VERBS.get(verb.key):
                        undoings.append((Change(verb.start, verb.end, singular), edit))
                    if singular or _VERB_OF_ANY_NUMBER.fullmatch(verb.key):
                        fitting_verbs.add((edit.span, index + 1))
        if any(edit.span in failed_spans and edit.text.lower() == "they" for _, edit in undoings):
            return None
        indices = [index for index in copied if index < end]
        return CopiedPassage(
            reply_end=reply.word(reply_words - 1).end,
            end=end,
            word_count=len(indices),
            undoings=[(change, edit) for change, edit in undoings if edit.span not in failed_spans],
            unedited={reply.word(copied[index]).start for index in indices if index not in self.edited},
        )

    def _undoing(self, edit: Edit, index: int, reply: ReplyAhead, alignment: _Alignment) -> Change | None:
        """Return the change that undoes an edit at the hidden text's word `index`, if the reply copies it."""
        if index in alignment.corrected:
            # A dropped adjective goes back before its noun, even where the noun was corrected.
            in_reply = None if edit.text else alignment.corrected[index]
        else:
            in_reply = alignment.copied.get(index)
        if in_reply is None:
            return None
        start = reply.word(in_reply).start + edit.start - self.words[index].start
        written = reply.text[start : start + len(edit.text)]
        original = _original_for(edit, written)
        return None if original is None else Change(start, start + len(written), original)


def _original_for(edit: Edit, written: str) -> str | None:
    """Return what to write for the reply's copy of an edit, or None if `written` is no copy of it."""
    if written.split() == edit.text.split():
        return edit.original
    # A passage may gain or lose the capital that opens a sentence.
    if edit.text[1:] != edit.text[1:].lower() or written not in (edit.text.lower(), capitalised(edit.text)):
        return None
    original = edit.original
    if original.strip() and english.is_common(original.split()[0]):
        original = original[:1].lower() + original[1:]
    return capitalised(original, written[0].isupper())


def _lookup_keys(word: WordAt) -> Iterator[tuple[str, ...]]:
    """Yield the keys by which a passage is looked up: a short line, or any three of its first four words."""
    head = [word(0).key]
    while len(head) < _FEWEST_WORDS and head[-1] != EDGE:
        if word(len(head)).level == LINE:
            yield tuple(head)
        head.append(word(len(head)).key)
    yield from combinations(head, _FEWEST_WORDS - 1)


def _quotes_around(pieces: Sequence[str], edits: Sequence[Edit]) -> dict[Edit, str]:
    """Return the quotes that are open at each edit whose original may need escaping."""
    quotes = {}
    trackers: dict[int, tuple[QuoteTracker, int]] = {}
    for edit in edits:
        if _NEEDS_ESCAPING.search(edit.original):
            tracker, done = trackers.get(edit.piece, (QuoteTracker(), 0))
            tracker.read(pieces[edit.piece][done : edit.start])
            trackers[edit.piece] = tracker, edit.start
            quotes[edit] = tracker.open_quotes
    return quotes
