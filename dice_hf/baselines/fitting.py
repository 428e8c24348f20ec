"""Keeps a baseline's fitted tensors on disk, under the same keys that the cache of scores uses."""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dice_hf.scoring.cache import digest, model_digest
from dice_hf.utils.files import write_bytes

State = dict[str, Tensor]


class FitOptions(NamedTuple):
    """What a baseline is fitted on, and where the result is kept. `build_baseline` describes each."""

    pairs: int
    corpus: Sequence[str] | None
    seed: int
    cache_dir: Path | None


def _checksum(state: State) -> dict[str, str]:
    return {"sha256": hashlib.sha256(save(state)).hexdigest()}


def _read(path: Path) -> State | None:
    try:
        with safe_open(path, "pt") as file:
            state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if file.metadata() == _checksum(state):
                return state
    except (SafetensorError, OSError):
        pass
    warnings.warn(f"{path} is damaged: fitting again.", stacklevel=2)
    return None


def fit_or_load(name: str, model: Any, recipe: Any, folder: Path | None, fit: Callable[[], State]) -> State:
    """Return the result of `fit`, from `folder` if it was fitted before for these weights and this recipe.

    `recipe` is any JSON value that holds all else that the result depends on.
    """
    if folder is None:
        return fit()
    if any(weight.is_meta for weight in model.parameters()):
        raise ValueError("Offloaded weights cannot key a cache: leave out cache_dir, or load them all.")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-{digest(model_digest(model), recipe)[:32]}.safetensors"
    if path.exists() and (state := _read(path)) is not None:
        return state
    state = {key: tensor.detach().cpu().contiguous() for key, tensor in fit().items()}
    try:
        write_bytes(path, save(state, _checksum(state)))
    except OSError as error:
        warnings.warn(f"Could not write {path} ({error}): the next run will fit again.", stacklevel=2)
    return state
