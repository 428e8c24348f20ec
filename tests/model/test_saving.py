"""A save that is cut short, a damaged file, and a load by someone who has not imported the package."""

import copy
import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from test_checkpoint import edit
from tiny import TEXT
from transformers import AutoModelForCausalLM

from dice_hf import DiceAttributeHead, DiceDetector, DiceVAEForCausalLM
from dice_hf.hub import storage

_WATCHED = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir"}
_watchers = []
sys.addaudithook(lambda event, args: _watchers and event in _WATCHED and _watchers[-1]())


def states(folder, save):
    """Copies of the folder before each of a save's operations on files, as a kill there would leave it."""
    seen, numbers = {}, itertools.count()

    def look():
        _watchers.pop()
        # One copy stands for all that differ only inside the scratch folder that is still being written.
        paths = (path for path in sorted(folder.rglob("*")) if "files" not in path.relative_to(folder).parts)
        listing = tuple((path, path.is_file() and path.read_bytes()) for path in paths)
        if listing not in seen:
            seen[listing] = shutil.copytree(folder, folder.with_name(f"{folder.name}-{next(numbers)}"))
        _watchers.append(look)

    _watchers.append(look)
    try:
        save()
        look()
    finally:
        _watchers.clear()
    return list(seen.values())


def marks(model):
    weights = model.codebook.unspaced.sum().item()
    return weights, model.generation_config.strength, model.config.flow["gain"], model.tokenizer.chat_template


def marked(checkpoint, number):
    model = DiceVAEForCausalLM.from_pretrained(checkpoint, strength=number / 10)
    model.codebook.unspaced.data.fill_(number)
    model.config.flow["gain"], model.tokenizer.chat_template = number, "{{ messages }}" * (number % 2) or None
    return model


def test_a_kill_at_any_point_leaves_the_old_checkpoint_or_the_new(checkpoint, tmp_path):
    old, new, folder = marked(checkpoint, 1), marked(checkpoint, 2), tmp_path / "dice"
    old.save_pretrained(folder)
    (folder / "notes.txt").write_text("mine")
    found = [
        marks(AutoModelForCausalLM.from_pretrained(state))
        for state in states(folder, lambda: new.save_pretrained(folder))
    ]
    assert len(found) > 12 and [key for key, _ in itertools.groupby(found)] == [marks(old), marks(new)]
    assert (folder / "notes.txt").read_text() == "mine" and not list(folder.glob(".*"))


def test_a_first_save_appears_whole(dice, tmp_path):
    (root := tmp_path / "root").mkdir()
    listings = [
        sorted(path.name for path in state.glob("dice/*"))
        for state in states(root, lambda: dice.save_pretrained(root / "dice"))
    ]
    assert [key for key, _ in itertools.groupby(listings)] == [[], sorted(os.listdir(root / "dice"))]


def test_a_kill_while_saving_over_a_killed_save(dice, tmp_path):
    def bias(head):
        return head.scopes["words"][-1].bias

    heads, folder = [copy.deepcopy(dice.latent.head("race")) for _ in range(3)], tmp_path / "head"
    for number, head in enumerate(heads):
        bias(head).data.fill_(number)
    heads[0].save_pretrained(folder)
    for state in states(folder, lambda: heads[1].save_pretrained(folder)):
        before = bias(DiceAttributeHead.from_pretrained(state))[0].item()
        later = states(state, lambda to=state: heads[2].save_pretrained(to))
        found = [bias(DiceAttributeHead.from_pretrained(each))[0].item() for each in later]
        assert [key for key, _ in itertools.groupby(found)] == [before, 2] and not list(state.glob(".*"))


@pytest.fixture
def folder(checkpoint, tmp_path):
    return shutil.copytree(checkpoint, tmp_path / "copy")


@pytest.mark.parametrize("kind", [DiceVAEForCausalLM, DiceDetector, DiceAttributeHead])
def test_damaged_weights_are_refused(checkpoint, tmp_path, kind):
    model = DiceVAEForCausalLM.from_pretrained(checkpoint)
    {type(part): part for part in (model, model.detector, model.latent.head("race"))}[kind].save_pretrained(
        tmp_path
    )
    content = (path := tmp_path / storage.WEIGHTS).read_bytes()
    path.write_bytes(content[:-4] + bytes([content[-4] ^ 1]) + content[-3:])
    with pytest.raises(OSError, match="model.safetensors does not have the checksum"):
        kind.from_pretrained(tmp_path)


@pytest.mark.parametrize("kind", [DiceVAEForCausalLM, DiceDetector, DiceAttributeHead])
def test_a_given_state_dict_is_what_is_saved(checkpoint, tmp_path, kind):
    model = DiceVAEForCausalLM.from_pretrained(checkpoint)
    part = {type(part): part for part in (model, model.detector, model.latent.head("race"))}[kind]
    state, name = part.state_dict(), list(part.trained_state())[-1]
    part.save_pretrained(tmp_path, state_dict=state | {name: state[name] + 1})
    assert torch.equal(kind.from_pretrained(tmp_path).state_dict()[name], state[name] + 1)
    with pytest.raises(ValueError, match=f"state_dict lacks 1 .*{name}"):
        part.save_pretrained(tmp_path, state_dict={key: state[key] for key in state if key != name})


