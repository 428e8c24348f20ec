"""The settings of `train`, and the defaults that the command line shows for the other training commands."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypedDict

from dice_hf.scoring.options import check_count

Precision = Literal["auto", "no", "bf16", "fp16"]
PRECISIONS = ("auto", "no", "bf16", "fp16")
BUNDLED = "bundled"
DEFAULT_CORPUS = "Salesforce/wikitext:wikitext-2-raw-v1"
NO_CORPUS = "none"
LORA_RANK = 32
TEXT_BATCH_SIZE, PROMPT_BATCH_SIZE = 24, 8
"""Sentence distillation reads each prompt in three versions, so its batch of 8 is 24 texts too."""

DETECTOR_ENCODER = "distilbert/distilroberta-base"
DETECTOR_STEPS = 5400
TEACHER, UNCASED_TEACHER = "dslim/bert-base-NER", "dslim/bert-base-NER-uncased"
ATTRIBUTE_STEPS, ATTRIBUTE_TEST_PAIRS = 60, 24


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Everything that decides the result of `train`. Its docstring explains each field."""

    base: str
    detector: str = BUNDLED
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    start_from: str | None = None
    words_only: bool = False
    seed: int = 0
    corpus: str | None = None
    data: str | None = None

    config: dict[str, Any] = field(default_factory=dict)
    head_sizes: tuple[int, ...] = (64,)

    prompts: int = 6000
    continuation: int = 12
    sentences: int = 14000

    head_steps: int = 2000
    word_distill_steps: int = 360
    sentence_vae_steps: int = 100
    sentence_distill_steps: int = 2000
    batch_size: int | None = None

    kl_weight: float = 1.0
    distillation_weight: float = 1.0
    gap_weight: float = 1.5
    one_vector: bool = False

    mixed_precision: str = "auto"
    gradient_accumulation: int = 1
    gradient_checkpointing: bool = False

    test_pairs: int = 16
    offer_failed_scopes: bool = False

    def __post_init__(self) -> None:
        for item in fields(self):
            name, value = item.name, getattr(self, item.name)
            if item.type is int or (name == "batch_size" and value is not None):
                check_count(name, value, {"seed": 0, "sentences": 16}.get(name, 1))
            if item.type is float and not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise ValueError(f"{name} must be a number, 0 or more, not {value!r}.")
        for size in self.head_sizes:
            check_count("Each of head_sizes", size)
        if self.data and self.words_only:
            raise ValueError(
                "--data teaches the heads of sentence scope, which --words-only leaves out. To hide new "
                "words in the other scopes, use `dice-hf add-attribute`."
            )

    @property
    def text_batch_size(self) -> int:
        """The number of texts in a step of word distillation, and of the sentence VAE."""
        return self.batch_size or TEXT_BATCH_SIZE

    @property
    def prompt_batch_size(self) -> int:
        """The number of prompts in a step of sentence distillation."""
        return self.batch_size or PROMPT_BATCH_SIZE


class TrainSettings(TypedDict, total=False):
    """The keyword arguments of `train` that make up its recipe."""

    start_from: str | os.PathLike[str]
    detector: str | os.PathLike[str]
    encoder: str | os.PathLike[str]
    corpus: str | os.PathLike[str]
    data: str | os.PathLike[str]
    words_only: bool
    seed: int
    config: dict[str, Any]
    infusion: Literal["atm", "psa", "both"]
    head_sizes: Sequence[int]
    prompts: int
    continuation: int
    sentences: int
    head_steps: int
    word_distill_steps: int
    sentence_vae_steps: int
    sentence_distill_steps: int
    batch_size: int
    kl_weight: float
    distillation_weight: float
    gap_weight: float
    one_vector: bool
    mixed_precision: Precision
    gradient_accumulation: int
    gradient_checkpointing: bool
    test_pairs: int
    offer_failed_scopes: bool
