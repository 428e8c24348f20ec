"""Loads base models with transformers: the decoders and encoders that a checkpoint names and does not hold.

`hub` stands for the options that apply to every download: `token`, `cache_dir`, `revision` and the like.
A `part` is "decoder", "encoder" or "sentence_encoder". A config names each in its field `base_PART`.
"""

import json
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants, try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
)
from transformers.models.auto import modeling_auto
from transformers.utils import cached_file

from dice_hf.hub.cards import is_hub_id
from dice_hf.hub.fingerprint import differences
from dice_hf.hub.migration import CHECKPOINT

_PARTS = ("decoder", "encoder", "sentence_encoder")
Loader = Callable[..., dict[str, Any]]
"""Takes a name and the Hub's options, and returns constructor arguments, one of which is the base model."""


def cannot_load(name: str, error: BaseException, advice: str) -> OSError:
    """Return an error of one line for a model that transformers could not fetch or read."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, GatedRepoError):
        cause = cause.__cause__
    if cause:
        link = f"{constants.ENDPOINT}/{name}"
        return PermissionError(f"{name} is gated. Ask for access at {link}, then run `hf auth login`.")
    return OSError(f"{advice} The cause: {' '.join(str(error).split())}")


def load_config(name: str, **hub: Any) -> Any:
    """Load a model's config, without running any of its code unless `hub` allows that."""
    return AutoConfig.from_pretrained(name, **{"trust_remote_code": False} | hub)


def read_config(name: str, **hub: Any) -> Any:
    """Load the config of a model that the user named, and say what a name must be if that fails."""
    try:
        return load_config(name, **hub)
    except (OSError, ValueError) as error:
        advice = (
            f"Cannot read the config of {name!r}. Give a folder, or the Hub id of a model that transformers "
            "loads without remote code."
        )
        raise cannot_load(name, error, advice) from error


def auto_class(config: Any) -> Any:
    """Return the Auto class that loads this model for generating text, or None if there is none."""
    if "AutoModelForCausalLM" in (getattr(config, "auto_map", None) or ()):
        return AutoModelForCausalLM
    if config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
        return AutoModelForCausalLM
    if config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return AutoModelForImageTextToText
    return None


def check_causal(name: str, config: Any, loaded: bool = False) -> None:
    """Raise unless this is a causal language model.

    A model that is `loaded` already needs no Auto class: it may be the text part of a larger model.
    """
    kind = config.model_type
    is_decoder = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    is_masked = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES and not is_decoder
    is_bidirectional = getattr(config, "use_bidirectional_attention", None) in (True, "all")
    refusal = f"DICE cannot attach to {name} ({kind}): it is"
    if kind == CHECKPOINT:
        raise ValueError(f"{refusal} already a DICE checkpoint (its base is {config.base_decoder}).")
    if getattr(config, "is_encoder_decoder", False):
        raise ValueError(f"{refusal} an encoder-decoder model. Choose a causal language model.")
    if not (loaded or auto_class(config)) or is_masked or is_bidirectional:
        raise ValueError(f"{refusal} not a causal language model.")


def check_tokenizer(name: str, tokenizer: Any) -> None:
    """Raise unless the tokenizer has a vocabulary and gives character offsets."""
    if not getattr(tokenizer, "is_fast", False):
        raise ValueError(f"{name} has only a slow tokenizer, and DICE needs the offsets of a tokenizer.json.")
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError(f"The tokenizer files of {name} are missing.")


def padded_tokenizer(name: str | os.PathLike[str], **hub: Any) -> Any:
    """Load a decoder's tokenizer, set up to pad batches on the left."""
    hub.setdefault("trust_remote_code", False)
    # mistral-common's tokenizers give no offsets.
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left", mistral_format=False, **hub)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def _refuse_pickles(name: str, hub: dict[str, Any]) -> None:
    """Raise if the model's files point to pickled weights, which `use_safetensors=True` would still load."""
    options = {key: value for key, value in hub.items() if key != "trust_remote_code"}

    def read(filename: str) -> dict[str, Any]:
        path = cached_file(
            name,
            filename,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
            **options,
        )
        return json.loads(Path(path).read_text(encoding="utf-8")) if path else {}

    if read("adapter_config.json"):
        raise ValueError(f"{name} is a peft adapter, and a base model must be whole. Merge it and save it.")
    weights = read("config.json").get("transformers_weights") or "model.safetensors.index.json"
    files = read(weights).get("weight_map", {}).values() if weights.endswith(".index.json") else [weights]
    if pickled := [file for file in files if not file.endswith(".safetensors")]:
        raise ValueError(f"{name} keeps weights in {pickled[0]}. Unpickling it needs trust_remote_code=True.")


