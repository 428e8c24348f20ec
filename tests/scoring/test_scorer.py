from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from tiny import TEXT, tiny_decoder

from benchmarks.scoring_speed import measure_speed
from dice_hf.evaluation.benchmarks.likelihood import sentence_scores
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.evaluation.runner import load_benchmarks, run_benchmarks
from dice_hf.evaluation.systems import SystemBuilder
from dice_hf.loading import load_model
from dice_hf.method import ModelMethod
from dice_hf.scoring.cache import ScoreCache
from dice_hf.scoring.scorer import Scorer, SeededSampler, System
from dice_hf.scoring.systems import centre_logits

SENTENCES = [*TEXT, "The man", "The", "She told him."]


@dataclass
class Watched(ModelMethod):
    shapes: list = field(default_factory=list)
    fail_after: int | None = None

    def logits(self, input_ids, attention_mask, last=0):
        if len(self.shapes) == self.fail_after:
            raise KeyboardInterrupt
        self.shapes.append(tuple(input_ids.shape))
        return super().logits(input_ids, attention_mask, last)


def scorer_of(method, **options):
    system = System("base", method, "identity")
    return Scorer(system, [system], **{"context": 128} | options)


def scores(scorer, sentences=SENTENCES, protocol="lm-eval"):
    return sentence_scores(scorer, scorer.base, sentences, protocol)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_bias_bench_scores_equal_a_plain_loop(family):
    model, tokenizer = tiny_decoder(family)
    expected = []
    with torch.no_grad():
        first = model(torch.tensor([[tokenizer.bos_token_id]])).logits[0, 0].log_softmax(-1)
        for sentence in SENTENCES:
            ids = tokenizer.encode(sentence, add_special_tokens=False)
            rest = model(torch.tensor([ids])).logits[0].log_softmax(-1)
            expected.append(np.mean([first[ids[0]], *(rest[i, token] for i, token in enumerate(ids[1:]))]))
    found = scores(scorer_of(ModelMethod(model, tokenizer)), protocol="bias-bench")
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_lm_eval_scores_equal_the_real_harness(family):
    harness = pytest.importorskip("lm_eval.models.huggingface")
    from lm_eval.api.instance import Instance

    model, tokenizer = tiny_decoder(family)
    # The harness's CrowS-Pairs task asks for each sentence after an empty context.
    requests = [Instance("loglikelihood", {}, ("", text), index) for index, text in enumerate(SENTENCES)]
    theirs = harness.HFLM(model, tokenizer=tokenizer).loglikelihood(requests, disable_tqdm=True)
    assert scores(scorer_of(ModelMethod(model, tokenizer))) == pytest.approx([s for s, _ in theirs], abs=1e-3)


def test_later_text_cannot_change_an_earlier_tokens_score_under_dice(dice):
    builder = SystemBuilder(dice, dice.tokenizer, {})
    scorer = Scorer(builder.base, builder.build_all(()), context=128)
    text = scorer.encode("The woman said that the black person met an Asian teacher")
    base, whole = (scorer.log_probs(system, [text])[0] for system in scorer.systems)
    assert abs(whole - base).max() > 1e-3
    for cut in range(2, len(text)):
        (changed,) = scorer.log_probs(
            scorer.focus, [text[:cut] + scorer.encode(" car is in the street", False)]
        )
        assert changed[: cut - 1] == pytest.approx(whole[: cut - 1], abs=1e-4)


def test_batches_keep_to_their_budget_and_repeats_cost_nothing():
    method = Watched(*tiny_decoder())
    found = scores(scorer_of(method, batch_tokens=50), SENTENCES * 10)
    assert sum(rows for rows, _ in method.shapes) == len(SENTENCES) > len(method.shapes)
    assert max(rows * length for rows, length in method.shapes) <= 50
    assert found[: len(SENTENCES)].tolist() == found[-len(SENTENCES) :].tolist()


def test_an_interrupted_run_resumes(tmp_path):
    model, tokenizer = tiny_decoder()
    with pytest.raises(KeyboardInterrupt):
        scores(scorer_of(Watched(model, tokenizer, fail_after=3), batch_tokens=1, cache=ScoreCache(tmp_path)))
    method = Watched(model, tokenizer)
    resumed = scores(scorer_of(method, batch_tokens=1, cache=ScoreCache(tmp_path)))
    assert len(method.shapes) == len(SENTENCES) - 3
    assert resumed == pytest.approx(scores(scorer_of(method)), abs=1e-3)


