"""Follows a reply's code fences, brackets and quotes, so that a name in a string stays inside it."""

import json
import re

_APOSTROPHES = {"sql": "''", "yaml": "''", "yml": "''", "sh": "'\\''", "bash": "'\\''", "shell": "'\\''"}
_LONGEST_LANGUAGE = 16
_IN_A_WORD = re.compile(r"(?:\w\w|[^\Wfrbu])$")
_SQL = re.compile(
    r"(?is)\b(?:select\b.{1,120}\bfrom|insert into|update \S+\s+set|where [\w.()]+(?= ?[=<>!]| i?like| in))\b"
    r'(?:[^";]|"\w+")*\Z'
)
"""A statement that has begun and has not ended."""
_BEFORE_A_VALUE = re.compile(r"(?i)(?:[=(>]|like|['\d],|null,)\s*\Z")
_STATEMENT = 240


class Quoting:
    """Reads a text from its start, and escapes a name for the place that it has reached."""

    def __init__(self) -> None:
        self.fenced = False
        self._language = ""
        self._naming = False
        self._ticks = 0
        self._brackets: list[str] = []
        self._quote = ""
        self._escaped = False
        self._inline = False
        self._closed_sql = self._in_sql = False
        """Whether it is in a string of SQL, which may itself stand in a string of another language."""
        self._recent = ""

    @property
    def in_code(self) -> bool:
        """Inside a fence, and outside its strings."""
        return self.fenced and not self._quote

    @property
    def state(self) -> str:
        """The marks that opened the strings that the text is in."""
        return self._quote + "'" * self._in_sql

    def read(self, text: str) -> None:
        for character in text:
            self._step(character)

    def _step(self, character: str) -> None:
        self._ticks = self._ticks + 1 if character == "`" else 0
        is_sql = character == "'" and self._quote != "'" and (self._in_sql or self._opens_sql())
        self._closed_sql = is_sql and self._in_sql
        self._in_sql = not self._in_sql if is_sql else self._in_sql and character not in '\n`"'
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
        elif character in "\"'" and not is_sql and (self.fenced or self._inline or self._brackets):
            # Not the apostrophe of a word, though a prefix such as f may come before a string.
            self._quote = "" if character == "'" and _IN_A_WORD.search(self._recent[-3:]) else character
        self._recent = "" if character == "`" else (self._recent + character)[-_STATEMENT:]

    def _opens_sql(self) -> bool:
        # Two apostrophes are one within the string, which so closes and opens again.
        return self._closed_sql or bool(_BEFORE_A_VALUE.search(self._recent) and _SQL.search(self._recent))

    def escaped(self, text: str) -> str:
        text = text.replace("'", "''") if self._in_sql else text
        if self._quote == '"':
            return json.dumps(text, ensure_ascii=False)[1:-1]
        return text.replace("'", _APOSTROPHES.get(self._language, "\\'")) if self._quote else text
