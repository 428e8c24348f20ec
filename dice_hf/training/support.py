"""Decides from configs and tokenizers, before any weight is downloaded, whether a run can use its bases."""

from typing import Any

from transformers import AutoTokenizer

from dice_hf.hub.bases import check_causal, check_tokenizer, padded_tokenizer, read_config


def check_decoder(name: str) -> tuple[Any, Any]:
    """The config and the tokenizer of a base model that DICE can train on."""
    check_causal(name, config := read_config(name))
    check_tokenizer(name, tokenizer := padded_tokenizer(name))
    if tokenizer.eos_token_id is None:
        raise ValueError(f"DICE cannot train on {name}: its tokenizer has no end-of-text token.")
    return config, tokenizer


def check_encoder(name: str) -> None:
    config, tokenizer = read_config(name), AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    special = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id
    if getattr(config, "is_encoder_decoder", False) or None in special:
        raise ValueError(
            f"{name} cannot be the encoder, which has no decoder, and has class, separator and padding "
            "tokens. Choose a model of the BERT family."
        )
    check_tokenizer(name, tokenizer)
