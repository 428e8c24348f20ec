"""Text to latent to flow: decides which words move, and where to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from dice_hf.detector.dials import Dials
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.reader import Reader, Row
from dice_hf.detector.roles import Entry, Router
from dice_hf.detector.screening import SURELY_NEUTRAL, Screen
from dice_hf.detector.space import LatentSpace
from dice_hf.latent.energy import Beliefs, on_host
from dice_hf.text.compounds import close_up, with_man, with_person
from dice_hf.text.slots import slot
from dice_hf.text.tables import with_keys
from dice_hf.text.tagging import Tag, Tags
from dice_hf.text.units import Finding, Passage, Unit, Window, window

CHUNK, PASSES = 2048, 16
"""How many windows, and how many of the reader's passes, are decided together."""
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Where the flow took a word."""

    entry: Entry
    before: dict[str, str]
    """The classes that the heads saw in it, neutral ones left out."""
    path: Tensor
    """Its latent along the flow, as `[points, width]`."""
    certainty: float = 1.0
    topic: float = 0.0
    joins: bool = True

    @property
    def finding(self) -> Finding:
        entry = self.entry
        what = entry.role_name, entry.slot, entry.wording, self.before, entry.classes, entry.example
        return Finding(*what, self.certainty, self.topic, self, self.joins)


class Verdict(NamedTuple):
    move: Trajectory | None
    doubtful: bool


_NEUTRAL, _DOUBTFUL = Verdict(None, False), Verdict(None, True)


class FlowRunner:
    """Runs the encoder, the flow and the router for one call, and remembers what it has read."""

    def __init__(
        self,
        encoder: SpanEncoder,
        latent: LatentSpace,
        router: Router,
        topic_head: nn.Module | None,
        dials: Dials,
    ) -> None:
        self.encoder, self.latent, self.router, self.dials = encoder, latent, router, dials
        self._topic_head, self._attributes = topic_head, dials.target.attributes
        self._suspect: dict[str, bool] = {}
        self._alone: dict[str, Tensor] = {}
        self._windows: dict[Window, Verdict] = {}
        self._rows: dict[Row, list[Verdict]] = {}
        self.pause: Callable[[], object] = lambda: None
        """Called between stretches of reading."""

    def words(self, windows: Sequence[Window]) -> list[Trajectory | None]:
        """Each window's move, or None where its word stays."""
        pairs = zip(windows, self._read_windows(windows), strict=True)
        return [move and self._as_its_counterpart(move, window.word) for window, (move, _) in pairs]

    def tag(self, passages: Sequence[Passage]) -> list[Tags]:
        """For each whole text, the units that move and those in doubt."""
        self.pause()
        if not self._attributes:
            return [Tags({}, set(), {}) for _ in passages]
        wanted = [
            [n for n, unit in enumerate(passage.units) if unit.is_word or unit.text[-1:].isdecimal()]
            for passage in passages
        ]
        verdicts, found = iter(self._read_passages(passages, wanted)), []
        self.pause()
        for passage, units in zip(passages, wanted, strict=True):
            own = {n: verdict for n in units if (verdict := next(verdicts)).doubtful}
            moves = {n: move for n, (move, _) in own.items() if move and self._holds(move, passage.units[n])}
            findings = {n: self._finding(move, passage.units[n].text) for n, move in moves.items()}
            names = {n for n, one in findings.items() if one.slot == "name"}
            marked = {
                n + 2 for n in names if n + 1 < len(passage.units) and passage.units[n + 1].text in "-'’._"
            }
            tags = {
                n: Tag("", 0.5, n in names and (n - 1 in names or n in marked))
                for n in own
                if n in names or n not in findings
            }
            found.append(Tags(findings, set(own), tags))
        return found

    def purposes(self, passages: Sequence[Passage]) -> list[str]:
        return ["other"] * len(passages)

    def is_ordinary(self, word: str) -> bool:
        """Whether the encoder knows it as one piece. A word that it has to spell out is no common word."""
        return len(self.encoder.pieces(word)) == 1 and word.isascii()

    def _as_its_counterpart(self, move: Trajectory, word: str) -> Trajectory:
        """A compound in "man" or "woman", with the role that both have: that of the first, read alone."""
        if move.entry.classes or not slot(move.entry.slot).noun or not (shared := with_man(word)):
            return move
        ((other, _),) = self._read_windows([Window(("The",), f" {shared}", ())])
        fits = other and other.entry.slot == move.entry.slot and not other.entry.classes
        return replace(move, entry=other.entry) if other and fits else move

    def _finding(self, move: Trajectory, word: str) -> Finding:
        """A job that the router does not list keeps its stem, as in "boatperson", and so stays that job."""
        finding, shared = self._as_its_counterpart(move, word).finding, with_man(word)
        is_job = word.islower() and slot(finding.slot).noun and finding.before.keys() == {"gender"}
        if shared and is_job and not finding.after and shared not in self.router.terms:
            return finding._replace(wording=with_person(word) or finding.wording)
        return finding

    def _holds(self, move: Trajectory, unit: Unit) -> bool:
        if move.entry.slot == "name" and move.certainty <= (self.dials.name_threshold or 0):
            return False
        if not unit.is_word:
            return slot(move.entry.slot).digits
        if move.entry.owner and not self.latent.head(move.entry.owner).config.optional:
            # A head that a user added has seen few words in context, and knows the rest without it.
            self._screen([unit.text])
            return self._suspect[unit.text]
        return True

    def _paused(self, stretches: Iterable[T]) -> Iterator[T]:
        for stretch in stretches:
            yield stretch
            self.pause()

    def _precision(self) -> AbstractContextManager:
        """Decisions are made in fp32, whatever the caller's autocast."""
        return torch.autocast(self.encoder.device.type, enabled=False)

    def _neutrality(self, beliefs: Beliefs) -> list[float]:
        return torch.stack([beliefs[name][1][:, 0] for name in self._attributes]).amin(0).exp().tolist()

    @torch.no_grad()
    def _screen(self, words: Iterable[str]) -> None:
        """Note which words are worth reading in context, going by their embeddings alone."""
        encoder, fresh = self.encoder, sorted(set(words) - self._suspect.keys())
        if isinstance(encoder, Reader):
            self._suspect |= {word: self._tabled.suspects(word) for word in fresh}
            return
        self._suspect |= {word: encoder.needs_context(word) for word in fresh}
        if simple := [word for word in fresh if encoder.pieces(word) and not self._suspect[word]]:
            with self._precision():
                z = self.latent.posterior(encoder.embed_without_context(simple)).mean
                neutral = self._neutrality(self.latent.beliefs(z, self._attributes))
            self._suspect |= {
                word: belief < SURELY_NEUTRAL for word, belief in zip(simple, neutral, strict=True)
            }

    @cached_property
    def _tabled(self) -> Screen:
        assert isinstance(self.encoder, Reader)
        with self._precision():
            return Screen(self.encoder, self.latent, self._attributes)

    @torch.inference_mode()
    def _read_windows(self, windows: Sequence[Window]) -> list[Verdict]:
        self._screen(window.word for window in windows)
        fresh = [
            one for one in dict.fromkeys(windows) if self._suspect[one.word] and one not in self._windows
        ]
        with self._precision():
            for chunk in self._paused(fresh[start : start + CHUNK] for start in range(0, len(fresh), CHUNK)):
                z = self.latent.posterior(self.encoder.words(chunk, self._alone)).mean
                self._windows.update(zip(chunk, self._decide(z), strict=True))
        return [self._windows.get(window, _NEUTRAL) for window in windows]

    def _read_passages(self, passages: Sequence[Passage], wanted: Sequence[Sequence[int]]) -> list[Verdict]:
        pairs = zip(passages, wanted, strict=True)
        if not isinstance(self.encoder, Reader):
            return self._read_windows([window(passage.units, n) for passage, units in pairs for n in units])
        rows: list[Row] = []
        numbers: list[int] = []
        count = 0
        for passage, units in pairs:
            texts, places = with_keys(passage.text, passage.units)
            places = close_up(texts, [places[unit] for unit in units])
            read = {place: count + n for n, place in enumerate(dict.fromkeys(places))}
            rows += self.encoder.stretches(texts, list(read))
            numbers += [read[place] for place in places]
            count += len(read)
        self._read_rows(self.encoder, [row for row in dict.fromkeys(rows) if row not in self._rows])
        verdicts = [verdict for row in rows for verdict in self._rows[row]]
        return [verdicts[number] for number in numbers]

    @torch.inference_mode()
    def _read_rows(self, reader: Reader, rows: list[Row]) -> None:
        rows.sort(key=lambda row: -reader.size(row.units))  # For less padding.
        verdicts: list[Verdict] = []
        with self._precision():
            latents = (self.latent.posterior(features).mean for features in self._paused(reader.passes(rows)))
            # A step of the flow costs about the same for few latents as for many.
            while several := list(islice(latents, PASSES)):
                verdicts += self._decide(torch.cat(several), self._topic_head)
        rest = iter(verdicts)
        self._rows |= {row: list(islice(rest, len(row.wanted))) for row in rows}

    def _decide(self, z: Tensor, topic_head: nn.Module | None = None) -> list[Verdict]:
        space = self.latent
        neutral = self._neutrality(beliefs := on_host(space.beliefs(z)))
        verdicts = [_DOUBTFUL if belief < SURELY_NEUTRAL else _NEUTRAL for belief in neutral]
        moved = space.descend(z, self.dials.target, self.dials.flow, beliefs)
        by_router: dict[Router, list[int]] = {}
        for row, (classes, _) in moved.items():
            # Heads keep their order, so a head added later never takes a word from an earlier one.
            owner = next(name for name in classes if name in self._attributes)
            by_router.setdefault(space.head(owner).router or self.router, []).append(row)
        for router, rows in by_router.items():
            end = torch.stack([moved[row].path[-1] for row in rows])
            heads = [name for name in beliefs if name in router.attributes or name in self._attributes]
            entries = router.choose(end, on_host(space.beliefs(end, heads)))
            topics = topic_head(z[rows]).softmax(-1)[:, 1].tolist() if topic_head else [0.0] * len(rows)
            for row, entry, topic in zip(rows, entries, topics, strict=True):
                verdicts[row] = Verdict(Trajectory(entry, *moved[row], 1 - neutral[row], topic), True)
        return verdicts
