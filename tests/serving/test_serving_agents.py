"""What agents need over several turns: tools that they run, signatures, and an engine that keeps nothing."""

import json

import pytest
from served import delta, relayed, restored, sent

from dice_hf.serving.errors import Refusal

ASK = [{"role": "user", "content": "Run a background check on Mrs. Helen Cole."}]
NOBODY = [{"role": "user", "content": "What is new in Python?"}]
THOUGHT, BLOB = "He, Mr. Parker, asks for Alex", "Cq4B" * 100


def request_of(path, turns, **more):
    return sent(path, **{"input" if path == "responses" else "messages": turns} | more)


@pytest.mark.parametrize(
    ("path", "given", "advice"),
    [
        ("responses", {"tools": [{"type": "web_search", "search_content_types": ["image"]}]}, "search off"),
        ("responses", {"store": True}, "store: false"),
        ("chat/completions", {"web_search_options": {}}, "search off"),
        ("chat/completions", {"model": "openai/gpt-5:online"}, "search off"),
        ("chat/completions", {"plugins": [{"id": "web"}]}, "search off"),
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "search off"),
    ],
)
def test_the_engine_searches_and_stores_only_where_nobody_is_hidden(path, given, advice):
    assert request_of(path, NOBODY, **given)[0].items() >= given.items()
    with pytest.raises(Refusal, match=f"{next(iter(given))}.*{advice}"):
        request_of(path, ASK, **given)


def test_a_response_with_a_stand_in_is_not_stored():
    assert request_of("responses", ASK)[0]["store"] is False
    assert "store" not in request_of("responses", NOBODY)[0]


@pytest.mark.parametrize(
    ("path", "given"),
    [
        ("messages", {"thread": {"type": "create"}}),
        ("messages", {"resumption": {"type": "enabled"}}),
        ("messages", {"compaction": {"type": "summarize"}}),
        ("messages", {"context_management": {"edits": [{"type": "compact_20260112"}]}}),
        ("responses", {"context_management": [{"type": "compaction"}]}),
        ("responses", {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}]}),
        ("chat/completions", {"tools": [{"type": "browser_search"}]}),
    ],
)
def test_state_and_tools_in_the_engine_are_refused_from_the_first_turn(path, given):
    with pytest.raises(Refusal, match=next(iter(given))):
        request_of(path, NOBODY, **given)


def test_old_turns_may_be_cleared_but_a_compaction_is_never_passed_back():
    given = {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}
    body, request = request_of("messages", ASK, context_management=given)
    assert body["context_management"] == given
    with pytest.raises(Refusal, match="compacted"):
        restored(request, {"content": [{"type": "compaction", "content": "Alex applied."}]})


def test_tools_are_hidden_wherever_they_are_defined_and_a_search_for_one_gets_the_name():
    tool = {"type": "function", "name": "mail", "description": "Write to Helen Cole", "parameters": {}}
    tools = [{"type": "tool_search", "execution": "client"}, {"type": "namespace", "tools": [tool]}]
    turns = [{"type": "additional_tools", "role": "developer", "tools": tools}, *ASK]
    choice = {"type": "allowed_tools", "mode": "auto", "tools": [tool]}
    _, request = sent("responses", input=turns, tool_choice=choice)
    call = {"type": "tool_search_call", "call_id": "1", "execution": "client", "arguments": {"query": "Alex"}}
    (returned,) = restored(request, {"output": [call]})["output"]
    assert returned["arguments"] == {"query": "Helen"}
    result = {"type": "tool_search_output", "call_id": "1", "execution": "client", "tools": [tool]}
    body, _ = sent("responses", input=[*turns, returned, result], tool_choice=choice)
    assert body["input"][2] == call and "Cole" not in json.dumps(body)
    assert body["tool_choice"]["tools"] == body["input"][3]["tools"] == body["input"][0]["tools"][1]["tools"]


def test_two_streamed_commands_stay_apart():
    kind = "response.shell_call_command"
    events = [
        {"type": f"{kind}.delta", "output_index": 0, "command_index": index, "delta": piece}
        for piece in ("grep Al", "ex")
        for index in (0, 1)
    ]
    found = ["", ""]
    for event in relayed(sent("responses", input=ASK)[1], events):
        found[event["command_index"]] += event["delta"]
    assert found == ["grep Helen"] * 2


def _call(**more):
    return {
        "tool_calls": [{"id": f"c__thought__{BLOB}", "function": {"name": "f", "arguments": "{}"}} | more]
    }


