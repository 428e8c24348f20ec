"""Loads a DICE checkpoint or a plain causal LM by the names that the command line takes."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig

import dice_hf
import dice_hf.model.modeling
from dice_hf import storage
from dice_hf.detector.detector import DiceDetector
from dice_hf.model.checkpoint import padded_tokenizer

DTYPES = ("float32", "bfloat16", "float16")


def resolve_name(name: str | Path) -> str:
    """A folder comes first, then a bundled name, then a Hub id."""
    if not Path(name).is_dir() and name in dice_hf.bundled_names():
        return dice_hf.bundled(str(name))
    return str(name)


def load_tokenizer(name: str | Path) -> Any:
    return padded_tokenizer(resolve_name(name))


def _detector_source(name: str | Path) -> str:
    return (
        dice_hf.bundled("detector") if name == "detector" and not Path(name).is_dir() else resolve_name(name)
    )


def is_detector(name: str | Path) -> bool:
    """What cannot be read is none: loading it as a model then says why."""
    with suppress(OSError, ValueError):
        saved, _ = PreTrainedConfig.get_config_dict(_detector_source(name))
        return saved.get("model_type") == "dice_detector"
    return False


def load_detector(name: str | Path, device: str | None = None) -> DiceDetector:
    place = _device(device)
    return DiceDetector.from_pretrained(_detector_source(name)).to(place)


def _device(device: str | None) -> torch.device:
    try:
        place = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=place)
    except (RuntimeError, AssertionError):
        raise ValueError(
            f"Device {device!r} is not available: choose cpu, or cuda on a machine with a GPU."
        ) from None
    return place


def load_model(
    name: str | Path, *, dtype: str | torch.dtype | None = None, device: str | None = None
) -> tuple[Any, Any]:
    """A model and its left-padding tokenizer. The defaults are fp32, and a GPU if there is one."""
    if isinstance(dtype, str) and dtype not in DTYPES:
        raise ValueError(f"Unknown dtype {dtype!r}: choose from {', '.join(DTYPES)}.")
    place, source = _device(device), resolve_name(name)
    try:
        model = AutoModelForCausalLM.from_pretrained(
            source, dtype=dtype or torch.float32, use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        if Path(source, "config.json").exists():
            raise
        raise OSError(
            f"Cannot load {str(name)!r}. Give a bundled name ({', '.join(dice_hf.bundled_names())}), "
            f"a checkpoint folder or a Hub id. The cause: {str(error).splitlines()[0]}"
        ) from error
    return model.to(place).eval(), load_tokenizer(source)


def load_dice(name: str | Path, *, dtype: str | torch.dtype | None = None, device: str | None = None) -> Any:
    """A plain language model gets the bundled detector attached."""
    model, tokenizer = load_model(name, dtype=dtype, device=device)
    return (
        model
        if model.config.model_type == "dice"
        else dice_hf.DiceVAEForCausalLM.from_base(model, tokenizer=tokenizer)
    )


def load_shareable(name: str | Path, **bases: Any) -> Any:
    """A local checkpoint, detector or head, loaded whole so that a damaged one is not passed on."""
    folder = Path(_detector_source(name))
    if not folder.is_dir():
        raise FileNotFoundError(
            f"{name} is not a folder. Give that of a checkpoint, a detector or a head, or a bundled name "
            f"({', '.join(dice_hf.bundled_names())})."
        )
    kind = storage.read_config(folder, "dice", "dice_detector", "dice_attribute_head")["model_type"]
    if kind != "dice_attribute_head":
        return (dice_hf.DiceVAEForCausalLM if kind == "dice" else DiceDetector).from_pretrained(
            folder, **bases
        )
    if bases:
        raise ValueError(f"{name} is a head, which names no base models.")
    return dice_hf.DiceAttributeHead.from_pretrained(folder)
