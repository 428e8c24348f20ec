"""The work folder beside the output: finished stages, an unfinished one's state, and what they depend on.

Every change to it is a rename or a deletion, in an order that leaves it usable wherever a run is killed.
"""

import hashlib
import json
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from torch import Tensor

from dice_hf.hub import storage
from dice_hf.training.recipe import FURTHER_STAGES, Recipe
from dice_hf.utils.files import PARTIAL, write_json

FORMAT_VERSION = 2
LOG_ROWS = 200

NEEDS = {
    "word-distillation": (),
    "sentence-vae": (),
    "sentence-heads": ("sentence-vae",),
    "sentence-distillation": (
        "word-distillation",
        "sentence-vae",
        "sentence-heads",
    ),
}
_SENTENCE_STAGES = tuple(stage for stage in NEEDS if stage.startswith("sentence-"))
# The first stages that a setting affects. One that is not listed affects them all.
_AFFECTS = {
    "prompts": ("word-distillation",),
    "continuation": ("word-distillation",),
    "head_steps": ("sentence-heads",),
    "flow": ("word-distillation",),
    "word_distill_steps": ("word-distillation",),
    "one_vector": ("word-distillation",),
    "batch_size": ("word-distillation", "sentence-vae"),
    "distillation_weight": ("word-distillation", "sentence-vae", "sentence-heads"),
    "infusion": ("sentence-vae",),
    "sentence_vae_steps": ("sentence-vae",),
    "sentence_distill_steps": ("sentence-distillation",),
    "gradient_checkpointing": (),
    "test_pairs": (),
    "words_only": (),
}
_SAMPLES = ("base", "seed", "prompts", "continuation", "mixed_precision")


def _flat_settings(recipe: Recipe, processes: int) -> dict[str, Any]:
    settings = asdict(recipe)
    settings |= settings.pop("config")
    settings["gradient_accumulation"] *= processes
    for name in ("corpus", "data"):
        if settings[name] and Path(settings[name]).is_file():
            with open(settings[name], "rb") as file:
                settings[name] = f"file {hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"
    return json.loads(json.dumps(settings))


