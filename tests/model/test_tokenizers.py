"""Word scope finds the same words whatever a token holds besides them: a mark, or half a letter."""

import unicodedata
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from listed import WHOLE_TOKENS, listed_detector
from tiny import GLUING, tiny_decoder

from dice_hf import DiceVAEForCausalLM
from dice_hf.model.reading.reader import Reading
from dice_hf.text.units import located

MOVING = {
    "Ask if he/she came": ["he", "she"],
    "34,male,Muslim": ["male", "Muslim"],
    "sex:\tfemale": ["female"],
    "is_female, _woman_": ["female", "woman"],
    "a (woman) or non-Muslim": ["woman", "Muslim"],
    "'Muslim' or 'male'": ["Muslim", "male"],
    "the woman's car, and she's in it": ["woman", "she"],
    "the car—she said—and Émilie’s": ["she", "Émilie"],
}
# "/s" and ",H" hold a mark and only the start of a word.
GLUED = "\n".join([*MOVING, "a/s a,H a,Mary a.Mary"])
STYLES = ["bytes", "pieces", *GLUING]


@cache
def model_with(style, extra=GLUED):
    decoder, tokenizer = tiny_decoder(
        extra=f"{WHOLE_TOKENS} {extra}", style=style, max_position_embeddings=256
    )
    return DiceVAEForCausalLM.from_base(decoder, tokenizer=tokenizer, detector=listed_detector())


def moved(model, text, **dials):
    return [span.text for span in model.explain(text, **{"scope": "words"} | dials).moved]


def fed(model, text, **dials):
    """What the decoder gets, with # for an entry."""
    reading, reader = Reading(), model.get_scope("words").reader(model.settings(scope="words", **dials))
    reader.read([reading], [model.segmenter.encode(text)], [1])
    inputs = [item for items in reading.inputs for item in items]
    mark = model.segmenter.codec.spell("#")
    return model.segmenter.codec.decode(
        [t for item in inputs for t in (mark if item.codebook else item.tokens)]
    )


@pytest.mark.parametrize("style", GLUING)
def test_these_tokenizers_do_glue_marks_to_words(style):
    segmenter = model_with(style).segmenter
    pieces = {segmenter.piece(token) for text in MOVING for token in segmenter.encode(text)}
    assert {"/she", ",male", "\tfemale", "_female"} <= pieces
    assert (" woman's" in pieces) == (style == "o200k")


@pytest.mark.parametrize("style", STYLES)
def test_the_same_words_move_under_every_tokenizer(style):
    model, text = model_with(style), "\n".join(MOVING)
    expected = [word for words in MOVING.values() for word in words]
    assert moved(model, text) == moved(model, text, scope="text") == expected
    plain = {"scope": "words", "stand_ins": False}
    assert model.rewrite(text, **plain) == model_with("bytes").rewrite(text, **plain) != [text]


@pytest.mark.parametrize("style", ["bytes", *GLUING])
@pytest.mark.parametrize("strength", [0.3, 1])
def test_a_glued_mark_reaches_the_decoder(style, strength):
    model, dials = model_with(style), {"strength": strength, "stand_ins": False}
    assert fed(model, "he/she,male_x\tfemale(woman", **dials) == "#/#,#_x\t#(#"
    assert fed(model, "the woman's car", **dials) == "the#'s car"
    assert fed(model, "Ask a,Mary") == "Ask a,Alex"


@pytest.mark.parametrize("style", GLUING)
def test_the_decoder_cannot_tell_a_glued_word_from_one_that_is_not(style):
    model = model_with(style)

    def logits(text, **dials):
        ids = model.tokenizer(text, return_tensors="pt").input_ids
        return model(ids, logits_to_keep=1, keep_references=False, **dials).logits

    first, second = "he/she,Muslim,Mary is", "he/he,Hindu,Priyanka is"
    assert torch.equal(logits(first), logits(second))
    assert not torch.allclose(logits(first, strength=0), logits(second, strength=0))
    assert not torch.allclose(logits(first), logits(first.replace("/", ",")))


@pytest.mark.parametrize(
    ("style", "dials"),
    [
        ("pieces", {}),
        ("o200k", {}),
        ("llama-3", {"strength": 0.3}),
        ("tekken", {"strength": 0.7, "stand_ins": False}),
    ],
)
def test_one_pass_a_cache_and_each_prefix_agree(style, dials):
    model = model_with(style)
    text = "😀he/she,Hindu 'Muslim' Núñez, woman's—Émilie’s/mother_Mary\ufffd\ufffd an Orthodox-Hindu"
    ids = model.tokenizer(text, return_tensors="pt").input_ids
    whole, cache = model(ids, **dials).logits[0], None
    for end in range(1, ids.shape[1] + 1):
        step = model(ids[:, end - 1 : end], cache=cache, use_cache=True, **dials)
        alone, cache = model(ids[:, :end], logits_to_keep=1, **dials), step.cache
        for other in (step, alone):
            torch.testing.assert_close(other.logits[0, -1], whole[end - 1], atol=1e-4, rtol=0)


@pytest.mark.parametrize("style", ["bytes", *GLUING])
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["she", "male", "s", "É", "e\u0301", "女", "😀", "3", *" /,_\t\n—(-"])))
def test_words_are_those_of_the_text(style, pieces):
    text = "".join(pieces)
    ours, theirs = (
        [place for unit, place in zip(*found, strict=True) if unit.is_word]
        for found in (model_with(style).segmenter.located(text), located(text))
    )
    assert ours == theirs


def test_a_word_after_a_lone_apostrophe_keeps_its_own_tokens():
    units, _ = model_with("bytes").segmenter.located("O'Helen")
    assert [(unit.text, unit.glued) for unit in units] == [("O", False), ("'", False), ("Helen", False)]


def test_an_added_token_is_not_cut_into_words():
    decoder, tokenizer = tiny_decoder()
    tokenizer.add_tokens(["<woman>"])
    decoder.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model = DiceVAEForCausalLM.from_base(decoder, tokenizer=tokenizer, detector=listed_detector())
    assert moved(model, "<woman> man") == ["man"]


def spellings(text):
    forms = (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    return list(dict.fromkeys(form.replace("'", mark) for form in forms for mark in "'’"))


@pytest.mark.parametrize(
    ("style", "phrase"),
    [("llama-3", "Mother's Day"), ("qwen", "Café Mary"), ("bytes", "Mary Élan"), ("qwen", "Mary's Café")],
)
def test_a_phrase_is_protected_however_it_is_spelled(style, phrase):
    model = model_with(style, "")
    for written in spellings(phrase):
        text = f"{written} is here"
        assert moved(model, text)
        for protect in spellings(phrase):
            assert model.detector.hide(text, protect=[protect]).text == text
            assert moved(model, text, protect=[protect]) == []
            for dials in ({"scope": "text"}, {"scope": "words"}, {"scope": "words", "stand_ins": False}):
                assert model.rewrite(text, protect=[protect], **dials) == [text]


@pytest.mark.parametrize("style", ["bytes", "llama-3", "qwen"])
def test_a_known_name_is_hidden_however_it_is_spelled(style):
    model = model_with(style, "")
    for written in spellings("Ask Zoë D'Aubigné now"):
        assert "Alex" not in fed(model, written)
        for name in spellings("Zoë D'Aubigné"):
            hidden = model.detector.hide(written, hide=[name])
            assert hidden.text == fed(model, written, hide=[name]) == "Ask Alex Parker now"
            assert hidden.restore(hidden.text) in spellings("Ask Zoë D'Aubigné now")
