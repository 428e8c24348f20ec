"""Saves a finished checkpoint or detector to its output folder, and spells out the command that made it."""

import json
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dice_hf.detector.detector import DiceDetector
from dice_hf.hub import storage
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.utils.files import PARTIAL, write_json

HEADS = "heads"
"""The subfolder of a checkpoint in which each added head is also saved by itself."""


def short_name(source: str | os.PathLike[str]) -> str:
    """Return a local path's last part, or a Hub id unchanged, so that a card shows no path of this disk."""
    path = os.path.expanduser(source)
    return os.path.basename(os.path.abspath(path)) if os.path.exists(path) else os.fspath(source)


def command_line(words: list[str], options: Mapping[str, Any]) -> str:
    """Return the `dice-hf` command with these words and options. None and False leave an option out."""
    line = ["dice-hf", *words]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            line.append(flag)
        elif isinstance(value, list | tuple):
            line += [flag, *map(str, value)]
        elif value is not None and value is not False:
            line += [flag, json.dumps(value) if isinstance(value, dict) else str(value)]
    return shlex.join(line)


def check_output(output: Path, overwrite: bool) -> None:
    """Raise unless `output` is new or empty, or holds a checkpoint or a detector that may be overwritten."""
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
    """Save the model, its training log and its added heads. A failure leaves `output` as it was."""
    check_output(output, overwrite)
    with storage.replacing(output, stale=[storage.TRAINING_LOG, f"{HEADS}/*/*", *storage.FILES]) as fresh:
        model.save_pretrained(fresh)
        if log:
            write_json(fresh / storage.TRAINING_LOG, log)
        for name in model.default_attributes:
            head = model.latent.head(name) if isinstance(model, DiceDetector) else model.get_head(name)
            if head.router:  # Of the default heads, only an added one has a router of its own.
                head.save_pretrained(fresh / HEADS / name)