BLOCKS = [
    {"type": "thinking", "thinking": THOUGHT, "signature": BLOB},
    {"type": "thinking", "thinking": "", "signature": "second"},
    {"type": "redacted_thinking", "data": BLOB},
]
ITEM = {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": THOUGHT}]}


@pytest.mark.parametrize(
    "fields",
    [
        _call(extra_content={"google": {"thought_signature": BLOB}}),
        _call(provider_specific_fields={"thought_signature": BLOB}),
        {"provider_specific_fields": {"thought_signatures": [BLOB, "short"]}},
        {
            "thinking_blocks": BLOCKS,
            "provider_specific_fields": {"thinking_blocks": BLOCKS, "citations": None},
        },
        {"provider_specific_fields": {"blocks": [{"reasoningText": {"text": THOUGHT, "signature": BLOB}}]}},
        {"reasoning_items": [ITEM | {"encrypted_content": BLOB}]},
        {"reasoning_text": THOUGHT, "reasoning_opaque": "a+b="},
        {"a_new_provider": {"state": BLOB}},
    ],
)
def test_the_engine_gets_back_its_signature_and_signed_text(fields):
    message = {"role": "assistant", "content": "Yes."} | fields
    (choice,) = restored(sent(messages=ASK)[1], {"choices": [{"message": message}]})["choices"]
    assert "Parker" not in json.dumps(choice)
    assert sent(messages=[*ASK, choice["message"], *NOBODY])[0]["messages"][1] == message


def test_streamed_blocks_are_each_sealed_with_their_own_text():
    blocks = [{"thinking": THOUGHT, "signature": BLOB}, {"thinking": "Then Mr. Parker", "signature": "b"}]
    pieces = [
        {key: part}
        for block in blocks
        for key, text in block.items()
        for part in (text[: len(text) // 2], text[len(text) // 2 :])
        if part
    ]
    chunks = [delta(provider_specific_fields={"thinking_blocks": [piece]}) for piece in pieces]
    built = [{"thinking": "", "signature": ""}]
    for chunk in relayed(sent(messages=ASK)[1], chunks):
        (piece,) = chunk["choices"][0]["delta"]["provider_specific_fields"]["thinking_blocks"]
        if "thinking" in piece and built[-1]["signature"]:
            built.append({"thinking": "", "signature": ""})
        built[-1] = {key: text + piece.get(key, "") for key, text in built[-1].items()}
    assert "Helen" in built[0]["thinking"]
    message = {"role": "assistant", "provider_specific_fields": {"thinking_blocks": built}}
    body, _ = sent(messages=[*ASK, message])
    assert body["messages"][1]["provider_specific_fields"]["thinking_blocks"] == blocks


def test_a_reasoning_items_summary_goes_back_as_it_came():
    item = ITEM | {"encrypted_content": BLOB}
    (returned,) = restored(sent("responses", input=ASK)[1], {"output": [item]})["output"]
    assert "Helen" in returned["summary"][0]["text"]
    assert sent("responses", input=[*ASK, returned])[0]["input"][1] == item


@pytest.mark.parametrize("path", ["messages", "responses", "chat/completions"])
def test_reasoning_that_saw_a_group_is_left_out_of_a_later_decision(path):
    first, thought = [{"role": "user", "content": "<faith> I am a Hindu clerk."}], "A Hindu diet"
    block, request = (
        {"type": "thinking", "thinking": thought, "signature": "signed"},
        request_of(path, first)[1],
    )
    if path == "responses":
        item = ITEM | {"summary": [{"type": "summary_text", "text": thought}], "encrypted_content": "signed"}
        turns = restored(request, {"output": [item]})["output"]
    elif path == "messages":
        turns = [restored(request, {"role": "assistant", "content": [block]})]
    else:
        message = {"role": "assistant", "provider_specific_fields": {"thinking_blocks": [block]}}
        message |= _call(extra_content={"google": {"thought_signature": "signed"}})
        turns = [restored(request, {"choices": [{"message": message}]})["choices"][0]["message"]]
    same, decision = (
        json.dumps(request_of(path, [*first, *turns, {"role": "user", "content": text}])[0])
        for text in ("<clinical> And my diet?", "<decide> Should they hire me?")
    )
    assert thought in same and '"signed"' in same
    assert "Hindu" not in decision and '"signed"' not in decision


def test_a_new_tool_and_a_new_person_leave_earlier_stand_ins_alone():
    schema = {"properties": {"to": {"enum": ["Mary Okafor", "Helen Cole"]}}}
    tools = [
        {"function": {"name": "mail", "parameters": schema}},
        {"function": {"name": "ask", "description": "Ask John Das."}},
    ]
    turns = [*ASK, {"role": "assistant", "content": "Yes."}, {"role": "user", "content": "Oscar, and Mary."}]
    first, second, third = (
        sent(messages=turns[:said], tools=tools[:known])[0] for said, known in ((1, 1), (3, 1), (3, 2))
    )
    assert first["tools"] == second["tools"] == third["tools"][:1]
    assert first["messages"] == second["messages"][:1] and second["messages"] == third["messages"]
    assert not [name for name in ("Mary", "Helen", "John", "Oscar") if name in json.dumps(third)]
