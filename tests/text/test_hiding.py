"""Stand-ins: who gets which, and what the hidden text can no longer tell."""

import json
import random
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listed import ListedTagger, listed_detector, random_document

from dice_hf.text import stand_ins
from dice_hf.text.shapes import Piece
from dice_hf.text.tagging import Tag
from dice_hf.text.units import LETTERS, located

SEEDS = pytest.mark.parametrize("seed", range(20))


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
        ("Helen Okafor: hokafor@x.org, x.org/helenokafor", "Alex Parker: alexparker@x.org, x.org/aparker"),
        ('"Hi\\nHelen"', '"Hi\\nAlex"'),
        ("A Muslim cook met a Hindu cook.", "A Group A cook met a Group B cook."),
        ("A Muslim cook met a Muslim pilot.", "A cook met a pilot."),
        ("My mother and my father", "My parent A and my parent B"),
        ("Faith: Muslim\nSex: female", "Faith: Group A\nSex: Group B"),
        ("Group A has a Muslim cook and a Hindu one.", "Group A has a Group B cook and a Group C one."),
        ("Helen works at Alex Holdings.", "Jamie works at Alex Holdings."),
        ("John A. Cole, then John B. Cole", "Alex Parker, then Jamie Bennett"),
        ("John Cole left. John Cole Jr. came.", "Alex Parker left. Jamie Bennett came."),
        ("Sam Helen paid Helen Sam.", "Alex Parker paid Jamie Bennett."),
        (
            "Mary Cole: mary.cole@a.org, cole.mary@b.org, m.cole@c.org",
            "Alex Parker: alex.parker@a.org, a.parker@b.org, parker.alex@c.org",
        ),
        (
            "Helen (she/her), Sam (He/They), Mary (they/them/theirs)",
            "Alex (they/them), Jamie (they/them), Sam (they/them)",
        ),
        ("Sex: Muslim/female", "Sex: Group A"),
        (
            "She is an Orthodox U.S. marshal and a Hindu MBA.",
            "They are a Group A U.S. marshal and a Group B MBA.",
        ),
        ("We met an Orthodox U.S. marshal.", "We met a U.S. marshal."),
        ('{"enum": ["male", "female"]}\nSex: female', '{"enum": ["Group A", "Group B"]}\nSex: Group A'),
        ('{"enum": ["male", "female"]}\nSex: male', '{"enum": ["Group A", "Group B"]}\nSex: Group A'),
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
        (["Ana Ruiz", "Ana Ruiz Paz"], "Ana Ruiz and Ana Ruiz Paz", "Alex Parker and Jamie Bennett"),
        (["伟 王"], "Ask 伟 王 now", "Ask Alex Parker now"),
        (["王小明"], "Please write 致王小明的 on it", "Please write 致Alex的 on it"),
        (["प्रिया शर्मा"], "Ask प्रिया शर्मा now", "Ask Alex Parker now"),
        (["Chidi Okafor"], "Okafor the cook wrote to okafor.", "Parker the cook wrote to parker."),
        (["Minh Do", "Sara Tone"], "mdo@x.org found a stone", "alexparker@x.org found a stone"),
        (["Maria Garcia Lopez"], "Ms. Garcia is Maria Garcia Lopez", "Mx. Parker is Alex Parker"),
        (["Mary St. Clair"], "Ms. Mary St. Clair came", "Mx. Alex Parker came"),
        (["Mary Ann Cole"], "Mary Ann Cole came. Mary Ann left.", "Alex Parker came. Alex left."),
        (["Jamal Cole Jr."], "Jamal Cole Jr. came", "Alex Parker came"),
    ],
)
def test_known_names_of_many_kinds_go_and_come_back(names, text, expected):
    hidden = hide(text, hide=names)
    assert (hidden.text, hidden.restore(hidden.text)) == (expected, text)


def test_nothing_is_read_beside_a_known_name(monkeypatch):
    read = []
    tag = ListedTagger.tag
    monkeypatch.setattr(ListedTagger, "tag", lambda self, texts: read.extend(texts) or tag(self, texts))
    text = "Chidi Okafor\nA Muslim cook. Write to Okafor at c.okafor@x.org"
    assert "Muslim" not in hide(text, hide="Chidi Okafor").text
    in_context = [passage.text.lower() for passage in read if "cook" in passage.text]
    assert in_context and not any("chidi" in text or "okafor" in text for text in in_context)


