"""From a checkpoint or a detector, and a labelled file, to the same with one more head."""

import os
import shlex
import tempfile
import time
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
from dice_hf.scoring.systems import centre_logits
from dice_hf.training import assessment, machine
from dice_hf.training.attribute import distilling
from dice_hf.training.attribute.examples import ExampleWriter
from dice_hf.training.attribute.fitting import HeadFitter
from dice_hf.training.attribute.frames import FrameSampler
from dice_hf.training.attribute.gap import gap_cases
from dice_hf.training.attribute.rows import check_name, classes_of, read_rows
from dice_hf.training.attribute.spans import with_spans
from dice_hf.training.attribute.terms import UserTerm, codebook_layout, find_terms
from dice_hf.training.loop import Run
from dice_hf.training.publishing import HEADS, check_output, publish, short_name
from dice_hf.training.recipe import Recipe
from dice_hf.vocabulary.generator import training_generator
from dice_hf.vocabulary.terms import NEUTRAL

HIDDEN = 128
HEAD_STEPS = 500
STEPS = 60
PAIRS = 24
BATCH = 16


@dataclass(frozen=True)
class AddedAttribute:
    """What `add_attribute` wrote and measured."""

    output: Path
    head: Path
    """The folder of the head alone."""
    terms: list[UserTerm]
    """Each term that the head was taught, with its class and role."""
    guessed: list[str]
    """Terms of sentences that had neither a span nor a parallel."""
    results: dict[str, float]
    """Held-out `accuracy`, `precision`, `recall` and `f1`; `gap_before` and `gap_after`; and, in percent,
    `gap_removed` and `perplexity_cost`."""
    seconds: dict[str, float]


def _heads(source: str) -> list[dict[str, Any]]:
    """The heads in a source's config. A plain language model will get the bundled detector's."""
    try:
        saved, _ = PreTrainedConfig.get_config_dict(resolve_name(source))
    except (OSError, ValueError):
        return []  # Loading it says why.
    if saved.get("model_type") in (CHECKPOINT, DETECTOR):
        with well_formed(f"The config of {source}"):
            saved, _ = migrate(saved)
            return saved.get("detector", saved)["heads"]
    if saved.get("model_type", HEAD) == HEAD:
        return []
    check_causal(source, read_config(source))
    return _heads(dice_hf.bundled("detector"))


def _check_free(source: str, name: str) -> None:
    optional = {head["attribute"]: head.get("optional") for head in _heads(source)}
    usual = [attribute for attribute in optional if not optional[attribute]]
    if name in usual:
        raise ValueError(
            f"This checkpoint already has a head for {name!r} "
            f"(it has {', '.join(usual)}). "
            "Choose another --name, or start from a checkpoint without it."
        )
    if hasattr(torch.nn.ModuleDict(), name):
        raise ValueError(f"torch reserves the name {name!r}. Choose another --name, such as {name}_group.")


