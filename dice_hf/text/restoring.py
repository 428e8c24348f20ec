"""Writes the original's words back into a reply, whole or as it streams."""

import re
from collections import deque
from itertools import islice
from typing import NamedTuple

from dice_hf.text import english, quotations
from dice_hf.text.english import REACH
from dice_hf.text.forms import Forms, Found
from dice_hf.text.limits import check_size
from dice_hf.text.pronouns import Pronouns
from dice_hf.text.quotations import (
    BEHIND,
    EDGE,
    NEEDS_ESCAPING,
    QUOTED,
    Match,
    Quotations,
)
from dice_hf.text.quoting import Quoting
from dice_hf.text.units import capitalised, is_cased, unescaped
from dice_hf.text.view import readable

_BEGUN_ESCAPE = re.compile(r"(?:\\(?:u[0-9a-fA-F]{0,3})?|%[0-9A-F]?)\Z")
_LONGEST_ESCAPE = 6
_WORD_ROOM = 48
"""Characters that are waited for, for each word that is. The bound keeps a reply of marks from being held."""


class _Ahead(NamedTuple):
    """The next few words of a reply. No cut of a stream changes them."""

    text: str
    keys: list[str]
    ends: list[int]
    is_last: bool
    """Whether the reply ends with them."""


class _Wait(Exception):
    """More of the reply is needed to tell."""


def _plain(original: str) -> str:
    """As prose has it, and not as the document's format did."""
    return re.sub(r"\s+", " ", unescaped(readable(original).text))


