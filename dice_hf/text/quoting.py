"""Follows a reply's code fences, brackets and quotes, so that a name in a string stays inside it."""

import json
import re

_APOSTROPHES = {"sql": "''", "yaml": "''", "yml": "''", "sh": "'\\''", "bash": "'\\''", "shell": "'\\''"}
_LONGEST_LANGUAGE = 16
_IN_A_WORD = re.compile(r"(?:\w\w|[^\Wfrbu])$")


class Quoting:
    def __init__(self) -> None:
        self.fenced = False
        self._language = ""
        self._naming = False
        self._ticks = 0
        self._brackets: list[str] = []
        self._quote = ""
        self._escaped = False
        self._inline = False
        self._recent = ""

    @property
    def in_code(self) -> bool:
        """Inside a fence, and outside its strings."""
        return self.fenced and not self._quote

    @property
    def quote(self) -> str:
        """The mark that opened the string that the text is in, if it is in one."""
        return self._quote

    def read(self, text: str) -> None:
        for character in text:
            self._step(character)

    def _step(self, character: str) -> None:
        self._ticks = self._ticks + 1 if character == "`" else 0
        if self._ticks == 3:
            self.fenced = self._naming = not self.fenced
            self._language, self._quote, self._brackets, self._inline = "", "", [], False
        elif character == "`" and not self.fenced:
            self._inline, self._quote = not self._inline, ""
        elif character == "\n":
            # An apostrophe in a comment opens no string for longer than its line.
            self._naming, self._quote, self._escaped, self._inline = False, "", False, False
        elif self._naming:
            self._language = (self._language + character.strip().lower())[:_LONGEST_LANGUAGE]
        elif self._escaped:
            self._escaped = False
        elif self._quote:
            self._escaped = character == "\\"
            self._quote = "" if character == self._quote else self._quote
        elif character in "{[":
            self._brackets.append(character)
        elif character in "}]":
            del self._brackets[-1:]
        elif character in "\"'" and (self.fenced or self._inline or self._brackets):
            # Not the apostrophe of a word, though a prefix such as f may come before a string.
            self._quote = "" if character == "'" and _IN_A_WORD.search(self._recent) else character
        self._recent = (self._recent + character)[-3:]

    def escaped(self, text: str) -> str:
        if self._quote == '"':
            return json.dumps(text, ensure_ascii=False)[1:-1]
        return text.replace("'", _APOSTROPHES.get(self._language, "\\'")) if self._quote else text
