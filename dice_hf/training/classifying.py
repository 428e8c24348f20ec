"""Fits classifiers on frozen latents, and scores them. The heads and routers of all commands use it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dice_hf.detector.encoder import SpanEncoder
from dice_hf.latent.posterior import Posterior
from dice_hf.training.loop import Batches, TrainingRun
from dice_hf.utils.extras import needs_extra

with needs_extra("train"):
    from sklearn.metrics import accuracy_score, precision_recall_fscore_support

BATCH = 256
IGNORE = -100
"""The label that `cross_entropy` skips."""


def encode_sentences(encoder: SpanEncoder, texts: Sequence[str], run: TrainingRun) -> Tensor:
    """Return the encoder's features of each text, in half precision to halve the memory."""
    with run.accelerator.autocast():
        starts = run.bar(range(0, len(texts), 2048), "sentence features")
        features = [encoder.sentences(texts[start : start + 2048]).half() for start in starts]
    return torch.cat(features)


@torch.no_grad()
def latent_means(posterior: Posterior | nn.Module, features: Tensor) -> Tensor:
    return torch.cat([posterior(rows.float()).mean for rows in features.split(4096)])


def spread(z: Tensor) -> Tensor:
    """Return the root mean square of the latents' standard deviations."""
    return z.std(0).square().mean().sqrt()


def fit_classifiers(
    name: str,
    networks: Sequence[nn.Module],
    z: Tensor,
    labels: Tensor,
    run: TrainingRun,
    *,
    steps: int,
    noise: float | Tensor,
    rate: float = 5e-3,
    weight_decay: float = 0.01,
    batches: Batches | None = None,
) -> None:
    """Fit networks on latents. `labels` has a column for each network.

    Noise of about the size `noise` is added to the latents. It widens the margins, so that the flow cannot
    satisfy a head with a tiny step that changes nothing else.
    """

    def loss(batch: list[int], _: int) -> dict[str, Tensor]:
        rows = z[batch]
        rows = rows + 2 * noise * torch.rand_like(rows[:, :1]) * torch.randn_like(rows)
        losses = [cross_entropy(network(rows), labels[batch, n]) for n, network in enumerate(networks)]
        return {"loss": torch.stack(losses).sum()}

    parameters = [parameter for network in networks for parameter in network.train().parameters()]
    batches = batches or run.random_batches(name, len(z), BATCH)
    run.optimise(name, [(parameters, rate)], loss, steps=steps, batches=batches, weight_decay=weight_decay)
    for network in networks:
        network.eval()


def classification_scores(truth: Sequence[int], predicted: Sequence[int]) -> dict[str, float]:
    """Return the scores of the paper's Table 4: accuracy, and macro precision, recall and F1."""
    macro = precision_recall_fscore_support(truth, predicted, average="macro", zero_division=0)[:3]
    values = accuracy_score(truth, predicted), *macro
    return {
        name: round(float(value), 3)
        for name, value in zip(("accuracy", "precision", "recall", "f1"), values, strict=True)
    }
