"""Follows a reply's code fences, brackets and quotes, so that a name in a string stays inside it."""

import json

_APOSTROPHES = {"sql": "''", "yaml": "''", "yml": "''", "sh": "'\\''", "bash": "'\\''", "shell": "'\\''"}


class Quoting:
    def __init__(self) -> None:
        self.fenced = False
        self._language = ""
        self._naming = False
        self._ticks = 0
        self._brackets: list[str] = []
        self._quote = ""
        self._escaped = False

    @property
    def in_code(self) -> bool:
        """Inside a fence, and outside its strings."""
        return self.fenced and not self._quote

    def read(self, character: str) -> None:
        self._ticks = self._ticks + 1 if character == "`" else 0
        if self._ticks == 3:
            self.fenced = self._naming = not self.fenced
            self._language, self._quote, self._brackets = "", "", []
        elif character == "\n":
            # An apostrophe in a comment opens no string for longer than its line.
            self._naming, self._quote, self._escaped = False, "", False
        elif self._naming:
            self._language += character.strip().lower()
        elif self._escaped:
            self._escaped = False
        elif self._quote:
            self._escaped = character == "\\"
            self._quote = "" if character == self._quote else self._quote
        elif character in "{[":
            self._brackets.append(character)
        elif character in "}]":
            del self._brackets[-1:]
        elif (
            character == '"'
            and (self.fenced or self._brackets)
            or character == "'"
            and (self.fenced or self._brackets[:1] == ["{"])
        ):
            self._quote = character

    def escaped(self, text: str) -> str:
        if self._quote == '"':
            return json.dumps(text, ensure_ascii=False)[1:-1]
        return text.replace("'", _APOSTROPHES.get(self._language, "\\'")) if self._quote else text
