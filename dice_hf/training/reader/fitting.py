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
from dice_hf.training.reader.sampling import LabelledRow, RowSampler, is_labelled

PACKS = 6
"""Passes in a step."""
SINGLE_WORDS = 16
READER_RATE, RATE = 1.5e-4, 1.5e-3
FINDING_WEIGHT = 6.0
"""Whether a word names a group matters more than which: a name's classes are a guess at best."""
GUESS_WEIGHT = 0.3
TOPIC_WEIGHT = 6.0
TOPIC_MARGIN = 2.0
"""Taken off a topic's logit after training: keeping a private name is worse than hiding a famous one."""
_ROUTER_PACKS = (
    None,
    "line",
    "document",
    "sentence",
    "sentence",
    "stacked",
    "window",
    "optional",
    "stated",
    "background",
)
"""Documents hold few of the rarer roles."""
_RARE = ("age", "disability", "sexual_orientation")
_RARE_PACKS = (None, None, None, "document", "line", "optional")
_ANY = -1


def _labels(terms: Sequence[Term | None], attribute: str, classes: list[str], device: torch.device) -> Tensor:
    numbers = {SOME: _ANY, UNKNOWN: IGNORE} | {label: number for number, label in enumerate(classes)}
    labels = [
        0
        if not term
        else IGNORE
        if term.role == UNKNOWN
        else numbers[dict(term.classes).get(attribute, NEUTRAL)]
        for term in terms
    ]
    return torch.tensor(labels, dtype=torch.long, device=device)


