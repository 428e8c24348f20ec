"""Decides how many rows go through the encoder in one forward pass."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

CPU_PIECES = 1536
"""Word pieces in a pass on a CPU. More are no faster, and the server can pause only between passes."""
SAFE_PIECES = 8192
"""Word pieces that a GPU is given without asking for its free memory, which takes time or is not possible."""
MOST_PIECES = 2**17
"""Word pieces in a pass on the largest GPUs. More would only make the lists on the host longer."""

Item = TypeVar("Item")
Result = TypeVar("Result")


def free_memory(device: torch.device) -> int:
    """Return the bytes that tensors can still take on a CUDA device, with those that PyTorch has cached."""
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def pieces_per_pass(device: torch.device, width: int, waiting: int = MOST_PIECES) -> int:
    """Return how many word pieces, padding included, to give an encoder of this width in one pass.

    `waiting` is the number of pieces that are to be read. On CUDA, a pass takes up to half of the free
    memory, since the device may also hold a decoder whose cache is growing.
    """
    if device.type == "cpu":
        return CPU_PIECES
    if device.type != "cuda" or waiting <= SAFE_PIECES:
        return SAFE_PIECES
    # An upper estimate of the fp32 values that one piece has alive at once, in a layer or in the pooling.
    bytes_per_piece = 4 * 32 * width
    return max(1, min(MOST_PIECES, free_memory(device) // 2 // bytes_per_piece))


def _fitting(sizes: Sequence[int], start: int, budget: int) -> int:
    """Return the end of the longest run from `start` that fits the budget once padded. It is never empty."""
    end, longest = start + 1, sizes[start]
    while end < len(sizes):
        longest = max(longest, sizes[end])
        if (end + 1 - start) * longest > budget:
            break
        end += 1
    return end


def run_in_passes(
    run: Callable[[Sequence[Item]], Result], items: Sequence[Item], sizes: Sequence[int], budget: int
) -> Iterator[tuple[Sequence[Item], Result]]:
    """Call `run` on consecutive batches of at most `budget` pieces, and yield each batch with its result.

    If the device runs out of memory, that batch is tried again at half the size, which later ones keep.
    """
    start = 0
    while start < len(items):
        end = _fitting(sizes, start, budget)
        try:
            result = run(items[start:end])
        except torch.OutOfMemoryError:
            if end - start == 1:
                raise
            budget = (end - start) * max(sizes[start:end]) // 2
            continue
        yield items[start:end], result
        start = end
