from dataclasses import field, fields
from typing import Any

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from dice_hf import storage
from dice_hf.latent.flow import FlowOptions


class DiceDetectorConfig(PreTrainedConfig):
    """
    encoder: the base encoder's config.
    base_encoder, base_encoder_revision: where its weights come from: a Hub id or a folder, and a revision.
    base_commits: the commit that `name@revision` stood for when it was saved. Loading asks for that one.
    base_fingerprints: samples of its weights, taken at the first save and checked at each load.
    latent_sizes, posterior_sizes: for words and for sentences, the widths of the latent and the hidden layer.
    reader: whether words are read by fine-tuned layers, or by the frozen encoder alone.
    topic_head: whether it has learned to tell a topic from whom a text is about. Without it nothing is kept.
    heads: one `DiceAttributeHeadConfig` for each attribute, as a dict.
    roles: the router's layout; see `Router`.
    flow: the fields of `FlowOptions`.
    training: how it was made, for its card.
    """

    model_type = "dice_detector"
    sub_configs_defaults = {"encoder": SubConfigSpec(config_class=AutoConfig, model_type="bert")}

    format_version: int = storage.FORMAT_VERSION
    encoder: PreTrainedConfig | dict | None = None
    base_encoder: str = ""
    base_encoder_revision: str | None = None
    base_commits: dict[str, str] = field(default_factory=dict)
    base_fingerprints: dict[str, dict[str, str]] = field(default_factory=dict)
    latent_sizes: dict[str, int] = field(default_factory=lambda: {"words": 128, "sentence": 256})
    posterior_sizes: dict[str, int] = field(default_factory=lambda: {"words": 320, "sentence": 256})
    reader: bool = False
    topic_head: bool = False
    heads: list[dict[str, Any]] = field(default_factory=list)
    roles: list[dict[str, Any]] = field(default_factory=list)
    flow: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self, **kwargs: Any) -> None:
        storage.check_version(self.format_version)
        self.format_version = storage.FORMAT_VERSION
        super().__post_init__(**storage.own_fields(kwargs))


def flow_options(flow: dict[str, Any]) -> FlowOptions:
    """From a config's `flow`."""
    defaults = {option.name: option.default for option in fields(FlowOptions)}
    for name, value in flow.items():
        if name not in defaults:
            raise ValueError(f"Unknown flow option {name!r}: choose from {', '.join(defaults)}.")
        if not isinstance(value, int | float if isinstance(defaults[name], float) else type(defaults[name])):
            raise ValueError(f"The flow option {name} must be like {defaults[name]!r}, not {value!r}.")
    return FlowOptions(**flow)


SHARED = (
    "encoder",
    "base_encoder",
    "base_encoder_revision",
    "base_commits",
    "latent_sizes",
    "posterior_sizes",
    "reader",
    "topic_head",
    "heads",
    "roles",
    "flow",
)
"""The fields that a checkpoint's config holds for its detector, under the same names."""


def detector_config(checkpoint: dict[str, Any]) -> DiceDetectorConfig:
    """From the fields of a checkpoint's config."""
    recorded = checkpoint.get("base_fingerprints") or {}
    return DiceDetectorConfig(
        **{name: checkpoint[name] for name in SHARED if name in checkpoint},
        base_fingerprints={part: recorded[part] for part in ("encoder",) if part in recorded},
        training=checkpoint.get("detector_training") or {},
    )
