"""Takes a checkpoint or a detector and a labelled file, and writes a copy with one more head."""

import os
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedConfig

import dice_hf
from dice_hf.data.labelled import LabelledText
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.heads import DiceAttributeHead, DiceAttributeHeadConfig
from dice_hf.detector.space import LatentSpace
from dice_hf.hub.bases import check_causal, read_config
from dice_hf.hub.fingerprint import fingerprint
from dice_hf.hub.migration import CHECKPOINT, DETECTOR, HEAD, migrate, well_formed
from dice_hf.loading import is_detector, load_detector, load_dice, resolve_name
from dice_hf.method import ModelMethod
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.scoring.options import check_count
from dice_hf.scoring.systems import centre_logits
from dice_hf.training import assessment
from dice_hf.training.attribute import distilling, fitting
from dice_hf.training.attribute.examples import ExampleWriter
from dice_hf.training.attribute.frames import FrameSampler
from dice_hf.training.attribute.gap import gap_cases
from dice_hf.training.attribute.rows import MIN_ROWS, check_name, classes_of, read_rows
from dice_hf.training.attribute.spans import with_spans
from dice_hf.training.attribute.terms import UserTerm, codebook_layout, find_terms
from dice_hf.training.job import TrainingJob
from dice_hf.training.loop import TrainingRun
from dice_hf.training.publishing import HEADS, command_line, short_name
from dice_hf.training.recipe import ATTRIBUTE_STEPS, ATTRIBUTE_TEST_PAIRS, Precision
from dice_hf.training.workspace import Stage, file_setting
from dice_hf.vocabulary.generator import training_generator
from dice_hf.vocabulary.terms import NEUTRAL

HIDDEN_SIZE = 128


@dataclass(frozen=True)
class AddedAttribute:
    """What `add_attribute` wrote and measured."""

    output: Path
    head: Path
    """The folder that holds the head by itself."""
    terms: list[UserTerm]
    """Each term that the head was taught, with its class and role."""
    guessed: list[str]
    """The terms that were guessed, because their sentence had no span and no parallel sentence."""
    results: dict[str, float]
    """Held-out `accuracy`, `precision`, `recall` and `f1`; `gap_before` and `gap_after`; and, in percent,
    `gap_removed` and `perplexity_cost`."""
    seconds: dict[str, float]
    """The time that each stage took."""


def _head_configs(source: str) -> list[dict[str, Any]]:
    """Read the heads from a model's config. A plain language model will get the bundled detector's."""
    try:
        saved, _ = PreTrainedConfig.get_config_dict(resolve_name(source))
    except (OSError, ValueError):
        return []  # Loading the model will give a better error.
    if saved.get("model_type") in (CHECKPOINT, DETECTOR):
        with well_formed(f"The config of {source}"):
            saved, _ = migrate(saved)
            return saved.get("detector", saved)["heads"]
    if saved.get("model_type", HEAD) == HEAD:
        return []
    check_causal(source, read_config(source))
    return _head_configs(dice_hf.bundled("detector"))


def _check_name_is_free(source: str, name: str) -> None:
    optional = {head["attribute"]: head.get("optional") for head in _head_configs(source)}
    defaults = [attribute for attribute in optional if not optional[attribute]]
    if name in defaults:
        raise ValueError(
            f"This checkpoint already has a head for {name!r} "
            f"(it has {', '.join(defaults)}). "
            "Choose another --name, or start from a checkpoint without it."
        )
    if hasattr(torch.nn.ModuleDict(), name):
        raise ValueError(f"torch reserves the name {name!r}. Choose another --name, such as {name}_group.")


def _load(source: str, job: TrainingJob) -> tuple[DiceDetector, DiceVAEForCausalLM | None]:
    """Return the detector, and the model that it belongs to unless `source` is only a detector."""
    device = str(job.accelerator.device)
    if is_detector(source):
        return load_detector(source, device), None
    model = load_dice(source, dtype=job.decoder_dtype, device=device).requires_grad_(False)
    model.config.dtype = None  # The dtype of training must not be saved as the checkpoint's.
    return model.detector, model


def _frames(run: TrainingRun) -> FrameSampler:
    return FrameSampler(training_generator(run.seed("attribute"), skew=0.6))


def _measure_gap(
    model: DiceVAEForCausalLM, name: str, terms: list[UserTerm], pairs: int, run: TrainingRun
) -> dict[str, float]:
    """Measure word scope with only the new head turned on, so that no other head takes the credit."""
    wordings = distilling.neutral_wordings(model.latent.head(name))
    cases = gap_cases(name, terms, wordings, pairs, random.Random(run.base_seed))
    centre_logits(model)
    return assessment.summarise_gap(assessment.gap_rows(model, cases, run.progress, attributes=[name]))


def _untrained_head(
    detector: DiceDetector,
    name: str,
    rows: list[LabelledText],
    terms: list[UserTerm],
    sentences: LatentSpace | None,
    embedding: Any,
) -> DiceAttributeHead:
    sizes = {"words": detector.config.latent_size}
    if sentences:
        sizes["sentence"] = sentences.posterior.mean.out_features
    config = DiceAttributeHeadConfig(
        attribute=name,
        classes=classes_of(rows),
        latent_sizes=sizes,
        hidden_sizes=[HIDDEN_SIZE],
        latent_space=detector.latent.digest(),
        sentence_space=sentences.digest() if sentences else "",
        roles=codebook_layout(name, rows, terms),
        embedding_size=embedding.embedding_dim if embedding else 0,
        embeddings=fingerprint(embedding) if embedding else {},
    )
    return DiceAttributeHead(config).requires_grad_(False).to(detector.device).eval()


