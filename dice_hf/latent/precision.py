"""Keeps small modules in fp32 inside a half-precision model."""

from collections.abc import Callable
from typing import Self

from torch import Tensor, nn


def keep_dtype(convert: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Return a function that makes `convert`'s change of device, but not its change of dtype."""

    def move(tensor: Tensor) -> Tensor:
        result = convert(tensor)
        return result if result.dtype == tensor.dtype else tensor.to(result.device)

    return move


class Float32Module(nn.Module):
    """Follows `.to(device)` but ignores `.half()` and `.to(dtype)`: fp16 underflows in the flow."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        return super()._apply(keep_dtype(fn), recurse)
