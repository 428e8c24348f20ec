"""Restores a streamed reply that must keep its form, such as JSON or one of a schema's choices.

Each class here wraps a `Stream`, usually a `Restorer`, and is one itself.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Protocol

_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])')
_UNFINISHED_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{0,3})?")
_PLAIN = re.compile(r'[^"\\]+')


class Stream(Protocol):
    """Takes a text in pieces, and returns its restored form in pieces, as a `Restorer` does."""

    def feed(self, text: str) -> str: ...

    def finish(self) -> str: ...


class Exact:
    """Restores a whole text by looking it up in `table`, and any text that is not there with `rest`.

    If the table holds an exception for the text, that is raised.
    """

    def __init__(self, table: Mapping[str, str | Exception], rest: Stream) -> None:
        self._table, self._rest, self._held = table, rest, ""
        self._candidates = list(table)

    def feed(self, text: str) -> str:
        self._held += text
        self._candidates = [one for one in self._candidates if one.startswith(self._held)]
        if self._candidates:
            return ""
        text, self._held = self._held, ""
        return self._rest.feed(text)

    def finish(self) -> str:
        text, possible, self._held, self._candidates = self._held, self._candidates, "", []
        if text not in possible:
            return self._rest.feed(text) + self._rest.finish()
        if isinstance(exact := self._table[text], Exception):
            raise exact
        return exact


class Words:
    """Restores each word that is in `table` by looking it up, and the text between those with `rest`."""

    def __init__(self, table: Mapping[str, str], rest: Stream) -> None:
        self._table, self._rest, self._held = table, rest, ""
        self._in_a_word = False
        """Whether the start of the current word has been passed on already, so that it is not looked up."""

    def _restored(self, text: str) -> str:
        written = []
        for part in re.split(r"(\w+)", text):
            if (name := self._table.get(part.lower())) and not self._in_a_word:
                written += [self._rest.finish(), name]
            elif part:
                written.append(self._rest.feed(part))
                self._in_a_word = False
        return "".join(written)

    def feed(self, text: str) -> str:
        if not self._table:
            return self._rest.feed(text)
        text = self._held + text
        last = re.findall(r"(?<!\w)\w*\Z", text)[0]
        self._held = last if any(word.startswith(last.lower()) for word in self._table) else ""
        written = self._restored(text[: len(text) - len(self._held)])
        self._in_a_word = self._in_a_word or last != self._held
        return written

    def finish(self) -> str:
        held, self._held = self._held, ""
        return self._restored(held) + self._rest.finish()


def _escaped(text: str) -> str:
    # Half a surrogate pair stays an escape, and meets its other half when the JSON is read.
    return json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode()


class Json:
    """Restores JSON string by string, each with a new stream from `stream`.

    A string is decoded, restored and encoded again, so neither a name nor a cut can break the syntax.
    """

    def __init__(self, stream: Callable[[], Stream]) -> None:
        self._new_stream = stream
        # The text outside the strings is restored too, as an engine asked for JSON may write prose.
        self._stream, self._in_string, self._held = stream(), False, ""

    def _encoded(self, text: str) -> str:
        return _escaped(text) if self._in_string else text

    def feed(self, text: str) -> str:
        text, index, written = self._held + text, 0, []
        while index < len(text):
            if text[index] == '"':
                written += [self._encoded(self._stream.finish()), '"']
                self._stream, self._in_string, index = self._new_stream(), not self._in_string, index + 1
                continue
            if plain := _PLAIN.match(text, index):
                piece, index = plain[0], plain.end()
            elif self._in_string and (escape := _ESCAPE.match(text, index)):
                piece, index = json.loads(f'"{escape[0]}"'), escape.end()
            elif self._in_string and _UNFINISHED_ESCAPE.fullmatch(text, index):
                break
            else:
                piece, index = "\\", index + 1
            written.append(self._encoded(self._stream.feed(piece)))
        self._held = text[index:]
        return "".join(written)

    def finish(self) -> str:
        held, self._held = self._held, ""
        return self._encoded(self._stream.finish()) + held
