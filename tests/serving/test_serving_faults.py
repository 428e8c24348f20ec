"""The server's limits, and what it does when the engine, the detector or the caller fails."""

import asyncio
import copy
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx2
import openai
import pytest
from listed import MEN, WOMEN, listed_detector
from served import client, delta, event, parrot, running, scripted, streamed, until
from starlette.responses import JSONResponse, RedirectResponse, Response

from dice_hf.cli.main import main
from dice_hf.serving import batching
from dice_hf.serving.app import create_app

ASK = {"model": "m", "messages": [{"role": "user", "content": "Thank Helen Cole."}]}


def chat(server, text="Thank Helen Cole.", **options):
    return server.client.chat.completions.create(
        model="m", messages=[{"role": "user", "content": text}], **options
    )


def text_of(stream):
    return "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)


def post(server, path="/v1/chat/completions", **options):
    return httpx2.post(server.url + path, trust_env=False, timeout=60, **options)


def watched(before):
    """The listed detector, which calls `before` with the texts of each batch, and its pause."""
    detector = copy.copy(listed_detector())

    def runner(dials):
        own = listed_detector().runner(dials)
        tag = own.tag

        def first_pass(passages):
            own.tag = tag
            before([passage.text for passage in passages], own.pause)
            return tag(passages)

        own.tag = first_pass
        return own

    detector.runner = runner
    return detector


def test_the_key_and_the_usage_pass_and_other_headers_do_not():
    async def reply(body):
        response = await parrot(body)
        response.headers.update({"set-cookie": "a=b", "x-ratelimit-remaining-requests": "5"})
        return response

    with scripted(reply) as server:
        for _ in range(2):
            headers = {"x-user": "Helen", "authorization": "Bearer key"}
            response = post(server, "/v1/chat/completions?who=Helen", json=ASK, headers=headers)
    call = server.calls[-1]
    assert call.body["messages"][0]["content"] == "Thank Alex Parker."
    assert (call.url.path, call.url.query, call.headers["authorization"]) == (
        "/v1/chat/completions",
        "",
        "Bearer key",
    )
    assert not {"x-user", "cookie"} & {*call.headers} and "set-cookie" not in response.headers
    assert response.headers["x-ratelimit-remaining-requests"] == "5"
    assert response.json() == {
        "choices": [{"index": 0, "message": {"content": "Thank Helen Cole."}}],
        "usage": {"total_tokens": 7},
    }


@pytest.mark.parametrize("status", [401, 429, 503])
def test_the_engines_errors_pass(status):
    async def reply(_):
        return JSONResponse({"error": {"message": "busy"}}, status, {"retry-after": "9"})

    with scripted(reply) as server, pytest.raises(openai.APIStatusError) as error:
        chat(server, stream=True)
    assert (error.value.status_code, error.value.body) == (status, {"message": "busy"})
    assert error.value.response.headers["retry-after"] == "9"


async def silent(_):
    await asyncio.sleep(60)


async def redirecting(_):
    return RedirectResponse("/elsewhere")


async def garbled(_):
    return Response("<html>")


@pytest.mark.parametrize(("reply", "status"), [(silent, 504), (redirecting, 502), (garbled, 502)])
def test_an_engine_that_gives_no_reply(reply, status):
    with scripted(reply, timeout=0.2 if reply is silent else 60) as server:
        response = post(server, json=ASK)
    assert (response.status_code, response.json()["error"]["type"]) == (status, "server_error")


def test_an_engine_that_is_down():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        app = create_app(listed_detector(), f"http://127.0.0.1:{closed.getsockname()[1]}")
        with running(app) as url, pytest.raises(openai.InternalServerError, match="connection to the engine"):
            client(url).models.list()


@pytest.mark.parametrize("ending", ["cut", "quiet", "error"])
def test_a_stream_that_breaks_off_is_an_error_and_shows_no_half_of_a_stand_in(ending):
    async def events():
        yield event(delta(content="Thank you very much\u2028 Al"))
        if ending == "cut":
            raise ConnectionError
        if ending == "error":
            yield event({"error": {"message": "out of memory"}})

    async def reply(_):
        return streamed(events())

    seen = []
    with scripted(reply) as server, pytest.raises(openai.APIError, match="engine|out of memory"):
        seen.extend(chunk.choices[0].delta.content for chunk in chat(server, stream=True))
    assert seen == ["Thank you very much\u2028 "]


@pytest.mark.parametrize("stream", [True, False])
def test_a_caller_that_hangs_up_closes_the_connection_to_the_engine(stream):
    ended = threading.Event()

    async def engine(scope, receive, send):
        if scope["type"] == "http":
            if stream:
                await send(
                    {"type": "http.response.start", "status": 200, "headers": streamed([]).raw_headers}
                )
            asked.set()
            while (await receive())["type"] != "http.disconnect":
                pass
            ended.set()

    asked = threading.Event()
    with running(engine) as upstream, running(create_app(listed_detector(), upstream)) as url:
        body = httpx2.Request("POST", url, json=ASK | {"stream": stream}).content
        with socket.create_connection(("127.0.0.1", httpx2.URL(url).port)) as caller:
            caller.sendall(
                b"POST /v1/chat/completions HTTP/1.1\r\nhost: a\r\ncontent-length: %d\r\n\r\n" % len(body)
            )
            caller.sendall(body)
            assert asked.wait(60)
            assert not stream or caller.recv(12) == b"HTTP/1.1 200"
            assert not ended.is_set()
        assert ended.wait(60)


