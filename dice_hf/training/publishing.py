"""Puts a finished checkpoint in its place, at once or not at all."""

import os
from pathlib import Path
from typing import Any

from dice_hf.detector.detector import DiceDetector
from dice_hf.hub import storage
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.utils.files import PARTIAL, write_json

HEADS = "heads"
"""The subfolder of a checkpoint that holds each added head alone."""


def short_name(source: str) -> str:
    """A source's name for a recorded command, which should not tell where things lay on this disk."""
    path = os.path.expanduser(source)
    return os.path.basename(os.path.abspath(path)) if os.path.exists(path) else source


def check_output(output: Path, overwrite: bool) -> None:
    if not output.exists() or (output.is_dir() and all(p.name.startswith(PARTIAL) for p in output.iterdir())):
        return
    try:
        storage.read_config(output, "dice", "dice_detector")
    except (OSError, ValueError):
        raise FileExistsError(
            f"{output} exists and is not a DICE checkpoint. Choose another --output."
        ) from None
    if not overwrite:
        raise FileExistsError(f"{output} already holds a checkpoint. Pass --overwrite to replace it.")


def publish(
    model: DiceVAEForCausalLM | DiceDetector, output: Path, overwrite: bool, log: dict[str, Any] | None = None
) -> None:
    check_output(output, overwrite)
    with storage.replacing(output, stale=[storage.TRAINING_LOG, f"{HEADS}/*/*", *storage.FILES]) as fresh:
        model.save_pretrained(fresh)
        if log:
            write_json(fresh / storage.TRAINING_LOG, log)
        for name in model.default_attributes:
            head = model.latent.head(name) if isinstance(model, DiceDetector) else model.get_head(name)
            if head.router:
                head.save_pretrained(fresh / HEADS / name)
