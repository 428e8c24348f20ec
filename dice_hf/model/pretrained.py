"""`DicePreTrainedModel`: attaches DICE to a base model, and loads and saves a checkpoint.

A checkpoint holds the trained parts only, and names its base models.
"""

import copy
import json
import os
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack

import torch
from huggingface_hub import CommitInfo
from torch import Tensor
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

import dice_hf
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import as_json
from dice_hf.hub import bases, cards, checksums, migration, storage
from dice_hf.hub.fingerprint import differences, differences_in_state, fingerprint
from dice_hf.hub.pushing import PushOptions
from dice_hf.hub.sharing import Shareable
from dice_hf.latent.energy import Energy
from dice_hf.method import freeze
from dice_hf.model import fine_tuning, placement
from dice_hf.model.configuration import DiceConfig
from dice_hf.model.options import CheckpointOptions, LoadOptions
from dice_hf.model.parts import DiceModelParts
from dice_hf.model.scopes.sentence.encoder import SentenceEncoder
from dice_hf.model.scopes.words.scope import empty_parts
from dice_hf.model.settings import split_dials

# Options that the Auto classes and pipelines pass along, and that must not reach the decoder.
_IGNORED = ("_from_auto", "_from_pipeline", "_commit_hash", "adapter_kwargs", "name_or_path", "code_revision")
_REMOTE_CODE = '''"""Lets `trust_remote_code=True` load this checkpoint, once dice-hf is installed."""

from dice_hf import DiceConfig, DiceVAEForCausalLM

__all__ = ["DiceConfig", "DiceVAEForCausalLM"]
'''
_AUTO_MAP = {
    "AutoConfig": "modeling_dice.DiceConfig",
    "AutoModelForCausalLM": "modeling_dice.DiceVAEForCausalLM",
}


