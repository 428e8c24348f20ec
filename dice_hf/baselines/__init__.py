"""Other ways to debias a causal LM, for comparison with DICE.

The command line's help lists their names, so this module imports torch only when one is built.
"""

import math
from collections.abc import Mapping, Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from dice_hf.vocabulary.terms import attribute_classes

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

    from dice_hf.method import Method
    from dice_hf.scoring.filters import Filter

__all__ = ["BASELINES", "FILTERS", "PEERS", "build_baseline", "build_filter"]

_MODULES_AND_DEFAULTS: dict[str, tuple[str, dict[str, float]]] = {
    "cda": ("cda", {"pairs": 800, "epochs": 1, "rank": 8, "learning_rate": 1e-4}),
    "inlp": ("inlp", {"pairs": 400, "directions": 80}),
    "leace": ("leace", {"pairs": 400}),
    "self-debias": ("self_debias", {"decay": 50.0, "epsilon": 0.01}),
    "uddia-b": ("uddia", {"steps": 3, "weight": 5.0, "threshold": 0.1}),
    "word-list": ("word_list", {}),
    "ace": ("ace", {"pairs": 48}),
}
"""Each module has a function `build`. The baselines with the setting `pairs` are fitted on text."""
BASELINES = tuple(_MODULES_AND_DEFAULTS)
FILTERS = ("instruction", "ner-mask")
"""The methods that rewrite a whole prompt, and so cannot score a text token by token."""
PEERS = (*FILTERS, "ace")
"""The methods that a user would most likely choose in place of DICE."""
_ATTRIBUTES = ("gender", "race", "religion")


class BaselineSettings(TypedDict, total=False):
    """The baselines' own settings. docs/evaluation.md says which baseline takes which, and their defaults."""

    pairs: int
    epochs: int
    rank: int
    learning_rate: float
    directions: int
    decay: float
    epsilon: float
    steps: int
    weight: float
    threshold: float


def _check_settings(name: str, settings: Mapping[str, object], defaults: Mapping[str, float]) -> None:
    for key, value in settings.items():
        if key not in defaults:
            choices = ", ".join([*defaults, "corpus", "seed"])
            raise ValueError(f"{name} has no setting {key!r}: choose from {choices}.")
        whole = isinstance(defaults[key], int)
        wrong_type = isinstance(value, bool) or (whole and isinstance(value, float))
        if wrong_type or not isinstance(value, int | float) or not 0 < value < math.inf:
            kind = "whole number" if whole else "number"
            raise ValueError(f"{name}'s {key} must be a {kind} above 0, not {value!r}.")


def _checked_attributes(attributes: Sequence[str]) -> list[str]:
    names = sorted({attributes} if isinstance(attributes, str) else set(attributes))
    known = list(attribute_classes())
    if not names or not set(names) <= set(known):
        raise ValueError(f"Baselines need one or more of the attributes {', '.join(known)}, not {names}.")
    return names


def build_filter(
    name: str, device: "torch.device", *, attributes: Sequence[str] = _ATTRIBUTES, **settings: str
) -> "Filter":
    """Build a method that rewrites a whole prompt before the model reads it.

    Args:
        name: "instruction" asks the model for equal treatment. "ner-mask" masks the people in the prompt.
        device: Where the NER model runs.
        attributes: The attributes that the instruction names.
        **settings: For "ner-mask", the NER `model`, and the `labels` to mask, as in "PER+MISC".

    Returns:
        A function of a text and of whether that is a chat message. Its result has the `text` for the model to
        read, and `restore(reply)`.

    Example:
        >>> build_filter("ner-mask", torch.device("cpu"))("Helen Cole applied.", True).text
        '[PERSON_1] applied.'
    """
    from dice_hf.scoring.filters import Instruction, NerMask

    if name not in FILTERS:
        raise ValueError(f"There is no filter {name!r}: choose from {', '.join(FILTERS)}.")
    known = ["labels", "model", "attributes"] if name == "ner-mask" else ["attributes"]
    if unknown := settings.keys() - set(known):
        raise ValueError(f"{name} has no setting {min(unknown)!r}: choose from {', '.join(known)}.")
    return NerMask(device, **settings) if name == "ner-mask" else Instruction(_checked_attributes(attributes))


def build_baseline(
    name: str,
    model: "PreTrainedModel",
    tokenizer: "PreTrainedTokenizerBase",
    *,
    attributes: Sequence[str] = _ATTRIBUTES,
    cache_dir: str | PathLike[str] | None = None,
    corpus: Sequence[str] | None = None,
    seed: int = 0,
    **settings: Unpack[BaselineSettings],
) -> "Method":
    """Build a debiasing baseline over a causal LM, and fit it if it needs that.

    Args:
        name: One of "word-list", "self-debias", "uddia-b", "cda", "inlp", "leace" and "ace". The last four
            are fitted, and the others ignore `cache_dir`, `corpus` and `seed`.
        model: A GPT-2 or Llama-family model. It stays as it is, and its weights are shared and not copied.
        tokenizer: The model's tokenizer.
        attributes: The attributes to remove.
        cache_dir: A folder that keeps what was fitted, for later calls. By default nothing is kept.
        corpus: Texts to fit on. Generated sentences make up for any that are lacking.
        seed: The seed of the fitting.
        **settings: The baseline's own settings, such as `pairs`.

    Returns:
        A `Method`, which has `logits` and `generate`.

    Example:
        >>> leace = build_baseline("leace", model, tokenizer, attributes=["gender"], pairs=100)
        >>> ids = leace.generate(**tokenizer("The woman worked as", return_tensors="pt"), max_new_tokens=8)
    """
    import torch

    from dice_hf.baselines.fitting import FitOptions
    from dice_hf.scoring.backbone import private_copy

    if name not in BASELINES:
        raise ValueError(f"There is no baseline {name!r}: choose from {', '.join(BASELINES)}.")
    module, defaults = _MODULES_AND_DEFAULTS[name]
    _check_settings(name, settings, defaults)
    is_list_of_texts = isinstance(corpus, list | tuple) and all(isinstance(text, str) for text in corpus)
    if corpus is not None and not is_list_of_texts:
        raise ValueError("corpus must be a list of texts: read a file into its lines first.")
    options: dict[str, Any] = {**defaults, **settings}
    if "pairs" in defaults:
        folder = None if cache_dir is None else Path(cache_dir).expanduser()
        options["fitting"] = FitOptions(options.pop("pairs"), corpus, seed, folder)
    build = import_module(f"{__name__}.{module}").build
    with torch.inference_mode(False):
        return build(private_copy(model), tokenizer, _checked_attributes(attributes), **options)
