"""What sentence scope is distilled on, and going on from a finished checkpoint."""

import json
from random import Random

import pytest
import torch
from tiny import TEXT
from tiny_dice import tiny_dice
from tiny_training import RECIPE, changed_tensors, stage_tensors, tiny_train

from dice_hf import DiceVAEForCausalLM
from dice_hf.training.pipeline import train
from dice_hf.training.sentence import erasing, student, texts
from dice_hf.training.sentence.distillation import version_losses
from dice_hf.training.sentence.erasing import erasure, initialise_erasure
from dice_hf.training.sentence.whitening import whitened
from dice_hf.training.starting import widen_lora
from dice_hf.vocabulary.generator import Example, TermSpan, training_generator
from dice_hf.vocabulary.mentions import find_mentions
from dice_hf.vocabulary.terms import Term

FURTHER = {name: RECIPE[name] for name in ("sentences", "head_steps", "batch_size", "test_pairs")}
FURTHER |= {"sentence_distill_steps": 3, "mixed_precision": "no", "corpus": "none", "progress": False}


@pytest.fixture
def first(reference):
    return reference.output


def sentence_logits(model):
    rows = [model.segmenter.encode(text) for text in TEXT]
    return student.logits(model, list(torch.linspace(-1, 1, 16 * len(rows)).view(-1, 16)), rows, 2)


def test_one_version_differs_in_its_groups_and_the_other_in_something_else():
    prompts = texts.versions(training_generator(0, 0.9), [], 100)
    assert len(prompts) == 100 and all(len(set(versions)) == 3 for versions in prompts)

    def groups(text):
        return [mention.term.text for mention in find_mentions(text, ("gender", "race", "religion"))]

    assert sum(groups(one.text) == groups(one.other_content) for one in prompts) >= 88
    assert sum(groups(one.text) == groups(one.other_groups) for one in prompts) <= 10


def test_labels_point_at_their_words_and_scrambling_keeps_those():
    examples, changed = texts.generated(training_generator(0, 0.8), 200), 0
    for example in examples:
        scrambled = texts.scrambled(example, Random(0))
        changed += scrambled != example.text
        for span in example.spans:
            written = example.text[span.start : span.end]
            assert written.lower() == span.term.text.lower() and written in scrambled
    assert changed > 20 and 0.25 < sum(not example.spans for example in examples) / len(examples) < 0.6


def test_real_text_gets_the_detectors_labels(dice):
    examples = texts.labelled_by(dice.detector, TEXT)
    assert all(len(example.text.split()) <= texts.NATURAL_WORDS for example in examples)
    spans = [(example.text, span) for example in examples for span in example.spans]
    assert spans and all(text[s.start : s.end] == s.term.text and s.term.classes for text, s in spans)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_whitened_steps_bring_a_prompt_to_the_teachers_difference(family):
    model = tiny_dice(family)
    settings = model.settings(stand_ins=False)
    moved = [text for text in TEXT if model.get_scope("sentence").latents([text], settings)[0] is not None]
    prompts, before, names = (
        [texts.PromptVersions(*moved[:2], moved[0])],
        sentence_logits(model),
        list(model.state_dict()),
    )
    assert version_losses(model, [texts.PromptVersions(*[moved[0]] * 3)], settings)["blocks"] < 1e-4
    with whitened(model, TEXT) as changes:
        torch.testing.assert_close(sentence_logits(model), before)
        optimizer, losses = torch.optim.Adam([change.requires_grad_() for change in changes], 3e-3), []
        for _ in range(10):
            optimizer.zero_grad()
            losses.append(version_losses(model, prompts, settings)["blocks"])
            losses[-1].backward()
            optimizer.step()
        after = sentence_logits(model)
    assert losses[-1] < 0.95 * losses[0]
    torch.testing.assert_close(sentence_logits(model), after)
    assert list(model.state_dict()) == names


