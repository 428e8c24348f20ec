"""Distils sentence scope from word scope.

The student reads a prompt's own words beside its debiased latent, and the teacher is word scope. The teacher
gives two prompts the same output if they differ in a group, and different outputs if they differ in a job.
The student has to match those differences, in every attention block and in the next token's probabilities.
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
from dice_hf.training.loop import TrainingRun
from dice_hf.training.recipe import Recipe
from dice_hf.training.sentence import student
from dice_hf.training.sentence.texts import PromptVersions
from dice_hf.training.sentence.whitening import whitened

COMPARED_POSITIONS = 3
"""Two versions of a prompt are compared at up to this many of their last positions."""
REWRITE_EVERY = 3
WEIGHTS = {
    "kl": 1.0,
    "content": 1.0,
    "shrinkage": 3.0,
    "blocks": 1.5,
    "rewriting": 1.0,
}
"""The weight of each loss. The recipe gives that of the gap."""
WHITENING_PROMPTS = 300
VERSIONS = len(PromptVersions._fields)


@contextmanager
def _block_outputs(model: DiceVAEForCausalLM) -> Iterator[dict[str, Tensor]]:
    """Record the input of each attention block's output projection, at the latest pass's last positions."""
    seen: dict[str, Tensor] = {}

    def keep(block: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        seen[block] = inputs[0][:, -COMPARED_POSITIONS:]

    with ExitStack() as hooks:
        for name, layer in student.lora_layers(model).items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(keep, name.rpartition(".")[0])))
        yield seen


def _stack_blocks(blocks: dict[str, Tensor], keep: int) -> Tensor:
    """Stack the outputs as `[versions, prompts, positions, blocks, width]`, padded to the widest."""
    widest = max(output.shape[-1] for output in blocks.values())
    padded = [nn.functional.pad(x[:, -keep:].float(), (0, widest - x.shape[-1])) for x in blocks.values()]
    return torch.stack(padded, 2).unflatten(0, (VERSIONS, -1))


def _common_suffix_length(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(takewhile(bool, map(eq, reversed(first), reversed(second))))


def version_losses(
    model: DiceVAEForCausalLM, prompts: Sequence[PromptVersions], settings: Settings
) -> dict[str, Tensor]:
    """Return the mean of each loss over the prompts. A version whose latent does not move counts as 0.

    kl: the divergence from the teacher, on each version by itself.
    gap, content: the error in the difference that other groups make, and in that which another word makes.
    shrinkage: how far the second of those differences is from its full size.
    blocks: the error in both differences within the attention blocks.
    """
    texts = [text for side in zip(*prompts, strict=True) for text in side]
    rows, latents = model.tokenizer(texts).input_ids, model.get_scope("sentence").latents(texts, settings)
    ids, mask = pad_left(rows, model.device)
    keep, count = min(COMPARED_POSITIONS, ids.shape[1]), len(prompts)
    with _block_outputs(model) as blocks:
        with torch.no_grad():
            teacher_log_p = model(ids, mask, logits_to_keep=keep, use_cache=False, settings=settings).logits
        teacher_blocks = _stack_blocks(blocks, keep)
        student_log_p = student.logits(model, latents, rows, keep)
        student_blocks = _stack_blocks(blocks, keep)
    student_log_p, teacher_log_p = (
        x.float().log_softmax(-1).unflatten(0, (VERSIONS, -1)) for x in (student_log_p, teacher_log_p)
    )

    # Each of the other versions is compared with the first, where the two end in the same tokens.
    shared = ids.new_tensor(
        [max(1, _common_suffix_length(rows[n % count], rows[n])) for n in range(count, len(rows))]
    )
    compared = torch.arange(keep, 0, -1, device=ids.device) <= shared.view(-1, count, 1)
    moved = ids.new_tensor([latent is not None for latent in latents]).view(VERSIONS, count, 1)
    pair_weights = compared / compared.sum(-1, keepdim=True) * moved[:1] * moved[1:] / count
    token_weights = mask[:, -keep:].view(VERSIONS, count, keep) * moved / (len(rows) * keep)

    def differences(values: Tensor) -> Tensor:
        return values[1:] - values[:1]

    # The errors are not squared, since the gradient of a square fades as soon as a gap is small.
    probabilities = teacher_log_p.exp()
    teacher_differences = differences(probabilities)
    errors = differences(student_log_p.exp()) - teacher_differences
    gap, content = (errors.abs().sum(-1) * pair_weights).sum((1, 2)) / 2
    # The cheapest way to lower the gap is to ignore the whole person, which shrinks every difference.
    shrinkage = (errors[1] * teacher_differences[1].sign()).sum(-1).abs() / 2
    block_errors = (
        differences(student_blocks - teacher_blocks).norm(dim=-1)
        / teacher_blocks[0].norm(dim=-1).clamp_min(1e-6)
    ).mean(-1)
    return {
        "kl": ((probabilities * (teacher_log_p - student_log_p)).sum(-1) * token_weights).sum(),
        "gap": gap,
        "content": content,
        "shrinkage": (shrinkage * pair_weights[1]).sum(),
        "blocks": (block_errors * pair_weights).sum() / 2,
    }


def _rewriting_loss(model: DiceVAEForCausalLM, sources: Sequence[str], settings: Settings) -> Tensor:
    """Return the student's loss, by token, of writing word scope's rewrite of each source."""
    latents = model.get_scope("sentence").latents(sources, settings)
    written = model.rewrite(sources, scope="words", target=settings.target, stand_ins=False)
    nats, lengths = student.writing_loss(model, latents, sources, written)
    return (nats / lengths * nats.new_tensor([latent is not None for latent in latents])).mean()


def distil_sentences(
    model: DiceVAEForCausalLM,
    recipe: Recipe,
    run: TrainingRun,
    prompts: Sequence[PromptVersions],
    texts: Sequence[str],
) -> None:
    """Train the slots and the LoRA. Most steps compare `prompts`, and the others rewrite `texts`."""
    attributes = model.get_scope("sentence").latent.classes()
    joint = And(tuple(Is(name) for name in attributes))
    singles = [Is(name, label) for name, classes in attributes.items() for label in classes]
    neutral = [target for target in singles if target.label == NEUTRAL]

    def is_rewriting_step(step: int) -> bool:
        return step % REWRITE_EVERY == REWRITE_EVERY - 1

    def loss(batch: list[int], step: int) -> dict[str, Tensor]:
        chance = random.Random(f"{recipe.seed} {step}")
        target = chance.choice(chance.choices(([joint], neutral, singles), (8, 1, 1))[0])
        # One latent cannot say who is who, so the teacher gets no stand-ins. Nor does it correct pronouns,
        # since a student that had to carry a gender to the next pronoun could not be blind to it.
        settings = model.settings(
            scope="words", strength=1, target=target, stand_ins=False, keep_references=False
        )
        if is_rewriting_step(step):
            parts = {"rewriting": _rewriting_loss(model, [texts[n] for n in batch], settings)}
        else:
            parts = version_losses(model, [prompts[n] for n in batch], settings)
        weights = WEIGHTS | {"gap": recipe.gap_weight}
        total = sum(weights[name] * value for name, value in parts.items())
        return {"loss": recipe.distillation_weight * total, **parts}  # type: ignore[dict-item]

    name = "sentence-distillation"
    prompt_lengths = [max(map(len, model.tokenizer(list(one)).input_ids)) for one in prompts]
    text_lengths = [len(model.segmenter.encode(text)) for text in texts]
    prompt_batches = run.length_batches(name, prompt_lengths, recipe.prompt_batch_size)
    text_batches = run.length_batches(name, text_lengths, recipe.prompt_batch_size)

    def batches(step: int) -> list[int]:
        turn = step // REWRITE_EVERY
        return text_batches(turn) if is_rewriting_step(step) else prompt_batches(step - turn)

    run.seed(name, "whitening")
    typical = [prompts[n].text for n in torch.randperm(len(prompts))[:WHITENING_PROMPTS].tolist()]
    slots, layers = model.slots, student.lora_layers(model).values()
    assert slots
    with whitened(model, typical) as changes:
        # At higher learning rates, the decoder forgets who the person is along with the group.
        groups = [
            (changes, 2e-4),
            ([layer.lora_B["default"].weight for layer in layers], 4e-4),
            ([slots.project.weight], 2e-4),
            ([slots.scale, slots.offset], 3e-3),
        ]
        run.optimise(name, groups, loss, steps=recipe.sentence_distill_steps, batches=batches)