def _load(source: str, run: Run) -> tuple[DiceDetector, DiceVAEForCausalLM | None]:
    device = str(run.accelerator.device)
    if is_detector(source):
        return load_detector(source, device), None
    dtype = torch.bfloat16 if run.recipe.mixed_precision == "bf16" else torch.float32
    dice = load_dice(source, dtype=dtype, device=device).requires_grad_(False)
    dice.config.dtype = None  # The precision of training is not the checkpoint's.
    return dice.detector, dice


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
        hidden_sizes=[HIDDEN],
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
    steps: int = STEPS,
    test_pairs: int = PAIRS,
    seed: int = 0,
    mixed_precision: str = "auto",
    overwrite: bool = False,
    progress: bool = True,
) -> AddedAttribute:
    """Write to `output` the checkpoint `model` (a bundled name, a folder or a Hub id) with a head for `name`.

    `model` may be a detector, or `"detector"` for the bundled one. Then no decoder is loaded.

    data: a file of labelled sentences or bare terms, one class being `neutral`.
    attribute: whose rows to read from a file of several attributes; by default `name`'s.
    distillation, steps: whether, and how long, to tune what replaces a term. It lowers the perplexity cost.
    test_pairs: pairs of prompts that the gap is measured on. 0 skips that.
    """
    if not isinstance(model, str | os.PathLike):
        raise ValueError("model must be a bundled name, a folder or a Hub id. Save a loaded model first.")
    for option, value, least in (("steps", steps, 1), ("test_pairs", test_pairs, 0)):
        if not isinstance(value, int) or value < least:
            raise ValueError(f"{option} must be a whole number, {least} or more, not {value!r}.")
    check_name(name)
    folder, path = Path(output).expanduser().resolve(), Path(data).expanduser()
    rows = read_rows(path, name, attribute)
    check_output(folder, overwrite)
    recipe = Recipe(
        base=os.fspath(model),
        seed=seed,
        prompts=BATCH * min(max(steps // 2, 2), 200),
        continuation=8,
        head_steps=HEAD_STEPS,
        word_distill_steps=steps,
        batch_size=BATCH,
        mixed_precision=machine.choose_precision(mixed_precision),
    )
    run = Run(recipe, machine.start_accelerator(recipe.mixed_precision, (), ""), progress=progress)
    if run.accelerator.num_processes > 1:
        raise ValueError("add-attribute takes one process. Run it without `accelerate launch`.")
    _check_free(os.path.expanduser(model), name)
    detector, loaded = _load(os.path.expanduser(model), run)
    # Distilling and the gap need a decoder that takes embeddings.
    dice = loaded if loaded and loaded.supports("words") else None
    sentences = loaded.sentence_latent if loaded else None
    # A place that cannot be written to should fail now, not after training.
    folder.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder.parent).close()

    marks = {"": time.monotonic()}
    sampler = FrameSampler(training_generator(run.seed("attribute"), skew=0.6))
    rows, guessed = with_spans(detector.encoder, rows)
    terms = find_terms(ModelMethod(dice.decoder, dice.tokenizer) if dice else detector.encoder, rows)
    head = _untrained_head(detector, name, rows, terms, sentences, dice and dice.get_input_embeddings())
    fitter = HeadFitter(detector, run, ExampleWriter(detector.encoder, sampler, rows, terms))
    results = fitter.held_out_scores(head)
    fitter.fit_words(head)
    if loaded and sentences:
        fitter.fit_sentences(head, sentences, loaded.sentence_encoder)
    (loaded or detector).add_head(head)
    head = detector.latent.head(name)  # Its part for words, which the rest trains in place.
    fitter.fit_router(head)
    if dice:
        distilling.initialise(dice.get_scope("words"), head)
    marks["head"] = time.monotonic()
    if dice and distillation:
        distilling.distil(dice, run, head, terms, sampler)
        marks["distillation"] = time.monotonic()
    if dice and test_pairs:
        sampler.random.seed(seed)  # The same pairs with and without distillation.
        cases = gap_cases(name, terms, distilling.neutral_wordings(head), test_pairs, sampler.random)
        centre_logits(dice)
        # With the new head alone, so that no other head takes the credit.
        gaps = assessment.gap_rows(dice, cases, progress, attributes=[name])
        results |= assessment.gap_figures(gaps) | assessment.cost(gaps)
        marks["measurement"] = time.monotonic()

    times = list(marks.values())
    seconds = {stage: round(end - times[n], 1) for n, (stage, end) in enumerate(list(marks.items())[1:])}
    source = short_name(os.fspath(model))
    words = ["dice-hf", "add-attribute", source, "--name", name, "--data", path.name, "--output", folder.name]
    words += ["--attribute", attribute] if attribute else []
    words += ["--steps", str(steps)] if distillation else ["--no-distillation"]
    words += ["--seed", str(seed), "--test-pairs", str(test_pairs)]
    head.config.training = {"command": shlex.join(words), "results": results, "seconds": seconds}
    publish(loaded or detector, folder, overwrite)
    named = [term for term in terms if term.label != NEUTRAL]
    return AddedAttribute(folder, folder / HEADS / name, named, guessed, results, seconds)
