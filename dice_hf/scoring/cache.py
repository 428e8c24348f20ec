"""The cache in which audits and benchmarks keep each score, so that an interrupted run resumes."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

FORMAT_VERSION = 1
PACKAGE = Path(__file__).parents[1]


def digest(*parts: Any) -> str:
    """Hash any JSON values into a key for the cache."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def model_digest(model: Any) -> str:
    """Hash a model's weights, dtype, kind of device and configuration, but not the path that it came from."""
    hasher = hashlib.sha256()
    for name, tensor in model.state_dict().items():
        hasher.update(f"{name} {tensor.dtype} {tuple(tensor.shape)} {tensor.device.type}".encode())
        hasher.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    config = getattr(model, "config", None)
    return digest(hasher.hexdigest(), config and _without_paths(config.to_dict()))


def _without_paths(config: dict) -> dict:
    return {
        str(key): _without_paths(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key != "_name_or_path"
    }


@cache
def source_digest() -> str:
    """Hash this package's code and word lists, since they decide scores just as weights do."""
    hasher = hashlib.sha256()
    for path in sorted(path for pattern in ("*.py", "*.toml", "*.txt") for path in PACKAGE.rglob(pattern)):
        hasher.update(path.read_bytes())
    return hasher.hexdigest()


class ScoreCache:
    """Keeps JSON values by key: in `folder`, or in memory without one. Processes may share a folder."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.path = Path(folder) / f"scores-v{FORMAT_VERSION}.sqlite" if folder else None
        if self.path:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(self.path or ":memory:", timeout=60)
            self._db.execute("CREATE TABLE IF NOT EXISTS scores (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def get(self, key: str) -> Any:
        """Return the stored value, or None."""
        try:
            row = self._db.execute("SELECT value FROM scores WHERE key = ?", (key,)).fetchone()
        except sqlite3.Error as error:
            raise self._unusable(error) from error
        return json.loads(row[0]) if row else None

    def put(self, entries: Iterable[tuple[str, Any]]) -> None:
        rows = [(key, json.dumps(value)) for key, value in entries]
        try:
            with self._db:
                self._db.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def score_texts(
        self,
        identity: Any,
        texts: Sequence[str],
        compute: Callable[[list[str]], Sequence[Any]],
        *,
        batch_size: int,
        progress: str = "",
    ) -> list[Any]:
        """Return a value for each text, and `compute` only those that are not stored yet.

        `identity` must change whenever the values could. `progress` is the title of a progress bar, if any.
        """
        keys = {text: digest(identity, text) for text in texts}
        # Texts of like length share a batch, which saves padding.
        missing = sorted((text for text, key in keys.items() if self.get(key) is None), key=len, reverse=True)
        for start in tqdm(range(0, len(missing), batch_size), progress, leave=False, disable=not progress):
            batch = missing[start : start + batch_size]
            self.put(zip((keys[text] for text in batch), compute(batch), strict=True))
        return [self.get(keys[text]) for text in texts]

    def close(self) -> None:
        self._db.close()

    def _unusable(self, error: Exception) -> OSError:
        return OSError(f"Cannot use the score cache {self.path} ({error}). Delete it, or pass --no-cache.")
