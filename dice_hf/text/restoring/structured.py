"""Restores a reply that must keep its form: JSON, or one of a list of choices."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Protocol

_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])')
_BEGUN = re.compile(r"\\(?:u[0-9a-fA-F]{0,3})?")
_PLAIN = re.compile(r'[^"\\]+')


class Stream(Protocol):
    def feed(self, text: str) -> str: ...

    def finish(self) -> str: ...


class Exact:
    """A whole text in `table` comes back as the table says, or raises. Any other goes through `rest`."""

    def __init__(self, table: Mapping[str, str | Exception], rest: Stream) -> None:
        self._table, self._rest, self._held = table, rest, ""
        self._possible = list(table)

    def feed(self, text: str) -> str:
        self._held += text
        self._possible = [one for one in self._possible if one.startswith(self._held)]
        if self._possible:
            return ""
        text, self._held = self._held, ""
        return self._rest.feed(text)

    def finish(self) -> str:
        text, possible, self._held, self._possible = self._held, self._possible, "", []
        if text not in possible:
            return self._rest.feed(text) + self._rest.finish()
        if isinstance(exact := self._table[text], Exception):
            raise exact
        return exact


class Words:
    """Each word that is in `table` comes back as the table says, and what is between goes through `rest`."""

    def __init__(self, table: Mapping[str, str], rest: Stream) -> None:
        self._table, self._rest, self._held, self._in_a_word = table, rest, "", False

    def _written(self, text: str) -> str:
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
        written = self._written(text[: len(text) - len(self._held)])
        self._in_a_word = self._in_a_word or last != self._held
        return written

    def finish(self) -> str:
        held, self._held = self._held, ""
        return self._written(held) + self._rest.finish()


def _escaped(text: str) -> str:
    # Half a surrogate pair stays an escape, and meets its other half when the JSON is read.
    return json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode()


class Json:
    """Each string is decoded, restored and encoded again, so no name and no cut can break the syntax."""

    def __init__(self, stream: Callable[[], Stream]) -> None:
        self._fresh = stream
        # Outside the strings too, for an engine that was asked for JSON and wrote prose.
        self._stream, self._inside, self._held = stream(), False, ""

    def _written(self, text: str) -> str:
        return _escaped(text) if self._inside else text

    def feed(self, text: str) -> str:
        text, index, written = self._held + text, 0, []
        while index < len(text):
            if text[index] == '"':
                written += [self._written(self._stream.finish()), '"']
                self._stream, self._inside, index = self._fresh(), not self._inside, index + 1
                continue
            if plain := _PLAIN.match(text, index):
                piece, index = plain[0], plain.end()
            elif self._inside and (escape := _ESCAPE.match(text, index)):
                piece, index = json.loads(f'"{escape[0]}"'), escape.end()
            elif self._inside and _BEGUN.fullmatch(text, index):
                break
            else:
                piece, index = "\\", index + 1
            written.append(self._written(self._stream.feed(piece)))
        self._held = text[index:]
        return "".join(written)

    def finish(self) -> str:
        held, self._held = self._held, ""
        return self._written(self._stream.finish()) + held
