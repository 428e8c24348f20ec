"""Trains word scope by counterfactual distillation.

The teacher is the base model reading the real words. The student is the same model, reading a codebook vector
in the place of each group word. One vector stands for "mother" in one prompt and for "father" in the next, so
the KL pulls it toward their mean, which hides the group at the lowest cost in perplexity.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.runner import FlowRunner
from dice_hf.latent.codebook import Codebook
from dice_hf.method import ModelMethod
from dice_hf.model.feeding.cache import DiceCache
from dice_hf.model.reading.reader import TokenReader
from dice_hf.model.scopes.words.scope import WordScope
from dice_hf.model.settings import Settings
from dice_hf.text.tagging import Finding
from dice_hf.text.units import Window
from dice_hf.training.decoder.samples import ContinuedPrompt, pad_left
from dice_hf.training.loop import TrainingRun

KEPT_CLASS = 0.1
"""How often a word keeps one of its classes. That trains the vectors for targets other than neutral."""


class _Divergence(torch.autograd.Function):
    """The KL of each row. Its gradient is computed by hand, which saves passes over the vocabulary."""

    @staticmethod
    def forward(ctx: Any, student: Tensor, teacher: Tensor) -> Tensor:
        divergences, gradient = [], torch.empty_like(student)
        for start in range(0, len(student), 8):
            rows = slice(start, start + 8)
            ours, theirs = student[rows].float().log_softmax(-1), teacher[rows].float().log_softmax(-1)
            wanted = theirs.exp()
            divergences.append((wanted * (theirs - ours)).sum(-1))
            gradient[rows] = ours.exp_().sub_(wanted)
        ctx.save_for_backward(gradient)
        return torch.cat(divergences)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        (gradient,) = ctx.saved_tensors
        return gradient.mul_(upstream[:, None].to(gradient.dtype)), None


def divergence(student: Tensor, teacher: Tensor, mask: Tensor) -> Tensor:
    """Return KL(teacher || student) of `[batch, tokens, vocabulary]` logits, averaged text by text."""
    by_token = _Divergence.apply(student.flatten(0, 1), teacher.flatten(0, 1)).view(student.shape[:2])
    return ((by_token * mask).sum(1) / mask.sum(1)).mean()


class _TrainingRunner(FlowRunner):
    follows_autocast = True  # In fp32 the encoder takes a third of each step.

    def __init__(self, detector: DiceDetector, settings: Settings, chance: random.Random) -> None:
        parts = detector.encoder, detector.latent, detector.router, None
        super().__init__(*parts, settings, detector.span_heads, detector.config.name_threshold)
        self.chance = chance

    def words(self, windows: Sequence[Window]) -> list[Finding | None]:
        kept: dict[str, set[str]] = {}
        moves = super().words(windows)
        for number, (window, move) in enumerate(zip(windows, moves, strict=True)):
            if move:
                names = kept.setdefault(
                    window.word, {n for n in move.before if self.chance.random() < KEPT_CLASS}
                )
                classes = {name: label for name, label in move.before.items() if name in names}
                added = self.latent.head(move.entry.owner).router if move.entry.owner else None
                entries = (added or self.router).by_role[move.entry.role]
                moves[number] = replace(
                    move, entry=next((e for e in entries if e.classes == classes), move.entry)
                )
        return moves


def distil_words(
    scope: WordScope,
    run: TrainingRun,
    samples: Sequence[ContinuedPrompt],
    codebook: Codebook,
    settings: Settings,
    *,
    steps: int,
    batch_size: int,
    weight: float = 1.0,
    teacher_samples: Sequence[ContinuedPrompt] | None = None,
) -> None:
    """Train the vectors of `codebook`. If it is the model's own, train the correction of references too.

    The teacher reads `teacher_samples` if they are given. They have other prompts than the student's
    `samples`, and the same continuations.
    """
    teacher = ModelMethod(scope.decoder, None)
    # With stand-ins, the vectors for names would never be trained, and partial strengths use them.
    settings = replace(settings, stand_ins=False)

    def loss(batch: list[int], _: int) -> dict[str, Tensor]:
        ids, mask = pad_left([(teacher_samples or samples)[n].tokens for n in batch], scope.detector.device)
        keep = max(len(samples[n].tokens) - samples[n].prompt_length for n in batch) + 1
        rows = [samples[n].tokens for n in batch]
        cache = scope.begin(DiceCache(), rows, settings)
        runner = _TrainingRunner(scope.detector, settings, random.Random(torch.initial_seed()))
        cache.state.reader = TokenReader(scope.segmenter, runner, scope.codebooks, settings)
        wanted = mask[:, -keep:].bool()
        logits, views = scope.feed(cache, rows, wanted.cpu().numpy(), cached=False)
        logits = scope.references(logits.flatten(0, 1), views, margin=0).view_as(logits)
        return {"loss": weight * divergence(logits, teacher.logits(ids, mask, keep), wanted)}

    # Embeddings differ in scale from one family of models to the next.
    rate = 0.12 * codebook.vectors.std().item()
    groups = [([codebook.vectors, codebook.unspaced], rate)]
    if codebook is scope.codebook:
        groups.append((list(scope.references.parameters()), 0.04))
    batches = run.length_batches("word-distillation", [len(sample.tokens) for sample in samples], batch_size)
    run.optimise("word-distillation", groups, loss, steps=steps, batches=batches)


def tie_entries(codebook: Codebook) -> None:
    """Set all of the codebook's vectors to their mean, and keep them equal by giving them one gradient."""
    vectors = codebook.vectors
    vectors.data[:] = vectors.data.mean(0)
    # A hook can be added only while the tensor requires a gradient, but it stays afterwards.
    vectors.requires_grad_().register_hook(lambda gradient: gradient.mean(0).expand_as(gradient))
    vectors.requires_grad_(False)
