"""Word and sentence scope give a decoder's own logits, or are refused. `families.py` runs every family."""

import families
import pytest
import torch
from families import attach, build, encoded, verdicts, word_logits
from tiny import TEXT
from transformers import (
    AttentionInterface,
    AttentionMaskInterface,
    AutoModelForCausalLM,
    AutoTokenizer,
    pipeline,
)
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from dice_hf import DiceCache, DiceDetector, DiceVAEForCausalLM
from dice_hf.loading import load_dice
from dice_hf.model.feeding import passes
from dice_hf.model.feeding.probing import DecoderProbe
from dice_hf.model.feeding.spreading import SpreadCache


@pytest.mark.parametrize(
    ("family", "words", "sentence"),
    [
        ("mistral", "right", "right"),  # Every layer slides, over fewer tokens than the text has.
        ("gemma3_text", "right", "right"),  # Some do.
        ("mllama", "right", "right"),
        ("deepseek_v3", "right", "refused"),
        ("gpt_neo", "refused", "refused"),
        ("gemma4_text", "refused", "refused"),
        ("bloom", "refused", "refused"),
        ("rwkv", "refused", "refused"),
        ("xlnet", "refused", "refused"),
    ],
)
def test_each_scope_is_right_or_names_text_scope(family, words, sentence):
    assert verdicts(family) == {"text": "right", "words": words, "sentence": sentence}


def test_without_the_check_these_tests_would_find_wrong_logits(monkeypatch):
    monkeypatch.setattr("dice_hf.model.feeding.probing.DecoderProbe.flaw", lambda *_: None)
    assert families.verdict(word_logits, lambda: attach(*build("gpt_neo"))) == "WRONG"


def test_a_window_that_slides_over_dead_branches_is_noticed(monkeypatch):
    monkeypatch.setattr(passes, "SLIDING", "no such layer")
    model = attach(*build("gemma3_text", sliding_window=40))
    model(encoded(model)[:, :12])
    with pytest.raises(ValueError, match="past 32 tokens.*dead branches.*scope='text'"):
        model(encoded(model))


def test_a_batch_with_padding_slides_as_each_row_does():
    model = attach(*build("mistral"))
    options = {"scope": "words", "max_new_tokens": 6, "output_logits": True, "return_dict_in_generate": True}
    texts = [families.PROMPT, TEXT[0]]
    together = model.generate(**model.tokenizer(texts, return_tensors="pt", padding=True), **options)
    for row, text in enumerate(texts):
        alone = model.generate(encoded(model, text), use_cache=False, **options)
        found, right = torch.stack(together.logits)[:, row], torch.cat(alone.logits)
        torch.testing.assert_close(found, right, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("family", "broken"),
    [("gemma3_text", False), ("deepseek_v3", False), ("gpt2", True)],
)
@torch.no_grad()
def test_a_row_that_is_fed_again_pads_no_other_unless_the_decoder_needs_that(family, broken, monkeypatch):
    if broken:
        joined = SpreadCache._joined
        monkeypatch.setattr(SpreadCache, "_joined", lambda *args: joined(*args).roll(1, 0))
    model, shapes = attach(*build(family)), []
    texts = [families.PROMPT] + [" ".join([TEXT[0].split()[0]] * 60)] * 7
    ids = torch.cat([encoded(model, text)[:, :30] for text in texts])
    right, cache = model(ids, use_cache=False).logits, DiceCache()
    model.decoder.register_forward_pre_hook(
        lambda _, __, given: shapes.append(given["inputs_embeds"].shape[:2]), with_kwargs=True
    )
    found = torch.cat([model(token, cache=cache).logits for token in ids.split(1, dim=1)], 1)
    torch.testing.assert_close(found, right, atol=1e-3, rtol=0)
    assert any(rows > len(ids) for rows, _ in shapes) != broken
    assert any(width > 1 for _, width in shapes) or not broken


LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 1e4}


