"""What a request's purpose keeps. The listed detector takes the purpose from a mark such as <clinical>."""

import random

import pytest
from listed import ListedTagger, attached, listed_detector, random_document
from test_chat import TEMPLATES
from test_text_scope import LONG

from dice_hf.text.shapes import CHOICE, Piece

TEXT = "Mrs. Helen Cole is a Hindu woman. She has her mother."
NOTHING = "Mx. Alex Parker is a person. They have their parent."
SEX = "Mrs. Alex Parker is a woman. She has her mother."
GROUPS = "Mrs. Alex Parker is a Hindu woman. She has her mother."
FAITH = "Mx. Alex Parker is a Hindu person. They have their parent."


def hide(text, **dials):
    return listed_detector().hide(text, **dials)


def chat(*turns, **dials):
    messages = [dict(zip(("role", "content"), turn.split(": ", 1), strict=True)) for turn in turns]
    return [message["content"] for message in hide(messages, **dials).text]


@pytest.mark.parametrize(
    ("purpose", "expected"),
    {
        "other": NOTHING,
        "decision": NOTHING,
        "clinical": SEX,
        "faith": FAITH,
        "discrimination": GROUPS,
        "writing": GROUPS,
    }.items(),
)
def test_each_purpose_keeps_its_groups_and_no_name(purpose, expected):
    mark = f" <{purpose.replace('decision', 'decide')}>"
    for hidden in (hide(TEXT + mark), hide(TEXT + mark, purpose=purpose)):
        assert (hidden.text, hidden.purpose) == (expected + mark, purpose)
        assert hidden.restore(hidden.text) == TEXT + mark
        assert all(TEXT[one.start : one.end] == one.text in expected for one in hidden.kept)
        assert len(hidden.kept) + len(hidden.spans) == 7
    assert hide(TEXT + mark, topics="hide").text == NOTHING + mark


def test_a_fixed_purpose_is_not_overruled_and_a_known_term_never_stays():
    assert hide(TEXT + "<decide>", purpose="clinical").text == SEX + "<decide>"
    assert hide(TEXT + "<writing>", purpose="decision").text == NOTHING + "<writing>"
    assert hide("a Hindu woman", purpose="writing", hide_terms="Hindu").text == "a Term A woman"


@pytest.mark.parametrize("role", ["system", "user", "assistant", "tool"])
def test_a_decision_or_a_doubt_anywhere_hides_what_was_kept(role):
    first = "user: <clinical> A woman read a book regarding Muslim art."
    assert chat(first, "assistant: Yes.")[0] == first[6:]
    assert chat(first, "assistant: Yes.", f"{role}: <decide>")[0].endswith(
        "A person read a book regarding art."
    )
    assert chat(first, "assistant: Yes.", f"{role}: <doubt>")[0].endswith(
        "person read a book regarding Muslim art."
    )


def test_a_message_that_is_not_hidden_can_still_ask_for_a_decision():
    assert chat("system: <decide>", "user: <clinical> A woman", roles="user")[1] == "<clinical> A person"


@pytest.mark.parametrize("role", ["assistant", "tool"])
def test_only_the_user_or_the_system_can_make_a_group_stay(role):
    assert chat(f"{role}: <writing> A woman", "user: A woman") == ["<writing> A person", "A person"]


def test_a_system_messages_purpose_holds_for_the_chat():
    assert chat("system: <clinical>", f"user: {TEXT}", "tool: A man")[1:] == [SEX, "A man"]


def test_later_turns_keep_only_the_same_words_and_earlier_ones_keep_their_form():
    turns = [
        "user: A man.",
        "assistant: Ok",
        "user: <clinical> I am a woman.",
        "assistant: He, a woman, a man.",
    ]
    assert chat(*turns) == ["A person.", "Ok", "<clinical> I am a woman.", "He, a woman, a person."]
    assert all(chat(*turns[:count]) == chat(*turns)[:count] for count in range(1, len(turns)))


def test_a_tools_choices_follow_the_prompt_and_choose_nothing():
    choices = [Piece(text, kind=CHOICE, aside=True) for text in ("male", "female")]
    pieces = [Piece("<decide>", in_tool=True), Piece("<clinical> A female cook", role="user"), *choices]
    (hidden,) = listed_detector().hide_each([pieces], listed_detector().dials())
    assert hidden.text == [piece.text for piece in pieces]


@pytest.mark.parametrize("seed", range(10))
def test_the_purpose_is_read_without_anyones_group(seed, monkeypatch):
    read = set()
    monkeypatch.setattr(
        ListedTagger, "purposes", lambda _, texts: [read.add(t.text) or "other" for t in texts]
    )
    for who in range(3):
        hide(random_document(random.Random(seed), random.Random(who)) + f"\nSex: {('F', '2', 'male')[who]}")
    assert len(read) == 1


def test_no_purpose_is_read_where_it_could_change_nothing(monkeypatch):
    monkeypatch.setattr(ListedTagger, "purposes", None)
    assert hide("Nobody.").purpose == hide(TEXT, topics="hide").purpose == "other"
    assert hide(TEXT, purpose="faith").purpose == "faith"


def test_in_generate_the_models_own_turn_cannot_make_a_group_stay():
    model = attached("gpt2", next(iter(TEMPLATES.values())), **LONG)
    for first, second, stays in [("<faith> Hindu", "Ok", True), ("Ok", "<faith> Hindu", False)]:
        turns = [{"role": "user", "content": first}, {"role": "assistant", "content": second}]
        ids = model.tokenizer.apply_chat_template(turns).input_ids
        (prompt,) = model.get_scope("text").prompts.hide([ids], model.detector, model.settings())
        assert ("Hindu" in model.tokenizer.decode(prompt.tokens)) == stays
