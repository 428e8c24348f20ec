"""Reads a text causally, and says what the decoder should be fed in its place.

A word's move can change while the next two units arrive ("the black" becomes "the black hole"). The decoder
is then fed again from that word on, so the inputs form a tree: each token's logits come from the branch
that was current when it arrived. Scoring and generating share this code.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from dice_hf.detector.runner import FlowRunner
from dice_hf.latent.codebook import Codebook
from dice_hf.model.reading import linking, naming
from dice_hf.model.reading.inputs import Input, Inputs
from dice_hf.model.reading.linking import Links
from dice_hf.model.reading.naming import Naming, Redirects
from dice_hf.model.reading.segmenter import Segmenter, is_movable
from dice_hf.model.settings import COLLAPSE_FROM, Settings
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.people import People
from dice_hf.text.replacing.linking import Linker
from dice_hf.text.scripts import check_readable
from dice_hf.text.tagging import Entry, Finding
from dice_hf.text.units import RIGHT, Unit, Window, window

MENTIONS = 8
"""How many of the latest moved words the reference correction looks at."""


class MovedWord(NamedTuple):
    unit: int
    word: str
    move: Finding


class Node(NamedTuple):
    input: Input
    position: int
    parent: int
    """The number of the node before it on its branch, or -1."""


class View(NamedTuple):
    """What was known when a token arrived."""

    node: int
    mentions: tuple[MovedWord, ...]
    unit: int
    last: str
    """The text of the last unit, which may be part of a word."""
    recent: str
    """The text of the last few units."""
    redirects: Redirects | None = None
    """None where names have no stand-ins."""


class _Stop(NamedTuple):
    tokens: int
    first_open: int
    open_units: list[Unit]
    """As they were then. Later tokens may have changed the last two."""
    windows: dict[int, Window]
    fixed: set[int]
    """The open words that must stay."""


@dataclass
class Reading:
    """One row's state. Nodes are numbered in the order that they were made."""

    tokens: list[int] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)
    mentions: list[MovedWord] = field(default_factory=list)
    parts: list[Mention] = field(default_factory=list)
    inputs: list[tuple[Input, ...]] = field(default_factory=list)
    """By token, on the current branch. Empty where a token was folded into a later one."""
    branch: list[int] = field(default_factory=list)
    """The nodes of `inputs`."""
    nodes: int = 0
    links: Links | None = None
    fixed: frozenset[int] = frozenset()
    """Of the latest words, those that must stay."""

    def copy(self) -> "Reading":
        lists = self.tokens[:], self.units[:], self.mentions[:], self.parts[:], self.inputs[:], self.branch[:]
        return Reading(*lists, self.nodes, self.links, self.fixed)


def _since(mentions: Sequence[MovedWord], unit: int) -> list[MovedWord]:
    return list(takewhile(lambda mention: mention.unit >= unit, reversed(mentions)))


