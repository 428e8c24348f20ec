"""The latent space: a posterior for each scope, and the heads that define energies on it."""

import hashlib
from collections.abc import Iterable, Mapping

from torch import Tensor, nn

from dice_hf.detector.heads import DiceAttributeHead
from dice_hf.latent.energy import Beliefs, Energy
from dice_hf.latent.flow import FlowOptions, flow
from dice_hf.latent.posterior import Posterior
from dice_hf.latent.precision import Float32Module


class LatentSpace(Float32Module):
    def __init__(
        self, posteriors: Mapping[str, Posterior], heads: Iterable[DiceAttributeHead], separate: bool = False
    ) -> None:
        """With `separate`, checkpoints share the words' space, and each has its own for sentences."""
        super().__init__()
        self.separate = separate
        self.posteriors = nn.ModuleDict(posteriors)
        self.heads = nn.ModuleDict({head.config.attribute: head for head in heads})

    def classes(self, scope: str = "words") -> dict[str, list[str]]:
        """Of each attribute whose head reads this scope's latents."""
        return {
            name: self.head(name).config.classes for name in self.heads if scope in self.head(name).scopes
        }

    def head(self, attribute: str) -> DiceAttributeHead:
        return self.heads[attribute]  # type: ignore[return-value]

    def beliefs(self, z: Tensor, scope: str, attributes: Iterable[str] | None = None) -> Beliefs:
        names = self.classes(scope) if attributes is None else attributes
        heads = {name: self.head(name) for name in names}
        return {name: (head.config.classes, head(z, scope).log_softmax(-1)) for name, head in heads.items()}

    def flow(self, z: Tensor, scope: str, target: Energy, options: FlowOptions) -> Tensor:
        attributes = target.attributes
        return flow(lambda point: target(self.beliefs(point, scope, attributes)), z, options)

    def digest(self, scope: str | None = None) -> str:
        """Identifies this space, or one scope of it, to the heads that were trained on it."""
        scope = scope or ("words" if self.separate else None)
        digest = hashlib.sha256()
        for _, tensor in sorted((self.posteriors[scope] if scope else self.posteriors).state_dict().items()):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]
