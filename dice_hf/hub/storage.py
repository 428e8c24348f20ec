"""Finds, checks and writes the files of a checkpoint, a detector or a head."""

import glob
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from transformers.utils.hub import CHAT_TEMPLATE_DIR

from dice_hf.hub import checksums
from dice_hf.hub.migration import MODEL_TYPES, migrate, well_formed
from dice_hf.utils.files import CONFIG, atomic_folder, last_complete_save, write_bytes

WEIGHTS = "model.safetensors"
TRAINING_LOG = "training_log.json"
REMOTE_CODE = "modeling_dice.py"
"""The file that lets `trust_remote_code=True` import the package. Loading never reads or downloads it."""
_CHAT_TEMPLATES = ("chat_template.jinja", f"{CHAT_TEMPLATE_DIR}/*.jinja")
FILES = (
    CONFIG,
    WEIGHTS,
    TRAINING_LOG,
    "README.md",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    *_CHAT_TEMPLATES,
)
"""Patterns for every file that loading reads."""


class HubOptions(TypedDict, total=False):
    """The keyword arguments of `from_pretrained` that apply to every repository that it reads."""

    token: bool | str | None
    cache_dir: str | os.PathLike[str] | None
    local_files_only: bool
    force_download: bool


HUB_OPTIONS = tuple(HubOptions.__annotations__)


def take_hub_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove from `options`, and return, those that apply to every repository that a load touches."""
    return {name: value for name in HUB_OPTIONS if (value := options.pop(name, None)) is not None}


def locate(name: str | os.PathLike[str], revision: str | None, subfolder: str | None, **hub: Any) -> Path:
    """Return a checkpoint's local folder, downloading it if `name` is a Hub id. No code is downloaded."""
    subfolder = subfolder or ""
    if Path(name).is_dir():
        return last_complete_save(Path(name, subfolder))
    patterns = [Path(glob.escape(subfolder), pattern).as_posix() for pattern in FILES]
    try:
        snapshot = snapshot_download(os.fspath(name), revision=revision, allow_patterns=patterns, **hub)
    except HFValidationError:
        raise FileNotFoundError(f"{name} is neither a folder nor a Hub id.") from None
    return Path(snapshot, subfolder)


def _config_as_stored(folder: Path, model_types: Sequence[str]) -> dict[str, Any]:
    path = folder / CONFIG
    if not path.is_file():
        raise FileNotFoundError(f"{folder} holds no config.json, so it is not a checkpoint.")
    try:
        config = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    found = config.get("model_type") if isinstance(config, dict) else None
    if found not in model_types:
        raise ValueError(
            f"{path} describes a model of type {found!r}, not {' or '.join(map(repr, model_types))}."
        )
    return config


def read_config(folder: Path, *model_types: str) -> dict[str, Any]:
    """Return the contents of config.json in the newest format. Raise unless it has one of these types."""
    stored = _config_as_stored(folder, model_types)
    with well_formed(folder / CONFIG):
        return migrate(stored)[0]


def load_weights(folder: Path) -> dict[str, Tensor]:
    """Return the contents of model.safetensors in the newest format, after verifying its checksum."""
    path, stored = folder / WEIGHTS, _config_as_stored(folder, MODEL_TYPES)
    checksums.verify(path, stored)
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing. Copy or download the checkpoint again.")
    try:
        return migrate(stored, load_file(path))[1]
    except SafetensorError as error:
        raise OSError(f"{path} is truncated or damaged ({error}). Copy or download it again.") from None


def check_weights(folder: Path, weights: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    """Raise unless the folder's weights are finite, and have exactly the names and shapes of `expected`."""
    shared = [name for name in expected if name in weights]
    problems = {
        "missing": [name for name in expected if name not in weights],
        "unexpected": [name for name in weights if name not in expected],
        "of another shape": [name for name in shared if weights[name].shape != expected[name].shape],
        "not finite": [name for name in shared if not weights[name].isfinite().all()],
    }
    found = [f"{len(names)} {kind} (first: {names[0]})" for kind, names in problems.items() if names]
    if found:
        raise ValueError(f"{folder / WEIGHTS} does not match its config.json. Tensors: {'; '.join(found)}.")


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Write a safetensors file atomically, from tensors on any device."""
    write_bytes(path, save({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, metadata))


def _half_if_exact(tensor: Tensor) -> Tensor:
    """Return the tensor in fp16 if that loses nothing, as with a detector's rounded weights."""
    exact = tensor.dtype == torch.float32 and tensor.any() and tensor.half().float().equal(tensor)
    return tensor.half() if exact else tensor


def write_weights(folder: Path, weights: Mapping[str, Tensor]) -> None:
    """Write model.safetensors."""
    smallest = {name: _half_if_exact(tensor) for name, tensor in weights.items()}
    write_tensors(folder / WEIGHTS, smallest, {"format": "pt"})


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    """Write config.json. Call this last, since the config holds the checksums of the other files."""
    text = json.dumps({**config, checksums.FIELD: checksums.of(folder)}, indent=2, sort_keys=True)
    (folder / CONFIG).write_text(text + "\n", encoding="utf-8")


def _holds_a_save(folder: Path) -> bool:
    try:
        return bool(_config_as_stored(folder, MODEL_TYPES))
    except (OSError, ValueError):
        return False


@contextmanager
def replacing(folder: Path, stale: Sequence[str] = ()) -> Iterator[Path]:
    """Yield an empty folder to fill, whose files then replace `folder`'s atomically.

    Files of an earlier save that the new one does not have are deleted, or they would be loaded with it. So
    are those that match a pattern in `stale`.
    """
    earlier = (*FILES, REMOTE_CODE) if _holds_a_save(folder) else _CHAT_TEMPLATES
    try:
        with atomic_folder(folder, [*earlier, *stale]) as fresh:
            yield fresh
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(
            f"Cannot save to {folder}: {error.strerror}. Choose a folder that you may write to, and has room."
        ) from error
