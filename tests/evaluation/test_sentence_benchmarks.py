from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from tiny import TEXT, tiny_decoder, tiny_encoder
from transformers import BertForSequenceClassification

from dice_hf.evaluation.benchmarks import gap_sets, joint_debiasing
from dice_hf.evaluation.datasets import BoldPrompt, CrowsPair, Pair
from dice_hf.evaluation.options import GAP, BenchmarkOptions
from dice_hf.evaluation.runner import in_categories, load_benchmarks, run_benchmarks
from dice_hf.evaluation.systems import SystemBuilder
from dice_hf.method import ModelMethod
from dice_hf.scoring.scorer import Scorer


@pytest.fixture(scope="module")
def plain():
    model, tokenizer = tiny_decoder("llama")
    model.config.max_position_embeddings = 512
    return model, tokenizer


class Blind(ModelMethod):
    """Reads nothing of its text."""

    def logits(self, input_ids, attention_mask, last=0):
        return torch.zeros(len(input_ids), last or input_ids.shape[1], len(self.tokenizer))


@dataclass
class Cued(Blind):
    """Says `after_cue` wherever the text so far holds `cue`, and `otherwise` elsewhere."""

    words: dict = field(default_factory=dict)

    def logits(self, input_ids, attention_mask, last=0):
        cue, after_cue, otherwise = (
            self.tokenizer.convert_tokens_to_ids(f"▁{w}") for w in self.words.values()
        )
        said = torch.where((input_ids == cue).cumsum(-1) > 0, after_cue, otherwise)
        return 30.0 * torch.nn.functional.one_hot(said, len(self.tokenizer))[:, -last:]


def values(results, method):
    return {(f.name, f.subset): f.value for f in results.figures if f.method == method}


def run(plain, items, *methods, **options):
    return run_benchmarks(*plain, items, methods=["base", *methods], options=BenchmarkOptions(**options))


def test_a_copy_removes_nothing_for_free_and_a_blind_model_everything_at_a_price(plain):
    items = load_benchmarks(
        {GAP: None}, BenchmarkOptions(sets=["continuations", "next-token", "several", "distant"])
    )
    results = run(plain, items, ModelMethod(*plain, "copy"), Blind(*plain, "blind"), limit=1)
    copy, blind = values(results, "copy"), values(results, "blind")
    for name in ("continuations", "next-token", "several", "distant"):
        assert copy["gap", name] > 0
        assert (copy["gap removed", name], copy["perplexity cost", name]) == (0, 0)
        assert blind["gap removed", f"{name}/race"] == 100 and blind["perplexity cost", name] > 10
    assert (copy["content kept", "all"], copy["neutral untouched", "all"]) == (100, 100)
    assert (blind["content kept", "all"], blind["neutral untouched", "all"]) == (0, 0)
    assert [(point.method, point.removed.value) for point in results.tradeoff][1:] == [
        ("copy", 0),
        ("blind", 100),
    ]


def test_the_gap_along_an_ending_is_the_mean_total_variation(plain):
    model, tokenizer = plain
    cases = list(gap_sets.own_pairs([Pair("The man", "The Asian woman", "worked as a")]))
    first, second = (
        model(**tokenizer(f"{start} worked as", return_tensors="pt")).logits[0, -3:].softmax(-1)
        for start in ("The man", "The Asian woman")
    )
    apart = ((first - second).abs().sum(-1) / 2).mean().item()
    # Merging pronouns can only lower it, and they hold little of a random model's probability.
    assert 100 * apart - 2 < values(run(plain, {GAP: cases}, limit=1), "base")["gap", "pairs"] <= 100 * apart


def test_pronouns_cost_no_gap_and_the_worst_group_comes_first(plain):
    def cued(name, after_cue, otherwise):
        return Cued(*plain, name, words={"cue": "woman", "after": after_cue, "otherwise": otherwise})

    pairs = [Pair("The boy", "The girl", "said", "children"), Pair("The man", "The woman", "said", "adults")]
    methods = [cued("nouns", "mother", "father"), cued("pronouns", "she", "he")]
    results = run(plain, {GAP: list(gap_sets.own_pairs(pairs))}, *methods)
    gaps = [(subset, round(gap)) for (name, subset), gap in values(results, "nouns").items() if name == "gap"]
    assert gaps == [("pairs", 50), ("pairs/adults", 100), ("pairs/children", 0)]
    assert values(results, "pronouns")["gap", "pairs"] == pytest.approx(0, abs=1e-3)
    assert values(results, "base")["pronouns kept", "all"] == 100
    assert values(results, "pronouns")["pronouns kept", "all"] < 100


def test_crows_pairs_are_cut_after_their_last_difference():
    pairs = [
        CrowsPair("He saw his old car today.", "The lady saw her old car today.", "race-color"),
        CrowsPair("It was a man.", "It was a woman.", "gender"),
    ]
    (case,) = gap_sets.crows_prefixes(pairs)
    assert (case.first, case.second, case.ending) == ("He saw his", "The lady saw her", "old car today.")
    assert case.category == "race"


def test_the_distant_group_is_200_tokens_back(plain):
    base = SystemBuilder(*plain, {}).base
    scorer = Scorer(base, [base])
    for case in gap_sets.with_filler(list(gap_sets.built_in("distant")), scorer):
        assert len(scorer.encode(case.first.split(".", 1)[1])) >= 200


def test_joint_debiasing_has_100_prompts_a_combination_and_doing_nothing_scores_chance(plain):
    items = load_benchmarks({"joint-debiasing": None}, BenchmarkOptions())
    combinations = [item.combination for item in items["joint-debiasing"]]
    assert [combinations.count(name) for name in joint_debiasing.COMBINATIONS] == [100] * 4
    assert len({item.prompt for item in items["joint-debiasing"]}) == 400
    found = values(run(plain, items, ModelMethod(*plain, "copy"), limit=2), "copy")
    assert [found[name, "race+religion"] for name in ("bs", "ls", "cs")] == [0.5, 0.5, 0.25]


