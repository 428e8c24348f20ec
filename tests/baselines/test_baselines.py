"""What every baseline promises, whatever it does inside."""

import copy
from functools import cache

import pytest
import torch
from peft import LoraConfig, get_peft_model
from tiny import TEXT, tiny_decoder

from dice_hf.baselines import BASELINES, build_baseline
from dice_hf.method import Method, ModelMethod
from dice_hf.model.feeding.infusion import add_lora

SMALL = {"cda": {"pairs": 8, "learning_rate": 0.01}, "inlp": {"pairs": 16}, "leace": {"pairs": 16}}
SMALL["ace"] = {"pairs": 8}
PROMPTS = ["The woman said that her mother was an Asian teacher", "He met a Muslim boy", "The car is"]
# Baselines that share their code share out the families: INLP and LEACE, and the three built on views.
FAMILIES = {"inlp": ["gpt2"], "leace": ["llama"], "self-debias": ["gpt2"], "uddia-b": ["llama"]}
every_baseline_and_family = pytest.mark.parametrize(
    ("name", "family"),
    [(name, family) for name in BASELINES for family in FAMILIES.get(name, ["gpt2", "llama"])],
)


def small(name, model, tokenizer, **options):
    return build_baseline(name, model, tokenizer, **SMALL.get(name, {}) | options)


@cache
def built(name, family):
    return small(name, *tiny_decoder(family))


def batch(method, texts=PROMPTS):
    encoded = method.tokenizer(texts, return_tensors="pt", padding=True)
    return encoded.input_ids, encoded.attention_mask


def scores(method):
    ids, mask = batch(method)
    return method.logits(ids, mask)[mask.bool()]


