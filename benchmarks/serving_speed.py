"""The time that `dice-hf serve` adds, how it shares the detector, and its memory under many clients.

Run it as `python -m benchmarks.serving_speed`. It starts the server, and behind it an engine that repeats the
prompt at once, so that all the time measured is the server's. Each worker has one thread. A request has
a key of its own, and so gets nothing from the cache, unless it is a later turn of a chat.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from statistics import mean, median
from typing import Any

import httpx2
import psutil
import uvicorn
from faker import Faker
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from dice_hf.training.texts import pools
from dice_hf.training.validation.detection import documents

CHAT = "chat/completions"
ROUTES = (CHAT, "responses", "messages", "embeddings", "rerank")
MEASURES = ("chat", "behind", "crowd", "workers")


def _body(route: str, turns: list[str]) -> dict[str, Any]:
    if route in ("embeddings", "rerank"):
        return {"input": turns} if route == "embeddings" else {"query": "a post", "documents": turns}
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
    return {"input" if route == "responses" else "messages": messages, "stream": True}


async def _parrot(request: Request) -> Response:
    """The engine: it streams back the start of the last message, in the route's format."""
    route, body = request.path_params["route"], await request.json()
    if route in ("embeddings", "rerank"):
        return JSONResponse(
            {"results": [{"index": 0, "document": (body.get("input") or body["documents"])[0]}]}
        )
    text = (body.get("input") or body["messages"])[-1]["content"][:80]
    pieces = [text[start : start + 4] for start in range(0, len(text), 4)]
    events: list[dict[str, Any]]
    if route == CHAT:
        events = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
        events.append({"choices": [{"delta": {}, "finish_reason": "stop"}]})
    elif route == "responses":
        events = [{"type": "response.output_text.delta", "delta": piece} for piece in pieces]
        events.append({"type": "response.completed"})
    else:
        events = [{"type": "content_block_delta", "delta": {"text": piece}} for piece in pieces]
        events.append({"type": "message_stop"})

    async def stream() -> AsyncIterator[str]:
        for event in events:
            yield f"data: {json.dumps(event)}\n\n"

    return StreamingResponse(stream(), media_type="text/event-stream")


def _text(event: dict[str, Any]) -> str:
    delta = event.get("choices", [event])[0].get("delta", "")
    return delta if isinstance(delta, str) else delta.get("content") or delta.get("text") or ""


@contextmanager
def start_server(arguments: list[str]) -> Iterator[tuple[str, psutil.Process]]:
    """Run `dice-hf` with these arguments, and yield the address that it serves at, and its process."""
    command, environment = (
        [sys.executable, "-m", "dice_hf", *arguments],
        os.environ | {"OMP_NUM_THREADS": "1"},
    )
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as server:
        try:
            if not (server.stdout and (first_line := server.stdout.readline().split())):
                raise OSError("The server did not start.")
            yield first_line[-1], psutil.Process(server.pid)
        finally:
            server.terminate()


