"""Reads a text causally, and says what the decoder should be fed in its place.

The text is cut into units: words, numbers, marks and spaces. A word's move can change while the next two
units arrive ("the black" becomes "the black hole"). The decoder is then fed again from that word on, so its
inputs form a tree: each token's logits come from the branch that was current when the token arrived.
Scoring and generating share this code.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from dice_hf.detector.runner import FlowRunner
from dice_hf.latent.codebook import Codebook
from dice_hf.model.reading import linking, naming
from dice_hf.model.reading.inputs import DecoderInput, InputBuilder
from dice_hf.model.reading.linking import LinkState
from dice_hf.model.reading.naming import NameRedirector, Redirects
from dice_hf.model.reading.segmenter import Segmenter, is_movable
from dice_hf.model.settings import COLLAPSE_FROM, Settings
from dice_hf.text.finding.mentions import Mention
from dice_hf.text.people import People
from dice_hf.text.replacing.linking import Linker
from dice_hf.text.scripts import check_readable
from dice_hf.text.tagging import Entry, Finding
from dice_hf.text.units import RIGHT, Unit, Window, window

RECENT_WORDS = 8
"""How many of the latest moved words the correction of references looks at."""


class MovedWord(NamedTuple):
    """A word that the flow moved."""

    unit: int
    """Its index among the text's units."""
    word: str
    finding: Finding


class InputNode(NamedTuple):
    """One input of the decoder, in the tree of all that it has been fed."""

    input: DecoderInput
    position: int
    parent: int
    """The number of the node before it on its branch, or -1."""


class TokenView(NamedTuple):
    """What was known when a token arrived. The token's logits may depend on nothing else."""

    node: int
    """The node whose output gives the token's logits."""
    moved: tuple[MovedWord, ...]
    """The latest moved words."""
    unit: int
    """The index of the last unit."""
    last: str
    """The text of the last unit, which may be part of a word."""
    recent: str
    """The text of the last few units."""
    redirects: Redirects | None = None
    """How to give the stand-ins' probability to the real names. None if names get no stand-ins."""


class _Snapshot(NamedTuple):
    """The end of a text just after one token arrived. A unit is open while its move may still change."""

    token_count: int
    first_open: int
    open_units: list[Unit]
    """The open units as they were then. Later tokens may have changed the last two."""
    windows: dict[int, Window]
    """Each open word that may move, with its context, by the index of its unit."""
    protected: set[int]
    """The open words that must stay."""


@dataclass
class Reading:
    """How far one row has been read. Nodes are numbered in the order in which they were made."""

    tokens: list[int] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)
    moved: list[MovedWord] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    """The names and terms that the moved words form, each with its stand-in."""
    inputs: list[tuple[DecoderInput, ...]] = field(default_factory=list)
    """What each token is fed as, on the current branch. Empty if the token was merged into a later one."""
    branch: list[int] = field(default_factory=list)
    """The numbers of the nodes that hold `inputs`."""
    node_count: int = 0
    links: LinkState | None = None
    protected: frozenset[int] = frozenset()
    """Which of the latest words must stay."""

    def copy(self) -> "Reading":
        lists = self.tokens[:], self.units[:], self.moved[:], self.mentions[:], self.inputs[:], self.branch[:]
        return Reading(*lists, self.node_count, self.links, self.protected)

    def moved_since(self, unit: int) -> list[MovedWord]:
        """Return the moved words from this unit on, the latest first."""
        return list(takewhile(lambda word: word.unit >= unit, reversed(self.moved)))


