"""A bundled checkpoint borrows the bundled detector's tensors. What a user saves is always whole."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

import dice_hf
from dice_hf.hub import storage
from dice_hf.hub.configuration import SHARED_DETECTOR
from dice_hf.hub.migration import CHECKPOINT, DETECTOR

PREFIX = "detector."


def _space(detector: Mapping[str, Any]) -> str:
    return detector["heads"][0]["latent_space"]


def borrow(folder: Path) -> None:
    """Take the detector's tensors out of a saved checkpoint that is to ship beside that detector."""
    config, weights = storage.read_config(folder, CHECKPOINT), storage.load_weights(folder)
    storage.write_weights(folder, {name: t for name, t in weights.items() if not name.startswith(PREFIX)})
    storage.write_config(folder, config | {SHARED_DETECTOR: _space(config["detector"])})


def load_weights(folder: Path, config: Mapping[str, Any]) -> dict[str, Tensor]:
    """The folder's tensors, and any that it borrows."""
    weights = storage.load_weights(folder)
    if not config.get(SHARED_DETECTOR):
        return weights
    lender = Path(dice_hf.bundled("detector"))
    if _space(storage.read_config(lender, DETECTOR)) != config[SHARED_DETECTOR]:
        raise ValueError(
            f"{folder} was copied out of another release, whose detector it borrows. Load it with that "
            "release and call save_pretrained, which writes a whole checkpoint."
        )
    return weights | {PREFIX + name: tensor for name, tensor in storage.load_weights(lender).items()}
