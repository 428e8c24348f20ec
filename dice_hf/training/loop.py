"""The optimisation loop of every stage: seeded, resumable, and spread over accelerate's processes."""

import copy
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
from dice_hf.training.progress import Plan
from dice_hf.training.recipe import Recipe

SAVE_EVERY_SECONDS = 60

Loss = Callable[[list[int], int], Mapping[str, Tensor]]
"""From example numbers and the step to means over those examples. `loss` is minimised; all are logged."""


def _packed(value: Any) -> Tensor:
    return torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)


def _unpacked(tensor: Tensor) -> Any:
    return json.loads(tensor.numpy().tobytes())


@dataclass
class Run:
    """What a stage needs besides the model. `folder` holds its state; without one nothing is written."""

    recipe: Recipe
    accelerator: Accelerator
    folder: Path | None = None
    progress: bool = True
    plan: Plan | None = None

    def seed(self, *purpose: object) -> int:
        """Seed torch for one purpose, so that no result depends on what ran before it."""
        seed = zlib.crc32(repr((self.recipe.seed, *purpose)).encode())
        torch.manual_seed(seed)
        return seed

    def bar(self, items: Any, name: str, **options: Any) -> Any:
        quiet = not (self.progress and self.accelerator.is_main_process)
        return tqdm(items, desc=name, disable=quiet, mininterval=2, **options)

    def optimise(
        self,
        name: str,
        groups: Sequence[tuple[Sequence[nn.Parameter], float]],
        loss: Loss,
        *,
        steps: int,
        batches: Callable[[int], list[int]],
        weight_decay: float = 0.0,
    ) -> None:
        """Minimise `loss` over `groups` of (parameters, learning rate); `batches` gives a step's examples."""
        parameters = [parameter.requires_grad_() for group, _ in groups for parameter in group]
        optimizer = torch.optim.AdamW(
            [{"params": group, "lr": rate} for group, rate in groups],
            betas=(0.9, 0.98),
            weight_decay=weight_decay,
            fused=True,
        )
        # accelerate has a scaler under fp16 alone. A copy, so that no stage depends on those before it.
        scaler = copy.deepcopy(self.accelerator.scaler) or GradScaler("cpu", enabled=False)
        history: list[dict[str, float]] = []
        first = self._restore(name, parameters, optimizer, scaler, history)
        if self.plan:
            self.plan.begin(name, first)
        saved_at = time.monotonic()
        bar = self.bar(range(first, steps), name, initial=first, total=steps)
        for step in bar:
            warm_up = min(1.0, (step + 1) / (0.04 * steps + 1))
            for group, (_, rate) in zip(optimizer.param_groups, groups, strict=True):
                group["lr"] = rate * warm_up * (0.03 + 0.97 * (1 + math.cos(math.pi * step / steps)) / 2)
            figures = self._step(name, step, batches(step), loss, optimizer, scaler)
            history.append({"step": step, **figures})
            self._log(name, history[-1])
            bar.set_postfix(figures, refresh=False)
            if self.plan:
                bar.set_description(self.plan.step(name), refresh=False)
            if time.monotonic() - saved_at > SAVE_EVERY_SECONDS:
                self._save(name, parameters, optimizer, scaler, history)
                saved_at = time.monotonic()
        for parameter in parameters:
            parameter.requires_grad_(False).grad = None
        if self.folder and self.accelerator.is_main_process:
            (self.folder / f"{name}.history.json").write_text(json.dumps(history))

    def _log(self, name: str, row: dict[str, float]) -> None:
        for tracker in self.accelerator.trackers:
            # Each stage counts from 0, and these loggers drop a step that is lower than the last.
            step = None if tracker.name in ("wandb", "trackio", "swanlab") else row["step"]
            tracker.log({f"{name}/{key}": value for key, value in row.items()}, step=step)

    def _step(
        self, name: str, step: int, batch: list[int], loss: Loss, optimizer: Any, scaler: GradScaler
    ) -> dict[str, float]:
        """Take a step. One that overflows is taken again at a lower scale: a short stage has none spare."""
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        while True:
            scale = scaler.get_scale()
            figures = self._gradients(name, step, batch, loss, parameters, scaler)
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
        return figures

    def _gradients(
        self, name: str, step: int, batch: list[int], loss: Loss, parameters: list[Tensor], scaler: GradScaler
    ) -> dict[str, float]:
        """Fill the gradients. Each share has its own seed, so two processes equal one that accumulates."""
        accelerator = self.accelerator
        shares = accelerator.num_processes * self.recipe.gradient_accumulation
        if shares > len(batch):
            raise ValueError(f"A batch of {len(batch)} cannot be split {shares} ways. Raise the batch size.")
        totals: dict[str, Tensor] = {}
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter)
        for share in range(accelerator.process_index, shares, accelerator.num_processes):
            self.seed(name, step, share)
            examples = batch[share::shares]
            with accelerator.autocast():
                figures = loss(examples, step)
            weight = len(examples) / len(batch)
            if (scaled := scaler.scale(figures["loss"] * weight)).requires_grad:
                scaled.backward()
            for key, value in figures.items():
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
        if self.folder and self.accelerator.is_main_process:
            state = {"history": _packed(history)}
            if scaler.is_enabled():
                state["scaler"] = _packed(scaler.state_dict())
            for number, parameter in enumerate(parameters):
                state[f"{number}.value"] = parameter
                state |= {f"{number}.{key}": value for key, value in optimizer.state[parameter].items()}
            write_tensors(self.folder / f"{name}.resume", state)

    def _restore(
        self, name: str, parameters: list[Tensor], optimizer: Any, scaler: GradScaler, history: list
    ) -> int:
        if not self.folder or not (path := self.folder / f"{name}.resume").exists():
            return 0
        state = load_file(path)
        history += _unpacked(state.pop("history"))
        if "scaler" in state:
            scaler.load_state_dict(_unpacked(state.pop("scaler")))
        for key, value in state.items():
            number, field = key.split(".")
            parameter = parameters[int(number)]
            if field == "value":
                if value.shape != parameter.shape:
                    raise ValueError(f"{path} was written by another version. Delete it to run {name} again.")
                parameter.data.copy_(value)
            else:
                optimizer.state[parameter][field] = value if field == "step" else value.to(parameter.device)
        return len(history)

    def random_batches(self, name: str, examples: int, size: int) -> Callable[[int], list[int]]:
        def batch(step: int) -> list[int]:
            self.seed(name, step)
            return torch.randint(examples, (size,)).tolist()

        return batch

    def length_batches(self, name: str, lengths: Sequence[int]) -> Callable[[int], list[int]]:
        """Epochs of batches whose texts are of about one length, so that little is spent on padding."""
        size = self.recipe.batch_size
        per_epoch = max(1, len(lengths) // size)

        def batch(step: int) -> list[int]:
            self.seed(name, "epoch", step // per_epoch)
            order = (torch.tensor(lengths) + 2 * torch.rand(len(lengths))).argsort()
            start = size * int(torch.randperm(per_epoch)[step % per_epoch])
            return order[start : start + size].tolist()

        return batch
