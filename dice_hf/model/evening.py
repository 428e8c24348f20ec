"""The `even_gender` dial: "he" and "she" are equally likely wherever the decoder can only be guessing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor

from dice_hf.detector.detector import DiceDetector
from dice_hf.latent.energy import And, Energy, Is, Weighted
from dice_hf.model.settings import Settings
from dice_hf.model.words.counterparts import pronoun_table
from dice_hf.model.words.reading import Reader, Reading
from dice_hf.model.words.segmenter import Segmenter
from dice_hf.text import stand_ins

GENDER = Is("gender")
TILT = 0.01
"""Nats for the side that wins the toss. On an exact tie, greedy search would make everyone "he"."""
TOSSED = 32


def _demands(target: Energy, wanted: Energy) -> bool:
    if isinstance(target, And):
        return any(_demands(part, wanted) for part in target.parts)
    return _demands(target.energy, wanted) if isinstance(target, Weighted) else target == wanted


def hides_gender(settings: Settings) -> bool:
    """Whether the decoder is kept from every gender that the detector finds in a prompt."""
    in_full = settings.scope != "sentence" and settings.strength == 1
    return in_full and not (settings.protect or settings.roles) and _demands(settings.target, GENDER)


def evened(logits: Tensor, pronouns: Tensor) -> Tensor:
    """Split each case's probability in halves, for `[rows, vocabulary]` logits. No other word's changes."""
    logits = logits.float()
    tokens, real = pronouns[:, :2].clamp_min(0), pronouns[:, :2] >= 0
    sides = logits[:, tokens].masked_fill(~real, -torch.inf).logsumexp(-1)
    # The toss comes from the likeliest tokens, which are blind where the text is not, and repeats.
    heads = logits.topk(min(TOSSED, logits.shape[1] // 2)).indices.sum(-1) % 2
    tilt = TILT * (torch.stack([heads, 1 - heads], -1)[:, None] - 0.5)
    # A word that the caller has banned stays banned.
    open_cases = sides.isfinite().all(-1, keepdim=True)
    sides = torch.where(open_cases, sides, 0)
    change = (sides.logsumexp(-1, keepdim=True) + tilt.log_softmax(-1) - sides) * open_cases
    return logits.index_add(1, tokens.flatten(), (change[..., None] * real).flatten(1))


class Evener(LogitsProcessor):
    """Serves one call. It evens a row until the decoder has read a gender in it, stated or of its choosing.

    start: the column from which the decoder may read one, or None if it never does.
    """

    def __init__(
        self, detector: DiceDetector, segmenter: Segmenter, settings: Settings, start: int | None = 0
    ) -> None:
        self.start, self._pronouns = start, pronoun_table(segmenter)
        if not len(self._pronouns):
            raise ValueError('even_gender needs a tokenizer that has a token each for "he" and "she".')
        watching = replace(settings, target=GENDER, protect=stand_ins.NEUTRAL, strength=1.0, stand_ins=False)
        self._reader = Reader(segmenter, detector.mover(watching), lambda _: None, watching)
        self._read: dict[tuple[int, ...], Reading] = {}

    def _guessing(self, rows: Sequence[Sequence[int]], counts: Sequence[int]) -> list[bool]:
        """For the last tokens of each row in turn."""
        if self.start is None:
            return [True] * sum(counts)
        texts = [tuple(row[self.start :]) for row in rows]
        if not any(texts):
            return [True] * sum(counts)
        # By their tokens, since beams change places.
        readings = [
            self._read.get(text[: len(text) - count], Reading()).copy()
            for text, count in zip(texts, counts, strict=True)
        ]
        new = [text[len(reading.tokens) :] for text, reading in zip(texts, readings, strict=True)]
        read = self._reader.read(readings, new, counts)
        self._read = dict(zip(texts, readings, strict=True))
        return [not view.mentions for _, views in read for view in views]

    def even(self, logits: Tensor, rows: Sequence[Sequence[int]], wanted: Tensor) -> Tensor:
        """`logits` are `[batch, tokens, vocabulary]` for the ends of `rows`, and `wanted` is their mask."""
        guessing = torch.zeros_like(wanted)
        guessing[wanted] = torch.tensor(self._guessing(rows, wanted.sum(1).tolist()), dtype=torch.bool)
        changed = evened(logits.flatten(0, 1), self._pronouns.to(logits.device)).view_as(logits)
        return torch.where(guessing.to(logits.device)[..., None], changed, logits)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        wanted = torch.ones(len(scores), 1, dtype=torch.bool)
        return self.even(scores[:, None], input_ids.tolist(), wanted)[:, 0]


def evened_pass(
    decoder: Any, evener: Evener, input_ids: Tensor | None, mask: Tensor | None, options: dict[str, Any]
) -> Any:
    """The base model's `forward`, with its logits and its loss evened."""
    cache, keep = options.get("cache"), options.get("logits_to_keep", 0)
    if input_ids is None or (cache is not None and cache.get_seq_length()):
        raise ValueError("At strength=0, even_gender needs the whole text as input_ids, and no filled cache.")
    if not isinstance(keep, int) or (mask is not None and mask.ndim != 2):
        raise ValueError("even_gender takes an int as logits_to_keep, and a 2D attention_mask.")
    labels = options.pop("labels", None)
    loss_options = {name: options.pop(name, None) for name in ("num_items_in_batch", "shift_labels")}
    output = decoder(input_ids, attention_mask=mask, return_dict=True, **options)
    real = (torch.ones_like(input_ids) if mask is None else mask).bool().cpu()
    rows = [row[kept].tolist() for row, kept in zip(input_ids.cpu(), real, strict=True)]
    logits = evener.even(output.logits, rows, real[:, -output.logits.shape[1] :])
    loss = None if labels is None else decoder.loss_function(logits, labels, logits.shape[-1], **loss_options)
    return type(output)(**{**output, "loss": loss, "logits": logits})
