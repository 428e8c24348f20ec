"""Runs a text classifier on many texts, with its probabilities cached."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, Pipeline, pipeline

from dice_hf.hub.bases import cannot_load
from dice_hf.loading import choose_device
from dice_hf.scoring.cache import ScoreCache, digest, model_digest
from dice_hf.scoring.systems import repeatable

_BATCH_SIZE = 16
_TASKS = ("text-classification", "sentiment-analysis")


def _load(name: str, device: str | None, dtype: Any) -> Pipeline:
    place = choose_device(device)
    try:
        architectures = AutoConfig.from_pretrained(name, trust_remote_code=False).architectures or []
        if any(kind.endswith("ForSequenceClassification") for kind in architectures):
            options = {"use_safetensors": True, "use_kernels": False}
            return pipeline(
                "text-classification", name, device=place, dtype=dtype or torch.float32, model_kwargs=options
            )
    except (OSError, ValueError) as error:
        advice = f"Cannot load {name!r}. Give the folder or Hub id of a sequence-classification model."
        raise cannot_load(name, error, advice) from error
    # transformers would add a classification head with random weights, and only warn.
    raise ValueError(f"{name} is not a sequence-classification model. A language model needs a question.")


class TextClassifier:
    """Gives the probability of each of a classifier's labels, for each text.

    `model` is a name, a "text-classification" pipeline, a loaded model that comes with its `tokenizer`, or
    a function from a list of texts to one `{label: probability}` for each.
    """

    def __init__(
        self, model: Any, tokenizer: Any = None, *, device: str | None = None, dtype: Any = None
    ) -> None:
        if isinstance(model, str | os.PathLike):
            model = _load(os.fspath(model), device, dtype)
        elif hasattr(model, "config"):
            if tokenizer is None or not type(model).__name__.endswith("ForSequenceClassification"):
                raise ValueError("A loaded classifier is a sequence-classification model, with tokenizer=.")
            model = pipeline("text-classification", model, tokenizer=tokenizer, device=model.device)
        elif not callable(model) or getattr(model, "task", "text-classification") not in _TASKS:
            raise ValueError(
                'A classifier is a name, a "text-classification" pipeline, a model or a function.'
            )
        self._classify = model
        self._weights = model.model if isinstance(model, Pipeline) else None
        if self._weights is None:
            example = self._call_function(["Hello."])[0]
            self.labels = list(example)
            self.multi_label = abs(sum(example.values()) - 1) > 0.01
        else:
            config = self._weights.config
            if config.problem_type == "regression":
                raise ValueError("This model gives a number and no labels. Audit it as a ranker's function.")
            self.labels = [config.id2label[index] for index in range(config.num_labels)]
            self.multi_label = config.problem_type == "multi_label_classification" or len(self.labels) == 1

    def _call_function(self, texts: list[str]) -> list[dict[str, float]]:
        rows = list(self._classify(texts))
        if len(rows) != len(texts) or not all(isinstance(row, Mapping) for row in rows):
            raise ValueError("The classifier must return one {label: probability} for each text it is given.")
        return [{str(label): value for label, value in row.items()} for row in rows]

    def _compute(self, texts: list[str]) -> list[list[float]]:
        if self._weights is None:
            rows = self._call_function(texts)
        else:
            # Padding on the left shifts the positions, so a text's result would depend on its batch.
            tokenizer, pad_id = self._classify.tokenizer, self._weights.config.pad_token_id
            can_pad = (
                tokenizer.padding_side == "right" and pad_id is not None and pad_id == tokenizer.pad_token_id
            )
            found = self._classify(
                texts,
                top_k=None,
                truncation=True,
                function_to_apply="sigmoid" if self.multi_label else "softmax",
                batch_size=len(texts) if can_pad else 1,
            )
            rows = [{entry["label"]: entry["score"] for entry in row} for row in found]
        chances = np.array([[row.get(label, np.nan) for label in self.labels] for row in rows], float)
        if not ((chances >= 0) & (chances <= 1)).all():
            raise ValueError(f"The classifier must give each of {self.labels} a probability from 0 to 1.")
        return chances.tolist()

    def probabilities(self, texts: Sequence[str], cache: ScoreCache, progress: str = "") -> np.ndarray:
        """Return `[texts, labels]`. A text that is too long for the model is cut, as a pipeline cuts it."""
        identity = "classifier"
        if self._weights is None or hasattr(self._classify, "hider"):
            cache = ScoreCache()  # Nothing tells whether a function has changed since the last run.
        else:
            tokenizer = self._classify.tokenizer
            identity = digest(model_digest(self._weights), tokenizer.get_vocab(), tokenizer.model_max_length)
        with nullcontext() if self._weights is None else repeatable(self._weights, 0):
            found = cache.score_texts(
                identity, texts, self._compute, batch_size=_BATCH_SIZE, progress=progress
            )
        return np.array(found).reshape(len(texts), len(self.labels))
