"""Fitted tensors, kept on disk under a digest of everything that they depend on."""

import hashlib
import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from dice_hf.hub.storage import write_tensors

FORMAT_VERSION = "1"
State = dict[str, Tensor]


def _digest(state: State, recipe: Any = None) -> str:
    digest = hashlib.sha256(json.dumps([FORMAT_VERSION, recipe], sort_keys=True).encode())
    for name, tensor in sorted(state.items()):
        if tensor.is_meta:
            raise ValueError("Offloaded weights cannot key a cache: leave out cache_dir, or load them all.")
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _read(path: Path) -> State | None:
    try:
        with safe_open(path, "pt") as file:
            state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if (file.metadata() or {}).get("digest") == _digest(state):
                return state
    except (SafetensorError, OSError):
        pass
    warnings.warn(f"{path} is damaged: fitting again.", stacklevel=2)
    return None


def _write(path: Path, state: State) -> None:
    try:
        write_tensors(path, state, {"format_version": FORMAT_VERSION, "digest": _digest(state)})
    except (SafetensorError, OSError) as error:
        warnings.warn(f"Could not write {path} ({error}): the next run will fit again.", stacklevel=2)


def fitted(name: str, model: Any, recipe: Any, folder: Path | None, fit: Callable[[], State]) -> State:
    """The result of `fit`, from `folder` if these weights have met this recipe (any JSON value) before."""
    if folder is None:
        return fit()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(
            f"Cannot keep fitted baselines in {folder} ({error.strerror}): choose another."
        ) from error
    path = folder / f"{name}-{_digest(dict(model.named_parameters()), recipe)[:32]}.safetensors"
    state = _read(path) if path.exists() else None
    if state is None:
        state = {key: tensor.detach().cpu().contiguous() for key, tensor in fit().items()}
        _write(path, state)
    return state
