"""Runs the detector off the event loop, on all the requests that are waiting at once."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import Dials
from dice_hf.text.hidden import Hidden
from dice_hf.text.messages import Piece

BATCH = 16_000
"""Characters that are read together. A longer request takes the slow lane, so that no short one waits."""


@dataclass(eq=False)
class _Job:
    prompts: Sequence[Sequence[Piece]]
    dials: Dials
    size: int
    done: "asyncio.Future[list[Hidden]]"


class _Lane:
    def __init__(self, detector: DiceDetector) -> None:
        self._detector, self._thread = detector, ThreadPoolExecutor(1, "dice")
        self._jobs: list[_Job] = []
        self._worker: asyncio.Task[None] | None = None

    async def hide(self, job: _Job) -> list[Hidden]:
        self._jobs.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            return await job.done
        finally:
            if job in self._jobs:  # Its caller has hung up.
                self._jobs.remove(job)

    async def _work(self) -> None:
        while self._jobs:
            batch = [self._jobs[0]]
            room = BATCH - batch[0].size
            for job in self._jobs[1:]:
                if job.size <= room and job.dials == batch[0].dials:
                    batch.append(job)
                    room -= job.size
            self._jobs = [job for job in self._jobs if job not in batch]
            await self._run(batch)

    async def _run(self, batch: Sequence[_Job]) -> None:
        try:
            hidden = iter(await asyncio.wrap_future(self._thread.submit(self._read, batch)))
        except Exception as error:
            # One caller's text must not fail another's.
            for job in batch:
                if len(batch) > 1:
                    await self._run([job])
                elif not job.done.done():
                    job.done.set_exception(error)
            return
        for job in batch:
            own = [next(hidden) for _ in job.prompts]
            if not job.done.done():
                job.done.set_result(own)

    def _read(self, batch: Sequence[_Job]) -> list[Hidden]:
        return self._detector.hide_each([row for job in batch for row in job.prompts], batch[0].dials)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


class Batcher:
    def __init__(self, detector: DiceDetector) -> None:
        self._lanes = _Lane(detector), _Lane(detector)
        self.waiting = 0

    async def hide(self, prompts: Sequence[Sequence[Piece]], dials: Dials) -> list[Hidden]:
        size = sum(len(text.text) + 20 for row in prompts for text in row)
        job = _Job(prompts, dials, size, asyncio.get_running_loop().create_future())
        self.waiting += 1
        try:
            return await self._lanes[size > BATCH].hide(job)
        finally:
            self.waiting -= 1

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()
