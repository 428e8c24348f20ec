"""Writes the original words back into a reply, whole or as it streams.

The reply is read word by word, and three things can happen at a word:

1. It begins a passage that is copied from the hidden text. Every edit in it is undone (`quotations`).
2. It begins a stand-in, such as "Alex Parker" or "Group A", which gets its original back (`spellings`).
3. It is a "he" or "she" that the model guessed wrongly, and is corrected (`pronouns`).
"""

import re
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

from dice_hf.text import english
from dice_hf.text.aligned import Aligned, Change
from dice_hf.text.english import REACH
from dice_hf.text.limits import check_size
from dice_hf.text.people import Person
from dice_hf.text.records import Edit, HiddenTerm, Span
from dice_hf.text.restoring import clauses
from dice_hf.text.restoring.clauses import EDGE, LINE, SubjectTracker, Token, boundary_level
from dice_hf.text.restoring.escaping import QuoteTracker
from dice_hf.text.restoring.pronouns import PromptPeople, PronounCorrector
from dice_hf.text.restoring.quotations import QuotationFinder, ReplyAhead
from dice_hf.text.restoring.spellings import StandInSpellings
from dice_hf.text.units import is_cased
from dice_hf.text.viewing.cleaning import cleaned

_UNFINISHED_ESCAPE = re.compile(r"(?:\\(?:u[0-9a-fA-F]{0,3})?|%[0-9A-F]?)\Z")
_LONGEST_ESCAPE = 6
_LONGEST_SPELLING = 5
"""How many words a stream waits for at a stand-in. It is enough for a whole name with two titles."""


class PromptIndex:
    """The tables that are built once from the fields of a `Hidden`, and that all its restorers share."""

    def __init__(
        self,
        pieces: Sequence[str],
        asides: int,
        edits: Sequence[Edit],
        people: Sequence[Person],
        terms: Sequence[HiddenTerm],
        kept: Sequence[Span],
    ) -> None:
        self.has_edits = bool(edits)
        self.person_of = {
            name.lower(): index
            for index, person in enumerate(people)
            for name in (person.given_stand_in, person.family_stand_in)
            if name
        }
        """The index of the person for each word of a stand-in, in lower case."""
        self.quotations = QuotationFinder(pieces, edits, self.person_of)
        self.spellings = StandInSpellings(people, terms, _without_edits(pieces, edits))
        self.people = PromptPeople(pieces[: len(pieces) - asides], people, terms, kept, self.person_of)


def _without_edits(pieces: Sequence[str], edits: Sequence[Edit]) -> str:
    """Join the hidden strings, with a space in place of whatever an edit wrote."""
    piece_starts = list(accumulate((len(piece) + 1 for piece in pieces), initial=0))
    starts = (piece_starts[edit.piece] + edit.start for edit in edits)
    gaps = (Change(start, start + len(edit.text), " ") for start, edit in zip(starts, edits, strict=True))
    return Aligned("\n".join(pieces), gaps).text


class _NeedMoreText(Exception):
    """The next word cannot be restored until more of the reply has arrived."""


