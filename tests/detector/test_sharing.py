"""Checkpoints that share a detector: each has its own sentence space, and a bundled one borrows the rest."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from tiny import TEXT
from tiny_dice import tiny_dice, tiny_reader

import dice_hf
from dice_hf import DiceDetector, DiceVAEForCausalLM
from dice_hf.hub import borrowing


def test_a_head_reads_sentences_only_in_the_checkpoint_that_it_was_trained_on(dice):
    head, other, detector = dice.get_head("race"), tiny_dice(), tiny_dice().detector
    head.config.attribute = "age"
    other.sentence_latent.posterior.mean.bias += 1
    for own in other.sentence_latent.heads.values():
        own.config.sentence_space = other.sentence_latent.digest()
    for owner in (dice, other, detector):
        owner.add_head(head)
        assert list(owner.latent.head("age").scopes) == ["words"]
    torch.testing.assert_close(dice.get_head("age").state_dict(), head.state_dict())
    assert dice.rewrite(TEXT[0], scope="sentence", attributes="age")
    with pytest.raises(ValueError, match="'age' reads words"):
        other.rewrite(TEXT[0], scope="sentence", attributes="age")


def logits(model):
    ids = model.tokenizer(TEXT[0], return_tensors="pt").input_ids
    return [model(ids, logits_to_keep=1, scope=scope).logits for scope in ("words", "sentence")]


def test_a_borrowed_detector_loads_the_same_and_is_saved_whole(checkpoint, tmp_path, monkeypatch):
    whole, folder = (
        DiceVAEForCausalLM.from_pretrained(checkpoint),
        shutil.copytree(checkpoint, tmp_path / "new"),
    )
    whole.detector.save_pretrained(tmp_path / "detector")
    borrowing.borrow(folder)
    assert not [name for name in load_file(folder / "model.safetensors") if "detector" in name]
    monkeypatch.setattr(dice_hf, "bundled", lambda name: str(tmp_path / name))
    torch.testing.assert_close(DiceDetector.from_pretrained(folder).state_dict(), whole.detector.state_dict())
    DiceVAEForCausalLM.from_pretrained(folder).save_pretrained(tmp_path / "mine")

    shutil.rmtree(tmp_path / "detector")
    tiny_reader(tmp_path / "later", seed=1).save_pretrained(tmp_path / "detector")
    assert "shared_detector" not in json.loads((tmp_path / "mine" / "config.json").read_text())
    torch.testing.assert_close(logits(DiceVAEForCausalLM.from_pretrained(tmp_path / "mine")), logits(whole))
    with pytest.raises(ValueError, match="another release"):
        DiceVAEForCausalLM.from_pretrained(folder)
