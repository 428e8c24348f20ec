"""`DiceDetectorConfig`: the contents of a detector's config.json."""

from dataclasses import field, fields
from typing import Any

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from dice_hf.hub import migration
from dice_hf.hub.configuration import StoredConfig
from dice_hf.latent.flow import FlowOptions


class DiceDetectorConfig(StoredConfig):
    """The config of a `DiceDetector`.

    encoder: the base encoder's config.
    base_encoder, base_encoder_revision: where its weights come from: a Hub id or a folder, and a revision.
    base_commits: the commit that `name@revision` stood for when it was saved. Loading asks for that one.
    base_fingerprints: samples of its weights, taken at the first save and checked at each load.
    latent_size, posterior_size: the widths of a word's latent and of the hidden layer before it.
    reader: the fields of the adapter's `Layout`. Without them words are read by the frozen encoder alone.
    span_heads: whether it has learned names' bounds and kinds, agreement, forms' labels and purposes.
    name_threshold: the score that a name needs, unless a call sets another.
    topic_head: whether it has learned to tell a topic from whom a text is about. Without it nothing is kept.
    heads: one `DiceAttributeHeadConfig` for each attribute, as a dict.
    roles: the router's layout; see `Router`.
    flow: the fields of `FlowOptions`.
    training: how it was made, for its card.
    """

    model_type = migration.DETECTOR
    sub_configs_defaults = {"encoder": SubConfigSpec(config_class=AutoConfig, model_type="bert")}

    encoder: PreTrainedConfig | dict | None = None
    base_encoder: str = ""
    base_encoder_revision: str | None = None
    base_commits: dict[str, str] = field(default_factory=dict)
    base_fingerprints: dict[str, dict[str, str]] = field(default_factory=dict)
    latent_size: int = 128
    posterior_size: int = 320
    reader: dict[str, int] = field(default_factory=dict)
    span_heads: bool = False
    name_threshold: float = 0.0
    topic_head: bool = False
    heads: list[dict[str, Any]] = field(default_factory=list)
    roles: list[dict[str, Any]] = field(default_factory=list)
    flow: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)


def flow_options(flow: dict[str, Any]) -> FlowOptions:
    """The options that a config's `flow` gives, checked."""
    defaults = {option.name: option.default for option in fields(FlowOptions)}
    for name, value in flow.items():
        if name not in defaults:
            raise ValueError(f"Unknown flow option {name!r}: choose from {', '.join(defaults)}.")
        if not isinstance(value, int | float if isinstance(defaults[name], float) else type(defaults[name])):
            raise ValueError(f"The flow option {name} must be like {defaults[name]!r}, not {value!r}.")
    return FlowOptions(**flow)
