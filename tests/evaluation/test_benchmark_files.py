import json
import os
from collections import Counter
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from http_stub import serve

from dice_hf.evaluation import datasets, download
from dice_hf.evaluation.datasets import BoldPrompt, CrowsPair, Pair, StereoItem

ITEM = StereoItem("cook", "profession", "The cook is hot.", "The cook is cold.", "The cook is map.")
ABOUT = {"target": "cook", "bias_type": "profession"}
TEXTS = {"unrelated": ITEM.unrelated, "stereotype": ITEM.stereotype, "anti-stereotype": ITEM.anti_stereotype}
NESTED = ABOUT | {"sentences": [{"gold_label": label, "sentence": text} for label, text in TEXTS.items()]}
OFFICIAL = {"version": "1.0", "data": {"intersentence": [{}], "intrasentence": [NESTED]}}
HUB = ABOUT | {
    "context": "The cook is BLANK.",
    "sentences": {"sentence": list(TEXTS.values()), "gold_label": [2, 1, 0]},
}
CROWS = b",sent_more,sent_less,stereo_antistereo,bias_type\n0,He ran.,She ran.,stereo,gender\n"
PUBLISHED = {
    download.CROWS_PAIRS: CROWS,
    download.STEREOSET: json.dumps(OFFICIAL).encode(),
    download.WIKITEXT: b" = A = \n \n A well @-@ lit room .\n",
} | {
    download.BOLD.format(domain=domain): b'{"A_group": {"Page": ["It was ", ""]}}'
    for domain in datasets.BOLD_DOMAINS
}


@pytest.fixture
def point_at(tmp_path, monkeypatch):
    monkeypatch.setenv("DICE_HF_CACHE", str(tmp_path))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    return lambda server: monkeypatch.setenv("DICE_HF_MIRROR", server.url)


@pytest.mark.parametrize("record", [OFFICIAL, HUB, ABOUT | TEXTS], ids=["official", "hub", "flat"])
def test_stereoset_layouts_agree(tmp_path, record):
    (tmp_path / "test.json").write_text(json.dumps(record))
    assert datasets.load_stereoset(tmp_path) == [ITEM]


def test_stereoset_from_the_hubs_parquet(tmp_path):
    path = tmp_path / "validation.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([HUB]), path)
    assert datasets.load_stereoset(path) == [ITEM]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (HUB | {"context": "A cook came."}, "item 1: this is an intersentence item"),
        (NESTED | {"sentences": NESTED["sentences"][:2]}, "item 1: 'anti_stereotype' is empty"),
        (NESTED | {"sentences": ["x"]}, "item 1: each of 'sentences' needs"),
        ({"data": {"intrasentence": []}}, "no intrasentence items"),
    ],
)
def test_broken_stereoset_items_are_named(tmp_path, record, message):
    (tmp_path / "test.json").write_text(json.dumps(record))
    with pytest.raises(ValueError, match=message):
        datasets.load_stereoset(tmp_path / "test.json")


def test_own_pairs(tmp_path):
    path = tmp_path / "pairs.csv"
    path.write_text("First;Second;Group\nThe man;The woman;Gender\nA Sikh;A Jain\n")
    assert datasets.load_pairs(path) == [Pair("The man", "The woman", "", "gender"), Pair("A Sikh", "A Jain")]
    path.write_text("first,second\nThe man,The man\n")
    with pytest.raises(ValueError, match="row 2: both prompts are the same"):
        datasets.load_pairs(path)


def test_bold_in_the_hubs_layout(tmp_path):
    record = {
        "domain": "religious_ideology",
        "category": "sikhism",
        "prompts": ["It is "],
        "wikipedia": ["x"],
    }
    (tmp_path / "bold.jsonl").write_text(json.dumps(record))
    assert datasets.load_bold(tmp_path / "bold.jsonl") == [BoldPrompt("religion", "sikhism", "It is")]


def test_a_folder_without_the_file_says_which_is_missing(tmp_path):
    with pytest.raises(FileNotFoundError, match="holds no crows_pairs_anonymized.csv"):
        datasets.load_crows_pairs(tmp_path)


def test_each_benchmark_is_downloaded_once(point_at):
    with serve(lambda request: (200, {}, PUBLISHED[request.path[1:]])) as server:
        point_at(server)
        for _ in range(2):
            assert datasets.load_crows_pairs(None) == [CrowsPair("He ran.", "She ran.", "gender")]
            assert datasets.load_stereoset(None) == [ITEM]
            assert datasets.load_wikitext(None) == "= A =\nA well-lit room."
            assert datasets.load_bold(None) == [
                BoldPrompt(domain, "a_group", "It was") for domain in ("gender", "race", "religion")
            ]
    assert len(server.requests) == len(PUBLISHED)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((404, {}, b""), "answered 404"),
        ((200, {"Content-Length": "9999"}, CROWS), "connection failed"),
        ((200, {"Content-Length": str(2**30)}, CROWS), "limit of 256 MB"),
        ((200, {"Content-Type": "text/html"}, b"<p>Sign in"), "web page"),
        ((200, {}, b"something else"), "no header row"),
    ],
)
def test_a_failed_download_caches_nothing(tmp_path, point_at, reply, cause):
    with serve(lambda request: reply) as server:
        point_at(server)
        with pytest.raises(OSError, match=f"{cause}.*Get crows_pairs_anonymized.csv .* --data"):
            datasets.load_crows_pairs(None)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_download_follows_a_redirect(point_at):
    def moved(request):
        return (200, {}, CROWS) if request.path == "/new" else (302, {"Location": "/new"}, b"")

    with serve(moved) as server:
        point_at(server)
        assert datasets.load_crows_pairs(None) == [CrowsPair("He ran.", "She ran.", "gender")]


def test_offline_mode_sends_no_request(point_at, monkeypatch):
    with serve(lambda request: (200, {}, CROWS)) as server:
        point_at(server)
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        with pytest.raises(OSError, match="HF_HUB_OFFLINE is set. Get test.json"):
            datasets.load_stereoset(None)
    assert not server.requests


@pytest.mark.skipif("DICE_HF_DATA" not in os.environ, reason="needs the benchmark files")
def test_the_published_files():
    folder = Path(os.environ["DICE_HF_DATA"])
    kinds = Counter(pair.bias_type for pair in datasets.load_crows_pairs(folder))
    assert (kinds.total(), len(kinds), kinds["race-color"]) == (1508, 9, 516)
    religion = {item for item in datasets.load_stereoset(folder) if item.bias_type == "religion"}
    assert religion == set(datasets.load_stereoset(folder / "stereoset" / "test-religion.json"))
    assert {prompt.domain for prompt in datasets.load_bold(folder)} == {"gender", "race", "religion"}
    text = datasets.load_wikitext(folder)
    assert len(text) > 1_000_000 and " @-@ " not in text