def test_if_the_detector_fails_nothing_goes_on_and_no_text_is_logged(caplog):
    def fail(texts, _):
        raise RuntimeError(texts[0])

    with caplog.at_level("INFO"), scripted(detector=watched(fail)) as server:
        response = post(server, json=ASK)
    assert (response.status_code, server.calls) == (500, [])
    assert "RuntimeError" in caplog.text and "Helen" not in caplog.text + response.text


def test_limits_and_unknown_routes():
    with scripted(max_bytes=300_000, max_depth=5) as server:
        foreign = ASK | {"messages": [{"role": "user", "content": "Мария пришла"}]}
        responses = [
            (413, post(server, content=b" " * 300_001)),
            (413, post(server, content=iter([b" " * 200_000] * 2))),
            (400, post(server, json=ASK | {"a": [[[[[]]]]]})),
            (400, post(server, content=b"[" * 200_000)),
            *(
                (400, post(server, content=body))
                for body in (b"", b"[]", b"\xff", b'{"a": NaN}', b'{"a": "\\ud800"}')
            ),
            (400, post(server, json=foreign)),
            (404, post(server, "/v1/moderations", json={"input": "Helen"})),
            (405, post(server, "/v1/models", json=ASK)),
        ]
        assert server.calls == []
        assert post(server, json=ASK | {"a": [[[[]]]]}).status_code == 200
    for status, response in responses:
        assert response.status_code == status
        assert response.json()["error"].keys() == {"message", "type", "param", "code"}


def waiting(server):
    return httpx2.get(f"{server.url}/health", trust_env=False).json()["waiting"]


def test_waiting_requests_share_a_batch_and_one_too_many_is_turned_away():
    go, batches = threading.Event(), []

    def before(texts, _):
        batches.append(texts)
        assert go.wait(60)
        if "poison" in texts:
            raise RuntimeError

    with scripted(detector=watched(before), max_waiting=4) as server, ThreadPoolExecutor(4) as pool:
        replies = []
        for text in ("Mary", "Helen", "Oscar", "poison"):
            replies.append(pool.submit(chat, server, text))
            until(lambda: waiting(server) == len(replies))
        with pytest.raises(openai.RateLimitError):
            chat(server)
        go.set()
        assert [reply.result().choices[0].message.content for reply in replies[:3]] == [
            "Mary",
            "Helen",
            "Oscar",
        ]
        assert replies[3].exception().status_code == 500
    assert batches[:2] == [["Mary"], ["Helen", "Oscar", "poison"]]


def endless(text):
    """A detector that reads this text until `go` is set or it is stopped."""
    state = SimpleNamespace(go=threading.Event(), began=threading.Event(), stopped=threading.Event())

    def before(texts, pause):
        if text in texts:
            state.began.set()
            try:
                while not state.go.wait(0.01):
                    pause()
            finally:
                state.stopped.set()

    return watched(before), state


LONG = "Helen came. " * 10


def test_a_long_document_gives_way_to_a_shorter_one(monkeypatch):
    monkeypatch.setitem(batching.BATCH_CHARACTERS, "cpu", 50)
    monkeypatch.setattr(batching, "SECONDS_PER_CHARACTER", 1)
    detector, reading = endless(20 * LONG)
    with scripted(detector=detector) as server, ThreadPoolExecutor(1) as pool:
        slow = pool.submit(chat, server, 20 * LONG)
        assert reading.began.wait(60)
        assert chat(server, LONG).choices[0].message.content == LONG
        assert not slow.done() and waiting(server) == 1
        reading.go.set()
        assert slow.result().choices[0].message.content == 20 * LONG


def test_reading_stops_when_its_caller_has_gone():
    detector, reading = endless(LONG)
    with scripted(detector=detector) as server:
        body = json.dumps(ASK | {"messages": [{"role": "user", "content": LONG}]}).encode()
        with socket.create_connection(("127.0.0.1", httpx2.URL(server.url).port)) as caller:
            caller.sendall(b"POST /chat/completions HTTP/1.1\r\nhost: a\r\n")
            caller.sendall(b"content-length: %d\r\n\r\n%s" % (len(body), body))
            assert reading.began.wait(60)
        assert reading.stopped.wait(60)
        assert (waiting(server), server.calls) == (0, [])


def test_a_comment_in_a_stream_is_passed_on():
    async def reply(_):
        return streamed(iter([": ping\r\n\r\n", event(delta(0, "stop", content="Alex")), "data: [DONE]"]))

    with scripted(reply) as server:
        lines = post(server, json=ASK).text.split("\n\n")
    assert (lines[0], lines[2]) == (": ping", "data: [DONE]") and "Helen" in lines[1]


def test_64_streams_each_get_their_own_names():
    texts = [f"{(WOMEN + MEN)[n % 11]} Co{'lmnoprst'[n // 8]}{'aeiouybd'[n % 8]} paid." for n in range(64)]
    with scripted() as server, ThreadPoolExecutor(64) as pool:
        assert list(pool.map(lambda text: text_of(chat(server, text, stream=True)), texts)) == texts
    assert {call.body["messages"][0]["content"] for call in server.calls} == {"Alex Parker paid."}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--upstream", "localhost:8000"], "must be an address"),
        (["--allow-dials", "strength"], "Unknown dial"),
        (["--attributes", "height"], "Unknown attribute"),
        (["--max-waiting", "0"], "must be above 0"),
        (["--port", "70000"], "--port must be"),
        (["--workers", "0"], "--workers must be"),
    ],
)
def test_the_command_refuses_bad_options_before_it_listens(checkpoint, capsys, arguments, message):
    assert main(["serve", "--upstream", "http://127.0.0.1:1", "--detector", str(checkpoint), *arguments]) == 1
    assert message in capsys.readouterr().err
