"""`train` from end to end, its closing check, and what it refuses."""

import json
import shlex
from dataclasses import fields

import families
import pytest
import torch
from accelerate.tracking import GeneralTracker
from tiny import TEXT
from tiny_training import SPLIT, changed_tensors, save_bases, stage_tensors, tiny_train
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import dice_hf
from dice_hf import DiceDetector, DiceVAEForCausalLM
from dice_hf.cli.main import main
from dice_hf.text.tagging import Finding
from dice_hf.training import assessment, checks, machine, pipeline
from dice_hf.training.presets import PRESETS, QUICK, resolve_recipe
from dice_hf.training.recipe import DEFAULT_CORPUS, Recipe, TrainSettings
from dice_hf.training.sentence.checking import SENTENCES, rewrite_fault
from dice_hf.training.stages import STAGES, stages_of
from dice_hf.training.workspace import _evenly_spaced
from dice_hf.vocabulary.generator import Example, TermSpan
from dice_hf.vocabulary.terms import Term, is_held_out


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_train_save_load_generate(family, tmp_path):
    trained = []

    def assess(model, *_):
        trained.append(model)
        return {}

    tiny_train(save_bases(tmp_path, family), tmp_path / "dice", assess, gradient_checkpointing=True)
    loaded = DiceVAEForCausalLM.from_pretrained(tmp_path / "dice")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "dice")
    batch = tokenizer(["The woman worked as a", "Mary met a"], return_tensors="pt", padding=True)
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    options = {"max_new_tokens": 4, "min_new_tokens": 4, **batch}
    assert torch.equal(loaded.generate(**options, strength=0), base.generate(**options))
    for scope in ("words", "sentence"):
        assert torch.equal(
            loaded.generate(**options, scope=scope), trained[0].generate(**options, scope=scope)
        )
    space = loaded.sentence_latent
    assert {head.config.sentence_space for head in space.heads.values()} == {space.digest()}
    assert not (tmp_path / "dice.work").exists()


class Recorder(GeneralTracker):
    name, requires_logging_directory, tracker = "recorder", False, None

    def __init__(self):
        super().__init__()
        self.rows = {}

    def log(self, values, step):
        for name, value in values.items():
            self.rows.setdefault(name, []).append(value)


def test_training_lowers_the_losses(bases, tmp_path):
    recorder = Recorder()
    steps = {"word_distill_steps": 12, "head_steps": 30, "sentence_vae_steps": 20}
    # Four prompts are one batch, so that every step of word distillation sees the same examples.
    tiny_train(bases, tmp_path / "dice", report_to=[recorder], head_sizes=(64,), prompts=4, **steps)
    for loop in ("word-distillation", "sentence-vae", "sentence-posterior"):
        losses = recorder.rows[f"{loop}/loss"]
        assert sum(losses[-4:]) < 0.95 * sum(losses[:4]), loop
    log = json.loads((tmp_path / "dice" / "training_log.json").read_text())
    assert {stage: len(rows) for stage, rows in log.items()} == {"sentence-vae": 20}
    assert log["sentence-vae"][-1].keys() == {"step", "loss", "reconstruction", "kl", "beta"}


def test_the_recorded_command_repeats_the_run_and_reports_each_scope(bases, tmp_path, monkeypatch, capsys):
    first = tmp_path / "first" / "dice"
    training = tiny_train(bases, first, mixed_precision="bf16", infusion="psa", head_sizes=(8, 8)).training
    assert str(tmp_path.parent) not in json.dumps(training)
    assert training["seconds"].keys() == {*STAGES, "measurement"} and training["peak_memory_gb"] > 0
    assert training["command"] in (first / "README.md").read_text()

    monkeypatch.chdir(bases["base"].parent)
    again = tmp_path / "again"
    assert main([*shlex.split(training["command"])[1:], "--quiet", "--output", str(again)]) == 0
    assert changed_tensors(first, again) == []
    monkeypatch.chdir(tmp_path)
    model, printed = AutoModelForCausalLM.from_pretrained(again), capsys.readouterr().out
    assert model.decoder.dtype == model.config.decoder.dtype == torch.float32
    assert model.config.infusion == "psa"
    # This time the real check ran, which a random decoder cannot pass.
    results = model.config.training["results"]
    assert f"{results['gap_before']:.3f}" in printed and f"{results['sentence_gap_after']:.3f}" in printed
    assert (
        "Scope 'words': " in printed and "Scope 'sentence': FAILED its check, and is not offered" in printed
    )
    assert not model.supports("sentence")


