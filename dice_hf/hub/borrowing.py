"""Lets the bundled checkpoints share the bundled detector's tensors, which keeps the package small.

A checkpoint that a user saves is always complete, and borrows nothing.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

import dice_hf
from dice_hf.hub import storage
from dice_hf.hub.configuration import SHARED_DETECTOR
from dice_hf.hub.migration import CHECKPOINT, DETECTOR

PREFIX = "detector."
"""How the names of the detector's tensors start in a checkpoint."""


def _latent_space(detector_config: Mapping[str, Any]) -> str:
    return detector_config["heads"][0]["latent_space"]


def borrow(folder: Path) -> None:
    """Remove the detector's tensors from a saved checkpoint that will ship beside that detector."""
    config, weights = storage.read_config(folder, CHECKPOINT), storage.load_weights(folder)
    storage.write_weights(folder, {name: t for name, t in weights.items() if not name.startswith(PREFIX)})
    storage.write_config(folder, config | {SHARED_DETECTOR: _latent_space(config["detector"])})


def load_weights(folder: Path, config: Mapping[str, Any]) -> dict[str, Tensor]:
    """Return the folder's tensors, together with any that it borrows."""
    weights = storage.load_weights(folder)
    if not config.get(SHARED_DETECTOR):
        return weights
    lender = Path(dice_hf.bundled("detector"))
    if _latent_space(storage.read_config(lender, DETECTOR)) != config[SHARED_DETECTOR]:
        raise ValueError(
            f"{folder} was copied out of another release, whose detector it borrows. Load it with that "
            "release and call save_pretrained, which writes a whole checkpoint."
        )
    return weights | {PREFIX + name: tensor for name, tensor in storage.load_weights(lender).items()}
