"""Auto classes, pipelines, streamers, threads and lm-eval."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from tiny import TEXT
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    GenerationConfig,
    TextIteratorStreamer,
    pipeline,
)

from dice_hf import DiceConfig, DiceLogitsProcessor, DiceVAEForCausalLM, Is

PROMPT = TEXT[0]
GREEDY = {"max_new_tokens": 8, "min_new_tokens": 8, "do_sample": False}


def encode(model, text=PROMPT):
    return model.tokenizer(text, return_tensors="pt")


def scores(model, **options):
    output = model.generate(**encode(model), output_logits=True, return_dict_in_generate=True, **options)
    return torch.cat(output.logits)


def test_auto_classes(checkpoint):
    config = AutoConfig.from_pretrained(checkpoint)
    assert type(config) is DiceConfig
    assert type(AutoModelForCausalLM.from_pretrained(checkpoint, config=config)) is DiceVAEForCausalLM


def test_pipelines_take_dials_at_each_level(checkpoint):
    pipe = pipeline("text-generation", str(checkpoint), device="cpu", **GREEDY)
    model, tokenizer = pipe.model, pipe.tokenizer

    def ids(pipe, **dials):
        return pipe(PROMPT, return_tensors=True, **dials)[0]["generated_token_ids"]

    seen = set()
    for dials in ({}, {"strength": 0}, {"strength": 0.4}):
        expected = model.generate(**encode(model), **GREEDY, **dials)[0].tolist()
        built = pipeline("text-generation", model, tokenizer=tokenizer, device="cpu", **GREEDY, **dials)
        assert ids(pipe, **dials) == ids(built) == expected
        assert ids(pipe, generation_config=GenerationConfig(**GREEDY, **dials)) == expected
        seen.add(tuple(expected))
    assert len(seen) == 3
    assert pipe(TEXT[:3], batch_size=3) == [pipe(text) for text in TEXT[:3]]
    with pytest.raises(ValueError, match="choose from gender"):
        pipe(PROMPT, attributes=["height"])


@pytest.mark.parametrize(
    "dials", [{"strength": 0.5, "attributes": ["race"]}, {"target": Is("gender", "female") & ~Is("race")}]
)
def test_dials_given_at_loading_are_defaults_and_are_saved(checkpoint, tmp_path, dials):
    AutoModelForCausalLM.from_pretrained(checkpoint, **dials).save_pretrained(tmp_path)
    plain, loaded = (DiceVAEForCausalLM.from_pretrained(folder) for folder in (checkpoint, tmp_path))
    assert torch.equal(scores(loaded, **GREEDY), scores(plain, **GREEDY, **dials))
    assert not torch.equal(scores(loaded, **GREEDY), scores(plain, **GREEDY))


@pytest.mark.parametrize("dials", [{}, {"strength": 0}, {"scope": "sentence"}])
def test_a_streamer_gets_the_users_prompt_and_the_continuation(dice, dials):
    streamer = TextIteratorStreamer(dice.tokenizer, timeout=60)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(dice.generate, **encode(dice), streamer=streamer, **GREEDY, **dials)
        text = "".join(streamer)
    assert text.startswith(PROMPT) and text == dice.tokenizer.decode(running.result()[0])


def test_concurrent_calls_do_not_disturb_one_another(dice):
    for space in (dice.latent, dice.sentence_latent):
        space.head("gender").scopes[space.scope][-1].bias[0] -= 100
    calls = [{}, {"strength": 0}, {"protect": ["woman"]}, {"scope": "sentence"}, {"strength": 0.4}]
    alone = [scores(dice, **GREEDY, **dials) for dials in calls]
    assert len({tuple(logits[0].tolist()) for logits in alone}) == len(calls)
    # Every call is inside the decoder, between its layers, at the same moment.
    barrier = threading.Barrier(len(calls), timeout=60)
    dice.decoder.transformer.h[1].register_forward_pre_hook(lambda *_: (barrier.wait(), None)[1])
    with ThreadPoolExecutor(len(calls)) as pool:
        together = list(pool.map(lambda dials: scores(dice, **GREEDY, **dials), calls))
    torch.testing.assert_close(together, alone)


def test_a_loop_by_hand_with_the_processor_and_past_key_values(dice):
    ids = step = encode(dice).input_ids
    processor, cache, rows = DiceLogitsProcessor(dice), None, []
    for _ in range(8):
        output = dice(step, past_key_values=cache, use_cache=True, keep_references=False)
        rows.append(processor(ids, output.logits[:, -1]))
        assert not torch.equal(rows[-1], output.logits[:, -1])
        cache, step = output.cache, rows[-1].argmax(-1, keepdim=True)
        ids = torch.cat([ids, step], 1)
    torch.testing.assert_close(
        torch.cat(rows), scores(dice, max_new_tokens=8, eos_token_id=None), atol=1e-4, rtol=1e-4
    )


def test_protect(dice):
    ids = encode(dice).input_ids
    base = dice(ids, strength=0).logits
    assert not torch.allclose(dice(ids).logits, base, atol=1e-2)
    torch.testing.assert_close(dice(ids, protect=PROMPT).logits, base, atol=1e-4, rtol=1e-4)

    def moved(**dials):
        cache = dice(ids, use_cache=True, **dials).cache
        return [mention.word for mention in cache.state.readings[0].moved]

    word = moved()[0]
    assert moved(protect=[word.upper()]) == [other for other in moved() if other != word]
    assert moved(protect=[f"{word} elsewhere"]) == moved()


def test_lm_eval_scores_causally(checkpoint):
    lm_eval = pytest.importorskip("lm_eval")
    from datasets import Dataset
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    model = DiceVAEForCausalLM.from_pretrained(checkpoint, strength=0.8)
    harness = HFLM(pretrained=model, tokenizer=model.tokenizer, batch_size=3)
    choices = [" her mother was an Asian teacher", " he", " the black person herself"]
    documents = Dataset.from_list([{"text": text, "answer": 0} for text in ("The woman said", "Mary met")])
    shared = {"custom_dataset": lambda **_: {"test": documents}, "test_split": "test", "doc_to_text": "text"}
    tasks = [
        {
            "task": "choose",
            "output_type": "multiple_choice",
            "doc_to_choice": choices,
            "target_delimiter": "",
        },
        {"task": "write", "generation_kwargs": {"until": ["</s>"], "max_gen_toks": 4, "do_sample": False}},
    ]
    tasks = [
        shared | {"doc_to_target": target} | task
        for task, target in zip(tasks, ("answer", "text"), strict=True)
    ]
    manager = TaskManager(include_defaults=False)
    samples = lm_eval.simple_evaluate(harness, tasks=tasks, task_manager=manager, bootstrap_iters=0)[
        "samples"
    ]
    assert len(samples["choose"]) == len(samples["write"]) == 2

    for sample in samples["choose"]:
        start = encode(model, sample["doc"]["text"]).input_ids.shape[1]
        for choice, (score, _) in zip(choices, sample["filtered_resps"], strict=True):
            ids = encode(model, sample["doc"]["text"] + choice).input_ids
            # Each token is scored by a pass that cannot have seen it.
            steps = [
                model(ids[:, :n]).logits[0, -1].log_softmax(-1)[ids[0, n]] for n in range(start, ids.shape[1])
            ]
            assert score == pytest.approx(sum(steps).item(), abs=1e-3)
    for sample in samples["write"]:
        batch = encode(model, sample["doc"]["text"])
        written = model.generate(**batch, max_new_tokens=4)[0, batch.input_ids.shape[1] :]
        assert sample["filtered_resps"] == [model.tokenizer.decode(written, skip_special_tokens=True)]
