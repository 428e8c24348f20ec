"""`DiceConfig`: the contents of a checkpoint's config.json."""

import copy
from dataclasses import field
from typing import Any

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from dice_hf.detector.configuration import DiceDetectorConfig
from dice_hf.hub import migration
from dice_hf.hub.configuration import StoredConfig
from dice_hf.model.lengths import longest_text

INFUSIONS = ("atm", "psa", "both")
SCOPES = ("words", "sentence")
"""Those that have a latent of their own. Text scope uses the words'."""
ALL_SCOPES = ("text", *SCOPES)


class DiceConfig(StoredConfig):
    """The config of a `DiceVAEForCausalLM`.

    detector, decoder: the configs of the detector and of the base language model.
    base_decoder, base_decoder_revision: where its weights come from: a Hub id or a folder, and a revision.
    base_sentence_encoder, base_sentence_encoder_revision, sentence_encoder_size: the same for the encoder of
        sentence scope, with its width. Without a name that is the detector's base encoder.
    base_commits: the commit that `name@revision` stood for when it was saved. Loading asks for that one.
    base_fingerprints: samples of its weights, taken at the first save and checked at each load.
    scopes, scope: those that the model has the parts for, and the default.
    stand_ins: whether word scope keeps people apart by default.
    sentence_latent_size, sentence_posterior_size: the widths of a sentence's latent and of its hidden layer.
    sentence_heads: a `DiceAttributeHeadConfig`, as a dict, for each attribute that sentence scope can move.
    infusion: how a sentence latent becomes key/value slots: `atm`, `psa` or `both`.
    lora_*: the adapter that teaches the decoder to read the slots. It is off wherever there are none.
    rewrite_reads_source: whether the decoder sees the sentence that it rewrites, or its latent alone.
    sentence_references: whether sentence scope corrects references, which a gender-blind decoder needs.
    sentence_flow: flow options that replace the detector's in sentence scope.
    failed_scopes: the trained scopes that failed the check at the end of training, each with the message that
        a call gets. They are not offered, but their weights are kept so that training can go on.
    training: how the checkpoint was made, for its card.
    """

    model_type = migration.CHECKPOINT
    sub_configs_defaults = {
        "detector": SubConfigSpec(config_class=DiceDetectorConfig),
        "decoder": SubConfigSpec(config_class=AutoConfig, model_type="gpt2"),
    }

    detector: PreTrainedConfig | dict | None = None
    decoder: PreTrainedConfig | dict | None = None
    base_decoder: str = ""
    base_decoder_revision: str | None = None
    base_sentence_encoder: str = ""
    base_sentence_encoder_revision: str | None = None
    sentence_encoder_size: int = 0
    base_commits: dict[str, str] = field(default_factory=dict)
    base_fingerprints: dict[str, dict[str, str]] = field(default_factory=dict)
    scopes: list[str] = field(default_factory=lambda: list(ALL_SCOPES))
    scope: str = "words"
    stand_ins: bool = True
    sentence_latent_size: int = 256
    sentence_posterior_size: int = 256
    sentence_heads: list[dict[str, Any]] = field(default_factory=list)
    infusion: str = "both"
    lora_rank: int = 8
    lora_alpha: int = 16
    lora_dropout: float = 0.05
    rewrite_reads_source: bool = True
    sentence_references: bool = False
    sentence_flow: dict[str, Any] = field(default_factory=dict)
    failed_scopes: dict[str, str] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self, **kwargs: Any) -> None:
        if self.infusion not in INFUSIONS:
            raise ValueError(f"Unknown infusion {self.infusion!r}: choose from {', '.join(INFUSIONS)}.")
        super().__post_init__(**kwargs)

    @classmethod
    def from_configs(cls, detector: DiceDetectorConfig, decoder: PreTrainedConfig, **fields: Any) -> Any:
        """A config around copies of both: one resets the attention implementation of those that it holds."""
        return cls(detector=copy.deepcopy(detector), decoder=copy.deepcopy(decoder), **fields)

    @property
    def flow(self) -> dict[str, Any]:
        """The detector's flow options, which serve every scope."""
        return self.detector.flow  # type: ignore[union-attr]

    @flow.setter
    def flow(self, options: dict[str, Any]) -> None:
        self.detector.flow = options  # type: ignore[union-attr]

    @property
    def max_position_embeddings(self) -> int | None:
        return longest_text(self.decoder)
