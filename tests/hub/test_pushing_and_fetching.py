import json
import os
import shutil
import subprocess
import sys

import httpx2
import huggingface_hub
import pytest
import torch
from hub_stub import TOKEN, stand_in
from huggingface_hub import ModelCard, constants
from huggingface_hub.utils._http import default_client_factory, hf_request_event_hook
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM
from transformers.utils.hub import hf_api

from dice_hf import DiceAttributeHead, DiceDetector, DiceVAEForCausalLM
from dice_hf.cli.main import main

IDS = torch.arange(260, 290)[None]
PARTS = ("decoder", "encoder", "sentence_encoder")
BASES = {f"base_{part}": f"org/{part}" for part in PARTS}


@pytest.fixture
def hub(checkpoint, tmp_path, monkeypatch):
    """The stand-in, holding the base models. A request to anywhere else fails before it is sent."""

    def only_here(request):
        if not str(request.url).startswith(f"{server.url}/"):
            pytest.fail(f"{request.url} is not the stand-in")

    with stand_in() as server:
        for part in PARTS:
            server.add_folder(f"org/{part}", checkpoint.parent / part)
        for name, value in {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "default-cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        for api in (hf_api(), huggingface_hub.hf_api.api):
            monkeypatch.setattr(api, "endpoint", server.url)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        huggingface_hub.set_client_factory(
            lambda: httpx2.Client(
                event_hooks={"request": [only_here, hf_request_event_hook]}, trust_env=False
            )
        )
        yield server
        huggingface_hub.set_client_factory(default_client_factory)


@pytest.fixture
def model(hub, checkpoint):
    return DiceVAEForCausalLM.from_pretrained(checkpoint, **BASES)


def test_a_clean_process_without_the_extras_loads_what_was_pushed(hub, model, tmp_path):
    model.push_to_hub("user/name")
    script = (
        "import sys\n"
        "extras = 'datasets evaluate faker concept_erasure sklearn pyarrow starlette'\n"
        "sys.modules |= dict.fromkeys(extras.split())\n"
        "import dice_hf, torch, transformers\n"
        "pipe = transformers.pipeline('text-generation', 'user/name', device='cpu')\n"
        "pipe('The woman', max_new_tokens=2, strength=0.5)\n"
        f"print(pipe.model(torch.tensor({IDS.tolist()})).logits[0, -1].tolist())"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path / "empty"),
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    }
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stderr == ""
    torch.testing.assert_close(torch.tensor(json.loads(done.stdout)), model(IDS).logits[0, -1])


@pytest.mark.parametrize("loader", [DiceVAEForCausalLM, AutoModelForCausalLM])
def test_options_reach_the_base_models_too(hub, model, tmp_path, monkeypatch, loader):
    model.push_to_hub("user/name", private=True, revision="v2", subfolder="a/b")
    assert not hub.files("user/name") and hub.private == {"user/name"}
    hub.private |= set(BASES.values())
    monkeypatch.setenv("HF_TOKEN", "hf_someone_else")
    options = {"revision": "v2", "subfolder": "a/b", "cache_dir": tmp_path / "cache"}
    for failing in ({}, {"token": TOKEN, "local_files_only": True}):
        with pytest.raises((OSError, ValueError)):
            loader.from_pretrained("user/name", **options, **failing)
    loaded = loader.from_pretrained("user/name", token=TOKEN, **options)
    torch.testing.assert_close(loaded(IDS).logits, model(IDS).logits)
    assert len(list((tmp_path / "cache").glob("models--*/snapshots/*/**/model.safetensors"))) == 3

    hub.requests.clear()
    loader.from_pretrained("user/name", local_files_only=True, **options)
    assert [request.path for request in hub.requests] == []
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    loader.from_pretrained("user/name", **options)
    assert not hub.requests


