"""Loads a model or a detector from a name, as the commands and the functions that accept a name do.

A name is a folder, the name of a bundled checkpoint, or a Hub id, and is tried in that order.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedConfig

import dice_hf
from dice_hf.detector.detector import DiceDetector
from dice_hf.hub import bases, storage
from dice_hf.hub.migration import CHECKPOINT, DETECTOR, HEAD, MODEL_TYPES
from dice_hf.utils.files import last_complete_save

DTYPES = ("float32", "bfloat16", "float16")


def resolve_name(name: str | os.PathLike[str]) -> str:
    """Return the folder of a bundled checkpoint or of `"detector"`, and any other name unchanged."""
    name = os.fspath(name)
    if not Path(name).is_dir() and name in ("detector", *dice_hf.bundled_names()):
        return dice_hf.bundled(name)
    return name


def choose_device(device: str | None) -> torch.device:
    """Return the named device, or by default a GPU if there is one. Raise if it is not available."""
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError):
        raise ValueError(
            f"Device {device!r} is not available: choose cpu, or cuda on a machine with a GPU."
        ) from None
    return chosen


def is_detector(name: str | os.PathLike[str]) -> bool:
    """Whether the name is a detector's. False if it cannot be read: loading it as a model then says why."""
    with suppress(OSError, ValueError):
        saved, _ = PreTrainedConfig.get_config_dict(resolve_name(name))
        return saved.get("model_type") == DETECTOR
    return False


def load_detector(name: str | os.PathLike[str], device: str | None = None) -> DiceDetector:
    """Load a detector, or the detector of a checkpoint, onto a device."""
    chosen = choose_device(device)
    return DiceDetector.from_pretrained(resolve_name(name)).to(chosen)


def load_model(
    name: str | os.PathLike[str], *, dtype: str | torch.dtype | None = None, device: str | None = None
) -> tuple[Any, Any]:
    """Load a DICE checkpoint or a plain language model, with a tokenizer that pads on the left.

    The defaults are fp32, and a GPU if there is one.
    """
    if isinstance(dtype, str) and dtype not in DTYPES:
        raise ValueError(f"Unknown dtype {dtype!r}: choose from {', '.join(DTYPES)}.")
    chosen, source = choose_device(device), resolve_name(name)
    # With a device map the weights go straight to the GPU, and need not fit in the host's memory first.
    placement = {"device_map": chosen} if chosen.type == "cuda" else {}
    try:
        auto_class = bases.auto_class(bases.load_config(source)) or AutoModelForCausalLM
        model = auto_class.from_pretrained(
            source,
            dtype=dtype or torch.float32,
            use_safetensors=True,
            use_kernels=False,
            trust_remote_code=False,
            **placement,
        )
    except (OSError, ValueError) as error:
        if Path(source, "config.json").exists():
            raise
        advice = (
            f"Cannot load {os.fspath(name)!r}. Give a bundled name ({', '.join(dice_hf.bundled_names())}), "
            "a checkpoint folder or a Hub id."
        )
        raise bases.cannot_load(source, error, advice) from error
    tokenizer = bases.padded_tokenizer(last_complete_save(Path(source)) if Path(source).is_dir() else source)
    return (model if placement else model.to(chosen)).eval(), tokenizer


def load_dice(
    name: str | os.PathLike[str], *, dtype: str | torch.dtype | None = None, device: str | None = None
) -> Any:
    """Load a DICE model. A plain language model gets the bundled detector attached."""
    return attached(*load_model(name, dtype=dtype, device=device))


def given_model(model: Any, tokenizer: Any, **options: Any) -> tuple[Any, Any]:
    """Return a model and its tokenizer, whether `model` is loaded already or is a name to load."""
    if isinstance(model, str | os.PathLike):
        model, own_tokenizer = load_model(model, **options)
        return model, tokenizer or own_tokenizer
    if not hasattr(model, "config"):
        raise ValueError("Pass model=: a bundled name, a folder, a Hub id or a loaded causal LM.")
    if tokenizer is None and model.config.model_type != CHECKPOINT:
        raise ValueError("A loaded plain model needs its tokenizer too: pass tokenizer=.")
    return model, tokenizer or model.tokenizer


def attached(model: Any, tokenizer: Any, detector: Any = None) -> Any:
    """Return a DICE model as it is, and a plain model with a detector attached."""
    if model.config.model_type == CHECKPOINT:
        return model
    source = resolve_name(detector) if isinstance(detector, str | os.PathLike) else detector
    return dice_hf.DiceVAEForCausalLM.from_base(model, tokenizer=tokenizer, detector=source)


def load_shareable(name: str | os.PathLike[str], **base_models: Any) -> Any:
    """Load a local checkpoint, detector or head for pushing, so that a damaged one is never uploaded."""
    folder = Path(resolve_name(name))
    if not folder.is_dir():
        raise FileNotFoundError(
            f"{name} is not a folder. Give that of a checkpoint, a detector or a head, or a bundled name "
            f"({', '.join(dice_hf.bundled_names())})."
        )
    kind = storage.read_config(folder, *MODEL_TYPES)["model_type"]
    if kind == HEAD and base_models:
        raise ValueError(f"{name} is a head, which names no base models.")
    classes: dict[str, Any] = {
        CHECKPOINT: dice_hf.DiceVAEForCausalLM,
        DETECTOR: DiceDetector,
        HEAD: dice_hf.DiceAttributeHead,
    }
    return classes[kind].from_pretrained(folder, **base_models)
