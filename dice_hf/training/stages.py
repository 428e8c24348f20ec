"""The stages of `train`: which ones a recipe has, what each depends on, and what each does."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from dice_hf.data.labelled import LabelledText
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.classifying import encode_sentences
from dice_hf.training.decoder.distillation import distil_words, tie_entries
from dice_hf.training.decoder.samples import ContinuedPrompt, continue_prompts, generated_prompts
from dice_hf.training.loop import TrainingRun
from dice_hf.training.recipe import Recipe
from dice_hf.training.sentence import texts
from dice_hf.training.sentence.distillation import distil_sentences
from dice_hf.training.sentence.erasing import initialise_erasure
from dice_hf.training.sentence.supplied import supplied_labels
from dice_hf.training.sentence.vae import (
    fit_heads,
    sentence_labels,
    train_posterior_with_heads,
    train_sentence_vae,
)
from dice_hf.training.workspace import Stage, file_setting
from dice_hf.vocabulary.generator import Example, training_generator

STAGES = WORDS, VAE, HEADS, DISTILLATION = (
    "word-distillation",
    "sentence-vae",
    "sentence-heads",
    "sentence-distillation",
)
_AFFECTS = {
    "prompts": {WORDS},
    "continuation": {WORDS},
    "flow": {WORDS},
    "word_distill_steps": {WORDS},
    "one_vector": {WORDS},
    "batch_size": {WORDS, VAE, DISTILLATION},
    "infusion": {VAE},
    "sentence_vae_steps": {VAE},
    "head_steps": {HEADS},
    "sentence_distill_steps": {DISTILLATION},
    "gap_weight": {DISTILLATION},
    "gradient_checkpointing": set(),
    "test_pairs": set(),
    "offer_failed_scopes": set(),
    "words_only": set(),
}
"""The stages that read each setting. A setting that is not listed affects every stage."""


def stage_names(recipe: Recipe, only: Sequence[str] = ()) -> list[str]:
    """Return the names of the recipe's stages, after checking that those in `only` are among them."""
    names = [WORDS] if recipe.words_only else [HEADS, DISTILLATION] if recipe.start_from else list(STAGES)
    if unknown := [name for name in only if name not in names]:
        raise ValueError(
            f"This run has no stage {unknown[0]!r}. The stages are {', '.join(STAGES)}. "
            "--words-only runs the first, and --start-from runs the last two."
        )
    return names


def stages_of(recipe: Recipe, processes: int) -> dict[str, Stage]:
    """Describe the recipe's stages. Their costs come from the runs that made the bundled checkpoints."""
    distils = recipe.distillation_weight > 0
    stages = {
        WORDS: Stage(
            tensors=("codebook.vectors", "codebook.unspaced", "references."),
            settings={},
            steps=recipe.word_distill_steps if distils else 0,
            step_cost=0.12 * recipe.text_batch_size,
        ),
        VAE: Stage(
            tensors=("sentence_latent.posterior.", "slots.", ".lora_"),
            settings={},
            steps=recipe.sentence_vae_steps,
            step_cost=0.06 * recipe.text_batch_size,
        ),
        HEADS: Stage(
            tensors=("sentence_latent.posterior.", "scopes.sentence."),
            settings={},
            needs=(VAE,),
            steps=recipe.head_steps * (2 if distils else 1),
            step_cost=0.012,
        ),
        DISTILLATION: Stage(
            tensors=("slots.", ".lora_"),
            settings={},
            needs=(WORDS, VAE, HEADS),
            steps=recipe.sentence_distill_steps if distils else 0,
            step_cost=0.2 * recipe.prompt_batch_size,
        ),
    }
    settings = asdict(recipe)
    settings |= settings.pop("config")
    settings |= {"corpus": file_setting(recipe.corpus), "data": file_setting(recipe.data)}
    # Two processes give the same weights as one that accumulates twice.
    settings["gradient_accumulation"] *= processes

    names, chosen = stage_names(recipe), {}
    for name in names:
        needs = tuple(needed for needed in stages[name].needs if needed in names)
        chain = {name, *needs}
        own = {setting: value for setting, value in settings.items() if chain & _AFFECTS.get(setting, chain)}
        chosen[name] = replace(stages[name], needs=needs, settings=own)
    return chosen


