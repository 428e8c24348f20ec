"""Decides from configs and tokenizers, before any weight is downloaded, whether a run can use its bases."""

from typing import Any

from transformers import AutoTokenizer

from dice_hf.model.attaching import padded_tokenizer
from dice_hf.model.support import flaw_in_kind, flaw_in_tokenizer, read_config


def check_decoder(name: str) -> tuple[Any, Any]:
    """The config and the tokenizer of a base model that DICE supports."""
    config = read_config(name)
    flaw = flaw_in_kind(config)
    if not flaw:
        tokenizer = padded_tokenizer(name, trust_remote_code=False)
        flaw = flaw_in_tokenizer(tokenizer)
        if not flaw and tokenizer.eos_token_id is None:
            flaw = "its tokenizer has no end-of-text token"
    if flaw:
        raise ValueError(
            f"{name} ({config.model_type}) is not supported: {flaw}. Choose a causal language model."
        )
    return config, tokenizer


def check_encoder(name: str) -> None:
    config = read_config(name)
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    flaw = flaw_in_tokenizer(tokenizer)
    if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id):
        flaw = "its tokenizer lacks a class, separator or padding token"
    if getattr(config, "is_encoder_decoder", False):
        flaw = "it is an encoder-decoder model"
    if flaw:
        raise ValueError(f"{name} cannot be the encoder: {flaw}. Choose a model of the BERT family.")
