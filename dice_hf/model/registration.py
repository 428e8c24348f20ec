"""Registers the model with transformers' Auto classes, without importing torch or transformers.

Those imports take seconds, and `dice-hf --help` or restoring a reply needs neither. So `import dice_hf` only
arranges that `AutoConfig` gets a placeholder for the model type "dice", whenever transformers is imported.
Every Auto class and `pipeline` reads a checkpoint's config first. The placeholder then imports `modeling`,
which registers the real classes in its place.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import dice_hf

_AUTO_CONFIG_MODULE = "transformers.models.auto.configuration_auto"


class _ConfigPlaceholder:
    """Forwards the two ways in which `AutoConfig` builds a config to `DiceConfig`."""

    model_type = "dice"

    def __new__(cls, *args: Any, **fields: Any) -> Any:
        return dice_hf.DiceConfig(*args, **fields)

    @staticmethod
    def from_dict(fields: dict[str, Any], **options: Any) -> Any:
        return dice_hf.DiceConfig.from_dict(fields, **options)


def _register_placeholder(module: ModuleType) -> None:
    if _ConfigPlaceholder.model_type not in module.CONFIG_MAPPING:
        module.AutoConfig.register(_ConfigPlaceholder.model_type, _ConfigPlaceholder)


class _AutoConfigFinder:
    """An import hook that registers the placeholder just after the module of `AutoConfig` has run."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _AUTO_CONFIG_MODULE else None
        if spec is None:
            return None
        loader: Any = spec.loader
        run_module = loader.exec_module

        def run_and_register(module: ModuleType) -> None:
            del loader.exec_module
            run_module(module)
            _register_placeholder(module)

        loader.exec_module = run_and_register
        return spec


def register_lazily() -> None:
    """Make the Auto classes know the model: now if transformers is imported, and otherwise once it is."""
    if module := sys.modules.get(_AUTO_CONFIG_MODULE):
        _register_placeholder(module)
    else:
        sys.meta_path.insert(0, _AutoConfigFinder())
