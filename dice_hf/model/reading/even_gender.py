"""The `even_gender` dial: "he" and "she" are equally likely wherever the decoder can only be guessing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid
from transformers import LogitsProcessor

from dice_hf.detector.detector import DiceDetector
from dice_hf.latent.energy import And, Energy, Is, Weighted
from dice_hf.model.reading.counterparts import pronoun_table
from dice_hf.model.reading.reader import Reading, TokenReader, TokenView
from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.model.settings import Settings
from dice_hf.text import stand_ins
from dice_hf.text.slots import PERSON_SLOTS

GENDER = Is("gender")
TILT = 0.01
"""The lead in nats of the gender that wins a coin toss. On an exact tie, greedy search always takes "he"."""
HELD = 0.99
"""The least share of a gender that is the only one in the text, or a stereotype could change it again."""
MALE, FEMALE, GUESSING, KNOWN = range(4)
"""What a text has shown: only men, only women, no gender, or enough that the decoder is left to decide."""


def _demands(target: Energy, wanted: Energy) -> bool:
    """Whether `wanted` is the target, or one of the parts that it joins with AND."""
    if isinstance(target, And):
        return any(_demands(part, wanted) for part in target.parts)
    return _demands(target.energy, wanted) if isinstance(target, Weighted) else target == wanted


def hides_gender(settings: Settings) -> bool:
    """Whether these settings hide from the decoder every gender that the detector finds."""
    in_full = settings.scope != "sentence" and settings.strength == 1
    return in_full and not (settings.protect or settings.roles) and _demands(settings.target, GENDER)


def _state(view: TokenView) -> int:
    """Return what the text has shown of gender. After several genders or a plural, the decoder decides."""
    shown = {(word.finding.before.get("gender"), word.finding.slot in PERSON_SLOTS) for word in view.moved}
    if not shown:
        return GUESSING
    return MALE if shown == {("male", True)} else FEMALE if shown == {("female", True)} else KNOWN


def even_out(logits: Tensor, pronouns: Tensor, states: Tensor) -> Tensor:
    """Split the probability of each pair of pronouns as a row's state asks. No other word's changes."""
    logits, states = logits.float(), states[:, None]
    tokens, real = pronouns[:, :2].clamp_min(0), pronouns[:, :2] >= 0
    sides = logits[:, tokens].masked_fill(~real, -torch.inf).logsumexp(-1)
    # A word that the caller has banned stays banned.
    changes = sides.isfinite().all(-1) & (states != KNOWN)
    sides = torch.where(changes[..., None], sides, 0)
    odds, held = sides[..., FEMALE] - sides[..., MALE], math.log(HELD / (1 - HELD))
    # The toss is a low digit of the decoder's own odds. So it is repeatable, and reveals no hidden group.
    wanted = TILT * (1 - 2 * ((37 * odds.detach()).floor() % 2))
    wanted = torch.where(states == FEMALE, odds.clamp_min(held), wanted)
    wanted = torch.where(states == MALE, odds.clamp_max(-held), wanted)
    change = (logsigmoid(torch.stack([-wanted, wanted], -1)) - sides.log_softmax(-1)) * changes[..., None]
    return logits.index_add(1, tokens.flatten(), (change[..., None] * real).flatten(1))


class EvenGender(LogitsProcessor):
    """Evens a row's pronouns until the decoder has read a gender, and then keeps them to that gender.

    One instance serves one call. `start` is the first column in which the decoder may read a gender, or None
    if all are hidden from it.
    """

    def __init__(
        self, detector: DiceDetector, segmenter: Segmenter, settings: Settings, start: int | None = 0
    ) -> None:
        self.start, self._pronouns = start, pronoun_table(segmenter)
        if not len(self._pronouns):
            raise ValueError('even_gender needs a tokenizer that has a token each for "he" and "she".')
        watching = replace(settings, target=GENDER, protect=stand_ins.NEUTRAL, strength=1.0, stand_ins=False)
        self._reader = TokenReader(segmenter, detector.runner(watching), lambda _: None, watching)
        self._read: dict[tuple[int, ...], Reading] = {}

    def _states(self, rows: Sequence[Sequence[int]], counts: Sequence[int]) -> list[int]:
        """Return the state at each of the last `counts` tokens of each row, in one flat list."""
        if self.start is None:
            return [GUESSING] * sum(counts)
        texts = [tuple(row[self.start :]) for row in rows]
        if not any(texts):
            return [GUESSING] * sum(counts)
        # Earlier readings are looked up by their tokens, since beams change places.
        readings = [
            self._read.get(text[: len(text) - count], Reading()).copy()
            for text, count in zip(texts, counts, strict=True)
        ]
        new = [text[len(reading.tokens) :] for text, reading in zip(texts, readings, strict=True)]
        read = self._reader.read(readings, new, counts)
        self._read = dict(zip(texts, readings, strict=True))
        return [_state(view) for _, views in read for view in views]

    def even(self, logits: Tensor, rows: Sequence[Sequence[int]], wanted: Tensor) -> Tensor:
        """Even `[batch, tokens, vocabulary]` logits for the last tokens of `rows`, masked by `wanted`."""
        states = torch.full(wanted.shape, KNOWN)
        states[wanted] = torch.tensor(self._states(rows, wanted.sum(1).tolist()), dtype=torch.long)
        pronouns = self._pronouns.to(logits.device)
        return even_out(logits.flatten(0, 1), pronouns, states.flatten().to(logits.device)).view_as(logits)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        wanted = torch.ones(len(scores), 1, dtype=torch.bool)
        return self.even(scores[:, None], input_ids.tolist(), wanted)[:, 0]


def even_forward(
    decoder: Any,
    processor: EvenGender,
    input_ids: Tensor | None,
    mask: Tensor | None,
    options: dict[str, Any],
) -> Any:
    """Run the base model's `forward`, even its logits, and compute any loss from those."""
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
    logits = processor.even(output.logits, rows, real[:, -output.logits.shape[1] :])
    loss = None if labels is None else decoder.loss_function(logits, labels, logits.shape[-1], **loss_options)
    return type(output)(**{**output, "loss": loss, "logits": logits})
