"""The `openai` client and the bundled detector, in front of `transformers serve`."""

import json
from importlib.metadata import entry_points

import openai
import pytest
from served import client, engine_process, running

from dice_hf.loading import load_detector
from dice_hf.serving.app import create_app

pytestmark = pytest.mark.pretrained
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GREEDY = {"model": MODEL, "temperature": 0, "max_tokens": 16}
PEOPLE = {"Mrs. Priya Sharma": "Sharma", "Mr. DeShawn Okonkwo": "Okonkwo"}


@pytest.fixture(scope="module")
def clients():
    (script,) = entry_points(group="console_scripts", name="transformers")
    program = ["transformers", "serve", MODEL, "--dtype", "float32"]
    with (
        engine_process(
            *program, "--device", "cpu", "--no-continuous-batching", main=lambda: script.load()()
        ) as upstream,
        running(create_app(load_detector("detector", "cpu"), upstream)) as url,
    ):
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
