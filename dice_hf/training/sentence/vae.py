"""The paper's VAE: a posterior for sentences, and a decoder that writes them from it."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from dice_hf.detector.space import LatentSpace
from dice_hf.latent.posterior import annealed
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.classifying import fit_classifiers
from dice_hf.training.loop import Run
from dice_hf.training.sentence import student
from dice_hf.vocabulary.generator import Example
from dice_hf.vocabulary.terms import NEUTRAL

# Nats of KL for each nat of reconstruction at full annealing. At 1 a short run ignores the latent.
KL_SCALE = 0.05
CLASSIFIED = 256


def sentence_labels(
    examples: Sequence[Example], attributes: Mapping[str, list[str]], device: torch.device
) -> Tensor:
    """Each sentence's classes: those of its first word to have one."""
    table = []
    for example in examples:
        found = dict(pair for span in reversed(example.spans) for pair in span.term.classes)
        table.append([classes.index(found.get(name, NEUTRAL)) for name, classes in attributes.items()])
    return torch.tensor(table, device=device)


def train_sentence_vae(
    model: DiceVAEForCausalLM, run: Run, texts: Sequence[str], features: Tensor, labels: Tensor
) -> None:
    """Equation 2 on `texts`. The first `len(labels)` have classes, which a linear probe must find in z."""
    recipe, space = run.recipe, model.get_scope("sentence").latent
    posterior, sizes = space.posterior, [len(classes) for classes in space.classes().values()]
    run.seed("sentence-vae")
    classify = nn.Linear(model.config.sentence_latent_size, sum(sizes)).to(model.device)

    def loss(batch: list[int], step: int) -> dict[str, Tensor]:
        gaussian = posterior(features[batch].float())
        nats, lengths = student.writing_loss(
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
    assert model.slots
    groups = [
        ([parameter for name, parameter in model.decoder.named_parameters() if ".lora_" in name], 3e-3),
        ([model.slots.project.weight], 2e-3),
        ([model.slots.scale, model.slots.offset], 2e-2),
        ([*posterior.parameters(), *classify.parameters()], 2e-3),
    ]
    with student.dropping_out(model):
        run.optimise("sentence-vae", groups, loss, steps=recipe.sentence_vae_steps, batches=batches)


def sharpen_posterior(space: LatentSpace, run: Run, features: Tensor, labels: Tensor) -> None:
    """Train the posterior along with the heads. A sentence whose group it drops does not move at all."""
    heads = [space.head(name) for name in space.heads]

    def loss(batch: list[int], _: int) -> dict[str, Tensor]:
        z = space.posterior(dropout(features[batch].float(), 0.3)).mean
        z = z + 0.5 * z.detach().std(0, correction=0).mean() * torch.randn_like(z)
        losses = [cross_entropy(head(z, space.scope), labels[batch, n]) for n, head in enumerate(heads)]
        return {"loss": torch.stack(losses).sum()}

    name = "sentence-posterior"
    groups = [(list(space.posterior.parameters()), 3e-4), (list(space.heads.parameters()), 2e-3)]
    batches = run.random_batches(name, len(labels), CLASSIFIED)
    run.optimise(name, groups, loss, steps=run.recipe.head_steps, batches=batches)


def fit_heads(space: LatentSpace, z: Tensor, labels: Tensor, run: Run) -> None:
    """Fit all of a space's heads. `labels` holds a column of class numbers for each head."""
    networks = [space.head(name).scopes[space.scope] for name in space.heads]
    noise = 0.6 * z.std(0).square().mean().sqrt()
    fit_classifiers("sentence-heads", networks, z, labels, run, noise=noise)
