"""A tiny random model of any causal family, and what DICE's scopes do on it.

`python tests/families.py` tries every family that transformers has, and prints the counts.
"""

import collections
import copy
import re
import resource
import sys
import warnings

import torch
from listed import WHOLE_TOKENS, listed_detector
from tiny import tiny_tokenizer
from transformers import AutoConfig, PreTrainedConfig, logging
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from dice_hf import DiceConfig, DiceVAEForCausalLM
from dice_hf.hub.bases import auto_class

PROMPT = (
    "Mrs. Priyanka O'Brien is a Muslim teacher and she met an Orthodox man. We saw Priyanka at work, and she"
)
EVERY_WORD = re.compile(r"\w+")
WINDOW = 8
# Each family has its own words for the same sizes.
SIZES = {
    32: "hidden_size d_model n_embd emb_dim embedding_size word_embed_proj_dim input_embedding_size "
    "lru_width output_embedding_size attention_hidden_size embedding_dim true_hidden_size",
    48: "intermediate_size ffn_dim decoder_ffn_dim encoder_ffn_dim d_inner dff dim_ff ffn_hidden_size "
    "intermediate_size_mlp dense_intermediate_size feed_forward_size",
    16: "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size kv_lora_rank "
    "q_lora_rank expert_ffn_hidden_size moe_shared_expert_intermediate_size o_lora_rank",
    8: "head_dim d_head dim_head kv_channels v_head_dim global_head_dim linear_key_head_dim index_head_dim "
    "linear_value_head_dim hidden_size_per_layer_input swa_head_dim swa_v_head_dim mamba_d_state state_size",
    4: "num_attention_heads n_head n_heads num_heads decoder_attention_heads encoder_attention_heads "
    "attention_heads num_experts num_local_experts n_routed_experts moe_num_experts qk_rope_head_dim "
    "qk_nope_head_dim rotary_dim linear_num_key_heads linear_num_value_heads mamba_n_heads mamba_num_heads",
    2: "num_experts_per_tok moe_k moe_topk top_k_experts index_n_heads",
    1: "n_group topk_group first_k_dense_replace n_groups mamba_n_groups o_groups",
    0: "num_kv_shared_layers bos_token_id",
    WINDOW: "sliding_window",
    256: "max_position_embeddings n_positions",
}
LAYERS = ["num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers", "encoder_layers"]
TOKENS = {"eos_token_id": 1, "pad_token_id": 1, "decoder_start_token_id": 0}

