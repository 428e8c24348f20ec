"""Linear layers' products, with their weights laid out once for oneDNN where that is faster."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

_USABLE = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    and all(hasattr(torch.ops.mkldnn, name) for name in ("_reorder_linear_weight", "_linear_pointwise"))
)


class _Packed:
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        """`tensors` are each layer's weight and bias, in turn."""
        self.weight = torch.ops.mkldnn._reorder_linear_weight(torch.cat(list(tensors[::2])), 64)
        self.bias = torch.cat(list(tensors[1::2]))
        # A change through `.data` leaves a tensor's version as it was, so its first values are watched too.
        self._starts = [tensor.detach().flatten()[:16].numpy() for tensor in tensors]
        self._made_from = self._marks(tensors), self._values()

    def _marks(self, tensors: Sequence[Tensor]) -> list[tuple[int, int]]:
        return [(tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version) for tensor in tensors]

    def _values(self) -> list[bytes]:
        return [start.tobytes() for start in self._starts]

    def holds(self, tensors: Sequence[Tensor]) -> bool:
        return self._marks(tensors) == self._made_from[0] and self._values() == self._made_from[1]


# Not in the layer itself, since such a tensor can be neither copied nor pickled.
_packed: WeakKeyDictionary[nn.Linear, _Packed] = WeakKeyDictionary()


def product(inputs: Tensor, *layers: nn.Linear) -> Tensor:
    """The layers' outputs side by side. Torch's own product lays the weights out anew at each call."""
    tensors = [tensor for layer in layers for tensor in (layer.weight, layer.bias)]
    plain = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if torch.is_grad_enabled() or not (_USABLE and plain and torch.backends.mkldnn.enabled):
        _packed.pop(layers[0], None)
        return torch.cat([layer(inputs) for layer in layers], -1) if layers[1:] else layers[0](inputs)
    if (known := _packed.get(layers[0])) is None or not known.holds(tensors):
        known = _packed[layers[0]] = _Packed(tensors)
    return torch.ops.mkldnn._linear_pointwise.default(inputs, known.weight, known.bias, "none", [], "")