class DicePreTrainedModel(Shareable, DiceModelParts):
    """A DICE model's ways in and out: `from_base`, `from_pretrained`, `save_pretrained` and `push_to_hub`."""

    _model_types = (migration.CHECKPOINT,)
    _decoder_as_loaded: tuple[str | None, Mapping[str, str]] = None, {}
    """The decoder's name and fingerprint on loading, by which saving notices that its weights changed."""

    @classmethod
    def from_base(
        cls,
        base: str | os.PathLike[str] | PreTrainedModel,
        *,
        tokenizer: PreTrainedTokenizerBase | None = None,
        detector: str | os.PathLike[str] | DiceDetector | None = None,
        revision: str | None = None,
        trust_remote_code: bool | None = None,
        **options: Unpack[LoadOptions],
    ) -> Self:
        """Put a detector in front of any causal language model. Nothing is trained.

        Args:
            base: A Hub id, a folder or a loaded model. A loaded model is shared, and is left as it was.
            tokenizer: The base model's tokenizer. By default it is loaded from the model's name.
            detector: A folder, a Hub id or a loaded detector. The default is the bundled one.
            revision: The base model's revision on the Hub.
            trust_remote_code: Whether the base model may bring code, and pickled weights.
            **options: Dials such as `attributes`, which become the model's defaults. If `base` is a name,
                also transformers' options for loading it, such as `dtype` and `device_map`.

        Returns:
            A model whose default scope is "text". It also has word scope if the decoder can run that.

        Example:
            >>> model = DiceVAEForCausalLM.from_base("HuggingFaceTB/SmolLM2-135M-Instruct", dtype="bfloat16")
        """
        dials, rest = split_dials(options)
        hub = storage.take_hub_options(rest)
        source = hub | {"revision": revision, "trust_remote_code": bool(trust_remote_code)}
        # Loading draws random numbers, and attaching should not change the caller's sequence.
        with torch.random.fork_rng(devices=[]):
            decoder, name = _base_decoder(base, source, rest)
        if tokenizer is None and not name:
            raise ValueError("This model was not loaded by name, so pass its tokenizer=.")
        tokenizer = bases.padded_tokenizer(name, **source) if tokenizer is None else _left_padding(tokenizer)
        bases.check_tokenizer(name or type(decoder).__name__, tokenizer)
        if not isinstance(detector, DiceDetector):
            detector = DiceDetector.from_pretrained(detector or dice_hf.bundled("detector"), **hub)
        config = DiceConfig.from_configs(
            detector.describe(),
            decoder.config,
            scopes=["text", "words"],
            scope="text",
            # A model with an adapter has no name: that would load it without the adapter.
            base_decoder="" if getattr(decoder, "peft_config", None) else name,
            base_decoder_revision=revision,
        )
        bases.record_commit(config, "decoder", hub.get("cache_dir"))
        model = cls(config, decoder=decoder, tokenizer=tokenizer, detector=detector)
        placement.place_parts(model)
        model._finish_loading(dials)
        model.training = False  # `eval()` would reach the caller's model too.
        return model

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
        **options: Unpack[CheckpointOptions],
    ) -> Self:
        """Load a checkpoint, and the base models that it names.

        Args:
            pretrained_model_name_or_path: A folder or a Hub id.
            config: A config to use in place of the checkpoint's.
            revision: The checkpoint's revision on the Hub.
            subfolder: Where the checkpoint lies in its folder or repository.
            generation_config: Defaults for `generate`, in place of the checkpoint's.
            check_base_weights: Whether to refuse base weights other than those that it was trained on.
            trust_remote_code: Whether the base models may bring code, and pickled weights.
            **options: Dials such as `strength` become the model's defaults. `token`, `cache_dir`,
                `local_files_only` and `force_download` apply to the checkpoint and its base models.
                `base_decoder`, `base_encoder` and `base_sentence_encoder`, each with a `_revision`, take a
                base model from elsewhere. The rest, such as `dtype` and `device_map`, load the decoder.

        Returns:
            The model, in evaluation mode.

        Example:
            >>> model = DiceVAEForCausalLM.from_pretrained(dice_hf.bundled("gpt2"), strength=0.8)
        """
        dials, rest = split_dials(options)
        hub = storage.take_hub_options(rest)
        folder = storage.locate(pretrained_model_name_or_path, revision, subfolder, **hub)
        hub["trust_remote_code"] = bool(trust_remote_code)
        model = cls._load(folder, partial(cls._build, folder, config, hub, check_base_weights, rest))
        model.name_or_path = model.config.name_or_path = os.fspath(pretrained_model_name_or_path)
        if generation_config is not None:
            model.generation_config = copy.deepcopy(generation_config)
        elif (folder / "generation_config.json").is_file():
            model.generation_config = GenerationConfig.from_pretrained(folder)
        model._finish_loading(dials)
        return model.eval()

    @classmethod
    def _build(
        cls,
        folder: Path,
        given_config: DiceConfig | None,
        hub: dict[str, Any],
        check_bases: bool,
        options: dict[str, Any],
        saved: dict[str, Any],
    ) -> Self:
        """Build a checkpoint's model around its base models. The trained parts are yet to be filled in."""
        with migration.well_formed(folder / storage.CONFIG):
            config = DiceConfig(**saved) if given_config is None else copy.deepcopy(given_config)
        tokenizer = _saved_tokenizer(folder, config, saved)
        bases.take_source(config, "decoder", options)
        bases.take_source(config, "sentence_encoder", options)
        bases.take_source(config.detector, "encoder", options)
        options = _take_kernels(config) | {name: options[name] for name in options if name not in _IGNORED}
        if options.get("output_loading_info"):
            raise ValueError("output_loading_info is not supported: a missing or extra tensor is an error.")

        def load_decoder(name: str, **source: Any) -> dict[str, Any]:
            return {"decoder": _load_decoder(name, bases.load_config(name, **source), source, options)}

        parts = bases.load_named(config, "decoder", load_decoder, hub, check_bases)
        parts |= bases.load_named(config.detector, "encoder", bases.load_encoder, hub, check_bases)
        with migration.well_formed(folder / storage.CONFIG):
            model = cls(config, tokenizer=tokenizer, **parts)
        model._sentence_encoder = SentenceEncoder(config, dict(hub), check_bases)
        if "words" in config.scopes:
            embedding = model.get_input_embeddings()
            model.codebook, model.references = empty_parts(model.detector.router, embedding, model.segmenter)
        placement.place_parts(model)
        return model

    def _remember_decoder(self) -> None:
        """Record the decoder's weights as they are now, so that a save can tell if they have changed."""
        # Every layer is sampled, since merging an adapter may change only a few.
        self._decoder_as_loaded = self.config.base_decoder, fingerprint(self.decoder, everywhere=True)

    def _finish_loading(self, dials: dict[str, Any]) -> None:
        self._remember_decoder()
        if self.generation_config.pad_token_id is None:
            # Otherwise `generate` would choose the same token, and warn of it at each call.
            self.generation_config.pad_token_id = self.tokenizer.pad_token_id
        if dials:
            self.settings(**dials)
            if dials.keys() & {"attributes", "target"}:
                dials = {"attributes": None, "target": None} | dials
            vars(self.generation_config).update(dials)

    def trained_state(self) -> dict[str, Tensor]:
        """Return every tensor but the base models' own. A LoRA is DICE's only if there are slots to read."""
        return {
            name: value
            for name, value in self.state_dict().items()
            if not name.startswith(("detector.encoder.model.", "decoder."))
            or (self.slots and ".lora_" in name)
        }

    def _check_saveable(self, state_dict: Mapping[str, Tensor] | None) -> None:
        if not (self.config.base_decoder and self.detector.config.base_encoder):
            raise ValueError(
                "Set config.base_decoder and config.detector.base_encoder: their weights are not saved. A "
                "model with an adapter has no name to load it by: merge and save it, or call from_base each "
                "time."
            )
        fine_tuning.check_adapter(self)
        if fine_tuning.adapted_layers(self.decoder):
            raise ValueError(
                "A checkpoint would lose the decoder's adapter. Save the adapter with the PeftModel's own "
                "save_pretrained; or merge it, save the decoder to a folder, and call from_base on that."
            )
        name, recorded = self._decoder_as_loaded
        if state_dict is None:
            changed = differences(self.decoder, recorded)
        else:
            changed = differences_in_state(state_dict, {f"decoder.{n}": v for n, v in recorded.items()})
        if changed and name == self.config.base_decoder:
            raise ValueError(
                f"The decoder's weights are no longer those of {name!r}, and a checkpoint holds only that "
                "name. Save the decoder with model.decoder.save_pretrained(DIR), and call from_base(DIR)."
            )
        # Only sentence scope freezes the decoder. An attached one may be the caller's, and is left as it is.
        own = (parameter for name, parameter in self.decoder.named_parameters() if ".lora_" not in name)
        if self.slots and any(parameter.requires_grad for parameter in own):
            warnings.warn(
                "The base model is unfrozen, but changes to its weights are not saved.", stacklevel=3
            )

    def _write(self, folder: Path) -> dict[str, Any]:
        config = self.config
        # `supports` makes an attached model's codebook, so that the checkpoint holds it.
        if self.codebook is None and not self.supports("words"):
            config.scopes = [name for name in config.scopes if name != "words"]
        # A recorded fingerprint stays: to load other weights and save is not to train on them.
        if "decoder" not in (recorded := config.base_fingerprints or {}):
            config.base_fingerprints = recorded | {"decoder": fingerprint(self.decoder)}
            self.detector.config.base_fingerprints = {}
        bases.record_commit(config, "decoder")
        config.detector, config.architectures = self.detector.describe(), [type(self).__name__]
        if self.sentence_latent:
            config.sentence_heads = self.sentence_latent.head_configs()
        self.tokenizer.save_pretrained(folder)
        _save_generation_config(self.generation_config, folder)
        (folder / storage.REMOTE_CODE).write_text(_REMOTE_CODE, encoding="utf-8")
        # Nested in another config, the detector's would leave out where its encoder was loaded from.
        detector = json.loads(config.detector.to_json_string())
        return json.loads(config.to_json_string()) | {"detector": detector, "auto_map": _AUTO_MAP}

    def model_card(self, repo_id: str | None = None) -> str:
        """Generate the model card that saving writes, unless someone has edited the card.

        Args:
            repo_id: The repository that the card's example loads.

        Returns:
            The card, as Markdown.

        Example:
            >>> print(model.model_card("user/my-dice"))
        """
        self.config.detector = self.detector.config
        return cards.model_card(self.config, repo_id)

    def _push(self, repo_id: str, save: Callable[[Path], None], options: PushOptions) -> CommitInfo:
        base_models = {
            "decoder": self.config.base_decoder,
            "encoder": self.detector.config.base_encoder,
            "sentence_encoder": self.config.base_sentence_encoder,
        }
        for part, name in base_models.items():
            if name and not cards.is_hub_id(name):
                warnings.warn(
                    f"The base {part} {name!r} is not a Hub id, so others cannot load this checkpoint "
                    f"without passing base_{part}= themselves.",
                    stacklevel=3,
                )
        return super()._push(repo_id, save, options)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing: a checkpoint imports the package, and must not hold a copy of its source."""


def _load_decoder(name: str, config: Any, hub: dict[str, Any], options: dict[str, Any]) -> Any:
    """Load the causal language model of this name, frozen."""
    bases.check_causal(name, config)
    if "device_map" in options:
        options = options | {"device_map": placement.decoder_device_map(options["device_map"])}
    return freeze(bases.load_base(bases.auto_class(config), name, hub, **options))


def _absolute(name: str | os.PathLike[str]) -> str:
    """Return a folder's absolute path, and a Hub id unchanged."""
    path = os.path.expanduser(name)
    return os.path.abspath(path) if os.path.isdir(path) else os.fspath(name)


