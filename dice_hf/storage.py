"""Finding, checking and writing the files of a checkpoint, a detector or a head."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, is_offline_mode, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, HFValidationError, RemoteEntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from dice_hf.files import replacing

FORMAT_VERSION = 3
WEIGHTS = "model.safetensors"
TRAINING_LOG = "training_log.json"
# All that a checkpoint may hold beside config.json.
FILES = (
    WEIGHTS,
    TRAINING_LOG,
    "README.md",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
)
HUB_OPTIONS = ("token", "cache_dir", "local_files_only", "force_download")


def take_hub_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove from `options`, and return, those that apply to every repository that a load touches."""
    return {name: value for name in HUB_OPTIONS if (value := options.pop(name, None)) is not None}


def locate(name: str | os.PathLike[str], revision: str | None, subfolder: str | None, **hub: Any) -> Path:
    """The local folder of a checkpoint, downloaded if `name` is a Hub id. No code or pickle is fetched."""
    if Path(name).is_dir():
        return Path(name, subfolder or "")
    try:
        return _download(str(name), revision, subfolder or "", hub)
    except HFValidationError:
        raise FileNotFoundError(f"{name} is neither a folder nor a Hub id.") from None


def _download(repo_id: str, revision: str | None, subfolder: str, hub: dict[str, Any]) -> Path:
    def fetch(filename: str, revision: str | None) -> Path:
        return Path(hf_hub_download(repo_id, filename, subfolder=subfolder, revision=revision, **hub))

    folder = fetch("config.json", revision).parent
    # The rest comes from the same commit, whatever is pushed meanwhile.
    commit = folder.parents[len(Path(subfolder).parts) - 1].name if subfolder else folder.name
    # Offline, a file that is not in the cache cannot be told from one that does not exist.
    absent = (
        EntryNotFoundError if hub.get("local_files_only") or is_offline_mode() else RemoteEntryNotFoundError
    )
    for filename in FILES:
        path = Path(subfolder, filename).as_posix()
        if try_to_load_from_cache(repo_id, path, hub.get("cache_dir"), commit) is not _CACHED_NO_EXIST:
            with suppress(absent):
                fetch(filename, commit)
    return folder


def read_config(folder: Path, *model_types: str) -> dict[str, Any]:
    path = folder / "config.json"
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
    check_version(config.get("format_version"))
    return config


def check_version(version: object) -> None:
    if not isinstance(version, int) or version < 1:
        raise ValueError(f"format_version in config.json must be a whole number from 1, not {version!r}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This checkpoint has format version {version!r}, and this dice_hf reads versions up to "
            f"{FORMAT_VERSION}. Upgrade dice_hf."
        )


def from_format_1(name: str, model_type: str) -> str:
    """Format 1 kept each router inside a codebook, and a detector's tensors among its decoder's."""
    name = name.replace("codebook.router.", "router.layers.")
    return re.sub(r"^(?=latent\.|router\.)", "detector.", name) if model_type == "dice" else name


def load_weights(folder: Path) -> dict[str, Tensor]:
    path = folder / WEIGHTS
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing. Copy or download the checkpoint again.")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise OSError(f"{path} is truncated or damaged ({error}). Copy or download it again.") from None


def read_weights(
    folder: Path, expected: Mapping[str, Tensor], config: Mapping[str, Any], prefix: str = ""
) -> dict[str, Tensor]:
    """The folder's weights under `prefix`, which must have exactly the names and shapes of `expected`."""
    path, weights = folder / WEIGHTS, load_weights(folder)
    if config["format_version"] == 1:
        weights = {from_format_1(name, config["model_type"]): value for name, value in weights.items()}
    weights = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
    shared = [name for name in expected if name in weights]
    problems = {
        "missing": [name for name in expected if name not in weights],
        "unexpected": [name for name in weights if name not in expected],
        "of another shape": [name for name in shared if weights[name].shape != expected[name].shape],
        "not finite": [name for name in shared if not weights[name].isfinite().all()],
    }
    found = [f"{len(names)} {kind} (first: {names[0]})" for kind, names in problems.items() if names]
    if found:
        raise ValueError(f"{path} does not match its config.json. Tensors: {'; '.join(found)}.")
    return weights


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as fresh:
        save_file(
            {name: value.detach().cpu().contiguous() for name, value in tensors.items()}, fresh, metadata
        )
        fresh.chmod(0o644)


def _smallest(tensor: Tensor) -> Tensor:
    """In half precision where that loses nothing, as with a reader's rounded weights."""
    exact = tensor.dtype == torch.float32 and tensor.any() and tensor.half().float().equal(tensor)
    return tensor.half() if exact else tensor


def write_weights(folder: Path, weights: Mapping[str, Tensor]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_tensors(
        folder / WEIGHTS, {name: _smallest(value) for name, value in weights.items()}, {"format": "pt"}
    )