def test_a_base_model_that_changed_on_the_hub(hub, model, checkpoint, tmp_path):
    model.push_to_hub("user/name")
    original = hub.refs["org/decoder"]["main"]
    changed = AutoModelForCausalLM.from_config(model.config.decoder)
    changed.save_pretrained(tmp_path / "changed")
    hub.add_folder("org/decoder", tmp_path / "changed")
    assert json.loads(hub.files("user/name")["config.json"])["base_commits"]["org/decoder@main"] == original
    for options in ({"cache_dir": tmp_path / "empty"}, {"base_decoder_revision": original}):
        pinned = AutoModelForCausalLM.from_pretrained("user/name", **options)
        torch.testing.assert_close(pinned(IDS).logits, model(IDS).logits)

    del hub.refs["org/decoder"][original]
    with pytest.raises(ValueError, match="base_decoder_revision="):
        DiceVAEForCausalLM.from_pretrained("user/name", cache_dir=tmp_path / "other")


def test_a_commit_that_is_gone_does_not_matter_while_the_weights_are_the_same(hub, model, tmp_path):
    model.save_pretrained(tmp_path / "dice")
    original = hub.refs["org/decoder"]["main"]
    hub.commit("org/decoder", {"README.md": b"squashed"})
    del hub.refs["org/decoder"][original]
    loaded = DiceVAEForCausalLM.from_pretrained(tmp_path / "dice", cache_dir=tmp_path / "empty")
    torch.testing.assert_close(loaded(IDS).logits, model(IDS).logits)


def test_a_gated_base_model_gets_its_link(hub, model, tmp_path):
    model.save_pretrained(tmp_path / "dice")
    hub.gated.add("org/decoder")
    for load, name in (
        (DiceVAEForCausalLM.from_pretrained, tmp_path / "dice"),
        (DiceVAEForCausalLM.from_base, "org/decoder"),
    ):
        with pytest.raises(
            OSError, match=f"^org/decoder is gated. Ask for access at {hub.url}/org/decoder,"
        ) as caught:
            load(name, cache_dir=tmp_path / "empty")
        assert "trust_remote_code" not in str(caught.value)


@pytest.mark.parametrize("subfolder", ["", "a/b"])
def test_every_chat_template_comes_back(hub, model, subfolder):
    model.tokenizer.chat_template = {"default": "a{{ messages }}", "tool_use": "b{{ tools }}"}
    model.push_to_hub("user/name", subfolder=subfolder)
    loaded = DiceVAEForCausalLM.from_pretrained("user/name", subfolder=subfolder)
    assert loaded.tokenizer.chat_template == model.tokenizer.chat_template


def test_a_pull_request_gets_its_branch(hub, model):
    model.push_to_hub("user/name", revision="next", create_pr=True)
    assert any("create_pr=1" in request.path and "/commit/next" in request.path for request in hub.requests)


def test_the_card_names_its_repository_and_edits_there_survive(hub, model):
    model.push_to_hub("name", tags=["mine"])
    card = ModelCard(hub.files("user/name")["README.md"].decode())
    assert 'path = "user/name"' in card.text and card.data.tags[-1] == "mine"
    hub.commit("user/name", {"README.md": b"Mine."})
    model.push_to_hub("user/name")
    assert hub.files("user/name")["README.md"] == b"Mine."


def test_the_command_pushes_models_and_heads(hub, model, checkpoint, tmp_path, capsys):
    folder = shutil.copytree(checkpoint, tmp_path / "copy")
    (folder / "training_log.json").write_text("{}")
    (folder / "notes.txt").write_text("Not for upload.")
    bases = ["--base-decoder", "org/decoder", "--base-encoder", "org/encoder"]
    bases += ["--base-sentence-encoder", "org/sentence_encoder"]
    assert main(["push", str(folder), "user/name", *bases]) == 0
    assert capsys.readouterr().out.startswith(f"{hub.url}/user/name/commit/")
    assert hub.files("user/name").keys() == {path.name for path in folder.iterdir()} - {"notes.txt"}
    assert json.loads(hub.files("user/name")["config.json"])["base_decoder"] == "org/decoder"

    head = model.latent.head("race")
    head.save_pretrained(tmp_path / "head")
    assert main(["push", str(tmp_path / "head"), "user/head"]) == 0
    z = torch.ones(1, 16)
    torch.testing.assert_close(DiceAttributeHead.from_pretrained("user/head")(z), head(z))
    assert b'from_pretrained("user/head")' in hub.files("user/head")["README.md"]


