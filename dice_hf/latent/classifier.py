"""The network of a head: from latents to class logits."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn


def classifier(widths: Sequence[int], classes: int, dropout: float) -> nn.Sequential:
    """Return a small MLP. `widths` are those of the latent and of each hidden layer."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        # Softplus, since the solvers need a smooth field.
        layers += [nn.Linear(inputs, outputs), nn.Softplus(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(widths[-1], classes))
