"""Runs the detector off the event loop: short requests together, and long ones giving way to them."""

import asyncio
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import Dials
from dice_hf.serving.cache import CachedTagger, Memory
from dice_hf.text import hiding
from dice_hf.text.hidden import Hidden
from dice_hf.text.shapes import Piece

BATCH = {"cpu": 8_000, "other": 64_000}
"""Characters that are read together and without a pause, by device."""
PATIENCE = 0.001
"""Seconds for each of its characters during which a request gives way to new ones. So none waits for ever."""


class _Abandoned(Exception):
    """Nobody waits for a batch any more."""


@dataclass(eq=False)
class _Job:
    prompts: Sequence[list[Piece]]
    dials: Dials
    memory: Memory | None
    size: int
    due: float
    done: "asyncio.Future[list[Hidden]]"
    alone: bool = False


@dataclass(eq=False)
class _Batch:
    jobs: list[_Job]
    has_turn: threading.Event = field(default_factory=threading.Event)

    @property
    def abandoned(self) -> bool:
        return all(job.done.done() for job in self.jobs)

    def pause(self) -> None:
        self.has_turn.wait()
        if self.abandoned:
            raise _Abandoned


class Batcher:
    """One batch runs at a time: the one due first. Those that have given way wait in their threads."""

    def __init__(self, detector: DiceDetector, most: int) -> None:
        self._detector, self._threads = detector, ThreadPoolExecutor(most, "dice")
        self._room = BATCH.get(detector.device.type, BATCH["other"])
        self._queued: list[_Job] = []
        self._started: list[_Batch] = []

    async def hide(self, prompts: Sequence[list[Piece]], dials: Dials, memory: Memory | None) -> list[Hidden]:
        size = sum(memory.unread(row) if memory else sum(len(one.text) for one in row) for row in prompts)
        size += 20 * sum(map(len, prompts))
        done = asyncio.get_running_loop().create_future()
        self._queued.append(_Job(prompts, dials, memory, size, time.monotonic() + PATIENCE * size, done))
        self._schedule()
        try:
            return await done
        finally:
            self._schedule()  # Its caller may have hung up.

    def _schedule(self) -> None:
        self._queued = sorted((job for job in self._queued if not job.done.done()), key=lambda job: job.due)
        live = [batch for batch in self._started if not batch.abandoned]
        turn = min(live, key=lambda batch: (batch.jobs[0].size > self._room, batch.jobs[0].due), default=None)
        gives_way = turn and self._queued and self._room < turn.jobs[0].size
        if self._queued and (not turn or (gives_way and self._queued[0].due < turn.jobs[0].due)):
            turn = self._start()
        for batch in self._started:
            (batch.has_turn.set if batch is turn or batch.abandoned else batch.has_turn.clear)()

    def _start(self) -> _Batch:
        first, *others = self._queued
        batch, room, self._queued = _Batch([first]), self._room - first.size, []
        for job in others:
            fits = job.size <= room and job.dials == first.dials and not (job.alone or first.alone)
            (batch.jobs if fits else self._queued).append(job)
            room -= job.size * fits
        self._started.append(batch)
        reading = asyncio.wrap_future(self._threads.submit(self._read, batch))
        reading.add_done_callback(lambda _: self._finish(batch, reading))
        return batch

    def _read(self, batch: _Batch) -> list[Hidden]:
        rows = [row for job in batch.jobs for row in job.prompts]
        memories = [job.memory for job in batch.jobs for _ in job.prompts]
        dials = batch.jobs[0].dials
        runner = self._detector.runner(dials)
        runner.pause = batch.pause
        hidden = hiding.hide(rows, dials, CachedTagger(runner, memories))
        for row, memory in zip(rows, memories, strict=True):
            if memory:
                memory.mark_read(row)
        return hidden

    def _finish(self, batch: _Batch, reading: "asyncio.Future[list[Hidden]]") -> None:
        self._started.remove(batch)
        error = reading.exception()
        hidden = iter(() if error else reading.result())
        for job in batch.jobs:
            own = [] if error else [next(hidden) for _ in job.prompts]
            if job.done.done():
                continue
            if not error:
                job.done.set_result(own)
            elif len(batch.jobs) == 1:
                job.done.set_exception(error)
            else:  # One caller's text must not fail another's.
                job.alone = True
                self._queued.append(job)
        self._schedule()

    def close(self) -> None:
        self._threads.shutdown(wait=False)
