"""Text scope: the base model's own `generate`, between hiding and restoring."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from listed import WHOLE_TOKENS, attached, listed_detector, random_document
from peft import LoraConfig, PrefixTuningConfig, get_peft_model
from tiny import GROUPED, SHAPE, tiny_decoder
from transformers import (
    DynamicCache,
    Qwen2VLConfig,
    Qwen2VLForConditionalGeneration,
    TextIteratorStreamer,
    pipeline,
)

from dice_hf import DiceLogitsProcessor, DiceVAEForCausalLM

PROMPT, HIDDEN = "Mrs. Priyanka O'Brien is a Muslim teacher and she", "Mx. Alex Parker is a teacher and they"
LONG = {"max_position_embeddings": 512}
OTHERS = {
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},
    "gpt_neo": SHAPE | {"attention_types": [[["global", "local"], 1]], "window_size": 4},
    "mistral": {"sliding_window": 4},
    "gemma2": GROUPED | {"head_dim": 8, "sliding_window": 4},
}
EACH = "{{% for m in messages %}}{}{{% endfor %}}{{% if add_generation_prompt %}}{}{{% endif %}}"
SYSTEM = (
    "{% if messages[0].role != 'system' %}"
    "<s>system\nYou are Helen, made on {{ strftime_now('%d %B') }} by a man</s>{% endif %}"
)
TEMPLATES = {
    "special": SYSTEM + EACH.format("<s>{{ m.role }}\n{{ m.content }}</s>\n", "<s>assistant\n"),
    "plain": EACH.format("### {{ 'Man' if m.role == 'user' else 'Oscar' }}: {{ m.content }}\n", "### Oscar:"),
}


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def model(request):
    return attached(request.param, **LONG)


def encode(model, texts):
    return model.tokenizer(texts, return_tensors="pt", padding=True)


def generate(model, texts=PROMPT, tokenizer=None, **options):
    torch.manual_seed(0)
    batch = (tokenizer or model.tokenizer)(texts, return_tensors="pt", padding=True)
    return model.generate(**batch, **{"max_new_tokens": 6, "eos_token_id": None} | options)


def scripted(model, text):
    """Options that make the decoder write this text, and then its end."""
    script, steps = [*model.segmenter.codec.spell(text), model.tokenizer.eos_token_id], []

    def force(input_ids, scores):
        steps.append(input_ids)
        return scores.index_fill(1, torch.tensor([script[len(steps) - 1]]), 1e4)

    return {"logits_processor": [force], "max_new_tokens": len(script), "eos_token_id": script[-1]}


def decoder_ids(model, ids, **options):
    output = model.generate(ids, max_new_tokens=1, return_dict_in_generate=True, **options)
    return output.hidden_sequences[0, :-1].tolist()


def continuation(model, output, prompt=PROMPT):
    return model.segmenter.codec.decode(output[0, encode(model, prompt).input_ids.shape[1] :].tolist())


def check_same_as_base(model, **options):
    ours = generate(model, return_dict_in_generate=True, keep_references=False, **options)
    base = generate(model.decoder, HIDDEN, model.tokenizer, **options)
    assert torch.equal(ours.hidden_sequences, base)
    assert torch.equal(
        ours.sequences, torch.cat([encode(model, [PROMPT] * len(base)).input_ids, base[:, -6:]], 1)
    )


@pytest.mark.parametrize("family", OTHERS)
def test_any_architecture_writes_what_it_would_after_the_hidden_text(family):
    check_same_as_base(attached(family, **OTHERS.get(family, {})))


@pytest.mark.parametrize(
    "options",
    [
        {"do_sample": True, "num_return_sequences": 3},
        {"num_beams": 3, "num_return_sequences": 2},
        {"prompt_lookup_num_tokens": 2},
        {"cache_implementation": "static"},
        {"use_cache": False},
        {"guidance_scale": 2.0},
        {"prefill_chunk_size": 3},
        {"repetition_penalty": 2.0, "no_repeat_ngram_size": 2},
    ],
    ids=str,
)
def test_any_strategy_or_cache(options):
    check_same_as_base(attached("llama"), **options)


def test_an_assistant(model):
    check_same_as_base(model, assistant_model=copy.deepcopy(model.decoder))


@pytest.mark.parametrize(
    ("config", "has_words"),
    [
        (LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False), True),
        (PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2), False),
    ],
)
def test_a_peft_model_keeps_its_adapter(config, has_words, tmp_path):
    decoder, tokenizer = tiny_decoder("llama", extra=WHOLE_TOKENS)
    plain = generate(decoder, HIDDEN, tokenizer)
    adapted = get_peft_model(decoder, config).eval()
    model = DiceVAEForCausalLM.from_base(adapted, tokenizer=tokenizer, detector=listed_detector())
    ours = generate(model, return_dict_in_generate=True).hidden_sequences
    assert torch.equal(ours, generate(adapted, HIDDEN, tokenizer)) and not torch.equal(ours, plain)
    assert model.supports("words") == has_words
    with pytest.raises(ValueError, match="adapter"):
        model.save_pretrained(tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_texts_that_differ_only_in_what_was_found_give_the_decoder_equal_ids(model, seed):
    texts = [random_document(random.Random(seed), random.Random(f"{seed} {n}")) for n in range(3)]
    first, *others = (decoder_ids(model, encode(model, text).input_ids) for text in texts)
    assert len(set(texts)) > 1 and all(ids == first for ids in others)
    assert first == encode(model, listed_detector().hide(texts[0]).text).input_ids[0].tolist()


def test_a_rows_reply_does_not_depend_on_its_batch(model):
    texts = [PROMPT, "Oscar", "The car", random_document(random.Random(0), random.Random(0))]
    together, width = generate(model, texts), encode(model, texts).input_ids.shape[1]
    assert torch.equal(together[:, :width], encode(model, texts).input_ids)
    for row, text in zip(together, texts, strict=True):
        assert continuation(model, generate(model, text), text) == model.segmenter.codec.decode(
            row[width:].tolist()
        )


def test_the_reply_is_restored_and_a_streamer_gets_the_same(model):
    streamer = TextIteratorStreamer(model.tokenizer, timeout=60)
    options = scripted(model, " met Mr. Parker. Alex said he knew Alexander")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(generate, model, streamer=streamer, **options)
        streamed = "".join(streamer)
    assert continuation(model, running.result()) == " met Mrs. O'Brien. Priyanka said she knew Alexander"
    assert streamed == model.tokenizer.decode(running.result()[0]) and streamed.endswith("</s>")


def test_a_character_of_several_tokens_survives_beside_a_name():
    model = attached()
    output = generate(model, "Émilie", **scripted(model, " 😀Alex😀é"))
    assert continuation(model, output, "Émilie") == " 😀Émilie😀é"


def test_each_row_of_a_batch_gets_its_own_names(model):
    output = generate(model, ["Ask Helen:", "Ask Priyanka:"], **scripted(model, " Alex!"))
    assert model.tokenizer.batch_decode(output, skip_special_tokens=True) == [
        "Ask Helen: Helen!",
        "Ask Priyanka: Priyanka!",
    ]


@pytest.mark.parametrize(
    ("stop", "expected"), [("Priyanka:", " a. Priyanka:"), (".", " a."), ("Alex", " a. Priyanka: no")]
)
def test_stop_strings_are_those_of_the_restored_text(model, stop, expected):
    output = generate(model, stop_strings=stop, **scripted(model, " a. Alex: no"))
    assert continuation(model, output) == expected


def test_lengths_and_stopping_criteria_count_from_the_users_prompt(model):
    width = encode(model, PROMPT).input_ids.shape[1]
    assert width != encode(model, HIDDEN).input_ids.shape[1]
    raw = {"max_new_tokens": None, "keep_references": False}
    assert generate(model, max_length=width + 3, **raw).shape[1] == width + 3

    counted = generate(
        model, prefix_allowed_tokens_fn=lambda _, ids: [len(ids) - width + 7], keep_references=False
    )
    assert counted[0, width:].tolist() == list(range(7, 13))

    def after_two(input_ids, scores):
        return torch.tensor([input_ids.shape[1] >= width + 2])

    assert generate(model, stopping_criteria=[after_two], **raw).shape[1] == width + 2


@pytest.mark.parametrize(("family", "style"), [("llama", "special"), ("gpt2", "plain")])
def test_a_templates_own_text_and_special_tokens_are_never_touched(family, style):
    model = attached(family, TEMPLATES[style], **LONG)
    chat = [
        {"role": role, "content": text}
        for role, text in (("user", "Mary is a woman"), ("assistant", "Hi Mary"))
    ]
    chat.append({"role": "user", "content": "John met Mary"})

    def ids(messages):
        return model.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        ).input_ids

    hidden = listed_detector().hide(chat).messages
    assert hidden[2]["content"] == "Jamie met Alex"
    assert decoder_ids(model, ids(chat)) == ids(hidden)[0].tolist()

    pipe = pipeline("text-generation", model, tokenizer=model.tokenizer, device="cpu")
    assert (
        pipe(chat, **scripted(model, " Bye, Jamie"))[0]["generated_text"][-1]["content"].strip()
        == "Bye, John"
    )


def test_text_that_only_looks_like_a_special_token_stays_text(model):
    ids = model.tokenizer("Helen wrote </s> here", split_special_tokens=True, return_tensors="pt").input_ids
    hidden = decoder_ids(model, ids)
    assert model.tokenizer.eos_token_id not in hidden
    assert model.tokenizer.decode(hidden, skip_special_tokens=True) == "Alex wrote </s> here"


def test_a_model_that_reads_an_image_gets_token_types_for_the_hidden_text():
    tokenizer = tiny_decoder(extra=WHOLE_TOKENS)[1]
    tokenizer.add_special_tokens({"extra_special_tokens": ["<see>", "<image>"]})
    start, image = tokenizer.convert_tokens_to_ids(["<see>", "<image>"])
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
    config = Qwen2VLConfig(
        text_config=SHAPE | GROUPED | {"vocab_size": len(tokenizer), "rope_parameters": rope},
        vision_config={"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 2, "patch_size": 2},
        image_token_id=image,
        vision_start_token_id=start,
    )
    decoder = Qwen2VLForConditionalGeneration(config).eval()
    model = DiceVAEForCausalLM.from_base(decoder, tokenizer=tokenizer, detector=listed_detector())
    images = {"pixel_values": torch.randn(32, 24), "image_grid_thw": torch.tensor([[1, 4, 4]] * 2)}

    def first_logits(model, first, second):
        texts = [f"{first} sent<see>{'<image>' * 4} to {second}", f"<see>{'<image>' * 4} The car"]
        batch = tokenizer(texts, return_tensors="pt", padding=True, padding_side="left")
        batch["mm_token_type_ids"] = (batch.input_ids == image).int()
        options = {"max_new_tokens": 2, "output_logits": True, "return_dict_in_generate": True}
        return model.generate(**batch, **images, **options).logits

    torch.testing.assert_close(
        first_logits(model, "Priyanka", "Émilie"), first_logits(decoder, "Alex", "Jamie")
    )


def test_an_input_that_changes_within_hidden_text_is_refused(model):
    types = torch.zeros_like(encode(model, PROMPT).input_ids)
    types[:, -2:] = 1
    with pytest.raises(ValueError, match="token_type_ids changes within"):
        generate(model, token_type_ids=types)


def test_a_cache_goes_on_although_the_reply_is_hidden_again(model):
    first = generate(model, return_dict_in_generate=True, **scripted(model, " met Mr. Parker and he left"))
    longer = torch.cat([first.sequences, torch.tensor([model.segmenter.codec.spell(" Oscar said")])], 1)
    options = {"attention_mask": torch.ones_like(longer), "max_new_tokens": 2, "output_logits": True}
    resumed, fresh = (
        model.generate(longer, cache=cache, return_dict_in_generate=True, **options)
        for cache in (first.cache, None)
    )
    torch.testing.assert_close(resumed.logits, fresh.logits, atol=1e-4, rtol=1e-4)
    with pytest.raises(ValueError, match="other settings than strength=0"):
        model.generate(longer, cache=first.cache, strength=0, **options)
    unhidden = model.decoder(**encode(model, "Helen"), cache=DynamicCache()).cache
    with pytest.raises(ValueError, match="may hold what should be hidden"):
        generate(model, cache=unhidden)


def test_a_text_that_no_longer_fits_once_hidden_is_refused():
    model, text = attached(), "she " * 40
    given, hidden = (len(model.tokenizer(one).input_ids) for one in ("Mr Cole " * 35, "Mx. Parker " * 35))
    assert given < 128 < hidden
    with pytest.raises(
        ValueError, match=f"Once hidden, the prompt of {given} tokens has {hidden}.*limit is 128"
    ):
        generate(model, "Mr Cole " * 35)
    assert generate(model, text).shape[1] > 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strength": 0.5}, "strength=0.5 needs scope='words'"),
        ({"stand_ins": False}, "stand_ins=False needs scope='words'"),
        ({"scope": "sentence"}, "scope='sentence' needs a trained VAE.*scope='text'"),
        ({"scope": "words", "cache_implementation": "static"}, "cache_implementation.*use scope='text'"),
        ({"scope": "words", "strength": 0.2, "hide": "Cole"}, "hide needs scope='text'"),
        ({"inputs_embeds": torch.zeros(1, 2, 32)}, "inputs_embeds"),
        ({"token_healing": True}, "token_healing"),
        ({"strenght": 1}, "strenght"),
    ],
)
def test_what_a_scope_cannot_honour_is_refused_by_name(model, options, message):
    with pytest.raises(ValueError, match=message):
        generate(model, **options)


def test_a_default_for_topics_is_text_scopes_alone():
    model = attached()
    ids, model.generation_config.topics = encode(model, PROMPT).input_ids, "keep"
    assert (model.settings().topics, model.scoring_settings().topics) == ("keep", None)
    with pytest.raises(ValueError, match="topics='keep' needs scope='text'"):
        model(ids, topics="keep")


def test_forward_uses_word_scope_or_says_why_it_cannot(model):
    ids = encode(model, PROMPT).input_ids
    assert torch.equal(model(ids).logits, model(ids, scope="words").logits)
    with pytest.raises(ValueError, match="scope='text' cannot score"):
        model(ids, scope="text")
    with pytest.raises(ValueError, match="DiceLogitsProcessor needs scope='words'"):
        generate(model, logits_processor=[DiceLogitsProcessor(model)])
    with pytest.raises(ValueError, match="Use generate with scope='text'"):
        attached("mamba", **OTHERS["mamba"])(ids)


def test_explain_and_rewrite_show_the_stand_ins(model):
    assert model.rewrite(PROMPT) == [HIDDEN]
    explanation = model.explain(PROMPT)
    assert [(span.text, span.wording) for span in explanation.moved[:2]] == [
        ("Mrs", "Mx."),
        ("Priyanka O'Brien", "Alex Parker"),
    ]
    first = generate(model, output_logits=True, return_dict_in_generate=True).logits[0][0].softmax(-1)
    assert explanation.rose[0].debiased == pytest.approx(first[explanation.rose[0].id].item(), abs=1e-5)
