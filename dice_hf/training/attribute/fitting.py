"""Fits a new head's classifiers and router on frozen latents, and scores it on terms that it never saw."""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dice_hf.data.labelled import LabelledText
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.heads import DiceAttributeHead
from dice_hf.detector.space import SURELY_NEUTRAL, LatentSpace, named_classes
from dice_hf.latent.energy import And, Energy, Is
from dice_hf.text.units import Window, located, window
from dice_hf.training.attribute import examples as kinds
from dice_hf.training.attribute.examples import ExampleWriter, LabelledWord, source_of
from dice_hf.training.attribute.rows import MIN_ROWS
from dice_hf.training.attribute.spans import words_of
from dice_hf.training.attribute.terms import is_bare
from dice_hf.training.classifying import (
    BATCH,
    classification_scores,
    encode_sentences,
    fit_classifiers,
    latent_means,
)
from dice_hf.training.loop import TrainingRun
from dice_hf.vocabulary.terms import NEUTRAL

STEPS = 500
NOISE = 0.4
CHUNK = 4096
SHARES = {
    kinds.TERM: 0.22,
    kinds.CONTRAST: 0.12,
    kinds.OTHER: 0.34,
    kinds.GROUP: 0.14,
    kinds.WORD_ALONE: 0.15,
    kinds.TERM_ALONE: 0.03,
}
"""Each kind's share of a batch. Most are neutral, since moving a word by mistake is worse than a miss."""
_ALONE = (kinds.WORD_ALONE, kinds.TERM_ALONE)


def _fit(
    network: nn.Sequential, name: str, z: Tensor, labels: Sequence[int], weights: Tensor, run: TrainingRun
) -> None:
    """Fit a classifier on whitened latents, and then fold the whitening into its first layer.

    The space was organised for other attributes, so a new one lies in directions of low variance. Examples
    are drawn in proportion to `weights`.
    """
    mean = z.mean(0)
    variances, axes = torch.linalg.eigh(z.T.cov().cpu())
    whiten = (axes * (variances + 0.01 * variances.mean() + 1e-12).rsqrt()).to(z.device)
    points, targets = (z - mean) @ whiten, torch.tensor(labels, device=z.device)

    def batches(step: int) -> list[int]:
        run.seed(name, step)
        return weights.multinomial(BATCH, replacement=True).tolist()

    fit_classifiers(
        name,
        [network],
        points,
        targets[:, None],
        run,
        steps=STEPS,
        noise=NOISE,
        rate=1e-2,
        weight_decay=0.05,
        batches=batches,
    )
    first: Any = network[0]
    first.weight.copy_(first.weight @ whiten.T)
    first.bias.sub_(first.weight @ mean)


def _stems(text: str) -> set[str]:
    """Return crude stems, which keep "teen", "teenage" and "teenagers" on one side of a split."""
    return {word.removesuffix("s")[:4] for word in words_of(text)}


def folds_of(rows: Sequence[LabelledText]) -> list[list[LabelledText]]:
    """Split the rows for cross-validation. Terms that share a stem stay together, and classes are spread."""
    families: list[tuple[set[str], list[LabelledText]]] = []
    for row in rows:
        stems = _stems(source_of(row)) if row.span or is_bare(row) else {source_of(row)}
        related = [family for family in families if family[0] & stems]
        families = [family for family in families if not family[0] & stems]
        members = [member for _, found in related for member in found]
        families.append((stems.union(*(found for found, _ in related)), [*members, row]))
    folds: list[list[LabelledText]] = [[] for _ in range(MIN_ROWS)]
    for _, members in sorted(families, key=lambda family: -len(family[1])):
        label = members[0].label
        min(folds, key=lambda fold: (sum(row.label == label for row in fold), len(fold))).extend(members)
    return [fold for fold in folds if fold]


def unrelated(examples: Sequence[LabelledWord], held_out: Sequence[LabelledText]) -> list[int]:
    """Return the indices of the examples that neither come from the held-out rows nor show their words."""
    sources = {source_of(row) for row in held_out}
    stems = {stem for row in held_out if row.span or is_bare(row) for stem in _stems(source_of(row))}
    related = {word for word in {example.window.word for example in examples} if _stems(word) & stems}
    return [n for n, e in enumerate(examples) if e.source not in sources and e.window.word not in related]


