"""`StoredConfig`: the base class of the configs of checkpoints, detectors and heads."""

from typing import Any

from transformers import PreTrainedConfig

from dice_hf.hub import checksums, migration

SHARED_DETECTOR = "shared_detector"
"""The field in which a bundled checkpoint names the latent space of the detector that it borrows."""
_OF_THE_FOLDER = (checksums.FIELD, SHARED_DETECTOR, "auto_map")


class StoredConfig(PreTrainedConfig):
    """A config with a format version. Loading migrates it, even through transformers' own loaders."""

    format_version: int = migration.FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        migration.check_version(self.format_version)
        if self.format_version != migration.FORMAT_VERSION:
            raise ValueError(f"Load a config of format {self.format_version} with from_pretrained.")
        # These fields describe the folder that the config came from, and would be wrong in a later save.
        super().__post_init__(**{name: value for name, value in kwargs.items() if name not in _OF_THE_FOLDER})

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        stored = {"model_type": cls.model_type, "format_version": migration.FORMAT_VERSION} | config_dict
        with migration.well_formed("config.json"):
            return super().from_dict(migration.migrate(stored)[0], **kwargs)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing, or each save after a load with `trust_remote_code` would copy this module's source."""
