"""A linear layer's product, with its weights laid out once for oneDNN where that is faster."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

_USABLE = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    and all(hasattr(torch.ops.mkldnn, name) for name in ("_reorder_linear_weight", "_linear_pointwise"))
)


class _Packed:
    def __init__(self, weight: Tensor) -> None:
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight, 64)
        self._first_row = weight.detach()[0].numpy()
        self._made_from = self._state(weight)

    def _state(self, weight: Tensor) -> tuple[int, int, bytes]:
        # A change through `.data` leaves the version as it was, so the first row is watched too.
        version = 0 if weight.is_inference() else weight._version
        return weight.data_ptr(), version, self._first_row.tobytes()

    def holds(self, weight: Tensor) -> bool:
        return weight.data_ptr() == self._made_from[0] and self._state(weight) == self._made_from


# Not in the layer itself, since such a tensor can be neither copied nor pickled.
_packed: WeakKeyDictionary[nn.Linear, _Packed] = WeakKeyDictionary()


def product(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """`layer(inputs)`, up to rounding. Torch's own lays the weights out anew at each call."""
    weight = layer.weight
    plain = weight.is_cpu and weight.dtype == inputs.dtype == torch.float32 and torch.backends.mkldnn.enabled
    learning = weight.requires_grad or inputs.requires_grad
    if not (_USABLE and plain) or learning or torch.is_autocast_enabled("cpu"):
        _packed.pop(layer, None)
        return layer(inputs)
    if (known := _packed.get(layer)) is None or not known.holds(weight):
        known = _packed[layer] = _Packed(weight)
    return torch.ops.mkldnn._linear_pointwise.default(inputs, known.weight, layer.bias, "none", [], "")