class StageTrainer:
    """Trains the stages of one model. Data that several stages share is made once, when first needed."""

    def __init__(
        self,
        model: DiceVAEForCausalLM,
        recipe: Recipe,
        run: TrainingRun,
        corpus: Sequence[str],
        supplied: Sequence[LabelledText],
    ) -> None:
        self.model, self.recipe, self._run = model, recipe, run
        self._corpus, self._supplied = corpus, supplied

    def train(self, run: TrainingRun) -> None:
        """Train the stage that `run` belongs to."""
        methods = {
            WORDS: self._distil_words,
            VAE: self._train_vae,
            HEADS: self._fit_heads,
            DISTILLATION: self._distil_sentences,
        }
        methods[run.stage](run)

    @cached_property
    def _labelled_corpus(self) -> list[Example]:
        return texts.labelled_by(self.model.detector, self._corpus)

    @cached_property
    def _labelled_sentences(self) -> list[Example]:
        generator = training_generator(self._run.seed("sentences"), skew=0.8)
        return texts.generated(generator, self.recipe.sentences) + self._labelled_corpus

    @cached_property
    def _encoded_sentences(self) -> tuple[list[str], Tensor, Tensor]:
        """The generated sentences, the corpus and the user's rows: their texts, features and classes."""
        rows = [example.text for example in self._labelled_sentences] + [row.text for row in self._supplied]
        classes, device = self.model.get_scope("sentence").latent.classes(), self.model.device
        labels = [
            sentence_labels(self._labelled_sentences, classes, device),
            supplied_labels(self._supplied, classes, device),
        ]
        return rows, encode_sentences(self.model.sentence_encoder, rows, self._run), torch.cat(labels)

    def _distil_words(self, run: TrainingRun) -> None:
        model, recipe, scope = self.model, self.recipe, self.model.get_scope("words")
        if recipe.one_vector:
            tie_entries(scope.codebook)
        if not recipe.distillation_weight:
            return

        def draw() -> list[Any]:
            prompts = generated_prompts(run, recipe.prompts)
            return continue_prompts(model.decoder, model.tokenizer, run, prompts, recipe.continuation)

        key = [recipe.base, recipe.seed, recipe.prompts, recipe.continuation, recipe.mixed_precision]
        samples = [ContinuedPrompt(*row) for row in run.cached("samples", key, draw)]
        distil_words(
            scope,
            run,
            samples,
            scope.codebook,
            model.settings(),
            steps=recipe.word_distill_steps,
            batch_size=recipe.text_batch_size,
            weight=recipe.distillation_weight,
        )

    def _train_vae(self, run: TrainingRun) -> None:
        train_sentence_vae(self.model, self.recipe, run, *self._encoded_sentences)

    def _fit_heads(self, run: TrainingRun) -> None:
        _, features, labels = self._encoded_sentences
        space = self.model.get_scope("sentence").latent
        if self.recipe.distillation_weight:
            train_posterior_with_heads(space, run, features, labels, self.recipe.head_steps)
        fit_heads(space, run, features, labels, self.recipe.head_steps)

    def _distil_sentences(self, run: TrainingRun) -> None:
        recipe = self.recipe
        if not recipe.distillation_weight:
            return
        generator = training_generator(run.seed("pairs"), skew=0.9)
        initialise_erasure(self.model, texts.erasure_phrases(generator))
        count = recipe.sentence_distill_steps * recipe.prompt_batch_size
        prompts = texts.versions(generator, self._labelled_corpus, count)
        with_groups = [example for example in self._labelled_sentences if example.spans]
        to_rewrite = [texts.scrambled(example, generator.random) for example in with_groups]
        distil_sentences(self.model, recipe, run, prompts, to_rewrite)
