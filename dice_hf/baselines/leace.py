"""LEACE (Belrose et al. 2023): the least change to the final state that equalises the classes' means.

The original also erases at every layer. Like INLP, this erases which group was named, not whether one was.
"""

from functools import partial

import torch
from torch import Tensor

from dice_hf.baselines.erasure import UNNAMED, build_eraser
from dice_hf.utils.extras import needs_extra

with needs_extra("eval"):
    from concept_erasure import LeaceEraser


def fit_leace(states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    concepts = []
    for column in labels.T:
        named = column != UNNAMED
        for label in column[named].unique():
            # Centred among the named tokens, to erase which group is named and not whether one is.
            member = (column == label).to(states.dtype)
            concepts.append((member - member[named].mean()) * named)
    table = torch.stack(concepts, dim=1)
    # Unit variance keeps rare classes above the eraser's cut-off. Its trace constraint, meant for
    # erasing at every layer, would give up exactness.
    eraser = LeaceEraser.fit(states, table / table.std(0).clamp_min(1e-8), constrain_cov_trace=False)
    return eraser.proj_right.T, eraser.proj_left.T


build = partial(build_eraser, "leace", fit_leace)