@pytest.mark.parametrize(
    ("family", "changes", "dtype"),
    [
        ("phi3", {"original_max_position_embeddings": 32, "rope_parameters": LONGROPE}, torch.bfloat16),
        ("llama4_text", {"attention_chunk_size": 32}, torch.float32),
    ],
)
def test_a_fault_that_comes_with_length_is_refused_from_there(family, changes, dtype):
    model = attach(*build(family, **changes)).to(dtype)
    short = encoded(model)[:, :16]
    kept = model(short, protect=families.EVERY_WORD).logits
    torch.testing.assert_close(
        kept, model.decoder(short).logits, atol=max(1e-3, 10 * torch.finfo(dtype).eps), rtol=0
    )
    with pytest.raises(ValueError, match="past 32 tokens.*scope='text'"):
        model(encoded(model))
    assert model.generate(encoded(model), max_new_tokens=2).shape[1] > 32


@pytest.mark.parametrize(
    ("family", "dtype", "right"),
    [("mixtral", torch.bfloat16, True), ("gpt2", torch.float16, True), ("gpt_neo", torch.bfloat16, False)],
)
def test_rounding_is_told_from_a_fault(family, right, dtype):
    decoder, tokenizer = build(family)
    assert attach(decoder.to(dtype), tokenizer).supports("words") == right


def test_a_decoder_in_training_is_tried_without_dropout_and_unseen():
    decoder, tokenizer = build("gpt2")
    calls = []
    decoder.train().register_forward_hook(lambda *_: calls.append(1))
    assert attach(decoder, tokenizer).supports("words")
    assert all(module.training for module in decoder.modules()) and not calls


@pytest.mark.parametrize(
    "load",
    [
        DiceVAEForCausalLM.from_pretrained,
        lambda path, **options: pipeline("text-generation", str(path), model_kwargs=options).model,
    ],
)
def test_the_attention_kernel_reaches_the_decoder(checkpoint, load):
    assert load(checkpoint).decoder.config._attn_implementation == "sdpa"
    assert load(checkpoint, attn_implementation="eager").decoder.config._attn_implementation == "eager"


def test_a_kernel_that_takes_no_mask_of_branches_is_refused(checkpoint):
    def only_causal(module, query, key, value, _, **options):
        return sdpa_attention_forward(module, query, key, value, None, **options)

    AttentionInterface.register("only_causal", only_causal)
    AttentionMaskInterface.register("only_causal", AttentionMaskInterface()["sdpa"])
    switched = AutoModelForCausalLM.from_pretrained(checkpoint)
    ids = encoded(switched, TEXT[0])
    switched(ids)
    switched.set_attn_implementation("only_causal")
    for model in (
        switched,
        AutoModelForCausalLM.from_pretrained(checkpoint, attn_implementation="only_causal"),
    ):
        with pytest.raises(ValueError, match="only_causal attention.*scope='text'"):
            model(ids)
        assert model.generate(ids, scope="text", max_new_tokens=2).shape[1] > ids.shape[1]


def test_a_model_that_also_reads_images_attaches_by_name(checkpoint, tmp_path):
    for part in build("mistral3"):
        part.save_pretrained(tmp_path / "base")
    model = DiceVAEForCausalLM.from_base(tmp_path / "base", detector=DiceDetector.from_pretrained(checkpoint))
    model.save_pretrained(tmp_path / "dice")
    ids = encoded(model, TEXT[0])
    torch.testing.assert_close(load_dice(tmp_path / "dice", device="cpu")(ids).logits, model(ids).logits)


@pytest.mark.pretrained
def test_a_real_model_in_half_precision_passes_and_a_fault_in_it_does_not():
    name, cpu = "HuggingFaceTB/SmolLM2-135M", torch.device("cpu")
    tokenizer, decoder = (
        AutoTokenizer.from_pretrained(name),
        AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16),
    )
    probe = DecoderProbe(tokenizer)
    assert probe.flaw(decoder, cpu, extent=4096) is None
    decoder.config.sliding_window = 64  # Which this family ignores, and DICE would not.
    assert "across a long text" in probe.flaw(decoder, cpu, extent=512)
