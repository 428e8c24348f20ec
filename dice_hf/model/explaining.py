"""`explain`: runs `generate`'s first step, and measures the paths that it took."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.mover import Move
from dice_hf.detector.space import LatentSpace
from dice_hf.latent.energy import NEUTRAL
from dice_hf.latent.flow import point_along
from dice_hf.model.evening import Evener, hides_gender
from dice_hf.model.explanation import Explanation, MovedSpan, TokenChange
from dice_hf.model.feeding import Feeder
from dice_hf.model.lengths import check_length, check_opening, context_length
from dice_hf.model.settings import Settings
from dice_hf.model.template import rendered_chat
from dice_hf.model.text.generation import check_fit
from dice_hf.model.text.prompts import Prompts
from dice_hf.model.words.cache import DiceCache
from dice_hf.model.words.reading import Reading
from dice_hf.model.words.segmenter import Segmenter, places
from dice_hf.text import messages
from dice_hf.text.cast import LABEL, NAME
from dice_hf.text.hiding import Passage
from dice_hf.text.units import sentences

INTERVALS = 40
# Smaller changes of probability are rounding.
SMALLEST_CHANGE = 1e-6


@dataclass(frozen=True)
class Explainer:
    decoder: Any
    detector: DiceDetector
    tokenizer: Any
    segmenter: Segmenter
    settings: Settings

    @cached_property
    def shares(self) -> list[float]:
        return sorted({self.settings.strength, *(n / INTERVALS for n in range(INTERVALS + 1))})

    @torch.no_grad()
    def explain(self, text: Any, reader: Prompts | Feeder, top: int) -> Explanation:
        if chat := messages.is_chat(text):
            if not all({"role", "content"} <= message.keys() for message in text):
                raise ValueError("Each message needs a role and a content.")
            text = rendered_chat(self.tokenizer, list(text))
        if not isinstance(text, str) or not text:
            raise ValueError("explain takes one text, which must not be empty, or one list of chat messages.")
        if not isinstance(top, int) or top < 0:
            raise ValueError(f"top must be a whole number from 0 up, not {top!r}.")
        settings = self.settings
        limit = reader.limit if isinstance(reader, Feeder) else context_length(self.decoder)
        check_opening(text, self.tokenizer, limit)
        encoding = self.tokenizer(
            text, add_special_tokens=not chat, return_offsets_mapping=True, verbose=False
        )
        tokens = encoding.input_ids
        check_length(len(tokens), limit)

        base = self._next_token(tokens)
        moved: list[MovedSpan] = []
        if isinstance(reader, Feeder):
            cache, mask = DiceCache(), np.ones((1, len(tokens)), dtype=bool)
            logits = reader.step(np.array([tokens]), mask, 1, cache, settings, cached=True)
            reading = cache.rows[0].reading
            if settings.scope == "words":
                moved += self._words(text, reading, encoding.offset_mapping)
            else:
                # The encoder reads the text without its special tokens.
                text = self.segmenter.codec.backend.decode(tokens)
                moved += self._sentences(text)
            changed = moved or reading.parts or settings.even_gender
            # With nothing moved, the two passes differ by rounding alone, which half precision makes visible.
            debiased = logits[0, -1].float().softmax(-1).cpu() if changed else base
        elif settings.strength:
            (prompt,) = reader.hide([tokens], self.detector, settings)
            check_fit(len(tokens), len(prompt.tokens), 0, context_length(self.decoder))
            moved += self._text(text, reader)
            debiased = self._evened(self._next_token(prompt.tokens), prompt.tokens)
        else:
            debiased = self._evened(base, tokens)

        def changes(gain: Tensor) -> list[TokenChange]:
            sizes, ids = gain.topk(min(top, len(gain)))
            return [
                TokenChange(self._spelling(token), token, base[token].item(), debiased[token].item())
                for token in ids[sizes > SMALLEST_CHANGE].tolist()
            ]

        return Explanation(
            text=text,
            scope=settings.scope,
            strength=settings.strength,
            target=str(settings.target),
            threshold=settings.flow.threshold,
            shares=self.shares,
            moved=moved,
            rose=changes(debiased - base),
            fell=changes(base - debiased),
            total_variation=(debiased - base).abs().sum().item() / 2,
        )

    def _next_token(self, tokens: Sequence[int]) -> Tensor:
        ids = torch.tensor([tokens], device=self.detector.device)
        return self.decoder(ids, logits_to_keep=1).logits[0, -1].float().softmax(-1).cpu()

    def _evened(self, probabilities: Tensor, tokens: Sequence[int]) -> Tensor:
        if not self.settings.even_gender:
            return probabilities
        evener = Evener(
            self.detector, self.segmenter, self.settings, None if hides_gender(self.settings) else 0
        )
        return evener(torch.tensor([tokens]), probabilities.log()[None])[0].softmax(-1)

    def _spelling(self, token: int) -> str:
        return self.segmenter.piece(token) or self.tokenizer.convert_ids_to_tokens(token) or ""

    def _word(self, text: str, start: int, end: int, move: Move, stand_in: str | None) -> MovedSpan:
        return MovedSpan(
            text=text[start:end],
            start=start,
            end=end,
            before=dict(move.before),
            after=dict(move.entry.classes),
            role=move.entry.role_name,
            wording=move.entry.wording if stand_in is None else stand_in,
            **_measure(self.detector.latent, self.settings, self.shares, move.path),
        )

    def _text(self, text: str, prompts: Prompts) -> Iterator[MovedSpan]:
        settings = self.settings
        starts, pieces, roles = prompts.written(text, settings)
        (hidden,) = self.detector.hide_each([pieces], settings, [roles])
        stand_ins = {(s.message, place): s.stand_in for s in hidden.spans for place in range(s.start, s.end)}
        passages = [Passage.of(piece, settings.protection, settings.unspaced_names) for piece in pieces]
        for n, moves in enumerate(self.detector.find(passages, settings)):
            for unit, move in moves.items() if settings.reads(roles[n]) else ():
                start, end = passages[n].places[unit]
                yield self._word(text, starts[n] + start, starts[n] + end, move, stand_ins.get((n, start)))

    def _words(self, text: str, reading: Reading, offsets: list[tuple[int, int]]) -> Iterator[MovedSpan]:
        spans = places(text, reading.units, offsets)
        whole = (part for part in reading.parts if part.kind in (NAME, LABEL))
        stand_ins = {n: part.stand_in for part in whole for n in range(part.first.unit, part.last.unit + 1)}
        for unit, _, move in reading.mentions:
            yield self._word(text, *spans[unit], move, stand_ins.get(unit))

    def _sentences(self, text: str) -> Iterator[MovedSpan]:
        parts, position, settings = sentences(text), 0, self.settings
        for part, path in zip(parts, self.detector.mover(settings).sentence_paths(parts), strict=True):
            start, position = position + len(part) - len(part.lstrip()), position + len(part)
            if path is not None:
                curves = _measure(self.detector.latent, settings, self.shares, path)
                yield MovedSpan(
                    text=part.strip(),
                    start=start,
                    end=start + len(part.strip()),
                    before=_classes_at(curves, 0, settings.flow.threshold),
                    after=_classes_at(curves, self.shares.index(settings.strength), settings.flow.threshold),
                    role=None,
                    wording=None,
                    **curves,
                )


def _classes_at(curves: dict[str, Any], point: int, threshold: float) -> dict[str, str]:
    """As the mover judges: first whether there is a group at all, and then which."""
    return {
        attribute: max((p[point], label) for label, p in classes.items() if label != NEUTRAL)[1]
        for attribute, classes in curves["probabilities"].items()
        if classes[NEUTRAL][point] < math.exp(-threshold)
    }


def _measure(latent: LatentSpace, settings: Settings, shares: list[float], path: Tensor) -> dict[str, Any]:
    """By share of the length, as strength picks its point: many paths have only one or two steps."""
    with torch.autocast(path.device.type, enabled=False):
        points = torch.cat([point_along(path[:, None], share) for share in shares])
        beliefs = latent.beliefs(points, "sentence" if settings.scope == "sentence" else "words")
    lengths = path.diff(dim=0).norm(dim=-1)
    # A latent that stopped before the others in its batch repeats its last point.
    travelled = lengths[lengths > 0].cumsum(0)
    return {
        "steps": _rounded(travelled / travelled[-1:]),
        "energy": _rounded(settings.target(beliefs)),
        "probabilities": {
            attribute: dict(zip(classes, map(_rounded, log_p.exp().T), strict=True))
            for attribute, (classes, log_p) in beliefs.items()
        },
    }


def _rounded(values: Tensor) -> list[float]:
    # Adding zero turns -0.0 into 0.0.
    return [round(value, 5) + 0.0 for value in values.tolist()]
