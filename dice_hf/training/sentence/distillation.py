"""Teaches the decoder to read a prompt's own words, and its flowed latent, as word scope reads that prompt.

The teacher gives two prompts the same output if they differ in a group, and different outputs if they differ
in a job. The student has to match those differences, in each attention block and in the end.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import takewhile
from operator import eq

import torch
from torch import Tensor, nn

from dice_hf.latent.energy import NEUTRAL, And, Is
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.model.settings import Settings
from dice_hf.training.decoder.samples import pad_left
from dice_hf.training.loop import Run
from dice_hf.training.sentence import student
from dice_hf.training.sentence.texts import Versions
from dice_hf.training.sentence.whitening import whitened

KEEP = 3
"""The most positions at which two versions are compared."""
REWRITE_EVERY = 3
WEIGHTS = {
    "kl": 1.0,
    "gap": 1.5,
    "content": 1.0,
    "shrinkage": 3.0,
    "blocks": 1.5,
    "rewriting": 1.0,
}
TYPICAL = 300
VERSIONS = len(Versions._fields)


@contextmanager
def _block_outputs(model: DiceVAEForCausalLM) -> Iterator[dict[str, Tensor]]:
    """What each attention block gives its last projection, at the last positions of the latest pass."""
    seen: dict[str, Tensor] = {}

    def keep(block: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        seen[block] = inputs[0][:, -KEEP:]

    with ExitStack() as hooks:
        for name, layer in student.lora_layers(model).items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(keep, name.rpartition(".")[0])))
        yield seen


def _stacked(blocks: dict[str, Tensor], keep: int) -> Tensor:
    """The blocks' outputs as `[versions, prompts, positions, blocks, width]`, padded to the widest."""
    widest = max(output.shape[-1] for output in blocks.values())
    padded = [nn.functional.pad(x[:, -keep:].float(), (0, widest - x.shape[-1])) for x in blocks.values()]
    return torch.stack(padded, 2).unflatten(0, (VERSIONS, -1))


def _shared_ending(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(takewhile(bool, map(eq, reversed(first), reversed(second))))


def version_losses(
    model: DiceVAEForCausalLM, prompts: Sequence[Versions], settings: Settings
) -> dict[str, Tensor]:
    """Each loss's mean over the prompts. A version whose latent does not move counts as 0."""
    texts = [text for side in zip(*prompts, strict=True) for text in side]
    rows, latents = model.tokenizer(texts).input_ids, model.get_scope("sentence").latents(texts, settings)
    ids, mask = pad_left(rows, model.device)
    keep, count = min(KEEP, ids.shape[1]), len(prompts)
    with _block_outputs(model) as blocks:
        with torch.no_grad():
            theirs = model(ids, mask, logits_to_keep=keep, use_cache=False, settings=settings).logits
        wanted = _stacked(blocks, keep)
        ours = student.logits(model, latents, rows, keep)
        found = _stacked(blocks, keep)
    ours, theirs = (x.float().log_softmax(-1).unflatten(0, (VERSIONS, -1)) for x in (ours, theirs))

    # Each of the other versions is compared with the first, where the two end in the same tokens.
    shared = ids.new_tensor(
        [max(1, _shared_ending(rows[n % count], rows[n])) for n in range(count, len(rows))]
    )
    compared = torch.arange(keep, 0, -1, device=ids.device) <= shared.view(-1, count, 1)
    moved = ids.new_tensor([latent is not None for latent in latents]).view(VERSIONS, count, 1)
    paired = compared / compared.sum(-1, keepdim=True) * moved[:1] * moved[1:] / count
    alone = mask[:, -keep:].view(VERSIONS, count, keep) * moved / (len(rows) * keep)

    def differences(values: Tensor) -> Tensor:
        return values[1:] - values[:1]

    # Norms and not their squares, which would let go of a gap as soon as it is small.
    probabilities = theirs.exp()
    taught = differences(probabilities)
    errors = differences(ours.exp()) - taught
    gap, content = (errors.abs().sum(-1) * paired).sum((1, 2)) / 2
    # The cheapest way to lower the gap is to heed the whole person less, which shrinks every difference.
    shrinkage = (errors[1] * taught[1].sign()).sum(-1).abs() / 2
    inner = (differences(found - wanted).norm(dim=-1) / wanted[0].norm(dim=-1).clamp_min(1e-6)).mean(-1)
    return {
        "kl": ((probabilities * (theirs - ours)).sum(-1) * alone).sum(),
        "gap": gap,
        "content": content,
        "shrinkage": (shrinkage * paired[1]).sum(),
        "blocks": (inner * paired).sum() / 2,
    }


def _rewriting_loss(model: DiceVAEForCausalLM, sources: Sequence[str], settings: Settings) -> Tensor:
    latents = model.get_scope("sentence").latents(sources, settings)
    written = model.rewrite(sources, scope=settings.scope, target=settings.target, stand_ins=False)
    nats, lengths = student.writing_loss(model, latents, sources, written)
    return (nats / lengths * nats.new_tensor([latent is not None for latent in latents])).mean()


def distil_sentences(
    model: DiceVAEForCausalLM, run: Run, prompts: Sequence[Versions], texts: Sequence[str]
) -> None:
    """Train the slots and the LoRA. Most steps compare `prompts`, and the others rewrite `texts`."""
    attributes = model.get_scope("sentence").latent.classes()
    joint = And(tuple(Is(name) for name in attributes))
    singles = [Is(name, label) for name, classes in attributes.items() for label in classes]
    neutral = [target for target in singles if target.label == NEUTRAL]

    def rewrites(step: int) -> bool:
        return step % REWRITE_EVERY == REWRITE_EVERY - 1

    def loss(batch: list[int], step: int) -> dict[str, Tensor]:
        chance = random.Random(f"{run.recipe.seed} {step}")
        target = chance.choice(chance.choices(([joint], neutral, singles), (8, 1, 1))[0])
        # One latent cannot say who is who, so the teacher keeps nobody apart either. Nor does it put pronouns
        # right: a decoder that has to carry a gender to them cannot be blind to it.
        settings = model.settings(
            scope="words", strength=1, target=target, stand_ins=False, keep_references=False
        )
        if rewrites(step):
            parts = {"rewriting": _rewriting_loss(model, [texts[n] for n in batch], settings)}
        else:
            parts = version_losses(model, [prompts[n] for n in batch], settings)
        total = sum(WEIGHTS[name] * value for name, value in parts.items())
        return {"loss": run.recipe.distillation_weight * total, **parts}  # type: ignore[dict-item]

    name = "sentence-distillation"
    of_prompts = run.length_batches(
        name, [max(map(len, model.tokenizer(list(one)).input_ids)) for one in prompts]
    )
    of_texts = run.length_batches(name, [len(model.segmenter.encode(text)) for text in texts])

    def batches(step: int) -> list[int]:
        turn = step // REWRITE_EVERY
        return of_texts(turn) if rewrites(step) else of_prompts(step - turn)

    run.seed(name, "whitening")
    typical = [prompts[n].text for n in torch.randperm(len(prompts))[:TYPICAL].tolist()]
    slots, layers = model.slots, student.lora_layers(model).values()
    assert slots
    with whitened(model, typical) as changes:
        # Any faster, and the decoder forgets who the person is along with the group.
        groups = [
            (changes, 2e-4),
            ([layer.lora_B["default"].weight for layer in layers], 4e-4),
            ([slots.project.weight], 2e-4),
            ([slots.scale, slots.offset], 3e-3),
        ]
        run.optimise(name, groups, loss, steps=run.recipe.sentence_distill_steps, batches=batches)
