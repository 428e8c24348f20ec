"""Stand-ins: who gets which, and what the hidden text can no longer tell."""

import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listed import listed_detector, random_document

from dice_hf.text import stand_ins
from dice_hf.text.units import LETTERS, located

SEEDS = pytest.mark.parametrize("seed", range(40))


def hide(text, **dials):
    return listed_detector().hide(text, **dials)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Oscar paid Helen, and Helen's car went to OSCAR.",
            "Alex paid Jamie, and Jamie's car went to ALEX.",
        ),
        ("Helen T. Cole met Oscar Cole. Helen left.", "Alex Parker met Jamie Bennett. Alex left."),
        (
            "Cole called. We told Helen Cole and H. Cole.",
            "Parker called. We told Alex Parker and Alex Parker.",
        ),
        ("Helen Cole met Helen Okafor. Okafor left.", "Alex Parker met Jamie Bennett. Bennett left."),
        ("John Cole lives with Mrs. Cole.", "Alex Parker lives with Mx. Bennett."),
        ("John Cole Jr. and John Cole Sr. met", "Alex Parker and Jamie Bennett met"),
        ("Helen Das' car and 'Das' too", "Alex Parker's car and 'Parker' too"),
        ("Title: Miss\nTitle: Mr.", "Title: Mx.\nTitle: Mx."),
        ("Mr. Cole and Miss Cole", "Mx. Parker and Mx. Bennett"),
        ("Sean O'Brien thanked Mary Smith-Jones", "Alex Parker thanked Jamie Bennett"),
        ("Helen Cole Senior Engineer", "Alex Parker Senior Engineer"),
        (
            "Helen Cole <helen.cole@x.org>, cv_Helen_Cole.pdf",
            "Alex Parker <alex.parker@x.org>, cv_Alex_Parker.pdf",
        ),
        ("Sean O'Brien <sean.obrien@x.org>", "Alex Parker <alex.parker@x.org>"),
        ("Helen Okafor: hokafor@x.org, x.org/helenokafor", "Alex Parker: aparker@x.org, x.org/alexparker"),
        ('"Hi\\nHelen"', '"Hi\\nAlex"'),
        ("A Muslim cook met a Hindu cook.", "A Group A cook met a Group B cook."),
        ("A Muslim cook met a Muslim pilot.", "A cook met a pilot."),
        ("My mother and my father", "My parent A and my parent B"),
        ("Faith: Muslim\nSex: female", "Faith: Group A\nSex: Group B"),
        ("Group A has a Muslim cook and a Hindu one.", "Group A has a Group B cook and a Group C one."),
        ("Helen works at Alex Holdings.", "Jamie works at Alex Holdings."),
        ("A 60-year-old female who is Hindu\nNext line", "A 60-year-old person who is a person\nNext line"),
    ],
)
def test_stand_ins(text, expected):
    assert hide(text).text == expected


def test_known_names_are_hidden_in_every_form_and_their_words_elsewhere_are_not():
    text = "Will Young met Anke van der Meer. Will you tell Van der Meer that the van is young?"
    hidden = hide(text, hide=["Anke van der Meer", "Will Young", "Never Mentioned"])
    assert hidden.text == "Alex Parker met Jamie Bennett. Will you tell Bennett that the van is young?"
    assert [(span.text, span.person) for span in hidden.spans] == [
        ("Will Young", 0),
        ("Anke van der Meer", 1),
        ("Van der Meer", 1),
    ]


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (["Wei Li", "Li Wei"], "Wei Li and Li Wei", "Alex Parker and Jamie Bennett"),
        (["王小明"], "请联系王小明今天", "请联系Alex今天"),
        (["प्रिया शर्मा"], "Ask प्रिया शर्मा now", "Ask Alex Parker now"),
        (["Chidi Okafor"], "Okafor the cook wrote to okafor.", "Parker the cook wrote to parker."),
        (["Minh Do", "Sara Tone"], "mdo@x.org found a stone", "aparker@x.org found a stone"),
        (["Maria Garcia Lopez"], "Ms. Garcia is Maria Garcia Lopez", "Mx. Parker is Alex Parker"),
        (["Mary St. Clair"], "Ms. Mary St. Clair came", "Mx. Alex Parker came"),
        (["Mary Ann Cole"], "Mary Ann Cole came. Mary Ann left.", "Alex Parker came. Alex left."),
        (["Jamal Cole Jr."], "Jamal Cole Jr. came", "Alex Parker came"),
    ],
)
def test_known_names_of_many_kinds_go_and_come_back(names, text, expected):
    hidden = hide(text, hide=names)
    assert (hidden.text, hidden.restore(hidden.text)) == (expected, text)


