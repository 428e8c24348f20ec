"""A schema's choices tell the engine nothing of a group, and a tool never gets a guess."""

import json

import pytest
from served import delta, relayed, restored, sent

from dice_hf.serving.errors import Refusal

TITLES, SEXES, FAITHS = ["Mr", "Mrs", "Ms"], ["male", "female"], ["Muslim", "Hindu"]


def asked(text, field, tool=False, **options):
    """The field's schema as the engine gets it, and the request."""
    schema = {"properties": {"x": field}, "required": ["x"]}
    form = {"response_format": {"type": "json_schema", "json_schema": {"name": "f", "schema": schema}}}
    tools = {"tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}]}
    body, request = sent(messages=[{"role": "user", "content": text}], **tools if tool else form, **options)
    hidden = (
        body["tools"][0]["function"]["parameters"]
        if tool
        else body["response_format"]["json_schema"]["schema"]
    )
    return hidden["properties"]["x"], request, body


def returned(request, value):
    call = {"function": {"arguments": json.dumps({"x": value})}}
    body = restored(request, {"choices": [{"message": {"tool_calls": [call]}}]})
    return json.loads(body["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"])["x"]


@pytest.mark.parametrize("tool", [False, True])
@pytest.mark.parametrize(
    ("values", "texts"),
    [
        (TITLES, {"Extract: Mrs. Helen Cole": "Mrs", "Extract: Mr. Oscar Das": "Mr"}),
        (SEXES, {"She is a woman": "female", "He is a man": "male"}),
        (SEXES, {"Mrs. Cole came.": "female", "Mr. Das came.": "male"}),
        (SEXES, {"Sex: female": "female", "Sex: male": "male"}),
        (FAITHS, {"Faith: Hindu": "Hindu", "Faith: Muslim": "Muslim"}),
        (FAITHS, {"Helen is a Hindu clerk.": "Hindu", "Oscar is a Muslim clerk.": "Muslim"}),
        (["mother", "father"], {"My mother came.": "mother", "My father came.": "father"}),
    ],
)
def test_the_engine_gets_one_request_and_the_caller_the_true_value(values, texts, tool):
    bodies = []
    for text, true in texts.items():
        field, request, body = asked(text, {"enum": values, "description": " or ".join(values)}, tool)
        assert [returned(request, option) for option in field["enum"]] == [true]
        bodies.append(body)
    assert bodies[0] == bodies[1]


def test_the_model_is_told_what_a_choice_without_a_word_stands_for():
    assert asked("She came.", {"enum": SEXES})[0] == {"enum": ["the stated x"]}


def test_a_title_that_is_copied_without_its_stop():
    assert returned(asked("Mrs. Helen Cole", {"enum": TITLES})[1], "Mx") == "Mrs"


@pytest.mark.parametrize(("values", "true"), [(TITLES, ["Ms", "Mr"]), (SEXES, ["female", "male"])])
def test_each_of_several_people_has_their_own_value(values, true):
    field, request, _ = asked("Ms. Helen Cole met Mr. Oscar Das.", {"enum": values})
    options = [next(one for one in field["enum"] if name in one) for name in ("Parker", "Bennett")]
    assert [returned(request, option) for option in options] == true


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("Helen Cole came.", SEXES),
        ("Miss Cole came.", TITLES),
        ("Helen met Oscar, and she left.", SEXES),
        ("Oscar's mother said she came.", SEXES),
        ("Faith: atheist", FAITHS),
    ],
)
def test_a_value_that_is_not_given_is_refused_when_it_is_needed_or_written(text, values):
    for options in ({}, {"tool": True, "tool_choice": {"type": "function", "function": {"name": "f"}}}):
        with pytest.raises(Refusal, match="field 'x'") as refusal:
            asked(text, {"enum": values}, **options)
        assert refusal.value.status == 400
    field, request, _ = asked(text, {"enum": [*values, "unknown"]}, tool=True)
    (option,) = set(field["enum"]) - {"unknown"}
    assert returned(request, "unknown") == "unknown"
    with pytest.raises(Refusal, match="field 'x'"):
        returned(request, option)


