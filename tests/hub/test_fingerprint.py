import json
import shutil

import pytest
import torch
from tiny import tiny_decoder
from transformers import AutoModel, AutoModelForCausalLM

from dice_hf import DiceVAEForCausalLM
from dice_hf.hub.fingerprint import differences, fingerprint

DTYPES = (torch.float32, torch.bfloat16, torch.float16)


def fine_tuned(checkpoint, part, folder):
    """A copy of a base model after one small optimiser step."""
    shutil.copytree(checkpoint.parent / part, folder)
    model = (AutoModelForCausalLM if part == "decoder" else AutoModel).from_pretrained(
        checkpoint.parent / part
    )
    model(torch.arange(40)[None])[0].sin().sum().backward()
    torch.optim.Adam(model.parameters(), lr=5e-5).step()
    model.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("trained", DTYPES)
@pytest.mark.parametrize("loaded", DTYPES)
def test_rounding_is_not_a_difference(trained, loaded):
    recorded = fingerprint(tiny_decoder()[0].to(trained))
    assert not differences(tiny_decoder()[0].to(loaded), recorded)
    assert differences(tiny_decoder(seed=1)[0].to(loaded), recorded) == list(recorded)


def test_lora_wrappers_are_not_a_difference(dice):
    assert fingerprint(dice.decoder) == fingerprint(tiny_decoder()[0])


def test_a_merged_adapter_and_another_architecture_are_noticed():
    model, _ = tiny_decoder("llama")
    recorded = fingerprint(model)
    model.model.layers[1].self_attn.v_proj.weight.data += 1e-3
    assert differences(model, recorded) == ["model.layers.1.self_attn.v_proj"]
    assert differences(tiny_decoder("gpt_neox")[0], recorded)


@pytest.mark.parametrize("part", ["decoder", "encoder"])
@pytest.mark.parametrize("loader", [DiceVAEForCausalLM, AutoModelForCausalLM])
def test_a_fine_tune_is_refused_unless_asked_for(checkpoint, tmp_path, part, loader):
    other = {f"base_{part}": str(fine_tuned(checkpoint, part, tmp_path / "tuned"))}
    with pytest.raises(ValueError, match=f"not those of the {part}.*check_base_weights=False"):
        loader.from_pretrained(checkpoint, **other)
    loader.from_pretrained(checkpoint, check_base_weights=False, **other).save_pretrained(tmp_path / "again")
    with pytest.raises(ValueError, match="not those"):
        loader.from_pretrained(tmp_path / "again")


def test_a_base_model_that_has_moved(checkpoint, tmp_path):
    with pytest.raises(OSError, match="base decoder.*base_decoder="):
        DiceVAEForCausalLM.from_pretrained(checkpoint, base_decoder=tmp_path / "moved")
    shutil.copytree(checkpoint.parent / "decoder", tmp_path / "moved")
    model = DiceVAEForCausalLM.from_pretrained(checkpoint, base_decoder=tmp_path / "moved")
    assert model.config.base_decoder == str(tmp_path / "moved")


def test_a_damaged_fingerprint(checkpoint, tmp_path):
    path = shutil.copytree(checkpoint, tmp_path / "copy") / "config.json"
    config = json.loads(path.read_text())
    config["base_fingerprints"]["decoder"]["lm_head"] = "1 2"
    path.write_text(json.dumps(config))
    with pytest.raises(ValueError, match="base_fingerprints.*damaged"):
        DiceVAEForCausalLM.from_pretrained(path.parent)
