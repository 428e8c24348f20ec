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
    def __init__(self, posteriors: Mapping[str, Posterior], heads: Iterable[DiceAttributeHead]) -> None:
        super().__init__()
        self.posteriors = nn.ModuleDict(posteriors)
        self.heads = nn.ModuleDict({head.config.attribute: head for head in heads})

    def classes(self) -> dict[str, list[str]]:
        return {name: self.head(name).config.classes for name in self.heads}

    def head(self, attribute: str) -> DiceAttributeHead:
        return self.heads[attribute]  # type: ignore[return-value]

    def beliefs(self, z: Tensor, scope: str, attributes: Iterable[str] | None = None) -> Beliefs:
        heads = {name: self.head(name) for name in (self.heads if attributes is None else attributes)}
        return {name: (head.config.classes, head(z, scope).log_softmax(-1)) for name, head in heads.items()}

    def flow(self, z: Tensor, scope: str, target: Energy, options: FlowOptions) -> Tensor:
        attributes = target.attributes
        return flow(lambda point: target(self.beliefs(point, scope, attributes)), z, options)

    def digest(self) -> str:
        """Identifies this space to the heads that were trained on it."""
        digest = hashlib.sha256()
        for _, tensor in sorted(self.posteriors.state_dict().items()):
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]
