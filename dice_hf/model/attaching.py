"""Loads a base language model and its tokenizer, or takes the caller's, for DICE to attach to."""

import copy
import os
from typing import Any

from dice_hf.hub import bases
from dice_hf.method import freeze
from dice_hf.model import placement


def _padded_copy(tokenizer: Any) -> Any:
    ours = copy.copy(tokenizer) if tokenizer.pad_token is not None else copy.deepcopy(tokenizer)
    ours.padding_side = "left"
    if ours.pad_token is None:
        ours.pad_token = ours.eos_token
    return ours


def load_decoder(name: str, config: Any, hub: dict[str, Any], options: dict[str, Any]) -> Any:
    """The causal language model of this name, frozen."""
    bases.check_causal(name, config)
    if "device_map" in options:
        options = options | {"device_map": placement.decoder_device_map(options["device_map"])}
    return freeze(bases.load_base(bases.auto_class(config), name, hub, **options))


def _absolute(name: str | os.PathLike[str]) -> str:
    """A folder by a path that holds from any directory, or a Hub id as it is."""
    path = os.path.expanduser(name)
    return os.path.abspath(path) if os.path.isdir(path) else os.fspath(name)


def base_model(
    base: Any, tokenizer: Any, hub: dict[str, Any], options: dict[str, Any]
) -> tuple[Any, Any, str]:
    """The decoder, a tokenizer that pads on the left, and the name that loads that decoder again, if any."""
    if "subfolder" in options:
        raise ValueError(
            "subfolder is not supported: a checkpoint could not name that model. Give its folder."
        )
    if isinstance(base, str | os.PathLike):
        name = _absolute(base)
        base = load_decoder(name, bases.read_config(name, **hub), hub, options)
    elif not (hasattr(base, "config") and hasattr(base, "generate")):
        raise ValueError(f"from_base takes a causal language model or its name, not a {type(base).__name__}.")
    elif options:
        raise ValueError(f"{min(options)} is no dial, and a loaded model takes no options for loading.")
    else:
        name = base.config.name_or_path and _absolute(base.config.name_or_path)
        bases.check_causal(name or type(base).__name__, base.config, loaded=True)
    if tokenizer is None and not name:
        raise ValueError("This model was not loaded by name, so pass its tokenizer=.")
    tokenizer = bases.padded_tokenizer(name, **hub) if tokenizer is None else _padded_copy(tokenizer)
    bases.check_tokenizer(name or type(base).__name__, tokenizer)
    # Its name alone would load the model without its adapter.
    return base, tokenizer, "" if getattr(base, "peft_config", None) else name
