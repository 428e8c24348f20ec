"""Fits a detector's heads and its router."""

from collections.abc import Mapping

import torch
from torch import Tensor

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.space import LatentSpace
from dice_hf.latent.energy import And, Energy, Is
from dice_hf.training.classifying import fit_classifiers
from dice_hf.training.loop import Run

NOISE = 0.6
"""As a share of the latents' spread."""


def _noise(z: Tensor) -> Tensor:
    return NOISE * z.std(0).square().mean().sqrt()


def fit_heads(space: LatentSpace, z: Tensor, labels: Tensor, run: Run) -> None:
    """Fit all of a space's heads. `labels` holds a column of class numbers for each head."""
    networks = [space.head(name).scopes[space.scope] for name in space.heads]
    fit_classifiers(f"{space.scope}-heads", networks, z, labels, run, noise=_noise(z))


def every_target(attributes: Mapping[str, list[str]]) -> list[Energy]:
    """Every dial: all attributes neutral, each alone, and each class of each."""
    singles: list[Energy] = [Is(name, label) for name, classes in attributes.items() for label in classes]
    return [And(tuple(Is(name) for name in attributes)), *singles]


def fit_router(detector: DiceDetector, z: Tensor, classes: Tensor, roles: Tensor, run: Run) -> None:
    """Teach the router to find a group word's role wherever the flow has left its latent."""
    options, space = detector.dials().flow, detector.latent
    joint, *singles = every_target(detector.attributes)
    points, labels = [space.flow(z, joint, options)[-1]], [roles]
    run.seed("router")
    for target in singles:
        named = classes[:, list(detector.attributes).index(target.attributes[0])].nonzero()[:, 0]
        rows = named[torch.randperm(len(named))[: len(z) // 12]]
        points.append(space.flow(z[rows], target, options)[-1])
        labels.append(roles[rows])
    networks = [detector.router.layers]
    fit_classifiers("router", networks, torch.cat(points), torch.cat(labels)[:, None], run, noise=_noise(z))
