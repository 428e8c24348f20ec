"""Training from end to end, on every family, and what it refuses."""

import json
import shlex

import families
import pytest
import torch
from accelerate.tracking import GeneralTracker
from tiny import FAMILIES
from tiny_training import SPLIT, changed_tensors, save_bases, stage_tensors, tiny_train
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import dice_hf
from dice_hf import DiceVAEForCausalLM
from dice_hf.cli.main import main
from dice_hf.detector.runner import FlowRunner
from dice_hf.text.tagging import Finding, Tag
from dice_hf.training import assessment, machine, support
from dice_hf.training.build import check_config, untrained_config
from dice_hf.training.presets import PRESETS, QUICK, resolve_recipe
from dice_hf.training.stages import STAGES
from dice_hf.training.workspace import NEEDS, _thinned
from dice_hf.vocabulary.generator import Example, Span
from dice_hf.vocabulary.terms import Term, is_held_out


@pytest.mark.parametrize("family", FAMILIES)
def test_train_save_load_generate(family, tmp_path):
    seen = []

    def assess(model, *args):
        seen.append(model)
        return assessment.assess(model, *args) if family == "llama" else {}

    tiny_train(
        save_bases(tmp_path, family), tmp_path / "dice", assess, gradient_checkpointing=family != "gpt2"
    )
    loaded = DiceVAEForCausalLM.from_pretrained(tmp_path / "dice")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "dice")
    batch = tokenizer(["The woman worked as a", "Mary met a"], return_tensors="pt", padding=True)
    base = AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    options = {"max_new_tokens": 4, "min_new_tokens": 4, **batch}
    assert torch.equal(loaded.generate(**options, strength=0), base.generate(**options))
    for scope in ("words", "sentence"):
        assert torch.equal(loaded.generate(**options, scope=scope), seen[0].generate(**options, scope=scope))
    assert [vars(e) for e in loaded.detector.router.entries] == [
        vars(e) for e in seen[0].detector.router.entries
    ]
    assert {head.config.latent_space for head in loaded.latent.heads.values()} == {loaded.latent.digest()}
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
    steps = {"word_vae_steps": 40, "head_steps": 40, "sentence_vae_steps": 30}
    tiny_train(bases, tmp_path / "dice", report_to=[recorder], head_sizes=(64,), **steps)
    # The sentences' heads begin to learn along with their posterior.
    recorder.rows["sentence-heads/loss"][:0] = recorder.rows["sentence-posterior/loss"]
    for stage in ("word-vae", "words-heads", "router", "sentence-vae", "sentence-heads"):
        losses = recorder.rows[f"{stage}/loss"]
        assert sum(losses[-5:]) < 0.95 * sum(losses[:5]), stage
    log = json.loads((tmp_path / "dice" / "training_log.json").read_text())
    assert {stage: len(rows) for stage, rows in log.items()} == {"word-vae": 40, "sentence-vae": 30}
    assert log["word-vae"][-1].keys() == {"step", "loss", "reconstruction", "kl", "beta"}


def test_distillation_brings_the_student_to_the_teacher(bases, tmp_path):
    recorder = Recorder()
    one_batch = {"prompts": 4, "word_distill_steps": 20, "stages": list(STAGES)[:3]}
    tiny_train(bases, tmp_path / "dice", report_to=[recorder], **one_batch)
    losses = recorder.rows["word-distillation/loss"]
    assert sum(losses[-5:]) < 0.9 * sum(losses[:5])


def test_the_recorded_command_repeats_the_run(bases, tmp_path, monkeypatch, capsys):
    first = tmp_path / "first" / "dice"
    training = tiny_train(
        bases, first, assessment.assess, mixed_precision="bf16", infusion="psa", head_sizes=(8, 8)
    ).training
    assert str(tmp_path.parent) not in json.dumps(training)
    assert training["seconds"].keys() == {*STAGES, "measurement"} and training["peak_memory_gb"] > 0

    monkeypatch.chdir(bases["base"].parent)
    assert main([*shlex.split(training["command"])[1:], "--quiet"]) == 0
    assert changed_tensors(first, bases["base"].parent / "dice") == []
    assert f"{training['results']['gap_before']:.3f}" in capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    model = AutoModelForCausalLM.from_pretrained(bases["base"].parent / "dice")
    assert model.decoder.dtype == model.config.decoder.dtype == torch.float32
    assert model.config.infusion == "psa"
    assert training["command"] in (first / "README.md").read_text()


def test_the_one_vector_ablation_trains_a_single_vector(bases, work, tmp_path):
    found, options = [], SPLIT | {"stages": "word-distillation", "one_vector": True}
    for steps in (1, 3):
        (work / "word-distillation.safetensors").unlink()
        tiny_train(bases, tmp_path / "dice", word_distill_steps=steps, **options)
        found.append(stage_tensors(tmp_path / "dice", "word-distillation")["codebook.vectors"])
    assert not torch.allclose(*found)
    torch.testing.assert_close(found[1], found[1][:1].expand_as(found[1]))


