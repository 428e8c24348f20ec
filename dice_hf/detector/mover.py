"""Text to latent to flow: decides what moves, and where to. Every scope shares this."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch
from torch import Tensor

from dice_hf.detector.dials import Dials
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.reader import Reader, Row
from dice_hf.detector.roles import Entry, Router
from dice_hf.detector.space import LatentSpace
from dice_hf.latent.energy import Beliefs, Energy, on_host
from dice_hf.latent.flow import point_along
from dice_hf.text.compounds import close_up
from dice_hf.text.hiding import Passage
from dice_hf.text.tables import with_keys
from dice_hf.text.units import Finding, Unit, Window, sentences, window
from dice_hf.text.wording import NUMBER

# A word that every head finds at least this neutral at a glance is not read in context. Most words are.
SURELY_NEUTRAL = 0.98
CHUNK = 2048


@dataclass(frozen=True, eq=False)
class Move:
    """Where the flow took a word."""

    entry: Entry
    before: dict[str, str]
    """The classes that the heads saw in it, neutral ones left out."""
    path: Tensor
    """Its latent along the flow, as `[points, width]`."""

    @property
    def finding(self) -> Finding:
        return Finding(
            self.entry.role_name, self.entry.slot, self.entry.wording, self.before, self.entry.classes
        )


def named_classes(beliefs: Beliefs, threshold: float) -> list[dict[str, str]]:
    """Each latent's classes. Neutral is judged first: a head can see a group and be unsure which."""
    rows: list[dict[str, str]] = [{} for _ in next(iter(beliefs.values()))[1]]
    for name, (classes, log_p) in beliefs.items():
        best = (log_p[:, 1:].argmax(-1) + 1) * (-log_p[:, 0] > threshold)
        for row, number in zip(rows, best.tolist(), strict=True):
            if number:
                row[name] = classes[number]
    return rows


