"""Loads a DICE checkpoint or a plain causal LM by the names that the command line takes."""

import os
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

import dice_hf
import dice_hf.model.modeling
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.loading import choose_device, detector_source, resolve_name
from dice_hf.detector.loading import load_detector as load_detector
from dice_hf.hub import storage
from dice_hf.hub.bases import cannot_load
from dice_hf.hub.migration import CHECKPOINT, HEAD, MODEL_TYPES
from dice_hf.model.attaching import padded_tokenizer
from dice_hf.model.support import auto_class
from dice_hf.utils.files import last_complete_save

DTYPES = ("float32", "bfloat16", "float16")


def load_tokenizer(name: str | Path) -> Any:
    source = resolve_name(name)
    return padded_tokenizer(last_complete_save(Path(source)) if Path(source).is_dir() else source)


def load_model(
    name: str | Path, *, dtype: str | torch.dtype | None = None, device: str | None = None
) -> tuple[Any, Any]:
    """A model and its left-padding tokenizer. The defaults are fp32, and a GPU if there is one."""
    if isinstance(dtype, str) and dtype not in DTYPES:
        raise ValueError(f"Unknown dtype {dtype!r}: choose from {', '.join(DTYPES)}.")
    place, source = choose_device(device), resolve_name(name)
    try:
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        model = (auto_class(config) or AutoModelForCausalLM).from_pretrained(
            source,
            dtype=dtype or torch.float32,
            use_safetensors=True,
            use_kernels=False,
            trust_remote_code=False,
        )
    except (OSError, ValueError) as error:
        if Path(source, "config.json").exists():
            raise
        advice = (
            f"Cannot load {str(name)!r}. Give a bundled name ({', '.join(dice_hf.bundled_names())}), "
            "a checkpoint folder or a Hub id."
        )
        raise cannot_load(source, error, advice) from error
    return model.to(place).eval(), load_tokenizer(source)


def load_dice(name: str | Path, *, dtype: str | torch.dtype | None = None, device: str | None = None) -> Any:
    """A DICE model by name. A plain language model gets the bundled detector attached."""
    return attached(*load_model(name, dtype=dtype, device=device))


def given_model(model: Any, tokenizer: Any, **options: Any) -> tuple[Any, Any]:
    """A model and its tokenizer: from a name, which is loaded with `options`, or as they are given."""
    if isinstance(model, str | os.PathLike):
        model, own = load_model(os.fspath(model), **options)
        return model, tokenizer or own
    if not hasattr(model, "config"):
        raise ValueError("Pass model=: a bundled name, a folder, a Hub id or a loaded causal LM.")
    if tokenizer is None and model.config.model_type != "dice":
        raise ValueError("A loaded plain model needs its tokenizer too: pass tokenizer=.")
    return model, tokenizer or model.tokenizer


def attached(model: Any, tokenizer: Any, detector: Any = None) -> Any:
    if model.config.model_type == "dice":
        return model
    source = detector_source(os.fspath(detector)) if isinstance(detector, str | os.PathLike) else detector
    return dice_hf.DiceVAEForCausalLM.from_base(model, tokenizer=tokenizer, detector=source)


def load_shareable(name: str | Path, **bases: Any) -> Any:
    """A local checkpoint, detector or head, loaded whole so that a damaged one is not passed on."""
    folder = Path(detector_source(name))
    if not folder.is_dir():
        raise FileNotFoundError(
            f"{name} is not a folder. Give that of a checkpoint, a detector or a head, or a bundled name "
            f"({', '.join(dice_hf.bundled_names())})."
        )
    kind = storage.read_config(folder, *MODEL_TYPES)["model_type"]
    if kind != HEAD:
        return (dice_hf.DiceVAEForCausalLM if kind == CHECKPOINT else DiceDetector).from_pretrained(
            folder, **bases
        )
    if bases:
        raise ValueError(f"{name} is a head, which names no base models.")
    return dice_hf.DiceAttributeHead.from_pretrained(folder)
