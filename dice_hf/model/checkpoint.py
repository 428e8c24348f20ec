"""Saving and loading. A checkpoint holds the trained parts only, and names its base models."""

import copy
import json
import os
import warnings
from pathlib import Path
from typing import Any, Self

import torch
from huggingface_hub import CommitInfo
from torch import Tensor
from transformers import AutoConfig, AutoTokenizer, GenerationConfig

from dice_hf import storage
from dice_hf.detector import sharing
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import as_json
from dice_hf.hub import bases, cards, checksums
from dice_hf.hub.fingerprint import fingerprint
from dice_hf.hub.sharing import Shareable
from dice_hf.latent.energy import Energy
from dice_hf.method import freeze
from dice_hf.model import placement, support
from dice_hf.model.adapters import AdapterMixin
from dice_hf.model.configuration import DiceConfig
from dice_hf.model.settings import DIALS

BASES = ("decoder", "encoder")
# What the Auto classes and pipelines pass along, and a checkpoint of trained parts has no use for.
_IGNORED = ("_from_auto", "_from_pipeline", "_commit_hash", "adapter_kwargs", "name_or_path", "code_revision")
SHIM = "modeling_dice"
SHIM_SOURCE = '''"""Lets `trust_remote_code=True` load this checkpoint, once dice-hf is installed."""

from dice_hf import DiceConfig, DiceVAEForCausalLM

__all__ = ["DiceConfig", "DiceVAEForCausalLM"]
'''
AUTO_MAP = {"AutoConfig": f"{SHIM}.DiceConfig", "AutoModelForCausalLM": f"{SHIM}.DiceVAEForCausalLM"}


def padded_tokenizer(name: str | os.PathLike[str], **hub: Any) -> Any:
    """A tokenizer that is ready for left-padded batches."""
    hub.setdefault("trust_remote_code", False)
    # mistral-common's tokenizers give no offsets.
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left", mistral_format=False, **hub)
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def take_dials(options: dict[str, Any]) -> dict[str, Any]:
    return {name: options.pop(name) for name in DIALS if name in options}


def set_defaults(model: Any, dials: dict[str, Any]) -> None:
    if model.generation_config.pad_token_id is None:
        # Or `generate` would choose the same token, and warn of it at each call.
        model.generation_config.pad_token_id = model.tokenizer.pad_token_id
    if dials:
        model.settings(**dials)
        if dials.keys() & {"attributes", "target"}:
            dials = {"attributes": None, "target": None} | dials
        vars(model.generation_config).update(dials)


