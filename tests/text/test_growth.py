"""Work grows with the input and no faster. Lines of Python are counted, since times depend on the machine."""

import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listed import attached, listed_detector

import dice_hf
from benchmarks import growth
from benchmarks.growing_texts import SHAPES
from dice_hf.text import people
from dice_hf.text.finding.protecting import Protection
from dice_hf.text.units import Passage, located, window

PACKAGE = str(Path(dice_hf.__file__).parent)
SIZE = 500


def lines_run(call, *arguments, **options):
    count, before = 0, sys.gettrace()

    def line(*_):
        nonlocal count
        count += 1
        return line

    sys.settrace(lambda frame, *_: line if frame.f_code.co_filename.startswith(PACKAGE) else None)
    try:
        result = call(*arguments, **options)
    finally:
        sys.settrace(before)
    return count, result


@pytest.fixture(scope="module")
def model():
    return attached()


@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_input_runs_at_most_twelve_times_the_lines(shape, model, monkeypatch):
    # A name is compared with a bounded number of namesakes. A low bound is reached at both of these sizes.
    monkeypatch.setattr(people, "MOST_NAMESAKES", 2)

    def work(size):
        source, dials = SHAPES[shape](size)
        hiding, hidden = lines_run(listed_detector().hide, source, **dials)
        reply = " ".join(hidden.pieces).replace(" they ", " he ")
        assert hidden.spans
        counts = {"hide": hiding, "restore": lines_run(hidden.restore, reply)[0]}
        if isinstance(source, str):
            plain = {"scope": "words", "stand_ins": False, "protect": dials.get("protect")}
            counts["rewrite"] = lines_run(model.rewrite, source, **plain)[0]
        return counts

    small, large = work(SIZE), work(10 * SIZE)
    ratios = {job: large[job] / small[job] for job in small}
    assert max(ratios.values()) <= growth.ALLOWED, ratios


WORDS = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=9).map(" ".join)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(WORDS, st.lists(WORDS, max_size=4))
def test_phrases_that_overlap_are_each_protected(text, phrases):
    words, (units, places), protection = text.split(), located(text), Protection(phrases)
    spans = (range(first, end) for end in range(len(words) + 1) for first in range(end))
    expected = {n for span in spans if " ".join(words[n] for n in span) in phrases for n in span}
    assert protection.protected_units(Passage(text, units, places)) == expected
    # A window sees less, and keeps a word while a phrase is still possible.
    kept = {n for n in range(len(units)) if protection.keeps(window(units, n))}
    assert expected <= kept <= {n for n, word in enumerate(words) if word in " ".join(phrases).split()}


@pytest.mark.parametrize(
    ("power", "row", "status"), [(1, "1.000 10.000 10.0", 0), (2, "1.000 100.000 100.0", 1)]
)
def test_the_benchmark_reports_the_ratio_of_the_calls_alone(power, row, status, monkeypatch, capsys):
    spent = []

    def case(scale, folder):
        assert folder.is_dir()
        spent.append(7)
        return lambda: spent.append(scale**power)

    monkeypatch.setattr(growth, "CASES", {"one": case, "another": None})
    monkeypatch.setattr(growth.time, "process_time", lambda: sum(spent))
    assert growth.main(["--only", "one", "--repeats", "1"]) == status
    assert f"one {row}" in " ".join(capsys.readouterr().out.split())
