"""The work folder beside the output, which holds the finished stages and the state of an unfinished one.

    work.json            marks the folder as ours, and gives its format version
    STAGE.safetensors    a finished stage's tensors, with its settings and time as metadata
    STAGE/               an unfinished stage: its settings, and the state of each of its loops
    NAME-DIGEST.json     data that was slow to make; see `TrainingRun.cached`

Every change is a rename or a deletion, in an order that leaves the folder usable wherever a run is killed.
"""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from torch import Tensor

from dice_hf.hub import storage
from dice_hf.utils.files import PARTIAL, write_json

FORMAT_VERSION = 2
LOG_ROWS = 200


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A part of a training job whose result is saved by itself."""

    tensors: tuple[str, ...]
    """The stage trains each tensor whose name contains one of these."""
    settings: Mapping[str, Any]
    """Everything that its result depends on. Work that was done with other settings is refused."""
    needs: tuple[str, ...] = ()
    """All the stages that must be finished before it."""
    steps: int
    step_cost: float = 1.0
    """How long one of its steps takes, relative to the other stages. Only the time estimate uses it."""


def file_setting(source: str | os.PathLike[str] | None) -> str | None:
    """Return a setting that names a file as the file's digest, so that an edited file counts as a change."""
    if source is None or not Path(source).is_file():
        return None if source is None else os.fspath(source)
    with open(source, "rb") as file:
        return f"file {hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"


def _evenly_spaced(history: list[dict[str, float]]) -> list[dict[str, float]]:
    """Return at most `LOG_ROWS` rows, including the first and the last."""
    rows = min(len(history), LOG_ROWS)
    return [history[n * (len(history) - 1) // max(1, rows - 1)] for n in range(rows)]


class Workspace:
    """A work folder. Any process may read it, but only the main one writes, and only inside `locked`."""

    def __init__(self, folder: Path, stages: Mapping[str, Stage]) -> None:
        self.folder, self.stages = folder, stages
        self._marker = folder / "work.json"

    def file(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"

    def finished(self) -> list[str]:
        """Return the stages whose own file exists, along with the file of every stage that they need."""
        return [
            name
            for name, stage in self.stages.items()
            if all(self.file(needed).exists() for needed in (name, *stage.needs))
        ]

    @contextmanager
    def _open(self, name: str) -> Iterator[Any]:
        try:
            with safe_open(self.file(name), "pt") as file:
                yield file
        except SafetensorError as error:
            raise OSError(f"{self.file(name)} is damaged ({error}). Delete it to run {name} again.") from None

    def record(self, name: str) -> dict[str, Any]:
        """Return a finished stage's `settings`, `results`, `seconds`, `peak_memory_gb` and loss `history`."""
        with self._open(name) as file:
            return json.loads(file.metadata()["record"])

    def tensors(self, name: str) -> dict[str, Tensor]:
        with self._open(name) as file:
            return {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118

    def check(self) -> None:
        """Refuse a folder that is not a work folder, and work that was done with other settings."""
        if not self._marker.exists():
            if any(
                path.name != "lock" and not path.name.startswith(PARTIAL) for path in self.folder.glob("*")
            ):
                raise FileExistsError(
                    f"{self.folder} is not a work folder. Move it, or choose another --output."
                )
            return
        if json.loads(self._marker.read_text()).get("format_version") != FORMAT_VERSION:
            raise ValueError(f"{self.folder} was written by another version of dice-hf. Delete it.")
        finished = self.finished()
        for name, stage in self.stages.items():
            attempt = self.folder / name
            if name in finished:
                self._check_settings(name, self.record(name)["settings"], self.file(name))
            elif set(stage.needs) <= set(finished) and any(attempt.glob("*.resume")):
                self._check_settings(
                    name, json.loads((attempt / "attempt.json").read_text())["settings"], attempt
                )

    def _check_settings(self, name: str, before: dict[str, Any], path: Path) -> None:
        now = json.loads(json.dumps(self.stages[name].settings))  # Tuples were stored as lists.
        changes = [
            f"{setting} {before.get(setting)} (now {now.get(setting)})"
            for setting in sorted(before | now)
            if before.get(setting) != now.get(setting)
        ]
        if changes:
            raise ValueError(
                f"{name} was run with {', '.join(changes)}. Use the same settings, delete {path} to run "
                f"it again, or delete {self.folder} to start afresh."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, and delete any work that depends on a stage whose file is gone."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / "lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise OSError(
                f"Another run is using {self.folder}. Wait for it, or choose another --output."
            ) from None
        try:
            write_json(self._marker, {"format_version": FORMAT_VERSION})
            finished = self.finished()
            for name, stage in self.stages.items():
                if name not in finished:
                    self.file(name).unlink(missing_ok=True)
                if name in finished or not set(stage.needs) <= set(finished):
                    shutil.rmtree(self.folder / name, ignore_errors=True)
            yield
        finally:
            lock.release()

    def begin(self, name: str) -> None:
        """Record that a stage starts. An earlier attempt's time is counted up to its last save."""
        folder, seconds = self.folder / name, 0.0
        folder.mkdir(exist_ok=True)
        if saves := [path.stat().st_mtime for path in folder.glob("*.resume")]:
            earlier = json.loads((folder / "attempt.json").read_text())
            seconds = earlier["seconds"] + max(0.0, max(saves) - earlier["began"])
        attempt = {"settings": self.stages[name].settings, "seconds": seconds, "began": time.time()}
        write_json(folder / "attempt.json", attempt)

    def finish(
        self, name: str, state: Mapping[str, Tensor], results: Mapping[str, float], peak_memory_gb: float
    ) -> None:
        """Save the tensors of `state` that the stage trained, and delete its unfinished state."""
        folder, parts = self.folder / name, self.stages[name].tensors
        record = json.loads((folder / "attempt.json").read_text())
        record["seconds"] += time.time() - record.pop("began")
        history = folder / f"{name}.history.json"
        record["history"] = _evenly_spaced(json.loads(history.read_text())) if history.exists() else []
        record |= {"results": results, "peak_memory_gb": peak_memory_gb}
        trained = {key: tensor for key, tensor in state.items() if any(part in key for part in parts)}
        storage.write_tensors(self.file(name), trained, {"record": json.dumps(record)})
        shutil.rmtree(folder)

    def remove(self) -> None:
        # The marker goes last, so that whatever an interruption leaves is still known as a work folder.
        for path in sorted(self.folder.iterdir(), key=lambda path: path == self._marker):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        self.folder.rmdir()