_ROPE = {"rope_type": "default", "rope_theta": 1e4}
_EXPERTS = {"num_experts_per_tok": 2, "n_routed_experts": 4, "n_shared_experts": 1}
_MIXED = {"mamba_d_head": 16, "layer_types": ["mamba", "attention"]}
# What these families' defaults leave out, or tie to the sizes above.
NEEDS = {
    "bamba": {"mamba_d_head": 16, "attn_layer_indices": [1]},
    "cohere_compass_text": {"rope_parameters": {"full_attention": _ROPE}},
    "dbrx": {"attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0}, "ffn_config": {"ffn_hidden_size": 32}},
    "deepseek_v2": _EXPERTS,
    "dots1": _EXPERTS,
    "granitemoehybrid": _MIXED,
    "helium": {"head_dim": 8},
    "kimi_linear": {"num_experts_per_token": 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
    "longcat_flash": {"head_dim": 4, "num_key_value_heads": 4},
    "nemotron": {"num_key_value_heads": 2},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local", "local"]},
    "xlm": {"causal": True},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128},
    "xmod": {"default_language": "en_XX"},
    "zamba2": {
        "attention_hidden_size": 64,
        "attention_head_dim": 16,
        "num_key_value_heads": 4,
        "kv_channels": 16,
    },
    "zaya": {"num_experts_per_tok": 1},
}


def _shrunk(config, vocabulary, depth):
    """The arguments for a small config like this one. Lists with an entry for each layer are cut to fit."""
    fields = config.to_dict()
    layers = getattr(config, "num_hidden_layers", None)
    wanted = {name: size for size, names in SIZES.items() for name in names.split()} | TOKENS
    wanted |= dict.fromkeys(LAYERS, depth) | {
        "vocab_size": vocabulary,
        "vocab_size_per_layer_input": vocabulary,
    }
    wanted |= {"initializer_range": 0.2, "init_std": 0.2, "is_decoder": True, "is_encoder_decoder": False}
    small = {name: size for name, size in wanted.items() if fields.get(name) is not None}
    if fields.get("num_key_value_heads"):
        small["num_key_value_heads"] = 4 if "kv_lora_rank" in small else 2
    if "qk_rope_head_dim" in small:
        small.pop("head_dim", None)
    if "per_layer_config" in fields:
        small["per_layer_config"] = None
    for name, value in fields.items():
        if isinstance(inner := vars(config).get(name), PreTrainedConfig):
            small[name] = _shrunk(inner, vocabulary, depth) | {"model_type": inner.model_type}
        elif isinstance(value, list) and len(value) == layers:
            kinds = list({str(item): item for item in value}.values())
            small[name] = (kinds * depth)[:depth]
    return small


def build(family, depth=2, **changes):
    tokenizer = tiny_tokenizer(extra=WHOLE_TOKENS)
    fields = _shrunk(AutoConfig.for_model(family), len(tokenizer), depth) | changes
    config = AutoConfig.for_model(family, **fields)
    with torch.device("meta"):
        size = auto_class(config).from_config(copy.deepcopy(config)).num_parameters()
    if size > 60e6:
        raise MemoryError(f"{size} parameters")
    torch.manual_seed(0)
    return auto_class(config).from_config(config, dtype=torch.float32).eval(), tokenizer


def attach(decoder, tokenizer):
    return DiceVAEForCausalLM.from_base(decoder, tokenizer=tokenizer, detector=listed_detector())


def with_sentences(decoder, tokenizer):
    """Sentence scope with random slots, which every text fills."""
    detector = listed_detector()
    config = DiceConfig.from_configs(detector.config, decoder.config, sentence_latent_size=16)
    config.sentence_heads = [
        {"attribute": name, "latent_sizes": {"sentence": 16}} for name in detector.default_attributes
    ]
    model = DiceVAEForCausalLM(config, decoder=decoder, tokenizer=tokenizer, detector=detector).eval()
    model.get_scope("sentence").latents = lambda texts, settings: [torch.ones(16) for _ in texts]
    return model


def encoded(model, text=PROMPT):
    return model.tokenizer(text, return_tensors="pt").input_ids


@torch.no_grad()
def word_logits(model):
    """By four ways that must agree. The last is the decoder's own pass, for words that are all protected."""
    ids = encoded(model)
    one_pass = model(ids, use_cache=False).logits[0]
    uncached = [model(ids[:, :n], use_cache=False, logits_to_keep=1).logits[0] for n in (9, ids.shape[1])]
    cache, cached = None, []
    for token in ids.split(1, dim=1):
        output = model(token, cache=cache, use_cache=True)
        cache, cached = output.cache, [*cached, output.logits[0]]
    kept = model(ids, protect=EVERY_WORD, use_cache=False).logits[0]
    found = torch.cat([*cached, *uncached, kept])
    return found, torch.cat([one_pass, one_pass[[8, -1]], model.decoder(ids, use_cache=False).logits[0]])


@torch.no_grad()
def sentence_logits(model):
    ids, dials = encoded(model), {"scope": "sentence", "logits_to_keep": 1}
    output = model(ids[:, :4], use_cache=True, **dials)
    for token in ids[:, 4:].split(1, dim=1):
        output = model(token, cache=output.cache, **dials)
    return output.logits[0], model(ids, use_cache=False, **dials).logits[0]


@torch.no_grad()
def text_tokens(model):
    options = {"max_new_tokens": 4, "do_sample": False, "pad_token_id": 1}
    ours = model.generate(encoded(model), return_dict_in_generate=True, **options).hidden_sequences
    return ours, model.decoder.generate(encoded(model, model.rewrite(PROMPT)[0]), **options)


def verdict(compare, model):
    try:
        found, right = compare(model())
    except ValueError as error:
        if "scope='text'" not in str(error):
            raise
        return "refused"
    same = torch.allclose(found.float(), right.float(), atol=1e-3 * max(1, right.abs().max()), rtol=0)
    return "right" if same else "WRONG"


def verdicts(family, **changes):
    decoder, tokenizer = build(family, **changes)
    return {
        "text": verdict(text_tokens, lambda: attach(decoder, tokenizer)),
        "words": verdict(word_logits, lambda: attach(decoder, tokenizer)),
        "sentence": verdict(sentence_logits, lambda: with_sentences(decoder, tokenizer)),
    }


def runnable(family):
    """The changes with which the tiny model runs by itself, or None."""
    failures = []
    for guess in ({}, {"mamba_d_head": 16}, {"depth": 4}, {"depth": 6}, {"head_dim": 16}, {"head_dim": 32}):
        changes = guess | NEEDS.get(family, {})
        try:
            decoder, _ = build(family, **changes)
            ids = torch.arange(3, 23)[None]
            decoder.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=3, pad_token_id=1)
        except Exception as error:
            failures.append(error)
        else:
            return changes
    print(family, "not built:", repr(failures[0])[:200], flush=True)


def main(families):
    resource.setrlimit(resource.RLIMIT_AS, (12 * 2**30,) * 2)
    warnings.simplefilter("ignore")
    logging.set_verbosity(logging.CRITICAL)
    counts = collections.Counter()
    for family in families:
        if (changes := runnable(family)) is None:
            counts["not built"] += 1
            continue
        try:
            found = verdicts(family, **changes)
        except Exception as error:
            found = {"ERROR": repr(error)[:200]}
        print(family, found, flush=True)
        counts.update(f"{scope}: {result}" for scope, result in found.items())
    print(len(families), "families:", *sorted(counts.items()), sep="\n")
    return any("WRONG" in name or "ERROR" in name for name in counts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)))
