"""Fits the encoder's adapter, the word posterior and all heads together."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.roles import Router
from dice_hf.latent.posterior import annealed
from dice_hf.training.classifying import IGNORE
from dice_hf.training.detector.build import trainable_encoder
from dice_hf.training.detector.losses import (
    FINDING_WEIGHT,
    class_labels,
    head_losses,
    purpose_loss,
    summed,
    tag_losses,
)
from dice_hf.training.detector.routers import role_labels, routers_of
from dice_hf.training.detector.sampling import LabelledRow, RowSampler
from dice_hf.training.loop import Run
from dice_hf.training.texts.labels import NAME, is_labelled

PACKS = 4
"""Passes in a step."""
SINGLE_WORDS = 24
ADAPTER_RATE, RATE = 8e-4, 1e-3
GUESS_WEIGHT = 0.3
BOUND_WEIGHT = 0.01
"""The VAE's loss sums over hundreds of dimensions. This weight brings it level with the other losses."""
WEIGHTS = {
    "finding": FINDING_WEIGHT,
    "classes": 2.0,
    "role": 4.0,
    "topic": 10.0,
    "person": 9.0,
    "kind": 2.0,
    "joins": 4.0,
    "verb": 8.0,
    "asks": 10.0,
    "purpose": 30.0,
}
"""Of each loss, which is summed over the words, or the rows, that it has labels for."""
TOPIC_MARGIN = 0.5
"""Taken off a topic's logit after training: keeping a private name is worse than hiding a famous one."""


def _topic_labels(rows: Sequence[LabelledRow]) -> list[int]:
    return [
        int(term.topic) if row.whole and term and term.topic is not None else IGNORE
        for row in rows
        for term, *_ in row.targets
    ]


def fit_reader(detector: DiceDetector, sampler: RowSampler, run: Run, steps: int, warm: bool) -> None:
    """A VAE, as for the frozen encoder: reconstruction keeps the space general for heads added later.

    `warm` says that the reader has been trained before.
    """
    reader, posterior, device = sampler.reader, detector.latent.posterior, detector.device
    topic_head, span_heads, routers = detector.topic_head, detector.span_heads, routers_of(detector)
    assert topic_head and span_heads
    run.seed("reader")
    model, reconstruct = (
        trainable_encoder(reader),
        nn.Linear(detector.config.latent_size, reader.width).to(device),
    )
    nn.init.zeros_(
        reconstruct.weight
    )  # It is not saved, and random weights would undo what a warm reader knows.

    def role_loss(router: Router, attribute: str, z: Tensor, terms: Sequence[object]) -> Tensor:
        labels = role_labels(router, attribute, [term if is_labelled(term) else None for term in terms])  # type: ignore[arg-type]
        return summed(router.layers(z[list(labels)]), list(labels.values()))

    def loss(batch: list[int], step: int) -> dict[str, Tensor]:
        packs = [sampler.pack(run.recipe.seed * 2**32 + number) for number in batch]
        rows = [item for pack in packs for item in pack]
        words, alone = zip(*sampler.single_words(SINGLE_WORDS * len(batch)), strict=True)
        targets = [target for item in rows for target in item.targets]
        terms = [*(target.term for target in targets), *alone]
        read = reader.read([[item.row for item in pack] for pack in packs], model)
        features = torch.cat([read.words, reader.embed_without_context(words)])
        noisy = dropout(features, 0.1)
        gaussian = posterior(noisy)
        z = gaussian.sample()

        losses = tag_losses(span_heads, noisy[: len(targets)], targets)
        losses["purpose"] = purpose_loss(span_heads, dropout(read.rows, 0.1), [item.purpose for item in rows])
        losses["topic"] = summed(topic_head(z[: len(targets)]), _topic_labels(rows))
        losses["role"] = torch.stack([role_loss(*pair, z, terms[: len(targets)]) for pair in routers]).sum()
        is_name = torch.tensor([term is not None and term.role == NAME for term in terms], device=device)
        guess = torch.where(is_name, GUESS_WEIGHT, 1.0)
        for name, classes in detector.attributes.items():
            found, which = head_losses(
                detector.latent.head(name)(z).float(), class_labels(terms, name, classes)
            )
            losses["finding"] = (found * guess if name == "gender" else found).sum() + losses.get(
                "finding", 0
            )
            losses["classes"] = (which * guess).sum() + losses.get("classes", 0)
        losses = {name: value / len(terms) for name, value in losses.items()}
        reconstruction = (reconstruct(z).float() - features[:, : reader.width]).square().sum(-1).mean()
        kl = gaussian.kl().float().mean()
        bound = BOUND_WEIGHT * (reconstruction + run.recipe.kl_weight * annealed(step, steps) * kl)
        total = sum(WEIGHTS[name] * value for name, value in losses.items()) + bound * 64 / reader.width
        return {"loss": total, **losses, "reconstruction": reconstruction, "kl": kl}

    def batches(step: int) -> list[int]:
        return [*range(step * PACKS, (step + 1) * PACKS)]

    heads = [detector.latent.head(name).scopes["words"] for name in detector.attributes]
    parts = posterior, topic_head, span_heads, reconstruct, *heads, *(router for router, _ in routers)
    scale, bias = 0.7 if warm else 1.0, topic_head[-1].get_parameter("bias")
    groups = [
        (list(reader.adapter.parameters()), scale * ADAPTER_RATE * (1 if reader.layout.rank else 0.15)),
        ([p for part in parts for p in part.parameters()], scale * RATE),
        ([reader.shapes], 2 * scale * RATE),
    ]
    bias[1] += TOPIC_MARGIN * warm
    run.optimise("reader", groups, loss, steps=steps, batches=batches, weight_decay=0.01)
    bias[1] -= TOPIC_MARGIN
