"""Loads the base models that a checkpoint or a detector names, and checks that they are the same ones."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
from huggingface_hub import constants, try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError
from torch import nn
from transformers import AutoModel, AutoTokenizer

from dice_hf.hub.cards import is_hub_id
from dice_hf.hub.fingerprint import differences
from dice_hf.hub.safety import refuse_pickles

T = TypeVar("T")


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


def cannot_load(name: str, error: BaseException, advice: str) -> OSError:
    """One line, for a model that transformers could not fetch or read."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, GatedRepoError):
        cause = cause.__cause__
    if cause:
        link = f"{constants.ENDPOINT}/{name}"
        return PermissionError(f"{name} is gated. Ask for access at {link}, then run `hf auth login`.")
    return OSError(f"{advice} The cause: {' '.join(str(error).split())}")


def _source(config: Any, part: str) -> tuple[str, str | None, str]:
    """A base model's name and revision, and both as a key of `base_commits`."""
    name, revision = getattr(config, f"base_{part}"), getattr(config, f"base_{part}_revision")
    return name, revision, f"{name}@{revision or 'main'}"


def record_commits(config: Any, parts: Sequence[str], cache_dir: Any = None) -> None:
    """Those that the base models were loaded at, where none is recorded yet. A folder has none."""
    commits = {}
    for name, revision, key in (_source(config, part) for part in parts):
        if key in config.base_commits:
            commits[key] = config.base_commits[key]
        elif is_hub_id(name) and isinstance(
            path := try_to_load_from_cache(name, "config.json", cache_dir, revision), str
        ):
            commits[key] = Path(path).parent.name
    config.base_commits = commits


def load_named(config: Any, part: str, load: Callable[[str, str | None], T]) -> T:
    """`load` a base model at its recorded commit. If that is gone, the fingerprint judges what is there."""
    name, revision, key = _source(config, part)
    if key in config.base_commits and not Path(name).is_dir():
        with suppress(OSError):
            return load(name, config.base_commits[key])
    try:
        return load(name, revision)
    except OSError as error:
        # The user named the checkpoint, and may not know of this model.
        advice = f"Cannot load this checkpoint's base {part}, {name!r}. If it is elsewhere, pass base_{part}="
        pickled = "; if its weights are pickled, trust_remote_code=True" * ("safetensors" in str(error))
        raise cannot_load(name, error, f"{advice}{pickled}.") from error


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
