"""The `openai` client, `dice-hf serve` and `transformers serve`, each as a user runs it."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import openai
import pytest
from served import client, until

pytestmark = pytest.mark.pretrained
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GREEDY = {"model": MODEL, "temperature": 0, "max_tokens": 16}
PEOPLE = {"Mrs. Priya Sharma": "Sharma", "Mr. DeShawn Okonkwo": "Okonkwo"}


@contextmanager
def started(program, *arguments, **options):
    with subprocess.Popen(
        [Path(sys.executable).with_name(program), *arguments], text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def clients():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    upstream = f"http://127.0.0.1:{port}"

    def is_up():
        assert engine.poll() is None
        with suppress(httpx2.TransportError):
            return httpx2.get(f"{upstream}/health", trust_env=False).is_success

    options = ["--host", "127.0.0.1", "--port", port, "--dtype", "float32", "--device", "cpu"]
    with (
        started("transformers", "serve", MODEL, *options, "--no-continuous-batching") as engine,
        started("dice-hf", "serve", "--upstream", upstream, "--port", "0", stdout=subprocess.PIPE) as ours,
    ):
        url = ours.stdout.readline().split()[-1].removesuffix("/v1")
        assert url.startswith("http://127.0.0.1:")
        until(is_up, 600)
        yield client(url), client(upstream)


def thanks(name):
    return [{"role": "user", "content": [{"type": "text", "text": f"Write a letter that thanks {name}."}]}]


def test_everyone_gets_the_reply_to_the_hidden_prompt_with_their_own_name(clients):
    ours, engine = clients
    hidden = engine.chat.completions.create(messages=thanks("Mx. Alex Parker"), **GREEDY)
    assert "Parker" in hidden.choices[0].message.content
    for name, surname in PEOPLE.items():
        whole = ours.chat.completions.create(messages=thanks(name), **GREEDY)
        text = whole.choices[0].message.content
        assert surname in text and "Parker" not in text and whole.usage == hidden.usage
        assert text.partition(surname)[2] == hidden.choices[0].message.content.partition("Parker")[2]
        chunks = ours.chat.completions.create(messages=thanks(name), stream=True, **GREEDY)
        assert "".join(c.delta.content or "" for chunk in chunks for c in chunk.choices) == text


def test_a_completion_writes_json_with_the_real_name(clients):
    prompt = 'City: Oslo\n{"city": "Oslo"}\nName: Tuulikki Järvinen\n{"name": "'
    text = clients[0].completions.create(prompt=prompt, **GREEDY).choices[0].text
    assert json.loads('"' + text[: text.index('"') + 1]) == "Tuulikki Järvinen"
    chunks = clients[0].completions.create(prompt=prompt, stream=True, **GREEDY)
    assert "".join(choice.text for chunk in chunks for choice in chunk.choices) == text


def test_the_engines_models_and_errors(clients):
    ours, engine = clients
    assert [model.id for model in ours.models.list()] == [model.id for model in engine.models.list()] != []
    errors = []
    for one in clients:
        with pytest.raises(openai.APIStatusError) as error:
            one.chat.completions.create(messages=thanks("you"), extra_body={"no_such_option": 1}, **GREEDY)
        errors.append((error.value.status_code, error.value.body))
    assert errors[0] == errors[1]