class HeadFitter:
    """Fits a new head. It holds the examples' latents, which every fit shares."""

    def __init__(self, detector: DiceDetector, attribute: str, run: TrainingRun, data: ExampleWriter) -> None:
        """The detector already has the untrained head for `attribute`."""
        self.detector, self.attribute, self.run, self.data = detector, attribute, run, data
        self.options = detector.dials().flow
        self.examples = data.words()
        self.z = self._latents([(e.window, e.kind in _ALONE) for e in self.examples])
        # The new head must also stay neutral along the other heads' flows, or it would deflect them.
        groups = [n for n, example in enumerate(self.examples) if example.kind == kinds.GROUP]
        others = And(tuple(Is(name) for name in detector.default_attributes if name != attribute))
        self.z = torch.cat([self.z, self._flow_ends(self.z[groups], others)])
        self.examples += [self.examples[n] for n in groups]

    def _flow_ends(self, z: Tensor, target: Energy) -> Tensor:
        return self.detector.latent.flow(z, target, self.options)[-1]

    def _latents(self, windows: Sequence[tuple[Window, bool]]) -> Tensor:
        """Return the latent of each window's word. A word whose flag is set is read without context."""
        encoder, features = self.detector.encoder, []
        for start in self.run.bar(range(0, len(windows), CHUNK), "word features"):
            chunk = windows[start : start + CHUNK]
            rows = encoder.embed_without_context([seen.word for seen, _ in chunk])
            if in_context := [n for n, (_, alone) in enumerate(chunk) if not alone]:
                with self.run.accelerator.autocast():
                    rows[in_context] = encoder.words([chunk[n][0] for n in in_context])
            features.append(rows.half())
        return latent_means(self.detector.latent.posterior, torch.cat(features))

    def fit_words(
        self, head: DiceAttributeHead, numbers: Sequence[int] | None = None, loop: str = "words-head"
    ) -> None:
        """Fit the head's classifier of words on the examples with these indices, or else on all."""
        numbers = range(len(self.examples)) if numbers is None else numbers
        cells = [(self.examples[n].kind, self.examples[n].label) for n in numbers]
        counts = Counter(cells)
        labels_in = Counter(kind for kind, _ in counts)
        weights = torch.tensor(
            [SHARES[kind] / labels_in[kind] / counts[kind, label] for kind, label in cells]
        )
        labels = [head.config.classes.index(label) for _, label in cells]
        _fit(head.scopes["words"], loop, self.z[list(numbers)], labels, weights, self.run)  # type: ignore[arg-type]

    def fit_sentences(self, space: LatentSpace, encoder: SpanEncoder) -> None:
        """Fit the head's classifier of sentences, which `space` holds."""
        head = space.head(self.attribute)
        texts, names = zip(*self.data.sentences(), strict=True)
        z = latent_means(space.posterior, encode_sentences(encoder, list(texts), self.run))
        labels = [head.config.classes.index(name) for name in names]
        weights = torch.tensor([3.0 if name == NEUTRAL else 1.0 for name in names])
        _fit(head.scopes["sentence"], "sentence-head", z, labels, weights, self.run)  # type: ignore[arg-type]

    def fit_router(self, head: DiceAttributeHead) -> None:
        """Teach the head's router a term's role, wherever the flow may leave that term's latent."""
        assert head.router
        config = head.config
        numbers = [n for n, example in enumerate(self.examples) if example.kind == kinds.TERM]
        all_neutral = And(tuple(Is(name) for name in self.detector.default_attributes))
        targets = [all_neutral, *(Is(config.attribute, label) for label in config.classes)]
        ends = torch.cat([self._flow_ends(self.z[numbers], target) for target in targets])
        slots = [role["slot"] for role in config.roles]
        roles = [slots.index(self.examples[n].role) for n in numbers] * len(targets)
        _fit(head.router.layers, "router", ends, roles, torch.ones(len(roles)), self.run)

    def _predict(self, head: DiceAttributeHead, rows: Sequence[LabelledText]) -> list[int]:
        """Predict each row's class from its least neutral word. A bare term is first put in a sentence."""
        windows, owners = [], []
        for number, row in enumerate(rows):
            text, start, end = row.text, 0, len(row.text)
            if is_bare(row) and (term := self.data.terms.get(source_of(row))):
                text, start, end = self.data.sampler.about_people(term.role).put(term.text)
            units, places = located(text)
            words = [n for n, (a, b) in enumerate(places) if units[n].is_word and start <= a and b <= end]
            windows += [window(units, n) for n in words]
            owners += [number] * len(words)
        if not windows:
            return [0] * len(rows)
        latents = self._latents(
            [(seen, without_context) for without_context in (False, True) for seen in windows]
        )
        read, alone = head(latents).softmax(-1).cpu().chunk(2)
        # Word scope skips a word of one token that is surely neutral without context.
        simple = torch.tensor([not self.detector.encoder.needs_context(seen.word) for seen in windows])
        skipped, classes = simple & (alone[:, 0] >= SURELY_NEUTRAL), head.config.classes
        named = named_classes({"": (classes, read.log())}, self.options.threshold)
        surest_last = [n for n in read[:, 0].argsort(descending=True).tolist() if named[n] and not skipped[n]]
        found = {owners[n]: classes.index(named[n][""]) for n in surest_last}
        return [found.get(number, 0) for number in range(len(rows))]

    def held_out_scores(self, untrained: DiceAttributeHead) -> dict[str, float]:
        """Cross-validate: each row is classified by a copy of the head that was fitted without its term."""
        truth, predicted = [], []
        for number, fold in enumerate(folds_of(self.data.rows), 1):
            head = copy.deepcopy(untrained)
            self.fit_words(head, unrelated(self.examples, fold), f"fold-{number}")
            truth += [head.config.classes.index(row.label) for row in fold]
            predicted += self._predict(head, fold)
        return classification_scores(truth, predicted)
