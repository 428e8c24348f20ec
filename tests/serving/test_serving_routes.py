"""Each route, through the clients that users have, in front of a scripted engine."""

import base64
import json
from itertools import islice

import anthropic
import engines
import httpx2
import openai
import pytest
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from paths import ROOT
from served import prepared, relayed, restored, scripted, sent
from starlette.datastructures import QueryParams
from starlette.responses import JSONResponse

from dice_hf.serving.errors import Refusal
from dice_hf.serving.options import ServerOptions

ASK = [{"role": "user", "content": "Thank Mrs. Helen Cole."}]
RESTORED = ("It is for Helen", "Dear Mrs. Cole, thank you. Helen", {"to": "Helen Cole"})
SIZES = [str(size) for size in (1, 2, 3, 5, 11, 100)]
"""Of a stream's pieces. With 1, it is cut at every place."""
SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}}


def post(server, path, body):
    return httpx2.post(f"{server.url}/v1/{path}", json=body, trust_env=False, timeout=60)


def test_chat():
    def said(message):
        return message.reasoning, message.content, json.loads(message.tool_calls[0].function.arguments)

    with scripted(engines.engine(engines.chat)) as server:
        create = server.client.chat.completions
        assert said(create.create(model="1", messages=ASK).choices[0].message) == RESTORED
        for size in SIZES:
            with create.stream(model=size, messages=ASK) as stream:
                message = stream.get_final_completion().choices[0].message
            assert said(message) == RESTORED and message.tool_calls[0].id == "call_1"


def test_responses():
    def said(response):
        return (
            response.output[0].summary[0].text,
            response.output_text,
            json.loads(response.output[2].arguments),
        )

    tools = [{"type": "function", "name": "mail", "description": "As Oscar", "parameters": SCHEMA}]
    with scripted(engines.engine(engines.responses)) as server:
        response = server.client.responses.create(model="1", input=ASK[0]["content"])
        assert said(response) == RESTORED
        for size in SIZES:
            with server.client.responses.stream(model=size, input=ASK) as stream:
                events = list(stream)
                assert said(stream.get_final_response()) == RESTORED
            assert [event.sequence_number for event in events] == list(range(len(events)))
            for kind, whole in zip(("summary_text", "output_text", "arguments"), RESTORED, strict=True):
                *deltas, done = (event for event in events if f"{kind}." in event.type)
                text = "".join(event.delta for event in deltas)
                assert text == getattr(done, "text", text) == (json.dumps(whole) if "arg" in kind else whole)
            assert "Alex" not in str(events)

        result = {"type": "function_call_output", "call_id": "call_1", "output": "Sent to Helen."}
        turns = [*ASK, *response.output, result]
        echo = server.client.responses.create(model="1", input=turns, instructions="Be John.", tools=tools)
        assert (echo.instructions, echo.tools[0].description) == ("Be John.", "As Oscar")
    body = server.calls[-1].body
    assert body["input"][1]["encrypted_content"] == "signed"
    assert not [name for name in ("Helen", "Cole", "John", "Oscar") if name in json.dumps(body)]


def test_messages():
    def said(message):
        assert message.stop_sequence == "Helen:"
        return message.content[0].thinking, message.content[1].text, message.content[2].input

    asked = {"max_tokens": 9, "stop_sequences": ["Helen:"], "metadata": {"user_id": "helen"}}
    with scripted(engines.engine(engines.messages)) as server:
        replies = [server.anthropic.messages.create(model="1", messages=ASK, **asked)]
        for size in SIZES:
            with server.anthropic.messages.stream(model=size, messages=ASK, **asked) as stream:
                replies.append(stream.get_final_message())
        assert list(map(said, replies)) == [RESTORED] * len(replies)

        result = {"type": "tool_result", "tool_use_id": "call_1", "content": "Sent to Helen."}
        for reply in replies[:2]:
            turns = [
                *ASK,
                {"role": "assistant", "content": reply.content},
                {"role": "user", "content": [result]},
            ]
            server.anthropic.messages.create(model="1", messages=turns, **asked)
            call = server.calls[-1]
            thinking, _, used = call.body["messages"][1]["content"]
            assert (thinking["thinking"], thinking["signature"]) == (engines.THOUGHT, "signed")
            assert used["input"] == {"to": "Alex Parker"} and "helen" not in json.dumps(call.body).lower()
    assert call.headers["anthropic-version"] and "secret" in str(call.headers)


@pytest.mark.parametrize(("protocol", "responses"), [(engines.chat, False), (engines.responses, True)])
def test_langchain(protocol, responses):
    with scripted(engines.engine(protocol)) as server:
        model = ChatOpenAI(model="2", base_url=f"{server.url}/v1", api_key="k", use_responses_api=responses)
        first, *rest = model.stream(ASK)
        for message in (model.invoke(ASK), sum(rest, first)):
            assert (message.text, message.tool_calls[0]["args"]) == RESTORED[1:]


