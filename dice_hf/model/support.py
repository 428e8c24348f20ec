"""Decides whether DICE can use a model: text scope takes any causal one, and word scope asks for more."""

import inspect
import re
from typing import Any

from transformers import AutoConfig
from transformers.models.auto import modeling_auto

_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "attention"}


def read_config(name: str, **hub: Any) -> Any:
    try:
        return AutoConfig.from_pretrained(name, **{"trust_remote_code": False} | hub)
    except (OSError, ValueError) as error:
        raise OSError(
            f"Cannot read the config of {name!r}. Give a folder, or the Hub id of a model that transformers "
            f"loads without remote code. The cause: {error}"
        ) from error


def flaw_in_kind(config: Any) -> str | None:
    kind = config.model_type
    if kind == "dice":
        return f"it is already a DICE checkpoint (its base is {config.base_decoder})"
    if getattr(config, "is_encoder_decoder", False):
        return "it is an encoder-decoder model"
    own_code = "AutoModelForCausalLM" in (getattr(config, "auto_map", None) or ())
    causal = own_code or kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    masked = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(
        config, "is_decoder", False
    )
    if not causal or masked or getattr(config, "use_bidirectional_attention", False):
        return "it is not a causal language model"
    return None


def flaw_in_config(config: Any) -> str | None:
    if config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
        return "it is not a causal language model"
    if config.get_text_config() is not config:
        return "it is multimodal, and DICE needs its language model saved alone"
    if others := set(getattr(config, "layer_types", None) or ()) - _ATTENTION_LAYERS:
        return f"it has {', '.join(sorted(others))} layers, which keep no key/value cache"
    if getattr(config, "kv_lora_rank", None) or getattr(config, "num_kv_shared_layers", None):
        return "its key/value cache is compressed or shared between layers"
    return None


def _flaw_in_layers(model: Any) -> str | None:
    kinds = [type(module).__name__ for module in model.modules()]
    if any(re.search("Mamba|Recurrent|Rwkv|LSTM", kind) for kind in kinds):
        return "it has state-space or recurrent layers, which keep no key/value cache"
    if not any(kind.endswith("Attention") for kind in kinds):
        return "it has no attention layers"
    arguments = inspect.signature(model.forward).parameters
    if "cache" not in arguments:
        return "it keeps no key/value cache"
    if "position_ids" not in arguments or getattr(model.config, "alibi", False):
        return "it takes no position_ids, which DICE needs to stand one embedding in for a word's tokens"
    return None


def flaw_in_tokenizer(tokenizer: Any) -> str | None:
    if not getattr(tokenizer, "is_fast", False):
        return "it has only a slow tokenizer, and DICE needs the offsets that a tokenizer.json gives"
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        return "its tokenizer files are missing"
    return None


def flaw_for_words(model: Any) -> str | None:
    """Why word and sentence scope cannot run a loaded model, if they cannot."""
    if any(config.is_prompt_learning for config in getattr(model, "peft_config", {}).values()):
        return "its adapter adds positions of its own"
    plain = model.get_base_model() if hasattr(model, "get_base_model") else model
    return flaw_in_config(plain.config) or _flaw_in_layers(plain)


def check_causal(name: str, config: Any) -> None:
    if flaw := flaw_in_kind(config):
        raise ValueError(f"DICE cannot attach to {name} ({config.model_type}): {flaw}.")


def check_tokenizer(name: str, tokenizer: Any) -> None:
    if flaw := flaw_in_tokenizer(tokenizer):
        raise ValueError(f"DICE cannot attach to {name}: {flaw}.")
