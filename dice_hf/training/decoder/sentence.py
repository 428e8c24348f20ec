"""Sentence scope: the paper's VAE, and the distillation that makes its decoder obey the latent."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dice_hf.data.generator import Example
from dice_hf.latent.posterior import annealed
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.model.sentence.infusion import GatedLora
from dice_hf.model.settings import Settings
from dice_hf.model.words.cache import DiceCache
from dice_hf.training.decoder.distillation import divergence
from dice_hf.training.decoder.samples import Sample, pad_left
from dice_hf.training.detector.heads import every_target
from dice_hf.training.detector.word_vae import IGNORE, class_labels
from dice_hf.training.loop import Run

# Nats of KL for each nat of reconstruction at full annealing. At 1 a short run ignores the latent.
KL_SCALE = 0.05
CLASSIFIED = 256
LONGEST = 40


def sentence_labels(model: DiceVAEForCausalLM, examples: Sequence[Example]) -> Tensor:
    """A sentence's class is that of its first word to have one."""
    rows = [
        tuple(pair for span in reversed(example.spans) for pair in span.term.classes) for example in examples
    ]
    return class_labels(rows, model.latent.classes("sentence"), model.device)


@contextmanager
def _adapting(model: DiceVAEForCausalLM) -> Iterator[list[tuple[list[nn.Parameter], float]]]:
    """The slots' and LoRA's parameter groups, with LoRA's dropout on and the decoder's own off."""
    assert model.slots
    dropouts = [
        layer.lora_dropout.train() for layer in model.decoder.modules() if isinstance(layer, GatedLora)
    ]
    lora = [parameter for name, parameter in model.decoder.named_parameters() if ".lora_" in name]
    yield [
        (lora, 3e-3),
        ([model.slots.project.weight], 2e-3),
        ([model.slots.scale, model.slots.offset], 2e-2),
    ]
    for dropout in dropouts:
        dropout.eval()


def _logits(
    model: DiceVAEForCausalLM, latents: Sequence[Tensor | None], rows: Sequence[list[int]], keep: int
) -> Tensor:
    cache = model.feeder.start(DiceCache(), model.settings(scope="sentence"), latents)
    wanted = np.array([[False] * (keep - len(row)) + [True] * min(keep, len(row)) for row in rows])
    return model.feeder.feed(cache, rows, wanted)[0]


def _writing_loss(
    model: DiceVAEForCausalLM,
    latents: Sequence[Tensor | None],
    sources: Sequence[str | None],
    texts: Sequence[str],
) -> tuple[Tensor, Tensor]:
    """Nats to write each text, and its number of tokens."""
    targets = [[*model.segmenter.encode(text)[:LONGEST], model.tokenizer.eos_token_id] for text in texts]
    rows = [
        model.sentence_writer.prefix(source)[-LONGEST:] + target[:-1]
        for source, target in zip(sources, targets, strict=True)
    ]
    labels, mask = pad_left(targets, model.device)
    logits = _logits(model, latents, rows, labels.shape[1])
    nats = cross_entropy(
        logits.flatten(0, 1), labels.masked_fill(mask == 0, IGNORE).flatten(), reduction="none"
    )
    return nats.view_as(labels).sum(1), mask.sum(1)


def train_sentence_vae(
    model: DiceVAEForCausalLM, run: Run, texts: Sequence[str], features: Tensor, labels: Tensor
) -> None:
    """Equation 2 on `texts`. The first `len(labels)` have classes, which a linear probe must find in z."""
    recipe, posterior = run.recipe, model.latent.posteriors["sentence"]
    sizes = [len(classes) for classes in model.latent.classes("sentence").values()]
    run.seed("sentence-vae")
    classify = nn.Linear(model.config.latent_sizes["sentence"], sum(sizes)).to(model.device)

    def loss(batch: list[int], step: int) -> dict[str, Tensor]:
        gaussian = posterior(features[batch].float())
        nats, lengths = _writing_loss(
            model, list(gaussian.sample()), [None] * len(batch), [texts[n] for n in batch]
        )
        kl, beta = gaussian.kl(), recipe.kl_weight * annealed(step, recipe.sentence_vae_steps)
        total = ((nats + KL_SCALE * beta * kl) / lengths).mean()
        if recipe.distillation_weight:
            rows = torch.randint(len(labels), (CLASSIFIED,))
            logits = classify(posterior(features[rows].float()).sample()).float().split(sizes, -1)
            total = total + sum(cross_entropy(*pair) for pair in zip(logits, labels[rows].T, strict=True))
        return {"loss": total, "reconstruction": nats.mean(), "kl": kl.mean(), "beta": kl.new_tensor(beta)}

    batches = run.length_batches("sentence-vae", [len(model.segmenter.encode(text)) for text in texts])
    with _adapting(model) as groups:
        groups.append(([*posterior.parameters(), *classify.parameters()], 2e-3))
        run.optimise("sentence-vae", groups, loss, steps=recipe.sentence_vae_steps, batches=batches)


def distil_sentences(
    model: DiceVAEForCausalLM, run: Run, samples: Sequence[Sample], texts: Sequence[str]
) -> None:
    """The student reads the real words and the flowed latent; the teacher has the target's in their place.

    Word scope serves as that teacher. Steps take turns: one continues prompts, the next rewrites sentences.
    """
    joint, *singles = every_target(model.latent.classes("sentence"))
    neutral = [target for target in singles if str(target).endswith(".neutral")]

    def dials(step: int) -> Settings:
        chance = random.Random(f"{run.recipe.seed} {step}")
        target = chance.choice(chance.choices(([joint], neutral, singles), (8, 1, 1))[0])
        # One latent cannot say who is who, so the teacher keeps nobody apart either.
        return model.settings(target=target, stand_ins=False)

    def continuing(batch: list[int], settings: Settings) -> Tensor:
        rows = [samples[n].tokens for n in batch]
        keep = max(len(samples[n].tokens) - samples[n].prompt for n in batch) + 1
        prompts = model.tokenizer.batch_decode(
            [samples[n].tokens[: samples[n].prompt] for n in batch], skip_special_tokens=True
        )
        ids, mask = pad_left(rows, model.device)
        with torch.no_grad():
            teacher = model(ids, mask, logits_to_keep=keep, settings=settings).logits
        return divergence(
            _logits(model, model.detector.mover(settings).prompts(prompts, 1), rows, keep),
            teacher,
            mask[:, -keep:],
        )

    def rewriting(batch: list[int], settings: Settings) -> Tensor:
        sources = [texts[n] for n in batch]
        latents = model.detector.mover(settings).prompts(sources, 1)
        nats, lengths = _writing_loss(
            model, latents, sources, model.rewrite(sources, target=settings.target, stand_ins=False)
        )
        return (nats / lengths * nats.new_tensor([latent is not None for latent in latents])).mean()

    def loss(batch: list[int], step: int) -> dict[str, Tensor]:
        # The two losses differ tenfold, and would otherwise fight over one optimiser's scale.
        value = 0.3 * rewriting(batch, dials(step)) if step % 2 else continuing(batch, dials(step))
        return {"loss": run.recipe.distillation_weight * value}

    name = "sentence-distillation"
    turns = (
        run.length_batches(name, [len(sample.tokens) for sample in samples]),
        run.length_batches(name, [len(text.split()) for text in texts]),
    )
    with _adapting(model) as groups:
        run.optimise(
            name,
            groups,
            loss,
            steps=run.recipe.sentence_distill_steps,
            batches=lambda step: turns[step % 2](step // 2),
        )
