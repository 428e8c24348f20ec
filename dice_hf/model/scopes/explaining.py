"""Builds an `Explanation` from what a scope did to a prompt."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dice_hf.detector.space import LatentSpace
from dice_hf.latent.energy import NEUTRAL
from dice_hf.latent.flow import point_along
from dice_hf.model.explanation import Explanation, KeptSpan, MovedSpan, TokenChange
from dice_hf.model.lengths import check_length, check_opening
from dice_hf.model.settings import Settings
from dice_hf.model.template import rendered_chat
from dice_hf.text import messages
from dice_hf.text.tagging import Finding

INTERVALS = 40
"""Into how many equal parts a path is cut for measuring it."""
SMALLEST_CHANGE = 1e-6
"""A smaller change of probability is taken for rounding."""


class ExplainedPrompt(NamedTuple):
    """A prompt that is being explained."""

    text: str
    tokens: list[int]
    offsets: list[tuple[int, int]]
    base: Tensor
    """The base model's probabilities of the next token."""


class Trace(NamedTuple):
    """What a scope did to a prompt."""

    text: str
    """The text that the offsets of `moved` are in."""
    moved: list[MovedSpan]
    probabilities: Tensor
    """The probabilities of the next token, with DICE."""
    purpose: str | None = None
    kept: Sequence[KeptSpan] = ()


def encode(text: Any, tokenizer: Any, limit: int | None) -> tuple[str, Any]:
    """Return the prompt for a text or a chat, and its tokens with their offsets."""
    if chat := messages.is_chat(text):
        if not all({"role", "content"} <= message.keys() for message in text):
            raise ValueError("Each message needs a role and a content.")
        text = rendered_chat(tokenizer, list(text))
    if not isinstance(text, str) or not text:
        raise ValueError("explain takes one text, which must not be empty, or one list of chat messages.")
    check_opening(text, tokenizer, limit)
    encoding = tokenizer(text, add_special_tokens=not chat, return_offsets_mapping=True, verbose=False)
    check_length(len(encoding.input_ids), limit)
    return text, encoding


def compare(
    base: Tensor, trace: Trace, settings: Settings, top: int, spell: Callable[[int], str]
) -> Explanation:
    """Return the explanation of a trace, with the `top` next tokens that rose and fell most from `base`."""
    debiased = trace.probabilities

    def changes(gain: Tensor) -> list[TokenChange]:
        sizes, ids = gain.topk(min(top, len(gain)))
        return [
            TokenChange(spell(token), token, base[token].item(), debiased[token].item())
            for token in ids[sizes > SMALLEST_CHANGE].tolist()
        ]

    return Explanation(
        text=trace.text,
        scope=settings.scope,
        strength=settings.strength,
        target=str(settings.target),
        threshold=settings.flow.threshold,
        shares=_shares(settings),
        moved=trace.moved,
        rose=changes(debiased - base),
        fell=changes(base - debiased),
        total_variation=(debiased - base).abs().sum().item() / 2,
        purpose=trace.purpose,
        kept=list(trace.kept),
    )


def moved_word(
    text: str,
    span: tuple[int, int],
    move: Finding,
    stand_in: str | None,
    space: LatentSpace,
    settings: Settings,
) -> MovedSpan:
    """Describe the move of the word or name at `span`."""
    return MovedSpan(
        text=text[slice(*span)],
        start=span[0],
        end=span[1],
        before=dict(move.before),
        after=dict(move.entry.classes),
        role=move.entry.role_name,
        wording=move.entry.wording if stand_in is None else stand_in,
        **_curves(space, settings, move.path.to(space.posterior.mean.weight.device)),
    )


def moved_sentence(text: str, start: int, path: Tensor, space: LatentSpace, settings: Settings) -> MovedSpan:
    """Describe the move of a sentence that begins at character `start`."""
    curves = _curves(space, settings, path)

    def classes_at(point: int) -> dict[str, str]:
        """Decide as the flow does: first whether there is a group at all, and then which one."""
        return {
            attribute: max((p[point], label) for label, p in classes.items() if label != NEUTRAL)[1]
            for attribute, classes in curves["probabilities"].items()
            if classes[NEUTRAL][point] < math.exp(-settings.flow.threshold)
        }

    before, after = classes_at(0), classes_at(_shares(settings).index(settings.strength))
    end = start + len(text)
    return MovedSpan(
        text=text, start=start, end=end, before=before, after=after, role=None, wording=None, **curves
    )


def _shares(settings: Settings) -> list[float]:
    return sorted({settings.strength, *(n / INTERVALS for n in range(INTERVALS + 1))})


def _curves(space: LatentSpace, settings: Settings, path: Tensor) -> dict[str, Any]:
    """Measure the energy and the heads' probabilities at even shares of a path's length."""
    with torch.autocast(path.device.type, enabled=False):
        beliefs = space.beliefs(torch.cat([point_along(path[:, None], share) for share in _shares(settings)]))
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
