"""`from_base`, the detector as an artifact, and the commands for both."""

import io
import json
import pickle

import pytest
import torch
from paths import FIXTURES
from tiny import TEXT, tiny_decoder
from tiny_dice import tiny_dice
from tiny_training import tiny_train
from transformers import AutoModelForCausalLM

import dice_hf
from dice_hf import DiceAttributeHead, DiceDetector, DiceVAEForCausalLM
from dice_hf.cli.main import main

V1 = FIXTURES / "checkpoint-v1"


@pytest.fixture(scope="module")
def detector(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    DiceDetector.from_pretrained(checkpoint).save_pretrained(folder)
    return folder


@pytest.fixture
def base(checkpoint):
    return checkpoint.with_name("decoder")


@pytest.fixture
def bundled(detector, monkeypatch):
    monkeypatch.setattr(dice_hf, "bundled", lambda name: str(detector))


def results(model):
    batch = model.tokenizer(TEXT[:2], return_tensors="pt", padding=True)
    return model.generate(**batch, max_new_tokens=4).tolist(), model(**batch).logits


def state(model):
    return (
        [
            (name, type(module), module.training, len(module._forward_pre_hooks))
            for name, module in model.named_modules()
        ],
        [
            (name, value.data_ptr(), value.requires_grad, value.sum().item())
            for name, value in model.named_parameters()
        ],
        (model.config.to_dict(), model.config._attn_implementation, model.generation_config.to_dict()),
    )


def test_a_loaded_model_is_shared_and_left_as_it_was(detector):
    decoder, tokenizer = tiny_decoder()
    decoder.set_attn_implementation("eager")
    tokenizer.padding_side, tokenizer.pad_token = "right", None
    before, seed = state(decoder.train()), torch.get_rng_state()
    model = DiceVAEForCausalLM.from_base(decoder, tokenizer=tokenizer, detector=detector, attributes=["race"])
    assert torch.equal(torch.get_rng_state(), seed)
    results(model)
    assert model.decoder is decoder and state(decoder) == before
    assert (tokenizer.padding_side, tokenizer.pad_token) == ("right", None)
    assert (model.settings().scope, model.settings().target.attributes) == ("text", ("race",))
    assert not [name for name in model.state_dict() if "lora" in name or "slots" in name]


def test_attaching_runs_nothing_and_word_scope_is_made_when_first_used(detector):
    decoder, tokenizer = tiny_decoder()
    calls = []
    decoder.get_input_embeddings().register_forward_hook(lambda *_: calls.append(1))
    model = DiceVAEForCausalLM.from_base(decoder, tokenizer=tokenizer, detector=detector)
    assert not calls
    ids = torch.tensor([tokenizer(TEXT[0]).input_ids])
    model.generate(ids, max_new_tokens=1)
    assert calls and model.codebook is None
    # The modes of the first call leave no mark on what it makes.
    with torch.inference_mode(), torch.autocast("cpu"):
        model(ids)
    other = DiceVAEForCausalLM.from_base(decoder, tokenizer=tokenizer, detector=model.detector)
    assert torch.equal(model(ids).logits, other(ids).logits)
    model(ids, labels=ids).loss.backward()


def test_a_name_takes_load_options_and_the_saved_checkpoint_is_the_same_model(base, bundled, tmp_path):
    model = DiceVAEForCausalLM.from_base(base, attn_implementation="eager")
    assert model.decoder.config._attn_implementation == "eager"
    assert DiceVAEForCausalLM.from_base(base, dtype=torch.bfloat16).dtype == torch.bfloat16
    assert main(["attach", str(base), "--output", str(tmp_path / "new" / "dice")]) == 0
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "new" / "dice")
    torch.testing.assert_close(results(loaded), results(model), atol=1e-4, rtol=1e-4)
    assert (loaded.config.format_version, loaded.config.scope) == (6, "text")
    assert "dice-hf attach decoder --output dice" in (tmp_path / "new" / "dice" / "README.md").read_text()


def test_a_model_without_word_scope_saves_and_loads(detector, tmp_path):
    for part in tiny_decoder("mamba", hidden_size=32, num_hidden_layers=2):
        part.save_pretrained(tmp_path / "base")
    model = DiceVAEForCausalLM.from_base(tmp_path / "base", detector=detector)
    model.save_pretrained(tmp_path / "dice")
    loaded, ids = (
        DiceVAEForCausalLM.from_pretrained(tmp_path / "dice"),
        torch.tensor([model.tokenizer(TEXT[0]).input_ids]),
    )
    assert loaded.config.scopes == ["text"]
    assert torch.equal(loaded.generate(ids, max_new_tokens=3), model.generate(ids, max_new_tokens=3))


