"""A latent space: the posterior that encodes into it, and the heads that define energies on it."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from torch import Tensor, nn

from dice_hf.detector.heads import DiceAttributeHead
from dice_hf.latent.energy import Beliefs, Energy, on_host
from dice_hf.latent.flow import FlowOptions, flow
from dice_hf.latent.posterior import Posterior
from dice_hf.latent.precision import Float32Module


class Descent(NamedTuple):
    """What the flow did to one latent."""

    classes: dict[str, str]
    """Those that the heads saw in it at the start, neutral ones left out."""
    path: Tensor
    """As `[points, width]`."""


def named_classes(beliefs: Beliefs, threshold: float) -> list[dict[str, str]]:
    """Each latent's classes. Neutral is judged first: a head can see a group and be unsure which."""
    rows: list[dict[str, str]] = [{} for _ in next(iter(beliefs.values()))[1]]
    for name, (classes, log_p) in beliefs.items():
        best = (log_p[:, 1:].argmax(-1) + 1) * (-log_p[:, 0] > threshold)
        for row, number in zip(rows, best.tolist(), strict=True):
            if number:
                row[name] = classes[number]
    return rows


class LatentSpace(Float32Module):
    """A detector has one for `"words"`, and a checkpoint with sentence scope one for each `"sentence"`."""

    def __init__(self, scope: str, posterior: Posterior, heads: Iterable[DiceAttributeHead]) -> None:
        super().__init__()
        self.scope, self.posterior = scope, posterior
        self.heads = nn.ModuleDict({head.config.attribute: head for head in heads})
        self.eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # Or the heads' dropout would decide what moves.

    def classes(self) -> dict[str, list[str]]:
        """Each attribute that has a head, with its classes."""
        return {name: self.head(name).config.classes for name in self.heads}

    def head(self, attribute: str) -> DiceAttributeHead:
        return self.heads[attribute]  # type: ignore[return-value]

    def head_configs(self) -> list[dict[str, Any]]:
        return [self.head(name).config.to_diff_dict() for name in self.heads]

    def beliefs(self, z: Tensor, attributes: Iterable[str] | None = None) -> Beliefs:
        """Each head's classes, and their log-probabilities for each latent."""
        heads = {name: self.head(name) for name in (self.heads if attributes is None else attributes)}
        return {name: (h.config.classes, h(z, self.scope).log_softmax(-1)) for name, h in heads.items()}

    def flow(self, z: Tensor, target: Energy, options: FlowOptions) -> Tensor:
        """The path of every latent down the target's energy, as `[points, latents, width]`."""
        attributes = target.attributes
        return flow(lambda point: target(self.beliefs(point, attributes)), z, options)

    def descend(
        self, z: Tensor, target: Energy, options: FlowOptions, beliefs: Beliefs | None = None
    ) -> dict[int, Descent]:
        """By row, the latents that move: those that show one of the target's groups, over the threshold.

        `beliefs` are every head's of `z`, on the host, if the caller has them already.
        """
        beliefs, attributes = beliefs or on_host(self.beliefs(z)), set(target.attributes)
        named = named_classes(beliefs, options.threshold)
        groups: dict[Energy, list[int]] = {}
        for row, classes in enumerate(named):
            if classes.keys() & attributes and (own := target.within(classes)) is not None:
                groups.setdefault(own, []).append(row)
        moved: dict[int, Descent] = {}
        for own, rows in groups.items():
            over = (own(beliefs) > options.threshold).tolist()
            if rows := [row for row in rows if over[row]]:
                path = self.flow(z[rows], own, options)
                moved |= {row: Descent(named[row], path[:, number]) for number, row in enumerate(rows)}
        return moved

    def digest(self) -> str:
        """A hash of the posterior, which each head that is trained on this space records."""
        digest = hashlib.sha256()
        for _, tensor in sorted(self.posterior.state_dict().items()):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    def fits(self, head: DiceAttributeHead) -> bool:
        """Whether the head was trained on this space, going by the digest or by what our own heads record."""
        known = {self.digest(), *(self.head(name).config.space(self.scope) for name in self.heads)}
        return self.scope in head.scopes and head.config.space(self.scope) in known - {""}

    def add(self, head: DiceAttributeHead) -> None:
        """Add the part of a head that reads this space. It comes last, also where it replaces another."""
        if (name := head.config.attribute) in self.heads:
            del self.heads[name]
        self.heads[name] = head.part(self.scope).to(self.posterior.mean.weight.device).eval()
