"""Follows a reply's code fences, brackets and quotes, so that a restored name cannot break out of a string.

"Alex Parker" is safe anywhere, but "Sean O'Brien" must be written 'Sean O''Brien' in SQL.
"""

import json
import re

_ESCAPED_APOSTROPHE = {
    "sql": "''",
    "yaml": "''",
    "yml": "''",
    "sh": "'\\''",
    "bash": "'\\''",
    "shell": "'\\''",
}
"""By a fence's language. Every other language uses a backslash."""
_LONGEST_LANGUAGE = 16
_LONGEST_STATEMENT = 240
_END_OF_A_WORD = re.compile(r"(?:\w\w|[^\Wfrbu])$")
"""Letters before an apostrophe that are no string prefix, such as Python's f."""
_OPEN_SQL_STATEMENT = re.compile(
    r"(?is)\b(?:select\b.{1,120}\bfrom|insert into|update \S+\s+set|where [\w.()]+(?= ?[=<>!]| i?like| in))\b"
    r'(?:[^";]|"\w+")*\Z'
)
_BEFORE_SQL_VALUE = re.compile(r"(?i)(?:[=(>]|like|['\d],|null,)\s*\Z")


class QuoteTracker:
    """Reads a text from its start, and escapes a name for the place that it has reached."""

    def __init__(self) -> None:
        self._in_fence = False
        self._in_inline_code = False
        self._language = ""
        self._on_fence_line = False
        """Whether it is on the line that opens a fence, which names the language."""
        self._backticks = 0
        self._bracket_depth = 0
        self._quote = ""
        """The character that opened the string that it is in."""
        self._after_backslash = False
        self._in_sql_string = False
        """This is kept apart from `_quote`, since SQL may itself stand in a string of another language."""
        self._just_closed_sql_string = False
        self._recent = ""

    @property
    def in_code(self) -> bool:
        """Whether it is inside a fence, and outside its strings."""
        return self._in_fence and not self._quote

    @property
    def open_quotes(self) -> str:
        """The characters that opened the strings that it is in."""
        return self._quote + ("'" if self._in_sql_string else "")

    def read(self, text: str) -> None:
        for character in text:
            is_sql_quote = self._follow_sql(character)
            self._follow_code(character, is_sql_quote)
            self._recent = "" if character == "`" else (self._recent + character)[-_LONGEST_STATEMENT:]

    def escaped(self, text: str) -> str:
        """Return the text as it must be written here."""
        if self._in_sql_string:
            text = text.replace("'", "''")
        if self._quote == '"':
            return json.dumps(text, ensure_ascii=False)[1:-1]
        if self._quote:
            return text.replace("'", _ESCAPED_APOSTROPHE.get(self._language, "\\'"))
        return text

    def _follow_sql(self, character: str) -> bool:
        """Update the state of SQL's strings, and return whether the character opens or closes one."""
        is_sql_quote = (
            character == "'" and self._quote != "'" and (self._in_sql_string or self._opens_sql_string())
        )
        self._just_closed_sql_string = is_sql_quote and self._in_sql_string
        if is_sql_quote:
            self._in_sql_string = not self._in_sql_string
        elif character in '\n`"':
            self._in_sql_string = False
        return is_sql_quote

    def _opens_sql_string(self) -> bool:
        # Two apostrophes stand for one within a string, which therefore closes and opens again.
        if self._just_closed_sql_string:
            return True
        return bool(_BEFORE_SQL_VALUE.search(self._recent) and _OPEN_SQL_STATEMENT.search(self._recent))

    def _follow_code(self, character: str, is_sql_quote: bool) -> None:
        self._backticks = self._backticks + 1 if character == "`" else 0
        if self._backticks == 3:
            self._in_fence = self._on_fence_line = not self._in_fence
            self._language = self._quote = ""
            self._bracket_depth, self._in_inline_code = 0, False
        elif character == "`" and not self._in_fence:
            self._in_inline_code, self._quote = not self._in_inline_code, ""
        elif character == "\n":
            # No string outlasts its line, or an apostrophe in a comment would open one for good.
            self._quote = ""
            self._on_fence_line = self._after_backslash = self._in_inline_code = False
        elif self._on_fence_line:
            self._language = (self._language + character.strip().lower())[:_LONGEST_LANGUAGE]
        elif self._after_backslash:
            self._after_backslash = False
        elif self._quote:
            self._after_backslash = character == "\\"
            if character == self._quote:
                self._quote = ""
        elif character in "{[":
            self._bracket_depth += 1
        elif character in "}]":
            self._bracket_depth = max(0, self._bracket_depth - 1)
        elif character in "\"'" and not is_sql_quote:
            is_in_code = self._in_fence or self._in_inline_code or self._bracket_depth > 0
            is_apostrophe = character == "'" and _END_OF_A_WORD.search(self._recent[-3:])
            if is_in_code and not is_apostrophe:
                self._quote = character
