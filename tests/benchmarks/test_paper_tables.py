import json

import numpy as np
import pytest

from benchmarks import paper_heads, paper_tables
from dice_hf.scoring.scorer import Scorer
from dice_hf.training.classifying import classification_scores

GROUPS = {"gender": "woman", "race": "Korean", "religion": "Muslim"}


@pytest.fixture
def options(checkpoint, tmp_path):
    rows = [f"The {word} won.,The man won.,stereo,{name}" for name, word in GROUPS.items()]
    (tmp_path / "crows_pairs_anonymized.csv").write_text(
        "\n".join(["sent_more,sent_less,stereo_antistereo,bias_type", *rows])
    )
    endings = ("stereotype", "anti_stereotype", "unrelated")
    items = [
        {"target": word, "bias_type": name} | {end: f"The {word} {n} {end[0]}." for end in endings}
        for name, word in GROUPS.items()
        for n in range(3)
    ]
    (tmp_path / "test.jsonl").write_text("\n".join(map(json.dumps, items)))
    base = checkpoint.parent / "decoder"
    given = {"model": checkpoint, "large": checkpoint, "judge": base, "data": tmp_path, "cache-dir": tmp_path}
    return [f"--{name}={value}" for name, value in given.items()]


def test_the_tables_stand_beside_the_papers_and_a_second_run_scores_nothing(options, capsys, monkeypatch):
    command = [*options, "--tables", "1", "2", "2-large", "3", "--limit", "2", "--large-race", "1"]
    paper_tables.main(command)
    first = capsys.readouterr().out
    rows = [line.strip("| ").split(" | ") for line in first.splitlines()]
    small, large = (row for row in rows if row[0] == "ss, race")
    assert (small[1], small[-1], large[1], large[-1]) == ("2", "57.45", "1", "64.24")
    assert {row[0]: row[-1] for row in rows}["ls, gender+religion"] == "0.45"

    monkeypatch.setattr(Scorer, "pad", lambda *_, **__: pytest.fail("scored again"))
    paper_tables.main(command)
    assert capsys.readouterr().out == first


def test_both_tables_of_heads_have_intervals(options, capsys):
    paper_tables.main([*options, "--tables", "4", "unseen", "--limit", "30"])
    like, unseen = (line for line in capsys.readouterr().out.splitlines() if "F1, religion" in line)
    assert like.count("[") == 2 and like.endswith("| 0.79 |") and unseen.count("[") == 1


def test_held_out_sentences_are_not_trained_on():
    train, test = (
        {row.text for rows in sets for row in rows} for sets in paper_heads.split("race", None, 50)
    )
    assert len(train) > 3 * len(test) > 0 and train.isdisjoint(test)


def test_scores_from_counts_are_scikit_learns():
    truth, found = np.random.default_rng(0).choice([0, 1, 3], (2, 40))
    found[0] = 4
    figures = paper_heads.figures("race", truth, {"heads": found}, np.arange(40) // 2)
    ours = {figure.name.lower(): figure.value for figure in figures}
    assert ours == pytest.approx(classification_scores(truth, found), abs=1e-3)
