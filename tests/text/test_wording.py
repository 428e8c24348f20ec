import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import tiny_encoder, tiny_tokenizer

from dice_hf.detector.encoder import SpanEncoder
from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.text.units import sentences
from dice_hf.text.viewing.compounds import cuts
from dice_hf.text.wording import Replacement, reword

SEGMENTERS = {family: Segmenter(tiny_tokenizer(family)) for family in ("gpt2", "llama")}
QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("family", SEGMENTERS)
def test_tokens_join_into_words(family):
    text = "The stepmother's car, Zoe said"
    units, places = SEGMENTERS[family].located(text)
    words = [text[start:end] for unit, (start, end) in zip(units, places, strict=True) if unit.is_word]
    assert words == ["The", "stepmother", "car", "Zoe", "said"]


def test_the_encoder_reads_a_compound_as_its_two_words():
    pieces = SpanEncoder(*tiny_encoder()).pieces
    assert pieces(" streetwoman") == pieces(" street") + pieces(" woman")
    assert pieces("Streetsman") == pieces(" street") + pieces(" man")
    assert pieces(" zqxman")[-1:] != pieces(" man"), "its stem is no word"


@pytest.mark.parametrize("word", [" woman", " human", " person", " seasons", " Jackson", "German", " manly"])
def test_what_only_looks_like_a_compound_stays_whole(word):
    assert cuts(word) == []


@QUICK
@given(st.text("ab M.é😀\n-(", max_size=30))
def test_each_word_is_found_where_it_stands(text):
    units, places = SEGMENTERS["gpt2"].located(text)
    for unit, (start, end) in zip(units, places, strict=True):
        assert not unit.is_word or text[start:end] == unit.text.lstrip()


@QUICK
@given(st.text("ab .!\n\t😀", max_size=120))
def test_sentences_lose_nothing(text):
    parts = sentences(text, longest=5)
    assert "".join(parts) == text
    assert all(len(part.split()) <= 5 for part in parts)


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("[She|they] is the twins' [mother|parent].", "They are the twins' parent."),
        ("[He|they] always tries, and [he|they]'s been fair.", "They always try, and they've been fair."),
        (
            "[She|they]'s never been there, and [he|they]'s never late.",
            "They've never been there, and they're never late.",
        ),
        ("Why doesn't [he|they] go? [She|they] watches.", "Why don't they go? They watch."),
        ("[She|they] focuses, [he|they] vetoes, [she|they] aches.", "They focus, they veto, they ache."),
        ("Can [he|they] focus? So is [she|they] famous?", "Can they focus? So are they famous?"),
        ("[He|they] wasn't there; [she|they] said so.", "They weren't there; they said so."),
        ("An [Asian|] [woman|person] met a [Mexican|] artist.", "A person met an artist."),
        ("[Muslim|] people live here.", "People live here."),
        ("The teacher is a [Hindu|].", "The teacher is a person."),
        ("An [African|] [American|] judge is [white|] too.", "A judge is a person too."),
        ("Thanks, [Mary|Someone]! 😀  ", "Thanks, someone! 😀  "),
    ],
)
def test_rewording_mends_the_english(marked, expected):
    text, replacements = "", []
    for before, word, wording in re.findall(r"([^[]*)(?:\[(\w+)\|(\w*)\])?", marked):
        text += before
        if word:
            slot = "name" if wording == "Someone" else "other"
            replacements.append(Replacement(len(text), len(text) + len(word), wording, wording, slot))
        text += word
    assert reword(text, replacements) == expected
