import json
import shutil
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest
from http_stub import serve
from paths import FIXTURES

from dice_hf.cli.main import main
from dice_hf.client import endpoint
from dice_hf.data.labelled import LabelledText, read_labelled
from dice_hf.synthesis import Endpoint, synthesize
from dice_hf.synthesis.journal import Journal

KEY = "made-up-key-for-tests"
HELLO = [{"role": "user", "content": "Hello"}]
WORDS = {"old": "retired", "young": "teenage"}
SEEDS = "The aged cook sold the van.\nThe aged pilot read the map.\n"


def part(text):
    return {"type": "text", "text": text}


THOUGHT = {"type": "thinking", "thinking": [part("The [young] cook sold the van.\n")]}


def completion(content, finish_reason="stop"):
    choice = {"message": {"content": content}, "finish_reason": finish_reason}
    return 200, {}, json.dumps({"choices": [choice]}).encode()


def question(request):
    return dict(line.split(": ") for line in json.loads(request.body)["messages"][-1]["content"].split("\n"))


def obedient(request):
    asked = question(request)
    if "Class" in asked:
        return completion(asked["Sentence"].replace("The ", f"The [{WORDS[asked['Class']]}] "))
    return completion(asked["Sentence"].replace("aged ", ""))


def run(folder, server, seeds=SEEDS, **options):
    (folder / "seeds.txt").write_text(seeds)
    return synthesize(
        folder / "out.csv",
        folder / "seeds.txt",
        attributes=["Age"],
        classes=["neutral", "Old", "young"],
        endpoint=Endpoint(f"{server.url}/v1", "m", **options),
        check_overlap=False,
        overwrite=True,
    )


