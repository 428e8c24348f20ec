"""A string reaches the engine only if it was hidden, or a table says that it is no text."""

import json
from contextlib import suppress
from functools import cache
from typing import Literal, TypedDict

import pytest
from request_types import TYPES, fields
from served import prepared, sent

from dice_hf.serving.errors import Refusal
from dice_hf.serving.prompt import PromptWalk

NAME = "Helen Cole"
ASK = [{"role": "user", "content": "Thank Oscar Das."}]
NEEDED = {"completions": "prompt", "embeddings": "input", "responses": "input"}


@cache
def requests(path, kind=None):
    """Each field of the route's types, with a request that has the name in that field and nowhere else."""
    needed = NEEDED.get(path.split("/")[0])
    least = {needed: "Hi."} if needed else {"messages": [{"role": "user", "content": "Hi."}]}
    found = (field for one in ([kind] if kind else TYPES[path]) for field in fields(one, NAME))
    return list({json.dumps(field.value): (field, least | field.value) for field in found}.values())


def undecided(monkeypatch, path, kind=None):
    """The fields whose string, or whose kind of record, is left to the rules for what no table has."""
    found = []

    def other_field(self, value, place):
        if any(isinstance(one, str) for one in _leaves(value)):
            found.append(field.path)
        return value

    monkeypatch.setattr(PromptWalk, "other_field", other_field)
    monkeypatch.setattr(PromptWalk, "other_kind", lambda *_: found.append(field.path))
    for field, body in requests(path, kind):  # noqa: B007
        with suppress(Refusal):
            prepared(path, **body)
    return found


def _leaves(value):
    if not isinstance(value, dict | list):
        return [value]
    return [leaf for one in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(one)]


@pytest.mark.parametrize("path", TYPES)
def test_a_table_has_decided_each_field_of_the_clients_types(monkeypatch, path):
    assert len(requests(path)) > 3
    assert undecided(monkeypatch, path) == []


def test_a_field_that_a_client_adds_is_found_undecided(monkeypatch):
    class Reasoning(TypedDict):
        effort: str
        hint: str

    class Item(TypedDict):
        type: Literal["diary"]

    class Params(TypedDict):
        reasoning: Reasoning
        input: list[Item]

    assert undecided(monkeypatch, "responses", Params) == ["reasoning.hint", "input<diary>.type"]


@pytest.mark.parametrize("path", TYPES)
def test_a_name_in_any_field_of_the_clients_types_never_reaches_the_engine(path):
    leaks, hidden = [], 0
    for field, body in requests(path):
        if field.is_text:
            with suppress(Refusal):
                written = json.dumps(sent(path, **body)[0])
                leaks += [field.path] * any(word in written for word in NAME.split())
                hidden += "Parker" in written
    assert hidden and leaks == ["model"]  # A model may be called anything, spaces included.


@pytest.mark.parametrize(
    "given",
    [
        {"top_k": 3, "min_p": 0.1, "samplers": ["dry", "top_k"], "dry_sequence_breakers": ["\n", ":"]},
        {"logit_bias": [[15043, 1.0], ["Hello", False]], "lora": [{"id": 0, "scale": 0.5}]},
        {"grammar": 'root ::= "Yes" | "No"', "grammar_triggers": [{"type": 1, "value": "<call>"}]},
        {"json_schema": {"type": "object", "dependentRequired": {"mother": ["father"]}}},
        {"logits_processors": ["mary.Sam", {"qualname": "a.Oscar", "args": [1]}], "cache_salt": "Mary1"},
        {"kv_transfer_params": {"do_remote_decode": True, "remote_host": "oscar", "remote_block_ids": None}},
        {"provider": {"order": ["Oscar"]}, "reasoning": {"effort": "low"}, "some_new_path": "/a/b.gguf"},
    ],
)
def test_engines_own_parameters_pass(given):
    assert sent(messages=ASK, **given)[0].items() >= given.items()


@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"new": {"files_at": "/home/Helen/cv.txt"}}, "new.files_at"),
        ({"logit_bias": [["Helen", False]]}, "logit_bias"),
        ({"reasoning": {"effort": NAME}}, "reasoning.effort"),
        ({"messages": [*ASK, {"role": "tool", "tool_call_id": NAME}]}, r"messages\[1\].tool_call_id"),
        ({"messages": [ASK[0] | {"new": {"blob": "A" * 300}}]}, r"messages\[0\].new.blob"),
    ],
)
def test_a_field_that_hiding_would_break_is_refused_by_name(given, field):
    with pytest.raises(Refusal, match=field):
        sent(**{"messages": ASK} | given)


def test_an_unknown_field_is_hidden_at_any_depth_and_under_any_key():
    given = {"new": {"type": "Helen", "signature": "Helen"}, "reasoning": {"effort": "low", "hint": "Helen"}}
    body, _ = sent(messages=ASK, **given, client_metadata={"a": "helen"})
    assert "helen" not in json.dumps(body).lower() and body["reasoning"] == {"effort": "low", "hint": "Jamie"}


def test_two_peoples_cache_keys_stay_two():
    keys = {sent(messages=ASK, cache_salt=name)[0]["cache_salt"] for name in (NAME, "Oscar Das")}
    assert len(keys) == 2 and not any(" " in key for key in keys)
