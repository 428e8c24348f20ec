"""Input past a stated limit is refused before anything reads it."""

import pytest
import torch
from listed import listed_detector
from transformers import DynamicCache

from dice_hf.detector.runner import FlowRunner
from dice_hf.text import hiding, limits
from dice_hf.text.limits import MAX_CHARACTERS

TOO_LONG = "a" * (MAX_CHARACTERS + 1)
CHARACTERS = r"2,000,001 characters, and the limit is 2,000,000\. Split it"
TOKENS = r"reaches 129 tokens, and the decoder's limit is 128\. Shorten"
SCOPES = [{"scope": "text"}, {"scope": "words"}, {"scope": "sentence"}, {"strength": 0}]


def never(*_, **__):
    pytest.fail("work began")


@pytest.fixture
def idle(dice, monkeypatch):
    """A model that fails the test if it reads anything."""
    monkeypatch.setattr(hiding, "cleaned", never)
    monkeypatch.setattr(FlowRunner, "words", never)
    dice.decoder.register_forward_pre_hook(never)
    return dice


@pytest.mark.parametrize("dials", [*SCOPES, {"scope": "words", "stand_ins": False}])
def test_too_many_characters(idle, dials):
    with pytest.raises(ValueError, match=CHARACTERS):
        idle.rewrite(["She came.", TOO_LONG], **dials)
    with pytest.raises(ValueError, match=CHARACTERS):
        idle.explain(TOO_LONG, **dials)


def test_a_chat_counts_as_one_text(idle):
    chat = [{"role": "user", "content": part} for part in (TOO_LONG[:9], TOO_LONG[9:])]
    for source in (TOO_LONG, chat, ["She came.", chat]):
        with pytest.raises(ValueError, match=CHARACTERS):
            idle.detector.hide(source)


def test_a_reply_has_the_same_limit():
    hidden = listed_detector().hide("Helen came.")
    for call in (hidden.restore, hidden.restorer().feed, hidden.restorer):
        with pytest.raises(ValueError, match=CHARACTERS):
            call(TOO_LONG)


def test_the_limit_is_each_texts_and_not_the_batchs(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CHARACTERS", len("Sam saw her."))
    hidden = listed_detector().hide(["Sam saw her."] * 3)
    assert [one.text for one in hidden] == ["Alex saw them."] * 3


def test_explain_does_not_tokenize_all_of_a_long_text(idle, monkeypatch):
    sizes, call = [], type(idle.tokenizer).__call__
    monkeypatch.setattr(
        type(idle.tokenizer),
        "__call__",
        lambda own, text, **more: sizes.append(len(text)) or call(own, text, **more),
    )
    with pytest.raises(ValueError, match="limit is 128"):
        idle.explain("man " * 400_000)
    assert sum(sizes) < 10_000


@pytest.mark.parametrize("dials", SCOPES)
def test_too_many_tokens(idle, dials):
    ids = torch.full((1, 129), 7)
    with pytest.raises(ValueError, match=TOKENS):
        idle.generate(ids, max_new_tokens=1, **dials)
    if dials != {"scope": "text"}:
        with pytest.raises(ValueError, match=TOKENS):
            idle(ids, **dials)


def test_at_strength_zero_it_is_positions_that_count(dice):
    ids, cache = torch.full((1, 129), 7), DynamicCache()
    dice(ids[:, :128], cache=cache, strength=0)
    for inputs in ({"input_ids": ids[:, :1], "cache": cache}, {"inputs_embeds": torch.zeros(1, 129, 32)}):
        with pytest.raises(ValueError, match=TOKENS):
            dice(**inputs, strength=0)
    assert dice(ids, position_ids=torch.arange(129)[None] % 100, strength=0).logits.shape[1] == 129
