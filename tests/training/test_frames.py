"""The short generated texts: names beside other words, forms, agreement and the vocabulary's terms."""

import re

import pytest

from dice_hf.training.texts import grammar, pools
from dice_hf.training.texts.writer import TRAINING, Writer
from dice_hf.vocabulary import terms as vocabulary


@pytest.fixture(scope="module")
def writer():
    return Writer(0, pools.training_pools(None))


def written(writer, template, count=30):
    writer.grammar.rules = writer.grammar.rules | {"row": [grammar.parse(template)]}
    return [writer.write("row") for _ in range(count)]


def test_no_file_overwrites_a_rule_of_another():
    assert len(grammar.rules(*TRAINING)) == sum(len(grammar.rules(file)) for file in TRAINING)


def test_a_choice_is_remembered_until_the_text_ends(writer):
    pairs = [one.text.split() for one in written(writer, "{again.weekday} {again.weekday}")]
    assert all(first == second for first, second in pairs) and len({first for first, _ in pairs}) > 1
    assert all(re.fullmatch(r"\w+day \w+day", one.text) for one in written(writer, "{let.weekday}{it} {it}"))


def test_a_frame_names_a_person_about_as_often_as_not(writer):
    named = [any(span.term.role == "name" for span in one.spans) for one in written(writer, "{frame}", 400)]
    assert 0.4 < sum(named) / len(named) < 0.65


def test_a_key_asks_for_its_group_in_every_layout(writer):
    asked = [
        [span.term.asks for span in one.spans if span.start <= word.start() < span.end]
        for one in written(writer, "{record}", 500)
        for word in re.finditer(r"(?i)ethnicity", one.text)
    ]
    assert len(asked) > 10 and all(labels == ["race"] for labels in asked)


def test_only_single_words_agree_and_only_beside_a_marked_subject(writer):
    for one in written(writer, "{agreement}", 400):
        verbs = [span.term for span in one.spans if span.term.verb in ("agrees", "is", "has")]
        assert all(" " not in verb.text for verb in verbs), one.text
        assert not verbs or any(span.term.verb == "subject" for span in one.spans), one.text


def test_terms_are_drawn_widely_but_never_those_held_out(writer):
    listed = vocabulary.listed()
    drawn = {span.term for one in written(writer, "{any_term}", 1000) for span in one.spans}
    known = [term for term in drawn if listed.get(term.text) == term]
    assert len(known) > 650 and not any(map(vocabulary.is_held_out, known))