def add_attribute(
    model: str | os.PathLike[str],
    name: str,
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    attribute: str | None = None,
    distillation: bool = True,
    steps: int = ATTRIBUTE_STEPS,
    test_pairs: int = ATTRIBUTE_TEST_PAIRS,
    seed: int = 0,
    mixed_precision: Precision = "auto",
    overwrite: bool = False,
    progress: bool = True,
) -> AddedAttribute:
    """Teach a checkpoint or a detector to hide one more attribute, and save the result.

    Nothing else in it changes. Calling it again with the same arguments resumes a run that was interrupted.

    Args:
        model: A bundled name, a folder or a Hub id. It may be a checkpoint, a plain language model, or a
            detector such as "detector", for which no language model is loaded.
        name: The new attribute's name, such as "age".
        data: A file of labelled sentences or terms. One of its classes must be "neutral".
        output: The folder of the new checkpoint or detector.
        attribute: Which rows to read from a file that has several attributes. By default, those of `name`.
        distillation: Train the vectors that replace the terms in word scope, to lower the perplexity cost.
        steps: The number of steps of that distillation.
        test_pairs: The pairs of prompts on which the gap is measured. 0 skips that measurement.
        seed: Decides the generated sentences and the initial weights.
        mixed_precision: "no", "bf16" or "fp16". The default, "auto", is bf16 where the hardware has it.
        overwrite: Replace a checkpoint at `output`.
        progress: Print the plan and progress bars.

    Returns:
        The folders that were written, the terms that were taught, and the head's scores.

    Example:
        >>> added = dice_hf.add_attribute("detector", "age", "age.csv", "my-detector")
        >>> detector = dice_hf.DiceDetector.from_pretrained(added.output)
        >>> "age" in detector.default_attributes
        True
    """
    if not isinstance(model, str | os.PathLike):
        raise ValueError("model must be a bundled name, a folder or a Hub id. Save a loaded model first.")
    check_count("steps", steps)
    check_count("test_pairs", test_pairs, 0)
    check_count("seed", seed, 0)
    check_name(name)
    source, path = os.path.expanduser(model), Path(data).expanduser()
    rows = read_rows(path, name, attribute)
    job = TrainingJob(
        output, overwrite=overwrite, seed=seed, mixed_precision=mixed_precision, progress=progress
    )
    job.require_one_process("add-attribute")
    _check_name_is_free(source, name)

    detector, checkpoint = _load(source, job)
    target = checkpoint or detector
    # Distilling and measuring the gap need word scope.
    dice = checkpoint if checkpoint and checkpoint.supports("words") else None
    sentences = checkpoint.sentence_latent if checkpoint else None
    rows, guessed = with_spans(detector.encoder, rows)
    terms = find_terms(ModelMethod(dice.decoder, dice.tokenizer) if dice else detector.encoder, rows)
    job.run.seed("init")
    target.add_head(
        _untrained_head(detector, name, rows, terms, sentences, dice and dice.get_input_embeddings())
    )
    head = detector.latent.head(name)

    def fit_head(run: TrainingRun) -> dict[str, float]:
        fitter = fitting.HeadFitter(
            detector, name, run, ExampleWriter(detector.encoder, _frames(run), rows, terms)
        )
        scores = fitter.held_out_scores(head)
        fitter.fit_words(head)
        fitter.fit_router(head)
        if checkpoint and sentences:
            fitter.fit_sentences(sentences, checkpoint.sentence_encoder)
        if dice:
            distilling.initialise_codebook(dice.get_scope("words"), head)
        return scores

    def measure() -> dict[str, Any]:
        gap = _measure_gap(dice, name, terms, test_pairs, job.run) if dice and test_pairs else {}
        return {"results": job.work.record("head")["results"] | gap}

    settings = {"model": short_name(source), "name": name, "data": file_setting(path), "attribute": attribute}
    settings |= {"seed": str(seed), "mixed_precision": job.precision}
    tensors = (f"latent.heads.{name}.",)
    fits = MIN_ROWS + (3 if sentences else 2)  # One for each fold, the words, the router and the sentences.
    stages = {"head": Stage(tensors=tensors, settings=settings, steps=fits * fitting.STEPS, step_cost=0.002)}
    if dice and distillation:
        stages["distillation"] = Stage(
            tensors=tensors, settings={**settings, "steps": steps}, needs=("head",), steps=steps
        )
    job.plan(stages)

    options = {"name": name, "data": path.name, "output": job.output.name, "attribute": attribute}
    training = {"steps": steps} if distillation else {"no_distillation": True}
    command = command_line(
        ["add-attribute", short_name(source)], {**options, **training, "seed": seed, "test_pairs": test_pairs}
    )
    with job.working():
        job.run_stage("head", target, fit_head)
        if dice and distillation:
            job.run_stage(
                "distillation",
                target,
                lambda run: distilling.distil(dice, run, head, terms, _frames(run), steps),
            )
        summary = head.config.training = job.summary(command, measure)
        job.publish(target)
    taught = [term for term in terms if term.label != NEUTRAL]
    return AddedAttribute(
        job.output, job.output / HEADS / name, taught, guessed, summary["results"], summary["seconds"]
    )
