"""Writes the original's words back into a reply, whole or as it streams."""

import re
from collections import deque

from dice_hf.text import english
from dice_hf.text.aligned import Change
from dice_hf.text.english import REACH
from dice_hf.text.limits import check_size
from dice_hf.text.records import Edit
from dice_hf.text.restoring import clauses
from dice_hf.text.restoring.clauses import EDGE, LINE, Subject, Token
from dice_hf.text.restoring.escaping import Quoting
from dice_hf.text.restoring.pronouns import Pronouns
from dice_hf.text.restoring.quotations import Quotations, Reply
from dice_hf.text.restoring.spellings import Forms
from dice_hf.text.units import is_cased
from dice_hf.text.viewing.cleaning import cleaned

_BEGUN_ESCAPE = re.compile(r"(?:\\(?:u[0-9a-fA-F]{0,3})?|%[0-9A-F]?)\Z")
_LONGEST_ESCAPE = 6
_FORM_WORDS = 5
"""Words that are waited for at a stand-in, which are enough for a whole name with two titles."""


class _Wait(Exception):
    """More of the reply is needed to tell."""


class Restorer:
    """Restores one reply: `feed` it the pieces, then `finish`. It holds back a clause at most.

    Where the reply copies a passage of the hidden text, the edits are undone. Elsewhere only what was made
    up gets its original back, and a wrong "he" or "she" is mended.
    """

    def __init__(
        self, quoted: Quotations, forms: Forms, pronouns: Pronouns, after: str = "", piece: int = 0
    ) -> None:
        self._quoted, self._forms, self._pronouns = quoted, forms, pronouns
        self._quoting, self._subject = Quoting(), Subject()
        self._quoting.read(after)
        self._recent = after[-REACH:]
        last = [Token(EDGE, 0, 0, LINE), *clauses.tokens(self._recent)][-1]
        self._word, self._gap = last.key, self._recent[last.end :]
        self._text = self._begun = ""
        self._done, self._complete = 0, False
        self._ahead: list[Token] = []
        self._at_edge = not after and piece < len(quoted.openings)
        self._next = quoted.openings[piece] if self._at_edge else None
        """The place in the hidden text at which the reply would go on copying."""
        self._last = self._copied = 0
        """Where the last passage ended, in the hidden text and in `_text`."""
        self._undoing: deque[tuple[Change, Edit]] = deque()
        self._verbatim: set[int] = set()
        """The starts of the passage's words that need no look of their own."""
        # The decoder goes on from "they", and the user from "she".
        ends = (place - 1 for place in (*quoted.openings[1:], len(quoted.words) - 1))
        self._after_they = last.key == "they" and any(
            place in quoted.edited and quoted.words[place].key == "they" for place in ends
        )

    @property
    def held(self) -> str:
        """The end of the reply so far, for which nothing has been returned yet."""
        return self._text[self._done :] + self._begun

    def feed(self, text: str) -> str:
        """Take the next piece of the reply, and return as much restored text as is certain."""
        check_size([text], "The reply")
        if not self._quoted.edits:
            return text
        text = self._text + self._begun + text
        begun = _BEGUN_ESCAPE.search(text, max(len(self._text), len(text) - _LONGEST_ESCAPE))
        self._text, self._begun = (text[: begun.start()], begun[0]) if begun else (text, "")
        return self._advance(complete=False)

    def finish(self) -> str:
        """Return what was held back. Anything fed after it starts a new word."""
        self._text, self._begun = self._text + self._begun, ""
        rest = self._advance(complete=True)
        self._recent = ""
        return rest

    def whole(self, text: str) -> str:
        return self.feed(text) + self.finish()

    def _advance(self, complete: bool) -> str:
        self._complete = complete
        written = []
        try:
            if self._at_edge:
                self._ahead = [Token(EDGE, 0, 0, LINE)]
                self._plan()
                self._at_edge = False
            while self._done < len(self._text) or self._undoing:
                written.append(self._step())
        except _Wait:
            pass
        if self._copied <= self._done and not self._undoing:
            self._text, self._done, self._copied = self._text[self._done :], 0, 0
            self._verbatim.clear()
        return "".join(written)

    def _step(self) -> str:
        """Write the next thing: an edit that is undone, the marks up to a word, or a word."""
        edit = self._undoing[0][0].start if self._undoing else len(self._text)
        if self._undoing and edit <= self._done:
            change, undone = self._undoing.popleft()
            return self._take(change.end, self._undone(change, undone)) if edit == self._done else ""
        found = next(clauses.words(self._text, self._done), None)
        if not found or found.start() > self._done:
            return self._take(min(edit, found.start()) if found else edit)
        self._ahead = []
        if self._done >= self._copied and self._plan():
            return ""
        if self._done in self._verbatim or edit < found.end():
            return self._take(min(edit, found.end()))
        return self._take(*self._restored(self._token(0)))

    def _take(self, end: int, text: str | None = None) -> str:
        """Move on to `end`. Return the reply up to there, or `text` in its place."""
        taken, done = self._text[self._done : end], 0
        for word in clauses.words(taken) if taken != " " else ():
            key = word[0].lower()
            level = clauses.level(self._word, self._gap + taken[done : word.start()], key)
            person = None if text is None else self._quoted.people.get(key)
            self._subject.read(level)
            self._subject.mention(person)
            self._pronouns.read(self._recent + taken[: word.start()], word[0], level, person, text is None)
            self._word, self._gap, self._after_they, done = key, "", False, word.end()
        self._quoting.read(taken)
        self._gap, self._recent = (self._gap + taken[done:])[-REACH:], (self._recent + taken)[-REACH:]
        self._done = end
        return taken if text is None else text

    def _token(self, number: int) -> Token:
        """Return a word of the reply, counted from the next one. No cut of a stream changes it."""
        room = self._quoted.room
        while len(self._ahead) <= number:
            last = self._ahead[-1] if self._ahead else Token(self._word, self._done, self._done, 0)
            found = next(clauses.words(self._text, last.end, last.end + room + REACH), None)
            gap = self._text[last.end : found.start() if found else last.end + room][:room]
            if len(gap) == room or (self._complete and not found):
                # So many marks end the look ahead, or a reply of nothing else would be held without end.
                self._ahead.append(Token(EDGE, last.end + len(gap), last.end + len(gap), LINE))
            elif not found or (found.end() == len(self._text) and not self._complete):
                raise _Wait
            else:
                key, gap = found[0].lower(), gap if self._ahead else self._gap
                self._ahead.append(Token(key, *found.span(), clauses.level(last.key, gap, key)))
        return self._ahead[number]

    def _plan(self) -> bool:
        """Look for a passage that begins at the next word. If there is one, note the edits to undo in it."""
        quoted, reply = self._quoted, Reply(self._text, self._token)
        copy = None if self._next is None else quoted.follow(reply, self._next, continues=not self._at_edge)
        if not copy and self._token(0).level and not self._at_edge:
            copy = quoted.find(reply, self._subject, self._last)
        self._next = copy.end if copy else None
        if copy:
            self._undoing += copy.undoing
            self._verbatim |= copy.verbatim
            self._last, self._copied = copy.end, copy.stop
        return copy is not None

    def _undone(self, change: Change, edit: Edit) -> str:
        """Return an original exactly, unless the reply has moved it into or out of a string."""
        if self._quoted.quotes.get(edit, self._quoting.state) == self._quoting.state:
            return change.text
        return self._quoting.escaped(re.sub(r"\s+", " ", cleaned(change.text).text))

    def _restored(self, word: Token) -> tuple[int, str | None]:
        """For a word outside any passage, return where to go on, and what to write up to there."""
        before, written = self._recent, self._text[word.start : word.end]
        if self._after_they and not self._gap.strip(" ") and written in english.SINGULAR_VERBS:
            return word.end, english.SINGULAR_VERBS[written]
        is_wrong = self._pronouns.is_wrong(written, word.level) and not self._quoting.in_code
        is_rest = is_cased(before[-1:]) and before[-2:-1] not in "\\%"  # Of a word that the prompt began.
        if is_rest or not (is_wrong or word.key in self._forms.firsts):
            return word.end, None
        ahead = [self._token(0)]
        while len(ahead) < _FORM_WORDS and ahead[-1].key != EDGE:
            ahead.append(self._token(len(ahead)))
        text = self._text[word.start : ahead[-1].end + (ahead[-1].key != EDGE)]
        is_last = self._complete and word.start + len(text) == len(self._text)
        ends = [one.end - word.start for one in ahead if one.key != EDGE]
        if found := self._forms.find(before, text, ends, is_last, self._quoting.in_code):
            return word.start + found[0], self._quoting.escaped(found[1])
        if is_wrong and (found := self._pronouns.mended(before, written, text[len(written) :])):
            return word.start + found[0], found[1]
        return word.end, None