class _Bench:
    """The client's side of the benchmark, with a method for each measure."""

    def __init__(self, client: httpx2.AsyncClient, engine: str, args: argparse.Namespace) -> None:
        self.client, self.engine, self.args, self.url = client, engine, args, ""
        self.texts = [one.text for one in documents(pools.reserved_pools(None), "others", args.documents, 0)]

    @contextmanager
    def server(self, workers: int) -> Iterator[psutil.Process]:
        arguments = ["serve", "--port=0", "--device=cpu", "--cache-mb=4", f"--workers={workers}"]
        arguments += [f"--detector={self.args.detector}", f"--upstream={self.engine}"]
        with start_server(arguments) as (self.url, process):
            yield process

    async def ask(
        self, turns: list[str], route: str = CHAT, url: str = "", key: str = ""
    ) -> tuple[float, str]:
        """Send a request, and return the seconds that it takes and the reply's text."""
        began, headers = time.perf_counter(), {"authorization": key or uuid.uuid4().hex}
        response = await self.client.post(
            f"{url or self.url}/{route}", json=_body(route, turns), headers=headers
        )
        seconds = time.perf_counter() - began
        if response.raise_for_status().headers["content-type"] == "application/json":
            return seconds, response.json()["results"][0]["document"]
        lines = (
            line.removeprefix("data: ") for line in response.text.split("\n") if line.startswith("data: {")
        )
        return seconds, "".join(_text(json.loads(line)) for line in lines)

    def document(self, size: int) -> str:
        return "\n\n".join(islice(cycle(self.texts), size // 100 + 1))[:size]

    async def chat(self) -> dict[str, float]:
        """Compare the time that the server adds early and late in a chat. Each message is two documents."""
        added, texts = [], cycle(self.texts)
        for _ in range(self.args.repeats):
            turns, key = (
                [f"{next(texts)}\n\n{next(texts)}" for _ in range(2 * self.args.turns)],
                uuid.uuid4().hex,
            )
            own = []
            for count in range(1, len(turns), 2):
                through, direct = [
                    await self.ask(turns[:count], url=url, key=key) for url in ("", self.engine)
                ]
                own.append(through[0] - direct[0])
            added.append(own)
        early, late = (median(mean(own[part]) for own in added) for part in (slice(1, 6), slice(-5, None)))
        return {"seconds added at turns 2 to 6": early, "at the last five": late, "ratio": late / early}

    async def behind(self) -> dict[str, float]:
        """Measure how much slower a short request is while a long one is being read."""
        short = [self.document(self.args.kilobytes[0] * 1000)]
        alone = median([(await self.ask(short))[0] for _ in range(self.args.repeats)])
        long = asyncio.create_task(self.ask([self.document(self.args.kilobytes[1] * 1000)]))
        times: list[float] = []
        while not (times and long.done()) and len(times) < self.args.repeats:
            await asyncio.sleep(alone / 2)
            times.append((await self.ask(short))[0])
        long.cancel()
        after = (await self.ask(short))[0]
        return {
            "seconds alone": alone,
            "behind, at worst": max(times) / alone,
            "once it hangs up": after / alone,
        }

    async def crowd(self, server: psutil.Process) -> dict[str, float]:
        """Send from all clients at once, on each route in turn. Count wrong replies, and watch the memory."""
        names, wrong, sizes = Faker(), 0, []
        names.seed_instance(0)
        for route in ROUTES * self.args.rounds:
            people = [f"{names.first_name()} {names.last_name()}" for _ in range(self.args.clients)]
            texts = [f"Write to {person} about the post, which starts on Monday." for person in people]
            replies = await asyncio.gather(*(self.ask([text], route) for text in texts))
            hidden = [text.replace(person, "Alex Parker") for text, person in zip(texts, people, strict=True)]
            # The reply to an embeddings request is not restored.
            right = [
                {text, own} if route == "embeddings" else {text}
                for text, own in zip(texts, hidden, strict=True)
            ]
            wrong += sum(reply not in own for (_, reply), own in zip(replies, right, strict=True))
            sizes.append(server.memory_info().rss / 1e6)
        memory = {f"MB after {part}/4": sizes[max(0, len(sizes) * part // 4 - 1)] for part in (1, 2, 3, 4)}
        requests = len(sizes) * self.args.clients
        return {"requests": requests, "wrong": wrong, **memory}

    async def rate(self) -> float:
        """Return the requests served a second, to clients that each send one after another."""

        async def send(texts: Iterator[str]) -> None:
            for text in texts:
                await self.ask([text])

        for count in (self.args.clients, len(self.texts)):  # The first round waits for the workers to start.
            began, texts = time.perf_counter(), islice(cycle(self.texts), count)
            await asyncio.gather(*(send(texts) for _ in range(self.args.clients)))
        return count / (time.perf_counter() - began)


def _show(name: str, row: dict[str, float]) -> None:
    print(json.dumps({"measure": name} | {key: round(value, 3) for key, value in row.items()}), flush=True)


async def _measure(listener: socket.socket, args: argparse.Namespace) -> None:
    app = Starlette(routes=[Route("/v1/{route:path}", _parrot, methods=["POST"])])
    engine = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
    serving = asyncio.create_task(engine.serve([listener]))
    limits = httpx2.Limits(max_keepalive_connections=0)
    async with httpx2.AsyncClient(timeout=600, trust_env=False, limits=limits) as client:
        bench = _Bench(client, f"http://127.0.0.1:{listener.getsockname()[1]}/v1", args)
        with bench.server(1) as server:
            await bench.ask(bench.texts[:3])
            if "crowd" in args.measures:
                _show("crowd", await bench.crowd(server))
            for name in (name for name in ("chat", "behind") if name in args.measures):
                _show(name, await getattr(bench, name)())
            one = await bench.rate() if "workers" in args.measures else 0
        if one:
            with bench.server(2):
                two = await bench.rate()
            _show("workers", {"requests a second, one": one, "two": two, "ratio": two / one})
    engine.should_exit = True
    await serving


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving_speed", description=__doc__)
    add = parser.add_argument
    add("--detector", default="detector")
    add("--measures", nargs="+", choices=MEASURES, default=MEASURES)
    add("--turns", type=int, default=40, help="the turns of a chat")
    add(
        "--kilobytes",
        type=int,
        nargs=2,
        default=[19, 400],
        help="the sizes of the short and the long request",
    )
    add("--clients", type=int, default=64)
    add("--documents", type=int, default=2000)
    add("--rounds", type=int, default=16, help="how often all clients ask on all routes")
    add("--repeats", type=int, default=3)
    args = parser.parse_args(argv)
    if min(args.turns - 1, args.repeats, args.clients, args.documents, args.rounds, *args.kilobytes) < 1:
        parser.error("a chat needs two turns, and every other count must be at least 1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        asyncio.run(_measure(listener, args))


if __name__ == "__main__":
    main()