class CheckpointMixin(AdapterMixin, Shareable):
    config: Any
    generation_config: Any
    tokenizer: Any
    detector: DiceDetector
    decoder: Any

    def trained_state(self: Any) -> dict[str, Tensor]:
        """Everything but the base models' own weights. A LoRA is ours only where there are slots to read."""
        return {
            name: value
            for name, value in self.state_dict().items()
            if not name.startswith(("detector.encoder.model.", "decoder."))
            or (self.slots and ".lora_" in name)
        }

    def model_card(self, repo_id: str | None = None) -> str:
        return cards.model_card(self.config, repo_id)

    def push_to_hub(self, repo_id: str, **options: Any) -> CommitInfo:
        for part in BASES:
            if not cards.is_hub_id(name := getattr(self.config, f"base_{part}")):
                warnings.warn(
                    f"The base {part} {name!r} is not a Hub id, so others cannot load this checkpoint "
                    f"without passing base_{part}= themselves.",
                    stacklevel=2,
                )
        return super().push_to_hub(repo_id, **options)

    def save_pretrained(self: Any, save_directory: str | os.PathLike[str], **options: Any) -> None:
        """Write the trained parts, the tokenizer and a card. A card that someone has edited is kept."""
        if not options.pop("is_main_process", True):
            return
        if not (self.config.base_encoder and self.config.base_decoder):
            raise ValueError(
                "Set config.base_encoder and config.base_decoder: their weights are not saved. A model "
                "with an adapter has no name to load it by: merge and save it, or call from_base each time."
            )
        self._refuse_to_lose_changes()
        # An attached model may be the caller's, and is never frozen.
        if self.slots and any(
            p.requires_grad and ".lora_" not in n for n, p in self.decoder.named_parameters()
        ):
            warnings.warn(
                "The base model is unfrozen, but changes to its weights are not saved.", stacklevel=2
            )
        self._save(save_directory, **options)

    def _write(self, folder: Path) -> dict[str, Any]:
        config = self.config
        config.heads = self.detector.describe().heads
        config.architectures = [type(self).__name__]
        # A recorded fingerprint stays: loading other weights and saving does not train on them.
        recorded = config.base_fingerprints or {}
        models = {"decoder": self.decoder, "encoder": self.detector.encoder.model}
        config.base_fingerprints = {part: recorded.get(part) or fingerprint(models[part]) for part in BASES}
        bases.record_commits(config, BASES)
        storage.write_weights(folder, self.trained_state())
        self.tokenizer.save_pretrained(folder)
        defaults = copy.copy(self.generation_config)
        if isinstance(getattr(defaults, "target", None), Energy):
            defaults.target = str(defaults.target)
        if getattr(defaults, "protect", None):
            defaults.protect = as_json(defaults.protect)
        defaults.save_pretrained(folder)
        (folder / f"{SHIM}.py").write_text(SHIM_SOURCE, encoding="utf-8")
        return json.loads(config.to_json_string()) | {"auto_map": AUTO_MAP}

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Nothing: a checkpoint imports the package, and holds no copy of its source."""

    @classmethod
    def from_pretrained(
        cls,
        pretrained_model_name_or_path: str | os.PathLike[str],
        *,
        config: DiceConfig | None = None,
        revision: str | None = None,
        subfolder: str = "",
        generation_config: GenerationConfig | None = None,
        check_base_weights: bool = True,
        trust_remote_code: bool | None = None,
        **options: Any,
    ) -> Self:
        """Load a folder or a Hub repository, and the base models that it names.

        revision, subfolder: where the checkpoint is in its repository.
        token, cache_dir, local_files_only, force_download: for the checkpoint and both base models.
        base_decoder, base_decoder_revision, and the same for the encoder: take a base model from elsewhere.
        check_base_weights: refuse base weights other than those that the checkpoint was trained on.
        trust_remote_code: let the base models bring code, and pickled weights.

        Dials such as `strength` become defaults. The rest (`dtype`, `device_map` ...) go to the decoder.
        """
        hub = storage.take_hub_options(options)
        folder = storage.locate(pretrained_model_name_or_path, revision, subfolder, **hub)
        saved = storage.read_config(folder, DiceConfig.model_type)
        with storage.well_formed(folder):
            config = DiceConfig(**saved) if config is None else copy.deepcopy(config)
        tokenizer = _saved_tokenizer(folder, config, saved)
        config.name_or_path = pretrained_model_name_or_path
        for name in (f"base_{part}{suffix}" for part in BASES for suffix in ("", "_revision")):
            value = options.pop(name, None) or getattr(config, name)
            setattr(config, name, os.fspath(value) if isinstance(value, os.PathLike) else value)
        dials = take_dials(options)
        options = _take_kernels(config) | {name: options[name] for name in options if name not in _IGNORED}

        # Building the parts draws random numbers, which loading a model should not.
        with torch.random.fork_rng(devices=[]):
            parts = _load_bases(config, options, hub | {"trust_remote_code": bool(trust_remote_code)})
            if check_base_weights:
                for part in BASES:
                    bases.check_base(
                        part, getattr(config, f"base_{part}"), parts[part], config.base_fingerprints
                    )
                bases.record_commits(config, BASES, hub.get("cache_dir"))
            build: Any = cls
            with storage.well_formed(folder):
                model = build(config, tokenizer=tokenizer, **parts)
        placement.place_parts(model)
        model.load_state_dict(sharing.read_weights(folder, model.trained_state(), saved), strict=False)
        if generation_config is not None:
            model.generation_config = copy.deepcopy(generation_config)
        elif (folder / "generation_config.json").is_file():
            model.generation_config = GenerationConfig.from_pretrained(folder)
        set_defaults(model, dials)
        model._inherit(folder)
        model._remember_decoder()
        return model.eval()


def _saved_tokenizer(folder: Path, config: DiceConfig, saved: dict[str, Any]) -> Any:
    checksums.verify(folder / "tokenizer.json", saved)
    try:
        return padded_tokenizer(folder, config=config)
    except ValueError as error:
        raise OSError(f"The tokenizer files in {folder} are missing or damaged: {error}") from error


def _take_kernels(config: DiceConfig) -> dict[str, Any]:
    """The Auto classes put these options into the config, and pass that on in their place."""
    taken = {}
    for name in ("attn_implementation", "experts_implementation"):
        if chosen := getattr(config.decoder, f"_{name}", None):
            taken[name] = chosen
            setattr(config, f"_{name}", None)
    return taken


def load_decoder(name: str, config: Any, hub: dict[str, Any], options: dict[str, Any]) -> Any:
    support.check_causal(name, config)
    if "device_map" in options:
        options = options | {"device_map": placement.decoder_device_map(options["device_map"])}
    return freeze(bases.load_base(support.auto_class(config), name, hub, **options))


def _load_bases(config: DiceConfig, options: dict[str, Any], hub: dict[str, Any]) -> dict[str, Any]:
    if options.get("output_loading_info"):
        raise ValueError("output_loading_info is not supported: a missing or extra tensor is an error.")

    def load(name: str, revision: str | None) -> Any:
        source = hub | {"revision": revision}
        return load_decoder(name, AutoConfig.from_pretrained(name, **source), source, options)

    decoder = bases.load_named(config, "decoder", load)
    encoder = bases.load_named(
        config, "encoder", lambda name, at: bases.load_encoder(name, revision=at, **hub)
    )
    return {"decoder": decoder, **encoder}
