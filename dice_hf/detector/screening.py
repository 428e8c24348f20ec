"""What the heads make of each word piece without context, worked out once for a whole vocabulary."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from dice_hf.detector.reader import Reader
from dice_hf.detector.space import LatentSpace

CHUNK, SAMPLE = 512, 4
_tables: WeakKeyDictionary[LatentSpace, tuple[Tensor, np.ndarray]] = WeakKeyDictionary()


@torch.no_grad()
def neutral_pieces(reader: Reader, latent: LatentSpace, attributes: Sequence[str]) -> np.ndarray:
    """By piece, the least probability of neutral that these attributes' heads give it."""

    def beliefs(embeddings: Tensor) -> list[Tensor]:
        z = latent.posterior(reader.without_context(embeddings)).mean
        return [log_p for _, log_p in latent.beliefs(z).values()]

    embeddings = reader.model.get_input_embeddings().weight
    # A few pieces are judged afresh, which shows whether the weights or the heads have changed since.
    sample = torch.cat(beliefs(embeddings[-SAMPLE:]), 1).cpu()
    if (known := _tables.get(latent)) is None or not torch.equal(known[0], sample):
        chunks = [torch.stack([log_p[:, 0] for log_p in beliefs(chunk)]) for chunk in embeddings.split(CHUNK)]
        known = _tables[latent] = sample, torch.cat(chunks, 1).exp().cpu().numpy()
    return known[1][[list(latent.heads).index(name) for name in attributes]].min(0)