class Restorer:
    """Restores one reply as it streams. Get one from `Hidden.restorer`.

    Pass each piece of the reply to `feed`, and then call `finish`. Each returns the text that has become
    certain. A few words are held back at a stand-in, and at most a clause while the reply copies the prompt.

    Example:
        >>> restorer = hidden.restorer()
        >>> for piece in stream:
        ...     print(restorer.feed(piece), end="")
        >>> print(restorer.finish())
    """

    def __init__(self, prompt: PromptIndex, after: str = "", piece: int = 0) -> None:
        """`after` is hidden text that the reply continues. Without it, the reply may copy hidden `piece`."""
        self._prompt, self._quotations = prompt, prompt.quotations
        self._pronouns = PronounCorrector(prompt.people, continues_prompt=bool(after))
        self._subject = SubjectTracker()
        self._quotes = QuoteTracker()
        self._quotes.read(after)

        # The reply so far. Every offset below is into `_text`, of which `_done` characters are restored.
        self._text = ""
        self._done = 0
        self._unfinished_escape = ""
        self._is_complete = False
        self._words_ahead: list[Token] = []

        # What comes before `_done`, as the model wrote it.
        self._recent = after[-REACH:]
        last = [Token(EDGE, 0, 0, LINE), *clauses.tokens(self._recent)][-1]
        self._last_word, self._gap = last.key, self._recent[last.end :]
        # If the prompt ends in a hidden "she", the model goes on from "they", and its verb must change.
        self._follows_hidden_they = last.key == "they" and self._quotations.has_piece_ending_in_they()

        # The passage that is being copied.
        self._is_at_start = not after and piece < len(self._quotations.piece_starts)
        self._next_word = self._quotations.piece_starts[piece] if self._is_at_start else None
        """The word of the hidden text at which the reply would go on copying, if it is copying."""
        self._last_passage_end = 0
        self._copied_until = 0
        self._undoings: deque[tuple[Change, Edit]] = deque()
        self._unedited: set[int] = set()

    @property
    def held(self) -> str:
        """The end of the reply so far, for which nothing has been returned yet."""
        return self._text[self._done :] + self._unfinished_escape

    def feed(self, text: str) -> str:
        """Take the next piece of the reply.

        Args:
            text: Any piece of the reply. It may end in the middle of a word.

        Returns:
            As much restored text as is certain, which may be none.
        """
        check_size([text], "The reply")
        if not self._prompt.has_edits:
            return text
        text = self._text + self._unfinished_escape + text
        escape = _UNFINISHED_ESCAPE.search(text, max(len(self._text), len(text) - _LONGEST_ESCAPE))
        cut = escape.start() if escape else len(text)
        self._text, self._unfinished_escape = text[:cut], text[cut:]
        return self._advance(is_complete=False)

    def finish(self) -> str:
        """End the reply. Anything that is fed afterwards starts a new word.

        Returns:
            The restored text that was held back.
        """
        self._text += self._unfinished_escape
        self._unfinished_escape = ""
        rest = self._advance(is_complete=True)
        self._recent = ""
        return rest

    def whole(self, text: str) -> str:
        """Restore a reply that has arrived whole."""
        return self.feed(text) + self.finish()

    def _advance(self, is_complete: bool) -> str:
        """Restore as much of `_text` as is certain."""
        self._is_complete = is_complete
        written = []
        with suppress(_NeedMoreText):
            if self._is_at_start:  # An edit may come before the first word, so the comparison starts there.
                self._words_ahead = [Token(EDGE, 0, 0, LINE)]
                self._find_passage()
                self._is_at_start = False
            while self._done < len(self._text) or self._undoings:
                written.append(self._step())
        if self._copied_until <= self._done and not self._undoings:  # No offset into the old text is left.
            self._text, self._done, self._copied_until = self._text[self._done :], 0, 0
            self._unedited.clear()
        return "".join(written)

    def _step(self) -> str:
        """Return the next thing to write: an edit's original, the punctuation up to a word, or a word."""
        next_edit = self._undoings[0][0].start if self._undoings else len(self._text)
        if self._undoings and next_edit <= self._done:
            change, edit = self._undoings.popleft()
            is_passed = next_edit < self._done  # A stand-in that was restored has covered it.
            return "" if is_passed else self._consume(change.end, self._escaped_original(change, edit))
        word = next(clauses.words(self._text, self._done), None)
        if not word or word.start() > self._done:
            return self._consume(min(next_edit, word.start()) if word else next_edit)
        self._words_ahead = []
        if self._done >= self._copied_until and self._find_passage():
            return ""
        if self._done in self._unedited or next_edit < word.end():
            return self._consume(min(next_edit, word.end()))
        return self._consume(*self._restore_word(self._word_ahead(0)))

    def _consume(self, end: int, restored: str | None = None) -> str:
        """Move on to `end`, and return `restored`, or by default the reply's own text up to there."""
        text = self._text[self._done : end]
        gap_start = 0
        for word in clauses.words(text) if text != " " else ():
            key = word[0].lower()
            level = boundary_level(self._last_word, self._gap + text[gap_start : word.start()], key)
            person = None if restored is None else self._prompt.person_of.get(key)
            self._subject.read(level, person)
            self._pronouns.read(
                self._recent + text[: word.start()], word[0], level, person, restored is not None
            )
            self._last_word, self._gap, gap_start = key, "", word.end()
            self._follows_hidden_they = False
        self._quotes.read(text)
        self._gap = (self._gap + text[gap_start:])[-REACH:]
        self._recent = (self._recent + text)[-REACH:]
        self._done = end
        return text if restored is None else restored

    def _word_ahead(self, index: int) -> Token:
        """Return a word of the reply, counted from the next one. It is the same however a stream is cut."""
        longest_gap = self._quotations.longest_gap
        while len(self._words_ahead) <= index:
            last = (
                self._words_ahead[-1]
                if self._words_ahead
                else Token(self._last_word, self._done, self._done, 0)
            )
            word = next(clauses.words(self._text, last.end, last.end + longest_gap + REACH), None)
            gap = self._text[last.end : word.start() if word else last.end + longest_gap][:longest_gap]
            if len(gap) == longest_gap or (self._is_complete and not word):
                # A long gap counts as the end, or a reply of nothing but punctuation would be held for ever.
                end = last.end + len(gap)
                self._words_ahead.append(Token(EDGE, end, end, LINE))
            elif not word or (word.end() == len(self._text) and not self._is_complete):
                raise _NeedMoreText
            else:
                key = word[0].lower()
                level = boundary_level(last.key, gap if self._words_ahead else self._gap, key)
                self._words_ahead.append(Token(key, *word.span(), level))
        return self._words_ahead[index]

    def _find_passage(self) -> bool:
        """Look for a copied passage that begins at the next word, and queue the edits to undo in it."""
        reply = ReplyAhead(self._text, self._word_ahead)
        passage = None
        if self._next_word is not None:
            passage = self._quotations.follow(reply, self._next_word, continues=not self._is_at_start)
        if not passage and self._word_ahead(0).level and not self._is_at_start:
            passage = self._quotations.find(reply, self._subject, self._last_passage_end)
        if not passage:
            self._next_word = None
            return False
        self._next_word = self._last_passage_end = passage.end
        self._copied_until = passage.reply_end
        self._undoings += passage.undoings
        self._unedited |= passage.unedited
        return True

    def _escaped_original(self, change: Change, edit: Edit) -> str:
        """Return an edit's original exactly, unless the reply has moved it into or out of a string."""
        quotes = self._quotes.open_quotes
        if self._quotations.quotes_around.get(edit, quotes) == quotes:
            return change.text
        return self._quotes.escaped(re.sub(r"\s+", " ", cleaned(change.text).text))

    def _restore_word(self, word: Token) -> tuple[int, str | None]:
        """For a word outside any passage, return where to go on, and what to write up to there, if not it."""
        before, written = self._recent, self._text[word.start : word.end]
        if self._follows_hidden_they and not self._gap.strip(" ") and written in english.SINGULAR_VERBS:
            return word.end, english.SINGULAR_VERBS[written]
        is_wrong_pronoun = self._pronouns.is_wrong(written, word.level) and not self._quotes.in_code
        # The prompt may have ended in the middle of a word. The "n" of "\\n" begins none.
        is_rest_of_word = is_cased(before[-1:]) and before[-2:-1] not in "\\%"
        if is_rest_of_word or not (is_wrong_pronoun or word.key in self._prompt.spellings.first_words):
            return word.end, None

        text, word_ends = self._text_ahead()
        ends_reply = self._is_complete and word.start + len(text) == len(self._text)
        if stand_in := self._prompt.spellings.find(before, text, word_ends, ends_reply, self._quotes.in_code):
            return word.start + stand_in[0], self._quotes.escaped(stand_in[1])
        if is_wrong_pronoun and (pronoun := self._pronouns.corrected(before, written, text[len(written) :])):
            return word.start + pronoun[0], pronoun[1]
        return word.end, None

    def _text_ahead(self) -> tuple[str, list[int]]:
        """Return the next few words with the character after them, and the offsets at which they end."""
        start = self._word_ahead(0).start
        word_ends: list[int] = []
        for index in range(_LONGEST_SPELLING):
            word = self._word_ahead(index)
            if word.key == EDGE:
                return self._text[start : word.end], word_ends
            word_ends.append(word.end - start)
        return self._text[start : word.end + 1], word_ends
