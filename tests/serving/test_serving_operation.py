"""What an operator has: the log, metrics, probes, the environment, workers and a clean stop."""

import asyncio
import json
import os
import signal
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

from dice_hf.cli.main import build_parser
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


@pytest.mark.pretrained
@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_workers_share_their_metrics_and_finish_a_stream_when_their_parent_ends(ending):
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
                until(lambda: 'route="unknown",status="404"} 8.0' in get(url, "/metrics").text)
                stream = client(url).chat.completions.create(**ASK, stream=True)
                workers = psutil.Process(server.pid).children()
                server.send_signal(signal.Signals[ending])
                until(refuses_connections)
                go.set()
                text = "".join(chunk.choices[0].delta.content for chunk in stream)
                log = server.communicate(timeout=60)[1]  # The pipes close once each worker has ended.
            finally:
                server.terminate()
                go.set()
                for worker in filter(psutil.Process.is_running, workers):
                    with suppress(psutil.NoSuchProcess):
                        worker.kill()
    assert text == "Wait for it. Thank you, Mrs. Cole."
    assert server.returncode == (0 if ending == "SIGTERM" else -signal.SIGKILL)
    assert sorted(json.loads(line)["status"] for line in log.splitlines()) == [200] + [404] * 8