def test_the_commands_errors_take_one_line(hub, model, checkpoint, tmp_path, monkeypatch, capsys):
    model.latent.head("race").save_pretrained(tmp_path / "head")
    monkeypatch.setenv("HF_TOKEN", "hf_someone_else")
    capsys.readouterr()
    for source, message in [
        (tmp_path / "none", "not a folder"),
        (checkpoint.parent / "decoder", "type 'gpt2'"),
        (tmp_path / "head", "hf auth login"),
    ]:
        assert main(["push", str(source), "user/name"]) == 1
        error = capsys.readouterr().err
        assert message in error and error.count("\n") == 1
    assert "user/name" not in hub.refs


def test_pushing_with_local_base_models_warns(hub, checkpoint, tmp_path):
    with pytest.warns(UserWarning, match="not a Hub id"):
        DiceVAEForCausalLM.from_pretrained(checkpoint).save_pretrained(tmp_path / "name", push_to_hub=True)
    assert "model.safetensors" in hub.files("user/name")


def test_a_repositorys_code_and_pickles_are_not_fetched(hub, model):
    model.push_to_hub("user/name")
    config = json.loads(hub.files("user/name")["config.json"])
    config["auto_map"] = {"AutoModelForCausalLM": "custom.Model", "AutoConfig": "custom.Config"}
    hub.commit("user/name", {"config.json": json.dumps(config).encode(), "custom.py": b"", "a.bin": b""})
    assert type(AutoModelForCausalLM.from_pretrained("user/name")) is DiceVAEForCausalLM
    assert not [request.path for request in hub.requests if request.path.endswith((".py", ".bin"))]


@pytest.mark.parametrize("name", ["pytorch_model.bin", "adapter_model.bin", "shard.bin"])
def test_pickled_base_weights_need_trust(checkpoint, tmp_path, name):
    base = shutil.copytree(checkpoint.parent / "decoder", tmp_path / "decoder")
    weights = load_file(base / "model.safetensors")
    torch.save(weights, base / name)
    (base / "model.safetensors").unlink()
    if name == "adapter_model.bin":
        config = json.loads((base / "config.json").read_text())
        (base / "config.json").write_text(json.dumps(config | {"transformers_weights": name}))
    if name == "shard.bin":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, name)}
        (base / "model.safetensors.index.json").write_text(json.dumps(index))
    for options in ({}, {"use_safetensors": False}):
        with pytest.raises((OSError, ValueError), match="trust_remote_code=True"):
            DiceVAEForCausalLM.from_pretrained(checkpoint, base_decoder=base, **options)
    assert DiceVAEForCausalLM.from_pretrained(checkpoint, base_decoder=base, trust_remote_code=True)


def test_a_base_models_code_needs_trust(checkpoint, tmp_path):
    base = shutil.copytree(checkpoint.parent / "decoder", tmp_path / "decoder")
    custom = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (base / "config.json").write_text(json.dumps(custom))
    (base / "custom.py").write_text("raise SystemExit('it ran')")
    with pytest.raises(ValueError, match="trust_remote_code=True"):
        DiceVAEForCausalLM.from_pretrained(checkpoint, base_decoder=base)


def test_a_detector_and_a_model_attached_to_it_go_through_the_hub(model):
    model.detector.push_to_hub("org/detector")
    text = model.tokenizer.decode(IDS[0])
    assert DiceDetector.from_pretrained("org/detector").hide(text).text == model.rewrite(text)[0] != text
    attached = DiceVAEForCausalLM.from_base("org/decoder", detector="org/detector")
    attached.push_to_hub("org/attached")
    loaded = AutoModelForCausalLM.from_pretrained("org/attached")
    assert torch.equal(loaded.generate(IDS, max_new_tokens=3), attached.generate(IDS, max_new_tokens=3))
