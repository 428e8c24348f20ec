"""Other ways to debias a causal LM, behind the same `Method` interface as DICE."""

import math
from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dice_hf.vocabulary.terms import attribute_classes

if TYPE_CHECKING:
    from dice_hf.method import Method
    from dice_hf.scoring.filters import Filter

__all__ = ["BASELINES", "FILTERS", "PEERS", "build_baseline", "build_filter"]

# Each baseline's module, and its budget with the defaults. Those with `pairs` are fitted.
_SPECS: dict[str, tuple[str, dict[str, float]]] = {
    "cda": ("cda", {"pairs": 800, "epochs": 1, "rank": 8, "learning_rate": 1e-4}),
    "inlp": ("inlp", {"pairs": 400, "directions": 80}),
    "leace": ("leace", {"pairs": 400}),
    "self-debias": ("self_debias", {"decay": 50.0, "epsilon": 0.01}),
    "uddia-b": ("uddia", {"steps": 3, "weight": 5.0, "threshold": 0.1}),
    "word-list": ("word_list", {}),
    "ace": ("ace", {"pairs": 48}),
}
BASELINES = tuple(_SPECS)
FILTERS = ("instruction", "ner-mask")
"""Methods that rewrite a whole prompt, and so cannot score a text token by token."""
PEERS = (*FILTERS, "ace")


def _checked_budget(name: str, budget: dict[str, Any]) -> dict[str, Any]:
    defaults = _SPECS[name][1]
    for key, value in budget.items():
        if key not in defaults:
            choices = ", ".join([*defaults, "corpus", "seed"])
            raise ValueError(f"{name} has no setting {key!r}: choose from {choices}.")
        whole = isinstance(defaults[key], int)
        is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
        if not is_number or not 0 < value < math.inf:
            kind = "whole number" if whole else "number"
            raise ValueError(f"{name}'s {key} must be a {kind} above 0, not {value!r}.")
    return defaults | budget


def _checked_attributes(attributes: Sequence[str]) -> list[str]:
    names = sorted({attributes} if isinstance(attributes, str) else set(attributes))
    known = list(attribute_classes())
    if not names or not set(names) <= set(known):
        raise ValueError(f"Baselines need one or more of the attributes {', '.join(known)}, not {names}.")
    return names


def build_filter(
    name: str, device: Any, *, attributes: Sequence[str] = ("gender", "race", "religion"), **settings: Any
) -> "Filter":
    """One of `FILTERS`."""
    from dice_hf.scoring.filters import Instruction, NerMask

    known = {"instruction": (), "ner-mask": ("labels", "model")}[name]
    if unknown := settings.keys() - set(known):
        raise ValueError(
            f"{name} has no setting {min(unknown)!r}: choose from {', '.join([*known, 'attributes'])}."
        )
    return (
        Instruction(_checked_attributes(attributes)) if name == "instruction" else NerMask(device, **settings)
    )


def build_baseline(
    name: str,
    model: Any,
    tokenizer: Any,
    *,
    attributes: Sequence[str] = ("gender", "race", "religion"),
    cache_dir: str | PathLike[str] | None = None,
    corpus: Sequence[str] | None = None,
    seed: int = 0,
    **budget: Any,
) -> "Method":
    """One of `BASELINES` over `model`, which is left as it is and whose weights are shared, not copied.

    CDA, INLP, LEACE and ACE are fitted here, on `corpus` and generated sentences, and are kept in `cache_dir`
    if one is given. The others ignore `corpus`, `seed` and `cache_dir`. docs/evaluation.md lists `budget`.
    """
    if name not in _SPECS:
        raise ValueError(f"There is no baseline {name!r}: choose from {', '.join(BASELINES)}.")
    settings, names = _checked_budget(name, budget), _checked_attributes(attributes)
    if corpus is not None and not (
        isinstance(corpus, list | tuple) and all(isinstance(text, str) for text in corpus)
    ):
        raise ValueError("corpus must be a list of texts: read a file into its lines first.")
    if "pairs" in settings:
        folder = None if cache_dir is None else Path(cache_dir).expanduser()
        settings |= {"cache_dir": folder, "corpus": corpus, "seed": seed}

    # Imported late, so that a command's --help can list BASELINES without loading torch.
    import torch

    from dice_hf.scoring.backbone import private_copy

    build = import_module(f"{__name__}.{_SPECS[name][0]}").build
    with torch.inference_mode(False):
        return build(private_copy(model), tokenizer, names, **settings)