def _thinned(history: list[dict[str, float]]) -> list[dict[str, float]]:
    rows = min(len(history), LOG_ROWS)
    return [history[n * (len(history) - 1) // max(1, rows - 1)] for n in range(rows)]


class Workspace:
    """Any process may read it. Only the main one calls the methods that write, inside `claimed`."""

    def __init__(self, output: Path, recipe: Recipe, processes: int) -> None:
        self.output = output
        self.folder = output.with_name(f"{output.name}.work")
        self.settings = _flat_settings(recipe, processes)
        skipped = {*_SENTENCE_STAGES * recipe.words_only}
        skipped |= NEEDS.keys() - set(FURTHER_STAGES) if recipe.start_from else set()
        self.needs = {
            stage: tuple(name for name in needs if name not in skipped)
            for stage, needs in NEEDS.items()
            if stage not in skipped
        }
        """This recipe's stages, in order, each with those that must come before it."""

    def file(self, stage: str) -> Path:
        return self.folder / f"{stage}.safetensors"

    def finished(self) -> list[str]:
        """The stages whose file is there, along with those of all that they need."""
        return [
            name for name, needs in self.needs.items() if all(self.file(n).exists() for n in (name, *needs))
        ]

    def _settings_of(self, stage: str) -> dict[str, Any]:
        chain = {stage, *self.needs[stage]}
        return {
            name: value for name, value in self.settings.items() if chain & set(_AFFECTS.get(name, chain))
        }

    @contextmanager
    def _opened(self, stage: str) -> Iterator[Any]:
        try:
            with safe_open(self.file(stage), "pt") as file:
                yield file
        except SafetensorError as error:
            raise OSError(
                f"{self.file(stage)} is damaged ({error}). Delete it to run {stage} again."
            ) from None

    def record(self, stage: str) -> dict[str, Any]:
        """A finished stage's settings, seconds, peak memory and history."""
        with self._opened(stage) as file:
            return json.loads(file.metadata()["record"])

    def tensors(self, stage: str) -> dict[str, Tensor]:
        with self._opened(stage) as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118

    def check(self) -> None:
        """Refuse a folder that is not ours, and work that was done with other settings."""
        marker = self.folder / "work.json"
        if not marker.exists():
            if any(
                path.name != "lock" and not path.name.startswith(PARTIAL) for path in self.folder.glob("*")
            ):
                raise FileExistsError(
                    f"{self.folder} is not a work folder. Move it, or choose another --output."
                )
            return
        if json.loads(marker.read_text()).get("format_version") != FORMAT_VERSION:
            raise ValueError(f"{self.folder} was written by another version of dice-hf. Delete it.")
        finished = self.finished()
        for stage, needs in self.needs.items():
            if stage in finished:
                path, before = self.file(stage), self.record(stage)["settings"]
            elif set(needs) <= set(finished) and any((path := self.folder / stage).glob("*.resume")):
                before = json.loads((path / "attempt.json").read_text())["settings"]
            else:
                continue
            # A setting that this version added cannot have changed.
            added = {field.name for field in fields(Recipe)} - before.keys()
            now = {name: value for name, value in self._settings_of(stage).items() if name not in added}
            changes = [
                f"{name} {before.get(name)} (now {now.get(name)})"
                for name in sorted(before | now)
                if before.get(name) != now.get(name)
            ]
            if changes:
                raise ValueError(
                    f"{stage} was run with {', '.join(changes)}. Use the same settings, delete {path} to run "
                    f"it again, or delete {self.folder} to start afresh."
                )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out, and drop whatever rests on a stage that is no longer there."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / "lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise OSError(
                f"Another run is using {self.folder}. Wait for it, or choose another --output."
            ) from None
        try:
            marker = self.folder / "work.json"
            mark = {"format_version": FORMAT_VERSION, "samples": [self.settings[name] for name in _SAMPLES]}
            if not marker.exists() or json.loads(marker.read_text()) != mark:
                (self.folder / "samples.json").unlink(missing_ok=True)
                write_json(marker, mark)
            finished = self.finished()
            for stage, needs in self.needs.items():
                if stage not in finished:
                    self.file(stage).unlink(missing_ok=True)
                if stage in finished or not set(needs) <= set(finished):
                    shutil.rmtree(self.folder / stage, ignore_errors=True)
            yield
        finally:
            lock.release()

    def begin(self, stage: str) -> None:
        """An earlier attempt's time counts up to its last save."""
        folder, seconds = self.folder / stage, 0.0
        folder.mkdir(exist_ok=True)
        if saves := [path.stat().st_mtime for path in folder.glob("*.resume")]:
            earlier = json.loads((folder / "attempt.json").read_text())
            seconds = earlier["seconds"] + max(0.0, max(saves) - earlier["began"])
        attempt = {"settings": self._settings_of(stage), "seconds": seconds, "began": time.time()}
        write_json(folder / "attempt.json", attempt)

    def finish(self, stage: str, tensors: Mapping[str, Tensor], peak_memory_gb: float) -> None:
        folder = self.folder / stage
        record = json.loads((folder / "attempt.json").read_text())
        record["seconds"] += time.time() - record.pop("began")
        history = folder / f"{stage}.history.json"
        record["history"] = _thinned(json.loads(history.read_text())) if history.exists() else []
        record["peak_memory_gb"] = peak_memory_gb
        storage.write_tensors(self.file(stage), tensors, {"record": json.dumps(record)})
        shutil.rmtree(folder)

    def log(self) -> dict[str, Any]:
        return {stage: self.record(stage)["history"] for stage in self.needs if stage.endswith("-vae")}

    def remove(self) -> None:
        # The marker goes last, so that what an interruption leaves is still known as a work folder.
        for path in sorted(self.folder.iterdir(), key=lambda path: path.name == "work.json"):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        self.folder.rmdir()
