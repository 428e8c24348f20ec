"""Text to latent to flow: decides which words move, and where to."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TypeVar

import torch
from torch import Tensor, nn

from dice_hf.detector.dials import Dials
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.purposes import choose_purpose
from dice_hf.detector.reader import Reader, Row
from dice_hf.detector.roles import Router
from dice_hf.detector.screening import SURELY_NEUTRAL, Screen
from dice_hf.detector.space import Descent, LatentSpace
from dice_hf.detector.span_heads import SpanHeads
from dice_hf.latent.energy import Beliefs, on_host
from dice_hf.text.slots import slot
from dice_hf.text.tagging import NO_TAG, PERSON, PURPOSES, Finding, Tag
from dice_hf.text.units import Passage, Unit, Window, window
from dice_hf.text.viewing.compounds import close_up, with_man, with_person
from dice_hf.text.viewing.tables import with_keys

CHUNK, PASSES = 2048, 16
"""How many windows, and how many of the reader's passes, are decided together."""
_WITHIN_A_NAME = re.compile(r"[ ._'’+-]|\. ")
T = TypeVar("T")


def _wanted(passage: Passage) -> list[int]:
    return [number for number, unit in enumerate(passage.units) if unit.is_tagged]


def _with_neighbours_joined(passage: Passage, tags: dict[int, Tag]) -> dict[int, Tag]:
    """Tag the names of a detector with no span heads: name words that stand together are one name."""
    joined, end = {}, 0
    for unit, tag in tags.items():
        if not tag.finding:
            tag = tag._replace(person=0.5)
        elif tag.finding.slot == "name":
            joins = bool(end and _WITHIN_A_NAME.fullmatch(passage.text, end, passage.places[unit][0]))
            tag = tag._replace(kind=PERSON, person=tag.finding.certainty, joins=joins)
            end = passage.places[unit][1]
        joined[unit] = tag
    return joined


