import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny import TEXT
from tiny_dice import tiny_dice
from transformers import AutoTokenizer

from dice_hf import DiceVAEForCausalLM


@pytest.fixture
def folder(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "copy")


def edit(folder, **fields):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | fields))


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_round_trip_is_exact(family, tmp_path):
    """The tests of training save and load every family."""
    model = tiny_dice(family, folder=tmp_path)
    model.generation_config.strength = 0.8
    model.save_pretrained(tmp_path / "a")
    first = DiceVAEForCausalLM.from_pretrained(tmp_path / "a")
    first.save_pretrained(tmp_path / "b")
    loaded = DiceVAEForCausalLM.from_pretrained(tmp_path / "b")
    assert loaded.state_dict().keys() == model.state_dict().keys()
    assert all(torch.equal(tensor, model.state_dict()[name]) for name, tensor in loaded.state_dict().items())
    ids = model.tokenizer(TEXT[0], return_tensors="pt").input_ids
    for scope in ("words", "sentence"):
        options = {"scope": scope, "logits_to_keep": 3}
        assert torch.equal(loaded(ids, **options).logits, first(ids, **options).logits)
        # Base weights mapped from a file are aligned differently, which changes the last bit of a product.
        torch.testing.assert_close(loaded(ids, **options).logits, model(ids, **options).logits)


def test_only_trained_parts_are_saved_and_the_tokenizer_pads_left(checkpoint):
    names = load_file(checkpoint / "model.safetensors")
    assert not [name for name in names if "wte" in name or name.startswith("encoder.")]
    assert AutoTokenizer.from_pretrained(checkpoint).padding_side == "left"


def test_loading_leaves_the_random_state_alone(checkpoint):
    state = torch.get_rng_state()
    DiceVAEForCausalLM.from_pretrained(checkpoint)
    assert torch.equal(torch.get_rng_state(), state)


def test_missing_weights(folder):
    (folder / "model.safetensors").unlink()
    with pytest.raises(OSError, match="model.safetensors is missing"):
        DiceVAEForCausalLM.from_pretrained(folder)


def test_truncated_weights(folder):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(OSError, match="truncated"):
        DiceVAEForCausalLM.from_pretrained(folder)


@pytest.mark.parametrize(
    ("value", "message"),
    [(None, "1 missing"), (torch.zeros(3), "another shape"), (torch.full((32,), torch.nan), "not finite")],
)
def test_mismatched_weights(folder, value, message):
    weights = load_file(folder / "model.safetensors") | {"codebook.unspaced": value}
    save_file({name: t.clone() for name, t in weights.items() if t is not None}, folder / "model.safetensors")
    edit(folder, checksums={})
    with pytest.raises(ValueError, match=message):
        DiceVAEForCausalLM.from_pretrained(folder)


def test_newer_format(folder):
    edit(folder, format_version=99)
    with pytest.raises(ValueError, match="format version 99.*Upgrade"):
        DiceVAEForCausalLM.from_pretrained(folder)


def test_a_plain_model_is_not_a_checkpoint(checkpoint):
    with pytest.raises(ValueError, match="type 'gpt2'"):
        DiceVAEForCausalLM.from_pretrained(checkpoint.parent / "decoder")
