"""The files of a checkpoint. It holds the trained parts only, and names its base models."""

import copy
import json
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, GenerationConfig

from dice_hf.detector import sharing
from dice_hf.detector.dials import as_json
from dice_hf.hub import bases, checksums, migration, storage
from dice_hf.hub.fingerprint import differences, fingerprint
from dice_hf.latent.energy import Energy
from dice_hf.model import placement
from dice_hf.model.adapters import adapted_layers
from dice_hf.model.attaching import load_decoder
from dice_hf.model.configuration import DiceConfig
from dice_hf.model.scopes.sentence.encoder import SentenceEncoder
from dice_hf.model.scopes.words.scope import empty_parts

# What the Auto classes and pipelines pass along, and a checkpoint of trained parts has no use for.
_IGNORED = ("_from_auto", "_from_pipeline", "_commit_hash", "adapter_kwargs", "name_or_path", "code_revision")
SHIM = "modeling_dice"
SHIM_SOURCE = '''"""Lets `trust_remote_code=True` load this checkpoint, once dice-hf is installed."""

from dice_hf import DiceConfig, DiceVAEForCausalLM

__all__ = ["DiceConfig", "DiceVAEForCausalLM"]
'''
AUTO_MAP = {"AutoConfig": f"{SHIM}.DiceConfig", "AutoModelForCausalLM": f"{SHIM}.DiceVAEForCausalLM"}


def check_saveable(model: Any) -> None:
    """Raise if a checkpoint, which only names the base models, would load as another model than this."""
    config = model.config
    if not (config.base_decoder and model.detector.config.base_encoder):
        raise ValueError(
            "Set config.base_decoder and config.detector.base_encoder: their weights are not saved. A model "
            "with an adapter has no name to load it by: merge and save it, or call from_base each time."
        )
    if adapted_layers(model.decoder):
        raise ValueError(
            "A checkpoint would lose the decoder's adapter. Save the adapter with the PeftModel's own "
            "save_pretrained; or merge it, save the decoder to a folder, and call from_base on that."
        )
    name, known = model._as_loaded
    if name == config.base_decoder and differences(model.decoder, known):
        raise ValueError(
            f"The decoder's weights are no longer those of {name!r}, and a checkpoint holds only that "
            "name. Save the decoder with model.decoder.save_pretrained(DIR), and call from_base(DIR)."
        )
    # An attached model may be the caller's, and is never frozen.
    if model.slots and any(
        p.requires_grad and ".lora_" not in n for n, p in model.decoder.named_parameters()
    ):
        warnings.warn("The base model is unfrozen, but changes to its weights are not saved.", stacklevel=3)


def write(model: Any, folder: Path) -> dict[str, Any]:
    """Write all files but the card and the config. Returns the config."""
    config = model.config
    if model.codebook is None and not model.supports("words"):
        config.scopes = [name for name in config.scopes if name != "words"]
    # A recorded fingerprint stays: loading other weights and saving does not train on them.
    if "decoder" not in (recorded := config.base_fingerprints or {}):
        config.base_fingerprints = recorded | {"decoder": fingerprint(model.decoder)}
        model.detector.config.base_fingerprints = {}
    bases.record_commit(config, "decoder")
    config.detector, config.architectures = model.detector.describe(), [type(model).__name__]
    if model.sentence_latent:
        config.sentence_heads = model.sentence_latent.head_configs()
    storage.write_weights(folder, model.trained_state())
    model.tokenizer.save_pretrained(folder)
    defaults = copy.copy(model.generation_config)
    if isinstance(getattr(defaults, "target", None), Energy):
        defaults.target = str(defaults.target)
    if getattr(defaults, "protect", None):
        defaults.protect = as_json(defaults.protect)
    defaults.save_pretrained(folder)
    (folder / f"{SHIM}.py").write_text(SHIM_SOURCE, encoding="utf-8")
    # By itself, the detector's config leaves out where its encoder was loaded from.
    detector = json.loads(config.detector.to_json_string())
    return json.loads(config.to_json_string()) | {"detector": detector, "auto_map": AUTO_MAP}


def read(
    cls: Any, folder: Path, config: Any, hub: dict[str, Any], check_bases: bool, options: dict[str, Any]
) -> Any:
    """The model in this folder. `config` takes the place of the folder's, and `options` load the decoder."""
    saved = storage.read_config(folder, migration.CHECKPOINT)
    with migration.well_formed(folder / storage.CONFIG):
        config = DiceConfig(**saved) if config is None else copy.deepcopy(config)
    tokenizer = _saved_tokenizer(folder, config, saved)
    bases.take_source(config, "decoder", options)
    bases.take_source(config, "sentence_encoder", options)
    bases.take_source(config.detector, "encoder", options)
    options = _take_kernels(config) | {name: options[name] for name in options if name not in _IGNORED}
    if options.get("output_loading_info"):
        raise ValueError("output_loading_info is not supported: a missing or extra tensor is an error.")

    # Building the parts draws random numbers, which loading a model should not.
    with torch.random.fork_rng(devices=[]):
        parts = bases.load_named(config, "decoder", partial(_load_decoder, options), hub, check_bases)
        parts |= bases.load_named(config.detector, "encoder", bases.load_encoder, hub, check_bases)
        with migration.well_formed(folder / storage.CONFIG):
            model = cls(config, tokenizer=tokenizer, **parts)
    model._sentence_encoder = SentenceEncoder(config, dict(hub), check_bases)
    if "words" in config.scopes:
        embedding = model.get_input_embeddings()
        model.codebook, model.references = empty_parts(model.detector.router, embedding, model.segmenter)
    placement.place_parts(model)
    storage.check_weights(folder, weights := sharing.load_weights(folder, saved), model.trained_state())
    model.load_state_dict(weights, strict=False)
    if (folder / "generation_config.json").is_file():
        model.generation_config = GenerationConfig.from_pretrained(folder)
    return model


def _load_decoder(options: dict[str, Any], name: str, **hub: Any) -> dict[str, Any]:
    return {"decoder": load_decoder(name, AutoConfig.from_pretrained(name, **hub), hub, options)}


def _saved_tokenizer(folder: Path, config: DiceConfig, saved: dict[str, Any]) -> Any:
    checksums.verify(folder / "tokenizer.json", saved)
    try:
        return bases.padded_tokenizer(folder, config=config)
    except ValueError as error:
        raise OSError(f"The tokenizer files in {folder} are missing or damaged: {error}") from error


def _take_kernels(config: DiceConfig) -> dict[str, Any]:
    """The options that choose kernels. The Auto classes put them into the config, and pass that on."""
    taken = {}
    for name in ("attn_implementation", "experts_implementation"):
        if chosen := getattr(config.decoder, f"_{name}", None):
            taken[name] = chosen
            setattr(config, f"_{name}", None)
    return taken
