"""Writes small Llama and BERT models from the Hub in llama.cpp's format."""

import json

import gguf
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer


def _writer(path, architecture, config):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    return writer


def _finish(writer, architecture, config, weights):
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for name, tensor in weights.items():
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), tensor.float().contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_llama(name, path):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    config, weights = model.config, model.state_dict()
    writer = _writer(path, "llama", config)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    special = tokenizer.added_tokens_decoder
    writer.add_token_types([3 if number in special else 1 for number in range(config.vocab_size)])
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_chat_template(tokenizer.chat_template)
    # llama.cpp rotates neighbouring values of a head, and transformers its two halves.
    for key in (key for key in weights if "q_proj" in key or "k_proj" in key):
        halves = weights[key].unflatten(0, (-1, 2, config.head_dim // 2))
        weights[key] = halves.transpose(1, 2).flatten(0, 2)
    _finish(writer, gguf.MODEL_ARCH.LLAMA, config, weights)


def write_cross_encoder(name, path):
    model = AutoModelForSequenceClassification.from_pretrained(name)
    config, tokenizer = model.config, AutoTokenizer.from_pretrained(name)
    writer = _writer(path, "bert", config)
    writer.add_layer_norm_eps(config.layer_norm_eps)
    writer.add_causal_attention(False)
    writer.add_tokenizer_model("bert")
    writer.add_token_type_count(config.type_vocab_size)
    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    writer.add_token_list(
        [t[2:] if t.startswith("##") else t if t[0] + t[-1] == "[]" else f"\u2581{t}" for t in tokens]
    )
    weights = {
        key.removeprefix("bert.")
        .replace("classifier", "classifier.out_proj")
        .replace("pooler", "classifier"): w
        for key, w in model.state_dict().items()
    }
    _finish(writer, gguf.MODEL_ARCH.BERT, config, weights)
