"""However a run is cut up, by stages, interruptions or processes, it ends with the same weights."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys

import pytest
import torch
from filelock import FileLock
from tiny_training import SPLIT, changed_tensors, stage_tensors, tiny_train

from dice_hf.hub import storage
from dice_hf.training import loop
from dice_hf.training.recipe import Recipe
from dice_hf.training.stages import STAGES, stages_of
from dice_hf.utils import files


@pytest.fixture
def steps(monkeypatch):
    """The optimisation steps that are taken."""
    taken, gradients = [], loop.TrainingRun._gradients
    monkeypatch.setattr(
        loop.TrainingRun, "_gradients", lambda run, *args: taken.append(args[:2]) or gradients(run, *args)
    )
    return taken


def launch(launcher, bases, reference, *extra):
    """Repeat the reference's command in other processes, whose strings hash differently."""
    arguments = [*shlex.split(reference.training["command"])[1:], "--quiet", *map(str, extra)]
    variables = {
        "OMP_NUM_THREADS": "1",
        "PYTHONHASHSEED": "123",
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HUB_OFFLINE": "1",
    }
    return subprocess.run(
        [sys.executable, *launcher, *arguments],
        cwd=bases["base"].parent,
        env=os.environ | variables | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.mark.skipif(torch.accelerator.is_available(), reason="the reference would train on the GPU")
def test_two_processes_equal_one_that_accumulates_twice(bases, reference, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = (
        f"-m accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port {port} -m dice_hf"
    )
    done = launch(
        launcher.split(), bases, reference, "--gradient-accumulation", 1, "--output", tmp_path / "dice"
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == 1 and "2 processes" in done.stdout
    assert changed_tensors(reference.output, tmp_path / "dice") == []


def test_a_run_killed_while_writing_resumes(bases, reference, tmp_path, steps, monkeypatch):
    def write_bytes(path, content, write=storage.write_bytes):
        if path.name == "sentence-vae.resume" and path.exists():
            with files.atomic_file(path) as file:
                file.write(content[:100])
                file.flush()
                # The folder as a kill would leave it, before anything is cleared away.
                shutil.copytree(tmp_path / "killed.work", tmp_path / "dice.work")
                raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
        patch.setattr(storage, "write_bytes", write_bytes)
        tiny_train(bases, tmp_path / "killed", **SPLIT)
    assert list((tmp_path / "dice.work").rglob(f"{files.PARTIAL}*"))
    steps.clear()
    with pytest.raises(ValueError, match=r"sentence-vae was run with sentence_vae_steps 3 \(now 9\)"):
        tiny_train(bases, tmp_path / "dice", sentence_vae_steps=9, **SPLIT)
    tiny_train(bases, tmp_path / "dice", **SPLIT)
    assert steps[0] == ("sentence-vae", 1)
    assert changed_tensors(reference.output, tmp_path / "dice") == []


def test_interruptions_in_every_stage(bases, reference, tmp_path, monkeypatch, steps):
    stops = ["word-distillation.resume", "sentence-heads.resume", "sentence-distillation.resume"]
    stops += ["model.safetensors"]
    write = storage.write_bytes

    def interrupted(path, content):
        write(path, content)
        if stops and path.name == stops[0]:
            stops.pop(0)
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
    monkeypatch.setattr(storage, "write_bytes", interrupted)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            tiny_train(bases, tmp_path / "dice", **SPLIT)
        assert not (tmp_path / "dice").exists()
    tiny_train(bases, tmp_path / "dice", **SPLIT)
    assert len(steps) == len(set(steps))
    assert changed_tensors(reference.output, tmp_path / "dice") == []
    logs = [(folder / "training_log.json").read_text() for folder in (reference.output, tmp_path / "dice")]
    assert logs[0] == logs[1]


def test_stages_alone_and_in_another_order(bases, reference, tmp_path):
    outcome = tiny_train(bases, tmp_path / "dice", stages=["sentence-heads", "sentence-vae"], **SPLIT)
    assert outcome.remaining == ["word-distillation", "sentence-distillation"]
    assert not (tmp_path / "dice").exists()
    tiny_train(bases, tmp_path / "dice", **SPLIT)
    assert changed_tensors(reference.output, tmp_path / "dice") == []


def test_another_seed_changes_what_every_stage_trains(bases, reference, tmp_path):
    tiny_train(bases, tmp_path / "dice", seed=1, **SPLIT)
    changed = " ".join(changed_tensors(reference.output, tmp_path / "dice"))
    assert all(stage.tensors[0] in changed for stage in stages_of(Recipe(base=""), 1).values())
    before, after = (stage_tensors(reference.output, f"sentence-{n}") for n in ("vae", "distillation"))
    assert not any(torch.equal(before[name], after[name]) for name in after)


def test_a_changed_setting_needs_only_the_stages_that_it_affects_deleted(bases, work, tmp_path, steps):
    with pytest.raises(ValueError, match=r"delete \S+word-distillation.safetensors"):
        tiny_train(bases, tmp_path / "dice", word_distill_steps=2, **SPLIT)
    assert len(list(work.glob("*.safetensors"))) == len(STAGES)
    (work / "word-distillation.safetensors").unlink()
    tiny_train(bases, tmp_path / "dice", word_distill_steps=2, gradient_checkpointing=True, **SPLIT)
    assert {name for name, _ in steps} == {"word-distillation", "sentence-distillation"}


def test_an_edited_corpus_is_a_changed_setting(bases, tmp_path):
    corpus = tmp_path / "corpus.txt"
    corpus.write_text("The car is in the street.")
    tiny_train(bases, tmp_path / "dice", corpus=corpus, stages="sentence-vae")
    corpus.write_text("It was a good day.")
    with pytest.raises(ValueError, match="was run with corpus"):
        tiny_train(bases, tmp_path / "dice", corpus=corpus)


def test_a_finished_checkpoint_is_replaced_only_when_asked(bases, reference, work, tmp_path):
    output = shutil.copytree(reference.output, tmp_path / "dice")
    (output / "model.safetensors").write_bytes(b"old")
    with pytest.raises(FileExistsError, match="--overwrite"):
        tiny_train(bases, output, **SPLIT)
    assert (output / "model.safetensors").read_bytes() == b"old"
    tiny_train(bases, output, overwrite=True, **SPLIT)
    assert changed_tensors(reference.output, output) == []


@pytest.mark.parametrize("name", ["dice", "dice.work"])
def test_other_folders_are_never_replaced(name, bases, tmp_path):
    (tmp_path / name).mkdir()
    (tmp_path / name / "notes.txt").touch()
    with pytest.raises(FileExistsError, match="another --output"):
        tiny_train(bases, tmp_path / "dice", overwrite=True)
    assert [path.name for path in tmp_path.rglob("*")] == [name, "notes.txt"]


def test_a_work_folder_that_cannot_be_used(bases, work, tmp_path):
    with FileLock(work / "lock"), pytest.raises(OSError, match="Another run"):
        tiny_train(bases, tmp_path / "dice", **SPLIT)
    os.truncate(work / "sentence-heads.safetensors", 50)
    with pytest.raises(OSError, match="Delete it to run sentence-heads again"):
        tiny_train(bases, tmp_path / "dice", **SPLIT)
    (work / "work.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="another version"):
        tiny_train(bases, tmp_path / "dice", **SPLIT)
