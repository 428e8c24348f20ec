"""`train`: takes a base model, and writes a checkpoint with trained word and sentence scopes."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from dice_hf import bundled_names
from dice_hf.data.corpus import read_corpus
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.scoring.systems import centre_logits
from dice_hf.training import starting
from dice_hf.training.assessment import assess, failures_in, withdraw_scopes
from dice_hf.training.build import load_untrained
from dice_hf.training.checks import check_config, check_decoder, check_encoder
from dice_hf.training.job import TrainingJob
from dice_hf.training.presets import resolve_recipe
from dice_hf.training.publishing import command_line, short_name
from dice_hf.training.recipe import BUNDLED, NO_CORPUS, Recipe, TrainSettings
from dice_hf.training.sentence.supplied import read_supplied
from dice_hf.training.stages import VAE, StageTrainer, stage_names, stages_of

_SOURCES = ("base", "detector", "encoder", "corpus", "data", "start_from")
"""The settings that may be paths."""


@dataclass(frozen=True)
class TrainingOutcome:
    """What a call of `train` did."""

    output: Path
    remaining: list[str]
    """The stages that have yet to run. The checkpoint is written once there are none."""
    training: dict[str, Any]
    """The checkpoint's `config.training`: its `command`, `recipe`, `results`, `seconds` and `peak_memory_gb`.
    Its `failures` give the reason for each scope that failed the closing check."""


def _without_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: short_name(value) if name in _SOURCES and value else value for name, value in settings.items()
    }


def _with_absolute_paths(recipe: Recipe) -> Recipe:
    """Return the recipe with paths that hold from any directory, since the checkpoint stores them."""
    sources = {name: os.path.expanduser(value) for name in _SOURCES if (value := getattr(recipe, name))}
    if recipe.detector == BUNDLED:
        del sources["detector"]
    if recipe.start_from in bundled_names():
        del sources["start_from"]
    paths: dict[str, Any] = {k: os.path.abspath(v) if os.path.exists(v) else v for k, v in sources.items()}
    return replace(recipe, **paths)


def _read_corpus(recipe: Recipe, required: bool) -> list[str]:
    """Read the recipe's corpus. One that is not `required` may be out of reach, and is then left out."""
    try:
        return read_corpus(recipe.corpus, recipe.sentences) if recipe.corpus else []
    except OSError:
        if required:
            raise
        warnings.warn(
            f"The default corpus, {recipe.corpus}, could not be downloaded, so sentence scope learns from "
            f"generated text alone. Pass --corpus with a file of English prose, or --corpus {NO_CORPUS}.",
            stacklevel=3,
        )
        return []


def _trained_scopes(recipe: Recipe) -> tuple[str, ...]:
    return ("words",) if recipe.words_only else ("words", "sentence")


def _load_model(recipe: Recipe, job: TrainingJob, decoder_config: Any, tokenizer: Any) -> DiceVAEForCausalLM:
    """Load the model to train onto the job's device, and check that its decoder can run each scope."""
    if recipe.start_from:
        job.run.seed("init")
        model = starting.load_start(recipe, job.decoder_dtype)
    else:
        model = load_untrained(recipe, decoder_config, tokenizer, job.decoder_dtype, job.run)
    # The checkpoint records the base model's own dtype, and not that of training.
    model.config.decoder.dtype = decoder_config.dtype  # type: ignore[union-attr]
    model.config.sentence_references = recipe.distillation_weight > 0 and not recipe.words_only
    centre_logits(model)
    if recipe.gradient_checkpointing:
        model.activation_checkpointing_enable()
    model.to(job.accelerator.device)
    for scope in _trained_scopes(recipe):
        model.get_scope(scope).check()
    return model


