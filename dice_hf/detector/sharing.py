"""A bundled checkpoint borrows the bundled detector's tensors. What a user saves is always whole."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

import dice_hf
from dice_hf import storage
from dice_hf.detector.configuration import DiceDetectorConfig

FIELD = "shared_detector"
"""In a checkpoint's config.json: the digest of the latent space that it borrows."""
PREFIX = "detector."


def is_shared(name: str) -> bool:
    """Of a checkpoint's tensors. Sentence scope is trained with the decoder, so it is not shared."""
    return name.startswith(PREFIX) and ".sentence." not in name


def read_weights(
    folder: Path, expected: Mapping[str, Tensor], saved: Mapping[str, Any], prefix: str = ""
) -> dict[str, Tensor]:
    """As `storage.read_weights`, with whatever the folder borrows."""
    if not saved.get(FIELD):
        return storage.read_weights(folder, expected, saved, prefix)
    source = Path(dice_hf.bundled("detector"))
    lender = storage.read_config(source, DiceDetectorConfig.model_type)
    if lender["heads"][0]["latent_space"] != saved[FIELD]:
        raise ValueError(
            f"{folder} was copied out of another release, whose detector it borrows. Load it with that "
            "release and call save_pretrained, which writes a whole checkpoint."
        )
    own = {name: value for name, value in expected.items() if not is_shared(prefix + name)}
    lent = {
        (PREFIX + name).removeprefix(prefix): value
        for name, value in storage.load_weights(source, lender).items()
    }
    return storage.read_weights(folder, own, saved, prefix) | {
        name: lent[name] for name in expected.keys() - own
    }
