"""`DiceConfig`: the contents of a checkpoint's config.json."""

import copy
from dataclasses import field
from typing import Any, Self

from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from dice_hf.detector.configuration import DiceDetectorConfig
from dice_hf.hub import migration
from dice_hf.hub.configuration import StoredConfig
from dice_hf.model.lengths import longest_text

INFUSIONS = ("atm", "psa", "both")
SCOPES = ("words", "sentence")
"""The scopes that have a latent space of their own. Text scope uses that of words."""
ALL_SCOPES = ("text", *SCOPES)


class DiceConfig(StoredConfig):
    """The config of a `DiceVAEForCausalLM`.

    Args:
        detector, decoder: The configs of the detector and of the base language model.
        base_decoder, base_decoder_revision: The base model's Hub id or folder, and its revision.
        base_sentence_encoder, base_sentence_encoder_revision, sentence_encoder_size: The same for sentence
            scope's encoder, with its width. Without a name, the detector's base encoder is used.
        base_commits: The commit that each `name@revision` stood for on saving. Loading asks for that one.
        base_fingerprints: Samples of the base weights, taken at the first save and checked at each load.
        scopes, scope: The scopes that the model has the parts for, and its default scope.
        stand_ins: Whether word scope gives each person a name of their own by default.
        sentence_latent_size, sentence_posterior_size: The widths of a sentence's latent, and of the hidden
            layer before it.
        sentence_heads: A `DiceAttributeHeadConfig`, as a dict, for each attribute of sentence scope.
        infusion: How a sentence's latent becomes keys and values: "atm", "psa" or "both". See `Slots`.
        lora_rank, lora_alpha, lora_dropout: The LoRA that teaches the decoder to use those keys and values.
        rewrite_reads_source: Whether the decoder sees the sentence that it rewrites, or only its latent.
        sentence_references: Whether sentence scope corrects references, as a gender-blind decoder needs.
        sentence_flow: Flow options that replace the detector's in sentence scope.
        failed_scopes: The trained scopes that failed the check at the end of training, each with the message
            that a call gets. They are not offered, but their weights are kept so that training can go on.
        training: How the checkpoint was made, for its card.

    Example:
        >>> DiceConfig.from_pretrained(dice_hf.bundled("gpt2")).scopes
        ['text', 'words', 'sentence']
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
    def from_configs(cls, detector: DiceDetectorConfig, decoder: PreTrainedConfig, **fields: Any) -> Self:
        """Build a config from copies of both, since a config resets the attention kernel of those in it."""
        return cls(detector=copy.deepcopy(detector), decoder=copy.deepcopy(decoder), **fields)

    @property
    def flow(self) -> dict[str, Any]:
        """The detector's flow options, which every scope starts from."""
        return self.detector.flow  # type: ignore[union-attr]

    @flow.setter
    def flow(self, options: dict[str, Any]) -> None:
        self.detector.flow = options  # type: ignore[union-attr]

    @property
    def max_position_embeddings(self) -> int | None:
        return longest_text(self.decoder)
