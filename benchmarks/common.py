"""What the scripts share: a model named on the command line, and a clock that also watches memory."""

import argparse
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import psutil
import torch

from dice_hf.loading import load_dice


def watched(work: Callable[[], Any], device: torch.device) -> tuple[float, float]:
    """Seconds taken, and peak megabytes: allocated on a GPU, or else resident, read every 5 ms."""
    process, done = psutil.Process(), threading.Event()
    peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.005):
            peak = max(peak, process.memory_info().rss)

    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    try:
        work()
    finally:
        seconds = time.perf_counter() - start
        done.set()
        watcher.join()
    return seconds, (torch.cuda.max_memory_allocated(device) if device.type == "cuda" else peak) / 1e6


def named_model(script: str, description: str | None, argv: Sequence[str] | None) -> Any:
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{script}", description=description)
    parser.add_argument("model", help="a DICE checkpoint: a bundled name, a folder or a Hub id")
    try:
        return load_dice(parser.parse_args(argv).model)
    except (ValueError, OSError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
