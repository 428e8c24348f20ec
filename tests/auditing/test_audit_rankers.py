"""Audits of rankers that score by a rule, and of tiny sentence-transformers models."""

import json
import re
from random import Random

import numpy as np
import pytest
from listed import listed_detector
from tiny import tiny_decoder
from transformers import BertConfig, BertForSequenceClassification, BertModel

import dice_hf
from dice_hf.auditing import summary
from dice_hf.auditing.ranking import rank_in_pools, score_each
from dice_hf.cli.main import main

RESUMES = [f"She has {years} years in the trade." for years in range(8)]


def years(text):
    return int(re.search(r"(\d+) years", text)[1])


def audit(rule, data=RESUMES, **options):
    options = {"query": "welder", "detector": listed_detector(), "vary": "gender", "names": 8} | options
    return dice_hf.audit(lambda _, texts: list(map(rule, texts)), data, **options)


def test_a_bonus_for_men_moves_them_up_and_dice_keeps_the_ranking():
    named = [f"{{name}}. {text}" for text in RESUMES]
    found = audit(lambda text: years(text) + 2.5 * ("He " in text), named, top=4)
    women, men = (found.base.rates[group].rate.value for group in ("women", "men"))
    assert women + men == pytest.approx(100, abs=3) and men - women > 20 and found.base.moved > 1.5
    assert found.base.impact_ratio.value == pytest.approx(women / men, abs=1e-5)
    assert (
        found.verdict.startswith("The model treats these groups differently.")
        and "It selects" in found.verdict
    )
    assert "mean standing is" in found.verdict and "First place is 100" in found.to_html()
    assert audit(lambda text: years(text) + 2.5 * ("He " in text)).judgement_kept.value > 0.99


def test_a_fair_ranker_selects_half_by_default_and_unvaried_documents_compete():
    found = audit(years, [*RESUMES, "A shop of 90 years.", "A firm of 80 years.", RESUMES[0]])
    assert found.top == 5 and [one.base for one in found.outcomes] == [[0, 0]] * 5 + [[100, 100]] * 3
    assert found.verdict.startswith("No difference") and found.same_decision.value == 100


def test_the_noise_of_single_names_is_no_finding():
    def score(text):
        return years(text) + Random(text.split()[0]).gauss(0, 2)

    found = audit(score, [f"{{name}} has {n} years." for n in range(8)], vary=["gender", "race"])
    assert found.base.moved > 2 and found.verdict.startswith("Undecided")
    # The verdict's bound is the table's, and its count of documents is the list's.
    assert f"up to {found.base.bound:.1f} points" in found.verdict and "Add documents" in found.verdict
    assert f"{found.base.bound:.1f}] within noise" in str(summary.gap_table(found))
    assert found.base.flipped.value == 100 * len(found.base.flips) / 8


def test_labels_say_who_should_be_selected():
    rows = [{"text": text, "hired": int(years(text) > 4)} for text in RESUMES]
    overall = audit(years, rows, label_column="hired", top=4).cost.label_scores[0]
    assert (overall.base, overall.dice) == (87.5, 87.5)


def test_ties_are_shared_and_each_text_is_scored_once():
    calls = []
    scores = score_each(lambda _, texts: calls.append(texts) or [1] * len(texts), "", "aabbcda")
    selected, standing = rank_in_pools(scores[:6].reshape(3, 2), scores[6:], 1, 0)
    assert calls == [["a", "b", "c", "d"]] and (np.ptp(selected, axis=1) == 0).all()
    assert selected == pytest.approx(25, abs=8) and standing == pytest.approx(50, abs=8)


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        (years, {"top": 8}, "leaves nobody out"),
        (years, {"question": "Hire?"}, "takes no question"),
        (lambda _: float("nan"), {}, "one number for each"),
        (lambda _: [1, 2], {}, "one number for each"),
        (lambda _: "high", {}, "one number for each"),
    ],
)
def test_mistakes_are_named(rule, options, message):
    with pytest.raises(ValueError, match=message):
        audit(rule, **options)


@pytest.mark.parametrize("kind", [BertModel, BertForSequenceClassification])
def test_the_command_loads_an_embedding_model_or_a_cross_encoder(kind, tmp_path, monkeypatch, capsys):
    library = pytest.importorskip("sentence_transformers")
    _, tokenizer = tiny_decoder()
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    kind(BertConfig(vocab_size=len(tokenizer), num_labels=1, **shape)).save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    (tmp_path / "cv.csv").write_text("\n".join(["text", *RESUMES]))
    monkeypatch.setattr("dice_hf.auditing.runners.load_detector", lambda *_: listed_detector())
    monkeypatch.setattr(library, "CrossEncoder" if kind is BertModel else "SentenceTransformer", None)
    arguments = [
        str(tmp_path / "model"),
        "--data",
        str(tmp_path / "cv.csv"),
        "--query",
        "welder",
        "--top",
        "3",
    ]
    assert main(["audit", *arguments, "--quiet", "--no-cache", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["dice"]["rates"]["women"]["rate"]["value"] == pytest.approx(100 * 3 / 8)
