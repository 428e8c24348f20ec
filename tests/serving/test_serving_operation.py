"""What an operator has: the log, metrics, probes, the environment, workers and a clean stop."""

import asyncio
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress

import httpx2
import psutil
import pytest
from listed import listed_detector
from served import client, delta, event, running, scripted, streamed, until
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from dice_hf.cli.main import build_parser, main
from dice_hf.serving.app import create_app

ASK = {"model": "m", "messages": [{"role": "user", "content": "Mrs. Helen Cole is a Hindu, she says."}]}


def get(url, path):
    return httpx2.get(url + path, trust_env=False, timeout=120)


def test_the_log_and_the_metrics_count_and_hold_no_text(caplog):
    def lines():
        return [record.message for record in caplog.records if record.name == "dice_hf.requests"]

    with caplog.at_level("INFO", "dice_hf.requests"), scripted() as server:
        response = server.client.chat.completions.with_raw_response.create(**ASK)
        get(server.url, "/Helen")
        until(lambda: len(lines()) == 2)
        metrics = get(server.url, "/metrics").text
    served, unknown = map(json.loads, lines())
    assert served["id"] == response.headers["x-dice-request-id"]
    assert (served["route"], served["status"], served["error"]) == ("chat/completions", 200, None)
    assert served["hidden"] == {"title": 1, "name": 1, "term": 1, "pronoun": 1}
    assert list(served["seconds"]) == ["hidden", "answered", "finished"]
    assert (unknown["route"], unknown["status"], unknown["error"]) == ("unknown", 404, "unknown_route")
    assert 'dice_requests_total{route="chat/completions",status="200"} 1.0' in metrics
    assert 'dice_hidden_total{kind="name"} 1.0' in metrics
    assert not [word for word in ("Helen", "Hindu", "female", "faith") if word in str(lines()) + metrics]


@pytest.mark.parametrize(("status", "ready"), [(200, 200), (401, 200), (404, 503), (503, 503)])
def test_ready_asks_the_engine_and_health_does_not(status, ready):
    async def reply(_):
        return Response(status_code=status)

    with scripted(reply) as server:
        assert get(server.url, "/health").json() == {"status": "ok", "waiting": 0} and not server.calls
        assert get(server.url, "/ready").status_code == ready


def test_not_ready_when_the_engine_is_down():
    with running(Starlette()) as gone:
        pass
    with running(create_app(listed_detector(), gone)) as url:
        assert get(url, "/ready").status_code == 503


def test_options_come_from_the_environment_and_the_command_line_wins(monkeypatch, capsys):
    given = {
        "PORT": "1",
        "MAX_BYTES": "5",
        "HIDE": "Cole, Helen\nOscar",
        "ALLOW_UNREADABLE": "true",
        "HOST": "",
        "PURPOSE": "decision",
        "NAME_THRESHOLD": "1",
    }
    for name, value in given.items():
        monkeypatch.setenv(f"DICE_HF_SERVE_{name}", value)
    args = build_parser().parse_args(["serve", "--port", "2"])
    assert (args.port, args.max_bytes, args.allow_unreadable, args.host) == (2, 5, True, "127.0.0.1")
    assert (args.hide, args.purpose, args.name_threshold) == (["Cole, Helen", "Oscar"], "decision", 1)
    monkeypatch.setenv("DICE_HF_SERVE_HIDES", "x")
    with pytest.raises(SystemExit):
        build_parser().parse_args(["serve"])
    assert "DICE_HF_SERVE_HIDES names no option" in capsys.readouterr().err


def test_the_parent_of_several_workers_leaves_the_gpu_alone_and_does_not_fork(monkeypatch):
    devices = []

    def load(_, device):
        devices.append(device)
        return listed_detector()

    def start(process):
        assert type(process) is multiprocessing.get_context("spawn").Process and devices == ["cpu"]
        build, listener = process._args
        listener.close()
        pickle.loads(pickle.dumps(build))()  # This is what the new process would call.
        raise KeyboardInterrupt

    monkeypatch.setattr("dice_hf.loading.load_detector", load)
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)
    monkeypatch.setattr("os.environ", os.environ.copy())
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", start)
    main(["serve", "--upstream=http://127.0.0.1:1", "--port=0", "--workers=2", "--device=cuda"])
    assert devices == ["cpu", "cuda"]


# The workers' application has no detector, so that no process needs to import torch.
EMPTY_SERVER = """
from starlette.applications import Starlette
from dice_hf.serving import workers
sockets = workers.listen("127.0.0.1", 0, 2)
print(sockets[0].getsockname()[1], flush=True)
workers.serve_in_workers(Starlette, sockets)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_workers_end_when_their_parent_is_killed():
    with psutil.Popen([sys.executable, "-c", EMPTY_SERVER], stdout=subprocess.PIPE, text=True) as server:
        url = f"http://127.0.0.1:{int(server.stdout.readline())}"
        status, workers = get(url, "/").status_code, server.children()
        try:
            server.kill()
            server.communicate(timeout=60)  # The pipe closes once each worker has ended.
        finally:
            kill(workers)
    assert status == 404 and workers


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.mark.pretrained
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_workers_share_their_metrics_and_finish_a_stream_on_sigterm():
    go, workers = threading.Event(), []

    async def engine(call):
        async def events():
            yield event(delta(content="Wait for it. "))
            while not go.is_set():
                await asyncio.sleep(0.01)
            yield event(delta(0, "stop", content="Thank you, Mx. Parker."))

        return streamed(events())

    def refuses_connections():
        try:
            return not get(url, "/health")
        except httpx2.TransportError:
            return True

    command = [sys.executable, "-m", "dice_hf", "serve", "--port", "0", "--workers", "2", "--device", "cpu"]
    with running(Starlette(routes=[Route("/{any:path}", engine, methods=["POST"])])) as upstream:
        environment = os.environ | {"DICE_HF_SERVE_UPSTREAM": upstream}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, text=True, **pipes) as server:
            try:
                url = server.stdout.readline().split()[-1].removesuffix("/v1")
                for _ in range(8):
                    get(url, "/nothing")
                until(lambda: 'route="unknown",status="404"} 8.0' in get(url, "/metrics").text, pause=0.1)
                stream = client(url).chat.completions.create(**ASK, stream=True)
                workers = psutil.Process(server.pid).children()
                server.terminate()
                until(refuses_connections, pause=0.1)
                go.set()
                text = "".join(chunk.choices[0].delta.content for chunk in stream)
                log = server.communicate(timeout=60)[1]  # The pipes close once each worker has ended.
            finally:
                server.terminate()
                go.set()
                kill(workers)
    assert text == "Wait for it. Thank you, Mrs. Cole."
    assert server.returncode == 0
    assert sorted(json.loads(line)["status"] for line in log.splitlines()) == [200] + [404] * 8