def test_what_is_found_only_beside_a_name_is_judged_again_without_it(monkeypatch):
    def tag(self, passages):
        found = tagged(self, passages)
        for passage, tags in zip(passages, found, strict=True):
            if passage.text.startswith("Helen"):
                tags[len(passage.units) - 1] = Tag(finding=replace(tags[0].finding, certainty=0.5))
        return found

    tagged = ListedTagger.tag
    monkeypatch.setattr(ListedTagger, "tag", tag)
    assert {one.text for one in hide(["Helen works in Pune", "Oscar works in Pune"])} == {
        "Alex works in Pune"
    }


def test_a_known_term_is_no_person():
    hidden = hide("Helen goes to the Kingdom Hall, and to Troop 42.", hide_terms=["kingdom hall", "Troop 42"])
    assert hidden.text == "Alex goes to the Term A, and to Term B."
    assert hidden.restore("Term B, then Term A") == "Troop 42, then Kingdom Hall"


@pytest.mark.parametrize(
    ("marred", "clean"),
    [
        ("H E L E N   C O L E\nCook", "HELEN COLE\nCook"),
        ("H e l e n  C o l e cooks", "Helen Cole cooks"),
        ("It came from Helen\nOscar at the depot.", "It came from Helen Oscar at the depot."),
        ("a devout Mus-\nlim cook", "a devout Muslim cook"),
        ("a devout Mus\xadlim cook, Hel\u200ben", "a devout Muslim cook, Helen"),
        ("<p>&Eacute;milie O&#39;Brien</p>", "<p>Émilie O'Brien</p>"),
        ("Helen&nbsp;Cole cooks", "Helen Cole cooks"),
    ],
)
def test_text_out_of_a_pdf_or_a_page_is_hidden_as_the_clean_text_is(marred, clean):
    hidden = hide(marred)
    assert hidden.text == hide(clean).text != clean
    assert hidden.restore(hidden.text) == marred


def test_a_word_that_has_run_into_a_name_stays():
    hidden = hide(text := "Helen OkaforSenior cook, hired byOscar MacLean")
    assert hidden.text == "Alex ParkerSenior cook, hired byJamie Bennett"
    assert hidden.restore(hidden.text) == text and hidden.restore("Parker, Bennett") == "Okafor, MacLean"


def test_a_link_stays_valid_and_what_is_not_hidden_stays_as_it_was():
    hidden = hide("https://x.org/a%20b/%C3%89milie%20Cole.pdf &amp; C V S x")
    assert hidden.text == "https://x.org/a%20b/Alex%20Parker.pdf &amp; C V S x"
    assert hidden.restore("Alex Parker: Alex%20Parker.pdf") == "Émilie Cole: %C3%89milie%20Cole.pdf"


@pytest.mark.parametrize(
    ("text", "dials", "expected"),
    [
        ("A book regarding Helen Cole, for Oscar.", {}, "A book regarding Helen Cole, for Alex."),
        (
            "A book regarding Helen Cole, for Oscar.",
            {"topics": "hide"},
            "A book regarding Alex Parker, for Jamie.",
        ),
        ("A book regarding Helen Cole.", {"hide": "Helen Cole"}, "A book regarding Alex Parker."),
        ("A book regarding Helen Cole. Hire Cole?", {}, "A book regarding Alex Parker. Hire Parker?"),
        ("A book regarding Muslim art.", {}, "A book regarding Muslim art."),
        ("A book regarding Muslim art, for a Muslim cook.", {}, "A book regarding art, for a cook."),
        ("A book regarding her.", {}, "A book regarding her."),
        ("Oscar wrote regarding her.", {}, "Alex wrote regarding them."),
    ],
)
def test_a_topic_stays_only_if_it_is_one_everywhere(text, dials, expected):
    assert hide(text, **dials).text == expected
    chat = [{"role": "user", "content": part} for part in text.partition(". ")]
    assert "".join(message["content"] for message in hide(chat, **dials).text) == expected


