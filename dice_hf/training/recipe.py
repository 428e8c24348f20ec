"""Everything that decides a training run's result."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

PRECISIONS = ("auto", "no", "bf16", "fp16")
BUNDLED = "bundled"
READER_ENCODER = "distilbert/distilroberta-base"
READER_STEPS = 5400
FURTHER_STAGES = ("sentence-heads", "sentence-distillation")
_LEAST = {"seed": 0, "sentences": 16}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of a training run."""

    base: str
    detector: str = BUNDLED
    """Or a folder or a Hub id."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The encoder of sentence scope."""
    start_from: str | None = None
    """A checkpoint whose sentence scope is trained further. All else stays as it is."""
    words_only: bool = False
    """Leave sentence scope out, and with it the slots and the LoRA."""
    seed: int = 0
    corpus: str | None = None
    """A file or a `datasets` id of natural sentences, used beside those that the base model writes."""
    data: str | None = None
    """A file of labelled sentences, such as `dice-hf synthesize` writes, used beside the generated ones."""

    config: dict[str, Any] = field(default_factory=dict)
    """`DiceConfig` fields that differ from the defaults."""
    head_sizes: tuple[int, ...] = (64,)

    prompts: int = 6000
    """Generated prompts that the base model continues, for distillation and as natural text."""
    continuation: int = 12
    sentences: int = 14000
    """Generated sentences that the word latents and the heads learn from."""

    head_steps: int = 2000
    word_distill_steps: int = 360
    sentence_vae_steps: int = 100
    sentence_distill_steps: int = 400
    batch_size: int = 24
    """Texts or pairs in a step that runs the language model, over all processes and accumulation steps."""

    kl_weight: float = 1.0
    distillation_weight: float = 1.0
    """0 gives the paper's recipe: reconstruction and KL alone."""
    one_vector: bool = False
    """An ablation: every word that moves becomes the same learned vector, wherever the flow took it."""

    mixed_precision: str = "auto"
    gradient_accumulation: int = 1
    gradient_checkpointing: bool = False

    test_pairs: int = 16
    """Pairs of prompts for each attribute, in the measurement that ends a run."""

    def __post_init__(self) -> None:
        for item in fields(self):
            name, value = item.name, getattr(self, item.name)
            if item.type is int and not (isinstance(value, int) and value >= _LEAST.get(name, 1)):
                raise ValueError(
                    f"{name} must be a whole number, {_LEAST.get(name, 1)} or more, not {value!r}."
                )
            if item.type is float and not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise ValueError(f"{name} must be a number, 0 or more, not {value!r}.")
        if not all(isinstance(size, int) and size > 0 for size in self.head_sizes):
            raise ValueError(f"head_sizes must be whole numbers, 1 or more, not {self.head_sizes!r}.")
        if self.mixed_precision not in PRECISIONS:
            raise ValueError(
                f"Unknown mixed precision {self.mixed_precision!r}: choose from {', '.join(PRECISIONS)}."
            )
