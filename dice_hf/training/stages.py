"""The stages of training, in order. Each trains its own tensors, from data built once, on demand."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from dice_hf.data.corpus import read_corpus
from dice_hf.data.labelled import LabelledText
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.classifying import encode_sentences, latent_means
from dice_hf.training.decoder.distillation import distil_words, tie_entries
from dice_hf.training.decoder.samples import Sample, draw_samples
from dice_hf.training.loop import Run
from dice_hf.training.sentence import texts
from dice_hf.training.sentence.distillation import distil_sentences
from dice_hf.training.sentence.erasing import start_erasing
from dice_hf.training.sentence.supplied import read_supplied, supplied_labels
from dice_hf.training.sentence.vae import fit_heads, sentence_labels, sharpen_posterior, train_sentence_vae
from dice_hf.utils.files import write_json
from dice_hf.vocabulary.generator import Example, training_generator


class TrainingData:
    """The texts that the stages learn from, and their frozen features. Each is made when first used."""

    def __init__(self, model: DiceVAEForCausalLM, run: Run) -> None:
        self.model = model
        self.run = run

    @cached_property
    def samples(self) -> list[Sample]:
        path = self.run.folder and self.run.folder / "samples.json"
        if path and path.exists():
            return [Sample(*row) for row in json.loads(path.read_text())]
        samples = draw_samples(self.model.decoder, self.model.tokenizer, self.run)
        if path and self.run.accelerator.is_main_process:
            write_json(path, samples)
        return samples

    @cached_property
    def corpus(self) -> list[str]:
        recipe = self.run.recipe
        return read_corpus(recipe.corpus, recipe.sentences) if recipe.corpus else []

    @cached_property
    def supplied(self) -> list[LabelledText]:
        return read_supplied(self.run.recipe)

    @cached_property
    def labelled_corpus(self) -> list[Example]:
        """The corpus as the detector labels it."""
        return texts.labelled_by(self.model.detector, self.corpus)

    @cached_property
    def labelled_sentences(self) -> list[Example]:
        generator = training_generator(self.run.seed("sentences"), skew=0.8)
        return texts.generated(generator, self.run.recipe.sentences) + self.labelled_corpus

    @cached_property
    def sentences(self) -> tuple[list[str], Tensor, Tensor]:
        """Texts, their features, and the classes of the first of them."""
        rows = [example.text for example in self.labelled_sentences] + [row.text for row in self.supplied]
        classes, device = self.model.get_scope("sentence").latent.classes(), self.model.device
        generated = sentence_labels(self.labelled_sentences, classes, device)
        labels = torch.cat([generated, supplied_labels(self.supplied, classes, device)])
        return rows, encode_sentences(self.model.sentence_encoder, rows, self.run), labels


def _word_distillation(model: DiceVAEForCausalLM, run: Run, data: TrainingData) -> None:
    scope = model.get_scope("words")
    if run.recipe.one_vector:
        tie_entries(scope.codebook)
    if run.recipe.distillation_weight:
        distil_words(scope, run, data.samples, scope.codebook, model.settings())


def _sentence_vae(model: DiceVAEForCausalLM, run: Run, data: TrainingData) -> None:
    train_sentence_vae(model, run, *data.sentences)


def _sentence_heads(model: DiceVAEForCausalLM, run: Run, data: TrainingData) -> None:
    _, features, labels = data.sentences
    space = model.get_scope("sentence").latent
    if run.recipe.distillation_weight:
        sharpen_posterior(space, run, features, labels)
    fit_heads(space, latent_means(space.posterior, features[: len(labels)]), labels, run)


def _sentence_distillation(model: DiceVAEForCausalLM, run: Run, data: TrainingData) -> None:
    if run.recipe.distillation_weight:
        generator = training_generator(run.seed("pairs"), skew=0.9)
        count = run.recipe.sentence_distill_steps * run.recipe.batch_size
        start_erasing(model, texts.people(generator))
        prompts = texts.versions(generator, data.labelled_corpus, count)
        named = [example for example in data.labelled_sentences if example.spans]
        distil_sentences(
            model, run, prompts, [texts.scrambled(example, generator.random) for example in named]
        )


@dataclass(frozen=True)
class Stage:
    """One stage of training."""

    train: Callable[[DiceVAEForCausalLM, Run, TrainingData], None]
    tensors: tuple[str, ...]
    """Parts of the names of the tensors that it trains."""


STAGES = {
    "word-distillation": Stage(_word_distillation, ("codebook.vectors", "codebook.unspaced", "references.")),
    "sentence-vae": Stage(_sentence_vae, ("sentence_latent.posterior.", "slots.", ".lora_")),
    "sentence-heads": Stage(_sentence_heads, ("sentence_latent.posterior.", "scopes.sentence.")),
    "sentence-distillation": Stage(_sentence_distillation, ("slots.", ".lora_")),
}
