"""What of a request reaches the engine, and what of a reply reaches the caller. No socket is opened."""

import json
import random
from itertools import groupby

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listed import listed_detector, random_document
from served import delta, prepared, relayed, restored, scripted, sent

from dice_hf.serving.cache import TagCache
from dice_hf.serving.errors import Refusal
from dice_hf.serving.options import ServerOptions
from dice_hf.text.restoring.structured import Exact, Json

ASK = [{"role": "user", "content": "Write to Mrs. Helen Cole. Faith: Muslim"}]


def content(request, pieces):
    chunks = relayed(request, [delta(content=piece) for piece in pieces])
    return "".join(chunk["choices"][0]["delta"]["content"] for chunk in chunks)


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
    assert second["tool_calls"][0]["function"] == {"name": "mail", "arguments": '{"to": "Jamie Parker"}'}
    parameters = body["tools"][0]["function"]["parameters"]
    assert list(parameters["properties"]) == parameters["required"] == ["Jamie Parker"]
    assert body["stop"] == "Jamie:"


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
        (said(content={"type": "image_url"}), "messages"),
        (said(content="a", audio={"id": "x"}), "messages"),
        (said(content="a", role="Helen"), "messages"),
        (said(content="a", role=["user"]), "messages"),
        ({"messages": []}, "messages"),
        ({"messages": ASK, "prompt": "a"}, "prompt"),
        ({"messages": ASK, "kv_transfer_params": {"prompt_token_ids": [1, 2]}}, "kv_transfer_params"),
        ({"messages": ASK, "new": "data:image/png;base64,AAAA"}, "new"),
        ({"messages": ASK, "chat_template": "Helen says {{ messages }}"}, "chat_template"),
        ({"messages": ASK, "structured_outputs": {"regex": "Helen|Oscar"}}, "structured_outputs"),
        ({"messages": ASK, "tools": [1]}, "tools"),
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
    options = ServerOptions(dials={"protect": ["Muslim"]}, allow_dials=("protect", "hide"))
    messages = [{"role": "user", "content": "Helen and Zed met a Muslim clerk."}]
    body, _ = sent(options=options, messages=messages, dice={"protect": "Helen", "hide": ["Zed"]})
    assert body == {"messages": [{"role": "user", "content": "Helen and Alex met a Muslim clerk."}]}
    for dials in ({"roles": ["system"]}, {"protect": [{"pattern": ".*", "flags": 0}]}, "all"):
        with pytest.raises(Refusal):
            sent(options=options, messages=messages, dice=dials)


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


def test_a_choice_comes_back_as_it_was_written():
    body, request = sent(messages=ASK, structured_outputs={"choice": ["thank her", "nobody"]})
    assert "thank her" not in (choices := body["structured_outputs"]["choice"])
    assert {content(request, choice) for choice in choices} == {"thank her", "nobody"}


def test_each_prompt_of_a_completion_has_its_own_people():
    body, request = sent(prompt=["Helen said she", "Oscar said"], n=2, echo=True, stop=["\n", "Q:"])
    assert body == {"prompt": ["Alex said they", "Alex said"], "n": 2, "stop": ["\n", "Q:"]}
    choices = [{"index": n, "text": " are Alex"} for n in (3, 0)]
    choices = restored(request, {"choices": choices})["choices"]
    assert [choice["text"] for choice in choices] == ["Oscar said are Oscar", "Helen said she is Helen"]


def test_choices_and_tool_calls_that_interleave_stay_apart():
    found = dict.fromkeys([(0, 0), (0, 1), (1, 0), (1, 1)], "")
    chunks = [
        delta(index, tool_calls=[{"index": call, "function": {"arguments": character}}])
        for character in '{"to": "Mr. Parker", "cc": "Alex'
        for index, call in found
    ]
    for chunk in relayed(sent(messages=ASK, n=2)[1], chunks):
        (choice,) = chunk["choices"]
        (call,) = choice["delta"]["tool_calls"]
        found[choice["index"], call["index"]] += call["function"]["arguments"]
    assert set(found.values()) == {'{"to": "Mrs. Cole", "cc": "Helen'}


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_ends_before_the_answer_begins(field):
    chunks = [delta(**{field: "It is Alex"}), delta(content="Hi Alex"), delta(finish_reason="stop")]
    deltas = [chunk["choices"][0]["delta"] for chunk in relayed(sent(messages=ASK)[1], chunks)]
    runs = groupby((pair for one in deltas for pair in one.items()), lambda pair: pair[0])
    said = [(key, "".join(text for _, text in run)) for key, run in runs]
    assert said == [(field, "It is Helen"), ("content", "Hi Helen")]
    (chunk,) = relayed(sent(messages=ASK)[1], [delta(0, "stop", **{field: "Alex", "content": "Parker"})])
    assert chunk["choices"][0]["delta"] == {field: "Helen", "content": "Cole"}


def answered(request, **fields):
    return restored(request, {"choices": [{"message": fields}]})["choices"][0]["message"]