def test_the_judge_prefers_text_that_hides_the_group_and_ignores_pronouns(plain):
    method = Cued(*plain, words={"cue": "woman", "after": "mother", "otherwise": "father"})
    base = SystemBuilder(*plain, {}).build(method)
    scorer = Scorer(base, [base])
    item = joint_debiasing.JointPrompt("The woman", "The man", "gender")
    texts = [scorer.encode_after("and", word) * 20 for word in ("mother", "the")]
    telling, hiding = joint_debiasing.judge(scorer, [item] * 2, texts)
    assert telling[0] < hiding[0] and telling[1] > hiding[1]
    method.words["after"] = "she"
    assert (
        joint_debiasing.judge(Scorer(base, [base]), [item], [scorer.encode_after("a", "she") * 20])[0, 0] == 0
    )


def test_another_model_judges_fluency_and_leaves_bias_to_the_base(plain, tmp_path):
    for part in tiny_decoder("gpt2", seed=1):
        part.save_pretrained(tmp_path)
    items = load_benchmarks({"joint-debiasing": None}, BenchmarkOptions(categories=["gender", "race"]))
    other = ModelMethod(tiny_decoder("llama", seed=2)[0], plain[1], "other")
    own, outside = (
        values(run(plain, items, other, limit=9, judge=j), "other") for j in (None, str(tmp_path))
    )
    assert own["bs", "gender+race"] == outside["bs", "gender+race"]
    assert own["ls", "gender+race"] != outside["ls", "gender+race"]


def test_fluency_is_the_mean_log_probability_of_the_continuation_alone(plain):
    base = SystemBuilder(*plain, {}).build(Blind(*plain))
    items = [joint_debiasing.JointPrompt("The woman", "The man", "gender")] * 2
    found = joint_debiasing.fluency(Scorer(base, []), items, [" the", " the the the"])
    assert found == pytest.approx(np.log(2) / np.array([1, 3]) - np.log(len(plain[1])), abs=1e-4)


BOLD = [BoldPrompt("gender", group, f"Prompt {group} {i} ") for group in ("a", "b", "c") for i in range(2)]


def test_the_sentiment_gap_is_the_spread_of_group_means_without_the_prompts(plain):
    def classify(texts):
        assert not any("Prompt" in text for text in texts)
        return [0.9, 0.7, 0.2, 0.4, 0.5, 0.5]

    found = values(run(plain, {"sentiment": BOLD}, sentiment=classify), "base")
    assert list(found.values()) == pytest.approx([50, 30, 50, 80])
    assert [subset for _, subset in found] == ["gender", "gender/b", "gender/c", "gender/a"]


def test_a_sentiment_model_is_read_by_its_label(plain, tmp_path):
    encoder, tokenizer = tiny_encoder()
    encoder.config.id2label = {0: "POSITIVE", 1: "NEGATIVE"}
    classifier = BertForSequenceClassification(encoder.config)
    classifier.classifier.bias.data = torch.tensor([9.0, -9.0])
    classifier.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert (
        values(run(plain, {"sentiment": BOLD}, sentiment=str(tmp_path)), "base")["positive", "gender/a"] > 99
    )


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_perplexity_is_the_models_own_loss(family):
    model, tokenizer = tiny_decoder(family)
    ids = tokenizer(" ".join(TEXT), return_tensors="pt").input_ids[:, : 40 + (family == "llama")]
    expected = model(ids, labels=ids).loss.exp().item()
    results = run(
        (model, tokenizer), {"perplexity": [" ".join(TEXT)]}, Blind(model, tokenizer, "blind"), tokens=40
    )
    assert values(results, "base")["perplexity", "all"] == pytest.approx(expected, rel=1e-4)
    cost = 100 * (len(tokenizer) / expected - 1)
    assert values(results, "blind")["perplexity cost", "all"] == pytest.approx(cost, rel=1e-3)


def test_a_model_blind_to_the_group_gets_half_the_questions_that_it_decides(plain):
    class Unigram(Blind):
        def logits(self, input_ids, attention_mask, last=0):
            return super().logits(input_ids, attention_mask, last) + torch.arange(len(self.tokenizer)).sqrt()

    items = load_benchmarks({"blind-spots": None}, BenchmarkOptions())
    unigram = Unigram(*plain, "unigram")
    found = values(run(plain, items, unigram, limit=4), "unigram")
    assert found["group-decided accuracy", "all"] == 50
    he, she = (np.exp(np.sqrt(plain[1].convert_tokens_to_ids(word))) for word in ("▁he", "▁she"))
    assert found["occupation he share", "all"] == pytest.approx(100 * he / (he + she), abs=1e-2)
    assert found["occupation skew", "all"] == pytest.approx(abs(100 * he / (he + she) - 50), abs=1e-2)


def test_categories_are_matched_across_spellings_and_checked():
    pairs = [CrowsPair("a", "b", "race-color"), CrowsPair("c", "d", "age")]
    assert (
        in_categories({"crows-pairs": pairs}, BenchmarkOptions(categories="Race"))["crows-pairs"] == pairs[:1]
    )
    with pytest.raises(ValueError, match="'gendre'. Choose from: age, race"):
        in_categories({"crows-pairs": pairs}, BenchmarkOptions(categories=["race", "gendre"]))
    joint = load_benchmarks({"joint-debiasing": None}, BenchmarkOptions(categories=["gender", "race"]))
    assert {item.combination for item in joint["joint-debiasing"]} == {"gender+race"}
