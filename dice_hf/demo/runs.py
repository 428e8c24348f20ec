"""Lets one run at a time use the model, and stops a run at any point."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import nn

POLL_SECONDS = 0.2
"""How often a run that waits for the model checks whether it was stopped."""


class Stopped(BaseException):
    """The run was stopped before it had anything to show.

    Like `KeyboardInterrupt`, it is not an `Exception`, so that no code on its way takes it for a failure of
    the model. The check that a decoder supports a scope would remember such a failure.
    """


class Runs:
    """Tracks the runs of all browser tabs.

    A tab's requests may arrive in any order, so each carries its turn: the number that the tab gave to the
    user's action. A run's kind is "replies" or "explanation".
    """

    def __init__(self) -> None:
        self._stopped_before: dict[tuple[str, str], float] = {}
        # Sampling seeds torch's global generator, so runs must not overlap.
        self._model_in_use = threading.Lock()

    def stop(self, tab: str, kind: str, turn: float) -> None:
        """Stop the tab's runs of one kind that began before `turn`, even those that have yet to arrive."""
        self._stopped_before[tab, kind] = max(turn, self._stopped_before.get((tab, kind), 0))

    def start(self, tab: str, kind: str, turn: float) -> Callable[[], bool]:
        """Begin a run in place of any earlier one, and return a function that says if it was stopped."""
        self.stop(tab, kind, turn)
        return lambda: self._stopped_before[tab, kind] > turn

    def run(
        self, work: Callable[[], str], is_stopped: Callable[[], bool], report: Callable[[bool], Any]
    ) -> Generator[Any, None, str]:
        """Return the work's result once the model is free. Until then, yield `report(is_waiting)`."""
        while not is_stopped():
            # The lock is never held across a yield: a closed tab would leave the generator stuck there.
            yield report(self._model_in_use.locked())
            was_waiting = self._model_in_use.locked()
            if self._model_in_use.acquire(timeout=POLL_SECONDS):
                try:
                    if not (was_waiting or is_stopped()):
                        return work()
                finally:
                    self._model_in_use.release()
        raise Stopped


@contextmanager
def interruptible(model: nn.Module, is_stopped: Callable[[], bool]) -> Iterator[None]:
    """Raise `Stopped` in this thread at the model's next layer, since a long prompt takes minutes to read."""
    thread = threading.get_ident()

    def check(*_: Any) -> None:
        if threading.get_ident() == thread and is_stopped():
            raise Stopped

    with ExitStack() as hooks:
        for layers in model.modules():
            for layer in layers if isinstance(layers, nn.ModuleList) else ():
                hooks.enter_context(layer.register_forward_pre_hook(check))
        yield
