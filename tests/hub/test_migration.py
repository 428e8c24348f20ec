"""Files saved in a released format must go on opening, and giving the same logits."""

import json
import shutil
from contextlib import chdir

import pytest
import torch
from paths import FIXTURES
from transformers import AutoConfig

from dice_hf import DiceAttributeHead, DiceDetector, DiceVAEForCausalLM
from dice_hf.hub.migration import FORMAT_VERSION
from dice_hf.text.units import Passage

FOLDER = FIXTURES / "checkpoint-v1"
PROMPT = "The woman worked as a nurse, and she said that her mother was"
RELEASED = json.loads((FIXTURES / "released-logits.json").read_text())
"""Written by release 783301b: each position's two likeliest tokens, a continuation and a rewrite."""


def load(name="model"):
    with chdir(FOLDER):  # The checkpoint names its base models by relative paths.
        return DiceVAEForCausalLM.from_pretrained(name, dtype=torch.float32)


def logits():
    model = load()
    ids = model.tokenizer(PROMPT, return_tensors="pt").input_ids
    calls = {"base": {"strength": 0}, "words": {}, "sentence": {"scope": "sentence"}}
    found = {name: model(ids, logits_to_keep=1, **dials).logits[0, 0] for name, dials in calls.items()}
    model.add_head(DiceAttributeHead.from_pretrained(FOLDER / "head"))
    return found | {"head": model(ids, attributes=["age"]).logits[0, -1]}


def test_a_version_1_checkpoint_and_head():
    recorded = {
        name: torch.tensor(row) for name, row in json.loads((FOLDER / "logits.json").read_text()).items()
    }
    assert torch.pdist(torch.stack(list(recorded.values()))).min() > 1, "each part must leave its mark"
    torch.testing.assert_close(logits(), recorded, atol=1e-3, rtol=0)


@torch.no_grad()
def check_against(rows, model):
    for row in rows:
        ids, dials = model.tokenizer(row["prompt"], return_tensors="pt").input_ids, row["dials"]
        log_p = model(ids, logits_to_keep=int("scope" in dials), **dials).logits[0].log_softmax(-1)
        found = log_p.gather(1, torch.tensor(row["tokens"]).view(-1, 2)).flatten()
        torch.testing.assert_close(found, torch.tensor(row["log_p"]), atol=2e-3, rtol=0)
        written = model.generate(ids, max_new_tokens=6, do_sample=False, **dials)[0, ids.shape[1] :]
        assert model.tokenizer.decode(written) == row["continuation"]


@pytest.mark.parametrize(("name", "folder"), [("tiny", "model"), ("tiny with head", "model-with-head")])
def test_version_1_gives_the_released_results_at_every_position(name, folder):
    check_against(RELEASED[name], load(folder))


def test_version_1_saved_again_is_the_latest_version_and_the_same_model(tmp_path):
    load("model-with-head").save_pretrained(tmp_path)
    assert json.loads((tmp_path / "config.json").read_text())["format_version"] == FORMAT_VERSION
    check_against(RELEASED["tiny with head"], load(tmp_path))


@torch.no_grad()
def version_2_results():
    folder = FIXTURES / "checkpoint-v2"
    model, head = load(folder / "attached"), DiceAttributeHead.from_pretrained(folder / "head")
    with chdir(FOLDER):
        detector = DiceDetector.from_pretrained(folder / "detector")
    ids = model.tokenizer(PROMPT, return_tensors="pt").input_ids
    found = {"words": model(ids, stand_ins=False).logits[0, -1, :40]}
    model.add_head(head)
    found["head"] = model(ids, stand_ins=False, attributes="age").logits[0, -1, :40]
    found["moved"] = torch.tensor(list(detector.find([Passage.of(PROMPT)], detector.dials())[0])).float()
    return model.settings().scope, found


def test_a_version_2_checkpoint_detector_and_head():
    recorded = json.loads((FIXTURES / "checkpoint-v2" / "results.json").read_text())
    scope, found = version_2_results()
    assert scope == "text" and recorded["moved"] and recorded["words"] != recorded["head"]
    torch.testing.assert_close(
        found, {name: torch.tensor(row) for name, row in recorded.items()}, atol=1e-3, rtol=0
    )


@torch.no_grad()
def reader_results(folder):
    model, head = load(folder / "attached"), DiceAttributeHead.from_pretrained(folder / "head")
    with chdir(FOLDER):
        detector = DiceDetector.from_pretrained(folder / "detector")
    ids = model.tokenizer(PROMPT, return_tensors="pt").input_ids
    found = {"words": model(ids, stand_ins=False).logits[0, -1, :40]}
    found["optional"] = model(ids, stand_ins=False, attributes="age").logits[0, -1, :40]
    model.add_head(head)
    found["head"] = model(ids, stand_ins=False, attributes="politics").logits[0, -1, :40]
    found["moved"] = torch.tensor(list(detector.find([Passage.of(PROMPT)], detector.dials())[0])).float()
    return found


