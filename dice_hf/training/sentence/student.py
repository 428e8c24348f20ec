"""Runs the decoder as the student of sentence scope's training: with given latents, and with gradients."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from dice_hf.model.feeding.cache import DiceCache
from dice_hf.model.feeding.infusion import GatedLora
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.model.scopes.sentence.rewriting import SentenceWriter
from dice_hf.training.classifying import IGNORE
from dice_hf.training.decoder.samples import pad_left

MAX_TOKENS = 40


def lora_layers(model: DiceVAEForCausalLM) -> dict[str, GatedLora]:
    return {name: layer for name, layer in model.decoder.named_modules() if isinstance(layer, GatedLora)}


@contextmanager
def dropping_out(model: DiceVAEForCausalLM) -> Iterator[None]:
    """Turn the LoRA's dropout on within this context. The decoder's own dropout stays off."""
    with ExitStack() as undo:
        for layer in lora_layers(model).values():
            undo.callback(layer.lora_dropout.train().eval)
        yield


def logits(
    model: DiceVAEForCausalLM, latents: Sequence[Tensor | None], rows: Sequence[list[int]], keep: int
) -> Tensor:
    """Return the logits of each row's last `keep` tokens, when the decoder reads it beside its latent."""
    scope = model.get_scope("sentence")
    cache = scope.begin_with(DiceCache(), latents, model.settings(scope="sentence"))
    wanted = np.array([[False] * (keep - len(row)) + [True] * min(keep, len(row)) for row in rows])
    return scope.feed(cache, rows, wanted)[0]


def writing_loss(
    model: DiceVAEForCausalLM,
    latents: Sequence[Tensor | None],
    sources: Sequence[str | None],
    texts: Sequence[str],
) -> tuple[Tensor, Tensor]:
    """Return the summed cross-entropy of writing each text from its latent, and its number of tokens.

    Where a source is given, the decoder reads that first.
    """
    targets = [[*model.segmenter.encode(text)[:MAX_TOKENS], model.tokenizer.eos_token_id] for text in texts]
    writer = SentenceWriter(model.get_scope("sentence"))
    rows = [
        writer.prefix(source)[-MAX_TOKENS:] + target[:-1]
        for source, target in zip(sources, targets, strict=True)
    ]
    labels, mask = pad_left(targets, model.device)
    scores = logits(model, latents, rows, labels.shape[1])
    nats = cross_entropy(
        scores.flatten(0, 1), labels.masked_fill(mask == 0, IGNORE).flatten(), reduction="none"
    )
    return nats.view_as(labels).sum(1), mask.sum(1)
