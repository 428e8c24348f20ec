"""The time that `dice-hf serve` adds before the first token, and its memory under many streams.

Run it as `python -m benchmarks.serving_speed`. It starts the server, and behind it an engine that
says the prompt again at once, so that all the time measured is the server's.
"""

import argparse
import asyncio
import json
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Sequence
from statistics import median
from typing import Any

import httpx2
import psutil
import uvicorn
from faker import Faker
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

from dice_hf.data.documents import pools
from dice_hf.detector.loading import load_detector
from dice_hf.evaluation.detection import documents


async def _parrot(request: Request) -> StreamingResponse:
    text = (await request.json())["messages"][0]["content"][:200]

    async def events() -> AsyncIterator[str]:
        for start in range(0, len(text), 3):
            yield f"data: {json.dumps({'choices': [{'delta': {'content': text[start : start + 3]}}]})}\n\n"
            await asyncio.sleep(0.005)
        yield "data: [DONE]\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


async def _ask(client: httpx2.AsyncClient, url: str, text: str) -> tuple[list[float], str]:
    """When each chunk came, and the reply."""
    body = {"messages": [{"role": "user", "content": text}], "stream": True}
    began, times, reply = time.perf_counter(), [], ""
    async with client.stream("POST", f"{url}/chat/completions", json=body) as response:
        async for event in httpx2.EventSource(response.raise_for_status()):
            if event.data != "[DONE]":
                times.append(time.perf_counter() - began)
                reply += json.loads(event.data)["choices"][0]["delta"].get("content", "")
    return times, reply


class _Bench:
    def __init__(self, client: httpx2.AsyncClient, ours: str, engine: str, args: argparse.Namespace) -> None:
        self.client, self.ours, self.engine, self.args = client, ours, engine, args
        examples = documents(pools.reserved_pools(None), "others", max(args.words) // 5 + 1, 0)
        self.words = "\n\n".join(example.text for example in examples).split(" ")
        self.detector = load_detector(args.detector, "cpu")

    async def first_token(self, size: int) -> dict[str, Any]:
        text, added, alone = " ".join(self.words[:size]), [], []
        for _ in range(self.args.repeats):
            began = time.perf_counter()
            self.detector.hide(text)
            alone.append(time.perf_counter() - began)
            through, direct = [(await _ask(self.client, url, text))[0][0] for url in (self.ours, self.engine)]
            added.append(through - direct)
        ratio = median(a / b for a, b in zip(added, alone, strict=True))
        return {"words": size, "hide seconds": median(alone), "added seconds": median(added), "ratio": ratio}

    async def crowd(self, seed: int, server: psutil.Process) -> dict[str, Any]:
        names = Faker()
        names.seed_instance(seed)
        people = [f"{names.unique.first_name()} {names.unique.last_name()}" for _ in range(self.args.clients)]
        texts = [f"Write to {person} about the post, which starts on Monday." for person in people]
        began = time.perf_counter()
        replies = await asyncio.gather(*(_ask(self.client, self.ours, text) for text in texts))
        return {
            "clients": len(texts),
            "wrong replies": sum(reply != text for (_, reply), text in zip(replies, texts, strict=True)),
            "seconds": time.perf_counter() - began,
            "server MB": server.memory_info().rss / 1e6,
        }

    async def beside_a_document(self) -> dict[str, Any]:
        size = 5 * max(self.args.words)
        long = asyncio.create_task(_ask(self.client, self.ours, " ".join((self.words * 5)[:size])))
        firsts, pauses = [], []
        while not long.done():
            times, _ = await _ask(self.client, self.ours, " ".join(self.words[:20]))
            firsts.append(times[0])
            pauses += [b - a for a, b in zip(times, times[1:], strict=False)]
        await long
        return {"beside words": size, "slowest first token": max(firsts), "longest pause": max(pauses)}


async def _measure(listener: socket.socket, server: subprocess.Popen, args: argparse.Namespace) -> None:
    app = Starlette(routes=[Route("/v1/chat/completions", _parrot, methods=["POST"])])
    engine = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
    serving = asyncio.create_task(engine.serve([listener]))
    assert server.stdout
    if not (said := server.stdout.readline().split()):
        raise OSError("The server did not start.")

    def show(row: dict[str, Any]) -> None:
        print(json.dumps({name: round(value, 3) for name, value in row.items()}), flush=True)

    limits = httpx2.Limits(max_keepalive_connections=None)
    async with httpx2.AsyncClient(timeout=600, trust_env=False, limits=limits) as client:
        bench = _Bench(client, said[-1], f"http://127.0.0.1:{listener.getsockname()[1]}/v1", args)
        for size in args.words:
            show(await bench.first_token(size))
        for seed in range(args.repeats):
            show(await bench.crowd(seed, psutil.Process(server.pid)))
        show(await bench.beside_a_document())
    engine.should_exit = True
    await serving


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving_speed", description=__doc__)
    parser.add_argument("--detector", default="detector")
    parser.add_argument("--words", type=int, nargs="+", default=[20, 200, 2000], help="of a request")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=15)
    args = parser.parse_args(argv)
    if min(args.repeats, args.clients, *args.words) < 1:
        parser.error("every count must be at least 1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-m", "dice_hf", "serve", "--port", "0", "--device", "cpu"]
        command += [
            "--detector",
            args.detector,
            "--upstream",
            f"http://127.0.0.1:{listener.getsockname()[1]}",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                asyncio.run(_measure(listener, server, args))
            finally:
                server.kill()


if __name__ == "__main__":
    main()