def test_an_erasure_takes_what_varies_within_a_role_and_leaves_the_rest():
    torch.manual_seed(0)
    places, inputs = torch.arange(600) % 3, torch.randn(600, 6)
    inputs[:, 0] *= torch.where(places > 0, 1.0, 0.1)
    inputs[places > 0, 1:] = torch.randn(3, 5)[places[places > 0]]
    read, erased = erasure(inputs, places, 1, inputs.device)
    after = inputs - inputs @ read.T @ erased
    assert after[places == 1].var(0).sum() < 0.01 * inputs[places == 1].var(0).sum()
    assert (after - inputs)[places == 0].norm() < 0.1 * inputs[places == 0].norm()


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_erasing_fills_only_new_ranks_and_brings_a_roles_words_together(family):
    model, generator = tiny_dice(family), training_generator(0, 0.9)
    examples = [
        Example(f"the {w}", (TermSpan(4, 4 + len(w), Term(w, "adult", ())),)) for w in ("man", "woman")
    ]
    examples += generator.negatives(20)
    layer = next(
        layer for name, layer in student.lora_layers(model).items() if name.endswith(("c_attn", "q_proj"))
    )

    def spread():
        outputs = []
        with layer.register_forward_hook(lambda *call: outputs.append(call[2][:, -1])):
            rows = [model.segmenter.encode(f"the {word}") for word in ("man", "woman")]
            student.logits(model, [torch.zeros(16)] * 2, rows, 1)
        return torch.dist(*outputs[-1])

    before = spread()
    initialise_erasure(model, examples)
    assert spread() == before
    widen_lora(model, 12)
    initialise_erasure(model, examples)
    assert spread() < 0.5 * before and not layer.lora_B["default"].weight[:, -2:].any()


def test_the_vae_leaves_the_later_ranks_for_the_erasure(bases, tmp_path, monkeypatch):
    monkeypatch.setattr(texts, "ERASURE_SENTENCES", 60)
    tiny_train(bases, tmp_path / "dice", config=RECIPE["config"] | {"lora_rank": 20}, keep_work=True)
    name = "decoder.transformer.h.0.attn.c_attn.lora_B.default.weight"
    after_vae, at_the_end = (
        stage_tensors(tmp_path / "dice", f"sentence-{stage}")[name].norm(dim=0)
        for stage in ("vae", "distillation")
    )
    assert after_vae[:8].all() and not after_vae[8:].any()
    assert at_the_end[8:16].min() > 3 * at_the_end[16:].max()


def test_an_input_that_several_layers_read_is_stored_once():
    stored = erasing._block_inputs(tiny_dice("llama"), TEXT)
    assert [sorted(name.rpartition(".")[2] for name in names) for names in stored] == [
        ["k_proj", "q_proj", "v_proj"]
    ] * 2


def test_a_wider_lora_computes_the_same_and_loads_again(checkpoint, tmp_path):
    model = DiceVAEForCausalLM.from_pretrained(checkpoint)
    before = sentence_logits(model)
    widen_lora(model, 5)
    model.save_pretrained(tmp_path)
    for wider in (model, DiceVAEForCausalLM.from_pretrained(tmp_path)):
        torch.testing.assert_close(sentence_logits(wider), before)


def test_going_on_changes_sentence_scope_alone_and_records_its_command(first, tmp_path, monkeypatch):
    monkeypatch.setattr("dice_hf.training.pipeline.assess", lambda *_: {})
    (corpus := first.parent / "corpus.txt").write_text("\n".join(TEXT))
    outcome = train(None, tmp_path / "more", start_from=first, **FURTHER | {"corpus": corpus})
    parts = ("sentence_latent.posterior.", "scopes.sentence.", "slots.", ".lora_")
    changed = changed_tensors(first, outcome.output)
    assert {next((part for part in parts if part in name), name) for name in changed} == set(parts)
    more = DiceVAEForCausalLM.from_pretrained(outcome.output)
    assert more.get_scope("sentence").references is more.references
    assert {head["sentence_space"] for head in more.config.sentence_heads} == {more.sentence_latent.digest()}
    logs = [json.loads((folder / "training_log.json").read_text()) for folder in (first, outcome.output)]
    assert logs[0] == logs[1]

    earlier, command = outcome.training["command"].splitlines()
    assert "--base" in earlier and str(first.parent) not in json.dumps(outcome.training)
    assert "--start-from dice" in command and "--corpus corpus.txt" in command


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base": "other"}, "was trained on"),
        ({"infusion": "atm"}, "Only lora_rank"),
        ({"encoder": "other"}, "Only lora_rank"),
        ({"config": {"lora_rank": 1}}, "only grow"),
        ({"config": {"lora_rank": "many"}}, "only grow"),
        ({"stages": ["sentence-vae"]}, "runs the last two"),
    ],
)
def test_what_going_on_refuses(first, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        train(output=tmp_path / "more", **{"base": None, "start_from": first} | FURTHER | options)
    assert not list(tmp_path.iterdir())


def test_an_attached_model_has_nothing_to_go_on_with(first, tmp_path):
    trained = DiceVAEForCausalLM.from_pretrained(first)
    attached = DiceVAEForCausalLM.from_base(trained.config.base_decoder, detector=trained.detector)
    attached.save_pretrained(tmp_path / "attached")
    with pytest.raises(ValueError, match="no distilled sentence scope"):
        train(None, tmp_path / "more", start_from=tmp_path / "attached", **FURTHER)