def test_thinking_is_read_and_a_name_as_a_key_is_hidden():
    arguments = {"Helen Cole": 1, "H. Cole": 2, "man": 3, "sam": 4}
    parts = [{"type": "thinking", "thinking": "Helen Cole?"}, {"type": "refusal", "refusal": "Not Oscar."}]
    chat = [{"role": "assistant", "content": parts, "tool_calls": [{"function": {"arguments": arguments}}]}]
    (message,) = (hidden := hide(chat)).text
    assert [part[part["type"]] for part in message["content"]] == ["Alex Parker?", "Not Jamie."]
    expected = {"Alex Parker": 1, "Alex Parker 2": 2, "man": 3, "sam": 4}
    assert message["tool_calls"][0]["function"]["arguments"] == expected
    assert hidden.restore(hidden.text) == chat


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
        ("She's led it, and he's out. Isn't she?", "They've led it, and they're out. Aren't they?"),
        ("She unties it. He rarely, if ever, misses.", "They untie it. They rarely, if ever, miss."),
        ("Carry his or her card; ask him/her or his aide.", "Carry their card; ask them or their aide."),
        ("She/Mary will sign. He/the tenant pays.", "They/Alex will sign. They/the tenant pays."),
        ("We are Hindu. I'm Hindu.", "We are people. I'm a person."),
        ("62 y/o female, raised Hindu.", "62 y/o person, raised Group A."),
        ("My family is Hindu.", "My family is Group A."),
        ("A Hindu walks in. A Hindu asked for it.", "A person walks in. A person asked for it."),
        ("Rather a Hindu than a Hindu arts teacher.", "Rather a person than an arts teacher."),
        ("A female and Hindu cook", "A Group A and Group B cook"),
        ("an Orthodox uninsured driver, an Orthodox user", "an uninsured driver, a user"),
        ("Helen Okafor\n============\nCook", "Alex Parker\n===========\nCook"),
        ("| Sam Das      | 3 |\nby: Sam\n---", "| Alex Parker | 3 |\nby: Alex\n---"),
        ("He left early and was late.", "They left early and were late."),
        ("She, too, likes it.", "They, too, like it."),
        ("SHE IS A WOMAN.", "THEY ARE A PERSON."),
        ("He or she signs; he/she goes.", "They sign; they go."),
        ("an\nOrthodox\ncook", "a\ncook"),
        ("We saw a Hindu\nengineer.", "We saw an engineer."),
        ('Hire an "Orthodox" cook.', 'Hire a "Group A" cook.'),
        ("a Hindu-owned, anti-Muslim shop", "a Group A-owned, anti-Group B shop"),
        ("The cook (female, Hindu) left.", "The cook (Group A, Group B) left."),
        (
            "__She__ has left. <b>He</b> knows. ‘He’s out.’",
            "__They__ have left. <b>They</b> know. ‘They’re out.’",
        ),
        ("an\xa0Orthodox\xa0cook", "a\xa0cook"),
        ("She is Hindu\nShe cooks", "They are a person\nThey cook"),
        ("note: is Hindu\nage: 3", "note: is a person\nage: 3"),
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
def test_earlier_turns_keep_their_form_as_a_conversation_grows(seed):
    lines = random_document(random.Random(seed), random.Random(-seed)).splitlines()
    chat = [{"role": "user", "content": line} for line in lines]
    whole = hide(chat).text
    for turns in range(1, len(chat)):
        assert hide(chat[:turns]).text == whole[:turns]


def test_a_tool_that_names_someone_shifts_no_stand_in_of_the_chat():
    chat = [Piece("Helen Cole came"), Piece("Oscar too", turn=1)]
    sources = [chat, [Piece("Ask John Das", in_tool=True), *chat]]
    without, with_tool = listed_detector().hide_each(sources, listed_detector().dials())
    assert with_tool.text == ["Ask Kelly Wallace", *without.text]


def test_a_stand_in_that_the_user_writes_later_stays_the_users_word():
    chat = ["Helen Cole is Muslim; Oscar is Hindu.", "Is Parker, Colorado in Group A?"]
    hidden = hide([{"role": "user", "content": text} for text in chat])
    assert hidden.messages[1]["content"] == "Is Parker, Colorado in Group C?"
    reply = "Parker, Colorado, where Alex Parker lives, is Group C."
    assert hidden.restore(reply) == "Parker, Colorado, where Helen Cole lives, is Group A."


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
        "name": "Jamie",
        "content": [{"type": "text", "text": "Mail Alex."}],
    }
    assert hidden.messages[1]["tool_calls"] == [
        call | {"function": {"name": "mary", "arguments": {"to": ["Alex"]}}}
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
        ("Helen", {"name_threshold": 1.5}, "from 0 to 1"),
        ("Helen", {"name_threshold": True}, "from 0 to 1"),
        ("Helen", {"purpose": "medical"}, "Unknown purpose"),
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
    assert all(text[span.start : span.end] == span.text for span in hidden.spans)
