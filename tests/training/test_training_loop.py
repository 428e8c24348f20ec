"""Loss scaling, the plan of a run, and what is refused before any weights are loaded."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_training import RECIPE
from torch.amp import GradScaler
from transformers import PreTrainedModel

import dice_hf
from dice_hf.cli.main import main
from dice_hf.training import loop, machine
from dice_hf.training.progress import Countdown
from dice_hf.training.workspace import Stage

GPU = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")]
DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=GPU)])


def fitted(device, size, scaled=True, folder=None, stop_at=None):
    """Weights whose gradient, of about `size`, passes through fp16; and the step of each pass."""
    accelerator = machine.start_accelerator("fp16" if scaled and device == "cuda" else "no")
    if scaled and device == "cpu":
        accelerator.scaler = GradScaler("cpu")
    weights, passes = torch.nn.Parameter(torch.ones(2, device=device)), []

    def loss(_, step):
        if step == stop_at:
            raise KeyboardInterrupt
        passes.append(step)
        return {"loss": size * weights.half().float().square().sum()}

    run = loop.TrainingRun(accelerator, progress=False, work_folder=folder)
    run.optimise("fit", [([weights], 0.1)], loss, steps=6, batches=lambda _: [0])
    return weights.cpu(), passes


@DEVICES
def test_a_small_gradient_does_not_underflow(device):
    assert (fitted(device, 1e-8, scaled=False)[0] == 1).all()
    assert (fitted(device, 1e-8)[0] < 0.9).all()


@DEVICES
def test_a_step_that_overflows_is_taken_again(device):
    weights, passes = fitted(device, 64)
    # 128 times the scale must be under 65,504, and the scale halves from 65,536.
    assert passes == [0] * 9 + [1, 2, 3, 4, 5]
    torch.testing.assert_close(weights, fitted(device, 64, scaled=False)[0])


@DEVICES
def test_a_gradient_that_no_scale_saves_is_reported(device):
    with pytest.raises(ValueError, match="overflow at step 0. Try --mixed-precision no"):
        fitted(device, 1e6)
    with pytest.warns(UserWarning, match="of fit was skipped"):
        fitted(device, 1e6, scaled=False)


@DEVICES
@pytest.mark.parametrize("has_scale", [True, False])
def test_a_run_resumes_with_its_scale_or_from_a_file_without_one(device, has_scale, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        fitted(device, 64, folder=tmp_path, stop_at=3)
    if not has_scale:
        state = load_file(path := tmp_path / "fit.resume")
        save_file({name: value.clone() for name, value in state.items() if name != "scaler"}, path)
    weights, passes = fitted(device, 64, folder=tmp_path)
    assert (passes == [3, 4, 5]) == has_scale
    assert torch.equal(weights, fitted(device, 64)[0])


def test_resuming_puts_the_optimisers_step_count_on_the_parameters_device(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", -1)
    fitted("cpu", 1, scaled=False, folder=tmp_path)
    weights = torch.nn.Parameter(torch.ones(2, device="meta"))
    optimizer = torch.optim.AdamW([weights])
    run = loop.TrainingRun(machine.start_accelerator("no"), work_folder=tmp_path)
    run._restore("fit", [weights], optimizer, GradScaler("cpu", enabled=False), [])
    assert optimizer.state[weights]["step"].is_meta


def test_the_time_left_covers_later_stages_and_not_resumed_steps():
    now = [0.0]
    stages = {
        "word-distillation": Stage(tensors=(), settings={}, steps=100, step_cost=2),
        "sentence-vae": Stage(tensors=(), settings={}, steps=40, step_cost=1),
    }
    countdown = Countdown(stages, lambda: now[0])
    now[0] += 500  # Loading and sampling say nothing of a step's time.
    countdown.begin("word-distillation", 89)
    now[0] += 2
    # Ten more of these, and forty of half their cost.
    assert countdown.step("word-distillation", "words") == "1/2 words (about 01:00 left in all)"
    countdown.begin("sentence-vae", 0)
    now[0] += 1
    assert countdown.step("sentence-vae", "vae") == "2/2 vae (about 00:39 left in all)"


def test_a_run_shows_its_plan_and_the_time_left(bases, tmp_path, capsys):
    dice_hf.train(output=tmp_path / "dice", stages="sentence-vae", **bases | RECIPE, progress=False)
    assert "Plan" not in capsys.readouterr().err
    dice_hf.train(output=tmp_path / "dice", stages="sentence-heads", **bases | RECIPE)
    shown = " ".join(capsys.readouterr().err.split())
    assert "Plan word-distillation not in --stages sentence-vae finished sentence-heads 4 steps" in shown
    assert "1/1 sentence-heads (about 00:00 left in all)" in shown and "measurement" not in shown


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("swap-detector {base}", "of type 'gpt2', not 'dice'"),
        ("train --base {base} --detector {base} --words-only", "of type 'gpt2'"),
        ("train --base {encoder}", "not a causal language model"),
        ("train-detector --encoder {base}", "cannot be the encoder"),
        ("add-attribute {encoder} --name diet --data {data}", "not a causal language model"),
        ("add-attribute {base} --name gender --data {data}", "already has a head for 'gender'"),
        ("add-attribute gpt2 --name race --data {data}", "already has a head for 'race'"),
        ("add-attribute detector --name keys --data {data}", "torch reserves"),
    ],
)
def test_what_a_config_shows_is_refused_before_weights_load(
    line, message, bases, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(
        PreTrainedModel, "from_pretrained", lambda *_, **__: pytest.fail("weights were loaded")
    )
    data = tmp_path / "rows.csv"
    rows = [f"{label}{letter},{label}" for label in ("neutral", "vegan", "keto") for letter in "abcdefgh"]
    data.write_text("\n".join(["text,label", *rows]))
    assert main([*line.format(**bases, data=data).split(), "--output", str(tmp_path / "out")])
    assert message in capsys.readouterr().err