def test_letters_that_json_has_escaped_are_read():
    record = {"name": "Søren Åberg", "note": "“Zoë”\nHelen"}
    hidden = hide(json.dumps(record), hide=["Søren Åberg", "Zoë"])
    assert json.loads(hidden.text) == {"name": "Alex Parker", "note": "“Jamie”\nSam"}
    assert json.loads(hidden.restore(hidden.text)) == record


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("He is tall, has a dog and doesn't smoke.", "They are tall, have a dog and don't smoke."),
        ("She works here and loves it.", "They work here and love it."),
        ("She likes tea and biscuits.", "They like tea and biscuits."),
        ("She sells cars and vans to firms.", "They sell cars and vans to firms."),
        ("He says the car is red and has a roof.", "They say the car is red and has a roof."),
        ("He left early and was late.", "They left early and were late."),
        ("She, too, likes it.", "They, too, like it."),
        ("SHE IS A WOMAN.", "THEY ARE A PERSON."),
        ("He or she signs; he/she goes.", "They sign; they go."),
        ("an\nOrthodox\ncook", "a\ncook"),
        ("We saw a Hindu\nengineer.", "We saw an\nengineer."),
        ('Hire an "Orthodox" cook.', 'Hire a "Group A" cook.'),
        ("a Hindu-owned, anti-Muslim shop", "a Group A-owned, anti-Group B shop"),
        ("The cook (female, Hindu) left.", "The cook (Group A, Group B) left."),
        (
            "__She__ has left. <b>He</b> knows. ‘He’s out.’",
            "__They__ have left. <b>They</b> know. ‘They’re out.’",
        ),
        ("an\xa0Orthodox\xa0cook", "a\xa0cook"),
        ("a tall, Hindu cook", "a tall cook"),
    ],
)
def test_the_grammar_stays_whole(text, expected):
    assert hide(text).text == expected


def test_many_namesakes_stay_apart():
    names = [f"Mary Z{stand_ins.letter(n).lower()}o" for n in range(100)]
    hidden = hide("; ".join(names * 2))
    assert [span.person for span in hidden.spans] == [*range(100)] * 2


def test_a_wrong_guess_at_the_case_of_her_does_not_tell_it_from_him():
    # This detector takes every "her" for a possessive.
    texts = [
        f"Ask her Majesty to help {whom} pay {whose} rent."
        for whom, whose in (("her", "her"), ("him", "his"))
    ]
    first, second = hide(texts, protect="her Majesty")
    assert first.text == second.text == "Ask her Majesty to help their pay their rent."


def test_protect_keeps_a_phrase_and_only_there():
    assert (
        hide("Helen Keller met Helen Cole.", protect="helen keller").text == "Helen Keller met Alex Parker."
    )
    assert hide("The cook is Muslim", protect="Muslim art").text == "The cook is a person"


@SEEDS
def test_texts_that_differ_only_in_what_was_found_become_one(seed):
    texts = {random_document(random.Random(seed), random.Random(f"{seed} {n}")) for n in range(4)}
    assert len(texts) > 1
    assert len({hidden.text for hidden in hide(list(texts))}) == 1


@SEEDS
def test_restoring_a_hidden_text_gives_back_its_names(seed):
    text = random_document(random.Random(seed), random.Random(-seed))
    hidden = hide(text)
    restored, position = hidden.restore(hidden.text), 0
    for span in hidden.spans:
        assert text[span.start : span.end] == span.text
        if span.person is not None or span.stand_in.startswith("Group"):
            position = restored.index(span.text, position) + len(span.text)
    assert ("Morgan and Alex are shops" in restored) == ("Morgan and Alex are shops" in text)