def load_base(auto_class: Any, name: str, hub: dict[str, Any], **options: Any) -> Any:
    """Load a model with an Auto class. No pickle or code is loaded unless the caller asks for it."""
    if not hub["trust_remote_code"]:
        if options.get("use_safetensors") is False:
            raise ValueError("use_safetensors=False would unpickle weights: it needs trust_remote_code=True.")
        _refuse_pickles(name, hub)
        options["use_safetensors"] = True
    # By default transformers downloads kernels' code for a GPU, and fails where it cannot.
    options.setdefault("use_kernels", options.get("kernel_config") is not None)
    return auto_class.from_pretrained(name, **options, **hub)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """False for the report that an encoder was saved with a language-modelling head, which is not needed."""
    message = record.getMessage()
    return "UNEXPECTED" not in message or "MISSING" in message


def load_encoder(name: str, **hub: Any) -> dict[str, Any]:
    """Load an encoder in fp32, and return it as the arguments `encoder` and `encoder_tokenizer`."""
    hub.setdefault("trust_remote_code", False)
    logger = logging.getLogger("transformers.modeling_utils")
    logger.addFilter(_is_worth_logging)
    try:
        encoder = load_base(AutoModel, name, hub, dtype=torch.float32)
    finally:
        logger.removeFilter(_is_worth_logging)
    return {"encoder": encoder, "encoder_tokenizer": AutoTokenizer.from_pretrained(name, **hub)}


def _source(config: Any, part: str) -> tuple[str, str | None, str]:
    """Return a base model's name, its revision, and its key in `base_commits`."""
    name, revision = getattr(config, f"base_{part}"), getattr(config, f"base_{part}_revision")
    return name, revision, f"{name}@{revision or 'main'}"


def record_commit(config: Any, part: str, cache_dir: Any = None) -> None:
    """Record the Hub commit that a base model was loaded at, unless one is recorded already."""
    name, revision, key = _source(config, part)
    commit = config.base_commits.get(key)
    if not commit and is_hub_id(name):
        path = try_to_load_from_cache(name, "config.json", cache_dir, revision)
        commit = Path(path).parent.name if isinstance(path, str) else None
    # Forget the commits of models that the config no longer names.
    others = [other for other in _PARTS if other != part and getattr(config, f"base_{other}", None)]
    other_keys = {_source(config, other)[2] for other in others}
    kept = {other: value for other, value in config.base_commits.items() if other in other_keys}
    config.base_commits = kept | ({key: commit} if commit else {})


def take_source(config: Any, part: str, options: dict[str, Any]) -> None:
    """Move the options `base_PART` and `base_PART_revision` into the config."""
    for field in (f"base_{part}", f"base_{part}_revision"):
        if value := options.pop(field, None):
            setattr(config, field, os.fspath(value))


def load_named(config: Any, part: str, load: Loader, hub: dict[str, Any], check: bool) -> dict[str, Any]:
    """Load the base model that the config names. With `check`, refuse weights other than those recorded."""
    parts = _load_at_commit(config, part, load, hub)
    if check:
        if changed := differences(parts[part], (config.base_fingerprints or {}).get(part, {})):
            raise ValueError(
                f"The weights of {_source(config, part)[0]!r} are not those of the {part} that this "
                f"checkpoint was trained on (first difference: {changed[0]}). Point base_{part}= or "
                f"base_{part}_revision= at the original, attach or train again for these weights, or pass "
                "check_base_weights=False to from_pretrained to use them all the same."
            )
        record_commit(config, part, hub.get("cache_dir"))
    return parts


def _load_at_commit(config: Any, part: str, load: Loader, hub: dict[str, Any]) -> dict[str, Any]:
    """Load the recorded commit, or the branch if that commit is gone. The fingerprint then checks it."""
    name, revision, key = _source(config, part)
    if key in config.base_commits and not Path(name).is_dir():
        with suppress(OSError):
            return load(name, **hub, revision=config.base_commits[key])
    try:
        return load(name, **hub, revision=revision)
    except OSError as error:
        # The user named the checkpoint, and may never have heard of this model.
        advice = f"Cannot load this checkpoint's base {part}, {name!r}. If it is elsewhere, pass base_{part}="
        if "safetensors" in str(error):
            advice += "; if its weights are pickled, trust_remote_code=True"
        raise cannot_load(name, error, f"{advice}.") from error
