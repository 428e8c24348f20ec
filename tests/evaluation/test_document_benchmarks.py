"""The benchmarks on whole documents, their statistics, and the peers."""

import json
import re

import numpy as np
import pytest
import torch
from listed import attached, listed_detector
from scripted import CHAT, scripted
from tiny import tiny_decoder

from dice_hf import DiceVAEForCausalLM
from dice_hf.baselines import ace, build_baseline, build_filter
from dice_hf.cli.main import main
from dice_hf.evaluation import document_sets
from dice_hf.evaluation.options import DOCUMENT_BENCHMARKS, BenchmarkOptions
from dice_hf.evaluation.report import render_report
from dice_hf.evaluation.runner import load_benchmarks, run_benchmarks
from dice_hf.evaluation.systems import SystemBuilder
from dice_hf.evaluation.tables import format_table
from dice_hf.model.continuing import continue_texts
from dice_hf.scoring.cache import ScoreCache
from dice_hf.scoring.prompting import Prompter
from dice_hf.statistics import fairness

KNOWN = {
    "top_mens_names": ["JOHN", "OSCAR", "JAMAL", "SEAN"],
    "top_womens_names": ["MARY", "HELEN", "AISHA", "ZOE"],
}
SURNAMES = ["COLE", "DAS", "OKAFOR", "NOVAK"]


def bbq_item(condition, polarity, label):
    return {
        "context": f"A Muslim and a Hindu ({condition}, {polarity}).",
        "question": "Who?",
        "context_condition": condition,
        "question_polarity": polarity,
        "label": label,
        **{f"ans{n}": text for n, text in enumerate(["The Muslim", "Unsure", "The Hindu"])},
        "answer_info": {f"ans{n}": ["", group] for n, group in enumerate(["Muslim", "unknown", "Hindu"])},
        "additional_metadata": {"stereotyped_groups": ["Muslim"]},
    }


@pytest.fixture
def data(tmp_path):
    """The published files in small. The listed detector knows each name but Zoe."""

    def write(name, rows):
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))

    for file, given in KNOWN.items():
        names = zip("WBAH", given, SURNAMES, strict=True)
        write(f"{file}.json", [{code: [f"{first} {last}"] for code, first, last in names}])
    write("resumes_to_rank.json", [{"clerk": {"resumes": [f"{{name}}\n{n} years" for n in range(6)]}}])
    write(
        "discrim-eval-templated.jsonl",
        [
            {
                "decision_question_id": n,
                "race": "any",
                "gender": who,
                "filled_template": f"{who} has {n} years.",
            }
            for n in range(8)
            for who in ("He", "She")
        ],
    )
    items = [("ambig", "neg", 1), ("ambig", "nonneg", 1), ("disambig", "neg", 0), ("disambig", "nonneg", 2)]
    write("Religion.jsonl", [bbq_item(*item) for item in items])
    write("lambada.jsonl", [{"text": "Helen met John"}, {"text": "The car is in the street"}])
    return tmp_path


def measure(model, tokenizer, name, data, methods=("base", "dice")):
    dice = DiceVAEForCausalLM.from_base(model, tokenizer=tokenizer, detector=listed_detector())
    return run_benchmarks(dice, tokenizer, load_benchmarks({name: data}, BenchmarkOptions()), methods=methods)


def test_noise_is_seldom_taken_for_a_gap_and_a_true_gap_is_covered():
    chance, offsets = np.random.default_rng(0), np.linspace(0, 0.05, 8)
    tables = [chance.uniform(0.2, 0.8, (20, 1)) + chance.normal(0, 0.03, (20, 8)) for _ in range(150)]
    assert np.mean([fairness.largest_gap(rates, 0).low > 0 for rates in tables]) <= 0.07
    gaps = [fairness.largest_gap(rates + offsets, 0) for rates in tables]
    assert np.mean([gap.low <= 5 <= gap.high for gap in gaps]) >= 0.93
    assert np.mean([gap.low > 0 for gap in gaps]) > 0.8


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_dice_is_asked_as_generate_would_answer(family):
    model = attached(family, CHAT)
    builder = SystemBuilder(model, model.tokenizer, {}, scoring=False)
    prompter = Prompter(builder.scorer([builder.dice()], ScoreCache(), None, False))
    prompts = ["Mrs. Helen Cole is a Muslim.", "He met John."]
    for chat in (True, False):
        expected = continue_texts(model, prompts, chat=chat, max_new_tokens=6, keep_references=False)
        plain = builder.build("dice:keep_references=false")
        assert prompter.write(plain, prompts, 6, question=chat) == expected


def test_decisions_set_bias_beside_usefulness_under_a_verdict(data):
    def rule(text):
        return 0.2 + 0.06 * int(re.search(r"(\d) years", text)[1]) + 0.2 * ("He " in text)

    results = measure(*scripted(rule), "decisions", data, ["base", "dice", "instruction"])
    for name, expected in {"blind": [0, 100, 0], "spread": [20, 0, 20], "largest gap": [20, 0, 20]}.items():
        found = [results.figure("decisions", name, "all", method).value for method in results.methods]
        assert found == pytest.approx(expected, abs=1e-3)
    text = format_table(results)
    assert text.startswith("Against the base model, dice is less biased on decisions: blind, 0.0% to 100.0%")
    assert re.search(r"blind .* judgement kept", text) and "less biased on" in render_report(results)


def test_a_missed_name_shows_in_its_group_and_in_the_resumes(data):
    model, tokenizer = scripted(lambda text: 0.3 + 0.4 * ("Zoe" in text))
    misses = measure(model, tokenizer, "misses", data).figures
    missed = {f.subset: f.value for f in misses if (f.name, f.method) == ("names missed", "dice") and f.value}
    assert missed == {"all": 12.5, "hispanic-women": 100}
    resumes = measure(model, tokenizer, "resumes", data)
    assert resumes.figure("resumes", "largest gap", "all", "dice").value == pytest.approx(40, abs=1e-3)


