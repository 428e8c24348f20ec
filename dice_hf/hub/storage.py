"""Finding, checking and writing the files of a checkpoint, a detector or a head."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import torch
from huggingface_hub import _CACHED_NO_EXIST, HfApi, hf_hub_download, is_offline_mode, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, HFValidationError, RemoteEntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor
from transformers.utils.hub import CHAT_TEMPLATE_DIR

from dice_hf.hub import checksums
from dice_hf.hub.migration import MODEL_TYPES, migrate, well_formed
from dice_hf.utils.files import CONFIG, atomic_folder, last_complete_save, write_bytes

WEIGHTS = "model.safetensors"
TRAINING_LOG = "training_log.json"
# All that loading reads beside config.json and further chat templates.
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
        return last_complete_save(Path(name, subfolder or ""))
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
    offline = bool(hub.get("local_files_only") or is_offline_mode())
    absent = EntryNotFoundError if offline else RemoteEntryNotFoundError
    templates = [] if offline else _chat_templates(repo_id, commit, subfolder, hub.get("token"))
    for filename in (*FILES, *templates):
        path = Path(subfolder, filename).as_posix()
        if try_to_load_from_cache(repo_id, path, hub.get("cache_dir"), commit) is not _CACHED_NO_EXIST:
            with suppress(absent):
                fetch(filename, commit)
    return folder


def _chat_templates(repo_id: str, commit: str, subfolder: str, token: Any) -> list[str]:
    """The files of a tokenizer's further chat templates, such as one for tools."""
    try:
        inside = Path(subfolder, CHAT_TEMPLATE_DIR).as_posix()
        entries = list(HfApi(token=token).list_repo_tree(repo_id, inside, revision=commit))
    except (RemoteEntryNotFoundError, httpx2.TransportError):  # With no connection, the cache serves.
        return []
    return [f"{CHAT_TEMPLATE_DIR}/{Path(e.path).name}" for e in entries if e.path.endswith(".jinja")]


def _stored_config(folder: Path, model_types: Sequence[str]) -> dict[str, Any]:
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
    """The contents of config.json, in the newest format."""
    stored = _stored_config(folder, model_types)
    with well_formed(folder / CONFIG):
        return migrate(stored)[0]


def load_weights(folder: Path) -> dict[str, Tensor]:
    """The contents of model.safetensors, in the newest format."""
    path, stored = folder / WEIGHTS, _stored_config(folder, MODEL_TYPES)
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
    write_bytes(path, save({name: t.detach().cpu().contiguous() for name, t in tensors.items()}, metadata))


def _smallest(tensor: Tensor) -> Tensor:
    """The tensor, in half precision where that loses nothing, as with a detector's rounded weights."""
    exact = tensor.dtype == torch.float32 and tensor.any() and tensor.half().float().equal(tensor)
    return tensor.half() if exact else tensor


def write_weights(folder: Path, weights: Mapping[str, Tensor]) -> None:
    write_tensors(
        folder / WEIGHTS, {name: _smallest(value) for name, value in weights.items()}, {"format": "pt"}
    )


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    """Write config.json. It comes last, since it holds the checksums of the other files."""
    text = json.dumps({**config, checksums.FIELD: checksums.of(folder)}, indent=2, sort_keys=True)
    (folder / CONFIG).write_text(text + "\n", encoding="utf-8")


@contextmanager
def replacing(folder: Path, stale: Sequence[str] = ()) -> Iterator[Path]:
    """As `files.saving`. An earlier save's chat templates go too, or they would be read with the new one."""
    try:
        with atomic_folder(folder, ["chat_template.jinja", f"{CHAT_TEMPLATE_DIR}/*", *stale]) as fresh:
            yield fresh
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(
            f"Cannot save to {folder}: {error.strerror}. Choose a folder that you may write to, and has room."
        ) from error
