"""From a base model's name to a checkpoint: check, run or resume each stage, measure, and save."""

import json
import os
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from dice_hf import bundled_names
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.hub.bases import auto_class, load_encoder
from dice_hf.hub.fingerprint import fingerprint
from dice_hf.model.configuration import SCOPES
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.scoring.systems import centre_logits
from dice_hf.training import machine, starting
from dice_hf.training.assessment import assess
from dice_hf.training.build import check_config, load_detector, untrained_model
from dice_hf.training.loop import Run
from dice_hf.training.presets import resolve_recipe
from dice_hf.training.progress import Plan
from dice_hf.training.publishing import check_output, publish, short_name
from dice_hf.training.recipe import BUNDLED, Recipe
from dice_hf.training.sentence.supplied import read_supplied
from dice_hf.training.stages import STAGES, TrainingData
from dice_hf.training.support import check_decoder, check_encoder
from dice_hf.training.workspace import Workspace

_SOURCES = ("base", "detector", "encoder", "corpus", "data", "start_from")


@dataclass(frozen=True)
class Outcome:
    """What a call to `train` did."""

    output: Path
    remaining: list[str]
    """Stages that have yet to run. The checkpoint is written once there are none."""
    training: dict[str, Any]
    """The checkpoint's `config.training`: its command, recipe, results, time and memory."""


def _without_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: short_name(value) if name in _SOURCES and value else value for name, value in settings.items()
    }


def _command(output: Path, given: Mapping[str, Any]) -> str:
    words = ["dice-hf", "train"]
    for name, value in {**_without_paths(given), "output": output.name}.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif isinstance(value, list | tuple):
            words += [flag, *map(str, value)]
        elif value is not None and value is not False:
            words += [flag, json.dumps(value) if isinstance(value, dict) else str(value)]
    return shlex.join(words)


def _settled(recipe: Recipe) -> Recipe:
    """The recipe with its precision chosen, and with paths that hold from any directory."""
    sources = {name: os.path.expanduser(value) for name in _SOURCES if (value := getattr(recipe, name))}
    if recipe.detector == BUNDLED:
        del sources["detector"]
    if recipe.start_from in bundled_names():
        del sources["start_from"]
    paths: dict[str, Any] = {k: os.path.abspath(v) if os.path.exists(v) else v for k, v in sources.items()}
    return replace(recipe, **paths, mixed_precision=machine.choose_precision(recipe.mixed_precision))


def _plan(wanted: Sequence[str], finished: Sequence[str], needs: Mapping[str, Sequence[str]]) -> list[str]:
    for stage in wanted:
        if stage not in needs:
            raise ValueError(
                f"This run has no stage {stage!r}. The stages are {', '.join(STAGES)}. "
                "--words-only leaves out the last three, and --start-from runs the last two."
            )
        if missing := [name for name in needs[stage] if name not in (*wanted, *finished)]:
            raise ValueError(f"{stage} needs {', '.join(missing)}. Run them first, or add them to --stages.")
    return [stage for stage in STAGES if stage in wanted and stage not in finished]


def _untrained(run: Run, decoder_config: Any, tokenizer: Any, dtype: torch.dtype) -> DiceVAEForCausalLM:
    recipe = run.recipe
    detector = load_detector(recipe)
    decoder = auto_class(decoder_config).from_pretrained(
        recipe.base, dtype=dtype, use_safetensors=True, use_kernels=False
    )
    encoder = None if recipe.words_only else SpanEncoder(*load_encoder(recipe.encoder).values())
    run.seed("init")
    model = untrained_model(recipe, detector, decoder, tokenizer, encoder)
    # Before the output layer is centred, or no base model would match.
    model.config.base_fingerprints |= {"decoder": fingerprint(decoder)}
    return model


def _load(run: Run, decoder_config: Any, tokenizer: Any) -> DiceVAEForCausalLM:
    recipe = run.recipe
    dtype = torch.bfloat16 if recipe.mixed_precision == "bf16" else torch.float32
    run.seed("init")
    model = (
        starting.load_start(recipe, dtype)
        if recipe.start_from
        else _untrained(run, decoder_config, tokenizer, dtype)
    )
    # The precision of training is not the checkpoint's.
    model.config.decoder.dtype = decoder_config.dtype
    centre_logits(model)
    if recipe.gradient_checkpointing:
        model.activation_checkpointing_enable()
    model.to(run.accelerator.device)
    for scope in ("words",) if recipe.words_only else SCOPES:
        model.get_scope(scope).check()
    return model