def _finish(model: DiceVAEForCausalLM, recipe: Recipe, job: TrainingJob, command: str) -> None:
    """Check each trained scope, record how the model was made, and save it."""
    if space := model.sentence_latent:
        for name in space.heads:
            space.head(name).config.sentence_space = space.digest()

    def measure() -> dict[str, Any]:
        results = assess(model, recipe.test_pairs, _trained_scopes(recipe), job.run.progress)
        settings = json.loads(json.dumps(_without_paths(asdict(recipe))))
        return {"recipe": settings, "results": results, "failures": failures_in(results)}

    model.config.training = job.summary(command, measure, earlier=model.config.training)
    if not recipe.offer_failed_scopes:
        withdraw_scopes(model.config, model.config.training["failures"])
    if recipe.start_from:
        log = starting.earlier_log(recipe.start_from)
    else:
        log = {} if recipe.words_only else {VAE: job.work.record(VAE)["history"]}
    job.publish(model, log)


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
    **settings: Unpack[TrainSettings],
) -> TrainingOutcome | None:
    """Train word scope and sentence scope for a language model, and save them as a checkpoint.

    The base model and the detector stay frozen. Calling it again with the same arguments resumes a run that
    was interrupted. A scope that fails the closing check is saved, but the checkpoint does not offer it.

    Args:
        base: A causal language model's Hub id or folder. It may be None with `preset` or `start_from`.
        output: The checkpoint's folder. Unfinished work is kept beside it, in `output.work`.
        preset: The paper's settings, such as "paper-gpt2". Other arguments override them.
        quick: Use little data and few steps, for a first look.
        stages: Run only these stages. The checkpoint is written once all of them are finished.
        overwrite: Replace a checkpoint at `output`.
        keep_work: Keep the work folder at the end.
        report_to: Loggers that accelerate knows, such as "tensorboard". They write to `output.logs`.
        progress: Print the plan and progress bars.
        start_from: A checkpoint whose sentence scope is trained further, in place of `base`.
        detector: A detector's folder or Hub id. By default it is the bundled one.
        encoder: The encoder that sentence scope reads with.
        corpus: A file or a `datasets` id of natural text, or "none". By default it is WikiText-2.
        data: A file of labelled sentences, from which the heads of sentence scope also learn.
        words_only: Leave sentence scope out.
        seed: Decides the data, the initial weights and the order of the batches.
        config: `DiceConfig` fields, such as `{"lora_rank": 48}`.
        infusion: How a sentence's latent becomes key/value slots: "atm", "psa" or "both".
        head_sizes: The widths of the hidden layers in the heads of sentence scope.
        prompts, continuation: How many prompts the base model continues for word scope, and by how many
            tokens.
        sentences: How many sentences are generated for sentence scope, and the most that are read from the
            corpus.
        word_distill_steps, sentence_vae_steps, head_steps, sentence_distill_steps: The length of each stage.
        batch_size: The examples in one step, over all processes. By default sentence distillation takes 8,
            and the other stages that run the language model take 24.
        kl_weight, distillation_weight: The weights of those losses. The paper has no distillation.
        gap_weight: How much sentence distillation weighs the gap. More removes more, and keeps less content.
        one_vector: An ablation in which word scope replaces every hidden word with the same vector.
        mixed_precision: "no", "bf16" or "fp16". The default, "auto", is bf16 where the hardware has it.
        gradient_accumulation: Split each batch into this many passes, to save memory.
        gradient_checkpointing: Recompute activations in the backward pass, to save memory.
        test_pairs: Pairs of prompts for each attribute in the closing check.
        offer_failed_scopes: Offer a scope even if it fails that check, so that an ablation can be evaluated.

    Returns:
        The output folder, the stages that remain, and the record of the run. Under `accelerate launch`, every
        process but the main one returns None.

    Example:
        >>> outcome = dice_hf.train("HuggingFaceTB/SmolLM2-135M", "my-dice", words_only=True)
        >>> model = dice_hf.DiceVAEForCausalLM.from_pretrained(outcome.output)
    """
    given: dict[str, Any] = {"base": base, "preset": preset, "quick": quick, **settings}
    given = {k: os.fspath(value) if isinstance(value, os.PathLike) else value for k, value in given.items()}
    start = given.get("start_from")
    inherited: dict[str, Any] = {"base": starting.base_of(start, given["base"])} if start else {}
    recipe = _with_absolute_paths(resolve_recipe(**given | inherited))
    only = [stages] if isinstance(stages, str) else list(stages or ())
    names = stage_names(recipe, only)
    if start:
        starting.check_start(recipe)
    check_config(recipe.config)
    supplied = read_supplied(recipe)

    job = TrainingJob(
        output,
        overwrite=overwrite,
        seed=recipe.seed,
        mixed_precision=recipe.mixed_precision,
        progress=progress,
        gradient_accumulation=recipe.gradient_accumulation,
        report_to=[report_to] if isinstance(report_to, str) else report_to,
    )
    processes = job.accelerator.num_processes
    job.run.check_batch_size(recipe.text_batch_size if recipe.words_only else recipe.prompt_batch_size)
    decoder_config, tokenizer = check_decoder(recipe.base)
    if not (start or recipe.words_only):
        check_encoder(recipe.encoder)
    # Several processes could disagree on whether the default corpus can be had.
    corpus = _read_corpus(recipe, required=bool(given.get("corpus") or preset or processes > 1))
    if recipe.corpus and not corpus:
        recipe, given["corpus"] = replace(recipe, corpus=None), NO_CORPUS
    recipe = replace(recipe, mixed_precision=job.precision)

    job.plan(stages_of(recipe, processes), only)
    model = _load_model(recipe, job, decoder_config, tokenizer)
    trainer = StageTrainer(model, recipe, job.run, corpus, supplied)
    logged = {
        k: value
        for k, value in _without_paths(asdict(recipe)).items()
        if isinstance(value, str | int | float)
    }
    with job.working(logged, keep_work):
        for name in names:
            job.run_stage(name, model, trainer.train)
        if not job.accelerator.is_main_process:
            return None
        if not job.remaining:
            command = command_line(["train"], _without_paths(given) | {"output": job.output.name})
            _finish(model, recipe, job, command)
    return TrainingOutcome(job.output, job.remaining, model.config.training)
