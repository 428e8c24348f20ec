"""Checksums of a checkpoint's weights and vocabulary. They are kept in config.json, which may be edited."""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

FIELD = "checksums"


def _of_bytes(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _of_vocabulary(path: Path) -> str:
    """Hash only the vocabulary and the merges, since a `Trainer` saves the rest with its own padding."""
    try:
        model = json.loads(path.read_bytes())["model"]
        merges = [pair if isinstance(pair, str) else " ".join(pair) for pair in model.get("merges", ())]
        return hashlib.sha256(json.dumps([model["vocab"], merges], sort_keys=True).encode()).hexdigest()
    except (ValueError, KeyError, TypeError, AttributeError):
        return "unreadable"


_SUMS: dict[str, Callable[[Path], str]] = {"model.safetensors": _of_bytes, "tokenizer.json": _of_vocabulary}


def of(folder: Path) -> dict[str, str]:
    """Return the checksums of the folder's files, by file name."""
    return {name: digest(folder / name) for name, digest in _SUMS.items() if (folder / name).is_file()}


def verify(path: Path, config: Mapping[str, Any]) -> None:
    """Raise if the config records a checksum for this file, and the file does not have it."""
    recorded = config.get(FIELD) or {}
    if not isinstance(recorded, dict):
        raise ValueError(f"{FIELD} in config.json is damaged. Copy or download the checkpoint again.")
    if path.name not in recorded:
        return
    if not path.is_file():
        raise FileNotFoundError(f"{path} is missing. Copy or download the checkpoint again.")
    if _SUMS[path.name](path) != recorded[path.name]:
        raise OSError(
            f"{path} does not have the checksum in its config.json: it is truncated, damaged or from another "
            f"save. Copy or download it again; if you changed it yourself, delete {FIELD} from config.json."
        )