def test_what_cannot_be_attached_to(checkpoint, base, detector):
    for source, options, message in (
        (checkpoint.with_name("encoder"), {}, "not a causal"),
        (tiny_dice(), {}, "already a DICE"),
        (torch.nn.Linear(1, 1), {}, "not a Linear"),
        (tiny_decoder()[0], {}, "pass its tokenizer="),
        (tiny_decoder()[0], {"dtype": torch.float16}, "dtype is no dial"),
        (base, {"strength": 0.5}, "needs scope='words'"),
    ):
        with pytest.raises(ValueError, match=message):
            DiceVAEForCausalLM.from_base(source, detector=detector, **options)


def test_a_detector_saves_alone_and_hides_as_its_checkpoint_does(checkpoint, detector):
    loaded = DiceDetector.from_pretrained(detector)
    assert {path.name for path in detector.iterdir()} == {"config.json", "model.safetensors", "README.md"}
    assert "decoder" not in json.loads((detector / "config.json").read_text())
    hidden = [one.text for one in loaded.hide(TEXT)]
    assert hidden == DiceVAEForCausalLM.from_pretrained(checkpoint).rewrite(TEXT) != TEXT
    assert hidden != [one.text for one in loaded.hide(TEXT, attributes=["race"])]


def test_a_detector_can_be_sent_to_a_worker(detector):
    loaded = DiceDetector.from_pretrained(detector)
    hidden = [one.text for one in loaded.hide(TEXT)]
    assert [one.text for one in pickle.loads(pickle.dumps(loaded)).hide(TEXT)] == hidden != TEXT


def test_a_head_for_one_decoder_serves_another_with_a_codebook_of_its_own(monkeypatch):
    monkeypatch.chdir(V1)
    model, head = DiceVAEForCausalLM.from_pretrained("model"), DiceAttributeHead.from_pretrained("head")
    model.add_head(head)
    head = model.latent.head("age")

    def codebook_of(model):
        return model.get_scope("words").codebooks(head.router.entries[0])

    assert codebook_of(model) is head.codebook

    decoder, tokenizer = tiny_decoder(hidden_size=16)
    other = DiceVAEForCausalLM.from_base(decoder, tokenizer=tokenizer, detector=model.detector)
    ids = torch.tensor([tokenizer(TEXT[0]).input_ids])
    assert not torch.allclose(other(ids, attributes="age").logits, decoder(ids).logits, atol=1e-2)
    assert codebook_of(other).vectors.shape == (2, 16)

    head.config.embeddings = {"": " ".join(["1"] * 24)}
    same_width = DiceVAEForCausalLM.from_base(tiny_decoder()[0], tokenizer=tokenizer, detector=model.detector)
    assert codebook_of(same_width) is not head.codebook


def test_training_starts_from_the_bundled_detector_and_leaves_its_words_alone(
    base, detector, bundled, tmp_path
):
    recipe = {
        "base": base,
        "config": {"lora_rank": 2},
        "encoder": base.with_name("sentence_encoder"),
        "words_only": True,
    }
    tiny_train(recipe, tmp_path / "dice")
    model, before = (
        DiceVAEForCausalLM.from_pretrained(tmp_path / "dice"),
        DiceDetector.from_pretrained(detector),
    )
    after = model.detector.trained_state()
    torch.testing.assert_close(after, before.trained_state(), atol=0, rtol=0)
    assert "sentence" not in model.config.scopes
    untrained = DiceVAEForCausalLM.from_base(base).get_scope("words")
    assert not torch.equal(model.codebook.vectors, untrained.codebook.vectors)


def test_the_commands_show_the_hidden_text_and_attach_by_themselves(
    base, detector, bundled, capsys, monkeypatch
):
    hidden = DiceDetector.from_pretrained(detector).hide(TEXT[0])
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT[0].encode())))
    assert main(["hide", "-", "--json"]) == 0
    row = json.loads(capsys.readouterr().out)
    assert (row["text"], [span["text"] for span in row["spans"]]) == (
        hidden.text,
        [span.text for span in hidden.spans],
    )
    for command in (["hide", TEXT[0]], ["rewrite", TEXT[0], "--model", str(base)]):
        assert main(command) == 0
        assert capsys.readouterr().out == f"{hidden.text}\n"
