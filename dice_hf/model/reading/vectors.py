"""Finds or builds codebooks.

A codebook has one input vector for each of a router's entries, such as "parent" or "parent, female". One that
was never trained is built from the decoder's own embeddings.
"""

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

# For an entry with no wording: the adjectives that come closest to saying nothing.
_EMPTY = ("other", "new", "local")


def terms_of(role: Mapping[str, Any]) -> list[tuple[dict[str, str], list[str]]]:
    """Return a role's words for each set of classes, commonest first. Without a list, use its wordings."""
    neutral = dict(role["wordings"]).get("")
    table = by_classes(role.get("terms") or role["wordings"])
    return [(classes, words.split(", ")) for classes, words in table if classes and words != neutral]


class Embedder:
    """Fills a codebook with means of the decoder's embeddings."""

    def __init__(self, embedding: nn.Module, segmenter: Segmenter, device: torch.device) -> None:
        self.embedding, self.segmenter, self.device = embedding, segmenter, device

    def mean(self, words: Sequence[str]) -> Tensor:
        """Return a weighted mean of the embeddings of words, which are given commonest first.

        A word of several tokens gets little weight, since its pieces do not carry its meaning.
        """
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
    """Returns the codebook that holds an entry: the model's own, or that of an added head.

    A head's stored codebook fits only the decoder that it was made for. For any other, a new one is built.
    """

    def __init__(
        self, own: Codebook, latent: LatentSpace, embedding: nn.Module, segmenter: Segmenter
    ) -> None:
        self.own, self._latent, self._embedding, self._segmenter = own, latent, embedding, segmenter
        self._found: dict[nn.Module, Codebook] = {}

    def __call__(self, entry: Entry) -> Codebook:
        if not entry.owner:
            return self.own
        head, device = self._latent.head(entry.owner), self.own.vectors.device
        if head not in self._found:
            self._found[head] = self._for_head(head)
        return self._found[head].to(device)

    def _for_head(self, head: Any) -> Codebook:
        width, device = self.own.vectors.shape[1], self.own.vectors.device
        has_our_width = head.codebook and head.config.embedding_size == width
        if has_our_width and not differences(self._embedding, head.config.embeddings):
            return head.codebook
        with torch.inference_mode(False):
            empty = Codebook(len(head.router.entries), width).requires_grad_(False).to(device)
            return Embedder(self._embedding, self._segmenter, device).fill(empty, head.router)
