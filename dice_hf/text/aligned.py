"""A changed text that remembers its changes, so that an offset in it can be traced to the original."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple


class Change(NamedTuple):
    """`text` takes the place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str
    cause: int = -1
    """The index of the replacement that called for the change."""


class Aligned:
    """`text` is `original` after the `changes`. Of two that overlap, only the first to start is made."""

    def __init__(self, original: str, changes: Iterable[Change]) -> None:
        self.original = original
        self.changes: list[Change] = []
        self.starts: list[int] = []
        """Where each change's text starts in `text`."""
        parts, read, written = [], 0, 0
        for change in sorted(changes):
            if change.start >= read:
                parts += [original[read : change.start], change.text]
                self.changes.append(change)
                self.starts.append(written + change.start - read)
                read, written = change.end, self.starts[-1] + len(change.text)
        self.text = "".join(parts) + original[read:]

    def change_at(self, offset: int) -> Change | None:
        """Return the change that wrote this character of `text`, if one did."""
        index = bisect_right(self.starts, offset) - 1
        return self.changes[index] if index >= 0 and offset < self._end(index) else None

    def back(self, start: int, end: int) -> tuple[int, int]:
        """Return the span of the original that a span of `text` came from. It covers whole changes."""
        first, last = bisect_right(self.starts, start) - 1, bisect_left(self.starts, end) - 1
        if first >= 0:
            distance = start - self._end(first)
            start = self.changes[first].start if distance < 0 else self.changes[first].end + distance
        if last >= 0:
            end = self.changes[last].end + max(0, end - self._end(last))
        return start, end

    def carried_back(self, changes: Iterable[Change]) -> list[Change]:
        """Express further changes of `text`, which come in order, as changes of the original.

        A change may cover only part of what an earlier one wrote, as a name does in a decoded mail header.
        It then grows to cover all of it, and two that fall within the same earlier change become one.
        """
        carried: list[Change] = []
        covered_until = 0
        for change in changes:
            start, end = self.back(change.start, change.end)
            grown_start, grown_end = self._change_around(change.start)[0], self._change_around(change.end)[1]
            written = change.text + self.text[change.end : grown_end]
            if carried and grown_start < covered_until:
                previous = carried.pop()
                kept = previous.text[: len(previous.text) - (covered_until - change.start)]
                carried.append(previous._replace(end=end, text=kept + written))
            else:
                carried.append(
                    Change(start, end, self.text[grown_start : change.start] + written, change.cause)
                )
            covered_until = grown_end
        return carried

    def _end(self, index: int) -> int:
        """Return where the text of a change ends in `text`."""
        return self.starts[index] + len(self.changes[index].text)

    def _change_around(self, offset: int) -> tuple[int, int]:
        """Return the span of `text` that one change wrote on both sides of `offset`, or an empty span."""
        index = bisect_left(self.starts, offset) - 1
        if index >= 0 and offset < self._end(index):
            return self.starts[index], self._end(index)
        return offset, offset
