"""A linear layer whose weights are laid out once for oneDNN, which on some CPUs is twice as fast."""

from functools import cached_property

import torch
from torch import Tensor, nn

_USABLE = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    and all(hasattr(torch.ops.mkldnn, name) for name in ("_reorder_linear_weight", "_linear_pointwise"))
)


class PackedLinear(nn.Linear):
    """For weights that no longer change. Torch's own product lays them out anew at each call."""

    @cached_property
    def _packed(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight, 64)

    def forward(self, input: Tensor) -> Tensor:
        plain = input.is_cpu and input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if torch.is_grad_enabled() or not (_USABLE and plain and torch.backends.mkldnn.enabled):
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise.default(input, self._packed, self.bias, "none", [], "")
