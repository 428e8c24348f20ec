"""The main stage of `train-detector`, which trains the encoder's adapter, the posterior and all heads."""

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
    summed_cross_entropy,
    tag_losses,
)
from dice_hf.training.detector.routers import role_labels, routers_of
from dice_hf.training.detector.sampling import LabelledRow, RowSampler
from dice_hf.training.loop import TrainingRun
from dice_hf.training.texts.labels import NAME, is_labelled

PACKS = 4
"""The packs in one step. A pack is the rows that fill one pass through the encoder."""
SINGLE_WORDS = 24
"""The words without context that are added for each pack."""
ADAPTER_RATE, RATE = 8e-4, 1e-3
WARM_START_SCALE = 0.4
"""Multiplies the learning rates when a trained detector is trained further."""
GUESS_WEIGHT = 0.3
"""The weight of a name's gender and classes, which can only be guessed."""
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
"""The weight of each loss, which is summed over the words, or the rows, that it has labels for."""
TOPIC_MARGIN = 0.5
"""Subtracted from the topic logit after training, since keeping a private name is worse than hiding a
famous one."""


def topic_margin_of(detector: DiceDetector) -> float:
    """Return the margin that was subtracted from a trained detector's topic logit."""
    config = detector.config
    if not config.topic_head:
        return 0.0
    # Detectors that do not record their margin had 0.5 if they have span heads, and otherwise 2.
    return config.training.get("topic_margin", 0.5 if config.span_heads else 2.0)


def _topic_labels(rows: Sequence[LabelledRow]) -> list[int]:
    return [
        int(term.topic) if row.whole and term and term.topic is not None else IGNORE
        for row in rows
        for term, *_ in row.targets
    ]


def fit_adapter_and_heads(
    detector: DiceDetector, sampler: RowSampler, run: TrainingRun, steps: int, start_margin: float | None
) -> None:
    """Train the detector as a VAE with supervised heads.

    Reconstructing each word's embedding keeps the latent space general enough for heads that are added later.
    `start_margin` is the topic margin of the detector that the weights came from, or None if they are new.
    """
    reader, posterior, device = sampler.reader, detector.latent.posterior, detector.device
    topic_head, span_heads, routers = detector.topic_head, detector.span_heads, routers_of(detector)
    assert topic_head and span_heads
    run.seed("reader")
    model = trainable_encoder(reader)
    reconstruct = nn.Linear(detector.config.latent_size, reader.width).to(device)
    # This layer is not saved. On a warm start, random weights in it would undo what the adapter has learned.
    nn.init.zeros_(reconstruct.weight)

    def role_loss(router: Router, attribute: str, z: Tensor, terms: Sequence[object]) -> Tensor:
        labels = role_labels(router, attribute, [term if is_labelled(term) else None for term in terms])  # type: ignore[arg-type]
        return summed_cross_entropy(router.layers(z[list(labels)]), list(labels.values()))

    def loss(batch: list[int], step: int) -> dict[str, Tensor]:
        packs = [sampler.pack(run.base_seed * 2**32 + number) for number in batch]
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
        losses["topic"] = summed_cross_entropy(topic_head(z[: len(targets)]), _topic_labels(rows))
        losses["role"] = torch.stack([role_loss(*pair, z, terms[: len(targets)]) for pair in routers]).sum()
        is_name = torch.tensor([term is not None and term.role == NAME for term in terms], device=device)
        word_weights = torch.where(is_name, GUESS_WEIGHT, 1.0)
        losses["finding"] = losses["classes"] = z.new_zeros((), dtype=torch.float32)
        for name, classes in detector.attributes.items():
            logits = detector.latent.head(name)(z).float()
            whether, which = head_losses(logits, class_labels(terms, name, classes))
            losses["finding"] = (
                losses["finding"] + (whether * word_weights if name == "gender" else whether).sum()
            )
            losses["classes"] = losses["classes"] + (which * word_weights).sum()
        losses = {name: value / len(terms) for name, value in losses.items()}
        reconstruction = (reconstruct(z).float() - features[:, : reader.width]).square().sum(-1).mean()
        kl = gaussian.kl().float().mean()
        bound = BOUND_WEIGHT * (reconstruction + annealed(step, steps) * kl)
        total = sum(WEIGHTS[name] * value for name, value in losses.items()) + bound * 64 / reader.width
        return {"loss": total, **losses, "reconstruction": reconstruction, "kl": kl}

    def batches(step: int) -> list[int]:
        return [*range(step * PACKS, (step + 1) * PACKS)]

    heads = [detector.latent.head(name).scopes["words"] for name in detector.attributes]
    parts = posterior, topic_head, span_heads, reconstruct, *heads, *(router for router, _ in routers)
    # A short run has too few steps to recover from large ones, so it takes smaller ones still.
    scale = 1.0 if start_margin is None else min(WARM_START_SCALE, steps / 1000)
    # At rank 0 the adapter holds whole layers, which need a lower rate than a LoRA.
    groups = [
        (list(reader.adapter.parameters()), scale * ADAPTER_RATE * (1 if reader.layout.rank else 0.15)),
        ([p for part in parts for p in part.parameters()], scale * RATE),
        ([reader.shapes], 2 * scale * RATE),
    ]
    topic_bias = topic_head[-1].get_parameter("bias")
    topic_bias[1] += start_margin or 0.0
    run.optimise("reader", groups, loss, steps=steps, batches=batches, weight_decay=0.01)
    topic_bias[1] -= TOPIC_MARGIN
