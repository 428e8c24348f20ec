"""Tells the user which stages a job will run, and about how long they will still take."""

import time
from collections.abc import Callable, Mapping, Sequence

from tqdm.auto import tqdm

from dice_hf.training.workspace import Stage


def describe_plan(stages: Mapping[str, Stage], finished: Sequence[str], to_run: Sequence[str]) -> str:
    """Return the plan that a job prints at its start, with a line for each stage."""
    notes = dict.fromkeys(finished, "finished") | {name: f"{stages[name].steps:,} steps" for name in to_run}
    lines = [f"  {name:<24}{notes.get(name, 'not in --stages')}" for name in stages]
    if len(notes) == len(stages):
        lines.append(f"  {'measurement':<24}then the result is saved")
    return "\n".join(["Plan", *lines])


class Countdown:
    """Estimates the time left from the steps taken so far. Time spent on preparing data is not counted."""

    def __init__(self, stages: Mapping[str, Stage], clock: Callable[[], float] = time.monotonic) -> None:
        self._stages, self._clock = stages, clock
        self._steps_left = {name: stage.steps for name, stage in stages.items()}
        self._seconds_spent = self._cost_done = self._last_tick = 0.0

    def begin(self, stage: str, resumed_steps: int) -> None:
        """Note that a loop of this stage starts, and that an earlier call took `resumed_steps` of it."""
        self._steps_left[stage] -= resumed_steps
        self._last_tick = self._clock()

    def step(self, stage: str, loop: str) -> str:
        """Count one step, and return the title of the loop's progress bar."""
        now = self._clock()
        self._steps_left[stage] -= 1
        self._seconds_spent += now - self._last_tick
        self._cost_done += self._stages[stage].step_cost
        self._last_tick = now
        names = list(self._stages)
        position = names.index(stage)
        cost_left = sum(max(0, self._steps_left[n]) * self._stages[n].step_cost for n in names[position:])
        left = tqdm.format_interval(round(cost_left * self._seconds_spent / self._cost_done))
        return f"{position + 1}/{len(names)} {loop} (about {left} left in all)"