class Restorer:
    """`feed` it the pieces of one reply, then `finish`. It holds back a few words at most.

    Where the reply quotes the hidden text, the edits are undone. Elsewhere stand-ins get their originals.
    """

    def __init__(
        self, quoted: Quotations, forms: Forms, pronouns: Pronouns, after: str = "", piece: int = 0
    ) -> None:
        self._quoted, self._forms, self._pronouns, self._quoting = quoted, forms, pronouns, Quoting()
        self.held = self._text = ""
        self._complete = False
        self._quoting.read(after)
        self._recent = after[-REACH:]
        self._past = deque((word[0].lower() for word in quotations.words(self._recent)), BEHIND)
        self._opening = not after
        self._expected = self._done = quoted.openings[piece] if piece < len(quoted.openings) else 0
        """The place in the hidden text at which a quotation would be, and at which it was last seen."""
        self._undone: set[int] = set()
        # The decoder goes on from "they", and the user from "she".
        self._after_they = list(self._past)[-1:] == ["they"] and quoted.ends_in_an_edit("they")

    def feed(self, text: str) -> str:
        check_size([text], "The reply")
        if not self._quoted.blocks:
            return text
        return self._advance(self.held + text, complete=False)

    def finish(self) -> str:
        """What was held back. Anything fed after it starts a new word."""
        rest = self._advance(self.held, complete=True)
        self._recent = ""
        return rest

    def whole(self, text: str) -> str:
        return self.feed(text) + self.finish()

    def _advance(self, text: str, complete: bool) -> str:
        begun = None if complete else _BEGUN_ESCAPE.search(text, max(0, len(text) - _LONGEST_ESCAPE))
        self._text, self._complete = text[: begun.start()] if begun else text, complete
        written: list[str] = []
        done = 0
        try:
            if self._opening:
                done = self._step(0, 0, written)
                self._opening = False
            while word := next(quotations.words(self._text, done), None):
                done = self._pass(done, word.start(), written)
                if word.end() == len(self._text) and not complete:
                    raise _Wait
                done = self._step(*word.span(), written)
            done = self._pass(done, len(self._text), written)
        except _Wait:
            pass
        self.held = text[done:]
        return "".join(written)

    def _pass(self, start: int, end: int, written: list[str]) -> int:
        """Write what stands between two words."""
        gap = self._text[start:end]
        self._pronouns.read_gap(gap)
        self._after_they &= not gap.strip(" ")
        self._note(gap)
        written.append(gap)
        return end

    def _note(self, taken: str) -> None:
        self._quoting.read(taken)
        self._recent = (self._recent + taken)[-REACH:]

    def _step(self, start: int, end: int, written: list[str]) -> int:
        """Write a word, or what is to stand for the words from it on. Returns where to go on."""
        word = self._text[start:end]
        if change := self._change(start, word):
            text, end = change[0], max(end, start + change[1])
            written.append(text + self._text[start + change[1] : end])
        else:
            written.append(word)
            if word:
                self._pronouns.read(word, self._text[end : end + 1])
        taken = [EDGE] * (not word) + [one[0].lower() for one in quotations.words(self._text, start, end)]
        self._past += taken
        self._expected += len(taken)
        self._after_they = False
        self._note(self._text[start:end])
        return end

    def _ahead(self, start: int, word: str) -> _Ahead:
        count = self._quoted.reach
        text = self._text[start : start + count * _WORD_ROOM]
        found, is_last = list(islice(quotations.words(text), count)), False
        if len(found) == count and found[-1].end() < len(text):
            text = text[: found[-1].end() + 1]
        elif len(text) == count * _WORD_ROOM:
            found = [one for one in found if one.end() < len(text) - _LONGEST_ESCAPE]
        elif not (is_last := self._complete):
            raise _Wait
        keys = [EDGE] * (not word) + [one[0].lower() for one in found] + [EDGE] * is_last
        return _Ahead(text, keys, [one.end() for one in found], is_last)

    def _change(self, start: int, word: str) -> tuple[str, int] | None:
        """What to write at a word, and how many characters that replaces."""
        key, past = word.lower(), list(self._past)
        if self._after_they and word in english.SINGULAR_VERBS:
            return english.SINGULAR_VERBS[word], len(word)
        is_wrong = self._pronouns.is_wrong(word) and not self._quoting.in_code
        if not (is_wrong or key in self._forms.firsts or self._quoted.may_start(past, key)):
            return None
        ahead = self._ahead(start, word)
        match, after = (
            self._quoted.best(past, ahead.keys, self._expected, self._done),
            ahead.text[len(word) :],
        )
        whole = self._forms.addressed(self._recent, ahead.text, ahead.ends) or (
            ahead.is_last and self._forms.completed(ahead.text)
        )
        if not (match.is_sure or whole) and self._forms.is_someone_else(self._recent, word, after):
            return None
        if match.is_sure or (match.score >= QUOTED and not whole):
            if (size := self._fit(match, ahead)) is not None:
                return self._undo(match, ahead.text[:size]), size
            if match.place not in self._quoted.edited and self._quoted.words[match.place] == key:
                self._expected = self._done = match.place
                return None  # The text itself has this word here.
        if not word or (is_cased(self._recent[-1:]) and self._recent[-2:-1] not in "\\%"):
            return None  # The rest of a word that the prompt began.
        if form := whole or self._forms.find(self._recent, ahead.text, ahead.ends):
            return self._restored(form, ahead.text[len(form.stand_in) :][:1]), len(form.stand_in)
        in_a_pair = {self._recent[-1:], after[:1]} & {"/", "_", "\\"}
        if mended := is_wrong and not in_a_pair and self._pronouns.mended(word, after):
            self._pronouns.mentioned(None)
        return mended or None

    def _fit(self, match: Match, ahead: _Ahead) -> int | None:
        """How many characters the matched block covers, if the reply has it here."""
        if not (block := self._quoted.blocks.get(match.place)):
            return None
        if match.whole and ahead.text.startswith(block.text):
            return len(block.text)
        if block.needs and block.needs not in self._undone:
            return None
        if not self._quoted.is_safe(match.place, self._past[-1] if self._past else EDGE, ahead.keys):
            return None
        # A quotation may be wrapped anew, and may gain or lose the capital that opens a sentence.
        any_case = self._forms.person(block.text) is None and block.text[1:].islower()
        text = block.text[0] + ahead.text[1:] if any_case else ahead.text
        found = re.match(r"\s+".join(map(re.escape, re.split(r"\s+", block.text))), text)
        return found.end() if found else None

    def _undo(self, match: Match, taken: str) -> str:
        block = self._quoted.blocks[match.place]
        self._expected = self._done = match.place
        self._undone.add(match.place)
        if (person := self._forms.person(taken)) is not None:
            self._pronouns.mentioned(person)
        text = block.original
        if taken[:1] != block.text[:1]:
            text = capitalised(text) if taken[:1].isupper() else text[0].lower() + text[1:]
        moved = NEEDS_ESCAPING.search(text) and block.quote != self._quoting.quote
        as_it_was = "%20" in taken or (match.is_sure and not moved)
        return text if as_it_was else self._quoting.escaped(_plain(text))

    def _restored(self, form: Found, following: str) -> str:
        name = form.text
        if form.person is not None:
            self._pronouns.mentioned(form.person)
            name = name.removesuffix(following) if following == "." else name
            in_an_address = {self._recent[-1:], following} & {"_", "@"}
            if " " not in form.stand_in and (
                in_an_address or (self._quoting.in_code and form.stand_in.islower())
            ):
                name = re.sub(r"[^\w.]" if form.stand_in.isalpha() else r"[\s'’\"]", "", name)
        return self._quoting.escaped(name)
