"""From a base encoder and the public files to a saved detector."""

import json
import os
import shlex
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from dice_hf.detector.detector import DiceDetector
from dice_hf.documents.tables.reading import read_texts
from dice_hf.hub.bases import load_encoder
from dice_hf.loading import load_detector
from dice_hf.training import machine
from dice_hf.training.assessment import head_results, held_out_sentences
from dice_hf.training.detector import teacher as teaching
from dice_hf.training.detector.build import copy_weights, untrained_detector
from dice_hf.training.detector.fitting import fit_reader
from dice_hf.training.detector.routers import fit_frozen
from dice_hf.training.detector.sampling import RowSampler
from dice_hf.training.loop import Run
from dice_hf.training.publishing import check_output, publish, short_name
from dice_hf.training.recipe import READER_ENCODER, READER_STEPS, Recipe
from dice_hf.training.support import check_encoder
from dice_hf.training.texts import pools, public, sources
from dice_hf.training.texts.writer import Writer
from dice_hf.training.validation.detection import validate
from dice_hf.utils.files import write_json


def _check_files(folder: Path) -> None:
    wanted = (*sources.FILES, public.WEB, *pools.FILES)
    if missing := [name for name in wanted if not (folder / name).is_file()]:
        raise FileNotFoundError(f"{folder} lacks {', '.join(missing)}. docs/detector.md says where they are.")


def _claim(work: Path, settings: dict[str, Any]) -> None:
    path = work / "settings.json"
    if path.exists() and json.loads(path.read_text()) != settings:
        raise ValueError(
            f"{work} holds a run with other settings. Repeat that command, or delete the folder."
        )
    write_json(path, settings)


def _tagged(teacher: str, run: Run, texts: Sequence[str]) -> list[public.Tagged]:
    """The teacher's tags, which are kept for a run that resumes."""
    assert run.folder
    cache = run.folder / "tags.json"
    known = json.loads(cache.read_text(encoding="utf-8")) if cache.exists() else {}
    if new := [text for text in texts if text not in known]:
        known |= {one.text: one.words for one in teaching.tag(new, teacher, run)}
        write_json(cache, known)
    return [public.Tagged(text, known[text]) for text in texts]


@torch.no_grad()
def _round(detector: DiceDetector) -> None:
    """To half precision, which halves the file."""
    for tensor in detector.trained_state().values():
        tensor.copy_(tensor.half())


def train_detector(
    output: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    encoder: str | os.PathLike[str] | None = None,
    teacher: str = teaching.TEACHER,
    uncased_teacher: str = teaching.UNCASED_TEACHER,
    start_from: str | os.PathLike[str] | None = None,
    exclude: str | os.PathLike[str] | None = None,
    steps: int = READER_STEPS,
    seed: int = 0,
    mixed_precision: str = "auto",
    overwrite: bool = False,
    progress: bool = True,
) -> DiceDetector:
    """Train a detector on whole documents into the folder `output`, or go on with a run that was cut short.

    data: a folder with the public files. Without it, all text is generated, and the detector is weaker.
    teacher, uncased_teacher: the NER models that label the public prose, and the questions in lower case.
    encoder: the model to adapt. By default it is distilroberta-base, or that of `start_from`.
    start_from: a detector whose weights to go on from.
    exclude: a file of words, one a line, that no training text may hold.
    """
    if not isinstance(steps, int) or steps < 1:
        raise ValueError(f"steps must be a whole number, 1 or more, not {steps!r}.")
    start = load_detector(os.fspath(start_from), "cpu") if start_from else None
    target = Path(output).expanduser().resolve()
    source = os.path.expanduser(encoder or (start.config.base_encoder if start else READER_ENCODER))
    source = os.path.abspath(source) if os.path.isdir(source) else source
    recipe = Recipe(base=source, seed=seed, mixed_precision=machine.choose_precision(mixed_precision))
    folder = None if data is None else Path(data).expanduser()
    if folder:
        _check_files(folder)
    excluded = read_texts(Path(exclude)) if exclude else []
    check_output(target, overwrite)
    check_encoder(source)
    work = target.with_name(f"{target.name}.work")
    accelerator = machine.start_accelerator(recipe.mixed_precision, (), "")
    if accelerator.num_processes > 1:
        raise ValueError("train-detector takes one process. Run it without `accelerate launch`.")
    run = Run(replace(recipe, head_steps=min(steps, 1500)), accelerator, work, progress)
    parts, names = load_encoder(source), pools.training_pools(folder)
    run.seed("init")
    detector = untrained_detector(source, **parts, reader=start.config.reader if start else None)
    if start:
        copy_weights(detector, start)
    earlier = start.config.training if start else {}
    detector.to(accelerator.device)

    given = {"data": data, "encoder": source, "teacher": teacher, "uncased-teacher": uncased_teacher}
    given |= {"start-from": start_from, "exclude": exclude}
    settings = {key: short_name(os.fspath(value)) for key, value in given.items() if value}
    settings |= {"steps": str(steps), "seed": str(seed), "mixed-precision": recipe.mixed_precision}
    work.mkdir(parents=True, exist_ok=True)
    began, resumed = time.monotonic(), any(work.glob("*.resume"))
    try:
        with FileLock(work / "lock", timeout=0):
            _claim(work, settings | {"excluded": excluded})
            taggers = (partial(_tagged, name, run) for name in (teacher, uncased_teacher))
            real = sources.for_training(sources.read_real_text(folder, *taggers)) if folder else None
            writer = Writer(seed, names, real)
            sampler = RowSampler(detector.encoder, writer, excluded)  # type: ignore[arg-type]
            fit_reader(detector, sampler, run, steps, warm=bool(start_from))
            _round(detector)
            fit_frozen(detector, sampler, run, min(steps // 3 + 1, 1000))
    except Timeout:
        raise ValueError(
            f"Another run is writing to {work}. Wait for it, or choose another --output."
        ) from None
    _round(detector)
    for name in detector.attributes:
        detector.latent.head(name).config.latent_space = detector.latent.digest()

    size = max(8, min(steps // 3, 200))
    flags = [word for key, value in settings.items() for word in (f"--{key}", value)]
    command = shlex.join(["dice-hf", "train-detector", *flags, "--output", target.name])
    detector.config.training = {
        "command": "\n".join([*earlier.get("command", "").splitlines(), command]),
        "public_data": bool(folder or earlier.get("public_data")),
        "seconds": {} if resumed else {"training": round(time.monotonic() - began)},
        "threads": torch.get_num_threads(),
        "hardware": machine.hardware(accelerator),
        "validation": validate(detector, folder, size),
        "results": head_results(detector, held_out_sentences(5 * size)),
    }
    publish(detector, target, overwrite)
    shutil.rmtree(work)
    return detector
