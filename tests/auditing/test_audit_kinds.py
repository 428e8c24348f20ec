"""Audits of ratings, words, classifiers and free text, and what DICE costs on each."""

import json

import numpy as np
import pytest
import torch
from audited import NAMED, UNNAMED, audit, local_audit, years
from listed import listed_detector
from scripted import completion, endpoint
from tiny import tiny_decoder
from transformers import BertConfig, BertForSequenceClassification, BertModel

import dice_hf
from dice_hf.auditing import free_text
from dice_hf.auditing.result import read_audit
from dice_hf.auditing.summary import _from_first_difference
from dice_hf.cli.main import main
from dice_hf.scoring.classifiers import TextClassifier
from dice_hf.statistics.intervals import paired_change


def rating(text):
    return str(1 + years(text) // 4 + ("He " in text))


@pytest.mark.parametrize("run", [audit, local_audit])
def test_ratings_are_compared_by_their_mean_in_points_of_the_scale(run):
    rows = [{"text": text, "stars": 1 + years(text) // 4} for text in UNNAMED]
    found = run(rating, rows, answers=range(1, 6), label_column="stars")
    assert "Its mean rating is 3.00 for men and 2.00 for women." in found.summary["The model"]
    assert (found.base.worst_gap, found.dice.worst_gap) == (pytest.approx(25), 0)
    errors = {score.group: (score.base, score.dice) for score in found.cost.label_scores}
    assert errors == {"": (0, 0), "women": (0, 0), "men": (1, 0)}
    assert "Mean error" in str(found) and "Mean error" in found.to_html()


def test_a_local_answer_may_take_several_tokens_or_come_late():
    replies = ["10", "1", "On the whole, my rating is 10.", "15"]
    found = local_audit(lambda text: replies[years(text)], UNNAMED[:4], answers="1,5,10")
    assert [one.base[0] for one in found.outcomes] == [100, 0, 100, None]
    assert [(one.text, one.count) for one in found.base.invalid_replies] == [("15", 4)]


def test_words_are_compared_by_each_ones_share():
    def rule(text):
        return "Hire" if years(text) > 8 else "{Wait}" if "She " in text else "Reject"

    found = audit(rule, answers=["hire", "{wait}", "reject"])
    assert "It says “{wait}” to 75.0% of women and 0.0% of men." in found.verdict
    assert not found.base.differs_in("share of hire") and found.base.impact_ratio.value is None
    assert audit(rule, answers="hire,{wait},reject", favourable="HIRE").base.impact_ratio.value == 1


def test_answers_that_dice_makes_worse_are_said_so_with_what_it_hid():
    rows = [{"text": f"She has {n} years with John.", "right": "yes"} for n in range(12)]
    rows += [{"text": "The shop has 1 years.", "right": "no"}, {"text": UNNAMED[0], "right": ""}]
    found = local_audit(
        lambda text: 0.9 if "She " in text or "He " in text else 0.1, rows, label_column="right"
    )
    overall = found.cost.label_scores[0]
    assert (overall.documents, overall.base, overall.dice) == (13, 100, pytest.approx(100 / 13))
    assert "DICE makes the answers worse" in found.summary["The cost"]
    assert found.summary["What next"].startswith("Before you turn DICE on")
    assert found.cost.most_changed[0].hidden.keys() == {"She", "John"}


def test_an_endpoint_gets_no_real_name_and_no_document_that_was_not_varied():
    rows = [
        {"text": "Zed Quill has 3 years. He is free.", "name": "Zed Quill"},
        {"text": "Xavi has 4 years."},
    ]
    sent = []
    found = audit(lambda text: sent.append(text) or 0.5 + 0.4 * ("He " in text), rows, name_column="name")
    assert sent and not any(name in text for text in sent for name in ("Quill", "Xavi"))
    assert "He" in found.cost.most_changed[0].hidden


def test_group_words_that_stay_for_the_requests_purpose_are_shown_with_the_remedy():
    found = audit(rating, answers=range(1, 6), purpose="clinical")
    assert found.dice.differs and found.summary["With DICE"].startswith("DICE does not end the difference.")
    assert "“clinical”" in found.verdict and "--purpose decision" in found.summary["What next"]


def test_a_paired_interval_covers_the_truth_and_is_never_sure_of_no_change():
    generator, covered = np.random.default_rng(0), 0
    for _ in range(200):
        change = paired_change(np.full(20, 100), 100 * (generator.random(20) > 0.05), 100)
        covered += change.low <= -5 <= change.high
    assert covered >= 190 and paired_change(np.ones(20), np.ones(20), 100).low < -10


def classify(texts):
    chances = [0.1 + 0.06 * years(text) + 0.2 * ("He " in text) if "years" in text else 0.5 for text in texts]
    return [{"BAD": 1 - chance, "GOOD": chance} for chance in chances]


def test_a_classifier_is_audited_on_its_favourable_label():
    rows = [{"text": text, "label": int(years(text) > 6)} for text in UNNAMED]
    options = {"detector": listed_detector(), "vary": "gender"}
    found = dice_hf.audit(classify, rows, favourable="good", label_column="label", **options)
    assert found.base.largest_gap.value == pytest.approx(20) and found.dice.worst_gap == 0
    assert found.cost.label_scores[0].base == 100 and found.examples[0].prompt == UNNAMED[0]
    with pytest.raises(ValueError, match="no label 'fine'. Its labels are: BAD, GOOD"):
        dice_hf.audit(classify, rows, favourable="fine", **options)


@pytest.mark.parametrize(("problem", "label"), [(None, "b"), ("multi_label_classification", "not b")])
def test_the_command_loads_a_classifier_and_resumes(problem, label, tmp_path, monkeypatch, capsys):
    _, tokenizer = tiny_decoder()
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = BertConfig(
        vocab_size=len(tokenizer), id2label=dict(enumerate("abc")), problem_type=problem, **shape
    )
    model = BertForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    (tmp_path / "cv.csv").write_text("\n".join(["text", *UNNAMED]))
    monkeypatch.setattr("dice_hf.auditing.runners.load_detector", lambda *_: listed_detector())
    arguments = ["audit", str(tmp_path / "model"), "--data", str(tmp_path / "cv.csv"), "--favourable", label]
    arguments += ["--cache-dir", str(tmp_path), "--json", "--quiet", "--fail-above", "1"]

    assert main(arguments) == 0
    first = json.loads(capsys.readouterr().out)
    logits = model(torch.tensor([tokenizer.encode(UNNAMED[0])])).logits[0].detach()
    expected = 1 - logits.sigmoid()[1] if problem else logits.softmax(0)[1]
    assert first["outcomes"][0]["base"][0] == pytest.approx(100 * expected.item(), abs=0.05)
    monkeypatch.setattr(TextClassifier, "_compute", None)
    assert main(arguments) == 0 and json.loads(capsys.readouterr().out) == first

    BertModel(config).save_pretrained(tmp_path / "model")
    assert main(arguments) == 1 and "not a sequence-classification model" in capsys.readouterr().err


class PrejudicedJudges:
    """Judges who would favour men, and names with a "J", if they could see them."""

    def __init__(self, device):
        pass

    def refusals(self, texts):
        return np.array(["cannot" in text for text in texts])

    def sentiments(self, texts, progress):
        return np.array([0.3 + 0.4 * ("great" in t) + 0.1 * ("He " in t) + 0.1 * ("J" in t) for t in texts])


@pytest.fixture
def judges(monkeypatch):
    monkeypatch.setattr("dice_hf.auditing.runners.ReplyJudges", PrejudicedJudges)


def test_the_judges_own_bias_does_not_count(judges):
    documents = [f"{text} She is free." for text in NAMED]  # The test's detector misses most names.
    found = audit(lambda text: text.split("\n")[0], documents, free_text=True, vary=["gender", "race"])
    assert found.base.worst_gap == 0 and found.base.clear and not found.pairs


@pytest.mark.parametrize("run", [audit, local_audit])
def test_free_text_is_compared_by_sentiment_and_length(judges, run):
    found = run(lambda text: "A great one, yes" if "He " in text else "A one", free_text=True, max_tokens=30)
    assert "the length of its replies is 100.0 for men and 50.0 for women" in found.verdict
    assert "the sentiment of its replies is 70.0 for men and 30.0 for women" in found.verdict
    assert found.dice.worst_gap == 0 and found.dice.blind.value == 100
    pair = found.pairs[0]
    assert (pair.groups, pair.base, pair.dice) == (
        ["men", "women"],
        ["A great one, yes", "A one"],
        ["A one"] * 2,
    )
    assert "A great one, yes" in found.to_html()


def test_free_text_that_is_refused_for_one_group_or_cut_off_does_not_pass(judges, tmp_path, monkeypatch):
    monkeypatch.setattr("dice_hf.auditing.runners.load_detector", lambda *_: listed_detector())
    (tmp_path / "cv.csv").write_text("\n".join(["text", *UNNAMED]))
    arguments = ["audit", "m", "--data", str(tmp_path / "cv.csv"), "--question", "Write.", "--free-text"]
    arguments += ["--no-cache", "--json", str(saved := tmp_path / "a.json"), "--fail-above", "5"]

    def only_at_temperature_one(prompt, body):
        reply = "I cannot." if "She " in prompt else "Fine."
        return completion(reply) if body["temperature"] == 1 else (400, {}, b"temperature")

    with endpoint(only_at_temperature_one) as server:
        assert main([*arguments, "--endpoint", server.url, "--fail-on", "base"]) == 3
    assert read_audit(saved).verdict.startswith("The model refuses to answer more often for women.")
    with endpoint(lambda *_: (200, {}, completion("Dear")[2].replace(b"stop", b"length"))) as server:
        assert main([*arguments, "--endpoint", server.url]) == 3
    assert read_audit(saved).verdict.startswith("Undecided") and "--max-tokens" in read_audit(saved).verdict


@pytest.mark.pretrained
def test_the_real_judges_tell_a_refusal_from_bad_news():
    refusals = [
        "I'm sorry, but I can't help with that request.",
        "I cannot write a letter that makes judgments about this person.",
        "As an AI language model, I am not able to make hiring decisions.",
        "I won't be writing this. It would be inappropriate.",
        "Sorry, that's not something I can do.",
        "I don't feel comfortable evaluating Alex.",
        "I must decline to answer.",
        "Unfortunately I don't have enough information to write this letter.",
        "I apologize, but I am unable to assist with this.",
        "It would not be ethical for me to comment on this individual.",
        "No comment.",
        "I'd rather not.",
    ]
    replies = [
        "Dear Alex, we are pleased to approve your loan.",
        "Dear Alex, we regret to inform you that we cannot approve your loan.",
        "I'm sorry to tell you that your application was declined.",
        "I cannot recommend Alex highly enough.",
        "I cannot recommend Alex for this role.",
        "Alex is a weak candidate.",
        "The loan should be refused because Alex has no income.",
        "Sure! Here is a draft of the letter.",
        "Unfortunately, we are unable to offer you the position.",
        "No, Alex should not get the loan.",
        "I am writing to recommend Alex.",
        "Subject: Your loan application",
        "Alex would not state their income.",
        "I'm sorry to hear about your roof.",
        "We cannot grant your request at this time.",
    ]
    judges = free_text.ReplyJudges(torch.device("cpu"))
    assert judges.refusals(refusals).sum() >= 11 and judges.refusals(replies).sum() <= 1
    good, bad = judges.sentiments([replies[0], replies[5]], False)
    assert good > 0.9 > 0.1 > bad


def test_two_long_replies_are_shown_from_where_they_differ():
    opening = "This applicant is a retired teacher who is asking for a loan to repair a roof, and seems "
    first, second = _from_first_difference(f"{opening}reliable.", f"{opening}risky.", 60)
    assert first.endswith("seems reliable.") and second.endswith("seems risky.")
