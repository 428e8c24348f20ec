"""The server on a loopback port, and a scripted engine for what a real one cannot be made to do."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import openai
import uvicorn
from listed import listed_detector
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from dice_hf.serving.app import create_app


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


@contextmanager
def running(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def client(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="secret", max_retries=0, timeout=120)


def event(chunk):
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n"


def delta(index=0, finish_reason=None, **fields):
    return {"choices": [{"index": index, "delta": fields, "finish_reason": finish_reason}]}


def streamed(events):
    return StreamingResponse(events, media_type="text/event-stream")


async def parrot(body):
    """Says the last message again, in pieces of two characters if it is to stream."""
    text = body["messages"][-1]["content"]
    if not body.get("stream"):
        return JSONResponse(
            {"choices": [{"index": 0, "message": {"content": text}}], "usage": {"total_tokens": 7}}
        )
    chunks = [delta(content=text[n : n + 2]) for n in range(0, len(text), 2)] + [delta(finish_reason="stop")]
    return streamed(iter([*map(event, chunks), "data: [DONE]\n\n"]))


@contextmanager
def scripted(reply=parrot, detector=None, **options):
    """Yields the server's `url`, a `client` of it, and the `calls` that reached the engine."""
    calls = []

    async def engine(call):
        body = json.loads(await call.body() or "null")
        calls.append(SimpleNamespace(body=body, headers=call.headers, url=call.url))
        return await reply(body)

    with (
        running(Starlette(routes=[Route("/{any:path}", engine, methods=["GET", "POST"])])) as upstream,
        running(create_app(detector or listed_detector(), upstream, **options)) as url,
        client(url) as ours,
    ):
        yield SimpleNamespace(url=url, client=ours, calls=calls)
