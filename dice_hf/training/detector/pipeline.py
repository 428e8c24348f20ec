"""`train-detector`: takes a base encoder and the public files, and writes a detector."""

import os
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from dice_hf.detector.detector import DiceDetector
from dice_hf.documents.tables.reading import read_texts
from dice_hf.hub.bases import load_encoder
from dice_hf.loading import load_detector
from dice_hf.scoring.options import check_count
from dice_hf.training.assessment import head_results, held_out_sentences
from dice_hf.training.checks import check_encoder
from dice_hf.training.detector.build import copy_weights, untrained_detector
from dice_hf.training.detector.fitting import TOPIC_MARGIN, fit_adapter_and_heads, topic_margin_of
from dice_hf.training.detector.routers import refit_on_frozen_latents, routers_of
from dice_hf.training.detector.sampling import RowSampler
from dice_hf.training.detector.teacher import tag
from dice_hf.training.job import TrainingJob
from dice_hf.training.loop import TrainingRun
from dice_hf.training.publishing import command_line, short_name
from dice_hf.training.recipe import DETECTOR_ENCODER, DETECTOR_STEPS, TEACHER, UNCASED_TEACHER, Precision
from dice_hf.training.texts import pools, public, sources
from dice_hf.training.texts.writer import Writer
from dice_hf.training.validation.detection import validate
from dice_hf.training.workspace import Stage, file_setting

_ALL_TRAINED = ("",)
"""Every name contains the empty string, so a stage with these `tensors` saves all that is trained."""


def _check_files(folder: Path) -> None:
    wanted = (*sources.FILES, public.WEB, *pools.FILES)
    if missing := [name for name in wanted if not (folder / name).is_file()]:
        raise FileNotFoundError(f"{folder} lacks {', '.join(missing)}. docs/detector.md says where they are.")


def _teacher_tags(teacher: str, run: TrainingRun, texts: Sequence[str]) -> list[public.Tagged]:
    words = run.cached("tags", [teacher, texts], lambda: [one.words for one in tag(texts, teacher, run)])
    return [public.Tagged(*pair) for pair in zip(texts, words, strict=True)]


@torch.no_grad()
def _round_to_half(detector: DiceDetector) -> None:
    """Round the trained weights to half precision, so that they can be stored in half the space."""
    for tensor in detector.trained_state().values():
        tensor.copy_(tensor.half())


def train_detector(
    output: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    encoder: str | os.PathLike[str] | None = None,
    teacher: str = TEACHER,
    uncased_teacher: str = UNCASED_TEACHER,
    start_from: str | os.PathLike[str] | None = None,
    exclude: str | os.PathLike[str] | None = None,
    steps: int = DETECTOR_STEPS,
    seed: int = 0,
    mixed_precision: Precision = "auto",
    overwrite: bool = False,
    progress: bool = True,
) -> DiceDetector:
    """Train a detector on whole documents, and save it.

    Calling it again with the same arguments resumes a run that was interrupted.

    Args:
        output: The detector's folder. Unfinished work is kept beside it, in `output.work`.
        data: A folder with the public files that docs/detector.md lists. Without it all text is generated,
            and the detector is weaker.
        encoder: The model to adapt. By default it is distilroberta-base, or the encoder of `start_from`.
        teacher: The NER model that labels public prose which has no labels.
        uncased_teacher: The NER model that labels questions in lower case.
        start_from: A detector whose weights are trained further.
        exclude: A file of words, one on each line. No training text contains them, so you can test on them.
        steps: The number of training steps, each of about 630 tokens.
        seed: Decides the texts and the initial weights.
        mixed_precision: "no", "bf16" or "fp16". The default, "auto", is bf16 where the hardware has it.
        overwrite: Replace a detector at `output`.
        progress: Print the plan and progress bars.

    Returns:
        The trained detector. Its `config.training["validation"]` holds its recall by group.

    Example:
        >>> detector = dice_hf.train_detector("my-detector", data="public-data")
        >>> detector.hide("Write to Mrs. Priya Sharma.").text
        'Write to Mx. Alex Parker.'
    """
    check_count("steps", steps)
    check_count("seed", seed, 0)
    folder = None if data is None else Path(data).expanduser()
    if folder:
        _check_files(folder)
    excluded = read_texts(Path(exclude)) if exclude else []
    job = TrainingJob(
        output, overwrite=overwrite, seed=seed, mixed_precision=mixed_precision, progress=progress
    )
    job.require_one_process("train-detector")

    start = load_detector(start_from, "cpu") if start_from else None
    base = os.path.expanduser(encoder or (start.config.base_encoder if start else DETECTOR_ENCODER))
    base = os.path.abspath(base) if os.path.isdir(base) else base
    check_encoder(base)
    base_parts = load_encoder(base)
    job.run.seed("init")
    detector = untrained_detector(base, **base_parts, reader=start.config.reader if start else None)
    if start:
        copy_weights(detector, start)
    detector.to(job.accelerator.device)

    inputs = {"data": data, "encoder": base, "teacher": teacher, "uncased_teacher": uncased_teacher}
    inputs |= {"start_from": start_from, "exclude": exclude}
    options: dict[str, Any] = {name: short_name(value) for name, value in inputs.items() if value}
    options |= {"steps": steps, "seed": seed, "mixed_precision": job.precision}
    settings = options | {"exclude": file_setting(exclude)}
    # The routers forget rare roles if they are refitted on few texts, so even a short run reads many.
    packs, router_steps = min(2 * steps, 1000), min(steps, 1500)
    refit_steps = packs + router_steps * len(routers_of(detector))
    job.plan(
        {
            "adapter": Stage(tensors=_ALL_TRAINED, settings=settings, steps=steps),
            "routers": Stage(
                tensors=_ALL_TRAINED, settings=settings, needs=("adapter",), steps=refit_steps, step_cost=0.01
            ),
        }
    )

    @cache
    def sampler() -> RowSampler:
        taggers = (partial(_teacher_tags, name, job.run) for name in (teacher, uncased_teacher))
        real = sources.for_training(sources.read_real_text(folder, *taggers)) if folder else None
        writer = Writer(seed, pools.training_pools(folder), real)
        return RowSampler(detector.encoder, writer, excluded)  # type: ignore[arg-type]

    def train_adapter(run: TrainingRun) -> None:
        fit_adapter_and_heads(detector, sampler(), run, steps, topic_margin_of(start) if start else None)
        _round_to_half(detector)

    def train_routers(run: TrainingRun) -> None:
        refit_on_frozen_latents(detector, sampler(), run, packs, router_steps)
        _round_to_half(detector)

    def measure() -> dict[str, Any]:
        size = max(8, min(steps // 3, 200))
        results = head_results(detector, held_out_sentences(5 * size))
        return {"validation": validate(detector, folder, size), "results": results}

    with job.working():
        job.run_stage("adapter", detector, train_adapter)
        job.run_stage("routers", detector, train_routers)
        for name in detector.attributes:
            detector.latent.head(name).config.latent_space = detector.latent.digest()
        earlier = start.config.training if start else {}
        command = command_line(["train-detector"], options | {"output": job.output.name})
        detector.config.training = job.summary(command, measure, earlier) | {
            "public_data": bool(folder or earlier.get("public_data")),
            "topic_margin": TOPIC_MARGIN,
        }
        job.publish(detector)
    return detector
