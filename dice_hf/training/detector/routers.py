"""Fits the routers and the rarer heads once more, on the latents of the trained reader."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.roles import Router
from dice_hf.latent.energy import And, Energy, Is
from dice_hf.training.classifying import fit_classifiers
from dice_hf.training.detector.losses import FINDING_WEIGHT, class_labels, head_losses
from dice_hf.training.detector.sampling import RowSampler
from dice_hf.training.loop import Run
from dice_hf.training.texts.labels import is_labelled
from dice_hf.vocabulary.terms import NEUTRAL, Term

_PACKS = (
    None,
    "lexical",
    "line",
    "lexical",
    "optional",
    "sentence",
    "window",
    "lexical",
    "stated",
    "background",
    "lineage",
)
"""Documents hold few of the rarer roles."""
_RARE = ("age", "disability", "sexual_orientation")


def routers_of(detector: DiceDetector) -> list[tuple[Router, str]]:
    """Each router, with the attribute that it belongs to. The detector's own belongs to none."""
    heads = {name: detector.latent.head(name) for name in detector.attributes}
    return [(detector.router, ""), *((head.router, name) for name, head in heads.items() if head.router)]


def role_labels(router: Router, attribute: str, terms: Sequence[Term | None]) -> dict[int, int]:
    """For each term that is the router's, by its number: the number of its role."""
    numbers = {role["name"]: number for number, role in enumerate(router.roles)}
    # "Women" in a society's name has a role of its own, and is a `society` to the background's router.
    roles = [
        term and (term.role if term.role in numbers else dict(term.classes).get(attribute)) for term in terms
    ]
    return {n: numbers[role] for n, role in enumerate(roles) if role in numbers}


@torch.no_grad()
def _latents(
    detector: DiceDetector, sampler: RowSampler, run: Run, packs: int
) -> tuple[Tensor, list[Term | None]]:
    """Of each word in that many packs, which are of each kind in turn."""
    latents: list[Tensor] = []
    terms: list[Term | None] = []
    for start in run.bar(range(0, packs, len(_PACKS)), "latents"):
        rows = [sampler.pack(2**31 + start + n, only) for n, only in enumerate(_PACKS)]
        with run.accelerator.autocast():
            features = sampler.reader.read([[item.row for item in pack] for pack in rows])
        latents.append(detector.latent.posterior(features.words).mean)
        terms += (target.term for pack in rows for item in pack for target in item.targets)
    return torch.cat(latents), terms


def _fit_rare_heads(
    detector: DiceDetector, z: Tensor, terms: Sequence[Term | None], run: Run, steps: int
) -> None:
    """The reader meets the words of the optional heads too seldom."""
    heads = {name: detector.latent.head(name) for name in _RARE if name in detector.attributes}
    labels = {name: class_labels(terms, name, detector.attributes[name]) for name in heads}

    def loss(batch: list[int], _: int) -> dict[str, Tensor]:
        losses = (head_losses(head(z[batch]), labels[name][batch]) for name, head in heads.items())
        return {"loss": torch.stack([FINDING_WEIGHT * found + which for found, which in losses]).mean()}

    parameters = [p for head in heads.values() for p in head.scopes["words"].parameters()]
    batches = run.random_batches("rare-heads", len(z), 1024)
    run.optimise("rare-heads", [(parameters, 1.5e-3)], loss, steps=steps, batches=batches)


def _fit_routers(detector: DiceDetector, z: Tensor, terms: Sequence[Term], run: Run) -> None:
    """Teach each router to find a word's role wherever the flow has left its latent."""
    options, usual = detector.dials().flow, detector.default_attributes
    for router, owner in routers_of(detector):
        own, attributes = role_labels(router, owner, terms), [owner] if owner else usual
        run.seed("router", *attributes)
        plan: list[tuple[Energy, list[int]]] = [
            (And(tuple(map(Is, dict.fromkeys([*usual, *attributes])))), list(own))
        ]
        for name in attributes:
            named = [n for n in own if name in dict(terms[n].classes)]
            for label in detector.attributes[name]:
                share = torch.randperm(len(named))[: max(200, len(own) // (4 if label == NEUTRAL else 14))]
                plan.append((Is(name, label), [named[n] for n in share.tolist()]))
        ends = torch.cat([detector.latent.flow(z[rows], target, options)[-1] for target, rows in plan])
        labels = torch.tensor([[own[n]] for _, rows in plan for n in rows], device=z.device)
        if len(labels):
            noise = 0.25 * z.std(0).square().mean().sqrt()
            fit_classifiers(
                f"router-{attributes[0]}", [router.layers], ends, labels, run, noise=noise, rate=2e-3
            )


def fit_frozen(detector: DiceDetector, sampler: RowSampler, run: Run, packs: int) -> None:
    z, terms = _latents(detector, sampler, run, packs)
    _fit_rare_heads(detector, z, terms, run, packs)
    _fit_routers(detector, z[list(map(is_labelled, terms))], list(filter(is_labelled, terms)), run)