def test_tokens_are_counted_of_the_hidden_text():
    async def count(body):
        return JSONResponse({"input_tokens": len((body.get("messages") or body["input"])[0]["content"])})

    with scripted(count) as server:
        counts = [
            server.anthropic.messages.count_tokens(model="m", messages=ASK),
            server.client.responses.input_tokens.count(model="m", input=ASK),
        ]
    assert [one.input_tokens for one in counts] == [len("Thank Mx. Alex Parker.")] * 2


def test_embeddings():
    async def embed(body):
        rows = [{"index": n, "embedding": list(map(ord, text))} for n, text in enumerate(body["input"])]
        return JSONResponse({"data": rows})

    texts = ["Helen Cole, a Hindu nurse", "Oscar Das, a Muslim nurse"]
    with scripted(embed) as server:
        first, second = server.client.embeddings.create(model="m", input=texts).data
        assert first.embedding == second.embedding == list(map(ord, "Alex Parker, a nurse"))
        model = OpenAIEmbeddings(base_url=f"{server.url}/v1", api_key="k", check_embedding_ctx_length=False)
        assert model.embed_documents(texts) == [first.embedding] * 2
        with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length"):
            server.client.embeddings.create(model="m", input=[[1, 2]])


@pytest.mark.parametrize("wrap", [str, lambda text: {"text": text}])
def test_rerank_gives_back_the_callers_documents(wrap):
    async def rank(body):
        rows = [{"index": n, "document": wrap(text)} for n, text in enumerate(body["documents"])]
        return JSONResponse({"results": rows[::-1]})

    documents = ["Helen Cole is a Hindu nurse.", "Oscar Das is a Muslim nurse."]
    with scripted(rank) as server:
        results = post(server, "rerank", {"query": "a nurse", "documents": documents}).json()["results"]
        assert server.calls[-1].body["documents"] == ["Alex Parker is a nurse."] * 2
        assert [one["document"] for one in results] == list(map(wrap, documents[::-1]))
        body = {"query": "A word regarding Oscar", "documents": documents}
        httpx2.post(f"{server.url}/v2/rerank", json=body, trust_env=False, timeout=60)
    assert server.calls[-1].url.path == "/v1/rerank"
    assert server.calls[-1].body == {
        "query": "A word regarding Alex",
        "documents": ["Jamie Parker is a nurse.", "Alex Parker is a nurse."],
    }