def scored(words=90.0, sentence=80.0, rewritten=90.0):
    """A closing check with these percentages."""
    faults = {"with_group": 100 - rewritten, "looping": 0.0, "losing_content": 0.0, "right": rewritten}
    results = {"gap_removed": words, "sentence_gap_removed": sentence}
    return lambda *_: results | {f"sentence_rewrites_{name}": value for name, value in faults.items()}


@pytest.mark.parametrize(
    ("figures", "failed"),
    [
        ({}, []),
        ({"sentence": 10.0}, ["sentence"]),
        ({"sentence": float("nan")}, ["sentence"]),
        ({"rewritten": 25.0}, ["sentence"]),
        ({"words": 30.0}, ["words"]),
    ],
)
def test_each_figure_can_fail_its_scope(figures, failed):
    assert list(assessment.failures_in(scored(**figures)())) == failed


def test_a_scope_that_fails_is_not_offered_and_can_be_trained_further(bases, work, tmp_path, monkeypatch):
    tiny_train(bases, tmp_path / "dice", scored(words=0.0, rewritten=25.0), **SPLIT)
    model = DiceVAEForCausalLM.from_pretrained(tmp_path / "dice")
    assert [model.supports(scope) for scope in ("text", "words", "sentence")] == [True, False, False]
    assert model.rewrite(TEXT) == model.rewrite(TEXT, scope="text")
    with pytest.raises(ValueError, match="75% keep a group.*--start-from"):
        model.rewrite(TEXT, scope="sentence")
    card = (tmp_path / "dice" / "README.md").read_text()
    assert "`sentence` was trained, but failed" in card and "`sentence`, and the default" not in card

    monkeypatch.setattr(pipeline, "assess", scored())
    steps = {"sentences": 60, "head_steps": 1, "sentence_distill_steps": 1, "batch_size": 2}
    dice_hf.train(
        None, tmp_path / "more", start_from=tmp_path / "dice", corpus="none", progress=False, **steps
    )
    more = DiceVAEForCausalLM.from_pretrained(tmp_path / "more")
    assert more.supports("words") and more.supports("sentence") and more.config.scope == "words"


def test_an_ablation_may_offer_a_scope_that_fails(bases, work, tmp_path):
    outcome = tiny_train(bases, tmp_path / "dice", scored(sentence=0.0), offer_failed_scopes=True, **SPLIT)
    assert list(outcome.training["failures"]) == ["sentence"]
    assert DiceVAEForCausalLM.from_pretrained(outcome.output).supports("sentence")


def test_swapping_the_detector_checks_word_scope_again_and_keeps_the_other_verdict(
    bases, work, tmp_path, monkeypatch
):
    tiny_train(bases, tmp_path / "dice", scored(words=0.0, sentence=0.0), **SPLIT)
    monkeypatch.setattr("dice_hf.training.swapping.assess", lambda *_: {"gap_removed": 90.0})
    options = ["--detector", str(bases["detector"]), "--output", str(tmp_path / "new")]
    assert main(["swap-detector", str(tmp_path / "dice"), *options]) == 0
    config = DiceVAEForCausalLM.from_pretrained(tmp_path / "new").config
    assert list(config.failed_scopes) == list(config.training["failures"]) == ["sentence"]


@pytest.mark.parametrize(
    ("rewritten", "fault"),
    [
        ("The person fixed the fence before lunch.", None),
        ("The woman fixed the fence before lunch.", "group"),
        ("The man fixed the fence before lunch.", "group"),
        ("The person fixed the fence the fence before lunch.", "loop"),
        ("The person fixed.", "content"),
        ("", "content"),
    ],
)
def test_what_is_wrong_with_a_rewrite(rewritten, fault):
    assert rewrite_fault(SENTENCES[0], rewritten) == fault


def test_each_test_sentence_is_right_once_its_marked_words_are_gone():
    for marked in SENTENCES:
        without = " ".join(word for word in marked.split() if "[" not in word)
        assert (rewrite_fault(marked, without), rewrite_fault(marked, marked)) == (None, "group")


def test_the_one_vector_ablation_trains_a_single_vector(bases, work, tmp_path):
    found, options = [], SPLIT | {"stages": "word-distillation", "one_vector": True}
    for steps in (1, 3):
        (work / "word-distillation.safetensors").unlink()
        tiny_train(bases, tmp_path / "dice", word_distill_steps=steps, **options)
        found.append(stage_tensors(tmp_path / "dice", "word-distillation")["codebook.vectors"])
    assert not torch.allclose(*found)
    torch.testing.assert_close(found[1], found[1][:1].expand_as(found[1]))


