"""Starts a new head's codebook at the mean of its terms, and distils it."""

from collections.abc import Sequence

import torch

from dice_hf.detector.heads import DiceAttributeHead
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.model.reading.vectors import Embedder
from dice_hf.model.scopes.words.scope import WordScope
from dice_hf.training.attribute.frames import FrameSampler
from dice_hf.training.attribute.terms import UserTerm, by_role
from dice_hf.training.decoder.distillation import distil_words
from dice_hf.training.decoder.samples import draw_samples
from dice_hf.training.loop import Run


def neutral_wordings(head: DiceAttributeHead) -> dict[str, str]:
    return {role["slot"]: role["wordings"][""] for role in head.config.roles}


@torch.no_grad()
def initialise(scope: WordScope, head: DiceAttributeHead) -> None:
    assert head.codebook and head.router
    head.codebook.unspaced.copy_(scope.codebook.unspaced)
    embedder = Embedder(scope.decoder.get_input_embeddings(), scope.segmenter, scope.detector.device)
    embedder.fill(head.codebook, head.router)


def distil(
    model: DiceVAEForCausalLM,
    run: Run,
    head: DiceAttributeHead,
    terms: Sequence[UserTerm],
    sampler: FrameSampler,
) -> None:
    """Distil the head's codebook. Classes are drawn evenly, so that an entry settles midway between them."""
    assert head.codebook
    table, neutral, choose = by_role(terms), neutral_wordings(head), sampler.random.choice
    roles = [role for role, classes in table.items() for texts in classes.values() for _ in texts]
    # What the student reads, by what the teacher does: the same, unless the role has no other class.
    read: dict[str, str] = {}
    for _ in range(run.recipe.prompts):
        role = choose(roles + list(table))
        frame = sampler.cut(sampler.about_people(role))
        text = frame.put(choose(choose(list(table[role].values())))).text
        read[text if len(table[role]) > 1 else frame.put(neutral[role]).text] = text
    encode = model.tokenizer
    prompts = dict(
        zip(map(tuple, encode(list(read)).input_ids), encode(list(read.values())).input_ids, strict=True)
    )
    taught = draw_samples(model.decoder, model.tokenizer, run, list(read))
    samples = []
    for tokens, length in taught:
        prompt = prompts[tuple(tokens[:length])]
        samples.append(taught[0]._replace(tokens=prompt + tokens[length:], prompt=len(prompt)))
    distil_words(
        model.get_scope("words"),
        run,
        samples,
        head.codebook,
        model.settings(scope="words", attributes=head.config.attribute),
        taught,
    )
