"""What detectors that were stored by earlier releases need, since they lack an adapter or span heads."""

import re
from collections.abc import Iterable, Sequence

import torch

from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.space import SURELY_NEUTRAL, LatentSpace, least_neutrality
from dice_hf.text.tagging import PERSON, Tag
from dice_hf.text.units import Passage

_GAP_IN_A_NAME = re.compile(r"[ ._'’+-]|\. ")


def with_names_joined(passage: Passage, tags: dict[int, Tag]) -> dict[int, Tag]:
    """Fill in what the span heads would say: name words that stand together are one person's name."""
    joined, name_end = {}, 0
    for unit, tag in tags.items():
        start, end = passage.places[unit]
        if not tag.finding:
            tag = tag._replace(person=0.5)
        elif tag.finding.slot == "name":
            joins = bool(name_end and _GAP_IN_A_NAME.fullmatch(passage.text, name_end, start))
            tag = tag._replace(kind=PERSON, person=tag.finding.certainty, joins=joins)
            name_end = end
        joined[unit] = tag
    return joined


class FrozenScreen:
    """The `Screen` of a detector without an adapter. It has no table, as a word's case matters to it."""

    def __init__(self, encoder: SpanEncoder, latent: LatentSpace, attributes: Sequence[str]) -> None:
        self._encoder, self._latent, self._attributes = encoder, latent, attributes
        self._is_suspect: dict[str, bool] = {}

    @torch.no_grad()
    def suspects(self, words: Iterable[str]) -> set[str]:
        """Return the words that may name a group, and so must be read in their context."""
        encoder, distinct = self._encoder, set(words)
        unseen = sorted(distinct - self._is_suspect.keys())
        self._is_suspect |= {word: encoder.needs_context(word) for word in unseen}
        if simple := [word for word in unseen if len(encoder.pieces(word)) == 1]:
            with torch.autocast(encoder.device.type, enabled=False):
                z = self._latent.posterior(encoder.embed_without_context(simple)).mean
                neutrality = least_neutrality(self._latent.beliefs(z, self._attributes), self._attributes)
            for word, neutral in zip(simple, neutrality.tolist(), strict=True):
                self._is_suspect[word] = neutral < SURELY_NEUTRAL
        return {word for word in distinct if self._is_suspect[word]}