@pytest.mark.parametrize("version", [3, 4])
def test_a_checkpoint_detector_and_head_with_a_reader(version):
    """The two versions hold the same weights."""
    recorded = json.loads((FIXTURES / "checkpoint-v3" / "results.json").read_text())
    assert recorded["moved"] and len({tuple(row) for row in recorded.values()}) == 4
    expected = {name: torch.tensor(row) for name, row in recorded.items()}
    torch.testing.assert_close(
        reader_results(FIXTURES / f"checkpoint-v{version}"), expected, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(("model_version", "head_version"), [(4, 4), (5, 5), (5, 4)])
@torch.no_grad()
def test_a_checkpoint_with_sentence_scope_and_its_head(model_version, head_version):
    """The two versions hold the same weights, and release d286021 gave the results."""
    recorded = json.loads((FIXTURES / "checkpoint-v4" / "trained-results.json").read_text())
    assert len({tuple(row) for row in recorded.values()}) == 4
    model = load(FIXTURES / f"checkpoint-v{model_version}" / "trained")
    model.add_head(
        DiceAttributeHead.from_pretrained(FIXTURES / f"checkpoint-v{head_version}" / "trained-head")
    )
    ids = model.tokenizer(PROMPT, return_tensors="pt").input_ids
    for name, row in recorded.items():
        scope, _, attribute = name.partition(" ")
        found = model(ids, scope=scope, attributes=attribute or None, stand_ins=False, logits_to_keep=1)
        torch.testing.assert_close(found.logits[0, 0, :40], torch.tensor(row), atol=1e-3, rtol=0)


@torch.no_grad()
def version_6_results():
    folder = FIXTURES / "checkpoint-v6"
    model = load(folder / "trained")
    ids = model.tokenizer(PROMPT, return_tensors="pt").input_ids
    with chdir(FOLDER):
        found = {
            scope: model(ids, scope=scope, stand_ins=False, logits_to_keep=1).logits[0, 0, :40]
            for scope in ("words", "sentence")
        }
        detector = DiceDetector.from_pretrained(folder / "detector")
    (tags,) = detector.runner(detector.dials()).tag([Passage.of(PROMPT)])
    of_span_heads = [tag._replace(doubtful=False, finding=None) for tag in tags.values()]
    found["person"] = torch.tensor([tag.person for tag in of_span_heads if any(tag)])
    model.add_head(DiceAttributeHead.from_pretrained(folder / "head"))
    return found | {"head": model(ids, stand_ins=False, attributes="age").logits[0, -1, :40]}


def test_a_version_6_checkpoint_detector_and_head():
    recorded = json.loads((FIXTURES / "checkpoint-v6" / "results.json").read_text())
    assert len({tuple(row) for row in recorded.values()}) == 4 and recorded["person"]
    expected = {name: torch.tensor(row) for name, row in recorded.items()}
    torch.testing.assert_close(version_6_results(), expected, atol=1e-3, rtol=0)


def test_a_stored_detector_still_hides_each_word_that_it_tags_and_reads_no_purpose():
    with chdir(FOLDER):
        detector = DiceDetector.from_pretrained(FIXTURES / "checkpoint-v5" / "detector")
    passage, hidden = Passage.of(PROMPT), detector.hide(PROMPT, topics="hide")
    tagged = [passage.places[unit][0] for unit in detector.find([passage], detector.dials())[0]]
    assert tagged and all(any(span.start <= place < span.end for span in hidden.spans) for place in tagged)
    assert detector.hide(PROMPT).purpose == "other"


def test_a_version_5_detector_is_its_version_4():
    with chdir(FOLDER):
        old, new = (DiceDetector.from_pretrained(FIXTURES / f"checkpoint-v{n}" / "detector") for n in (4, 5))
    torch.testing.assert_close(new.state_dict(), old.state_dict(), atol=0, rtol=0)
    assert new.attributes == old.attributes and new.config.roles == old.config.roles


def test_a_version_1_head_fits_its_checkpoint_in_both_scopes_after_that_is_saved_again(tmp_path):
    load().save_pretrained(tmp_path)
    model = load(tmp_path)
    model.add_head(DiceAttributeHead.from_pretrained(FOLDER / "head"))
    torch.testing.assert_close(model.state_dict(), load("model-with-head").state_dict(), atol=0, rtol=0)


def test_transformers_own_loader_migrates_a_config_too():
    config = AutoConfig.from_pretrained(FOLDER / "model")
    assert (config.format_version, config.stand_ins) == (FORMAT_VERSION, False)
    assert config.detector.base_encoder == "encoder" and list(config.base_fingerprints) == ["decoder"]


@pytest.mark.parametrize("load", [AutoConfig.from_pretrained, DiceVAEForCausalLM.from_pretrained])
def test_a_slip_in_an_earlier_format_gets_one_line(tmp_path, load):
    path = shutil.copytree(FOLDER / "model", tmp_path / "copy") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"latent_sizes": {"word": 16}}))
    with pytest.raises(ValueError, match="config.json has a wrong or missing field"):
        load(path.parent)