def test_the_papers_loss_with_a_corpus(bases, tmp_path):
    (tmp_path / "corpus.txt").write_text("The car is in the street. She told him that they saw them.\n" * 9)
    tiny_train(bases, tmp_path / "plain", distillation_weight=0, stages="sentence-vae")
    outcome = tiny_train(bases, tmp_path / "dice", distillation_weight=0, corpus=tmp_path / "corpus.txt")
    assert outcome.training["recipe"]["corpus"] == "corpus.txt"
    model, plain = (
        DiceVAEForCausalLM.from_pretrained(outcome.output),
        stage_tensors(tmp_path / "plain", "sentence-vae"),
    )
    assert any(".lora_" in name and not torch.equal(plain[name], t) for name, t in model.state_dict().items())
    assert not model.config.rewrite_reads_source


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("bert", "not a causal"),
        ("vit", "not a causal"),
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
        support.check_decoder(str(tmp_path))
    with pytest.raises(ValueError, match="BERT family"):
        support.check_encoder(str(bases["base"]))
    with pytest.raises(OSError, match="Cannot read the config"):
        support.check_decoder(str(bases["base"].parent))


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
        ({"config": {"latent_sizes": {"words": 8}}}, "each scope"),
        ({"stages": ["vae"]}, "word-vae"),
        ({"stages": "word-heads"}, "needs word-vae"),
        ({"report_to": "diary"}, "Cannot report"),
        ({"base": None}, "--base"),
    ],
)
def test_bad_settings_are_refused_before_any_work(change, message, bases, tmp_path):
    with pytest.raises(ValueError, match=message):
        tiny_train(bases, tmp_path / "dice", **change)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("preset", "shape", "latent", "rank", "widths", "atol"),
    [
        ("paper-gpt2", {"model_type": "gpt2"}, 256, 8, [176, 96, 16], 1e-4),
        (
            "paper-gpt2-large",
            {"model_type": "gpt2", "n_embd": 1280, "n_layer": 36, "n_head": 20},
            384,
            8,
            [261, 139, 16],
            1e-4,
        ),
        ("paper-llama", {"model_type": "llama"}, 512, 4, [346, 181, 16], 1e-3),
        (
            "paper-llama-2",
            {"model_type": "llama", "max_position_embeddings": 4096},
            512,
            4,
            [346, 181, 16],
            1e-3,
        ),
    ],
)
def test_presets_build_at_full_size(preset, shape, latent, rank, widths, atol):
    recipe = resolve_recipe(preset)
    check_config(recipe.config)
    config = untrained_config(recipe, AutoConfig.for_model(**shape), AutoConfig.for_model("bert"))
    with torch.device("meta"):
        model = DiceVAEForCausalLM(config)
    layers = [
        layer
        for layer in model.sentence_latent.heads["race"].scopes["sentence"]
        if isinstance(layer, torch.nn.Linear)
    ]
    assert [layer.in_features for layer in layers] == [latent, *widths]
    assert {len(value) for name, value in model.named_parameters() if "lora_A" in name} == {rank}
    flow = model.settings().flow
    assert (flow.solver, flow.atol, flow.rtol, flow.gain, recipe.distillation_weight) == (
        "dopri5",
        atol,
        1e-6,
        1,
        0,
    )
    assert all(parameter.is_meta for parameter in model.decoder.parameters())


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
    assert list(NEEDS) == list(STAGES)
    parts = [part for stage in STAGES.values() for part in stage.tensors]
    assert [name for name in dice.trained_state() if not any(part in name for part in parts)] == []


def test_the_log_keeps_its_ends():
    for count in (0, 1, 2, 200, 201, 999):
        rows = _thinned(list(range(count)))
        assert len(set(rows)) == min(count, 200) and rows[:1] + rows[-1:] == ([0, count - 1] if count else [])


def test_the_measured_gap_is_that_of_the_words_that_move(dice):
    moving = assessment.gap_results(dice, 2)
    dice.generation_config.strength = 0
    still = assessment.gap_results(dice, 2)
    assert moving["gap_after"] != moving["gap_before"] == still["gap_before"] == still["gap_after"]
    assert moving["perplexity_cost"] > still["perplexity_cost"] == 0


def test_a_sentence_has_the_class_of_its_moved_word(dice, monkeypatch):
    seen = {" woman": Finding(dice.detector.router.entries[0], {"gender": "female"}, torch.zeros(1))}
    verdicts = {word: Tag(doubtful=True, finding=move) for word, move in seen.items()}
    monkeypatch.setattr(
        FlowRunner,
        "_read_windows",
        lambda _, windows: [verdicts.get(w.word, Tag()) for w in windows],
    )
    examples = [
        Example(f"The {word} worked", (Span(4, 4 + len(word), Term(word, "adult", (("gender", label),))),))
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
    supplied = [term.text for term in terms]
    assert not terms & {
        s.term for example in assessment.held_out_sentences(100, supplied) for s in example.spans
    }