class TokenReader:
    """Turns the tokens of one call into the decoder's inputs. With no `runner`, no word ever moves."""

    def __init__(
        self,
        segmenter: Segmenter,
        runner: FlowRunner | None,
        codebooks: Callable[[Entry], Codebook | None],
        settings: Settings,
    ) -> None:
        self.segmenter, self.runner, self.strength = segmenter, runner, settings.strength
        self._builder = InputBuilder(segmenter, codebooks, settings.strength)
        self._protection = settings.protection
        self._first_links = None
        if runner and settings.stand_ins and settings.strength >= COLLAPSE_FROM:
            people = People(runner.is_ordinary, settings.hide)
            self._first_links = LinkState(Linker(people, settings.phrases, causal=True))
        self._redirectors: dict[tuple, NameRedirector] = {}

    def read(
        self, readings: Sequence[Reading], tokens: Sequence[Sequence[int]], view_counts: Sequence[int]
    ) -> list[tuple[list[InputNode], list[TokenView]]]:
        """Advance each row's reading by its tokens, with one call to the detector for the whole batch.

        Returns each row's new nodes, and the views of as many of its last tokens as `view_counts` asks for.
        """
        snapshots = [self._add_tokens(*row) for row in zip(readings, tokens, view_counts, strict=True)]
        windows = [window for row in snapshots for snapshot in row for window in snapshot.windows.values()]
        findings = dict(zip(windows, self.runner.words(windows), strict=True)) if self.runner else {}
        results = []
        for reading, row, count in zip(readings, snapshots, view_counts, strict=True):
            nodes: list[InputNode] = []
            views = [self._apply(reading, snapshot, findings, nodes) for snapshot in row]
            results.append((nodes, views[len(views) - count :]))
        return results

    def _add_tokens(self, reading: Reading, tokens: Sequence[int], view_count: int) -> list[_Snapshot]:
        """Cut the tokens into units, and take a snapshot after each token that needs a view."""
        snapshots, units = [], reading.units
        first_changed = len(units) - 1
        if self.runner and not units:
            check_readable(self.segmenter.text(tokens), allow=True)
        for number, token in enumerate(tokens):
            reading.tokens.append(token)
            changed = self.segmenter.push(units, reading.tokens, len(reading.tokens) - 1)
            first_changed = min(first_changed, changed)
            if number >= len(tokens) - max(view_count, 1):
                snapshots.append(self._snapshot(reading, max(0, first_changed - RIGHT)))
                first_changed = len(units) - 1
        return snapshots

    def _snapshot(self, reading: Reading, first_open: int) -> _Snapshot:
        units, windows, protected = reading.units, {}, set()
        for index in range(first_open, len(units)):
            if not (self.runner and units[index].is_word):
                continue
            context = window(units, index)
            if is_movable(units, index) and not self._protection.keeps(context):
                windows[index] = context
            else:
                protected.add(index)
        return _Snapshot(len(reading.tokens), first_open, units[first_open:], windows, protected)

    def _apply(
        self,
        reading: Reading,
        snapshot: _Snapshot,
        findings: dict[Window, Finding | None],
        nodes: list[InputNode],
    ) -> TokenView:
        """Bring the reading up to a snapshot, add the nodes that this takes, and return the token's view."""
        units = reading.units
        units[snapshot.first_open :] = snapshot.open_units
        while reading.moved and reading.moved[-1].unit >= snapshot.first_open:
            reading.moved.pop()
        for index, context in snapshot.windows.items():
            if finding := findings[context]:
                reading.moved.append(MovedWord(index, context.word.strip(), finding))

        # A move can also change the article before the word, or a word that a hyphen joins to it.
        first, redirects = snapshot.first_open - 2, None
        if links := reading.links or self._first_links:
            first = min(first, links.final - 2)
            redirects = self._link(reading, snapshot, links)
        first = max(0, first)
        while units[first].glued:
            first -= 1
        entries = {word.unit: word.finding.entry for word in reading.moved_since(first - 2 * RECENT_WORDS)}
        mentions = list(takewhile(lambda mention: mention.last.unit >= first, reversed(reading.mentions)))
        span = range(first, len(units))
        inputs = self._builder.build(units, reading.tokens, span, snapshot.token_count, entries, mentions)
        nodes += _branch_off(reading, units[first].start, inputs)

        moved, recent = tuple(reading.moved[-RECENT_WORDS:]), "".join(unit.text for unit in units[-5:])
        return TokenView(reading.branch[-1], moved, len(units) - 1, units[-1].text, recent, redirects)

    def _link(self, reading: Reading, snapshot: _Snapshot, links: LinkState) -> Redirects:
        """Give the latest mentions their stand-ins, and return how to redirect those to the real names."""
        first = max(0, links.final - linking.BEHIND)
        still_protected = frozenset(n for n in reading.protected if first <= n < snapshot.first_open)
        reading.protected = still_protected | snapshot.protected
        findings = {word.unit: word.finding for word in reading.moved_since(first)}
        update = linking.advance(links, reading.units[first:], first, findings, set(reading.protected))
        while reading.mentions and reading.mentions[-1].first.unit >= links.final:
            reading.mentions.pop()
        reading.mentions += update.mentions
        reading.links = update.links

        if not (update.people or update.labels):
            return Redirects()
        if (key := (update.people, update.labels)) not in self._redirectors:
            self._redirectors[key] = NameRedirector(self.segmenter, *key)
        end = snapshot.token_count
        return self._redirectors[key].redirects(reading.tokens[max(0, end - naming.LONGEST) : end])


def _branch_off(reading: Reading, start: int, inputs: list[tuple[DecoderInput, ...]]) -> list[InputNode]:
    """Replace the inputs from token `start` on. Return new nodes for them, from the first that differs."""
    old = reading.inputs[start:]
    same = next((n for n, (a, b) in enumerate(zip(old, inputs, strict=False)) if a != b), len(old))
    out_of_date = sum(map(len, old[same:]))
    del reading.branch[len(reading.branch) - out_of_date :]
    reading.inputs[start:] = inputs
    nodes = []
    for token_inputs in inputs[same:]:
        for one in token_inputs:
            nodes.append(InputNode(one, len(reading.branch), reading.branch[-1] if reading.branch else -1))
            reading.branch.append(reading.node_count)
            reading.node_count += 1
    return nodes
