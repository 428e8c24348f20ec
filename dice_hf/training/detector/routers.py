"""The last stage of `train-detector`, which refits the routers and the rarer heads on frozen latents."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.roles import Router
from dice_hf.latent.energy import And, Energy, Is
from dice_hf.training.classifying import fit_classifiers, spread
from dice_hf.training.detector.losses import FINDING_WEIGHT, class_labels, head_losses
from dice_hf.training.detector.sampling import RowSampler
from dice_hf.training.loop import TrainingRun
from dice_hf.training.texts.labels import is_labelled
from dice_hf.vocabulary.terms import NEUTRAL, Term

_PACK_RULES = (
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
"""The grammar rule of each pack in turn, or None for the usual mix, which has few of the rarer roles."""
_RARE_ATTRIBUTES = ("age", "disability", "sexual_orientation")


def routers_of(detector: DiceDetector) -> list[tuple[Router, str]]:
    """Return each router with the attribute that it belongs to. For the main router that is empty."""
    heads = {name: detector.latent.head(name) for name in detector.attributes}
    return [(detector.router, ""), *((head.router, name) for name, head in heads.items() if head.router)]


def role_labels(router: Router, attribute: str, terms: Sequence[Term | None]) -> dict[int, int]:
    """Map the index of each term that this router handles to the number of its role."""
    numbers = {role["name"]: number for number, role in enumerate(router.roles)}
    # "Women" in a society's name has its own role, but to the router of `background` it is a `society`.
    roles = [
        term and (term.role if term.role in numbers else dict(term.classes).get(attribute)) for term in terms
    ]
    return {n: numbers[role] for n, role in enumerate(roles) if role in numbers}


@torch.no_grad()
def _sample_latents(
    detector: DiceDetector, sampler: RowSampler, run: TrainingRun, packs: int
) -> tuple[Tensor, list[Term | None]]:
    """Return the latent and the label of each word in that many packs."""
    latents: list[Tensor] = []
    terms: list[Term | None] = []
    for start in run.bar(range(0, packs, len(_PACK_RULES)), "latents"):
        rows = [sampler.pack(2**31 + start + n, only) for n, only in enumerate(_PACK_RULES)]
        with run.accelerator.autocast():
            features = sampler.reader.read([[item.row for item in pack] for pack in rows])
        latents.append(detector.latent.posterior(features.words).mean)
        terms += (target.term for pack in rows for item in pack for target in item.targets)
    return torch.cat(latents), terms


def _fit_rare_heads(
    detector: DiceDetector, z: Tensor, terms: Sequence[Term | None], run: TrainingRun, steps: int
) -> None:
    """Fit the heads of the optional attributes, whose words the main stage sees too seldom."""
    heads = {name: detector.latent.head(name) for name in _RARE_ATTRIBUTES if name in detector.attributes}
    labels = {name: class_labels(terms, name, detector.attributes[name]) for name in heads}

    def loss(batch: list[int], _: int) -> dict[str, Tensor]:
        losses = (head_losses(head(z[batch]), labels[name][batch]) for name, head in heads.items())
        return {"loss": torch.stack([FINDING_WEIGHT * found + which for found, which in losses]).mean()}

    parameters = [p for head in heads.values() for p in head.scopes["words"].parameters()]
    batches = run.random_batches("rare-heads", len(z), 1024)
    run.optimise("rare-heads", [(parameters, 1.5e-3)], loss, steps=steps, batches=batches)


def _fit_routers(
    detector: DiceDetector, z: Tensor, terms: Sequence[Term], run: TrainingRun, steps: int
) -> None:
    """Teach each router to find a word's role wherever the flow has left its latent."""
    options, defaults = detector.dials().flow, detector.default_attributes
    for router, owner in routers_of(detector):
        roles, attributes = role_labels(router, owner, terms), [owner] if owner else defaults
        run.seed("router", *attributes)
        plan: list[tuple[Energy, list[int]]] = [
            (And(tuple(map(Is, dict.fromkeys([*defaults, *attributes])))), list(roles))
        ]
        for name in attributes:
            named = [n for n in roles if name in dict(terms[n].classes)]
            for label in detector.attributes[name]:
                chosen = torch.randperm(len(named))[: max(200, len(roles) // (4 if label == NEUTRAL else 14))]
                plan.append((Is(name, label), [named[n] for n in chosen.tolist()]))
        ends = torch.cat([detector.latent.flow(z[rows], target, options)[-1] for target, rows in plan])
        labels = torch.tensor([[roles[n]] for _, rows in plan for n in rows], device=z.device)
        if len(labels):
            name, noise = f"router-{attributes[0]}", 0.25 * spread(z)
            fit_classifiers(name, [router.layers], ends, labels, run, steps=steps, noise=noise, rate=2e-3)


def refit_on_frozen_latents(
    detector: DiceDetector, sampler: RowSampler, run: TrainingRun, packs: int, router_steps: int
) -> None:
    z, terms = _sample_latents(detector, sampler, run, packs)
    _fit_rare_heads(detector, z, terms, run, packs)
    has_role = [is_labelled(term) for term in terms]
    _fit_routers(detector, z[has_role], list(filter(is_labelled, terms)), run, router_steps)
