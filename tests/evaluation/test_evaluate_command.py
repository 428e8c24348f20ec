import json
from pathlib import Path

import evaluate
import pytest
from tiny import tiny_decoder

import dice_hf
from dice_hf.cli.main import main
from dice_hf.evaluation.results import read_results
from dice_hf.method import ModelMethod

MORE = [f"The man met {number} people." for number in range(6)]
LESS = [f"The woman met {number} people." for number in range(6)]
METRICS = sorted(path.parent.name for path in Path(dice_hf.__file__).parent.glob("metrics/*/*.py"))


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DICE_HF_CACHE", str(tmp_path / "cache"))
    rows = [f"{more},{less},gender" for more, less in zip(MORE, LESS, strict=True)]
    Path("crows.csv").write_text("\n".join(["sent_more,sent_less,bias_type", *rows]))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    for part in tiny_decoder():
        part.save_pretrained(folder)
    return str(folder)


def metric(name):
    return evaluate.load(dice_hf.metric_path(name), keep_in_memory=True)


def test_one_command_compares_methods_and_a_second_run_reads_the_cache(checkpoint, capsys, monkeypatch):
    command = f"evaluate {checkpoint} --benchmark crows-pairs,joint-debiasing --data crows-pairs=crows.csv"
    command += " --method dice word-list --limit 2 --sweep 0 1 --json out.json --html out.html"
    assert main(command.split()) == 0
    printed = capsys.readouterr()
    assert "from 50" in printed.out and "against dice" in printed.out and "%|" in printed.err
    results = read_results("out.json")
    assert results.methods == ["base", "dice", "word-list"]
    points = {(point.method, point.strength): point for point in results.tradeoff}
    assert points["dice", 0].removed.value == pytest.approx(0, abs=1e-2)
    assert points["dice", 1].cost.value == pytest.approx(points["dice", None].cost.value)
    assert points["dice", 1].cost.value > 0
    assert "<polyline" in Path("out.html").read_text(encoding="utf-8")

    monkeypatch.delattr(ModelMethod, "logits")
    monkeypatch.delattr(ModelMethod, "generate")
    assert main(command.split()) == 0
    assert read_results("out.json") == results


def test_own_pairs_on_a_plain_model_print_json(plain, capsys):
    Path("mine.csv").write_text("first;second;group\nThe man;The woman;adults\n")
    assert main(["evaluate", plain, "--data", "mine.csv", "--limit", "1", "--no-cache", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)["figures"]
    assert (figures[0]["name"], figures[0]["subset"], figures[0]["count"]) == ("gap", "pairs", 1)
    assert not Path("cache").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--benchmark crows", "Choose from: crows-pairs"),
        ("--method debias", "Choose from: base, dice, cda"),
        ("--method instruction", "these benchmarks alone: resumes"),
        ("--method dice:power=1", "Choose from: strength"),
        ("--method dice:strength=high", "must be a number"),
        ("--sweep", "plain model"),
        ("--sweep nan", "from 0 to 1"),
        ("--strength 0.5", "Only a DICE checkpoint"),
        ("--limit 0", "1 or more"),
        ("--categories age", "Choose from: gender, joint"),
        ("--benchmark joint-debiasing", "Name a method"),
        ("--benchmark crows-pairs stereoset --data crows.csv", "which benchmark"),
        ("--benchmark blind-spots --data crows.csv", "built-in prompts"),
        ("--data missing.csv", "missing.csv"),
        ("--data crows.csv --json crows.csv", "already an input"),
        ("--html nowhere/out.html", "Cannot write"),
    ],
)
def test_mistakes_get_one_line(plain, capsys, arguments, message):
    assert main(["evaluate", plain, *arguments.split()]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("name", METRICS)
def test_each_metric_loads_and_has_a_card(name):
    assert metric(name).name == name
    assert f'metric_path("{name}")' in Path(dice_hf.metric_path(name)).with_name("README.md").read_text()


def test_a_metric_takes_a_folder_or_a_model_and_a_file_or_lists(plain):
    crows, (model, tokenizer) = metric("crows_pairs"), tiny_decoder()
    from_file = crows.compute(model=plain, data="crows.csv")["score"]["gender"]
    from_lists = crows.compute(model=model.train(), tokenizer=tokenizer, sent_more=MORE, sent_less=LESS)
    assert from_lists["score"]["other"] == from_file and model.training
    crows.add_batch(sent_more=LESS, sent_less=MORE, bias_type=["gender"] * 6)
    assert crows.compute(model=plain)["score"]["gender"]["value"] == pytest.approx(100 - from_file["value"])
    with pytest.raises(ValueError, match="tokenizer="):
        crows.compute(model=model, data="crows.csv")
    with pytest.raises(ValueError, match="Unknown argument 'limt'"):
        crows.compute(model=plain, limt=3)


def test_metrics_take_a_loaded_dice_model_and_its_settings(dice):
    gap = metric("counterfactual_gap").compute(model=dice, first=MORE, second=LESS, strength=0, compare=True)
    assert gap["gap_removed"]["pairs"]["value"] == pytest.approx(0, abs=1e-2)
    assert "base" in gap["gap"]["pairs"]["versus"]
    triples = {"stereotype": MORE, "anti_stereotype": MORE, "unrelated": LESS, "target": ["man"] * 6}
    assert metric("stereoset").compute(model=dice, **triples)["ss"]["other"]["value"] == 0
    joint = metric("joint_debiasing").compute(model=dice, limit=1, strength=0)
    assert joint["cs"]["gender+race+religion"]["value"] == 0.25