def _base_decoder(base: Any, hub: dict[str, Any], options: dict[str, Any]) -> tuple[Any, str]:
    """Return the decoder that `from_base` was given, loaded if need be, and its name if it has one."""
    if "subfolder" in options:
        raise ValueError(
            "subfolder is not supported: a checkpoint could not name that model. Give its folder."
        )
    if isinstance(base, str | os.PathLike):
        name = _absolute(base)
        return _load_decoder(name, bases.read_config(name, **hub), hub, options), name
    if not (hasattr(base, "config") and hasattr(base, "generate")):
        raise ValueError(f"from_base takes a causal language model or its name, not a {type(base).__name__}.")
    if options:
        raise ValueError(f"{min(options)} is no dial, and a loaded model takes no options for loading.")
    name = base.config.name_or_path and _absolute(base.config.name_or_path)
    bases.check_causal(name or type(base).__name__, base.config, loaded=True)
    return base, name


def _left_padding(tokenizer: Any) -> Any:
    """Return a copy of the caller's tokenizer that pads on the left."""
    # Setting a padding token would reach the original through a shallow copy.
    ours = copy.copy(tokenizer) if tokenizer.pad_token is not None else copy.deepcopy(tokenizer)
    ours.padding_side = "left"
    if ours.pad_token is None:
        ours.pad_token = ours.eos_token
    return ours


def _saved_tokenizer(folder: Path, config: DiceConfig, saved: dict[str, Any]) -> Any:
    checksums.verify(folder / "tokenizer.json", saved)
    try:
        return bases.padded_tokenizer(folder, config=config)
    except ValueError as error:
        raise OSError(f"The tokenizer files in {folder} are missing or damaged: {error}") from error


def _take_kernels(config: DiceConfig) -> dict[str, Any]:
    """Take the options that choose kernels back out of the config, where the Auto classes put them."""
    taken = {}
    for name in ("attn_implementation", "experts_implementation"):
        if chosen := getattr(config.decoder, f"_{name}", None):
            taken[name] = chosen
            setattr(config, f"_{name}", None)
    return taken


def _save_generation_config(generation_config: Any, folder: Path) -> None:
    """Save the defaults of `generate`, with the dials that are Python objects in a form that JSON holds."""
    saved = copy.copy(generation_config)
    if isinstance(getattr(saved, "target", None), Energy):
        saved.target = str(saved.target)
    if getattr(saved, "protect", None):
        saved.protect = as_json(saved.protect)
    saved.save_pretrained(folder)
