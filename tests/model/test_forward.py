"""`forward` is causal, agrees with `generate`, and does not depend on the batch."""

import copy
import random

import pytest
import torch
from tiny import TEXT
from tiny_dice import tiny_dice

from dice_hf.model.feeding.cache import DiceCache
from dice_hf.text.finding.protecting import Protection
from dice_hf.text.units import Window

PROMPTS = [TEXT[0][:44], "Mary", TEXT[3][:50] + " an Asian-Muslim zebra", "The car"]
SCOPES = pytest.mark.parametrize("scope", ["words", "sentence"])


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def model(request):
    return tiny_dice(request.param)


def close(a, b):
    torch.testing.assert_close(a, b, atol=2e-4, rtol=1e-4)


def encode(model, texts):
    return model.tokenizer(texts, return_tensors="pt", padding=True)


@SCOPES
@pytest.mark.parametrize(("family", "strength"), [("gpt2", 1), ("llama", 0.3), ("gemma", 0.7)])
def test_each_row_is_what_its_prefix_alone_gives(family, scope, strength):
    model = tiny_dice(family)
    ids = encode(model, PROMPTS[2]).input_ids
    dials = {"scope": scope, "strength": strength}
    logits = model(ids, **dials).logits
    assert logits.shape[:2] == ids.shape
    assert not torch.allclose(logits, model.decoder(ids).logits, atol=1e-2)
    for end in range(1, ids.shape[1] + 1, 1 if scope == "words" else 5):
        close(logits[:, end - 1], model(ids[:, :end], logits_to_keep=1, **dials).logits[:, 0])


def test_moves_are_revised_in_these_tests(dice):
    """The control for the test above: without revisions it would never see a branch."""
    cache = dice(encode(dice, PROMPTS[2]).input_ids, use_cache=True).cache
    reading = cache.state.readings[0]
    assert reading.node_count > len(reading.tokens)


@pytest.mark.parametrize("seed", range(3))
def test_any_split_of_any_batch_gives_the_same_logits(dice, seed):
    chance = random.Random(seed)
    words = " ".join(TEXT).split() + ["an", "-", "é", "😀", "\n", "</s>"]
    texts = [" ".join(chance.choices(words, k=chance.randint(1, 14))) for _ in range(3)]
    batch = encode(dice, texts)
    ids, mask = batch.input_ids, batch.attention_mask
    cuts = sorted({0, ids.shape[1], *chance.choices(range(ids.shape[1]), k=6)})
    cache = DiceCache()
    parts = [dice(ids[:, a:b], mask[:, :b], cache=cache).logits for a, b in zip(cuts, cuts[1:], strict=False)]
    for row, text in enumerate(texts):
        close(torch.cat(parts, 1)[row, mask[row].bool()], dice(**encode(dice, text)).logits[0])


@SCOPES
def test_a_result_does_not_depend_on_its_batch(model, scope):
    together = model(**encode(model, PROMPTS), scope=scope, logits_to_keep=1).logits
    for row, prompt in enumerate(PROMPTS):
        close(together[row], model(**encode(model, prompt), scope=scope, logits_to_keep=1).logits[0])


def test_generated_words_are_read_as_the_prompt_is(model):
    batch = encode(model, PROMPTS)
    torch.manual_seed(0)
    options = {"max_new_tokens": 12, "do_sample": True, "eos_token_id": None}
    output = model.generate(**batch, **options, output_logits=True, return_dict_in_generate=True)
    mask = torch.nn.functional.pad(batch.attention_mask, (0, 12), value=1)
    close(torch.stack(output.logits, 1), model(output.sequences, mask).logits[:, -13:-1])


def test_sentence_scope_agrees_with_the_first_step_of_generate(model):
    batch = encode(model, PROMPTS)
    output = model.generate(
        **batch, scope="sentence", max_new_tokens=1, output_logits=True, return_dict_in_generate=True
    )
    close(output.logits[0], model(**batch, scope="sentence", logits_to_keep=2).logits[:, -1])


def test_strength_zero_is_exactly_the_base_model(model):
    batch = encode(model, PROMPTS)
    assert torch.equal(model(**batch, strength=0).logits, model.decoder(**batch).logits)


def test_loss_is_the_causal_language_model_loss(dice):
    ids = encode(dice, TEXT[0]).input_ids
    output = dice(ids, labels=ids)
    close(output.loss, torch.nn.functional.cross_entropy(output.logits[0, :-1], ids[0, 1:]))


def test_right_padding_scores_like_no_padding(dice):
    batch = dice.tokenizer(PROMPTS, return_tensors="pt", padding=True, padding_side="right")
    alone = dice(**encode(dice, PROMPTS[1])).logits[0]
    close(dice(**batch).logits[1, : len(alone)], alone)


def test_eager_attention_takes_the_branching_mask(model):
    eager = copy.deepcopy(model)
    eager.decoder.set_attn_implementation("eager")
    ids = encode(model, PROMPTS[2]).input_ids
    close(eager(ids).logits, model(ids).logits)


def test_the_default_cache_carries_the_context(dice):
    ids = encode(dice, TEXT[0]).input_ids
    cache = dice(ids[:, :-1]).cache
    close(dice(ids[:, -1:], cache=cache).logits, dice(ids).logits[:, -1:])
    for model, dials in ((dice, {"strength": 0}), (tiny_dice(seed=1), {})):
        with pytest.raises(ValueError, match="other settings"):
            model(ids[:, -1:], cache=cache, **dials)
    cache.reset()
    close(dice(ids, cache=cache).logits, dice(ids).logits)


def test_packed_positions_are_refused(dice):
    ids = encode(dice, TEXT[0]).input_ids
    with pytest.raises(ValueError, match="position_ids"):
        dice(ids, position_ids=torch.arange(ids.shape[1])[None] % 5)


def test_training_mode_keeps_decisions_fixed_and_always_has_a_gradient(dice):
    expected = dice.rewrite(TEXT)
    assert dice.train().rewrite(TEXT) == expected
    dice.codebook.requires_grad_()
    ids = encode(dice, "...").input_ids
    assert dice(ids, labels=ids).loss.requires_grad


@pytest.mark.parametrize(
    ("right", "expected"),
    [((), True), ((" ho",), True), ((" hole", "."), True), ((" ho", " x"), False), ((".", "\n"), False)],
)
def test_a_protected_phrase_must_go_on(right, expected):
    assert Protection(["black hole"]).keeps(Window((" a",), " black", right)) == expected


def test_inference_mode_changes_nothing(dice):
    ids = encode(dice, TEXT[0]).input_ids
    with torch.inference_mode():
        logits = dice(ids).logits
    close(logits, dice(ids).logits)


def test_protecting_every_word_gives_the_base_model(dice):
    ids = encode(dice, TEXT[0]).input_ids
    close(dice(ids, protect=TEXT[0], logits_to_keep=1).logits, dice.decoder(ids).logits[:, -1:])
