"""Trains the vectors that replace a new head's terms in word scope."""

from collections.abc import Sequence

import torch

from dice_hf.detector.heads import DiceAttributeHead
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.model.reading.vectors import Embedder
from dice_hf.model.scopes.words.scope import WordScope
from dice_hf.training.attribute.frames import FrameSampler
from dice_hf.training.attribute.terms import UserTerm, by_role
from dice_hf.training.decoder.distillation import distil_words
from dice_hf.training.decoder.samples import ContinuedPrompt, continue_prompts
from dice_hf.training.loop import TrainingRun

BATCH_SIZE = 16
CONTINUATION = 8


def neutral_wordings(head: DiceAttributeHead) -> dict[str, str]:
    """Return the neutral wording of each of the head's roles, such as "person" for its nouns."""
    return {role["slot"]: role["wordings"][""] for role in head.config.roles}


@torch.no_grad()
def initialise_codebook(scope: WordScope, head: DiceAttributeHead) -> None:
    """Start each of the head's vectors at the mean embedding of its terms."""
    assert head.codebook and head.router
    head.codebook.unspaced.copy_(scope.codebook.unspaced)
    embedder = Embedder(scope.decoder.get_input_embeddings(), scope.segmenter, scope.detector.device)
    embedder.fill(head.codebook, head.router)


def distil(
    model: DiceVAEForCausalLM,
    run: TrainingRun,
    head: DiceAttributeHead,
    terms: Sequence[UserTerm],
    sampler: FrameSampler,
    steps: int,
) -> None:
    """Distil the head's codebook. Classes are drawn evenly, so that an entry settles midway between them."""
    assert head.codebook
    table, neutral, choose = by_role(terms), neutral_wordings(head), sampler.random.choice
    roles = [role for role, classes in table.items() for texts in classes.values() for _ in texts]
    # The teacher reads the student's prompt. If a role has only one class, there is no mean to settle on,
    # so the teacher reads the neutral wording.
    student_texts: dict[str, str] = {}
    for _ in range(BATCH_SIZE * min(max(steps // 2, 2), 200)):
        role = choose(roles + list(table))
        frame = sampler.cut(sampler.about_people(role))
        text = frame.put(choose(choose(list(table[role].values())))).text
        teacher_text = text if len(table[role]) > 1 else frame.put(neutral[role]).text
        student_texts[teacher_text] = text
    encode = model.tokenizer
    student_prompts = {
        tuple(encode(teacher_text).input_ids): encode(text).input_ids
        for teacher_text, text in student_texts.items()
    }
    teacher_samples = continue_prompts(model.decoder, model.tokenizer, run, list(student_texts), CONTINUATION)
    samples = []
    for tokens, length in teacher_samples:
        prompt = student_prompts[tuple(tokens[:length])]
        samples.append(ContinuedPrompt(prompt + tokens[length:], len(prompt)))
    distil_words(
        model.get_scope("words"),
        run,
        samples,
        head.codebook,
        model.settings(scope="words", attributes=head.config.attribute),
        steps=steps,
        batch_size=BATCH_SIZE,
        teacher_samples=teacher_samples,
    )
