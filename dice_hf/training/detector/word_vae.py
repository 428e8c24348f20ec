"""Trains the word posterior as a VAE. No language model is in the loop, so it takes seconds."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.encoder import FLAGS, WORD_BLOCKS
from dice_hf.latent.posterior import annealed
from dice_hf.training.detector.word_examples import WordExample
from dice_hf.training.loop import Run
from dice_hf.vocabulary.terms import NEUTRAL, Classes

BATCH = 256
IGNORE = -100
# The evidence bound sums over hundreds of dimensions; this brings it level with the supervised terms.
BOUND_WEIGHT = 0.01


def class_labels(
    rows: Sequence[Classes], attributes: Mapping[str, list[str]], device: torch.device
) -> Tensor:
    """Class numbers, as `[rows, attributes]`."""
    table = [
        [classes.index(dict(row).get(name, NEUTRAL)) for name, classes in attributes.items()] for row in rows
    ]
    return torch.tensor(table, device=device)


def word_labels(detector: DiceDetector, examples: Sequence[WordExample]) -> tuple[Tensor, Tensor]:
    """Each example's classes and role. Only a group word in context has a role."""
    numbers = {role["name"]: number for number, role in enumerate(detector.config.roles)}
    roles = [numbers[e.term.role] if e.term and not e.without_context else IGNORE for e in examples]
    classes = class_labels(
        [e.term.classes if e.term else () for e in examples], detector.attributes, detector.device
    )
    return classes, torch.tensor(roles, device=detector.device)


def blurred(features: Tensor) -> Tensor:
    """Drop single features, and the whole embedding block: memorising does not help on unseen words."""
    blocks, flags = features[:, :-FLAGS].unflatten(1, (WORD_BLOCKS, -1)), features[:, -FLAGS:]
    keep = torch.ones(len(blocks), WORD_BLOCKS, 1, device=blocks.device)
    keep[:, 0, 0] = (torch.rand(len(blocks), device=blocks.device) > 0.3) | (flags[:, 2] == 0)
    # One mask for a few rows at a time: drawing the random numbers costs more than the layers do.
    mask = dropout(torch.ones_like(blocks[:16]), 0.3).repeat(len(blocks) // 16 + 1, 1, 1)[: len(blocks)]
    return torch.cat([(blocks * keep * mask).flatten(1), flags], 1)


def train_word_vae(
    detector: DiceDetector, run: Run, examples: Sequence[WordExample], features: Tensor
) -> None:
    """Fit the posterior. Reconstruction keeps the space general; the class and role terms organise it."""
    recipe, posterior, width = run.recipe, detector.latent.posterior, detector.encoder.width
    classes, roles = word_labels(detector, examples)
    sizes = [len(names) for names in detector.attributes.values()] + [len(detector.config.roles)]
    run.seed("word-vae")
    latent = detector.config.latent_size
    reconstruct, classify = (
        nn.Linear(latent, width).to(detector.device),
        nn.Linear(latent, sum(sizes)).to(detector.device),
    )

    def loss(batch: list[int], step: int) -> dict[str, Tensor]:
        rows = features[batch].float()
        gaussian = posterior(blurred(rows))
        z = gaussian.sample()
        # The word's state on its own, or without context its embedding.
        meaning = torch.where(rows[:, -FLAGS + 2, None] > 0, rows[:, width : 2 * width], rows[:, :width])
        reconstruction = (reconstruct(z) - meaning).square().sum(-1).mean()
        labels = [*classes[batch].T, roles[batch]]
        logits = classify(z).float().split(sizes, -1)
        supervised = sum(
            cross_entropy(*pair, reduction="sum") for pair in zip(logits, labels, strict=True)
        ) / len(batch)
        kl, beta = gaussian.kl().mean(), recipe.kl_weight * annealed(step, recipe.word_vae_steps)
        total = supervised + BOUND_WEIGHT * (reconstruction + beta * kl)
        return {"loss": total, "reconstruction": reconstruction, "kl": kl, "beta": kl.new_tensor(beta)}

    parameters = [*posterior.parameters(), *reconstruct.parameters(), *classify.parameters()]
    batches = run.random_batches("word-vae", len(examples), BATCH)
    run.optimise(
        "word-vae", [(parameters, 2e-3)], loss, steps=recipe.word_vae_steps, batches=batches, weight_decay=0.1
    )
