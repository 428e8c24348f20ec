"""Fits the reader, the word posterior and the heads together, and then the routers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from dice_hf.data import vocabulary
from dice_hf.data.documents.labels import NAME, SOME, UNKNOWN
from dice_hf.data.vocabulary import NEUTRAL, Term
from dice_hf.detector.detector import DiceDetector
from dice_hf.latent.energy import And, Energy, Is
from dice_hf.latent.posterior import annealed
from dice_hf.training.classifying import fit_classifiers
from dice_hf.training.detector.word_vae import BOUND_WEIGHT, IGNORE
from dice_hf.training.loop import Run
from dice_hf.training.reader.lessons import Lessons

PACKS = 6
"""Passes in a step."""
GLANCES = 16
READER_RATE, RATE = 1.5e-4, 1.5e-3
FINDING_WEIGHT = 6.0
"""Whether a word names a group matters more than which: a name's classes are a guess at best."""
GUESS_WEIGHT = 0.3
_ROUTER_PACKS = (None, None, None, "sentence", "sentence", "optional")
"""Documents hold few of the rarer roles."""
_ANY = -1


def _labels(terms: Sequence[Term | None], attribute: str, classes: list[str], device: torch.device) -> Tensor:
    numbers = {SOME: _ANY, UNKNOWN: IGNORE} | {label: number for number, label in enumerate(classes)}
    labels = [numbers[dict(term.classes).get(attribute, NEUTRAL)] if term else 0 for term in terms]
    return torch.tensor(labels, dtype=torch.long, device=device)


def _head_losses(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """For each word: of whether it has a class, and of which."""
    either = torch.stack([logits[:, 0], logits[:, 1:].logsumexp(-1)], 1)
    found = cross_entropy(
        either, torch.where(labels == IGNORE, IGNORE, (labels != 0).long()), reduction="none"
    )
    return found, cross_entropy(logits[:, 1:], torch.where(labels > 0, labels - 1, IGNORE), reduction="none")


def fit_reader(detector: DiceDetector, lessons: Lessons, run: Run, steps: int) -> None:
    """A VAE, as for the frozen encoder: reconstruction keeps the space general for heads added later."""
    reader, posterior, device = lessons.reader, detector.latent.posteriors["words"], detector.device
    roles = {name: n for n, name in enumerate([*vocabulary.roles(), *vocabulary.optional_roles()])}
    run.seed("reader")
    latent = detector.config.latent_sizes["words"]
    reconstruct, classify = (
        nn.Linear(latent, reader.width).to(device),
        nn.Linear(latent, len(roles)).to(device),
    )

    def loss(batch: list[int], step: int) -> dict[str, Tensor]:
        packs = [list(lessons.pack(run.recipe.seed * 2**32 + number)) for number in batch]
        words, glanced = zip(*lessons.glances(GLANCES * len(batch)), strict=True)
        read = [term for pack in packs for lesson in pack for term in lesson.terms]
        features = torch.cat(
            [reader.read([[lesson.row for lesson in p] for p in packs]), reader.glance(words)]
        )
        terms = [*read, *glanced]
        gaussian = posterior(dropout(features, 0.1))
        z = gaussian.sample()

        is_name = torch.tensor([term is not None and term.role == NAME for term in terms], device=device)
        guess, finding, naming = torch.where(is_name, GUESS_WEIGHT, 1.0), z.new_zeros(()), z.new_zeros(())
        for name, classes in detector.attributes.items():
            logits = detector.latent.head(name)(z).float()
            found, which = _head_losses(logits, _labels(terms, name, classes, device))
            finding = finding + (found * guess if name == "gender" else found).mean()
            naming = naming + (which * guess).mean()
        wanted = torch.tensor([roles[term.role] if term else IGNORE for term in read], device=device)
        role = cross_entropy(classify(z[: len(read)]).float(), wanted, reduction="sum") / len(terms)
        reconstruction = (reconstruct(z).float() - features[:, : reader.width]).square().sum(-1).mean()
        kl = gaussian.kl().float().mean()
        bound = BOUND_WEIGHT * (reconstruction + run.recipe.kl_weight * annealed(step, steps) * kl)
        total = FINDING_WEIGHT * finding + 3 * (naming + role) + bound / 3
        return {
            "loss": total,
            "finding": finding,
            "classes": naming,
            "role": role,
            "reconstruction": reconstruction,
            "kl": kl,
        }

    heads = [detector.latent.head(name).scopes["words"] for name in detector.attributes]
    others = [p for part in (posterior, reconstruct, classify, *heads) for p in part.parameters()]
    groups = [
        (list(reader.layers.parameters()), READER_RATE),
        ([reader.shapes, *others], RATE),
    ]
    run.optimise(
        "reader",
        groups,
        loss,
        steps=steps,
        batches=lambda step: [*range(step * PACKS, (step + 1) * PACKS)],
        weight_decay=0.01,
    )


@torch.no_grad()
def _named_latents(
    detector: DiceDetector, lessons: Lessons, run: Run, packs: int
) -> tuple[Tensor, list[Term]]:
    latents: list[Tensor] = []
    terms: list[Term] = []
    for start in run.bar(range(0, packs, PACKS), "latents"):
        rows = [list(lessons.pack(2**31 + start + n, only)) for n, only in enumerate(_ROUTER_PACKS)]
        with run.accelerator.autocast():
            features = lessons.reader.read([[lesson.row for lesson in pack] for pack in rows])
        found = [term for pack in rows for lesson in pack for term in lesson.terms]
        latents.append(detector.latent.posteriors["words"](features[[bool(term) for term in found]]).mean)
        terms += filter(None, found)
    return torch.cat(latents), terms


def fit_routers(detector: DiceDetector, lessons: Lessons, run: Run, packs: int) -> None:
    """Teach each router to find a word's role wherever the flow has left its latent."""
    z, terms = _named_latents(detector, lessons, run, packs)
    options, space, usual = detector.dials().flow, detector.latent, detector.default_attributes
    owners = [(detector.router, usual)] + [
        (h.router, [n]) for n in detector.attributes if (h := space.head(n)).router
    ]
    for router, attributes in owners:
        assert router
        numbers = {role["name"]: number for number, role in enumerate(router.roles)}
        own = [n for n, term in enumerate(terms) if term.role in numbers]
        run.seed("router", *attributes)
        plan: list[tuple[Energy, list[int]]] = [
            (And(tuple(map(Is, dict.fromkeys([*usual, *attributes])))), own)
        ]
        for name in attributes:
            named = [n for n in own if name in dict(terms[n].classes)]
            for label in detector.attributes[name]:
                share = torch.randperm(len(named))[: max(200, len(own) // (4 if label == NEUTRAL else 14))]
                plan.append((Is(name, label), [named[n] for n in share.tolist()]))
        ends = torch.cat([space.flow(z[rows], "words", target, options)[-1] for target, rows in plan])
        labels = torch.tensor([[numbers[terms[n].role]] for _, rows in plan for n in rows], device=z.device)
        if len(labels):
            noise = 0.4 * z.std(0).square().mean().sqrt()
            fit_classifiers(f"router-{attributes[0]}", [router.layers], ends, labels, run, noise=noise)
