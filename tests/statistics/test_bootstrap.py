import json
from dataclasses import replace

import numpy as np
import pytest
from paths import FIXTURES

from dice_hf.evaluation.benchmarks.stereoset import icat, lms, ss
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.evaluation.report import render_report
from dice_hf.evaluation.results import SampledText, read_results
from dice_hf.evaluation.tables import format_table
from dice_hf.scoring.options import sample
from dice_hf.statistics.bootstrap import Series, by_label, summarize

FIXTURE = FIXTURES / "results-v1.json"


def figures(goal, **rows):
    return summarize(
        "test", Series("score", "all", {k: np.array(v) for k, v in rows.items()}, goal), ["base"]
    )


def test_interval_agrees_with_the_binomial_formula():
    (figure,) = figures(50, base=[1] * 240 + [0] * 160)
    half = 196 * (0.6 * 0.4 / 400) ** 0.5
    assert (figure.value, figure.distance, figure.count) == (60, 10, 400)
    assert (figure.low, figure.high) == pytest.approx((60 - half, 60 + half), abs=0.4)


def test_pairing_finds_a_difference_that_overlapping_intervals_hide():
    base = np.random.default_rng(0).random(100)
    theirs, ours = figures("lower", base=base, other=base - 0.01)
    assert ours.high > theirs.low
    assert ours.versus["base"].verdict == "better"
    assert ours.versus["base"].value == pytest.approx(-1)


@pytest.mark.parametrize(
    ("goal", "ones", "verdict"),
    [
        (50, 104, "better"),
        (50, 20, "worse"),
        (50, 60, "within noise"),
        (50, 140, "within noise"),
        ("higher", 104, "worse"),
        ("lower", 104, "better"),
        (None, 104, "lower"),
    ],
)
def test_verdicts_follow_the_goal(goal, ones, verdict):
    _, ours = figures(goal, base=np.arange(200) < 140, other=np.arange(200) < ones)
    assert ours.versus["base"].verdict == verdict


def test_a_few_items_get_no_interval_or_verdict():
    _, ours = figures("higher", base=[0, 0, 0], other=[1, 1, 1])
    assert (ours.value, ours.low, ours.versus["base"].verdict) == (100, None, "too few items")


def test_stereoset_weighs_targets_equally():
    rows = {"base": by_label(np.array([[1, 1], [1, 1], [1, 1], [0, 0.5], [1, 0.5]]), list("aaabb"))}
    values = [Series("", "", rows, None, statistic).value("base") for statistic in (ss, lms, icat)]
    assert values == pytest.approx([75, 75, 37.5])


def test_a_limit_is_stratified_seeded_and_nested():
    def kept(limit, seed=0):
        return sample(range(100), lambda number: number < 3, limit, seed)

    assert kept(5)[:3] == [0, 1, 2] and len(kept(5)) == 8
    assert set(kept(5)) < set(kept(20))
    assert kept(5) == kept(5) != kept(5, seed=1)


@pytest.mark.parametrize(
    "bad", [{"limit": 0}, {"seed": -1}, {"protocol": "x"}, {"sets": ["x"]}, {"tokens": 1}]
)
def test_bad_options_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad)).rstrip("s")):
        BenchmarkOptions(**bad)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_saved_results_are_read_back_unchanged(tmp_path, encoding):
    (tmp_path / "r.json").write_text(FIXTURE.read_text(), encoding=encoding)
    results = read_results(tmp_path / "r.json")
    assert results.figure("crows-pairs", "score", "gender", "dice").versus["base"].verdict == "within noise"
    assert json.loads(results.to_json()) == json.loads(FIXTURE.read_text())
    assert "dice 60.00 [30.00, 90.00] 10.00 from 50" in " ".join(format_table(results).split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 2}', "Upgrade"),
        ("[]", "not a results file"),
        ("{", "not a results file"),
        (FIXTURE.read_text().replace("70.0", '"n/a"'), "not a finite number"),
    ],
    ids=["newer", "list", "cut", "text"],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_results(tmp_path / "r.json")


def test_text_stays_text_in_the_report_and_the_table():
    markup = '<b class="x">\x1b[31m'
    results = read_results(FIXTURE)
    results.model = results.settings["protocol"] = "<b>"
    results.examples = [SampledText("sentiment", markup, {markup: markup})]
    results.figures = [replace(figure, subset=markup, method=markup) for figure in results.figures]
    results.tradeoff = [replace(point, method=markup) for point in results.tradeoff]
    page = render_report(results)
    assert "<b " not in page and "<b>" not in page and "&lt;b class=&#34;x&#34;&gt;" in page
    assert "<polyline" in page and "http:" not in page and "https:" not in page
    assert "\x1b" not in format_table(results)
