"""What of a request reaches the engine, and what of a reply reaches the caller. No socket is opened."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listed import listed_detector, random_document

from dice_hf.serving.errors import Refusal
from dice_hf.serving.options import Options
from dice_hf.serving.replies import Reply
from dice_hf.serving.requests import Request
from dice_hf.text.structured import Exact, Json

ASK = [{"role": "user", "content": "Write to Mrs. Helen Cole. Faith: Muslim"}]


def sent(options=None, **body):
    request = Request(json.dumps(body).encode(), "messages" in body, options or Options())
    detector, rows = listed_detector(), [prompt.texts.ordered for prompt in request.prompts]
    hidden = detector.hide_each(
        [[text.piece for text in row] for row in rows], detector.dials(**request.dials)
    )
    return request.hidden_body(hidden), request


def joined(request, pieces, read, wrap):
    reply = Reply(request)
    chunks = [{"choices": [{"index": 0, **wrap(piece)}]} for piece in pieces]
    return "".join(read(one["choices"][0]) for one in [*map(reply.restore, chunks), reply.rest()])


def content(request, pieces):
    return joined(
        request, pieces, lambda c: c["delta"].get("content", ""), lambda p: {"delta": {"content": p}}
    )


def test_no_part_of_a_request_keeps_a_name():
    call = {"name": "mail", "arguments": '{"to": "Helen Cole"}'}
    schema = {
        "properties": {"Helen Cole": {"const": "Oscar", "default": ["Helen"]}},
        "required": ["Helen Cole"],
    }
    body, _ = sent(
        messages=[
            {"role": "user", "name": "hcole", "content": [{"type": "text", "text": "I am Helen Cole."}]},
            {
                "role": "assistant",
                "content": None,
                "reasoning": "Helen asks.",
                "tool_calls": [{"id": "call_1", "type": "function", "function": call}],
            },
            {"role": "tool", "tool_call_id": "call_1", "name": "mail", "content": "Sent to Helen."},
            {"role": "user", "name": "okafor77", "content": "And Oscar?", "new_field": {"note": ["Cole"]}},
        ],
        tools=[
            {
                "type": "function",
                "function": {"name": "mail", "description": "As Helen", "parameters": schema},
            }
        ],
        response_format={"type": "json_schema", "json_schema": {"name": "x", "schema": {"enum": ["Helen"]}}},
        prediction={"type": "content", "content": "Dear Helen"},
        documents=[{"title": "Oscar", "text": "Oscar left."}],
        chat_template_kwargs={"who": "Helen", "enable_thinking": False},
        structured_outputs={"json": '{"title": "Helen"}'},
        stop="Helen:",
        user="helen",
        metadata={"a": "Helen"},
        safety_identifier="helen",
    )
    assert not [word for word in ("helen", "cole", "oscar", "okafor") if word in json.dumps(body).lower()]
    first, second, third, fourth = body["messages"]
    assert (first["name"], third["name"], fourth["name"]) == ("speaker_1", "mail", "speaker_2")
    assert second["tool_calls"][0]["function"] == {"name": "mail", "arguments": '{"to": "Alex Parker"}'}
    parameters = body["tools"][0]["function"]["parameters"]
    assert list(parameters["properties"]) == parameters["required"] == ["Alex Parker"]
    assert body["stop"] == ["Alex:"]


def test_other_parameters_pass():
    given = {
        "model": "Helen/mary-7b",
        "temperature": 0.5,
        "top_k": 3,
        "logit_bias": {"50256": -100},
        "stop_token_ids": [2, 3],
        "stream_options": {"include_usage": True},
        "tool_choice": {"type": "function", "function": {"name": "mary"}},
        "structured_outputs": {"regex": "yes|no", "disable_any_whitespace": True},
        "response_format": {"type": "json_schema", "json_schema": {"schema": {"properties": {"mother": {}}}}},
        "truncation_side": "left",
        "audio": None,
    }
    body, _ = sent(messages=ASK, **given)
    assert body == given | {"messages": [ASK[0] | {"content": "Write to Mx. Alex Parker. Faith: Group A"}]}


def said(**fields):
    return {"messages": [{"role": "user"} | fields]}


@pytest.mark.parametrize(
    ("body", "param"),
    [
        (said(content=[{"type": "image_url", "image_url": {"url": "x"}}]), "messages"),
        (said(content=[{"image_url": "x"}]), "messages"),
        (said(content=[{"type": "text", "text": "a", "image_url": "x"}]), "messages"),
        (said(content=[1, 2]), "messages"),
        (said(content={"text": "a"}), "messages"),
        (said(content="a", audio={"id": "x"}), "messages"),
        (said(content="a", role="Helen"), "messages"),
        (said(content="a", role=["user"]), "messages"),
        ({"messages": []}, "messages"),
        ({"messages": ASK, "prompt": "a"}, "prompt"),
        ({"messages": ASK, "kv_transfer_params": {"prompt_token_ids": [1, 2]}}, "kv_transfer_params"),
        ({"messages": ASK, "new": "data:image/png;base64,AAAA"}, "new"),
        ({"messages": ASK, "chat_template": "Helen says {{ messages }}"}, "chat_template"),
        ({"messages": ASK, "structured_outputs": {"regex": "Helen|Oscar"}}, "structured_outputs"),
        ({"messages": ASK, "tools": "Helen"}, "tools"),
        ({"messages": ASK, "dice": {"protect": ["Helen"]}}, "dice"),
        ({"prompt": [1, 2]}, "prompt"),
        ({"prompt": [[1, 2]]}, "prompt"),
        ({"prompt": []}, "prompt"),
        ({"prompt": "a", "prompt_embeds": "AAAA"}, "prompt_embeds"),
        ({"prompt": "a", "input_ids": [[4]]}, "input_ids"),
        ({"prompt": "a", "echo": True, "logprobs": 0}, "echo"),
        ({"prompt": ["Helen met Oscar", "Oscar met Helen"], "stop": ["Helen"]}, "stop"),
    ],
)
def test_what_cannot_be_hidden_is_refused(body, param):
    with pytest.raises(Refusal) as refusal:
        sent(**body)
    assert (refusal.value.status, refusal.value.param) == (400, param)


def test_a_request_sets_the_dials_that_the_operator_allows():
    options = Options(dials={"protect": ["Muslim"]}, allow_dials=("protect", "hide"))
    messages = [{"role": "user", "content": "Helen and Zed met a Muslim clerk."}]
    body, _ = sent(options, messages=messages, dice={"protect": "Helen", "hide": ["Zed"]})
    assert body == {"messages": [{"role": "user", "content": "Helen and Alex met a Muslim clerk."}]}
    for dials in ({"roles": ["system"]}, {"protect": [{"pattern": ".*", "flags": 0}]}, "all"):
        with pytest.raises(Refusal):
            sent(options, messages=messages, dice=dials)


@pytest.mark.parametrize("seed", range(5))
def test_earlier_turns_keep_their_hidden_form(seed):
    chance = random.Random(seed)
    turns = [{"role": role, "content": random_document(chance, chance)} for role in ("user", "assistant") * 2]
    tools = [{"type": "function", "function": {"name": "find", "description": "Someone, such as John Das"}}]
    whole, _ = sent(messages=turns, tools=tools, stop=["Mary"])
    assert whole["messages"] != turns
    for count in range(1, 4):
        body, _ = sent(stop=["Sean"], tools=tools, messages=turns[:count])
        assert (body["messages"], body["tools"]) == (whole["messages"][:count], whole["tools"])


def test_a_schema_does_not_give_the_group_away_and_admits_the_restored_reply():
    schema = {"properties": {"faith": {"enum": ["Muslim", "Hindu", "none"]}, "word": {"enum": ["he", "she"]}}}
    bodies = []
    for faith in ("Muslim", "Hindu"):
        form = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
        body, request = sent(**said(content=f"Faith: {faith}"), response_format=form)
        bodies.append(body)
        words = body["response_format"]["json_schema"]["schema"]["properties"]["word"]["enum"]
        replies = [json.loads(content(request, json.dumps({"faith": "Group A", "word": w}))) for w in words]
        assert replies == [{"faith": faith, "word": word} for word in ("he", "she")]
    assert bodies[0] == bodies[1]


def test_a_choice_comes_back_as_it_was_written():
    body, request = sent(messages=ASK, structured_outputs={"choice": ["thank her", "nobody"]})
    assert "thank her" not in (choices := body["structured_outputs"]["choice"])
    assert {content(request, choice) for choice in choices} == {"thank her", "nobody"}


def test_each_prompt_of_a_completion_has_its_own_people():
    body, request = sent(prompt=["Helen said she", "Oscar said"], n=2, echo=True, stop=["\n", "Q:"])
    assert body == {"prompt": ["Alex said they", "Alex said"], "n": 2, "stop": ["\n", "Q:"]}
    choices = [{"index": n, "text": " are Alex"} for n in (3, 0)]
    restored = Reply(request).restore({"choices": choices}, whole=True)["choices"]
    assert [choice["text"] for choice in restored] == ["Oscar said are Oscar", "Helen said she is Helen"]


def test_choices_and_tool_calls_that_interleave_stay_apart():
    reply, arguments = Reply(sent(messages=ASK, n=2)[1]), '{"to": "Mr. Parker", "cc": "Alex"}'
    found = dict.fromkeys([(0, 0), (0, 1), (1, 0), (1, 1)], "")
    for character in arguments:
        for index, call in found:
            calls = [{"index": call, "function": {"arguments": character}}]
            chunk = reply.restore({"choices": [{"index": index, "delta": {"tool_calls": calls}}]})
            found[index, call] += chunk["choices"][0]["delta"]["tool_calls"][0]["function"]["arguments"]
    assert set(found.values()) == {'{"to": "Mrs. Cole", "cc": "Helen"}'}


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_ends_before_the_answer_begins(field):
    reply = Reply(sent(messages=ASK)[1])
    deltas = [{field: "It is Alex"}, {"content": "Hi Alex"}, {}]
    for number, delta in enumerate(deltas):
        reply.restore({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop" * (number == 2)}]})
    assert deltas == [{field: "It is "}, {field: "Helen", "content": "Hi "}, {"content": "Helen"}]


def test_a_whole_reply_in_parts_with_a_call():
    call = {"function": {"name": "alex", "arguments": '{"to": "Alex'}}
    message = {"content": [{"type": "text", "text": "Alex"}], "tool_calls": [call], "refusal": "Not Parker"}
    Reply(sent(messages=ASK)[1]).restore({"choices": [{"message": message}]}, whole=True)
    assert message["content"][0]["text"] == "Helen" and message["refusal"] == "Not Cole"
    assert message["tool_calls"] == [{"function": {"name": "alex", "arguments": '{"to": "Helen'}}]


STRINGS = st.lists(
    st.sampled_from(["Alex", " Parker", "\n", '"', "\\", "```", "😀", " ", "é", "Group A", "{"])
)
VALUES = st.recursive(
    STRINGS.map("".join) | st.integers(), lambda x: st.dictionaries(st.sampled_from("ab"), x)
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(VALUES, st.booleans(), st.integers(1, 7))
def test_json_stays_valid_wherever_it_is_cut(value, ascii_only, size):
    hidden = listed_detector().hide("Émilie O'Brien came. Faith: Hindu")
    table, text = {"Alex": 'the "first"\\'}, json.dumps(value, ensure_ascii=ascii_only)
    stream = Json(lambda: Exact(table, hidden.restorer()))
    written = "".join(stream.feed(text[n : n + size]) for n in range(0, len(text), size)) + stream.finish()

    def expected(item):
        if isinstance(item, dict):
            return {key: expected(inner) for key, inner in item.items()}
        return table.get(item) or hidden.restore(item) if isinstance(item, str) else item

    assert json.loads(written.encode()) == expected(value)
