"""The server on a loopback port, and a scripted engine for what a real one cannot be made to do."""

import json
import multiprocessing
import os
import socket
import sys
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import anthropic
import httpx2
import openai
import torch
import uvicorn
from listed import listed_detector
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from dice_hf.serving.app import create_app
from dice_hf.serving.options import ServerOptions
from dice_hf.serving.replies import ReplyWalk
from dice_hf.serving.requests import ApiRequest
from dice_hf.serving.routes import ROUTES


def until(condition, seconds=60, pause=0.01):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)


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


@contextmanager
def engine_process(*command, main=None):
    """Yields the address of a real engine, once it is up.

    An engine in Python may give its `main` function. It is then forked, which saves importing torch again.
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [*command, "--host", "127.0.0.1", "--port", port]

    def run():
        if main is None:
            os.execvp(command[0], command)
        torch.set_num_threads(1)  # A forked process has lost its parent's pool of threads.
        multiprocessing.get_context = lambda *_: forking  # The engine starts a process for its model.
        sys.argv = command
        main()

    def is_up():
        assert process.is_alive()
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

    forking = multiprocessing.get_context("fork")
    process = forking.Process(target=run)
    process.start()
    try:
        until(is_up, 600, pause=0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.join()


def client(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="secret", max_retries=0, timeout=120)


def anthropic_client(url):
    return anthropic.Anthropic(base_url=url, api_key="secret", max_retries=0, timeout=120)


def event(chunk):
    name = f"event: {chunk['type']}\n" if "type" in chunk else ""
    return f"{name}data: {json.dumps(chunk, ensure_ascii=False)}\n\n"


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
    """Yields the server's `url`, OpenAI's `client` and `anthropic`'s, and the `calls` of the engine."""
    calls = []

    async def engine(call):
        body = json.loads(await call.body() or "null")
        calls.append(SimpleNamespace(body=body, headers=call.headers, url=call.url))
        return await reply(body)

    with (
        running(Starlette(routes=[Route("/{any:path}", engine, methods=["GET", "POST"])])) as upstream,
        running(create_app(detector or listed_detector(), upstream, **options)) as url,
        client(url) as ours,
        anthropic_client(url) as theirs,
    ):
        yield SimpleNamespace(url=url, client=ours, anthropic=theirs, calls=calls)


def prepared(path=None, options=None, **body):
    """The request, before the detector has read it."""
    path = path or ("chat/completions" if "messages" in body else "completions")
    return ApiRequest(next(route for route in ROUTES if route.path == path), body, options or ServerOptions())


def sent(path=None, options=None, detector=None, **body):
    """The body that would reach the engine, and the request. No socket is opened."""
    request = prepared(path, options, **body)
    detector = detector or listed_detector()
    hidden = detector.hide_each(
        [prompt.pieces for prompt in request.prompts], detector.dials(**request.dials)
    )
    return request.hidden_body(hidden), request


def restored(request, body):
    return ReplyWalk(request, is_complete=True).restore(body)[-1]


def relayed(request, events):
    reply = ReplyWalk(request, is_complete=False)
    return [one for event in events for one in reply.restore(event)] + reply.last_events()
