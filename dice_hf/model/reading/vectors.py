"""Finds the codebook for an entry, and starts one from a decoder's own embeddings, with no training."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dice_hf.detector.roles import Router, by_classes
from dice_hf.detector.space import LatentSpace
from dice_hf.hub.fingerprint import differences
from dice_hf.latent.codebook import Codebook
from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.text.tagging import Entry

# The closest that one word comes to no adjective at all.
_EMPTY = ("other", "new", "local")


def terms_of(role: Mapping[str, Any]) -> list[tuple[dict[str, str], list[str]]]:
    """A role's words by their classes, commonest first. One that lists none has its wordings."""
    neutral = dict(role["wordings"]).get("")
    table = by_classes(role.get("terms") or role["wordings"])
    return [(classes, words.split(", ")) for classes, words in table if classes and words != neutral]


class Embedder:
    def __init__(self, embedding: nn.Module, segmenter: Segmenter, device: torch.device) -> None:
        self.embedding, self.segmenter, self.device = embedding, segmenter, device

    def mean(self, words: Sequence[str]) -> Tensor:
        """Of words given commonest first. One of several tokens counts for little: its pieces are not it."""
        spellings = [self.segmenter.spaced(word) for word in words]
        vectors = self.embedding(
            torch.tensor([t for ids in spellings for t in ids], device=self.device)
        ).float()
        weights = vectors.new_tensor(
            [len(ids) ** -4 / (rank + 1) for rank, ids in enumerate(spellings) for _ in ids]
        )
        return weights @ vectors / weights.sum()

    @torch.no_grad()
    def fill(self, codebook: Codebook, router: Router) -> Codebook:
        """Start each entry at the mean of the words that it stands for, every class counting the same."""
        for role, entries in zip(router.roles, router.by_role, strict=True):
            means = [(classes, self.mean(words)) for classes, words in terms_of(role)]
            for entry in entries:
                covered = [mean for classes, mean in means if entry.classes.items() <= classes.items()]
                # The mean of a single class would be that class itself.
                if len(covered) < (1 if entry.classes else 2):
                    covered = [self.mean([entry.wording] if entry.wording else _EMPTY)]
                codebook.vectors[entry.index] = torch.stack(covered).mean(0)
        return codebook


class Codebooks:
    """An added head's own codebook serves only the decoder that it was made for. Others start one."""

    def __init__(
        self, own: Codebook, latent: LatentSpace, embedding: nn.Module, segmenter: Segmenter
    ) -> None:
        self.own, self._latent, self._embedding, self._segmenter = own, latent, embedding, segmenter
        self._found: dict[nn.Module, Codebook] = {}

    def __call__(self, entry: Entry) -> Codebook:
        if not entry.owner:
            return self.own
        head, (_, width), device = (
            self._latent.head(entry.owner),
            self.own.vectors.shape,
            self.own.vectors.device,
        )
        if head not in self._found:
            if head.codebook and head.config.embedding_size == width and self._fits(head.config.embeddings):
                self._found[head] = head.codebook
            else:
                assert head.router
                with torch.inference_mode(False):
                    fresh = Codebook(len(head.router.entries), width).requires_grad_(False).to(device)
                    self._found[head] = Embedder(self._embedding, self._segmenter, device).fill(
                        fresh, head.router
                    )
        return self._found[head].to(device)

    def _fits(self, recorded: Mapping[str, str]) -> bool:
        return not differences(self._embedding, recorded)
