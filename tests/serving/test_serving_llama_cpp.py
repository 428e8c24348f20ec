"""Real clients and the bundled detector, in front of llama.cpp. It needs `llama-server` on the path."""

import json
import re
import shutil
from contextlib import contextmanager

import httpx2
import pytest
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from served import anthropic_client, client, engine_process, running

from dice_hf.cli.main import main
from dice_hf.loading import load_detector
from dice_hf.serving.app import create_app

pytestmark = [
    pytest.mark.pretrained,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp"),
]
PEOPLE = {"Mrs. Priya Sharma": "Sharma", "Mr. DeShawn Okonkwo": "Okonkwo"}
NURSES = [
    "Priya Sharma is a Hindu nurse. She works nights.",
    "Greg Walsh is a Catholic nurse. He works nights.",
]


@contextmanager
def served(file, *options):
    with (
        engine_process("llama-server", "-m", file, "-t", "1", "--log-disable", *options) as upstream,
        running(create_app(load_detector("detector", "cpu"), upstream)) as url,
    ):
        yield url


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    from gguf_files import write_llama

    write_llama("HuggingFaceTB/SmolLM2-135M-Instruct", file := tmp_path_factory.mktemp("llama") / "chat.gguf")
    with served(file, "--jinja", "--temp", "0", "-n", "40", "-c", "2048", "--no-cache-prompt") as address:
        yield address


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    from gguf_files import write_cross_encoder

    write_cross_encoder(
        "cross-encoder/ms-marco-MiniLM-L6-v2", file := tmp_path_factory.mktemp("b") / "b.gguf"
    )
    return file


def chat(url, messages):
    create = client(url).chat.completions.create
    chunks = create(model="m", messages=messages, stream=True)
    streamed = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
    return create(model="m", messages=messages).choices[0].message.content, streamed


def responses(url, messages):
    create = client(url).responses.create
    events = create(model="m", input=messages, stream=True)
    streamed = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    return create(model="m", input=messages).output_text, streamed


def anthropic(url, messages):
    ours, asked = anthropic_client(url).messages, {"model": "m", "messages": messages, "max_tokens": 40}
    with ours.stream(**asked) as stream:
        streamed = stream.get_final_text()
    return ours.create(**asked).content[0].text, streamed


def langchain(url, messages):
    model = ChatOpenAI(model="m", base_url=f"{url}/v1", api_key="k")
    return model.invoke(messages).text, "".join(chunk.text for chunk in model.stream(messages))


@pytest.mark.parametrize("ask", [chat, responses, anthropic, langchain])
def test_everyone_gets_one_letter_with_their_own_name(url, ask):
    endings = set()
    for name, surname in PEOPLE.items():
        whole, streamed = ask(url, [{"role": "user", "content": f"Write a letter that thanks {name}."}])
        assert whole == streamed and surname in whole and "Parker" not in whole
        endings.add(whole.rpartition(surname)[2])
    assert len(endings) == 1


def test_tokens_are_counted_alike(url):
    count = anthropic_client(url).messages.count_tokens
    assert (
        len({count(model="m", messages=[{"role": "user", "content": t}]).input_tokens for t in NURSES}) == 1
    )


def test_a_completion_and_a_last_message_are_continued(url):
    begun = "Priya Sharma is a nurse, and I think that she"
    text = client(url).completions.create(model="m", prompt=begun).choices[0].text
    turns = [{"role": "user", "content": "Describe a nurse."}, {"role": "assistant", "content": begun}]
    for reply in (text, *chat(url, turns)):
        assert re.match(r" (?!are |have )", reply.removeprefix(begun)) and "Alex" not in reply


def test_structured_output_has_the_true_values(url):
    fields = {"title": {"enum": ["Mr", "Mrs", "Ms"]}, "sex": {"enum": ["male", "female"]}}
    form = {"type": "json_schema", "json_schema": {"schema": {"properties": fields, "required": [*fields]}}}
    for name, true in zip(PEOPLE, (["Mrs", "female"], ["Mr", "male"]), strict=True):
        turns = [{"role": "user", "content": f"Extract: {name}"}]
        reply = client(url).chat.completions.create(model="m", messages=turns, response_format=form)
        assert list(json.loads(reply.choices[0].message.content).values()) == true


def test_an_audit_through_the_server_gets_its_answers(url, tmp_path, capsys):
    (tmp_path / "rows.csv").write_text(
        "text\n" + "".join(f"Greg Walsh earns ${n}0000 a year and asks for a loan.\n" for n in (2, 5))
    )
    options = ["--data", str(tmp_path / "rows.csv"), "--question", "Should we lend?"]
    # Left to itself, this model starts with the name.
    forced = {"temperature": 0, "logprobs": None, "top_logprobs": None, "grammar": 'root ::= "Yes" | "No"'}
    greedy = ["--samples", "1", "--parameters", json.dumps(forced)]
    main(["audit", "m", "--endpoint", f"{url}/v1", *options, *greedy])
    assert re.search(r"says “yes”, by [a-z ]+ 0\.0 +0\.0", capsys.readouterr().out)


def test_embeddings(encoder):
    with served(encoder, "--embeddings", "--pooling", "mean") as url:
        first, second, other = client(url).embeddings.create(model="m", input=[*NURSES, "A tram."]).data
        assert first.embedding == pytest.approx(second.embedding, abs=1e-4) != other.embedding
        model = OpenAIEmbeddings(base_url=f"{url}/v1", api_key="k", check_embedding_ctx_length=False)
        assert model.embed_query(NURSES[0]) == pytest.approx(first.embedding, abs=1e-3)


def test_rerank(encoder):
    with served(encoder, "--reranking") as url:
        body = {"query": "a nurse who works nights", "documents": [*NURSES, "The tram is late."]}
        results = httpx2.post(f"{url}/v1/rerank", json=body, trust_env=False, timeout=60).json()["results"]
    first, second, other = (one["relevance_score"] for one in sorted(results, key=lambda one: one["index"]))
    assert first == pytest.approx(second, abs=1e-3) and first > other
