"""The scaffold of every training command: the output, the hardware, the stages, and the saved result."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from dice_hf.training import machine
from dice_hf.training.loop import TrainingRun
from dice_hf.training.progress import Countdown, describe_plan
from dice_hf.training.publishing import check_output, publish
from dice_hf.training.workspace import Stage, Workspace


class TrainingJob:
    """One call of a training command.

    The command creates the job, which checks the output folder, and gives its stages to `plan`. Inside
    `working`, it calls `run_stage` for each stage in order, and then `summary` and `publish`. Calling the
    same command again skips the stages that are finished, and resumes the one that was interrupted.
    """

    def __init__(
        self,
        output: str | os.PathLike[str],
        *,
        overwrite: bool,
        seed: int,
        mixed_precision: str,
        progress: bool,
        gradient_accumulation: int = 1,
        report_to: Sequence[Any] = (),
    ) -> None:
        self.output, self._overwrite = Path(output).expanduser().resolve(), overwrite
        check_output(self.output, overwrite)
        self.precision = machine.choose_precision(mixed_precision)
        self.accelerator = machine.start_accelerator(self.precision, report_to, f"{self.output}.logs")
        work_folder = self.output.with_name(f"{self.output.name}.work")
        self.work = Workspace(work_folder, {})
        self.run = TrainingRun(self.accelerator, seed, gradient_accumulation, progress, work_folder)
        self.to_run: list[str] = []
        """The stages that this call runs."""
        self.remaining: list[str] = []
        """The stages that are left for a later call. The result can be saved only if there are none."""
        self._published = False

    @property
    def decoder_dtype(self) -> torch.dtype:
        """The dtype in which to load a frozen language model. Trained tensors are always fp32."""
        return torch.bfloat16 if self.precision == "bf16" else torch.float32

    def require_one_process(self, command: str) -> None:
        if self.accelerator.num_processes > 1:
            raise ValueError(f"{command} runs in one process. Start it without `accelerate launch`.")

    def plan(self, stages: Mapping[str, Stage], only: Sequence[str] = ()) -> None:
        """Check any earlier work, and decide which stages to run: all unfinished ones, or those in `only`."""
        self.work = Workspace(self.work.folder, stages)
        self.work.check()
        finished, wanted = self.work.finished(), only or list(stages)
        for name in wanted:
            if missing := [needed for needed in stages[name].needs if needed not in (*wanted, *finished)]:
                raise ValueError(
                    f"{name} needs {', '.join(missing)}. Run them first, or add them to --stages."
                )
        self.to_run = [name for name in stages if name in wanted and name not in finished]
        self.remaining = [name for name in stages if name not in (*finished, *self.to_run)]
        self.run.countdown = Countdown({name: stages[name] for name in self.to_run})
        if self.run.progress and self.accelerator.is_main_process:
            print(describe_plan(stages, finished, self.to_run), file=sys.stderr)

    @contextmanager
    def working(self, settings: Mapping[str, Any] | None = None, keep_work: bool = False) -> Iterator[None]:
        """Lock the work folder and start the loggers, which record `settings`.

        The work folder is deleted at the end if the result was published, unless `keep_work` is set.
        """
        accelerator = self.accelerator
        with ExitStack() as stack:
            accelerator.wait_for_everyone()
            if accelerator.is_main_process:
                stack.enter_context(self.work.locked())
            accelerator.wait_for_everyone()
            accelerator.init_trackers("dice-hf", settings)
            for tracker in accelerator.trackers:
                stack.callback(tracker.finish)
            yield
        if self._published and not keep_work:
            self.work.remove()

    def run_stage(
        self, name: str, model: Any, train: Callable[[TrainingRun], Mapping[str, float] | None]
    ) -> None:
        """Bring `model` to the end of a stage, by training it or by loading what an earlier call trained.

        `train` may return scores, which `work.record(name)["results"]` then holds.
        """
        if name in self.remaining:
            return
        if name not in self.to_run:
            model.load_state_dict(self.work.tensors(name), strict=False)
            return
        if self.accelerator.is_main_process:
            self.work.begin(name)
        self.run.seed(name, "start")
        results = train(replace(self.run, stage=name))
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_main_process:
            self.work.finish(name, model.trained_state(), results or {}, machine.peak_memory_gb())

    def summary(
        self, command: str, measure: Callable[[], Mapping[str, Any]], earlier: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Run the closing measurement, and return what a config's `training` field records of this job.

        `earlier` is the same field of the model that training started from. Its commands come first.
        """
        began = time.monotonic()
        measured = measure()
        records = {name: self.work.record(name) for name in self.work.stages}
        seconds = {name: record["seconds"] for name, record in records.items()}
        seconds["measurement"] = time.monotonic() - began
        peaks = [record["peak_memory_gb"] for record in records.values()]
        return {
            "command": "\n".join([*(earlier or {}).get("command", "").splitlines(), command]),
            **measured,
            "seconds": {name: round(value, 1) for name, value in seconds.items()},
            "peak_memory_gb": max(machine.peak_memory_gb(), *peaks),
            "threads": torch.get_num_threads(),
            "hardware": machine.hardware(self.accelerator),
        }

    def publish(self, model: Any, log: dict[str, Any] | None = None) -> None:
        """Save the finished model or detector to the output folder."""
        publish(model, self.output, self._overwrite, log)
        self._published = True