class TokenReader:
    """`runner` is None where no word moves, as in sentence scope."""

    def __init__(
        self,
        segmenter: Segmenter,
        runner: FlowRunner | None,
        codebooks: Callable[[Entry], Codebook | None],
        settings: Settings,
    ) -> None:
        self.segmenter, self.runner, self.strength = segmenter, runner, settings.strength
        self._inputs = Inputs(segmenter, codebooks, settings.strength)
        self._protection = settings.protection
        self._start = None
        if runner and settings.stand_ins and settings.strength >= COLLAPSE_FROM:
            people = People(runner.is_ordinary, settings.hide)
            self._start = Links(Linker(people, settings.phrases, causal=True))
        self._namings: dict[tuple, Naming] = {}

    def read(
        self, readings: Sequence[Reading], tokens: Sequence[Sequence[int]], views: Sequence[int]
    ) -> list[tuple[list[Node], list[View]]]:
        """Advance each reading by its tokens. Returns its new nodes, and its last tokens' views."""
        stops = [self._scan(*row) for row in zip(readings, tokens, views, strict=True)]
        windows = [window for row in stops for stop in row for window in stop.windows.values()]
        moves = dict(zip(windows, self.runner.words(windows), strict=True)) if self.runner else {}
        results = []
        for reading, row, count in zip(readings, stops, views, strict=True):
            nodes: list[Node] = []
            seen = [self._settle(reading, stop, moves, nodes) for stop in row]
            results.append((nodes, seen[len(seen) - count :]))
        return results

    def _scan(self, reading: Reading, tokens: Sequence[int], views: int) -> list[_Stop]:
        stops, units = [], reading.units
        changed = len(units) - 1
        if self.runner and not units:
            check_readable(self.segmenter.text(tokens), allow=True)
        for count, token in enumerate(tokens):
            reading.tokens.append(token)
            changed = min(changed, self.segmenter.push(units, reading.tokens, len(reading.tokens) - 1))
            if count >= len(tokens) - max(views, 1):
                first = max(0, changed - RIGHT)
                words = {
                    n: window(units, n) for n in range(first, len(units)) if self.runner and units[n].is_word
                }
                fixed = {
                    n for n, seen in words.items() if not is_movable(units, n) or self._protection.keeps(seen)
                }
                windows = {n: seen for n, seen in words.items() if n not in fixed}
                stops.append(_Stop(len(reading.tokens), first, units[first:], windows, fixed))
                changed = len(units) - 1
        return stops

    def _link(self, reading: Reading, stop: _Stop, before: Links) -> Redirects:
        first = max(0, before.settled - linking.BEHIND)
        reading.fixed = frozenset(n for n in reading.fixed if first <= n < stop.first_open) | stop.fixed
        findings = {mention.unit: mention.move for mention in _since(reading.mentions, first)}
        update = linking.advance(before, reading.units[first:], first, findings, set(reading.fixed))
        while reading.parts and reading.parts[-1].first.unit >= before.settled:
            reading.parts.pop()
        reading.links, reading.parts[len(reading.parts) :] = update.links, update.mentions
        key = update.people, update.labels
        if not any(key):
            return Redirects()
        if key not in self._namings:
            self._namings[key] = Naming(self.segmenter, *key)
        return self._namings[key].redirects(
            reading.tokens[max(0, stop.tokens - naming.LONGEST) : stop.tokens]
        )

    def _settle(
        self, reading: Reading, stop: _Stop, moves: dict[Window, Finding | None], nodes: list[Node]
    ) -> View:
        mentions, units = reading.mentions, reading.units
        units[stop.first_open :] = stop.open_units
        while mentions and mentions[-1].unit >= stop.first_open:
            mentions.pop()
        mentions += [
            MovedWord(n, w.word.strip(), move) for n, w in stop.windows.items() if (move := moves[w])
        ]

        # A move reaches back to the article before it, and to a hyphenated word that it absorbs.
        first, redirects = max(0, stop.first_open - 2), None
        if before := reading.links or self._start:
            first, redirects = max(0, min(first, before.settled - 2)), self._link(reading, stop, before)
        while units[first].glued:
            first -= 1
        moved = {mention.unit: mention.move.entry for mention in _since(mentions, first - 2 * MENTIONS)}
        parts = list(takewhile(lambda part: part.last.unit >= first, reversed(reading.parts)))
        inputs = self._inputs(units, reading.tokens, range(first, len(units)), stop.tokens, moved, parts)

        start = units[first].start
        old = reading.inputs[start:]
        same = next((n for n, (a, b) in enumerate(zip(old, inputs, strict=False)) if a != b), len(old))
        del reading.branch[len(reading.branch) - sum(map(len, old[same:])) :]
        reading.inputs[start:] = inputs
        for fresh in (item for items in inputs[same:] for item in items):
            nodes.append(Node(fresh, len(reading.branch), reading.branch[-1] if reading.branch else -1))
            reading.branch.append(reading.nodes)
            reading.nodes += 1
        last, recent = units[-1].text, "".join(unit.text for unit in units[-5:])
        return View(reading.branch[-1], tuple(mentions[-MENTIONS:]), len(units) - 1, last, recent, redirects)