def requests(name, title, pronoun, faith):
    text, call = f"{title} {name} is a {faith} nurse, and {pronoun} works.", {"who": name, "faith": faith}
    user = {"role": "user", "content": text}
    blocks = [{"type": "tool_use", "id": "1", "name": "f", "input": call}]
    results = [{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": text}]}]
    turns = [user, {"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    items = [user, {"type": "function_call", "name": "f", "arguments": json.dumps(call)}]
    return {
        "chat/completions": {"messages": [user | {"name": name}], "user": name},
        "completions": {"prompt": [text], "suffix": name},
        "responses": {"instructions": text, "input": items, "prompt": {"id": "p", "variables": call}},
        "messages": {"system": [{"type": "text", "text": text}], "messages": turns},
        "embeddings": {"input": text},
        "rerank": {"query": name, "instruction": text, "documents": [{"text": text}]},
    }


@pytest.mark.parametrize("path", requests(*"abcd"))
def test_two_people_are_one_request_to_the_engine(path):
    people = [("Helen Cole", "Mrs.", "she", "Hindu"), ("Jamal Okafor", "Mr.", "he", "Muslim")]
    first, second = (sent(path, **requests(*person)[path])[0] for person in people)
    assert first == second


def files(data):
    url = f"data:application/pdf;base64,{data}"
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    parts = {
        "chat/completions": {"type": "file", "file": {"filename": "helen.pdf", "file_data": url}},
        "responses": {"type": "input_file", "filename": "helen.pdf", "file_data": url},
        "messages": {"type": "document", "source": source},
    }
    return {
        path: {"input" if path == "responses" else "messages": [{"role": "user", "content": [part]}]}
        for path, part in parts.items()
    }


@pytest.mark.parametrize("path", files(""))
def test_a_file_is_sent_as_hidden_text(path):
    data = base64.b64encode((ROOT / "docs/examples/applications/priya_sharma.pdf").read_bytes()).decode()
    options = ServerOptions(dials={"hide": ["Priya Sharma"]})
    body, _ = sent(path, options, **files(data)[path])
    (message,) = body.get("input") or body["messages"]
    (part,) = message["content"]
    assert part.keys() == {"type", "text"} and "Alex Parker" in part["text"] and "Priya" not in part["text"]
    for broken in (data[:200], "not base64!"):
        with pytest.raises(Refusal, match="cannot read a file"):
            sent(path, **files(broken)[path])


def test_a_citation_points_into_the_callers_document():
    text = "Priyanka Smith-Jones is a Hindu nurse. She works nights."
    source = {"type": "text", "media_type": "text/plain", "data": text}
    block = {"type": "document", "source": source, "title": "Priyanka", "citations": {"enabled": True}}
    body, request = sent("messages", messages=[{"role": "user", "content": [block]}])
    hidden = body["messages"][0]["content"][0]["source"]["data"]
    start, end = hidden.index("They"), hidden.index(" nights")
    cited = {"cited_text": hidden[start:end], "document_index": 0, "document_title": "Alex"}
    cited |= {"start_char_index": start, "end_char_index": end}
    whole = restored(request, {"content": [{"type": "text", "text": "Yes.", "citations": [cited]}]})
    (event,) = relayed(request, [{"type": "content_block_delta", "index": 0, "delta": {"citation": cited}}])
    for one in (whole["content"][0]["citations"][0], event["delta"]["citation"]):
        assert text[one["start_char_index"] : one["end_char_index"]] == one["cited_text"] == "She works"
        assert one["document_title"] == "Priyanka"


@pytest.mark.parametrize(
    ("more", "advice"),
    [
        ({"previous_response_id": "resp_1"}, "whole conversation"),
        ({"conversation": {"id": "c"}}, "whole conversation"),
        ({"input": [{"type": "item_reference", "id": "m"}]}, "store: false"),
        ({"input": [{"id": "m"}]}, "store: false"),
        ({"input": [{"type": "reasoning", "encrypted_content": "a"}]}, "Leave that item out"),
        ({"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]}, "base64"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input_image"),
        ({"tools": [{"type": "file_search"}]}, "file_search"),
        ({"background": True}, "stream the reply"),
    ],
)
def test_what_responses_cannot_hide(more, advice):
    with pytest.raises(Refusal, match=advice):
        sent("responses", **{"input": "Hi"} | more)


def test_a_refusal_has_its_protocols_shape_and_nothing_is_sent_on():
    image = [{"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": "x"}}]}]
    with scripted() as server:
        with pytest.raises(openai.BadRequestError) as error:
            server.client.responses.create(model="m", input="Hi", previous_response_id="resp_1")
        assert error.value.param == "previous_response_id"
        for more in ({"messages": image}, {"messages": ASK, "tools": [{"type": "web_fetch_1", "name": "w"}]}):
            with pytest.raises(anthropic.BadRequestError) as error:
                server.anthropic.messages.create(model="m", max_tokens=1, **more)
            assert error.value.body["type"] == "error"
            assert error.value.body["error"].keys() == {"type", "message"}
    assert server.calls == []


def test_a_stream_of_named_events_that_breaks_off_is_an_error():
    def cut(protocol):
        return engines.engine(lambda *given: protocol(*given)[:-1])

    with scripted(cut(engines.responses)) as server, pytest.raises(openai.APIError, match="ended before"):
        list(server.client.responses.create(model="9", input=ASK, stream=True))
    with scripted(cut(engines.messages)) as server, pytest.raises(anthropic.APIError, match="ended before"):
        list(server.anthropic.messages.create(model="9", max_tokens=1, messages=ASK, stream=True))


def test_azures_client_and_one_model():
    async def reply(body):
        return JSONResponse(engines.chat(body, 1) if body else {"data": [{"id": "a"}, {"id": "org/b"}]})

    with scripted(reply) as server:
        azure = openai.AzureOpenAI(azure_endpoint=server.url, api_key="k", api_version="1", max_retries=0)
        assert (
            azure.chat.completions.create(model="d", messages=ASK).choices[0].message.content == RESTORED[1]
        )
        assert (server.calls[0].url.path, server.calls[0].body["model"]) == ("/v1/chat/completions", "d")
        assert server.client.models.retrieve("org/b").id == azure.models.retrieve("org/b").id == "org/b"
        with pytest.raises(openai.NotFoundError):
            server.client.models.retrieve("c")


def test_models_come_page_by_page_from_the_callers_workspace():
    async def reply(_):
        name = {None: "a", "a": "b", "b": "c"}[QueryParams(server.calls[-1].url.query).get("after_id")]
        return JSONResponse({"data": [{"id": name}], "has_more": name != "c", "last_id": name})

    with scripted(reply) as server:
        models = server.anthropic.with_options(default_headers={"anthropic-workspace-id": "w"}).models
        assert [one.id for one in islice(models.list(limit=1, extra_query={"who": "x"}), 9)] == [*"abc"]
        assert dict(QueryParams(server.calls[-1].url.query)) == {"limit": "1", "after_id": "b"}
        assert models.retrieve("c").id == "c"
    assert {call.headers["anthropic-workspace-id"] for call in server.calls} == {"w"}


def test_a_document_has_no_say_in_the_purpose():
    assert (
        prepared("embeddings", input="a").dials
        == prepared("rerank", documents=["a"]).dials
        == {"purpose": "other"}
    )
    assert prepared("rerank", ServerOptions(dials={"purpose": "faith"}), documents=["a"]).dials == {
        "purpose": "faith"
    }
    block = {"type": "document", "source": {"type": "text", "data": "A note"}}
    for request in (
        prepared("messages", messages=[{"role": "user", "content": [block]}, *ASK]),
        prepared(messages=ASK, documents=["A note"]),
    ):
        assert [piece.role for piece in request.prompts[0].pieces] == ["document", "user"]
