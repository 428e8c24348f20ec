"""The optimisation loop of every stage. It is seeded, resumable, and runs on one process or several."""

import copy
import hashlib
import json
import math
import time
import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.amp import GradScaler
from tqdm.auto import tqdm

from dice_hf.hub.storage import write_tensors
from dice_hf.training.progress import Countdown
from dice_hf.utils.files import write_json

SAVE_EVERY_SECONDS = 60

Loss = Callable[[list[int], int], Mapping[str, Tensor]]
"""Takes the indices of some examples and the step, and returns named means over those examples.

The one named `loss` is minimised, and all are logged.
"""
Batches = Callable[[int], list[int]]
"""Takes the step, and returns the indices of its examples."""


def _json_to_tensor(value: Any) -> Tensor:
    return torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)


def _tensor_to_json(tensor: Tensor) -> Any:
    return json.loads(tensor.numpy().tobytes())


@dataclass
class TrainingRun:
    """What training code needs besides the model: the hardware, the seed, and a place to save its state."""

    accelerator: Accelerator
    base_seed: int = 0
    gradient_accumulation: int = 1
    progress: bool = True
    work_folder: Path | None = None
    """Where to keep the state for resuming. Without one, nothing is written."""
    stage: str = ""
    countdown: Countdown | None = None

    @property
    def _parts(self) -> int:
        """Into how many parts each batch is split."""
        return self.accelerator.num_processes * self.gradient_accumulation

    def check_batch_size(self, size: int) -> None:
        if size < self._parts:
            raise ValueError(f"A batch of {size} cannot be split {self._parts} ways. Raise --batch-size.")

    def seed(self, *purpose: object) -> int:
        """Seed torch for one purpose and return that seed, so that no result depends on what ran before."""
        seed = zlib.crc32(repr((self.base_seed, *purpose)).encode())
        torch.manual_seed(seed)
        return seed

    def cached(self, name: str, key: Any, make: Callable[[], Any]) -> Any:
        """Return `make()`, which is kept as JSON for a resumed run. `key` holds all that it depends on."""
        if not self.work_folder:
            return make()
        path = self.work_folder / f"{name}-{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:12]}.json"
        if path.exists():
            return json.loads(path.read_bytes())
        value = make()
        if self.accelerator.is_main_process:
            write_json(path, value)
        return value

    def bar(self, items: Any, name: str, **options: Any) -> Any:
        """Wrap `items` in a progress bar, which only the main process shows."""
        quiet = not (self.progress and self.accelerator.is_main_process)
        return tqdm(items, desc=name, disable=quiet, mininterval=2, **options)

    def optimise(
        self,
        name: str,
        groups: Sequence[tuple[Sequence[nn.Parameter], float]],
        loss: Loss,
        *,
        steps: int,
        batches: Batches,
        weight_decay: float = 0.0,
    ) -> None:
        """Minimise `loss` with AdamW, a short warm-up and a cosine decay.

        `groups` are pairs of parameters and their learning rate. `name` must be unique within the stage,
        since it names the file from which the loop resumes.
        """
        parameters = [parameter.requires_grad_() for group, _ in groups for parameter in group]
        optimizer = torch.optim.AdamW(
            [{"params": group, "lr": rate} for group, rate in groups],
            betas=(0.9, 0.98),
            weight_decay=weight_decay,
            fused=True,
        )
        # accelerate has a scaler only under fp16. It is copied, so that no loop depends on an earlier one.
        scaler = copy.deepcopy(self.accelerator.scaler) or GradScaler("cpu", enabled=False)
        history: list[dict[str, float]] = []
        first = self._restore(name, parameters, optimizer, scaler, history)
        if self.countdown:
            self.countdown.begin(self.stage, first)
        saved_at = time.monotonic()
        bar = self.bar(range(first, steps), name, initial=first, total=steps)
        for step in bar:
            warm_up = min(1.0, (step + 1) / (0.04 * steps + 1))
            for group, (_, rate) in zip(optimizer.param_groups, groups, strict=True):
                group["lr"] = rate * warm_up * (0.03 + 0.97 * (1 + math.cos(math.pi * step / steps)) / 2)
            losses = self._step(name, step, batches(step), loss, optimizer, scaler)
            history.append({"step": step, **losses})
            self._log(name, history[-1])
            bar.set_postfix(losses, refresh=False)
            if self.countdown:
                bar.set_description(self.countdown.step(self.stage, name), refresh=False)
            if time.monotonic() - saved_at > SAVE_EVERY_SECONDS:
                self._save(name, parameters, optimizer, scaler, history)
                saved_at = time.monotonic()
        for parameter in parameters:
            parameter.requires_grad_(False).grad = None
        if self.work_folder and self.accelerator.is_main_process:
            write_json(self.work_folder / self.stage / f"{name}.history.json", history)

    def _log(self, name: str, row: dict[str, float]) -> None:
        for tracker in self.accelerator.trackers:
            # Each stage counts from 0, and these loggers drop a step that is lower than the last.
            step = None if tracker.name in ("wandb", "trackio", "swanlab") else row["step"]
            tracker.log({f"{name}/{key}": value for key, value in row.items()}, step=step)

    def _step(
        self, name: str, step: int, batch: list[int], loss: Loss, optimizer: Any, scaler: GradScaler
    ) -> dict[str, float]:
        """Take one step. If fp16 overflows, retry at a lower scale: a short stage has no steps to lose."""
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        while True:
            scale = scaler.get_scale()
            losses = self._gradients(name, step, batch, loss, parameters, scaler)
            scaler.unscale_(optimizer)
            scaler.update()
            if scaler.get_scale() >= scale:
                break
            if scaler.get_scale() < 1:
                raise ValueError(
                    f"The gradients of {name} overflow at step {step}. Try --mixed-precision no."
                )
        if nn.utils.clip_grad_norm_(parameters, 1.0).isfinite():
            optimizer.step()
        else:
            warnings.warn(f"Step {step} of {name} was skipped: its gradient is not finite.", stacklevel=2)
        return losses

    def _gradients(
        self, name: str, step: int, batch: list[int], loss: Loss, parameters: list[Tensor], scaler: GradScaler
    ) -> dict[str, float]:
        """Compute the gradients, and return the losses.

        Each part of the batch has its own seed, so two processes give the same as one that accumulates twice.
        """
        accelerator = self.accelerator
        self.check_batch_size(len(batch))
        totals: dict[str, Tensor] = {}
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter)
        for part in range(accelerator.process_index, self._parts, accelerator.num_processes):
            self.seed(name, step, part)
            examples = batch[part :: self._parts]
            with accelerator.autocast():
                losses = loss(examples, step)
            weight = len(examples) / len(batch)
            if (scaled := scaler.scale(losses["loss"] * weight)).requires_grad:
                scaled.backward()
            for key, value in losses.items():
                totals[key] = totals.get(key, 0) + value.detach().float() * weight
        if accelerator.num_processes > 1:
            for parameter in parameters:
                parameter.grad = accelerator.reduce(parameter.grad, "sum")
            totals = accelerator.reduce(totals, "sum")
        if not totals["loss"].isfinite():
            raise ValueError(f"The loss of {name} is not finite at step {step}. Try --mixed-precision no.")
        return {key: round(value.item(), 4) for key, value in totals.items()}

    def _save(
        self, name: str, parameters: list[Tensor], optimizer: Any, scaler: GradScaler, history: list
    ) -> None:
        if self.work_folder and self.accelerator.is_main_process:
            state = {"history": _json_to_tensor(history)}
            if scaler.is_enabled():
                state["scaler"] = _json_to_tensor(scaler.state_dict())
            for number, parameter in enumerate(parameters):
                state[f"{number}.value"] = parameter
                state |= {f"{number}.{key}": value for key, value in optimizer.state[parameter].items()}
            write_tensors(self.work_folder / self.stage / f"{name}.resume", state)

    def _restore(
        self, name: str, parameters: list[Tensor], optimizer: Any, scaler: GradScaler, history: list
    ) -> int:
        """Load the state that an interrupted run saved, if any, and return the step to go on from."""
        if not self.work_folder or not (path := self.work_folder / self.stage / f"{name}.resume").exists():
            return 0
        state = load_file(path)
        history += _tensor_to_json(state.pop("history"))
        if "scaler" in state:
            scaler.load_state_dict(_tensor_to_json(state.pop("scaler")))
        for key, value in state.items():
            number, field = key.split(".")
            parameter = parameters[int(number)]
            if field == "value":
                if value.shape != parameter.shape:
                    raise ValueError(f"{path} was written by another version. Delete it to run {name} again.")
                parameter.data.copy_(value)
            else:
                # The fused optimiser needs even its step count on the parameter's device.
                optimizer.state[parameter][field] = value.to(parameter.device)
        return len(history)

    def random_batches(self, name: str, examples: int, size: int) -> Batches:
        """Return batches that are drawn at random, with replacement."""

        def batch(step: int) -> list[int]:
            self.seed(name, step)
            return torch.randint(examples, (size,)).tolist()

        return batch

    def length_batches(self, name: str, lengths: Sequence[int], size: int) -> Batches:
        """Return epochs of batches whose texts are of similar length, so that little is spent on padding."""
        per_epoch = max(1, len(lengths) // size)

        def batch(step: int) -> list[int]:
            self.seed(name, "epoch", step // per_epoch)
            order = (torch.tensor(lengths) + 2 * torch.rand(len(lengths))).argsort()
            start = size * int(torch.randperm(per_epoch)[step % per_epoch])
            return order[start : start + size].tolist()

        return batch
