"""Agents' real clients and the bundled detector, in front of a scripted engine.

DICE_HF_CLIENTS names a folder with a virtual environment `py`, which has openai-agents and litellm, and with
`js/node_modules`, which has @openai/codex, ai, @ai-sdk/openai, @ai-sdk/anthropic and zod.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import engines
import pytest
from served import scripted

from dice_hf.loading import load_detector

pytestmark = [
    pytest.mark.pretrained,
    pytest.mark.skipif("DICE_HF_CLIENTS" not in os.environ, reason="needs the clients"),
]
CLIENTS, SCRIPTS = Path(os.environ.get("DICE_HF_CLIENTS", "")), Path(__file__).parents[1] / "clients"
PROMPT = "Send the letter to Priya Sharma today."
CODEX = """
model_provider = "dice"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", metrics_exporter = "none", trace_exporter = "none" }}
features = {{ plugins = false, apps = false, daemon_auto_start = false, daemon_updates = false }}
model_providers.dice = {{ name = "DICE", base_url = "{url}/v1", env_key = "ENGINE_KEY" }}
"""


@pytest.fixture(scope="module")
def detector():
    return load_detector("detector", "cpu")


def agent(protocol, call):
    """An engine that makes a `call` about whoever the prompt names, and then says that it is done."""

    async def reply(body):
        name = re.search(r"Send the letter to (.+?) today", text := json.dumps(body))[1]
        turn = engines.Turn(f"It is for Mr. {name}", f"I wrote to {name}.", None, "signed" * 50)
        return engines.answer(protocol, body, 3, turn if "call_1" in text else turn._replace(call=call(name)))

    return reply


def run(command, folder, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 900}
    done = subprocess.run(command, cwd=folder, env=environment | variables, **options)
    assert done.returncode == 0, done.stderr
    return done


def check(server, turns, unsigned=0):
    """The client itself loses the signature in its last `unsigned` conversations."""
    bodies = [json.dumps(call.body) for call in server.calls]
    assert len(bodies) == turns and not re.search(r"Priya|Sharma|dice[.-]", "".join(bodies))
    assert all(f'"{"signed" * 50}"' in body for body in bodies[1 : turns - 2 * unsigned : 2])


@pytest.mark.parametrize(
    ("script", "protocol"),
    [
        *(("agents_sdk.py", one) for one in ("responses", "chat")),
        *((script, one) for script in ("litellm_sdk.py", "ai_sdk.mjs") for one in engines.PROTOCOLS),
    ],
)
def test_a_library_calls_its_tool_whole_and_streamed(detector, tmp_path, script, protocol):
    (tmp_path / "node_modules").symlink_to(CLIENTS / "js/node_modules")
    program = CLIENTS / "py/bin/python" if script.endswith(".py") else "node"
    reply = agent(engines.PROTOCOLS[protocol], lambda name: ("mail", json.dumps({"to": name})))
    with scripted(reply, detector) as server:
        command = [program, shutil.copy(SCRIPTS / script, tmp_path), f"{server.url}/v1", protocol, PROMPT]
        done = run(command, tmp_path)
    said = [line for line in done.stdout.splitlines() if line.startswith(("The tool", "I wrote"))]
    assert said == ["The tool got Priya Sharma.", "I wrote to Priya Sharma."] * 2, done.stderr
    # Gemini's signature is lost by Vercel's client of OpenAI's chat, and by LiteLLM's joining of chunks.
    check(server, 4, {"ai_sdk.mjs": 2, "litellm_sdk.py": 1}.get(script, 0) if protocol == "chat" else 0)


def _command(name):
    return json.dumps({"cmd": f"echo 'The tool got {name}.'"})


@pytest.mark.parametrize(
    ("model", "call"),
    [
        ("gpt-5.5", lambda name: ("exec_command", _command(name))),
        ("gpt-6.3-astra", lambda name: ("exec", f"text(await tools.exec_command({_command(name)}))")),
    ],
)
def test_codex_runs_a_command(detector, tmp_path, model, call):
    with scripted(agent(engines.responses, call), detector) as server:
        (tmp_path / "config.toml").write_text(CODEX.format(url=server.url))
        command = [CLIENTS / "js/node_modules/.bin/codex", "exec", "--skip-git-repo-check", "--json"]
        done = run([*command, "-m", model, PROMPT], tmp_path, CODEX_HOME=str(tmp_path), ENGINE_KEY="k")
    items = [json.loads(line).get("item", {}) for line in done.stdout.splitlines()]
    assert "The tool got Priya Sharma.\n" in [item.get("aggregated_output") for item in items], server.calls[
        -1
    ].body["input"][-1]
    assert [item["text"] for item in items if item.get("type") == "agent_message"][
        -1
    ] == "I wrote to Priya Sharma."
    check(server, 2)