class Mover:
    """Serves one call, and remembers what it has read."""

    def __init__(self, encoder: SpanEncoder, latent: LatentSpace, router: Router, dials: Dials) -> None:
        self.encoder, self.latent, self.router, self.dials = encoder, latent, router, dials
        self._attributes = dials.target.attributes
        self._suspect: dict[str, bool] = {}
        self._alone: dict[str, Tensor] = {}
        self._moves: dict[Window, Move | None] = {}

    def words(self, windows: Sequence[Window]) -> list[Move | None]:
        """Each window's move, or None where its word stays."""
        with torch.no_grad(), self._precision():
            self._glance({window.word for window in windows} - self._suspect.keys())
            fresh = [
                window
                for window in dict.fromkeys(windows)
                if self._suspect[window.word] and window not in self._moves
            ]
            for start in range(0, len(fresh), CHUNK):
                self._read(fresh[start : start + CHUNK])
        return [self._moves.get(window) for window in windows]

    def passages(self, passages: Sequence[Passage]) -> list[dict[int, Move]]:
        """For each whole text, the units that move."""
        if isinstance(self.encoder, Reader):
            wanted = [passage.readable for passage in passages]
            moves = self._read_whole(self.encoder, passages, wanted)
        else:
            wanted = [passage.free for passage in passages]
            moves = self.words(
                [window(p.units, n) for p, units in zip(passages, wanted, strict=True) for n in units]
            )
        rest = iter(moves)
        return [
            {n: move for n in units if (move := next(rest)) and self._holds(move, passage.units[n])}
            for passage, units in zip(passages, wanted, strict=True)
        ]

    def _holds(self, move: Move, unit: Unit) -> bool:
        if not unit.is_word:
            return move.entry.slot == NUMBER
        if move.entry.owner and not self.latent.head(move.entry.owner).config.optional:
            # A head that a user added has seen few words in context, and relies on the glance for the rest.
            with torch.no_grad(), self._precision():
                self._glance({unit.text} - self._suspect.keys())
            return self._suspect[unit.text]
        return True

    @property
    def finds_whole_names(self) -> bool:
        """The frozen encoder's heads know given names alone."""
        return isinstance(self.encoder, Reader)

    def is_ordinary(self, word: str) -> bool:
        """Whether the encoder knows it as one piece. A word that it has to spell out is no common word."""
        return len(self.encoder.pieces(word)) == 1 and word.isascii()

    def sentence_paths(self, texts: Sequence[str]) -> list[Tensor | None]:
        """The path of each sentence's latent, or None where it stays."""
        if not texts:
            return []
        with torch.no_grad(), self._precision():
            z = self.latent.posteriors["sentence"](self.encoder.sentences(texts)).mean
            moved = self._flow(z, "sentence")
        return [moved[row][1] if row in moved and text.strip() else None for row, text in enumerate(texts)]

    def prompts(self, texts: Sequence[str], strength: float) -> list[Tensor | None]:
        """One latent for each text: the mean of those of its sentences that moved, `strength` of the way."""
        parts = [sentences(text) for text in texts]
        distinct = list(dict.fromkeys(part for row in parts for part in row))
        paths = dict(zip(distinct, self.sentence_paths(distinct), strict=True))
        latents: list[Tensor | None] = []
        for row in parts:
            moved = [path[:, None] for part in row if (path := paths[part]) is not None]
            points = [point_along(path, strength) for path in moved]
            latents.append(torch.cat(points).mean(0) if points else None)
        return latents

    def _precision(self) -> AbstractContextManager:
        """Decisions are made in fp32, whatever the caller's autocast."""
        return torch.autocast(self.encoder.device.type, enabled=False)

    def _glance(self, words: Iterable[str]) -> None:
        encoder, space = self.encoder, self.latent
        simple = []
        for word in sorted(words):
            self._suspect[word] = encoder.needs_context(word)
            if encoder.pieces(word) and not self._suspect[word]:
                simple.append(word)
        if simple:
            z = space.posteriors["words"](encoder.glance(simple)).mean
            beliefs = space.beliefs(z, "words", self._attributes)
            neutral = torch.stack([log_p[:, 0] for _, log_p in beliefs.values()]).amin(0).exp()
            self._suspect.update(zip(simple, (neutral < SURELY_NEUTRAL).tolist(), strict=True))

    def _flow(self, z: Tensor, scope: str) -> dict[int, tuple[dict[str, str], Tensor]]:
        """For each row that names a group and is over the threshold: its classes, and its path."""
        dials, beliefs = self.dials, on_host(self.latent.beliefs(z, scope))
        named = named_classes(beliefs, dials.flow.threshold)
        groups: dict[Energy, list[int]] = {}
        for row, classes in enumerate(named):
            if (
                classes.keys() & set(self._attributes)
                and (target := dials.target.within(classes)) is not None
            ):
                groups.setdefault(target, []).append(row)
        moved: dict[int, tuple[dict[str, str], Tensor]] = {}
        for target, rows in groups.items():
            over = (target(beliefs) > dials.flow.threshold).tolist()
            if rows := [row for row in rows if over[row]]:
                path = self.latent.flow(z[rows], scope, target, dials.flow)
                moved |= {row: (named[row], path[:, number]) for number, row in enumerate(rows)}
        return moved

    def _read(self, windows: Sequence[Window]) -> None:
        moves = self._decide(self.encoder.words(windows, self._alone))
        self._moves.update(zip(windows, moves, strict=True))

    def _read_whole(
        self, reader: Reader, passages: Sequence[Passage], wanted: Sequence[Sequence[int]]
    ) -> list[Move | None]:
        rows: list[Row] = []
        numbers: list[int] = []
        count = 0
        for passage, units in zip(passages, wanted, strict=True):
            texts, places = with_keys(passage.text, passage.units)
            places = close_up(texts, [places[unit] for unit in units])
            read = {place: count + n for n, place in enumerate(dict.fromkeys(places))}
            rows += reader.stretches(texts, list(read))
            numbers += [read[place] for place in places]
            count += len(read)
        with torch.no_grad(), self._precision():
            moves = [move for features in reader.passes(rows) for move in self._decide(features)]
        return [moves[number] for number in numbers]

    def _decide(self, features: Tensor) -> list[Move | None]:
        space = self.latent
        moved = self._flow(space.posteriors["words"](features).mean, "words")
        moves: list[Move | None] = [None] * len(features)
        by_router: dict[Router, list[int]] = {}
        for row, (classes, _) in moved.items():
            # Heads keep their order, so a head added later never takes a word from an earlier one.
            owner = next(name for name in classes if name in self._attributes)
            by_router.setdefault(space.head(owner).router or self.router, []).append(row)
        for router, rows in by_router.items():
            end = torch.stack([moved[row][1][-1] for row in rows])
            for row, entry in zip(
                rows, router.choose(end, on_host(space.beliefs(end, "words"))), strict=True
            ):
                moves[row] = Move(entry, *moved[row])
        return moves
