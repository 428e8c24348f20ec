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

    Attributes:
        encoder: The config of the base encoder, which is the pretrained model that reads the text.
        base_encoder, base_encoder_revision: The Hub id or folder of its weights, and their revision.
        base_commits: The commit that each `name@revision` stood for at saving. Loading asks for that commit.
        base_fingerprints: Samples of the base encoder's weights, which are checked at each load.
        latent_size, posterior_size: The widths of a word's latent and of the hidden layer before it.
        reader: The fields of an `AdapterLayout`. If it is empty, the frozen encoder reads the words.
        span_heads: Whether the detector has `SpanHeads`, which find where names begin and end, the verbs
            that agree with a pronoun, the labels of forms and the purpose of a request.
        name_threshold: The score that a name needs in order to be hidden, unless a call sets another.
        topic_head: Whether it has the head that tells a topic from a person whom the text is about.
        heads: One `DiceAttributeHeadConfig` for each attribute, as a dict.
        roles: The roles of the `Router`.
        flow: The fields of `FlowOptions`.
        training: How the detector was made, for its card.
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
    """Return the `FlowOptions` for a config's `flow`. Raise `ValueError` for a wrong name or type."""
    defaults = {option.name: option.default for option in fields(FlowOptions)}
    for name, value in flow.items():
        if name not in defaults:
            raise ValueError(f"Unknown flow option {name!r}: choose from {', '.join(defaults)}.")
        accepted = int | float if isinstance(defaults[name], float) else type(defaults[name])
        if not isinstance(value, accepted):
            raise ValueError(f"The flow option {name} must be like {defaults[name]!r}, not {value!r}.")
    return FlowOptions(**flow)
