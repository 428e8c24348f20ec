"""Swapping the detector of a trained checkpoint for another."""

import copy

import pytest
import torch
from tiny import TEXT
from tiny_dice import tiny_dice, tiny_reader

from dice_hf import DiceAttributeHead, DiceDetector, DiceVAEForCausalLM
from dice_hf.cli.main import main
from dice_hf.detector.heads import DiceAttributeHeadConfig
from dice_hf.training.swapping import swap_detector


def hidden(detector):
    return [one.text for one in detector.hide(TEXT)]


@pytest.fixture
def swapped(tmp_path):
    tiny_dice(folder=tmp_path).save_pretrained(tmp_path / "old")
    tiny_reader(tmp_path / "other", seed=1).save_pretrained(tmp_path / "detector")
    paths = [str(tmp_path / name) for name in ("old", "detector", "new")]
    assert main(["swap-detector", paths[0], "--detector", paths[1], "--output", paths[2]]) == 0
    return [DiceVAEForCausalLM.from_pretrained(path) for path in paths[::2]]


def logits(model, **dials):
    return model(model.tokenizer(TEXT[0], return_tensors="pt").input_ids, logits_to_keep=1, **dials).logits


def test_swapping_changes_the_words_and_keeps_sentence_scope(swapped, tmp_path):
    old, new = swapped
    assert hidden(new.detector) == hidden(tiny_reader(seed=1)) != hidden(old.detector)
    assert not logits(new).allclose(logits(old), atol=1e-2)
    torch.testing.assert_close(logits(new, scope="sentence"), logits(old, scope="sentence"))
    with pytest.raises(ValueError, match="'age' reads words"):
        logits(new, scope="sentence", attributes=["age"])


def test_sentence_scope_keeps_its_encoder_and_loads_it_when_first_used(tmp_path):
    model = tiny_dice(folder=tmp_path)
    before = logits(model, scope="sentence")
    swap_detector(model, tiny_reader(tmp_path / "other", seed=1))
    model.save_pretrained(tmp_path / "new")
    (tmp_path / "sentence_encoder").rename(tmp_path / "moved")
    loaded = DiceVAEForCausalLM.from_pretrained(tmp_path / "new")
    assert logits(loaded).isfinite().all()
    with pytest.raises(OSError, match="base_sentence_encoder="):
        logits(loaded, scope="sentence")
    loaded = DiceVAEForCausalLM.from_pretrained(tmp_path / "new", base_sentence_encoder=tmp_path / "moved")
    torch.testing.assert_close(logits(loaded, scope="sentence"), before)
    wrong = DiceVAEForCausalLM.from_pretrained(
        tmp_path / "new", base_sentence_encoder=tmp_path / "other/encoder"
    )
    with pytest.raises(ValueError, match="not those of the sentence_encoder"):
        logits(wrong, scope="sentence")


def test_swapping_to_other_roles_keeps_the_trained_rows_and_starts_the_new_ones(dice):
    config = copy.deepcopy(tiny_reader().config)
    config.roles = [config.roles[0] | {"name": "newcomer"}, *config.roles[:0:-1]]
    detector = DiceDetector(config, encoder_tokenizer=dice.detector.encoder.tokenizer)
    detector.config.base_fingerprints = dice.detector.describe().base_fingerprints

    def trained(name):
        (entry, *_) = (entry for entry in dice.detector.router.entries if entry.role_name == name)
        return dice.codebook.vectors[entry.index].tolist(), dice.references.salience[entry.role].item()

    dice.codebook.vectors.data.normal_()
    dice.references.salience.data.normal_()
    before = trained("parent")
    swap_detector(dice, detector)
    assert trained("parent") == before and any(trained("newcomer")[0])
    assert logits(dice, scope="words").isfinite().all()


def test_swapping_never_drops_a_users_head(dice):
    config = DiceAttributeHeadConfig(
        attribute="age", latent_sizes={"words": 16}, latent_space=dice.latent.digest()
    )
    dice.add_head(DiceAttributeHead(config))
    with pytest.raises(ValueError, match="head for 'age'"):
        swap_detector(dice, tiny_reader())
