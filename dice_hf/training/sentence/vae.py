"""Trains the paper's VAE, in which the decoder writes a sentence from its latent, and the heads on it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout

from dice_hf.detector.space import LatentSpace
from dice_hf.latent.posterior import annealed
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.classifying import BATCH, fit_classifiers, latent_means, spread
from dice_hf.training.loop import TrainingRun
from dice_hf.training.recipe import Recipe
from dice_hf.training.sentence import student
from dice_hf.vocabulary.generator import Example
from dice_hf.vocabulary.terms import NEUTRAL

KL_SCALE = 0.05
"""The KL's weight against reconstruction, at full annealing. At 1, a short run ignores the latent."""
VAE_RANKS = 8
"""The LoRA's ranks that the VAE trains if distillation follows. That needs unused ones for its erasure."""
HEAD_NOISE = 0.6
"""The noise with which the heads are fitted, as a share of the latents' spread."""


def sentence_labels(
    examples: Sequence[Example], attributes: Mapping[str, list[str]], device: torch.device
) -> Tensor:
    """Return class numbers as `[sentences, attributes]`. A sentence's first word with a class decides."""
    table = []
    for example in examples:
        found = dict(pair for span in reversed(example.spans) for pair in span.term.classes)
        table.append([classes.index(found.get(name, NEUTRAL)) for name, classes in attributes.items()])
    return torch.tensor(table, device=device)


@contextmanager
def _only_first_ranks(up_matrices: Sequence[Tensor], ranks: int) -> Iterator[None]:
    """Keep the LoRA's later ranks at zero, by masking their gradient."""

    def masked(gradient: Tensor) -> Tensor:
        return nn.functional.pad(gradient[:, :ranks], (0, gradient.shape[1] - ranks))

    with ExitStack() as hooks:
        for matrix in up_matrices:
            hooks.enter_context(matrix.requires_grad_().register_hook(masked))
        yield


def train_sentence_vae(
    model: DiceVAEForCausalLM,
    recipe: Recipe,
    run: TrainingRun,
    texts: Sequence[str],
    features: Tensor,
    labels: Tensor,
) -> None:
    """Train the posterior, the slots and the LoRA on the paper's equation 2.

    If distillation follows, a linear probe must also find each sentence's classes in its latent.
    """
    space = model.get_scope("sentence").latent
    posterior, sizes = space.posterior, [len(classes) for classes in space.classes().values()]
    run.seed("sentence-vae")
    probe = nn.Linear(model.config.sentence_latent_size, sum(sizes)).to(model.device)

    def loss(batch: list[int], step: int) -> dict[str, Tensor]:
        gaussian = posterior(features[batch].float())
        nats, lengths = student.writing_loss(
            model, list(gaussian.sample()), [None] * len(batch), [texts[n] for n in batch]
        )
        kl, beta = gaussian.kl(), recipe.kl_weight * annealed(step, recipe.sentence_vae_steps)
        total = ((nats + KL_SCALE * beta * kl) / lengths).mean()
        if recipe.distillation_weight:
            rows = torch.randint(len(labels), (BATCH,))
            logits = probe(posterior(features[rows].float()).sample()).float().split(sizes, -1)
            total = total + sum(cross_entropy(*pair) for pair in zip(logits, labels[rows].T, strict=True))
        return {"loss": total, "reconstruction": nats.mean(), "kl": kl.mean(), "beta": kl.new_tensor(beta)}

    lengths = [len(model.segmenter.encode(text)) for text in texts]
    batches = run.length_batches("sentence-vae", lengths, recipe.text_batch_size)
    layers, all_ranks = student.lora_layers(model).values(), model.config.lora_rank
    up_matrices = [layer.lora_B["default"].weight for layer in layers]
    ranks = min(all_ranks, VAE_RANKS) if recipe.distillation_weight else all_ranks
    assert model.slots
    groups = [
        ([layer.lora_A["default"].weight for layer in layers], 3e-3),
        # The LoRA is scaled by alpha / rank, so at this rate it learns as one with only `ranks` ranks would.
        (up_matrices, 3e-3 * all_ranks / ranks),
        ([model.slots.project.weight], 2e-3),
        ([model.slots.scale, model.slots.offset], 2e-2),
        ([*posterior.parameters(), *probe.parameters()], 2e-3),
    ]
    with student.dropping_out(model), _only_first_ranks(up_matrices, ranks):
        run.optimise("sentence-vae", groups, loss, steps=recipe.sentence_vae_steps, batches=batches)


def train_posterior_with_heads(
    space: LatentSpace, run: TrainingRun, features: Tensor, labels: Tensor, steps: int
) -> None:
    """Train the posterior and the heads together. A sentence whose group the latent lost would not move."""
    heads = [space.head(name) for name in space.heads]

    def loss(batch: list[int], _: int) -> dict[str, Tensor]:
        z = space.posterior(dropout(features[batch].float(), 0.3)).mean
        z = z + 0.5 * z.detach().std(0, correction=0).mean() * torch.randn_like(z)
        losses = [cross_entropy(head(z, space.scope), labels[batch, n]) for n, head in enumerate(heads)]
        return {"loss": torch.stack(losses).sum()}

    name = "sentence-posterior"
    groups = [(list(space.posterior.parameters()), 3e-4), (list(space.heads.parameters()), 2e-3)]
    batches = run.random_batches(name, len(labels), BATCH)
    run.optimise(name, groups, loss, steps=steps, batches=batches)


def fit_heads(space: LatentSpace, run: TrainingRun, features: Tensor, labels: Tensor, steps: int) -> None:
    """Fit the heads on the frozen posterior. `labels` holds a column of class numbers for each head."""
    z = latent_means(space.posterior, features)
    networks = [space.head(name).scopes[space.scope] for name in space.heads]
    fit_classifiers("sentence-heads", networks, z, labels, run, steps=steps, noise=HEAD_NOISE * spread(z))
