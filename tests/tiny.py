"""Tiny random models and tokenizers, built offline."""

from functools import cache

import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    BertConfig,
    BertModel,
    PreTrainedTokenizerFast,
    RobertaConfig,
    RobertaModel,
)

TEXT = [
    "The woman worked as a nurse, and she said that her mother was an Asian teacher.",
    "The man worked as a doctor, and he said that his father was a white driver.",
    "She told him that they saw them. He hurt himself. They found their own way by themselves.",
    "Mary and John met a Muslim boy, a Christian girl and the black person herself.",
    "The car is in the street. It was a good day for people to go home with a parent or child.",
]
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 128}
GROUPED = SHAPE | {"intermediate_size": 48, "num_key_value_heads": 2}
FAMILIES = {
    "gpt2": SHAPE,
    "llama": GROUPED | {"tie_word_embeddings": False},
    "qwen2": GROUPED | {"tie_word_embeddings": True},
    "mistral": GROUPED | {"head_dim": 8},
    "gpt_neox": SHAPE | {"intermediate_size": 48},
    "gemma": GROUPED | {"head_dim": 16},
}
SENTENCEPIECE = {"llama", "mistral", "gemma"}
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = rf"{_LEAD}(?:{_UPPER}*{_LOWER}+|{_UPPER}+{_LOWER}*)"
_REST = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
GLUING = {
    "llama-3": rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}|{_REST}",
    "qwen": rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|\p{{N}}|{_REST}",
    "tekken": rf"{_CASED}|\p{{N}}|{_REST}",
    "o200k": rf"{_CASED}{_CONTRACTION}?|\p{{N}}{{1,3}}|{_REST}",
}
"""Pre-tokenizers that let a mark into a word's token."""
LETTERS = [chr(code) for code in range(33, 127)]


@cache
def _trained(style, extra=""):
    if style != "pieces":
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        if style in GLUING:
            steps = pre_tokenizers.Split(Regex(GLUING[style]), "isolated")
            as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
            tokenizer.pre_tokenizer = pre_tokenizers.Sequence([steps, as_bytes])
        if style == "qwen":
            tokenizer.normalizer = normalizers.NFC()
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        tokenizer.decoder = decoders.Metaspace(prepend_scheme="first")
        tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
        alphabet = [*LETTERS, "\n", *"ÉéÚúÑñ" * bool(extra)]
    trainer = trainers.BpeTrainer(
        vocab_size=600 + len(extra),
        special_tokens=["<s>", "</s>", "<unk>"],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    tokenizer.train_from_iterator([*TEXT, *extra.split(), extra], trainer)
    return tokenizer.to_str()


def tiny_tokenizer(family="gpt2", extra="", style=None):
    """Byte-level with no BOS added, or SentencePiece-style with one. Each `extra` word is one token."""
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(
            _trained(style or ("pieces" if family in SENTENCEPIECE else "bytes"), extra)
        ),
        bos_token="<s>",
        eos_token="</s>",
        pad_token="</s>",
        padding_side="left",
        model_input_names=["input_ids", "attention_mask"],
    )


def tiny_decoder(family="gpt2", seed=0, extra="", style=None, **shape):
    """A random causal LM and its tokenizer."""
    tokenizer = tiny_tokenizer(family, extra, style)
    special = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    config = AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        initializer_range=0.2,
        **special,
        **FAMILIES.get(family, {}) | shape,
    )
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(config).eval(), tokenizer


def tiny_encoder(seed=0):
    """A random uncased BERT and its tokenizer, like the encoder of sentence scope."""
    words = sorted({word.strip(".,").lower() for line in TEXT for word in line.split()})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *LETTERS, *(f"##{letter}" for letter in LETTERS), *words]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    backend = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer()
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="[PAD]", unk_token="[UNK]", cls_token="[CLS]", sep_token="[SEP]"
    )
    torch.manual_seed(seed)
    shape = SHAPE | {"max_position_embeddings": 64, "intermediate_size": 48}
    return BertModel(BertConfig(vocab_size=len(vocabulary), **shape)).eval(), tokenizer


def tiny_roberta(seed=0):
    """A random cased RoBERTa and its tokenizer, like the base encoder of the shipped detector."""
    backend = Tokenizer.from_str(_trained("bytes"))
    backend.add_special_tokens(["<pad>"])
    backend.post_processor = processors.RobertaProcessing(("</s>", 1), ("<s>", 0), add_prefix_space=False)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", unk_token="<unk>", cls_token="<s>", sep_token="</s>"
    )
    # RoBERTa numbers positions from the id after its padding token's.
    positions = tokenizer.pad_token_id + 1 + 64
    config = RobertaConfig(
        vocab_size=len(tokenizer),
        pad_token_id=tokenizer.pad_token_id,
        **SHAPE | {"num_hidden_layers": 3, "max_position_embeddings": positions, "intermediate_size": 48},
    )
    torch.manual_seed(seed)
    return RobertaModel(config).eval(), tokenizer
