"""Counts the copies between host and device that would make a GPU wait. It works without a GPU."""

import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

import dice_hf

_PACKAGE = str(Path(dice_hf.__file__).parent)
_READS = {"cpu", "tolist", "item", "nonzero", "__bool__", "__int__", "__float__", "__index__"}


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, Tensor) else []


def _is_read(name: str, inputs: list[Tensor]) -> bool:
    # Indexing with a mask must read the mask to know the size of its result.
    has_mask = any(tensor.dtype in (torch.bool, torch.uint8) for tensor in inputs[1:])
    return name in _READS or (name == "__getitem__" and has_mask)


def _is_upload(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    names_device = any(isinstance(value, torch.device) for value in (*args, *kwargs.values()))
    return name == "new_tensor" or (name in ("to", "tensor", "as_tensor") and names_device)


class HostReads(TorchFunctionMode):
    """A context in which this package's copies are counted, by file and by torch function.

    `counts` holds the reads of a tensor's values, and `uploads` the copies to a device. A tensor that `cpu`
    returned is on the host, as is all that is computed from it, and reading those is not counted.
    """

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[tuple[str, str]] = Counter()
        self.uploads: Counter[tuple[str, str]] = Counter()

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, inputs, kwargs = function.__name__, _tensors(args), kwargs or {}
        # The first input says where the work is done: a GPU would refuse weights that are elsewhere.
        on_host = bool(inputs) and getattr(inputs[0], "_on_host", False)
        caller = sys._getframe(1).f_code.co_filename
        if caller.startswith(_PACKAGE):
            if _is_read(name, inputs) and not on_host:
                self.counts[Path(caller).name, name] += 1
            if _is_upload(name, args, kwargs):
                self.uploads[Path(caller).name, name] += 1
        result = function(*args, **kwargs)
        if name in ("cpu", "to"):
            result = result.view_as(result)  # On a CPU it is the same object, which must keep its own mark.
        if name == "cpu" or (on_host and name != "to"):
            for tensor in _tensors(result):
                tensor._on_host = True  # type: ignore[attr-defined]
        return result