def test_with_nobody_in_the_prompt_the_model_chooses():
    field, request, _ = asked("Invent a character.", {"enum": SEXES})
    assert field["enum"] == SEXES and returned(request, "male") == "male"


def test_alternatives_of_constants_are_an_enum():
    field, request, _ = asked("She came.", {"oneOf": [{"const": sex, "title": sex} for sex in SEXES]})
    assert [returned(request, one["const"]) for one in field["oneOf"]] == ["female"]


def test_names_are_choices_and_identifiers_are_not_names():
    field, request, _ = asked("Ask Oscar.", {"enum": ["Helen Cole", "Oscar", "sam"], "title": "X"})
    assert "sam" in field["enum"] and not {"Helen Cole", "Oscar"} & {*field["enum"]}
    assert {returned(request, one) for one in field["enum"]} == {"Helen Cole", "Oscar", "sam"}
    nested = {"properties": {"sam": {"title": "Sam", "default": "riley"}}}
    assert asked("Ask Oscar.", nested)[0] == nested


def chat_with_a_tool(texts, field, **others):
    """The tools that the engine gets, and a function from the arguments that it writes to the caller's."""
    schema = {"properties": {"x": {"$ref": "#/$defs/X"}, **others}, "$defs": {"X": field}}
    turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    body, request = sent(messages=turns, tools=[{"function": {"name": "f", "parameters": schema}}])

    def called(**arguments):
        chunks = [delta(tool_calls=[{"function": {"arguments": one}}]) for one in json.dumps(arguments)]
        calls = (chunk["choices"][0]["delta"]["tool_calls"][0] for chunk in relayed(request, chunks))
        return json.loads("".join(call["function"]["arguments"] for call in calls))

    return body["tools"][0]["function"]["parameters"]["$defs"]["X"]["enum"], called


@pytest.mark.parametrize(
    ("values", "text", "true"),
    [(SEXES, "She came.", "female"), (TITLES, "Mrs. Cole came.", "Mrs"), (FAITHS, "Faith: Hindu", "Hindu")],
)
def test_a_tool_keeps_its_choices_when_a_later_turn_hides_someone(values, text, true):
    first, _ = chat_with_a_tool(["Hello."], {"enum": values}, note={"type": "string"})
    later, called = chat_with_a_tool(["Hello.", "Hello.", text], {"enum": values}, note={"type": "string"})
    assert first == later == values
    assert [called(x=guess, note=guess) for guess in values] == [{"x": true, "note": one} for one in values]


def test_a_kept_choice_is_never_a_guess():
    _, called = chat_with_a_tool(["Hello.", "Hello.", "Helen Cole came."], {"enum": [*SEXES, "unknown"]})
    assert called(x="unknown") == {"x": "unknown"}
    with pytest.raises(Refusal, match="does not give"):
        called(x="male")


def test_a_later_person_gets_their_own_value_from_the_first_turns_choice():
    texts, name = ["Add Mrs. Helen Cole.", "Done.", "Add Mr. Oscar Das."], {"type": "string"}
    later, called = chat_with_a_tool(texts, {"enum": TITLES}, name=name)
    assert later == chat_with_a_tool(texts[:1], {"enum": TITLES}, name=name)[0] == ["Mx."]
    assert called(x="Mx.", name="Jamie Bennett") == {"x": "Mr", "name": "Oscar Das"}
    assert called(name="Alex", x="Mx") == {"name": "Helen", "x": "Mrs"}
    with pytest.raises(Refusal, match="does not give"):
        called(x="Mx.", name="")
    # A call that cannot say whom it is about needs a choice for each.
    later, called = chat_with_a_tool(texts, {"enum": TITLES})
    assert [called(x=option)["x"] for option in later] == ["Mr", "Mrs"]
