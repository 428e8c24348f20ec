"""Counts what would make a GPU wait, on any device."""

import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

import dice_hf

_PACKAGE = str(Path(dice_hf.__file__).parent)
_READS = {"cpu", "tolist", "item", "nonzero", "__bool__", "__int__", "__float__", "__index__"}


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in _tensors(item)]
    return [value] if isinstance(value, Tensor) else []


class HostReads(TorchFunctionMode):
    """This package's reads of a tensor's values, by file and function. What `cpu` gave is read for free."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[tuple[str, str]] = Counter()

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, inputs = function.__name__, _tensors(args)
        is_free = bool(inputs) and all(getattr(tensor, "_on_host", False) for tensor in inputs)
        caller = sys._getframe(1).f_code.co_filename
        masked = name == "__getitem__" and any(
            not t.dtype.is_floating_point and t.itemsize == 1 for t in inputs[1:]
        )
        if (name in _READS or masked) and not is_free and caller.startswith(_PACKAGE):
            self.counts[Path(caller).name, name] += 1
        result = function(*args, **kwargs or {})
        if name in ("cpu", "to"):
            result = result.view_as(result)  # On a CPU it is the same object, which must keep its own mark.
        if name == "cpu" or (is_free and name != "to"):
            for tensor in _tensors(result):
                tensor._on_host = True  # type: ignore[attr-defined]
        return result