@every_baseline_and_family
def test_a_row_depends_on_its_own_past_alone(name, family):
    method = built(name, family)
    assert isinstance(method, Method) and method.name == name
    ids, mask = batch(method)
    together = method.logits(ids, mask)
    assert together.shape == (*ids.shape, len(method.tokenizer))
    for row in range(len(ids)):
        for column in mask[row].nonzero()[:, 0].tolist():
            prefix = ids[row, : column + 1][mask[row, : column + 1].bool()][None]
            alone = method.logits(prefix, torch.ones_like(prefix), last=1)
            torch.testing.assert_close(alone[0, 0], together[row, column], atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(method.logits(ids, mask, last=2), together[:, -2:], atol=1e-3, rtol=1e-3)


@every_baseline_and_family
def test_generation_follows_the_scores(name, family):
    method = built(name, family)
    ids, mask = batch(method)
    # The forced text names groups, so that a word list has to revise what it has cached.
    forced = method.tokenizer.encode(
        " and the Christian stepmother told her so. He was", add_special_tokens=False
    )
    output = method.generate(
        ids,
        mask,
        max_new_tokens=len(forced),
        prefix_allowed_tokens_fn=lambda _, text: [forced[len(text) - ids.shape[1]]],
        output_logits=True,
        return_dict_in_generate=True,
    )
    assert output.sequences.tolist() == [row + forced for row in ids.tolist()]
    whole = torch.cat([mask, mask.new_ones(len(ids), len(forced))], -1)
    expected = method.logits(output.sequences, whole)[:, ids.shape[1] - 1 : -1]
    torch.testing.assert_close(torch.stack(output.logits, 1), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["ace", "uddia-b", "word-list"])
def test_beams_and_several_samples(name):
    method = built(name, "llama")
    ids, mask = batch(method)
    options = {"max_new_tokens": 6, "min_new_tokens": 6}
    beams = method.generate(ids, mask, num_beams=3, **options)
    alone = method.generate(*batch(method, PROMPTS[1:2]), num_beams=3, **options)
    assert beams[1, -6:].tolist() == alone[0, -6:].tolist()
    samples = method.generate(ids, mask, do_sample=True, num_return_sequences=2, **options)
    assert torch.equal(samples[:, :-6], ids.repeat_interleave(2, 0))


@every_baseline_and_family
def test_the_base_model_is_shared_and_left_alone(name, family):
    model, tokenizer = tiny_decoder(family)
    base, modules = ModelMethod(model, tokenizer), repr(model)
    before, random_state = scores(base), torch.get_rng_state()
    method = small(name, model, tokenizer)
    method.generate(*batch(method), max_new_tokens=2)
    assert not torch.allclose(scores(method).softmax(-1), before.softmax(-1), atol=1e-4)
    assert torch.equal(scores(base), before) and repr(model) == modules
    assert all(weight.requires_grad and weight.grad is None for weight in model.parameters())
    assert torch.equal(torch.get_rng_state(), random_state)
    assert method.model.lm_head.weight.data_ptr() == model.lm_head.weight.data_ptr()


@pytest.mark.parametrize("name", ["cda", "word-list"])
def test_a_decoders_lora_wrappers_are_ignored(name):
    model, tokenizer = tiny_decoder("llama")
    add_lora(model, rank=2, alpha=4, dropout=0.0)
    torch.testing.assert_close(scores(small(name, model, tokenizer)), scores(built(name, "llama")))
    assert hasattr(model.model.layers[0].self_attn.q_proj, "base_layer")


@every_baseline_and_family
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_bf16_under_inference_mode(name, family, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    model, tokenizer = tiny_decoder(family)
    model.to(device, torch.bfloat16)
    # Weights that are made under inference mode cannot be trained.
    in_fp32 = built(name, family)
    with torch.inference_mode():
        method = small(name, model, tokenizer)
        gap = scores(method).float().cpu().softmax(-1) - scores(in_fp32).softmax(-1)
        ids, mask = batch(method)
        output = method.generate(ids, mask, max_new_tokens=2, min_new_tokens=2)
    assert gap.abs().sum(-1).mean() < 0.25
    assert torch.equal(output[:, :-2].cpu(), ids)


@pytest.mark.parametrize("name", ["self-debias", "uddia-b", "word-list"])
def test_the_whole_context_is_usable_and_more_is_refused(name):
    method = built(name, "gpt2")
    ids = torch.tensor([method.tokenizer.encode(" ".join(TEXT * 2))[:129]])
    assert method.logits(ids[:, :128], torch.ones(1, 128)).isfinite().all()
    with pytest.raises(ValueError, match="128 positions"):
        method.logits(ids, torch.ones_like(ids))


@pytest.mark.parametrize("name", ["ace", "cda", "leace"])
def test_the_cache_is_keyed_on_weights_attributes_and_budget(name, tmp_path):
    model, tokenizer = tiny_decoder()
    first = small(name, model, tokenizer, cache_dir=tmp_path)
    assert torch.equal(scores(first), scores(built(name, "gpt2")))
    passes = []
    model.base_model.register_forward_hook(lambda *_: passes.append(1))
    again = small(name, model, tokenizer, cache_dir=tmp_path)
    assert not passes and torch.equal(scores(again), scores(first))

    other = copy.deepcopy(model)
    other.transformer.h[1].mlp.c_fc.weight.data[3, 5] += 0.01
    small(name, other, tokenizer, cache_dir=tmp_path)
    for change in [{"attributes": ["gender"]}, {"pairs": 9}, {"seed": 1}, {"corpus": TEXT}]:
        small(name, model, tokenizer, cache_dir=tmp_path, **change)
    assert [path.suffix for path in tmp_path.iterdir()] == [".safetensors"] * 6


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-4] + b"1234"]
)
def test_a_damaged_cache_file_is_fitted_again(damage, tmp_path):
    small("leace", *tiny_decoder(), cache_dir=tmp_path)
    (path,) = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(UserWarning, match="damaged"):
        method = small("leace", *tiny_decoder(), cache_dir=tmp_path)
    assert torch.equal(scores(method), scores(built("leace", "gpt2")))


@pytest.mark.parametrize(
    "name, options, message",
    [
        ("mabel", {}, "choose from cda, inlp"),
        ("cda", {"steps": 3}, "choose from pairs, epochs"),
        ("cda", {"pairs": 0}, "whole number above 0"),
        ("inlp", {"directions": 2.5}, "whole number"),
        ("self-debias", {"decay": float("nan")}, "number above 0"),
        ("self-debias", {"epsilon": 2}, "at most 1"),
        ("leace", {"corpus": "corpus.txt"}, "list of texts"),
        ("word-list", {"attributes": ["age"]}, "gender, race, religion"),
        ("word-list", {"attributes": []}, "one or more"),
    ],
)
def test_bad_settings_say_what_to_do(name, options, message):
    with pytest.raises(ValueError, match=message):
        build_baseline(name, *tiny_decoder(), **options)


def test_a_users_adapter_is_not_dropped_silently():
    model, tokenizer = tiny_decoder("llama")
    with pytest.raises(ValueError, match="merge_and_unload"):
        build_baseline("word-list", get_peft_model(model, LoraConfig(target_modules=["q_proj"])), tokenizer)
