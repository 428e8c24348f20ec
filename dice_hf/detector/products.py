"""A linear layer's product, with its weights laid out once for oneDNN where that is faster."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

_USABLE = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    and all(hasattr(torch.ops.mkldnn, name) for name in ("_reorder_linear_weight", "_linear_pointwise"))
)
# Not in the layer itself, since such a tensor can be neither copied nor pickled.
_packed: WeakKeyDictionary[nn.Linear, tuple[tuple[int, int], Tensor]] = WeakKeyDictionary()


def product(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """`layer(inputs)`, up to rounding. Torch's own lays the weights out anew at each call."""
    weight = layer.weight
    plain = weight.is_cpu and weight.dtype == inputs.dtype == torch.float32 and torch.backends.mkldnn.enabled
    learning = weight.requires_grad or inputs.requires_grad
    if not (_USABLE and plain) or learning or torch.is_autocast_enabled("cpu"):
        _packed.pop(layer, None)
        return layer(inputs)
    state = weight.data_ptr(), 0 if weight.is_inference() else weight._version
    if (known := _packed.get(layer)) is None or known[0] != state:
        known = _packed[layer] = state, torch.ops.mkldnn._reorder_linear_weight(weight, 64)
    return torch.ops.mkldnn._linear_pointwise.default(inputs, known[1], layer.bias, "none", [], "")