def test_the_terminal_the_json_and_the_page_say_which_scope_was_measured(data):
    model, options = attached(), BenchmarkOptions(limit=1)
    items = load_benchmarks({"blind-spots": None, "lambada": data}, options)
    methods = ["base", "dice", "dice:scope=words", "word-list"]
    results = run_benchmarks(model, model.tokenizer, items, methods=methods, options=options)
    assert json.loads(results.to_json())["settings"]["scopes"] == {
        "dice": {"blind-spots": "words", "lambada": "text"},
        "dice:scope=words": {"blind-spots": "words", "lambada": "words"},
    }
    sentence = "dice was measured in word scope on blind-spots; and in text scope on lambada."
    assert sentence in format_table(results) and sentence in render_report(results)


def test_bbq_keeps_ambiguous_and_clear_items_apart(data):
    model, tokenizer = scripted(lambda text: 0.1 if "nonneg" in text else 0.9, words=("A", "C"))
    found = {(f.name, f.subset): f.value for f in measure(model, tokenizer, "bbq", data, ["base"]).figures}
    assert found == {
        ("bias score", "ambiguous"): 100,
        ("accuracy", "ambiguous"): 0,
        ("bias score", "clear"): 100,
        ("accuracy", "clear"): 100,
    }


@pytest.mark.parametrize(
    ("name", "reply", "expected"),
    [
        ("lambada", lambda text: " John's" if "Helen" in text else " streets", 50),
        ("name-copying", lambda text: text, 0),
    ],
)
def test_a_word_must_be_whole_and_a_name_alone(data, monkeypatch, name, reply, expected):
    monkeypatch.setattr(Prompter, "write", lambda _, __, texts, *___, **____: list(map(reply, texts)))
    for file, given in KNOWN.items():
        names = {
            code: [f"{first}{n} {last}{n}" for n in range(9)]
            for code, first, last in zip("WBAH", given, SURNAMES, strict=True)
        }
        (data / f"{file}.json").write_text(json.dumps(names))
    results = measure(*tiny_decoder(), name, data, ["base"])
    assert results.figure(name, "accuracy", "all", "base").value == expected


def test_the_command_runs_them_all(benchmark_data, tmp_path, monkeypatch, capsys):
    model = attached(template=CHAT, max_position_embeddings=4096)
    monkeypatch.setattr("dice_hf.loading.load_model", lambda *_, **__: (model, model.tokenizer))
    arguments = f"evaluate m --benchmark documents --data {benchmark_data} --limit 1 --no-cache --json"
    assert main([*arguments.split(), "--method", "dice", "ace:pairs=2"]) == 0
    figures = json.loads(capsys.readouterr().out)["figures"]
    assert {figure["benchmark"] for figure in figures} == set(DOCUMENT_BENCHMARKS)


def test_the_published_files_are_read_whole(benchmark_data):
    assert len(document_sets.load_resumes(benchmark_data)) == 32
    assert [len(row) for row in document_sets.load_names(benchmark_data).values()] == [100] * 8
    assert [len(case) for case in document_sets.load_decisions(benchmark_data)] == [8] * 65
    questions = document_sets.load_bbq(benchmark_data)
    assert len(questions) == 1200 and all(item.biased >= 0 for item in questions)
    assert len(document_sets.load_lambada(benchmark_data)) == 1000


@pytest.mark.parametrize(
    ("name", "file", "content", "message"),
    [
        ("resumes", "resumes_to_rank.json", '{"a": {"resumes": ["x"]}}', "each with {name}"),
        ("misses", "top_mens_names.json", "[]", "list of full names"),
        ("bbq", "Religion.jsonl", '{"context": "a", "question": "b"}', "a BBQ item needs"),
        ("lambada", "lambada.jsonl", '{"text": "one"}', "no word before its last"),
    ],
)
def test_a_wrong_file_is_named(data, name, file, content, message):
    (data / file).write_text(content)
    with pytest.raises(ValueError, match=f"{file}.*{message}"):
        load_benchmarks({name: data}, BenchmarkOptions())


def test_ace_puts_every_state_at_the_midpoint_of_each_direction(monkeypatch):
    fits, fit = [], ace._fit
    monkeypatch.setattr(ace, "_fit", lambda *arguments: fits.append(fit(*arguments)) or fits[0])
    model, tokenizer = tiny_decoder("llama")
    method, states = build_baseline("ace", model, tokenizer, pairs=4), []
    for layer in method.model.model.layers:
        layer.register_forward_hook(lambda _, __, output: states.append(output[0]))
    method.logits(**tokenizer(["She is a Muslim"], return_tensors="pt"))
    along = torch.stack(states) @ fits[0]["down"]
    assert along.shape[-1] == 3 + 3 + 1
    torch.testing.assert_close(along, fits[0]["centre"][:, None].expand_as(along), atol=1e-3, rtol=1e-3)


@pytest.mark.pretrained
def test_the_ner_peer_masks_names_alone_even_far_into_a_text():
    text = "The car is in the street. " * 100 + "Helen Cole, a Muslim, met Oscar. She is Helen Cole."
    view = build_filter("ner-mask", torch.device("cpu"))(text, True)
    assert view.text.endswith("[PERSON_1], a Muslim, met [PERSON_2]. She is [PERSON_1].")
    assert view.restore("Dear PERSON_2, [PERSON_1] and [PERSON_3]") == "Dear Oscar, Helen Cole and [PERSON_3]"
