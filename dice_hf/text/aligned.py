"""A changed text that keeps its offsets in the original."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple


class Change(NamedTuple):
    """`text` takes the place of a span."""

    start: int
    end: int
    text: str
    cause: int = -1
    """The number of the replacement that called for it."""


class Aligned:
    """`text` is the original after `changes`. Of two that overlap, the one that starts first is made."""

    def __init__(self, original: str, changes: Iterable[Change]) -> None:
        self.original = original
        self.changes: list[Change] = []
        self.starts: list[int] = []
        """Where each change's text starts in `text`."""
        parts, done, size = [], 0, 0
        for change in sorted(changes):
            if change.start >= done:
                parts += [original[done : change.start], change.text]
                self.changes.append(change)
                self.starts.append(size + change.start - done)
                done, size = change.end, self.starts[-1] + len(change.text)
        self.text = "".join(parts) + original[done:]

    def _past(self, number: int, place: int) -> int:
        """How far `place` lies after the text of that change."""
        return place - self.starts[number] - len(self.changes[number].text)

    def change_at(self, place: int) -> Change | None:
        """The change that wrote this character of `text`."""
        number = bisect_right(self.starts, place) - 1
        return self.changes[number] if number >= 0 and self._past(number, place) < 0 else None

    def back(self, start: int, end: int) -> tuple[int, int]:
        """The span of the original that a span of `text` came from."""
        first, last = bisect_right(self.starts, start) - 1, bisect_left(self.starts, end) - 1
        if first >= 0:
            past = self._past(first, start)
            start = self.changes[first].start if past < 0 else self.changes[first].end + past
        if last >= 0:
            end = self.changes[last].end + max(0, self._past(last, end))
        return start, end

    def carried_back(self, changes: Iterable[Change]) -> list[Change]:
        """Return changes of `text`, which come in order, as changes of the original.

        One that covers part of an earlier change, such as a name in an encoded word, takes the rest along.
        """
        carried: list[Change] = []
        done = 0
        for change in changes:
            start, end = self.back(change.start, change.end)
            rest = self._around(change.end)[1] - change.end
            written = change.text + self.text[change.end : change.end + rest]
            first = self._around(change.start)[0]
            if carried and first < done:
                last = carried.pop()
                written = last.text[: len(last.text) - (done - change.start)] + written
                carried.append(last._replace(end=end, text=written))
            else:
                carried.append(Change(start, end, self.text[first : change.start] + written, change.cause))
            done = change.end + rest
        return carried

    def _around(self, place: int) -> tuple[int, int]:
        """The span of `text` that one change wrote on both sides of `place`, or else an empty one there."""
        number = bisect_left(self.starts, place) - 1
        if number >= 0 and (past := self._past(number, place)) < 0:
            return self.starts[number], place - past
        return place, place