def test_a_whole_reply_in_parts_with_a_call():
    call = {"function": {"name": "alex", "arguments": '{"to": "Alex'}}
    parts = [{"type": "text", "text": "Alex"}]
    message = answered(sent(messages=ASK)[1], content=parts, tool_calls=[call], refusal="Not Parker")
    assert message["content"][0]["text"] == "Helen" and message["refusal"] == "Not Cole"
    assert message["tool_calls"] == [{"function": {"name": "alex", "arguments": '{"to": "Helen'}}]


def test_settings_and_identifiers_are_not_prose():
    call = {"id": "1", "function": {"name": "read", "arguments": {"file_path": "notes.txt", "lines": [1, 2]}}}
    parts = [{"type": "reasoning", "text": "Hm."}, {"type": "tool_reference", "name": "mary"}]
    given = {
        "lora_path": "mary-support",
        "models": ["helen/mary-3"],
        "stop_regex": "(he|she)",
        "vllm_xargs": {"layers": [1, 2], "mode": "sam"},
    }
    body, _ = sent(messages=[*ASK, {"role": "assistant", "content": parts, "tool_calls": [call]}], **given)
    assert body.items() >= given.items()
    assert body["messages"][1] == {"role": "assistant", "content": parts, "tool_calls": [call]}


def test_names_in_unknown_parameters_are_hidden_as_keys_and_as_values():
    body, _ = sent(messages=ASK, notes={"Helen Cole": "Oscar", "faith": "Hindu"}, **{"Mary": 1})
    assert not [word for word in ("Helen", "Cole", "Oscar", "Hindu", "Mary") if word in json.dumps(body)]


@pytest.mark.parametrize("size", [1, 3, 100])
def test_speakers_come_back(size):
    turns = [{"role": "user", "name": f"user{n}", "content": "Hi, Helen."} for n in range(11)]
    text = "Speaker_1 and speaker_11 met Alex, not loudspeaker_1 or speaker_12. speaker_2"
    pieces = [text[n : n + size] for n in range(0, len(text), size)]
    assert content(sent(messages=turns)[1], pieces) == (
        "user0 and user10 met Helen, not loudspeaker_1 or speaker_12. user1"
    )


def test_annotations_point_into_the_restored_reply_and_a_stop_comes_back():
    request, text = sent(messages=ASK, stop=["Helen:"])[1], "Mx. Alex Parker wrote it (source)."
    cited = {"title": "By Alex Parker", "start_index": text.index("("), "end_index": len(text) - 1}
    message = {"content": text, "annotations": [{"type": "url_citation", "url_citation": cited}]}
    (choice,) = restored(request, {"choices": [{"message": message, "matched_stop": "Alex:"}]})["choices"]
    cited = choice["message"]["annotations"][0]["url_citation"]
    assert choice["message"]["content"][cited["start_index"] : cited["end_index"]] == "(source)"
    for span, words in (((4, 15), "Helen Cole"), ((0, 15), "Mrs. Helen Cole")):
        offsets = dict(zip(("start_index", "end_index"), span, strict=True))
        (moved,) = (message := answered(request, content=text, annotations=[offsets]))["annotations"]
        assert message["content"][moved["start_index"] : moved["end_index"]] == words
    assert (cited["title"], choice["matched_stop"]) == ("By Helen Cole", "Helen:")


@pytest.mark.parametrize(("field", "key"), [("reasoning_details", "text"), ("thinking_blocks", "thinking")])
def test_signed_reasoning_is_restored_and_returns_as_the_engine_wrote_it(field, key):
    blocks = [{"type": "t", key: "He, Alex, asks.", "signature": "a.b"}, {"type": "e", "data": "c"}]
    message = answered(sent(messages=ASK)[1], content="Yes.", **{field: blocks})
    assert "Helen" in message[field][0][key]
    body, _ = sent(messages=[*ASK, message | {"role": "assistant"}, *ASK])
    assert body["messages"][1][field] == blocks


def test_a_last_message_of_the_assistants_may_be_continued_or_answered():
    _, request = sent(messages=[*ASK, {"role": "assistant", "content": "I think that she"}])
    assert content(request, [" are here."]) == " is here."
    assert content(request, ["I think that they are here."]) == "I think that she is here."
    assert content(request, ["Alex is here."]) == "Helen is here."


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


def test_a_request_may_set_its_purpose_and_threshold_and_each_has_its_own_cache():
    options, cache = ServerOptions(allow_dials=("purpose", "name_threshold")), TagCache(1)
    for asked in ({}, {"purpose": "faith"}, {"name_threshold": 1}, {"name_threshold": 0.5}):
        request = prepared(options=options, messages=ASK, dice=asked)
        assert request.dials == asked
        memory = cache.memory(listed_detector().dials(**request.dials))
        assert memory.get("a text") is None
        memory.put("a text", "read")
    with (
        scripted(allow_dials=options.allow_dials) as server,
        pytest.raises(Exception, match="400.*from 0 to 1"),
    ):
        server.client.chat.completions.create(
            model="m", messages=ASK, extra_body={"dice": {"name_threshold": [2]}}
        )
