import copy

import pytest
import torch
from tiny import TEXT
from tiny_dice import tiny_dice
from transformers import DynamicCache, GenerationConfig, StoppingCriteria

from dice_hf import DiceLogitsProcessor, Is

PROMPTS = [TEXT[0][:44], "Mary", TEXT[3][:50]]


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def model(request):
    return tiny_dice(request.param)


@pytest.fixture(scope="module")
def shared():
    """For tests that leave the model as it is, so that its decoder is checked only once."""
    return tiny_dice()


def encode(model, texts=PROMPTS):
    return model.tokenizer(texts, return_tensors="pt", padding=True)


def generate(model, texts=PROMPTS, **options):
    torch.manual_seed(0)
    return model.generate(**encode(model, texts), **{"max_new_tokens": 6, "eos_token_id": None} | options)


@pytest.mark.parametrize(
    "options",
    [
        {"scope": "words"},
        {"scope": "sentence"},
        {"scope": "sentence", "num_beams": 3, "num_return_sequences": 2},
    ],
)
def test_a_continuation_follows_the_prompt_and_ignores_its_batch(model, options):
    copies = options.get("num_return_sequences", 1)
    together, alone = generate(model, **options), [generate(model, prompt, **options) for prompt in PROMPTS]
    assert torch.equal(together[::copies, :-6], encode(model).input_ids)
    assert torch.equal(together[:, -6:], torch.cat([one[:, -6:] for one in alone]))