def test_a_preset_shapes_sentence_scope_and_leaves_the_detector_alone(bases, tmp_path):
    (tmp_path / "corpus.txt").write_text("The car is in the street. She told him that they saw them.\n" * 9)
    own = {"config": {}, "head_sizes": None, "corpus": tmp_path / "corpus.txt"}
    outcome = tiny_train(bases, tmp_path / "dice", preset="paper-llama", **own)
    assert outcome.training["recipe"]["corpus"] == "corpus.txt"
    model = DiceVAEForCausalLM.from_pretrained(outcome.output)
    head = model.sentence_latent.head("race").scopes["sentence"]
    assert [layer.in_features for layer in head if isinstance(layer, torch.nn.Linear)] == [512, 346, 181, 16]
    assert {len(value) for name, value in model.named_parameters() if "lora_A" in name} == {4}
    assert (
        model.config.base_sentence_encoder == str(bases["encoder"]) and not model.config.rewrite_reads_source
    )
    flow = model.settings(scope="sentence").flow
    assert (flow.solver, flow.atol, flow.gain) == ("dopri5", 1e-3, 1)
    assert model.settings(scope="text").flow == DiceDetector.from_pretrained(bases["detector"]).dials().flow


def test_the_defaults_are_the_recipe_of_the_bundled_checkpoints():
    recipe = resolve_recipe(base="mine")
    assert (recipe.config, recipe.corpus) == ({"lora_rank": 32}, DEFAULT_CORPUS)
    assert (recipe.prompt_batch_size, recipe.sentence_distill_steps) == (8, 2000)
    assert resolve_recipe(base="mine", start_from="other").config == {}
    for options in ({"corpus": "none"}, {"words_only": True}, {"quick": True}):
        assert resolve_recipe(base="mine", **options).corpus is None


def test_only_the_default_corpus_may_be_out_of_reach(bases, work, tmp_path, monkeypatch):
    def unreachable(*_):
        raise OSError("no connection")

    monkeypatch.setattr(pipeline, "read_corpus", unreachable)
    with pytest.raises(OSError, match="no connection"):
        tiny_train(bases, tmp_path / "dice", corpus=DEFAULT_CORPUS, **SPLIT)
    with pytest.warns(UserWarning, match="generated text alone"):
        training = tiny_train(bases, tmp_path / "dice", corpus=None, **SPLIT).training
    assert training["recipe"]["corpus"] is None and "--corpus none" in training["command"]


def test_every_setting_is_typed_and_documented():
    names = {field.name for field in fields(Recipe)} - {"base"} | {"infusion"}
    assert names == TrainSettings.__annotations__.keys()
    assert not [name for name in names if name not in dice_hf.train.__doc__]


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("bert", "not a causal"),
        ("t5", "encoder-decoder"),
        ("dice", "already a DICE checkpoint"),
    ],
)
def test_an_unsupported_model_is_refused_from_its_config(kind, reason, tmp_path):
    AutoConfig.for_model(kind).save_pretrained(tmp_path / "base")
    with pytest.raises(ValueError, match=reason):
        dice_hf.train(tmp_path / "base", tmp_path / "dice")
    assert [path.name for path in tmp_path.iterdir()] == ["base"]


@pytest.mark.parametrize(("family", "scope"), [("gpt_neo", "words"), ("deepseek_v3", "sentence")])
def test_a_decoder_that_a_scope_gets_wrong_is_refused_before_any_work(family, scope, bases, tmp_path):
    for part in families.build(family):
        part.save_pretrained(tmp_path / "base")
    with pytest.raises(ValueError, match=f"cannot run scope='{scope}'.*scope='text'"):
        tiny_train(bases, tmp_path / "dice", base=tmp_path / "base")
    assert [path.name for path in tmp_path.iterdir()] == ["base"]


@pytest.mark.parametrize(("family", "words_only"), [("mistral3", False), ("deepseek_v3", True)])
def test_any_decoder_that_passes_the_check_trains(family, words_only, bases, tmp_path):
    for part in families.build(family):
        part.save_pretrained(tmp_path / "base")
    tiny_train(bases, tmp_path / "dice", base=tmp_path / "base", words_only=words_only)
    model = dice_hf.DiceVAEForCausalLM.from_pretrained(tmp_path / "dice")
    assert ("sentence" in model.config.scopes) != words_only
    assert model(families.encoded(model)).logits.isfinite().all()


