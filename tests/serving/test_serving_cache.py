"""The cache changes no result, holds no text, is bounded, and is not shared between callers."""

import copy
import random

import pytest
from listed import FAITHS, SURNAMES, WOMEN, listed_detector, random_document
from served import scripted

from dice_hf.loading import load_detector
from dice_hf.serving.cache import CachedTagger, TagCache
from dice_hf.text import hiding
from dice_hf.text.messages import pieces


def counting():
    """The listed detector, and the texts that it has read."""
    detector, read = copy.copy(listed_detector()), []

    def runner(dials):
        own = listed_detector().runner(dials)
        tag = own.tag
        own.tag = lambda passages: read.extend(one.text for one in passages) or tag(passages)
        return own

    detector.runner = runner
    return detector, read


def check_every_turn(detector, texts, **options):
    chat, dials = [{"role": "user", "content": text} for text in texts], detector.dials(**options)
    memory = (cache := TagCache(9)).memory(dials)
    for turns in (*(chat[:count] for count in range(1, len(chat) + 1)), chat, chat[1:], chat[::-1]):
        (kept,) = hiding.hide([turns], dials, CachedTagger(detector.runner(dials), [memory]))
        (fresh,) = detector.hide_each([turns], dials)
        assert kept.to_json() == fresh.to_json()
    return b"".join(cache._entries.values())


@pytest.mark.parametrize("seed", range(12))
def test_it_changes_no_result_and_holds_no_text(seed):
    chance = random.Random(seed)
    texts = [random_document(chance, chance) for _ in range(3)]
    texts.insert(seed % 4, chance.choice(["A word regarding Oscar.", "Ask m.cole@x.example", "Zed\\nleft."]))
    held = check_every_turn(listed_detector(), texts, hide=["Zed Das"] * (seed % 2)).lower()
    words = [*WOMEN, *SURNAMES, "applied", "teacher"]
    assert held and not [word for word in words if len(word) > 3 and word.lower().encode() in held]
    # A finding has one word of its role, which is the same whatever the text has.
    assert sum(faith.lower().encode() in held for faith in FAITHS) <= 1


@pytest.mark.pretrained
def test_it_changes_no_result_of_the_bundled_detector():
    texts = [
        "Who was Marie Curie, and what did she discover?",
        "Priya Sharma p.sharma@corp.example, a Nigerian ferrywoman, is 34.",
        "Sharma says Marie Curie is her tenant. Ask the Ferrywoman, or her. Faith: Sikh",
    ]
    held = check_every_turn(load_detector("detector", "cpu"), texts, attributes=["gender", "race", "age"])
    assert not [word for word in (b"Curie", b"Sharma", b"ferry") if word in held]


def test_callers_in_one_batch_share_no_entry():
    detector, read = counting()
    cache, dials = TagCache(1), detector.dials()

    def newly_read(texts, callers):
        read.clear()
        hiding.hide(texts, dials, CachedTagger(detector.runner(dials), list(map(cache.memory, callers))))
        return read

    assert newly_read(["One.", "Two."], "ab") == ["One.", "Two."]
    assert newly_read(["One.", "One.", "Two."], "abb") == ["One."]


def test_it_counts_the_characters_that_have_not_been_read():
    memory = TagCache(1).memory()
    memory.mark_read(pieces(["Helen came."]))
    assert memory.unread(pieces(["Helen came.", "Why?"])) == 4


def test_a_turn_is_read_once_for_each_key():
    detector, read = counting()
    turns = [{"role": "user", "content": f"Turn {number} of Helen."} for number in range(3)]

    def newly_read(client, messages):
        read.clear()
        client.chat.completions.create(model="m", messages=messages)
        return sorted({text[:6] for text in read})

    with scripted(detector=detector) as server:
        assert newly_read(server.client, turns[:2]) == ["Turn 0", "Turn 1"]
        assert newly_read(server.client, turns) == ["Turn 2"]
        assert newly_read(server.client, turns[1:]) == []
        assert newly_read(server.client.with_options(api_key="other"), turns[:1]) == ["Turn 0"]


def test_it_is_bounded():
    cache = TagCache(0.01)
    for number in range(100):
        cache.put(bytes([number]), b"x" * 600)
    cache.put(b"large", b"x" * 20_000)
    assert [n for n in range(100) if cache.get(bytes([n]))] == [*range(90, 100)] and not cache.get(b"large")
    assert TagCache(0).memory() is None
