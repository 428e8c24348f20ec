"""Spreads the work of making copies over processes, and groups it into batches for the detector.

On a CPU, each worker process reads and hides its own documents. A process that has started CUDA must not
fork, so with a GPU, freshly spawned workers only read the files, and this process hides them in batches.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch.utils.data import DataLoader

from dice_hf.documents.copies import BlindedCopy, Copier, Original, read_original

CPU_BATCH_CHARACTERS = 4_000
GPU_BATCH_CHARACTERS = 400_000
"""A batch ends once it has this much text. That bounds its memory, and what an interruption loses."""
MAX_BATCH_ITEMS = 512
DOCUMENTS_PER_READER = 200
"""A spawned process takes seconds to start, so by default there is one for every so many documents."""


@dataclass(frozen=True)
class _FunctionAsDataset:
    function: Callable[[Any], Any]

    def __getitem__(self, item: Any) -> Any:
        return self.function(item)


def _parallel_map(function: Callable[[Any], Any], items: Iterable[Any], workers: int, **options: Any) -> Any:
    """Apply a function to the items in worker processes, and yield the results in any order.

    Unlike a process pool, a `DataLoader` takes only a few items ahead, and its workers end with this process.
    """
    if workers == 1:
        return map(function, items)
    dataset: Any = _FunctionAsDataset(function)
    return DataLoader(dataset, sampler=items, batch_size=None, num_workers=workers, in_order=False, **options)


def _batches(originals: Iterable[Original], max_characters: int) -> Iterator[list[Original]]:
    batch: list[Original] = []
    characters = 0
    for original in originals:
        batch.append(original)
        characters += len(original.text) + sum(map(len, [*(original.cells or ()), *original.headers]))
        is_unread = original.is_document and not (original.text or original.refusal)  # Its size is unknown.
        if is_unread or characters >= max_characters or len(batch) == MAX_BATCH_ITEMS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch


def _can_fork(copier: Copier) -> bool:
    return copier.detector.device.type == "cpu" and not torch.cuda.is_initialized()


def default_workers(copier: Copier, documents: int, has_tables: bool) -> int:
    """Return the number of processes to use if the user gave none."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not _can_fork(copier):
        return max(1, min(cores, documents // DOCUMENTS_PER_READER))
    return cores if has_tables else min(cores, documents)


def make_copies(copier: Copier, originals: Iterable[Original], workers: int) -> Iterator[BlindedCopy]:
    """Yield a copy for each original, in any order. The originals are taken only as they are needed."""
    if _can_fork(copier):
        results = _parallel_map(copier.read_and_hide, _batches(originals, CPU_BATCH_CHARACTERS), workers)
    else:
        read = _parallel_map(read_original, originals, workers, multiprocessing_context="spawn")
        results = map(copier.hide, _batches(read, GPU_BATCH_CHARACTERS))
    yield from chain.from_iterable(results)
