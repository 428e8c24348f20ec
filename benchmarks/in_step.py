"""Times several generations fairly on a machine whose speed changes from second to second."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from torch import nn


def in_step(works: Sequence[Callable[[], Any]], decoder: nn.Module) -> list[float]:
    """Run the functions in threads, and return the CPU seconds of each.

    Only one runs at a time, and it gives the next a turn before each pass of the decoder.
    """
    order, turn, own = deque(range(len(works))), threading.Condition(), threading.local()

    def wait() -> None:
        turn.wait_for(lambda: order[0] == own.number)

    def pass_the_turn(*_: Any) -> None:
        order.rotate(-1)
        turn.notify_all()
        wait()

    def timed(number: int) -> float:
        own.number = number
        with turn:
            wait()
            start = time.thread_time()
            try:
                works[number]()
                return time.thread_time() - start
            finally:
                order.popleft()
                turn.notify_all()

    with decoder.register_forward_pre_hook(pass_the_turn), ThreadPoolExecutor(len(works)) as pool:
        return list(pool.map(timed, range(len(works))))