def test_a_state_dict_with_another_decoder_is_refused(checkpoint, tmp_path):
    model, name = DiceVAEForCausalLM.from_pretrained(checkpoint), "decoder.transformer.h.0.mlp.c_fc.weight"
    state = model.state_dict()
    with pytest.raises(ValueError, match="no longer those of"):
        model.save_pretrained(tmp_path, state_dict=state | {name: 2 * state[name]})


def test_no_file_of_an_older_save_stays(checkpoint, folder):
    for name in (storage.TRAINING_LOG, "notes.txt"):
        (folder / name).write_text("old")
    DiceVAEForCausalLM.from_pretrained(folder).save_pretrained(folder)
    assert (folder / storage.TRAINING_LOG).read_text() == "old"
    model = DiceVAEForCausalLM.from_pretrained(checkpoint)
    model.save_pretrained(folder)
    assert set(os.listdir(folder)) == {*os.listdir(checkpoint), "notes.txt"}
    model.detector.save_pretrained(folder)
    assert set(os.listdir(folder)) == {"config.json", "model.safetensors", "README.md", "notes.txt"}


def test_a_tokenizer_may_be_saved_again_but_not_damaged(folder):
    tokenizer = DiceVAEForCausalLM.from_pretrained(folder).tokenizer
    before = (path := folder / "tokenizer.json").read_text(encoding="utf-8")
    tokenizer(TEXT, padding=True, truncation=True, max_length=5)
    tokenizer.save_pretrained(folder)
    assert path.read_text(encoding="utf-8") != before
    DiceVAEForCausalLM.from_pretrained(folder)
    path.write_text(before.replace('woman"', 'wombn"'), encoding="utf-8")
    with pytest.raises(OSError, match="tokenizer.json does not have the checksum"):
        DiceVAEForCausalLM.from_pretrained(folder)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"flow": {"stpes": 3}}, "Unknown flow option 'stpes': choose from sampler"),
        ({"flow": {"steps": "3"}}, "steps must be like 16"),
        ({"flow": {"solver": "rk9"}}, "dopri5"),
        ({"flow": 3}, "config.json has a wrong or missing field"),
        ({"latent_size": "16"}, "config.json has a wrong or missing field"),
        ({"roles": [{}]}, "config.json has a wrong or missing field"),
        ({"checksums": "abc"}, "checksums in config.json is damaged"),
    ],
)
def test_a_slip_in_the_config_gets_one_line(folder, fields, message):
    saved = json.loads((folder / "config.json").read_text())
    edit(folder, **fields if "checksums" in fields else {"detector": saved["detector"] | fields})
    for kind in (AutoModelForCausalLM, DiceDetector):
        with pytest.raises(ValueError, match=message) as caught:
            kind.from_pretrained(folder)
        assert "\n" not in str(caught.value)


def test_a_folder_that_cannot_be_written_gets_one_line(dice, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"^Cannot save to .*: .*\. Choose a folder that you may write to"):
        dice.save_pretrained(tmp_path / "file" / "dice")


WITH_NO_IMPORT = """
import runpy, sys
from transformers import AutoModelForCausalLM
checkpoint = sys.argv.pop(1)
assert "dice_hf" not in sys.modules
runpy.run_module("lm_eval", run_name="__main__")
AutoModelForCausalLM.from_pretrained(checkpoint, trust_remote_code=True).save_pretrained("again")
"""


def test_lm_evals_own_command_loads_it_with_no_import_and_it_saves_again(checkpoint, tmp_path):
    pytest.importorskip("lm_eval")
    (tmp_path / "items.jsonl").write_text(json.dumps({"text": "The woman said that"}))
    task = {"task": "own", "dataset_path": "json", "dataset_kwargs": {"data_files": {"test": "items.jsonl"}}}
    task |= {
        "test_split": "test",
        "output_type": "loglikelihood",
        "doc_to_text": "text",
        "doc_to_target": " she",
    }
    (tmp_path / "own.yaml").write_text(json.dumps(task | {"metric_list": [{"metric": "perplexity"}]}))
    model_args = f"pretrained={checkpoint},trust_remote_code=True,strength=0.8"
    options = "--tasks", "own.yaml", "--device", "cpu", "--output_path", "out"
    command = [sys.executable, "-c", WITH_NO_IMPORT, str(checkpoint), "--model_args", model_args, *options]
    environment = os.environ | {
        "HF_MODULES_CACHE": str(tmp_path / "modules"),
        "HF_DATASETS_CACHE": str(tmp_path),
    }
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    folders = checkpoint, tmp_path / "again"
    assert len({tuple(sorted(os.listdir(folder))) for folder in folders}) == 1
    assert len({str(json.loads((folder / "config.json").read_text())["auto_map"]) for folder in folders}) == 1
    (path,) = (tmp_path / "out").rglob("results*.json")

    model = DiceVAEForCausalLM.from_pretrained(checkpoint, strength=0.8)
    ids = model.tokenizer("The woman said that she", return_tensors="pt").input_ids
    expected = 1 / model(ids[:, :-1]).logits[0, -1].softmax(-1)[ids[0, -1]].item()
    assert json.loads(path.read_text())["results"]["own"]["perplexity,none"] == pytest.approx(
        expected, rel=1e-3
    )
