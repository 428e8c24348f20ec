"""Loads the base models that a checkpoint or a detector names, and checks that they are the same ones."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from transformers import AutoModel, AutoTokenizer

from dice_hf.hub.fingerprint import differences
from dice_hf.hub.safety import refuse_pickles


def load_base(auto_class: Any, name: str, hub: dict[str, Any], **options: Any) -> Any:
    if not hub["trust_remote_code"]:
        if options.get("use_safetensors") is False:
            raise ValueError("use_safetensors=False would unpickle weights: it needs trust_remote_code=True.")
        refuse_pickles(name, **hub)
        options["use_safetensors"] = True
    # By default transformers fetches kernels' code for a GPU, and fails where it cannot.
    options.setdefault("use_kernels", options.get("kernel_config") is not None)
    return auto_class.from_pretrained(name, **options, **hub)


def load_encoder(name: str, **hub: Any) -> dict[str, Any]:
    """The `encoder` and `encoder_tokenizer` arguments of a detector. Its decisions are made in fp32."""
    hub.setdefault("trust_remote_code", False)
    encoder = load_base(AutoModel, name, hub, dtype=torch.float32)
    return {"encoder": encoder, "encoder_tokenizer": AutoTokenizer.from_pretrained(name, **hub)}


@contextmanager
def explained(part: str, name: str) -> Iterator[None]:
    """The user named the checkpoint, and may not know of this model."""
    try:
        yield
    except OSError as error:
        raise OSError(
            f"Cannot load this checkpoint's base {part}, {name!r}. If it is elsewhere, pass base_{part}=; "
            f"if its weights are pickled, trust_remote_code=True. The cause: {error}"
        ) from error


def check_base(
    part: str, name: str, model: nn.Module, recorded: Mapping[str, Mapping[str, str]] | None
) -> None:
    if changed := differences(model, (recorded or {}).get(part, {})):
        raise ValueError(
            f"The weights of {name!r} are not those of the {part} that this "
            f"checkpoint was trained on (first difference: {changed[0]}). Point base_{part}= or "
            f"base_{part}_revision= at the original, attach or train again for these weights, or pass "
            "check_base_weights=False to from_pretrained to use them all the same."
        )
