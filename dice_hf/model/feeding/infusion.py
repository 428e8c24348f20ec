"""How a sentence's latent reaches the decoder, which the paper calls infusion.

The latent is projected to one or two extra keys and values in every layer, which are called slots. A LoRA on
the attention layers teaches the decoder to use them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from dice_hf.latent.precision import Float32Module, keep_dtype
from dice_hf.model.configuration import DiceConfig

# peft switches an adapter for the whole model. Here it must differ between rows, and between threads.
_GATE: ContextVar[Tensor | None] = ContextVar("lora_gate", default=None)
SECOND_ADAPTER = (
    "This checkpoint's decoder has a LoRA of its own, for sentence scope, and takes no other adapter. "
    "Put yours on the base model, and pass that to DiceVAEForCausalLM.from_base."
)


@contextmanager
def lora_rows(gate: Tensor | None) -> Iterator[None]:
    """Scale each row's LoRA update by `gate` within this context. The LoRA is off everywhere else."""
    token = _GATE.set(gate)
    try:
        yield
    finally:
        _GATE.reset(token)


class GatedLora(lora.Linear):
    """A LoRA layer that is off, except for the rows that `lora_rows` turns on."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = self.base_layer(x, *args, **kwargs)
        if (gate := _GATE.get()) is None:
            return result
        down, up = self.lora_A["default"], self.lora_B["default"]
        low = down(self.lora_dropout["default"](x).to(down.weight))
        update = up(low * (self.scaling["default"] * gate.to(low)[:, None, None]))
        return result + update.to(result)

    def update_layer(self, *args: Any, **kwargs: Any) -> None:
        if self.lora_A:
            raise ValueError(SECOND_ADAPTER)
        super().update_layer(*args, **kwargs)

    def _apply(self, fn: Any, recurse: bool = True) -> "GatedLora":
        """Follow `.to()` and `.half()`, but keep the adapter in fp32."""
        self.base_layer._apply(fn)
        for adapter in (self.lora_A["default"], self.lora_B["default"]):
            adapter._apply(keep_dtype(fn))
        return self


def add_lora(decoder: Any, rank: int, alpha: int, dropout: float) -> None:
    """Add a `GatedLora` to every projection of the attention blocks."""
    blocks = [name for name, block in decoder.named_modules() if type(block).__name__.endswith("Attention")]
    targets = {
        name: layer
        for name, layer in decoder.named_modules()
        if isinstance(layer, nn.Linear | Conv1D) and name.rpartition(".")[0] in blocks
    }
    if not targets:
        raise ValueError("it has no attention layers to infuse")
    config = LoraConfig(
        r=rank,
        lora_alpha=alpha,
        lora_dropout=dropout,
        target_modules=list(targets),
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in targets.values()),
    )
    config._register_custom_module({nn.Linear: GatedLora, Conv1D: GatedLora})
    inject_adapter_in_model(config, decoder)
    # transformers must go on treating the decoder as a plain model, since DICE saves this adapter itself.
    del decoder.peft_config
    for layer in decoder.modules():
        if isinstance(layer, GatedLora):
            nn.ModuleList([layer.lora_A, layer.lora_B]).float()


class Slots(Float32Module):
    """Projects a sentence's latent to key/value slots for each layer of the decoder.

    The paper has two kinds. "atm" gives a slot whose key is its value, and "psa" one with a separate key and
    value. The layers share the projections, and each has only its own scale and offset. A projection for each
    layer would take 19 MB on GPT-2.
    """

    def __init__(self, decoder_config: Any, latent: int, infusion: str) -> None:
        super().__init__()
        self.latent = latent
        heads = decoder_config.num_attention_heads
        self.heads = getattr(decoder_config, "num_key_value_heads", None) or heads
        self.head_size = getattr(decoder_config, "head_dim", None) or decoder_config.hidden_size // heads
        # Which projection gives each slot's key, and which gives its value.
        self.keys, self.values = {"atm": ([0], [0]), "psa": ([0], [1]), "both": ([0, 1], [0, 2])}[infusion]
        shape = (decoder_config.num_hidden_layers, self.values[-1] + 1, self.heads * self.head_size)
        self.project = nn.Linear(latent, shape[1] * shape[2], bias=False)
        self.scale = nn.Parameter(torch.ones(shape))
        self.offset = nn.Parameter(torch.zeros(shape))

    @property
    def count(self) -> int:
        return len(self.keys)

    def forward(self, z: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return each layer's keys and values, as `[batch, key/value heads, slots, head size]`."""
        shared = self.project(z).view(len(z), *self.scale.shape[1:])
        vectors = shared * self.scale[:, None] + self.offset[:, None]
        vectors = vectors.unflatten(-1, (self.heads, self.head_size)).transpose(2, 3)
        return list(zip(vectors[:, :, :, self.keys], vectors[:, :, :, self.values], strict=True))


def infuse(decoder: Any, config: DiceConfig) -> Slots:
    """Add sentence scope's LoRA to a decoder, and return untrained slots that fit it."""
    try:
        shape = decoder.config.get_text_config(decoder=True)
        add_lora(decoder, config.lora_rank, config.lora_alpha, config.lora_dropout)
        return Slots(shape, config.sentence_latent_size, config.infusion)
    except (AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(
            f"{type(decoder).__name__} cannot run scope='sentence' ({error}). "
            "Train with --words-only, or attach to it and use scope='text'."
        ) from error
