"""The VAE's Gaussian posterior and its training schedule."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dice_hf.latent.precision import Float32Module


class Gaussian(NamedTuple):
    """A diagonal Gaussian for each row."""

    mean: Tensor
    log_variance: Tensor

    def sample(self) -> Tensor:
        return self.mean + torch.randn_like(self.mean) * (self.log_variance / 2).exp()

    def kl(self) -> Tensor:
        """Return the divergence from the standard normal prior, in nats for each row."""
        return (self.mean.square() + self.log_variance.exp() - 1 - self.log_variance).sum(-1) / 2


class Posterior(Float32Module):
    """q(z | span), from the span's encoder features. Inference uses its mean."""

    def __init__(self, features: int, hidden: int, latent: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, hidden)
        self.mean = nn.Linear(hidden, latent)
        self.log_variance = nn.Linear(hidden, latent)
        nn.init.constant_(self.log_variance.bias, -3.0)

    def forward(self, features: Tensor) -> Gaussian:
        hidden = nn.functional.gelu(self.hidden(features))
        return Gaussian(self.mean(hidden), self.log_variance(hidden).clamp(-10, 4))


def annealed(step: int, steps: int, cycles: int = 4) -> float:
    """Return the factor on the KL weight, which rises from 0 to 1 over the first half of each cycle."""
    return min(1.0, 2 * (step * cycles / steps % 1))
