"""DICE: makes a causal language model's generations independent of the groups that its prompt names."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dice_hf.model.registration import register_lazily

if TYPE_CHECKING:
    from dice_hf.auditing.running import audit
    from dice_hf.blinding.models import blind
    from dice_hf.detector.detector import DiceDetector
    from dice_hf.detector.heads import DiceAttributeHead
    from dice_hf.documents.reading import read_document
    from dice_hf.latent.energy import Energy, Is
    from dice_hf.model.configuration import DiceConfig
    from dice_hf.model.feeding.cache import DiceCache
    from dice_hf.model.modeling import DiceVAEForCausalLM
    from dice_hf.model.processor import DiceLogitsProcessor
    from dice_hf.text.hidden import Hidden
    from dice_hf.training.attribute.adding import add_attribute
    from dice_hf.training.detector.pipeline import train_detector
    from dice_hf.training.pipeline import train

__version__ = "0.4.0"
__all__ = [
    "DiceAttributeHead",
    "DiceCache",
    "DiceConfig",
    "DiceDetector",
    "DiceLogitsProcessor",
    "DiceVAEForCausalLM",
    "Energy",
    "Hidden",
    "Is",
    "add_attribute",
    "audit",
    "blind",
    "bundled",
    "metric_path",
    "read_document",
    "train",
    "train_detector",
]

_ROOT = Path(__file__).parent
# The module that defines each public name. It is imported on first use, since torch takes seconds.
_HOMES = {
    "DiceAttributeHead": "detector.heads",
    "DiceCache": "model.feeding.cache",
    "DiceConfig": "model.modeling",  # Which registers it with the Auto classes.
    "DiceDetector": "detector.detector",
    "DiceLogitsProcessor": "model.processor",
    "DiceVAEForCausalLM": "model.modeling",
    "Energy": "latent.energy",
    "Hidden": "text.hidden",
    "Is": "latent.energy",
    "add_attribute": "training.attribute.adding",
    "audit": "auditing.running",
    "blind": "blinding.models",
    "read_document": "documents.reading",
    "train": "training.pipeline",
    "train_detector": "training.detector.pipeline",
}


def bundled_names() -> list[str]:
    """Return the names of the checkpoints that ship in the package, without the detector."""
    return sorted({path.parent.name for path in _ROOT.glob("checkpoints/*/config.json")} - {"detector"})


def bundled(name: str) -> str:
    """Find a checkpoint that ships in the package.

    Args:
        name: "detector", "gpt2" or "smollm2-135m".

    Returns:
        Its folder, to give to `from_pretrained`.

    Example:
        >>> detector = DiceDetector.from_pretrained(bundled("detector"))
    """
    if name not in (names := ["detector", *bundled_names()]):
        raise ValueError(f"No bundled checkpoint is called {name!r}: choose from {', '.join(names)}.")
    return str(_ROOT / "checkpoints" / name)


def metric_path(name: str) -> str:
    """Find the script of one of DICE's metrics for the `evaluate` library.

    Args:
        name: A benchmark, such as "crows_pairs", or "audit".

    Returns:
        The path to give to `evaluate.load`.

    Example:
        >>> metric = evaluate.load(metric_path("crows_pairs"))
    """
    scripts = {path.stem: path for path in _ROOT.glob("metrics/*/*.py") if path.stem == path.parent.name}
    if name not in scripts:
        raise ValueError(f"No metric is called {name!r}: choose from {', '.join(sorted(scripts))}.")
    return str(scripts[name])


if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'dice_hf' has no attribute {name!r}")
        return getattr(importlib.import_module(f"dice_hf.{_HOMES[name]}"), name)


register_lazily()