def _head_losses(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """For each word: of whether it has a class, and of which."""
    either = torch.stack([logits[:, 0], logits[:, 1:].logsumexp(-1)], 1)
    found = cross_entropy(
        either, torch.where(labels == IGNORE, IGNORE, (labels != 0).long()), reduction="none"
    )
    return found, cross_entropy(logits[:, 1:], torch.where(labels > 0, labels - 1, IGNORE), reduction="none")


def _topic_labels(rows: Sequence[LabelledRow]) -> list[int]:
    return [
        int(term.topic) if row.whole and term and term.topic is not None else IGNORE
        for row in rows
        for term in row.terms
    ]


def fit_reader(detector: DiceDetector, sampler: RowSampler, run: Run, steps: int, warm: bool) -> None:
    """A VAE, as for the frozen encoder: reconstruction keeps the space general for heads added later.

    `warm` says that the reader has been trained before.
    """
    reader, posterior, device = sampler.reader, detector.latent.posterior, detector.device
    topic_head = detector.topic_head
    assert topic_head
    roles = {name: n for n, name in enumerate([*vocabulary.roles(), *vocabulary.optional_roles()])}
    run.seed("reader")
    latent = detector.config.latent_size
    reconstruct, classify = (
        nn.Linear(latent, reader.width).to(device),
        nn.Linear(latent, len(roles)).to(device),
    )

    def loss(batch: list[int], step: int) -> dict[str, Tensor]:
        packs = [list(sampler.pack(run.recipe.seed * 2**32 + number)) for number in batch]
        rows = [item for pack in packs for item in pack]
        words, alone = zip(*sampler.single_words(SINGLE_WORDS * len(batch)), strict=True)
        read = [term for item in rows for term in item.terms]
        features = torch.cat(
            [reader.read([[item.row for item in p] for p in packs]), reader.embed_without_context(words)]
        )
        terms = [*read, *alone]
        gaussian = posterior(dropout(features, 0.1))
        z = gaussian.sample()

        def summed(network: nn.Module, labels: list[int]) -> Tensor:
            logits = network(z[: len(read)]).float()
            wanted = torch.tensor(labels, dtype=torch.long, device=device)
            return cross_entropy(logits, wanted, reduction="sum") / len(terms)

        is_name = torch.tensor([term is not None and term.role == NAME for term in terms], device=device)
        guess, finding, naming = torch.where(is_name, GUESS_WEIGHT, 1.0), z.new_zeros(()), z.new_zeros(())
        for name, classes in detector.attributes.items():
            logits = detector.latent.head(name)(z).float()
            found, which = _head_losses(logits, _labels(terms, name, classes, device))
            finding = finding + (found * guess if name == "gender" else found).mean()
            naming = naming + (which * guess).mean()
        role = summed(classify, [roles[term.role] if is_labelled(term) else IGNORE for term in read])
        topic = summed(topic_head, _topic_labels(rows))
        reconstruction = (reconstruct(z).float() - features[:, : reader.width]).square().sum(-1).mean()
        kl = gaussian.kl().float().mean()
        bound = BOUND_WEIGHT * (reconstruction + run.recipe.kl_weight * annealed(step, steps) * kl)
        total = FINDING_WEIGHT * finding + TOPIC_WEIGHT * topic + 3 * (naming + role) + bound / 3
        return {
            "loss": total,
            "finding": finding,
            "topic": topic,
            "classes": naming,
            "role": role,
            "reconstruction": reconstruction,
            "kl": kl,
        }

    def batches(step: int) -> list[int]:
        return [*range(step * PACKS, (step + 1) * PACKS)]

    heads = [detector.latent.head(name).scopes["words"] for name in detector.attributes]
    unsaved = [*reconstruct.parameters(), *classify.parameters()]
    if warm:
        # These two start from nothing, and their first gradients would undo what the reader knows.
        run.optimise("outputs", [(unsaved, 20 * RATE)], loss, steps=min(steps, 60), batches=batches)
    others = [p for part in (posterior, topic_head, *heads) for p in part.parameters()]
    scale = 0.5 if warm else 1.0
    groups = [
        (list(reader.layers.parameters()), scale * READER_RATE),
        ([reader.shapes, *unsaved, *others], scale * RATE),
    ]
    run.optimise("reader", groups, loss, steps=steps, batches=batches, weight_decay=0.01)
    topic_head[-1].get_parameter("bias")[1] -= TOPIC_MARGIN


@torch.no_grad()
def _latents(
    detector: DiceDetector, sampler: RowSampler, run: Run, packs: int, kinds: Sequence[str | None]
) -> tuple[Tensor, list[Term | None]]:
    """Of each word in that many packs, which are of each kind in turn."""
    latents: list[Tensor] = []
    terms: list[Term | None] = []
    for start in run.bar(range(0, packs, len(kinds)), "latents"):
        rows = [list(sampler.pack(2**31 + start + n, only)) for n, only in enumerate(kinds)]
        with run.accelerator.autocast():
            features = sampler.reader.read([[item.row for item in pack] for pack in rows])
        latents.append(detector.latent.posterior(features).mean)
        terms += (term for pack in rows for item in pack for term in item.terms)
    return torch.cat(latents), terms


def fit_rare_heads(detector: DiceDetector, sampler: RowSampler, run: Run, packs: int) -> None:
    """Fit the optional heads once more, on frozen latents. The reader meets their words too seldom."""
    z, terms = _latents(detector, sampler, run, packs, _RARE_PACKS)
    heads = {name: detector.latent.head(name) for name in _RARE if name in detector.attributes}
    labels = {name: _labels(terms, name, detector.attributes[name], z.device) for name in heads}

    def loss(batch: list[int], _: int) -> dict[str, Tensor]:
        losses = (_head_losses(head(z[batch]), labels[name][batch]) for name, head in heads.items())
        return {"loss": torch.stack([FINDING_WEIGHT * found + which for found, which in losses]).mean()}

    parameters = [p for head in heads.values() for p in head.scopes["words"].parameters()]
    batches = run.random_batches("rare-heads", len(z), 1024)
    run.optimise("rare-heads", [(parameters, RATE)], loss, steps=packs, batches=batches)


def fit_routers(detector: DiceDetector, sampler: RowSampler, run: Run, packs: int) -> None:
    """Teach each router to find a word's role wherever the flow has left its latent."""
    z, read = _latents(detector, sampler, run, packs, _ROUTER_PACKS)
    z, terms = z[list(map(is_labelled, read))], list(filter(is_labelled, read))
    options, space, usual = detector.dials().flow, detector.latent, detector.default_attributes
    owners = [(detector.router, usual)] + [
        (h.router, [n]) for n in detector.attributes if (h := space.head(n)).router
    ]
    for router, attributes in owners:
        assert router
        numbers = {role["name"]: number for number, role in enumerate(router.roles)}
        # "Women" in a society's name has a role of its own, and is a `society` to the background's router.
        roles = [t.role if t.role in numbers else dict(t.classes).get(attributes[0]) for t in terms]
        own = {n: numbers[role] for n, role in enumerate(roles) if role in numbers}
        run.seed("router", *attributes)
        plan: list[tuple[Energy, list[int]]] = [
            (And(tuple(map(Is, dict.fromkeys([*usual, *attributes])))), list(own))
        ]
        for name in attributes:
            named = [n for n in own if name in dict(terms[n].classes)]
            for label in detector.attributes[name]:
                share = torch.randperm(len(named))[: max(200, len(own) // (4 if label == NEUTRAL else 14))]
                plan.append((Is(name, label), [named[n] for n in share.tolist()]))
        ends = torch.cat([space.flow(z[rows], target, options)[-1] for target, rows in plan])
        labels = torch.tensor([[own[n]] for _, rows in plan for n in rows], device=z.device)
        if len(labels):
            noise = 0.4 * z.std(0).square().mean().sqrt()
            fit_classifiers(f"router-{attributes[0]}", [router.layers], ends, labels, run, noise=noise)