class FlowRunner:
    """Runs the encoder, the flow and the router for one call, and remembers what it has read."""

    def __init__(
        self,
        encoder: SpanEncoder,
        latent: LatentSpace,
        router: Router,
        topic_head: nn.Module | None,
        dials: Dials,
        span_heads: SpanHeads | None = None,
        name_threshold: float = 0.0,
    ) -> None:
        """`name_threshold` is the detector's own, which the dial of that name overrides."""
        self.encoder, self.latent, self.router, self.dials = encoder, latent, router, dials
        self._topic_head, self._attributes = topic_head, dials.target.attributes
        self._span_heads = span_heads
        self._name_threshold = name_threshold if dials.name_threshold is None else dials.name_threshold
        self._purposes: dict[tuple[Sequence[str], bool], dict[str, float]] = {}
        self._suspect: dict[str, bool] = {}
        self._alone: dict[str, Tensor] = {}
        self._windows: dict[Window, Tag] = {}
        self._rows: dict[Row, list[Tag]] = {}
        self.pause: Callable[[], object] = lambda: None
        """Called between stretches of reading."""

    def words(self, windows: Sequence[Window]) -> list[Finding | None]:
        """Each window's move, or None where its word stays."""
        if not self._attributes:
            return [None] * len(windows)
        moves = (self._over_threshold(tag.finding) for tag in self._read_windows(windows))
        return [
            move and self._as_its_counterpart(move, w.word) for w, move in zip(windows, moves, strict=True)
        ]

    def tag(self, passages: Sequence[Passage]) -> list[dict[int, Tag]]:
        """Return each passage's tags by the index of their units. Units with `NO_TAG` are left out."""
        self.pause()
        if not (self._attributes or self._span_heads):
            return [{} for _ in passages]
        wanted = list(map(_wanted, passages))
        read, found = iter(self._read_passages(passages, wanted)), []
        self.pause()
        for passage, units in zip(passages, wanted, strict=True):
            tags = {n: self._checked(tag, passage.units[n]) for n in units if (tag := next(read)) != NO_TAG}
            found.append(tags if self._span_heads else _with_neighbours_joined(passage, tags))
        return found

    def _checked(self, tag: Tag, unit: Unit) -> Tag:
        """Return the tag with its finding's final wording, or with no finding if that does not hold."""
        if not tag.finding:
            return tag
        holds = self._over_threshold(tag.finding) and self._holds(tag.finding, unit)
        return tag._replace(finding=self._finding(tag.finding, unit.text) if holds else None)

    def purposes(self, passages: Sequence[Passage]) -> list[str]:
        """What each message asks for. A short one has been read already, in the pass with placeholders."""
        if not (self._span_heads and isinstance(reader := self.encoder, Reader)):
            return ["other"] * len(passages)
        rows = []
        for passage in passages:
            stretches, _ = self._stretches(reader, passage, _wanted(passage))
            outline = reader.outline(
                stretches[0].units if len(stretches) == 1 else [u.text for u in passage.units]
            )
            rows.append([outline, *(row for row in stretches if row.units != outline.units)])
        self._read_rows(
            reader, [row for own in rows for row in own if (row.units, row.ends) not in self._purposes]
        )
        beliefs = ([self._purposes[row.units, row.ends] for row in own] for own in rows)
        return [choose_purpose(outline, parts) for outline, *parts in beliefs]

    def is_ordinary(self, word: str) -> bool:
        """Whether the encoder knows it as one piece. A word that it has to spell out is no common word."""
        return len(self.encoder.pieces(word)) == 1 and word.isascii()

    def _as_its_counterpart(self, move: Finding, word: str) -> Finding:
        """A compound in "man" or "woman", with the role that both have: that of the first, read alone."""
        if move.entry.classes or not slot(move.entry.slot).noun or not (shared := with_man(word)):
            return move
        other = self._read_windows([Window(("The",), f" {shared}", ())])[0].finding
        fits = other and other.entry.slot == move.entry.slot and not other.entry.classes
        return replace(move, entry=other.entry) if other and fits else move

    def _finding(self, move: Finding, word: str) -> Finding:
        """A job that the router does not list keeps its stem, as in "boatperson", and so stays that job."""
        finding, shared = self._as_its_counterpart(move, word), with_man(word)
        is_job = word.islower() and slot(finding.slot).noun and finding.before.keys() == {"gender"}
        if shared and is_job and not finding.after and shared not in self.router.terms:
            return finding.with_entry(wording=with_person(word) or finding.wording)
        return finding

    def _over_threshold(self, move: Finding | None) -> Finding | None:
        return None if move and move.entry.slot == "name" and move.certainty <= self._name_threshold else move

    def _holds(self, move: Finding, unit: Unit) -> bool:
        if not unit.is_word:
            return slot(move.entry.slot).digits and unit.text[-1].isdecimal()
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
        certain = torch.zeros_like(next(iter(beliefs.values()))[1][:, 0])
        return (
            torch.stack([certain, *(beliefs[name][1][:, 0] for name in self._attributes)])
            .amin(0)
            .exp()
            .tolist()
        )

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
    def _read_windows(self, windows: Sequence[Window]) -> list[Tag]:
        self._screen(window.word for window in windows)
        fresh = [
            one for one in dict.fromkeys(windows) if self._suspect[one.word] and one not in self._windows
        ]
        with self._precision():
            for chunk in self._paused(fresh[start : start + CHUNK] for start in range(0, len(fresh), CHUNK)):
                verdicts = self._decide(*self._encode(self.encoder.words(chunk, self._alone)))
                self._windows.update(zip(chunk, verdicts, strict=True))
        return [self._windows.get(window, NO_TAG) for window in windows]

    def _read_passages(self, passages: Sequence[Passage], wanted: Sequence[Sequence[int]]) -> list[Tag]:
        pairs = zip(passages, wanted, strict=True)
        if not isinstance(self.encoder, Reader):
            return self._read_windows([window(passage.units, n) for passage, units in pairs for n in units])
        cut = [self._stretches(self.encoder, passage, units) for passage, units in pairs]
        self._read_rows(self.encoder, [row for rows, _ in cut for row in rows if row not in self._rows])
        found = []
        for rows, numbers in cut:
            verdicts = [verdict for row in rows for verdict in self._rows[row]]
            found += [verdicts[number] for number in numbers]
        return found

    @staticmethod
    def _stretches(reader: Reader, passage: Passage, units: Sequence[int]) -> tuple[list[Row], list[int]]:
        """The rows of a text, and the number of each of these units among those that the rows want."""
        texts, places = with_keys(passage.text, passage.units)
        places = close_up(texts, [places[unit] for unit in units])
        numbers = {place: number for number, place in enumerate(dict.fromkeys(places))}
        return list(reader.stretches(texts, list(numbers))), [numbers[place] for place in places]

    def _encode(self, features: Tensor) -> tuple[Tensor, list[Tag]]:
        """The words' latents, and their tags if the detector has learned any."""
        return self.latent.posterior(features).mean, self._span_heads.tags(
            features
        ) if self._span_heads else []

    @torch.inference_mode()
    def _read_rows(self, reader: Reader, rows: list[Row]) -> None:
        rows = sorted(dict.fromkeys(rows), key=lambda row: -reader.size(row.units))  # For less padding.
        verdicts: list[Tag] = []
        beliefs: list[list[float]] = []
        with self._precision():
            passes = self._paused(reader.passes(rows))
            # A step of the flow costs about the same for few latents as for many.
            while several := list(islice(passes, PASSES if reader.device.type == "cpu" else 1)):
                words, whole = map(torch.cat, zip(*several, strict=True))
                verdicts += self._decide(*self._encode(words), self._topic_head) if len(words) else []
                beliefs += self._span_heads.purpose(whole).softmax(-1).tolist() if self._span_heads else []
        rest = iter(verdicts)
        self._rows |= {row: list(islice(rest, len(row.wanted))) for row in rows}
        for row, own in zip(rows, beliefs, strict=False):
            self._purposes[row.units, row.ends] = dict(zip(PURPOSES, own, strict=True))

    def _descend(self, z: Tensor, beliefs: Beliefs, names: Sequence[int]) -> dict[int, Descent]:
        """The latents that move. A name also does under a `name_threshold` below the flow's own."""
        target, flow = self.dials.target, self.dials.flow
        moved = self.latent.descend(z, target, flow, beliefs)
        lower = -math.log1p(-min(max(self._name_threshold, 1e-3), 0.5))
        if lower < flow.threshold and (rest := [row for row in names if row not in moved]):
            more = self.latent.descend(z[rest], target, replace(flow, threshold=lower))
            moved |= {rest[number]: descent for number, descent in more.items()}
        return moved

    def _decide(self, z: Tensor, tags: Sequence[Tag], topic_head: nn.Module | None = None) -> list[Tag]:
        space = self.latent
        neutral = self._neutrality(beliefs := on_host(space.beliefs(z)))
        asked = [tag if tag.asks in ("", *self._attributes) else tag._replace(asks="") for tag in tags]
        verdicts = [
            tag._replace(doubtful=belief < SURELY_NEUTRAL)
            for belief, tag in zip(neutral, asked or [Tag()] * len(z), strict=True)
        ]
        moved = self._descend(
            z, beliefs, [n for n, tag in enumerate(tags) if tag.person > self._name_threshold]
        )
        by_router: dict[Router, list[int]] = {}
        for row, (classes, _) in moved.items():
            # Heads keep their order, so a head added later never takes a word from an earlier one.
            owner = next(name for name in classes if name in self._attributes)
            by_router.setdefault(space.head(owner).router or self.router, []).append(row)
        for router, rows in by_router.items():
            end = torch.stack([moved[row].path[-1] for row in rows])
            heads = [name for name in beliefs if name in router.attributes or name in self._attributes]
            names = {number for number, row in enumerate(rows) if verdicts[row].kind == PERSON}
            entries = router.choose(end, on_host(space.beliefs(end, heads)), names)
            topics = topic_head(z[rows]).softmax(-1)[:, 1].tolist() if topic_head else [0.0] * len(rows)
            for row, entry, topic in zip(rows, entries, topics, strict=True):
                tag = verdicts[row]
                score = tag.person if tags and entry.slot == "name" else 1 - neutral[row]
                move = Finding(entry, *moved[row], score, topic, tag.joins or not tags)
                verdicts[row] = tag._replace(doubtful=True, finding=move)
        return verdicts
