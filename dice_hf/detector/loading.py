"""Loads a detector by the names that the command line takes, without the code of any decoder."""

from contextlib import suppress
from pathlib import Path

import torch
from transformers import PreTrainedConfig

import dice_hf
from dice_hf.detector.detector import DiceDetector


def resolve_name(name: str | Path) -> str:
    """What to load for this name: a folder comes first, then a bundled name, then a Hub id."""
    if not Path(name).is_dir() and name in dice_hf.bundled_names():
        return dice_hf.bundled(str(name))
    return str(name)


def detector_source(name: str | Path) -> str:
    return (
        dice_hf.bundled("detector") if name == "detector" and not Path(name).is_dir() else resolve_name(name)
    )


def is_detector(name: str | Path) -> bool:
    """Whether the name is a detector's. What cannot be read is none: loading it as a model says why."""
    with suppress(OSError, ValueError):
        saved, _ = PreTrainedConfig.get_config_dict(detector_source(name))
        return saved.get("model_type") == "dice_detector"
    return False


def load_detector(name: str | Path, device: str | None = None) -> DiceDetector:
    place = choose_device(device)
    return DiceDetector.from_pretrained(detector_source(name)).to(place)


def choose_device(device: str | None) -> torch.device:
    try:
        place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=place)
    except (RuntimeError, AssertionError):
        raise ValueError(
            f"Device {device!r} is not available: choose cpu, or cuda on a machine with a GPU."
        ) from None
    return place
