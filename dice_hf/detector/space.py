"""A latent space: the posterior that encodes into it, and the heads that define energies on it."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from dice_hf.detector.heads import DiceAttributeHead
from dice_hf.latent.energy import Beliefs, Energy, on_host
from dice_hf.latent.flow import FlowOptions, flow
from dice_hf.latent.posterior import Posterior
from dice_hf.latent.precision import Float32Module

SURELY_NEUTRAL = 0.98
"""A word is in no doubt if every head gives at least this probability that it is neutral."""


class Descent(NamedTuple):
    """What the flow did to one latent."""

    classes: dict[str, str]
    """The class that each head saw in the latent at the start, unless that was neutral."""
    path: Tensor
    """The latent at each step, as `[points, width]`."""


def least_neutrality(beliefs: Beliefs, attributes: Iterable[str]) -> Tensor:
    """Return each latent's lowest probability of being neutral in these attributes, or 1 if none is given."""
    _, any_log_p = next(iter(beliefs.values()))
    log_neutral = [beliefs[name][1][:, 0] for name in attributes]
    return torch.stack([torch.zeros_like(any_log_p[:, 0]), *log_neutral]).amin(0).exp()


def named_classes(beliefs: Beliefs, threshold: float) -> list[dict[str, str]]:
    """Return each latent's likeliest class for each attribute in which it is not neutral.

    Neutral is judged first, by `threshold` on its energy, since a head can see a group and be unsure which.
    """
    _, any_log_p = next(iter(beliefs.values()))
    named: list[dict[str, str]] = [{} for _ in range(len(any_log_p))]
    for name, (classes, log_p) in beliefs.items():
        likeliest = log_p[:, 1:].argmax(-1) + 1
        indices = torch.where(-log_p[:, 0] > threshold, likeliest, 0)
        for latent_classes, index in zip(named, indices.tolist(), strict=True):
            if index:
                latent_classes[name] = classes[index]
    return named


class LatentSpace(Float32Module):
    """A posterior with the attribute heads that were trained on its latents.

    `scope` says what a latent stands for. A detector's space is of "words", and a checkpoint with sentence
    scope has a second, of the "sentence".
    """

    def __init__(self, scope: str, posterior: Posterior, heads: Iterable[DiceAttributeHead]) -> None:
        super().__init__()
        self.scope, self.posterior = scope, posterior
        self.heads = nn.ModuleDict({head.config.attribute: head for head in heads})
        self.eval()

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, or the heads' dropout would decide what moves."""
        return super().train(False)

    def classes(self) -> dict[str, list[str]]:
        """Return each attribute that has a head, with its classes."""
        return {name: self.head(name).config.classes for name in self.heads}

    def head(self, attribute: str) -> DiceAttributeHead:
        return self.heads[attribute]  # type: ignore[return-value]

    def head_configs(self) -> list[dict[str, Any]]:
        return [self.head(name).config.to_diff_dict() for name in self.heads]

    def beliefs(self, z: Tensor, attributes: Iterable[str] | None = None) -> Beliefs:
        """Return each head's classes, with their log-probabilities for each latent."""
        heads = {name: self.head(name) for name in (self.heads if attributes is None else attributes)}
        return {name: (h.config.classes, h(z, self.scope).log_softmax(-1)) for name, h in heads.items()}

    def flow(self, z: Tensor, target: Energy, options: FlowOptions) -> Tensor:
        """Return the path of every latent down the target's energy, as `[points, latents, width]`."""
        attributes = target.attributes
        return flow(lambda point: target(self.beliefs(point, attributes)), z, options)

    def descend(
        self, z: Tensor, target: Energy, options: FlowOptions, beliefs: Beliefs | None = None
    ) -> dict[int, Descent]:
        """Run the flow on the latents that need it, and return those by row.

        A latent needs it if it shows a group in one of the target's attributes, and its energy is over the
        threshold. Pass `beliefs` if every head's beliefs about `z` are already on the CPU.
        """
        beliefs = beliefs or on_host(self.beliefs(z))
        named = named_classes(beliefs, options.threshold)
        attributes = set(target.attributes)
        # A target changes groups and never adds one, so each latent descends only its own part of the target.
        rows_by_energy: dict[Energy, list[int]] = {}
        for row, classes in enumerate(named):
            if classes.keys() & attributes and (energy := target.within(classes)) is not None:
                rows_by_energy.setdefault(energy, []).append(row)
        moved: dict[int, Descent] = {}
        for energy, candidates in rows_by_energy.items():
            is_over = (energy(beliefs) > options.threshold).tolist()
            if rows := [row for row in candidates if is_over[row]]:
                paths = self.flow(z[rows], energy, options)
                moved |= {row: Descent(named[row], paths[:, index]) for index, row in enumerate(rows)}
        return moved

    def digest(self) -> str:
        """Return a hash of the posterior, which each head that is trained on this space records."""
        digest = hashlib.sha256()
        for _, tensor in sorted(self.posterior.state_dict().items()):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def fits(self, head: DiceAttributeHead) -> bool:
        """Return whether the head records this space's digest, or the one that this space's heads record."""
        known = {self.digest(), *(self.head(name).config.space(self.scope) for name in self.heads)}
        return self.scope in head.scopes and head.config.space(self.scope) in known - {""}

    def add(self, head: DiceAttributeHead) -> None:
        """Add the part of a head that reads this space. It comes last, also where it replaces another."""
        if (name := head.config.attribute) in self.heads:
            del self.heads[name]
        self.heads[name] = head.part(self.scope).to(self.posterior.mean.weight.device).eval()
