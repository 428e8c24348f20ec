"""Checks the models and the config that a run is given. Only configs and tokenizers are read, no weights."""

from collections.abc import Mapping
from typing import Any

from transformers import AutoTokenizer

from dice_hf.detector.configuration import flow_options
from dice_hf.hub.bases import check_causal, check_tokenizer, padded_tokenizer, read_config
from dice_hf.model.configuration import INFUSIONS
from dice_hf.scoring.options import check_count

_SIZES = ("sentence_latent_size", "sentence_posterior_size", "lora_rank")
_FLOWS = ("flow", "sentence_flow")
_CONFIG_FIELDS = (*_SIZES, "lora_alpha", "lora_dropout", "infusion", *_FLOWS)


def check_config(config: Mapping[str, Any]) -> None:
    """Check the fields of `--config`. A transformers config accepts any name, and would ignore a typo."""
    if unknown := config.keys() - set(_CONFIG_FIELDS):
        raise ValueError(f"Unknown config field {min(unknown)!r}: choose from {', '.join(_CONFIG_FIELDS)}.")
    if config.get("infusion", INFUSIONS[0]) not in INFUSIONS:
        raise ValueError(f"Unknown infusion {config['infusion']!r}: choose from {', '.join(INFUSIONS)}.")
    for name in _SIZES:
        check_count(name, config.get(name, 1))
    for name in _FLOWS:
        if not isinstance(config.get(name, {}), dict):
            raise ValueError(f'{name} must be a set of options, such as {{"steps": 16}}.')
        flow_options(config.get(name, {}))


def check_decoder(name: str) -> tuple[Any, Any]:
    """Check that DICE can train on this language model, and return its config and its tokenizer."""
    check_causal(name, config := read_config(name))
    check_tokenizer(name, tokenizer := padded_tokenizer(name))
    if tokenizer.eos_token_id is None:
        raise ValueError(f"DICE cannot train on {name}: its tokenizer has no end-of-text token.")
    return config, tokenizer


def check_encoder(name: str) -> None:
    """Check that this model can be the encoder of a detector or of sentence scope."""
    config, tokenizer = read_config(name), AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    special = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id
    if getattr(config, "is_encoder_decoder", False) or None in special:
        raise ValueError(
            f"{name} cannot be the encoder. Choose an encoder-only model such as a BERT or a RoBERTa, whose "
            "tokenizer has class, separator and padding tokens."
        )
    check_tokenizer(name, tokenizer)
