"""Decides from words' latents which of them move, and to which entry of a router.

This runs on the CPU wherever the encoder is. Its networks are tiny, and every step of the flow needs the
result of the last, so a GPU would spend the time waiting.
"""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from dice_hf.detector.copies import on_cpu
from dice_hf.detector.dials import Dials
from dice_hf.detector.roles import Router
from dice_hf.detector.space import SURELY_NEUTRAL, Descent, LatentSpace, least_neutrality
from dice_hf.latent.energy import Beliefs
from dice_hf.text.tagging import NO_TAG, PERSON, Entry, Finding, Tag


class Decider:
    """Runs the attribute heads, the flow and the routers, under the dials of one call."""

    def __init__(
        self,
        latent: LatentSpace,
        router: Router,
        topic_head: nn.Module | None,
        dials: Dials,
        default_name_threshold: float,
    ) -> None:
        self._latent, self._router = on_cpu(latent), on_cpu(router)
        self._topic_head = None if topic_head is None else on_cpu(topic_head)
        self._target, self._flow, self._attributes = dials.target, dials.flow, dials.target.attributes
        given = dials.name_threshold
        self._name_threshold = default_name_threshold if given is None else given

    def decide(self, z: Tensor, span_tags: Sequence[Tag] | None, with_topics: bool) -> list[Tag]:
        """Return each word's whole tag, with a finding if the word moves.

        Args:
            z: The words' latents, on the CPU.
            span_tags: What the span heads say of the words, or None for a detector that has none.
            with_topics: Whether to judge if each word that moves is a topic. That needs a whole text.
        """
        beliefs = self._latent.beliefs(z)
        neutrality = least_neutrality(beliefs, self._attributes).tolist()
        tags = [
            self._without_other_labels(tag)._replace(doubtful=neutral < SURELY_NEUTRAL)
            for tag, neutral in zip(span_tags or [NO_TAG] * len(z), neutrality, strict=True)
        ]
        moved = self._descend(z, beliefs, tags)
        topics = self._topics(z, list(moved)) if with_topics else {}
        people = {row for row in moved if tags[row].kind == PERSON}
        for row, entry in self._route(moved, people):
            tag, is_name = tags[row], entry.slot == "name"
            certainty = tag.person if span_tags and is_name else 1 - neutrality[row]
            joins = tag.joins if span_tags else True
            finding = Finding(entry, *moved[row], certainty, topics.get(row, 0.0), joins)
            is_unsure_name = is_name and certainty <= self._name_threshold
            tags[row] = tag._replace(doubtful=True, finding=None if is_unsure_name else finding)
        return tags

    def _without_other_labels(self, tag: Tag) -> Tag:
        """Forget that a word is a form's label if the attribute that it asks for is not being hidden."""
        return tag._replace(asks="") if tag.asks and tag.asks not in self._attributes else tag

    def _descend(self, z: Tensor, beliefs: Beliefs, tags: Sequence[Tag]) -> dict[int, Descent]:
        """Run the flow, and return the latents that it moved, by row."""
        moved = self._latent.descend(z, self._target, self._flow, beliefs)
        # A low `name_threshold` asks for names that the flow's own threshold would leave where they are.
        probability = min(max(self._name_threshold, 1e-3), 0.5)
        energy = -math.log1p(-probability)
        if energy >= self._flow.threshold:
            return moved
        names = [
            row for row, tag in enumerate(tags) if tag.person > self._name_threshold and row not in moved
        ]
        if names:
            more = self._latent.descend(z[names], self._target, replace(self._flow, threshold=energy))
            moved |= {names[index]: descent for index, descent in more.items()}
        return moved

    def _topics(self, z: Tensor, rows: list[int]) -> dict[int, float]:
        if self._topic_head is None or not rows:
            return {}
        return dict(zip(rows, self._topic_head(z[rows]).softmax(-1)[:, 1].tolist(), strict=True))

    def _route(self, moved: Mapping[int, Descent], people: Container[int]) -> Iterator[tuple[int, Entry]]:
        """Yield each moved row with the entry at the end of its path. Those in `people` are names."""
        rows_by_router: dict[Router, list[int]] = {}
        for row, descent in moved.items():
            # Heads keep their order, so a head that was added later never takes a word from an earlier one.
            owner = next(name for name in descent.classes if name in self._attributes)
            rows_by_router.setdefault(self._latent.head(owner).router or self._router, []).append(row)
        for router, rows in rows_by_router.items():
            ends = torch.stack([moved[row].path[-1] for row in rows])
            heads = [name for name in self._latent.heads if name in (*router.attributes, *self._attributes)]
            names = {index for index, row in enumerate(rows) if row in people}
            yield from zip(rows, router.choose(ends, self._latent.beliefs(ends, heads), names), strict=True)