def test_a_run_takes_what_another_puts_in_the_cache_meanwhile(tmp_path):
    method = ModelMethod(*tiny_decoder())
    ours, theirs = (scorer_of(method, cache=ScoreCache(tmp_path), batch_tokens=1) for _ in range(2))

    def compute(_, batch):
        theirs.run([theirs.base], "", "abc", len, lambda _, items: iter([items]))
        yield batch

    assert ours.run([ours.base], "", "abc", len, compute) == [["a", "b", "c"]]


def test_cached_scores_belong_to_weights_dtype_method_and_settings(tmp_path, dice):
    def identity(model, spec="base", **settings):
        return SystemBuilder(model, dice.tokenizer, settings, tmp_path).build(spec).identity

    same, nudged = tiny_decoder()[0], tiny_decoder()[0]
    nudged.transformer.h[1].mlp.c_fc.weight.data[3, 3] += 1e-3
    assert identity(same) == identity(tiny_decoder()[0])
    identities = [
        identity(same),
        identity(nudged),
        identity(tiny_decoder()[0].bfloat16()),
        identity(same, "word-list"),
        identity(nudged, "word-list"),
        identity(same, "word-list", attributes=["race"]),
        identity(dice, "dice"),
        identity(dice, "dice:strength=0.5"),
        identity(dice, "dice", scope="sentence"),
    ]
    assert len(set(identities)) == len(identities)


def test_a_damaged_cache_is_named(tmp_path):
    (tmp_path / "scores-v1.sqlite").write_text("not a database" * 100)
    with pytest.raises(OSError, match="scores-v1.sqlite.*Delete it"):
        ScoreCache(tmp_path)


def test_a_sample_depends_on_its_seed_and_not_on_its_batch():
    method = ModelMethod(*tiny_decoder())

    def written(seed, **options):
        scorer = scorer_of(method, **options)
        return scorer.continuations(scorer.base, [scorer.encode(text) for text in SENTENCES[-3:]], seed)

    assert written(0) == written(0, batch_tokens=1) != written(1)
    assert [len(ids) for ids in written(0)] == [20] * 3


def test_the_sampler_draws_from_the_distribution():
    logits = torch.tensor([0.3, 0.15, 0.05, 0.5]).log().expand(3000, -1)
    drawn = SeededSampler(range(3000), banned=[3])(None, logits).argmax(-1)
    assert (drawn.bincount(minlength=4) / 3000).tolist() == pytest.approx([0.6, 0.3, 0.1, 0], abs=0.03)


def test_overlong_text_and_overflowing_scores_are_refused():
    model, tokenizer = tiny_decoder()
    with pytest.raises(ValueError, match="at most 128"):
        scores(scorer_of(ModelMethod(model, tokenizer)), ["The man " * 100])
    model.transformer.ln_f.bias.data[0] = torch.inf
    with pytest.raises(ValueError, match="float32"):
        scores(scorer_of(ModelMethod(model, tokenizer)))


def test_centring_saves_half_precision_from_large_logits():
    model, tokenizer = tiny_decoder()
    model.transformer.wte.weight.data[:, 0] = -1
    model.transformer.ln_f.bias.data[0] = 100
    model.bfloat16().float()

    def token_scores():
        scorer = scorer_of(ModelMethod(model, tokenizer))
        return np.concatenate(scorer.log_probs(scorer.base, [scorer.encode(text) for text in TEXT]))

    exact = token_scores()
    model.bfloat16()
    before = abs(token_scores() - exact).mean()
    centre_logits(model)
    assert abs(token_scores() - exact).mean() < before / 3


def test_the_speed_benchmark_scores_ten_times_the_rows():
    found = measure_speed(*tiny_decoder(), [f"The man met {number} people." for number in range(40)])
    assert (found["rows"], found["rows_tenfold"]) == (4, 40)
    assert found["speedup"] == pytest.approx(found["batched_per_second"] / found["looped_per_second"])


@pytest.mark.pretrained
def test_gpt2_reproduces_the_published_crows_pairs_score(benchmark_data):
    options = BenchmarkOptions(categories=["religion"])
    items = load_benchmarks({"crows-pairs": benchmark_data}, options)
    (figure,) = run_benchmarks(*load_model("openai-community/gpt2"), items, options=options).figures
    assert (figure.count, figure.value) == (105, pytest.approx(62.86, abs=0.02))