def _run_stages(
    model: DiceVAEForCausalLM, run: Run, work: Workspace, finished: Sequence[str], todo: Sequence[str]
) -> None:
    accelerator, data = run.accelerator, TrainingData(model, run)
    if todo:
        _ = data.corpus  # A corpus that cannot be read should fail now, not after the samples.
    for name, stage in STAGES.items():
        if name in finished:
            model.load_state_dict(work.tensors(name), strict=False)
        elif name in todo:
            if accelerator.is_main_process:
                work.begin(name)
            run.seed(name, "start")
            stage.train(model, replace(run, folder=work.folder / name), data)
            accelerator.wait_for_everyone()
            if accelerator.is_main_process:
                state = model.trained_state()
                own = {key: value for key, value in state.items() if any(p in key for p in stage.tensors)}
                work.finish(name, own, machine.peak_memory_gb())


def _summary(model: DiceVAEForCausalLM, run: Run, work: Workspace) -> dict[str, Any]:
    began = time.monotonic()
    results = assess(model, run.recipe.test_pairs, progress=run.progress)
    records = {stage: work.record(stage) for stage in work.needs}
    seconds = {stage: record["seconds"] for stage, record in records.items()}
    seconds["measurement"] = time.monotonic() - began
    return {
        "recipe": json.loads(json.dumps(_without_paths(asdict(run.recipe)))),
        "results": results,
        "seconds": {name: round(value, 1) for name, value in seconds.items()},
        "peak_memory_gb": max(machine.peak_memory_gb(), *(r["peak_memory_gb"] for r in records.values())),
        "threads": torch.get_num_threads(),
        "hardware": machine.hardware(run.accelerator),
    }


def _name_spaces(model: DiceVAEForCausalLM) -> None:
    """Have each new head record the latent space that it was trained on."""
    for space, field in ((model.latent, "latent_space"), (model.sentence_latent, "sentence_space")):
        if space:
            for config in (space.head(name).config for name in space.heads):
                # Every run trains the sentences' posterior, and only some the words'.
                kept = space is model.latent and config.latent_space
                setattr(config, field, kept or space.digest())


def train(
    base: str | os.PathLike[str] | None,
    output: str | os.PathLike[str],
    *,
    preset: str | None = None,
    quick: bool = False,
    stages: str | Sequence[str] | None = None,
    overwrite: bool = False,
    keep_work: bool = False,
    report_to: str | Sequence[Any] = (),
    progress: bool = True,
    **settings: Any,
) -> Outcome | None:
    """Train a checkpoint for `base` into the folder `output`, or go on with a run that was cut short.

    `settings` are `Recipe`'s fields, and `infusion`. Of several processes, all but the main one return None.
    """
    given = {"base": base, "preset": preset, "quick": quick, **settings}
    given = {k: os.fspath(value) if isinstance(value, os.PathLike) else value for k, value in given.items()}
    folder = Path(output).expanduser().resolve()
    wanted = [stages] if isinstance(stages, str) else list(stages or ())
    start = given.get("start_from")
    found: dict[str, Any] = {"base": starting.base_of(start, given["base"])} if start else {}
    recipe = _settled(resolve_recipe(**given | found))
    check_output(folder, overwrite)
    check_config(recipe.config)
    if start:
        starting.check_start(recipe)
    read_supplied(recipe)
    loggers = [report_to] if isinstance(report_to, str) else report_to
    accelerator = machine.start_accelerator(recipe.mixed_precision, loggers, f"{folder}.logs")
    if recipe.batch_size < (shares := accelerator.num_processes * recipe.gradient_accumulation):
        raise ValueError(f"A batch of {recipe.batch_size} cannot be split {shares} ways. Raise --batch-size.")
    decoder_config, tokenizer = check_decoder(recipe.base)
    if not (start or recipe.words_only):
        check_encoder(recipe.encoder)

    work = Workspace(folder, recipe, accelerator.num_processes)
    work.check()
    finished = work.finished()
    todo = _plan(wanted or list(work.needs), finished, work.needs)
    remaining = [stage for stage in work.needs if stage not in (*finished, *todo)]
    plan = Plan(recipe, todo)
    if progress and accelerator.is_main_process:
        print(plan.describe(list(work.needs), finished), file=sys.stderr)
    run = Run(recipe, accelerator, work.folder, progress, plan)
    model = _load(run, decoder_config, tokenizer)
    with ExitStack() as stack:
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            stack.enter_context(work.claimed())
        accelerator.wait_for_everyone()
        flat = {k: v for k, v in _without_paths(asdict(recipe)).items() if isinstance(v, str | int | float)}
        accelerator.init_trackers("dice-hf", flat)
        for tracker in accelerator.trackers:
            stack.callback(tracker.finish)
        _run_stages(model, run, work, finished, todo)
        if not accelerator.is_main_process:
            return None
        if not remaining:
            _name_spaces(model)
            model.config.sentence_references = bool(recipe.distillation_weight) and not recipe.words_only
            commands = [*model.config.training.get("command", "").splitlines(), _command(folder, given)]
            model.config.training = {"command": "\n".join(commands), **_summary(model, run, work)}
            publish(model, folder, overwrite, starting.earlier_log(start) if start else work.log())
    if not (remaining or keep_work):
        work.remove()
    return Outcome(folder, remaining, model.config.training)
