"""Decides whether DICE can attach to a model. `probing` says whether it also has more than text scope."""

from typing import Any

from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.auto import modeling_auto

from dice_hf.hub import bases


def read_config(name: str, **hub: Any) -> Any:
    try:
        return AutoConfig.from_pretrained(name, **{"trust_remote_code": False} | hub)
    except (OSError, ValueError) as error:
        advice = (
            f"Cannot read the config of {name!r}. Give a folder, or the Hub id of a model that transformers "
            "loads without remote code."
        )
        raise bases.cannot_load(name, error, advice) from error


def auto_class(config: Any) -> Any:
    """What loads this model as a writer of text, if anything does. Some also read images."""
    if "AutoModelForCausalLM" in (getattr(config, "auto_map", None) or ()):
        return AutoModelForCausalLM
    if config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return AutoModelForCausalLM
    if config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return AutoModelForImageTextToText
    return None


def check_causal(name: str, config: Any, loaded: bool = False) -> None:
    """Raise unless this is a causal language model.

    A `loaded` model that generates may be one part of a family, with a type that no Auto class knows.
    """
    kind = config.model_type
    decodes = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    masked = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not decodes
    both_ways = getattr(config, "use_bidirectional_attention", None) in (True, "all")
    refusal = f"DICE cannot attach to {name} ({kind}): it is"
    if kind == "dice":
        raise ValueError(f"{refusal} already a DICE checkpoint (its base is {config.base_decoder}).")
    if getattr(config, "is_encoder_decoder", False):
        raise ValueError(f"{refusal} an encoder-decoder model. Choose a causal language model.")
    if not (loaded or auto_class(config)) or masked or both_ways:
        raise ValueError(f"{refusal} not a causal language model.")


def check_tokenizer(name: str, tokenizer: Any) -> None:
    if not getattr(tokenizer, "is_fast", False):
        raise ValueError(f"{name} has only a slow tokenizer, and DICE needs the offsets of a tokenizer.json.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError(f"The tokenizer files of {name} are missing.")
