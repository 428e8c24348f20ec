"""One decoder's input embedding for each entry of a router."""

import torch
from torch import Tensor, nn

from dice_hf.latent.precision import Float32Module


class Codebook(Float32Module):
    """The vectors that a decoder reads in the place of moved words."""

    def __init__(self, entries: int, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.zeros(entries, width))
        # Added where no space comes before the word, as at the start of a text.
        self.unspaced = nn.Parameter(torch.zeros(width))

    def forward(self, indices: Tensor, unspaced: Tensor) -> Tensor:
        return self.vectors[indices] + unspaced[:, None] * self.unspaced
