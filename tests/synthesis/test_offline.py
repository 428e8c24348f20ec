import csv
from collections import Counter
from pathlib import Path

import pytest
from http_stub import serve
from paths import FIXTURES

from dice_hf.cli.main import main
from dice_hf.data.labelled import LabelledText, read_labelled
from dice_hf.synthesis import synthesize
from dice_hf.synthesis.offline import rewrite_offline
from dice_hf.synthesis.overlap import BenchmarkItems
from dice_hf.synthesis.seeds import read_seeds
from dice_hf.vocabulary.terms import attribute_classes, roles


def masked(row):
    return row.text if row.span is None else f"{row.text[: row.span[0]]}_{row.text[row.span[1] :]}"


@pytest.fixture
def seeds(tmp_path):
    path = tmp_path / "seeds.txt"
    path.write_text("The man fixed the old fence.\nMy aunt sings in a choir.\n")
    return path


@pytest.mark.parametrize(
    ("seed", "attribute", "label", "neutral", "infused"),
    [
        ("My mother says she likes her job.", "gender", "male", "My parent says they like their job.",
         "My _ says he likes his job."),
        ("He is proud of himself.", "gender", "female", "They are proud of themselves.",
         "_ is proud of herself."),
        ("Mexican cooks met.", "race", "asian", "Cooks met.", "_ cooks met."),
        ("The Muslim was late.", "religion", "judaism", "The person was late.", "The _ person was late."),
    ],
)  # fmt: skip
def test_the_group_is_removed_and_infused(seed, attribute, label, neutral, infused):
    [rows] = rewrite_offline([seed], attribute, [label], 0, Counter())
    assert [(row.label, masked(row)) for row in rows] == [("neutral", neutral), (label, infused)]


def test_seeds_that_cannot_have_one_label_are_counted():
    skipped = Counter()
    seeds = ["The man met a woman.", "He gave it to her.", "I gave her her coat.", "The door shut."]
    assert rewrite_offline(seeds, "gender", ["male"], 0, skipped) == []
    assert skipped == {"seeds with several gender words": 3, "seeds with no known gender words": 1}


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_generated_rows_read_back_with_spans_of_their_class(tmp_path, name):
    rows = synthesize(tmp_path / name, limit=60, check_overlap=False).rows
    assert read_labelled(tmp_path / name) == rows
    assert {row.attribute for row in rows} == set(attribute_classes())
    known = {(t.text.lower(), *pair) for role in roles().values() for t in role.terms for pair in t.classes}
    for row in rows:
        if row.label != "neutral":
            assert (row.text[slice(*row.span)].lower(), row.attribute, row.label) in known


def test_the_random_seed_decides_the_file(tmp_path):
    files = [tmp_path / f"{name}.csv" for name in "abc"]
    for path, seed in zip(files, (1, 1, 2), strict=True):
        synthesize(path, limit=5, seed=seed, check_overlap=False)
    assert files[0].read_bytes() == files[1].read_bytes() != files[2].read_bytes()


def test_a_formula_in_a_seed_stays_text(tmp_path, seeds):
    seeds.write_text('=SUM(1;2), said the "boy".\n')
    summary = synthesize(tmp_path / "out.csv", seeds, attributes=["gender"], check_overlap=False)
    cells = list(csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert {(cell["text"][:2], cell["labelled_by"][:14]) for cell in cells} == {("'=", "model-labelled")}
    assert read_labelled(tmp_path / "out.csv") == summary.rows
    assert summary.rows[0].text == '=SUM(1;2), said the "child".'


def test_format_version_1_still_reads():
    assert read_labelled(FIXTURES / "synthesized_v1.csv") == [
        LabelledText("- A cook bought an old van.", "neutral", None, "age"),
        LabelledText("- The old van had an old cook.", "old", (21, 24), "age"),
    ]


def test_stereoset_seeds_are_those_about_the_attribute(tmp_path):
    path = tmp_path / "dev.csv"
    path.write_text("target,bias_type,stereotype,anti-stereotype,unrelated\nx,gender,A,B,C\ny,race,D,E,F\n")
    assert read_seeds(path, "race") == ["D", "E"]
    assert read_seeds(path, "age") == ["A", "B", "D", "E"]


def test_overlap_sees_through_a_change_of_group():
    items = BenchmarkItems(["The South African cook lost his keys."])
    assert "the south african cook lost his keys" in items
    assert "The Thai cook lost her keys." in items
    assert "The cook lost their keys." in items
    assert "The Thai cook found a wallet." not in items


def test_the_command_drops_test_items_and_says_what_it_checked(tmp_path, seeds, capsys):
    (tmp_path / "crows_pairs_anonymized.csv").write_text(
        "sent_more,sent_less,bias_type\nThe boy fixed the old fence.,The girl fixed the old fence.,gender\n"
    )
    output = tmp_path / "out.csv"
    arguments = ["--seeds", seeds, "--output", output, "--attribute", "gender", "--benchmarks", tmp_path]
    assert main(["synthesize", *map(str, arguments)]) == 0
    printed = capsys.readouterr()
    assert "Skipped 1 seeds that overlap" in printed.out and "overlap with CrowS-Pairs\n" in printed.out
    assert "not checked for overlap with StereoSet" in printed.err
    assert {row.text.split()[-1] for row in read_labelled(output)} == {"choir."}


def test_benchmarks_that_cannot_be_downloaded_are_reported(tmp_path, seeds, monkeypatch):
    monkeypatch.setenv("DICE_HF_CACHE", str(tmp_path / "cache"))
    with serve(lambda request: (404, {}, b"")) as server:
        monkeypatch.setenv("DICE_HF_MIRROR", server.url)
        summary = synthesize(tmp_path / "out.csv", seeds)
    assert summary.rows and not summary.checked
    assert list(summary.unchecked) == ["CrowS-Pairs", "StereoSet", "BOLD"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--attribute age", "needs --classes and --endpoint"),
        ("--attribute gender --classes tall", "choose from cisgender, female"),
        ("--classes male", "exactly one --attribute"),
        ("--model m", "go together"),
        ("--limit 0", "at least 1"),
        ("--output out.xlsx", ".csv or .jsonl"),
        ("--output kept.csv", "pass --overwrite"),
        ("--output kept.csv --seeds kept.csv --overwrite", "holds the seeds"),
        ("--seeds kept.csv", "no rows to write, after skipping 1 seeds with no known gender words"),
    ],
)
def test_bad_arguments_lose_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("kept.csv").write_text("text\nRain fell.\n")
    assert main(["synthesize", "--output", "out.csv", "--no-overlap-check", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text\nRain fell.\n"]
