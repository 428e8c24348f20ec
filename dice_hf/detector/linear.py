"""The linear layer with which the reader runs on a CPU, where matrix products are most of its cost."""

from contextvars import ContextVar
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

_HAS_FBGEMM = (
    torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    and "fbgemm" in torch.backends.quantized.supported_engines
    and all(hasattr(torch.ops.quantized, name) for name in ("linear_prepack_fp16", "linear_dynamic_fp16"))
)
PACKED_FROM = 256 * 256
"""The number of weights from which packing them pays. Smaller matrices stay in the CPU's cache anyway."""


class NeededPositions(NamedTuple):
    """The positions of a batch whose states are used, as indices into its flattened first two dimensions."""

    shape: torch.Size
    """The batch's first two dimensions."""
    context: Tensor
    """All positions but the padding."""
    output: Tensor
    """The positions at which the encoder's output is read."""


needed_positions: ContextVar[NeededPositions | None] = ContextVar("needed_positions", default=None)
"""Set for the length of one forward pass. It is a context variable because threads share the encoder."""


class InferenceLinear(nn.Linear):
    """A linear layer whose weights no longer change. It saves time on a CPU in two ways.

    It computes only the positions in `needed_positions`, and leaves zeros at the others. And on x86 it packs
    its weights once for FBGEMM, rounded to fp16, which halves the memory that each product reads. Inputs and
    sums stay in fp32, so a position's result does not depend on the rest of the batch.
    """

    feeds_no_attention = False
    """True where no other position reads the layer's result, so that only the output positions are needed."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu or torch.is_grad_enabled():
            return super().forward(input)
        needed = needed_positions.get()
        if needed is None or input.shape[:-1] != needed.shape:
            return self._multiply(input)
        positions = needed.output if self.feeds_no_attention else needed.context
        # Gathering and scattering cost about as much as multiplying a few percent more positions.
        if len(positions) > 0.95 * needed.shape.numel():
            return self._multiply(input)
        products = self._multiply(input.flatten(0, 1).index_select(0, positions))
        output = products.new_zeros(needed.shape.numel(), self.out_features)
        return output.index_copy_(0, positions, products).unflatten(0, needed.shape)

    def _multiply(self, input: Tensor) -> Tensor:
        is_fp32 = input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if _HAS_FBGEMM and is_fp32 and self.weight.numel() >= PACKED_FROM:
            return torch.ops.quantized.linear_dynamic_fp16(input, self._packed_weights)
        return super().forward(input)

    @cached_property
    def _packed_weights(self) -> torch.ScriptObject:
        return torch.ops.quantized.linear_prepack_fp16(self.weight, self.bias)