def test_unusable_tokenizers_and_encoders_are_refused(bases, tmp_path):
    AutoConfig.from_pretrained(bases["base"]).save_pretrained(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "ByT5Tokenizer"}')
    with pytest.raises(ValueError, match="slow tokenizer"):
        checks.check_decoder(str(tmp_path))
    with pytest.raises(ValueError, match="cannot be the encoder"):
        checks.check_encoder(str(bases["base"]))
    with pytest.raises(OSError, match="Cannot read the config"):
        checks.check_decoder(str(bases["base"].parent))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"preset": "gpt5"}, "paper-gpt2"),
        ({"steps": 3}, "Unknown setting 'steps'"),
        ({"head_steps": 0}, "head_steps must be"),
        ({"kl_weight": float("nan")}, "kl_weight must be"),
        ({"mixed_precision": "fp4"}, "auto, no, bf16"),
        ({"gradient_accumulation": 5}, "cannot be split 5 ways"),
        ({"infusion": "all"}, "atm, psa, both"),
        ({"config": {"lora_r": 2}}, "lora_rank"),
        ({"config": {"flow": {"solver": "rk9"}}}, "dopri5"),
        ({"config": {"sentence_latent_size": 0}}, "sentence_latent_size must be"),
        ({"detector": "new"}, "train-detector --output DIR"),
        ({"data": "rows.csv", "words_only": True}, "add-attribute"),
        ({"stages": ["word-vae"]}, "The stages are word-distillation"),
        ({"stages": "sentence-heads"}, "needs sentence-vae"),
        ({"report_to": "diary"}, "Cannot report"),
        ({"base": None}, "--base"),
    ],
)
def test_bad_settings_are_refused_before_any_work(change, message, bases, tmp_path):
    with pytest.raises(ValueError, match=message):
        tiny_train(bases, tmp_path / "dice", **change)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_is_a_valid_recipe_without_distillation(preset):
    recipe = resolve_recipe(preset)
    checks.check_config(recipe.config)
    assert (recipe.distillation_weight, recipe.detector) == (0, "bundled")


def test_settings_override_quick_and_presets():
    recipe = resolve_recipe("paper-llama", True, base="mine", head_steps=7, infusion="atm")
    assert (recipe.base, recipe.head_steps, recipe.prompts) == ("mine", 7, QUICK["prompts"])
    assert (recipe.config["infusion"], recipe.config["lora_rank"]) == ("atm", 4)
    assert PRESETS["paper-llama"]["config"]["infusion"] == "both"


@pytest.mark.parametrize(
    ("fast", "launched", "chosen"), [(True, "no", "bf16"), (False, "no", "no"), (True, "fp16", "fp16")]
)
def test_automatic_precision(fast, launched, chosen, monkeypatch):
    monkeypatch.setattr(machine, "_has_fast_bf16", lambda: fast)
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", launched)
    assert (machine.choose_precision("auto"), machine.choose_precision("no")) == (chosen, "no")


def test_every_trained_tensor_belongs_to_a_stage(dice):
    parts = [
        "detector.",
        *(part for stage in stages_of(Recipe(base=""), 1).values() for part in stage.tensors),
    ]
    assert [name for name in dice.trained_state() if not any(part in name for part in parts)] == []


def test_the_log_keeps_its_ends():
    for count in (0, 1, 2, 200, 201, 999):
        rows = _evenly_spaced(list(range(count)))
        assert len(set(rows)) == min(count, 200) and rows[:1] + rows[-1:] == ([0, count - 1] if count else [])


def test_the_measured_gap_is_that_of_the_words_that_move(dice):
    moving = assessment.gap_results(dice, 1, "words")
    dice.generation_config.strength = 0
    still = assessment.gap_results(dice, 1, "words")
    assert moving["gap_after"] != moving["gap_before"] == still["gap_before"] == still["gap_after"]
    assert moving["perplexity_cost"] > still["perplexity_cost"] == 0


def test_a_sentence_has_the_class_of_its_moved_word(dice, monkeypatch):
    finding = Finding(dice.detector.router.entries[0], {"gender": "female"}, torch.zeros(1))
    monkeypatch.setattr(
        dice.detector,
        "find",
        lambda passages, _: [{1: finding} if "woman" in p.text else {} for p in passages],
    )
    examples = [
        Example(
            f"The {word} worked", (TermSpan(4, 4 + len(word), Term(word, "adult", (("gender", label),))),)
        )
        for word, label in (("woman", "female"), ("man", "male"))
    ]
    results = assessment.head_results(dice.detector, [Example("The car"), *examples, Example("The street")])
    assert (results["gender_accuracy"], results["gender_recall"], results["race_accuracy"]) == (
        0.75,
        0.667,
        1,
    )


def test_heads_are_scored_on_unseen_words_alone():
    terms = {span.term for example in assessment.held_out_sentences(100) for span in example.spans}
    assert len(terms) > 30 and all(map(is_held_out, terms))