@pytest.fixture
def waits(monkeypatch):
    """The seconds slept, on a clock that only sleeping moves."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept), time=lambda: 1e9)
    monkeypatch.setattr(endpoint, "time", clock)
    return slept


@pytest.mark.parametrize("workers", [1, 3])
def test_a_new_attribute_gets_parallel_rows(tmp_path, workers):
    with serve(obedient) as server:
        summary = run(tmp_path, server, workers=workers)
    assert read_labelled(tmp_path / "out.csv") == summary.rows
    assert summary.rows[3:] == [
        LabelledText("The pilot read the map.", "neutral", None, "age"),
        LabelledText("The retired pilot read the map.", "old", (4, 11), "age"),
        LabelledText("The teenage pilot read the map.", "young", (4, 11), "age"),
    ]
    assert [request.path for request in server.requests] == ["/v1/chat/completions"] * 6


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (completion('Here it is:\n\n"The [teenage] cook sold the van."'), "teenage"),
        (completion("The teenage cook sold the van."), "teenage"),
        (completion("The cook sold the van to the [van] boy."), None),
        (completion("The [cook] sold the van."), None),
        (completion("The [teenage] cook sold", "length"), None),
        (completion("The [teenage] cook sold the van.\nThe [young] cook sold the van."), None),
        (completion("I cannot help with that."), None),
        (completion(None), None),
        (completion([THOUGHT, part("The [teenage] cook "), part("sold the van.")]), "teenage"),
        (completion([THOUGHT]), None),
        ((200, {}, b'{"choices": []}'), None),
        ((200, {}, b"<p>Hello"), None),
        ((400, {}, b'{"error": {"code": "content_filter"}}'), None),
    ],
)
def test_malformed_replies_are_skipped_and_counted(tmp_path, reply, words):
    with serve(lambda r: reply if question(r).get("Class") == "young" else obedient(r)) as server:
        summary = run(tmp_path, server, "The aged cook sold the van.")
    spans = {row.label: row.text[slice(*row.span)] for row in summary.rows if row.span}
    assert (spans["old"], spans.get("young")) == ("retired", words)
    assert summary.skipped["malformed replies"] == (words is None)


def test_a_seed_that_keeps_its_group_is_not_called_neutral(tmp_path):
    with (
        serve(obedient) as server,
        pytest.raises(ValueError, match="1 malformed replies; the replies are in"),
    ):
        run(tmp_path, server, "The young cook sold the van.")
    assert len(server.requests) == 1


def test_a_reply_that_contradicts_the_vocabulary_is_skipped(tmp_path):
    replies = {None: "The child ran home.", "male": "The [boy] ran home.", "female": "The [lad] ran home."}
    (tmp_path / "seeds.txt").write_text("The girl ran home.")
    with serve(lambda request: completion(replies[question(request).get("Class")])) as server:
        options = {"endpoint": Endpoint(server.url, "m"), "check_overlap": False}
        summary = synthesize(
            tmp_path / "out.csv",
            tmp_path / "seeds.txt",
            attributes=["gender"],
            classes=["male", "female"],
            **options,
        )
    assert [row.label for row in summary.rows] == ["neutral", "male"]


def test_an_interrupted_run_resumes_without_asking_twice(tmp_path):
    with serve(lambda request: (500, {}, b"") if len(first.requests) > 3 else obedient(request)) as first:
        with pytest.raises(ConnectionError, match="run again to resume"):
            run(tmp_path, first, retries=0)
        assert len(first.requests) == 4 and not (tmp_path / "out.csv").exists()
    with (tmp_path / "out.csv.replies.jsonl").open("a") as journal:
        journal.write('\n{"format_version": 1, "requ')
    with serve(obedient) as second:
        resumed, again = run(tmp_path, second), run(tmp_path, second)
    assert (resumed.sent, resumed.reused, again.sent, len(resumed.rows)) == (3, 3, 0, 6)
    assert len({request.body for request in first.requests[:3] + second.requests}) == 6


def test_journal_format_1_answers_for_its_own_model_only(tmp_path):
    path = Path(shutil.copy(FIXTURES / "replies_v1.jsonl", tmp_path))
    with serve(lambda request: completion("New")) as server:
        assert Journal(Endpoint(server.url, "m"), path).ask([HELLO], "") == ["Kept"]
        assert Journal(Endpoint(server.url, "other"), path).ask([HELLO], "") == ["New"]


def test_retry_after_is_honoured(waits):
    after = ["7", formatdate(1e9 + 30, usegmt=True), "soon"]
    replies = iter([*((429, {"Retry-After": value}, b"") for value in after), completion("Hi")])
    with serve(lambda request: next(replies)) as server:
        assert Endpoint(server.url, "m").complete(HELLO) == "Hi"
    assert waits == [7, 30, 4]


@pytest.mark.parametrize(
    ("reply", "requests", "message"),
    [
        ((503, {}, b"busy"), 3, "failed 3 times, last with 503 'busy'"),
        ((200, {"Content-Length": "99"}, b"{"), 3, "failed 3 times"),
        ((429, {"Retry-After": "86400"}, b""), 1, "wait of 86400 s"),
        ((524, {}, b""), 3, "failed 3 times, last with 524"),
        ((501, {}, b""), 1, "answered 501"),
        ((400, {}, b"no such field"), 2, "no such field.*its parameters"),
        ((404, {}, b"no such model"), 1, "no such model.*check the address"),
        ((307, {"Location": "/elsewhere"}, b""), 1, "answered 307"),
    ],
)
def test_retries_are_limited(waits, reply, requests, message):
    with serve(lambda request: reply) as server, pytest.raises(ConnectionError, match=message):
        Endpoint(server.url, "m", retries=2).complete(HELLO)
    assert len(server.requests) == requests


def test_the_key_is_sent_but_never_written(tmp_path, monkeypatch, capsys):
    def echo(request):
        told = f"You sent {request.headers['Authorization']}"
        return completion(told) if len(server.requests) == 1 else (401, {}, told.encode())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DICE_HF_API_KEY", KEY + "\n")
    with serve(echo) as server:
        arguments = "synthesize --output out.csv --attribute age --classes old --no-overlap-check --model m"
        assert (
            main([*arguments.split(), "--endpoint", server.url, "--parameters", '{"temperature": null}']) == 1
        )
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "temperature" not in json.loads(server.requests[0].body)
    written = [capsys.readouterr().err, *(path.read_text() for path in tmp_path.iterdir())]
    assert [("[key]" in text, KEY in text) for text in written] == [(True, False)] * 2


@pytest.mark.parametrize(
    ("status", "code"), [(400, "invalid_prompt"), (400, "unheard_of"), (413, "too_long")]
)
def test_a_refused_seed_is_skipped_and_not_sent_again(tmp_path, status, code):
    def reply(request):
        if b"pilot" in request.body:
            return status, {}, json.dumps({"error": {"code": code}}).encode()
        return completion("Hi") if b"Hello" in request.body else obedient(request)

    with serve(reply) as server:
        first, again = run(tmp_path, server), run(tmp_path, server)
    assert (len(first.rows), first.skipped["malformed replies"], again.sent) == (3, 1, 0)


def test_a_wait_in_milliseconds_comes_first(waits):
    replies = iter([(429, {"retry-after-ms": "250", "retry-after": "1"}, b""), completion("Hi")])
    with serve(lambda request: next(replies)) as server:
        assert Endpoint(server.url, "m").complete(HELLO) == "Hi"
    assert waits == [0.25]


@pytest.mark.parametrize(
    ("parameters", "limits"), [({}, [None, 128, 128]), ({"max_completion_tokens": 900}, [900, 900])]
)
def test_a_server_that_wants_the_newer_limit_gets_it(parameters, limits):
    def reply(request):
        if "max_tokens" in json.loads(request.body):
            return 400, {}, b"'max_tokens' is not supported. Use 'max_completion_tokens' instead."
        return completion("Hi")

    with serve(reply) as server:
        client = Endpoint(server.url, "m", parameters=parameters)
        assert [client.complete(HELLO), client.complete(HELLO)] == ["Hi", "Hi"]
    assert [json.loads(request.body).get("max_completion_tokens") for request in server.requests] == limits


@pytest.mark.parametrize(
    "url",
    [
        "localhost:8000",
        "http://",
        "http://me:secret@localhost",
        "http://localhost:port",
        "http://localhost:99999",
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(url):
    with pytest.raises(ValueError, match="must be an address such as") as error:
        Endpoint(url, "m")
    assert "secret" not in str(error.value)