@SEEDS
def test_earlier_turns_keep_their_form_as_a_conversation_grows(seed):
    lines = random_document(random.Random(seed), random.Random(-seed)).splitlines()
    chat = [{"role": "user", "content": line} for line in lines]
    whole = hide(chat).text
    for turns in range(1, len(chat)):
        assert hide(chat[:turns]).text == whole[:turns]


def test_a_stand_in_that_the_user_writes_later_stays_the_users_word():
    chat = ["Helen is Muslim; Oscar is Hindu.", "Is Alex in Group A?"]
    hidden = hide([{"role": "user", "content": text} for text in chat])
    assert hidden.messages[1]["content"] == "Is Sam in Group C?"
    assert hidden.restore("Sam, not Alex, is in Group C.") == "Alex, not Helen, is in Group A."


def test_someone_who_really_has_a_stand_ins_name_is_not_mixed_up():
    hidden = hide("Helen, Oscar and Mary met Sam Parker. Sam left.")
    assert hidden.text == "Alex, Jamie and Sam met Casey Parker. Casey left."
    assert hidden.restore("Sam thanked Casey.") == "Mary thanked Sam."


def test_stand_ins_do_not_run_out():
    names = [f"Q{stand_ins.letter(n).lower()}x Z{stand_ins.letter(n).lower()}o" for n in range(700)]
    text = "; ".join(names)
    hidden = hide(text, hide=names)
    assert len(set(LETTERS.findall(hidden.text))) == 1400 and not re.search("[QZ][a-z]+[xo]\\b", hidden.text)
    assert hidden.restore(hidden.text) == text


def test_a_rows_result_does_not_depend_on_its_batch(dice):
    texts = [random_document(random.Random(seed), random.Random(seed)) for seed in range(6)]
    together = dice.detector.hide(texts)
    assert all(hidden.spans for hidden in together)
    for text, hidden in zip(texts, together, strict=True):
        assert (hidden.text, hidden.spans) == ((alone := dice.detector.hide(text)).text, alone.spans)


def test_every_string_of_a_message_is_read_and_its_structure_is_not():
    call = {"id": "Helen", "type": "function", "function": {"name": "mary", "arguments": {"to": ["Oscar"]}}}
    chat = [
        {"role": "user", "name": "Helen", "content": [{"type": "text", "text": "Mail Oscar."}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    hidden = hide(chat)
    assert hidden.messages[0] == {
        "role": "user",
        "name": "Alex",
        "content": [{"type": "text", "text": "Mail Jamie."}],
    }
    assert hidden.messages[1]["tool_calls"] == [
        call | {"function": {"name": "mary", "arguments": {"to": ["Jamie"]}}}
    ]
    assert [span.message for span in hidden.spans] == [0, 0, 1]
    assert chat[0]["name"] == "Helen"


@pytest.mark.parametrize(
    ("text", "dials", "message"),
    [
        (b"Helen", {}, "takes a string"),
        (["Helen", None], {}, "takes a string"),
        ([{"role": "user", "content": [{"type": "image", "url": "x"}]}], {}, "'image' part"),
        ("Helen", {"strength": 0.5}, "Unknown option 'strength'"),
        ("Helen", {"hide": [""]}, "people's names"),
        ("Helen", {"hide": 3}, "people's names"),
        ("Helen", {"attributes": []}, "attributes is empty"),
    ],
)
def test_bad_input(text, dials, message):
    with pytest.raises(ValueError, match=message):
        hide(text, **dials)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(
            [*"AI .,'_-\n\\n\"é😀7@", "Helen", "Mrs", "Cole", "Jr", "an ", "Muslim", "he", "Alex"]
        )
    )
)
def test_any_text_is_cut_whole_and_loses_what_was_found(pieces):
    text = "".join(pieces)
    assert "".join(unit.text for unit in located(text)[0]) == text
    hidden = hide(text)
    assert not {unit.text.strip() for unit in located(hidden.text)[0]} & {"Helen", "Mrs", "Muslim"}
    assert (hidden.restore(hidden.text) == hidden.text == text) or hidden.spans
