"""Runs the detector in threads, off the event loop.

Short requests that wait together are read in one batch. A long request pauses for shorter ones, so that one
large document does not hold up everyone else.
"""

import asyncio
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import Dials
from dice_hf.serving.cache import CachedTagger, CallerCache
from dice_hf.text import hiding
from dice_hf.text.hidden import Hidden
from dice_hf.text.shapes import Piece

BATCH_CHARACTERS = {"cpu": 8_000, "other": 64_000}
"""The most characters in a batch, by device. A request that is larger than this may be paused."""
SECONDS_PER_CHARACTER = 0.001
"""A request is due this long after it arrives. Earlier due times go first, so none waits for ever."""


class _Abandoned(Exception):
    """Stops a batch whose callers have all hung up."""


@dataclass(eq=False)
class _Job:
    """The prompts of one request, waiting to be hidden."""

    prompts: Sequence[list[Piece]]
    dials: Dials
    memory: CallerCache | None
    size: int
    due: float
    done: "asyncio.Future[list[Hidden]]"
    alone: bool = False
    """Whether it was in a batch that failed, and is to be tried again by itself."""


@dataclass(eq=False)
class _Batch:
    jobs: list[_Job]
    has_turn: threading.Event = field(default_factory=threading.Event)

    @property
    def abandoned(self) -> bool:
        return all(job.done.done() for job in self.jobs)

    def pause(self) -> None:
        """Wait while another batch runs. The detector calls this between stretches of its work."""
        self.has_turn.wait()
        if self.abandoned:
            raise _Abandoned


class Batcher:
    """Schedules the batches. One runs at a time, and those that were paused wait in their threads."""

    def __init__(self, detector: DiceDetector, max_threads: int) -> None:
        self._detector, self._threads = detector, ThreadPoolExecutor(max_threads, "dice")
        self._batch_characters = BATCH_CHARACTERS.get(detector.device.type, BATCH_CHARACTERS["other"])
        self._queued: list[_Job] = []
        self._started: list[_Batch] = []

    async def hide(
        self, prompts: Sequence[list[Piece]], dials: Dials, memory: CallerCache | None
    ) -> list[Hidden]:
        """Hide the prompts of one request. `memory` is the caller's part of the cache."""
        size = sum(memory.unread(row) if memory else sum(len(one.text) for one in row) for row in prompts)
        size += 20 * sum(map(len, prompts))  # Even a cached or tiny piece costs some time.
        done = asyncio.get_running_loop().create_future()
        self._queued.append(
            _Job(prompts, dials, memory, size, time.monotonic() + SECONDS_PER_CHARACTER * size, done)
        )
        self._schedule()
        try:
            return await done
        finally:
            self._schedule()  # Its caller may have hung up.

    def _schedule(self) -> None:
        """Decide which batch runs now, start it if it is new, and pause the others."""
        self._queued = sorted((job for job in self._queued if not job.done.done()), key=lambda job: job.due)
        live = [batch for batch in self._started if not batch.abandoned]
        current = min(live, key=lambda batch: (self._is_long(batch), batch.jobs[0].due), default=None)
        if self._queued:
            can_pause = current and self._is_long(current) and self._queued[0].due < current.jobs[0].due
            if not current or can_pause:
                current = self._start()
        for batch in self._started:
            if batch is current or batch.abandoned:  # An abandoned batch must wake up in order to stop.
                batch.has_turn.set()
            else:
                batch.has_turn.clear()

    def _is_long(self, batch: _Batch) -> bool:
        return batch.jobs[0].size > self._batch_characters

    def _start(self) -> _Batch:
        """Start the job that is due first, with any others that have the same dials and fit beside it."""
        first, *others = self._queued
        batch, room, self._queued = _Batch([first]), self._batch_characters - first.size, []
        for job in others:
            if job.size <= room and job.dials == first.dials and not (job.alone or first.alone):
                batch.jobs.append(job)
                room -= job.size
            else:
                self._queued.append(job)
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
