import copy
from dataclasses import field
from typing import Any

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from dice_hf import storage
from dice_hf.detector import sharing
from dice_hf.detector.configuration import SHARED, DiceDetectorConfig
from dice_hf.model.lengths import longest_text

INFUSIONS = ("atm", "psa", "both")
SCOPES = ("words", "sentence")
"""Those that have a latent of their own. Text scope uses the words'."""
ALL_SCOPES = ("text", *SCOPES)


class DiceConfig(PreTrainedConfig):
    """
    encoder, decoder: the base models' configs.
    base_encoder, base_decoder: where their weights come from, a Hub id or a folder.
    base_encoder_revision, base_decoder_revision: their branch, tag or commit on the Hub, if not `main`.
    base_commits: the commit that each `name@revision` stood for when it was saved. Loading asks for that one.
    base_fingerprints: samples of their weights, taken at the first save and checked at each load.
    latent_sizes, posterior_sizes: for each scope, the widths of its latent and its hidden layer.
    scopes, scope: those that this model can run, and the default.
    stand_ins: whether word scope keeps people apart by default. Format 1 had no stand-ins.
    infusion: how a sentence latent becomes key/value slots: `atm`, `psa` or `both`.
    lora_*: the adapter that teaches the decoder to read the slots. It is off wherever there are none.
    reader: whether words are read by fine-tuned layers, or by the frozen encoder alone.
    heads: one `DiceAttributeHeadConfig` for each attribute, as a dict.
    roles: the layout of the router and the codebook; see `Router`.
    flow: the fields of `FlowOptions`.
    rewrite_reads_source: whether the decoder sees the sentence that it rewrites, or its latent alone.
    training, detector_training: how the checkpoint and its detector were made, for their cards.
    """

    model_type = "dice"
    sub_configs_defaults = {
        "encoder": SubConfigSpec(config_class=AutoConfig, model_type="bert"),
        "decoder": SubConfigSpec(config_class=AutoConfig, model_type="gpt2"),
    }

    format_version: int = storage.FORMAT_VERSION
    encoder: PreTrainedConfig | dict | None = None
    decoder: PreTrainedConfig | dict | None = None
    base_encoder: str = ""
    base_decoder: str = ""
    base_encoder_revision: str | None = None
    base_decoder_revision: str | None = None
    base_commits: dict[str, str] = field(default_factory=dict)
    base_fingerprints: dict[str, dict[str, str]] = field(default_factory=dict)
    latent_sizes: dict[str, int] = field(default_factory=lambda: {"words": 128, "sentence": 256})
    posterior_sizes: dict[str, int] = field(default_factory=lambda: {"words": 320, "sentence": 256})
    scopes: list[str] = field(default_factory=lambda: list(ALL_SCOPES))
    scope: str = "words"
    stand_ins: bool = True
    infusion: str = "both"
    lora_rank: int = 8
    lora_alpha: int = 16
    lora_dropout: float = 0.05
    reader: bool = False
    topic_head: bool = False
    heads: list[dict[str, Any]] = field(default_factory=list)
    roles: list[dict[str, Any]] = field(default_factory=list)
    flow: dict[str, Any] = field(default_factory=dict)
    rewrite_reads_source: bool = True
    training: dict[str, Any] = field(default_factory=dict)
    detector_training: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self, **kwargs: Any) -> None:
        storage.check_version(self.format_version)
        self.stand_ins = self.stand_ins and self.format_version > 1
        self.format_version = storage.FORMAT_VERSION
        kwargs.pop(sharing.FIELD, None)  # True of the folder that it came from, and of no later save.
        if self.infusion not in INFUSIONS:
            raise ValueError(f"Unknown infusion {self.infusion!r}: choose from {', '.join(INFUSIONS)}.")
        super().__post_init__(**storage.own_fields(kwargs))

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Nothing: after a load with `trust_remote_code`, each save would copy this module's source."""

    @property
    def max_position_embeddings(self) -> int | None:
        return longest_text(self.decoder)


def attached_config(detector: DiceDetectorConfig, decoder: PreTrainedConfig, **fields: Any) -> DiceConfig:
    # Copies: a config resets the attention implementation of those it holds.
    shared = {name: copy.deepcopy(getattr(detector, name)) for name in SHARED}
    return DiceConfig(
        **shared
        | {"decoder": copy.deepcopy(decoder), "base_fingerprints": dict(detector.base_fingerprints)}
        | {"detector_training": detector.training}
        | fields
    )
