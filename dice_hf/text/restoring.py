"""Writes names, titles and values back into a reply, whole or as it streams."""

import re

from dice_hf.text.limits import check_size
from dice_hf.text.pronouns import Pronouns
from dice_hf.text.quoting import Quoting
from dice_hf.text.spellings import Original, Spellings, Table, Titled
from dice_hf.text.units import LETTERS, is_cased
from dice_hf.text.wording import REACH

_DEFINITE = re.compile(r"(?i)(?:\b(?:the|my|your|our|their|his|her)|['’]s) $")
_ESCAPE = re.compile(r"\\(?:[nrt]|u[0-9a-fA-F]{4})$")


class Restorer:
    """`feed` it the pieces of one reply, then `finish`. It holds back only what it may yet have to change."""

    def __init__(self, spellings: Spellings, pronouns: Pronouns, after: str = "") -> None:
        self._spellings, self._pronouns, self._quoting = spellings, pronouns, Quoting()
        self.held = ""
        self._recent = after[-REACH:]
        self._word = ""
        self._goes_on = bool(after)
        """Until the first word of a continuation."""
        for character in after:
            self._quoting.read(character)

    def feed(self, text: str) -> str:
        check_size([text], "The reply")
        return self._advance(self.held + text, complete=False)

    def finish(self) -> str:
        """What was held back. Anything fed after it starts a new word."""
        rest = self._advance(self.held, complete=True)
        self._recent, self._word = "", ""
        return rest

    def _advance(self, text: str, complete: bool) -> str:
        written, index = [], 0
        while index < len(text):
            piece, size = text[index], 1
            in_word = is_cased(self._recent[-1:]) and not _ESCAPE.search(self._recent[-6:])
            if piece.isalpha() and not in_word:
                if (change := self._change(text, index, complete)) is None:
                    break
                piece, size = change if change[1] else (piece, size)
            if size == 1:
                self._spell(piece, in_word)
            for character in piece:
                self._quoting.read(character)
            self._recent = (self._recent + piece)[-REACH:]
            self._goes_on &= piece == " "
            written.append(piece)
            index += size
        self.held = text[index:]
        return "".join(written)

    def _spell(self, character: str, in_word: bool) -> None:
        if character.isalpha():
            self._word = (self._word * in_word + character)[:REACH]
        else:
            self._pronouns.read(self._word, character)
            self._word = ""

    def _change(self, text: str, start: int, complete: bool) -> tuple[str, int] | None:
        """What to write at the start of a word and how many characters it replaces, or None to wait."""
        tables: list[Table | Titled] = [self._spellings.titled, self._spellings.anywhere]
        if _DEFINITE.search(self._recent[-8:]):
            tables.append(self._spellings.definite)
        if self._goes_on:
            tables.append(self._spellings.verbs)
        for table in tables:
            if (found := table.find(text, start, complete)) is None:
                return None
            if found:
                end = start + len(found)
                return self._restored(found, table[found], text[end : end + 1]), len(found)
        return self._pronoun(text, start, complete)

    def _restored(self, stand_in: str, original: Original, following: str) -> str:
        (name, person), self._word = original, ""
        if person is not None:
            self._pronouns.mentioned(person)
            name = name.removesuffix(following) if following == "." else name
            beside = {self._recent[-1:], following}
            if " " not in stand_in and (
                beside & {"_", "@"} or (self._quoting.in_code and stand_in.islower())
            ):
                name = re.sub(r"[^\w.]" if stand_in.isalpha() else r"[\s'’\"]", "", name)
        return self._quoting.escaped(name)

    def _pronoun(self, text: str, start: int, complete: bool) -> tuple[str, int] | None:
        ahead = text[start : start + REACH]
        word = LETTERS.match(ahead)
        if not word or self._quoting.in_code or self._recent[-1:] in ("/", "_", "\\"):
            return "", 0
        if not self._pronouns.could_mend(word[0]):
            return "", 0
        after = ahead[word.end() :]
        complete |= len(ahead) == REACH
        if not after and not complete:
            return None
        if after[:1] in ("/", "_") or (mended := self._pronouns.mended(word[0], after, complete)) == (
            word[0],
            after,
        ):
            return "", 0
        if mended is None:
            return None
        # The verb after "they" may have changed too: take the text up to the last difference.
        same = next(
            (n for n, (a, b) in enumerate(zip(after[::-1], mended[1][::-1], strict=False)) if a != b), None
        )
        same = min(len(after), len(mended[1])) if same is None else same
        self._word = ""
        self._pronouns.mentioned(None)
        return mended[0] + mended[1][: len(mended[1]) - same], len(ahead) - same
