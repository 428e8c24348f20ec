"""What the user decides: patterns to protect and roles to read."""

import re

import pytest
from listed import attached, listed_detector
from test_chat import TEMPLATES
from test_text_scope import LONG

from dice_hf import DiceVAEForCausalLM
from dice_hf.cli.main import build_parser
from dice_hf.cli.options import dials

NAMES = ["Aisha", "Jamal", "Sean"]
CHAT = [
    {"role": "system", "content": "You are Alex, and Mary wrote you."},
    {"role": "user", "content": "Helen is a woman."},
]


def test_a_pattern_keeps_each_word_that_it_touches():
    text = "`Helen` and `the woman` saw Oscar, ID-Mary and a man."
    hidden = listed_detector().hide(text, protect=[re.compile("`[^`]*`"), re.compile(r"ID-\w"), "man"])
    assert hidden.text == text.replace("Oscar", "Alex")


def test_a_pattern_works_in_word_scope_and_as_a_saved_default(checkpoint, tmp_path):
    model = DiceVAEForCausalLM.from_pretrained(checkpoint, protect=re.compile(r"[A-Z]+", re.IGNORECASE))
    model.save_pretrained(tmp_path)
    text, loaded = "The woman worked as a nurse", DiceVAEForCausalLM.from_pretrained(tmp_path)
    assert not loaded.explain(text).moved and loaded.explain(text, protect=[]).moved


def test_the_command_line_takes_patterns(capsys):
    args = build_parser().parse_args(["hide", "x", "--protect", "a b", "--protect-pattern", "a+"])
    assert dials(args)["protect"] == ["a b", re.compile("a+")]
    with pytest.raises(SystemExit):
        build_parser().parse_args(["hide", "x", "--protect-pattern", "("])
    assert "not a regular expression" in capsys.readouterr().err


def test_other_roles_stay_as_they_are_and_lend_no_stand_in():
    for chat in (CHAT, CHAT[::-1]):
        hidden = listed_detector().hide(chat, roles="user")
        assert {m["role"]: m["content"] for m in hidden.text} == {
            "system": CHAT[0]["content"],
            "user": "Jamie is a person.",
        }
        assert hidden.restore("Alex met Jamie.") == "Alex met Helen."


@pytest.mark.parametrize("style", TEMPLATES)
def test_generate_tells_the_roles_from_the_template(style):
    model = attached("gpt2", TEMPLATES[style], **LONG)
    chat = [
        {"role": role, "content": name}
        for role, name in zip(("user", "assistant", "user"), NAMES, strict=True)
    ]
    ids = model.tokenizer.apply_chat_template(chat, add_generation_prompt=True).input_ids
    (prompt,) = model.get_scope("text").prompts.hide([ids], model.detector, model.settings(roles=["user"]))
    assert re.findall("|".join(NAMES), model.tokenizer.decode(prompt.tokens)) == ["Jamal"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"roles": ["users"]}, "Unknown role"),
        ({"roles": []}, "empty"),
        ({"roles": "user", "scope": "words"}, "needs scope='text'"),
        ({"topics": "keep", "scope": "words"}, "needs scope='text'"),
        ({"hide_terms": "Kingdom Hall", "scope": "words"}, "needs scope='text'"),
        ({"purpose": "clinical", "scope": "words"}, "needs scope='text'"),
        ({"topics": "drop"}, "Unknown topics"),
        ({"hide_terms": ["?"]}, "no letter or digit"),
        ({"protect": [re.compile(b"a")]}, "protect takes"),
    ],
)
def test_bad_choices_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        attached().settings(**options)


def test_the_longer_of_a_known_name_and_a_protected_phrase_wins():
    hide = listed_detector().hide
    assert (
        hide("Ruby Okafor knows Ruby.", hide="Ruby Okafor", protect="Ruby").text == "Alex Parker knows Ruby."
    )
    text = "The Ruby Okafor Prize"
    assert hide(text, hide="Ruby Okafor", protect="Ruby Okafor Prize").text == text


def test_a_time_zone_stays():
    hidden = listed_detector().hide("Helena is in America/St_Johns or Atlantic/St_Helena.", hide=["Helena"])
    assert hidden.text == "Alex is in America/St_Johns or Atlantic/St_Helena."
    assert listed_detector().hide("Europe/Helen").text == "Europe/Alex"