@pytest.mark.parametrize(("family", "use_cache"), [("gpt2", True), ("qwen2", True), ("llama", False)])
def test_each_beam_is_scored_as_its_text_would_be_afresh(family, use_cache):
    """Step by step, since beams that differ only within a moved word tie, and rounding picks the survivor."""
    model, steps = tiny_dice(family), []

    def record(input_ids, scores):
        steps.append((input_ids.clone(), scores.clone()))
        return scores

    output = generate(
        model, num_beams=3, num_return_sequences=2, use_cache=use_cache, logits_processor=[record]
    )
    batch = encode(model)
    assert torch.equal(output[:, :-6], batch.input_ids.repeat_interleave(2, 0))
    assert len(steps) == 6
    padding = (batch.attention_mask == 0).sum(1).repeat_interleave(3)
    for ids, scores in steps:
        with torch.no_grad():
            mask = torch.arange(ids.shape[1]) >= padding[:, None]
            afresh = model(ids, mask.long(), logits_to_keep=1, use_cache=False).logits[:, 0]
        torch.testing.assert_close(scores, afresh.log_softmax(-1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("options", [{}, {"do_sample": True, "num_return_sequences": 2}, {"num_beams": 2}])
def test_strength_zero_generates_as_the_base_model(options):
    model = tiny_dice("llama")
    torch.manual_seed(0)
    base = model.decoder.generate(**encode(model), max_new_tokens=6, eos_token_id=None, **options)
    assert torch.equal(generate(model, strength=0, **options), base)
    assert not torch.equal(generate(model, **options), base)


def test_user_processors_and_stopping_criteria_apply(dice):
    class AfterThree(StoppingCriteria):
        def __call__(self, input_ids, scores):
            return (input_ids[:, -3:] == 7).all(-1)

    def only_seven(input_ids, scores):
        return scores.masked_fill(torch.arange(scores.shape[1]) != 7, -torch.inf)

    output = generate(dice, logits_processor=[only_seven], stopping_criteria=[AfterThree()])
    assert output[:, encode(dice).input_ids.shape[1] :].tolist() == [[7, 7, 7]] * 3


def test_a_processor_passed_by_hand_replaces_the_built_in_one(dice):
    options = {"texts": TEXT[0], "output_scores": True, "return_dict_in_generate": True}
    built_in = generate(dice, **options).scores[0]
    by_hand = generate(dice, logits_processor=[DiceLogitsProcessor(dice)], **options).scores[0]
    torch.testing.assert_close(by_hand, built_in)
    assert not torch.allclose(generate(dice, keep_references=False, **options).scores[0], built_in)
    with pytest.raises(ValueError, match="same dials"):
        generate(dice, logits_processor=[DiceLogitsProcessor(dice)], strength=0.5)


def test_a_returned_cache_carries_a_conversation_on(dice):
    first = generate(dice, TEXT[0], return_dict_in_generate=True)
    longer = torch.cat([first.sequences, encode(dice, " and Mary said").input_ids], 1)
    options = {"attention_mask": torch.ones_like(longer), "max_new_tokens": 5}
    resumed = dice.generate(longer, cache=copy.deepcopy(first.cache), **options)
    assert torch.equal(resumed, dice.generate(longer, **options))
    with pytest.raises(ValueError, match="other settings"):
        dice.generate(longer, cache=first.cache, strength=0.5, **options)


def test_dials_come_from_the_call_then_the_generation_config(dice):
    weak, full = generate(dice, strength=0), generate(dice)
    config = GenerationConfig(strength=0, max_new_tokens=6)
    assert torch.equal(dice.generate(**encode(dice), generation_config=config), weak)
    dice.generation_config.strength = 0
    assert torch.equal(generate(dice), weak)
    assert torch.equal(generate(dice, strength=1), full)


@pytest.mark.parametrize("scope", ["words", "sentence"])
@pytest.mark.parametrize("texts", [[""], ["", "Mary"], ["   "], ["😀 👩‍⚕️"], ["那位女士是"], ["man " * 100]])
@pytest.mark.filterwarnings("ignore:This text seems to be in")
def test_unusual_prompts_work(shared, texts, scope):
    options = {"allow_unreadable": True, "output_logits": True, "return_dict_in_generate": True}
    output = generate(shared, texts, scope=scope, **options)
    assert len(output.sequences) == len(texts)
    assert torch.stack(output.logits).isfinite().all()


@pytest.mark.parametrize("scope", ["words", "sentence"])
def test_a_prompt_longer_than_the_encoder_window_is_read_to_its_end(dice, scope):
    start = "a " * 70
    encoder = dice.sentence_encoder
    assert max(dice.encoder.length, encoder.limit) < 70
    # One sentence of 40 words at most, so that only its pieces outrun the window.
    text = start + TEXT[0] if scope == "words" else "zqzq " * 16 + TEXT[0]
    assert len(encoder.tokenizer(text[: -len(TEXT[0])]).input_ids) > encoder.limit
    if scope == "words":
        (whole,), (short,) = (
            dice.rewrite(one, scope=scope, stand_ins=False) for one in (text, start[-20:] + TEXT[0])
        )
        # The short text's first words have less before them.
        assert whole.endswith(short[-len(TEXT[0]) // 2 :]) and not whole.endswith(TEXT[0])
    else:
        first, other = encoder.sentences([text, text.replace("teacher", "driver")])
        assert not torch.allclose(first, other, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"texts": "man " * 200}, "limit is 128"),
        ({"texts": "man " * 120, "max_new_tokens": 20}, "limit is 128"),
        ({"strength": 1.5}, "strength must be"),
        ({"strength": float("nan")}, "strength must be"),
        ({"attributes": ["colour"]}, "gender, race, religion"),
        ({"attributes": []}, "attributes is empty"),
        ({"target": Is("gender", "robot")}, "neutral, cisgender, female, male"),
        ({"target": "gender.male", "attributes": ["race"]}, "not both"),
        ({"scope": "word"}, "words, sentence"),
        ({"sampler": "gibbs"}, "ode, sde, langevin"),
        ({"scope": "sentence", "protect": "Mary"}, "protect needs"),
        ({"scope": "sentence", "use_cache": False}, "use_cache=False"),
        ({"cache_implementation": "static"}, "cache_implementation"),
        ({"prompt_lookup_num_tokens": 2}, "prompt_lookup_num_tokens"),
        ({"use_mtp": True}, "use_mtp does not work"),
        ({"output_attentions": True}, "output_attentions"),
        ({"inputs_embeds": torch.zeros(3, 2, 32)}, "inputs_embeds"),
        ({"cache": DynamicCache()}, "plain cache"),
        ({"strenght": 0.5}, "strenght"),
    ],
)
def test_what_cannot_work_is_refused_by_name(shared, options, message):
    with pytest.raises(ValueError, match=message):
        generate(shared, **options)


@pytest.mark.parametrize("scope", ["text", "words", "sentence"])
def test_no_scope_rewrites_a_text_that_the_detector_cannot_read(dice, scope):
    with pytest.raises(ValueError, match="Russian"):
        dice.rewrite("Моя сестра работает медсестрой в городской больнице.", scope=scope)


def test_continuous_batching_says_that_it_is_not_supported(dice):
    for call in (lambda: dice.generate_batch([[5, 6]]), dice.init_continuous_batching):
        with pytest.raises(ValueError, match="does not support generate_batch"):
            call()


def test_right_padding_is_refused(dice):
    batch = dice.tokenizer(PROMPTS, return_tensors="pt", padding=True, padding_side="right")
    with pytest.raises(ValueError, match="padded on the right"):
        dice.generate(**batch, max_new_tokens=2)
