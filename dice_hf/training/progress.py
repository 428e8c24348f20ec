"""What a run is going to do, and about how long all of it will still take."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tqdm.auto import tqdm

from dice_hf.training.recipe import Recipe


class _Loop(NamedTuple):
    stage: str
    steps: int
    cost: float
    """Of a step, relative to the other loops. From the runs that made the shipped checkpoints."""


def _loops(recipe: Recipe) -> dict[str, _Loop]:
    texts, distils = recipe.batch_size, bool(recipe.distillation_weight)
    return {
        "word-distillation": _Loop("word-distillation", recipe.word_distill_steps * distils, 0.12 * texts),
        "sentence-vae": _Loop("sentence-vae", recipe.sentence_vae_steps, 0.06 * texts),
        "sentence-posterior": _Loop("sentence-heads", recipe.head_steps * distils, 0.015),
        "sentence-heads": _Loop("sentence-heads", recipe.head_steps, 0.009),
        "sentence-distillation": _Loop(
            "sentence-distillation", recipe.sentence_distill_steps * distils, 0.12 * texts
        ),
    }


class Plan:
    """The steps of the stages in `todo`. Time between them, as for making data, is not foreseen."""

    def __init__(
        self, recipe: Recipe, todo: Sequence[str], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._loops = {name: loop for name, loop in _loops(recipe).items() if loop.stage in todo}
        self._left = {name: loop.steps for name, loop in self._loops.items()}
        self._todo, self._clock = list(todo), clock
        self._spent = self._done = self._last = 0.0

    def describe(self, stages: Sequence[str], finished: Sequence[str]) -> str:
        """A line for each of the recipe's `stages`."""
        notes: Mapping[str, str] = dict.fromkeys(finished, "finished") | {
            stage: f"{sum(loop.steps for loop in self._loops.values() if loop.stage == stage):,} steps"
            for stage in self._todo
        }
        lines = [f"  {stage:<24}{notes.get(stage, 'not in --stages')}" for stage in stages]
        closing = [f"  {'measurement':<24}then the checkpoint is written"] * (notes.keys() >= set(stages))
        return "\n".join(["Plan", *lines, *closing])

    def begin(self, name: str, first: int) -> None:
        """Note that a loop starts at step `first`. Those before it are over, now or in an earlier attempt."""
        names = list(self._loops)
        self._left |= dict.fromkeys(names[: names.index(name)], 0) | {name: self._loops[name].steps - first}
        self._last = self._clock()

    def step(self, name: str) -> str:
        """Count a step, and give the title of the loop's bar."""
        loop, now = self._loops[name], self._clock()
        self._left[name] -= 1
        self._spent, self._done, self._last = self._spent + now - self._last, self._done + loop.cost, now
        work = sum(steps * self._loops[other].cost for other, steps in self._left.items())
        left = tqdm.format_interval(round(work * self._spent / self._done))
        return f"{self._todo.index(loop.stage) + 1}/{len(self._todo)} {name} (about {left} left in all)"
