"""The parts of a DICE model, and the methods that transformers expects of any model."""

import copy
import os
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from huggingface_hub import CommitInfo
from torch import Tensor, nn
from transformers import GenerationConfig, PreTrainedModel

import dice_hf
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.heads import DiceAttributeHead
from dice_hf.detector.space import LatentSpace
from dice_hf.hub import bases, cards, storage
from dice_hf.hub.bases import auto_class
from dice_hf.hub.fingerprint import fingerprint
from dice_hf.hub.sharing import Shareable
from dice_hf.latent.codebook import Codebook
from dice_hf.method import freeze
from dice_hf.model import activation_checkpointing, adapters, attaching, checkpoint, placement
from dice_hf.model.configuration import DiceConfig
from dice_hf.model.feeding.infusion import Slots, infuse
from dice_hf.model.feeding.probing import DecoderProbe
from dice_hf.model.reading.references import References
from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.model.scopes.base import Scope
from dice_hf.model.scopes.sentence.encoder import SentenceEncoder
from dice_hf.model.scopes.sentence.scope import SentenceScope, sentence_space
from dice_hf.model.scopes.text.scope import TextScope
from dice_hf.model.scopes.words.scope import WordScope, untrained_parts
from dice_hf.model.settings import DIALS, Settings, merged_dials, require_scope, resolve, take_dials

_MAKING_A_SCOPE = threading.Lock()


class DicePreTrainedModel(Shareable, PreTrainedModel):
    """A decoder and a detector, with the trained parts of word and sentence scope where it has those."""

    config_class = DiceConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _is_stateful = True
    _as_loaded: tuple[str | None, Mapping[str, str]] = None, {}
    """The decoder's name, and its fingerprint when that name was known to give these weights."""
    _scopes: dict[str | None, Scope]

    def __init__(
        self,
        config: DiceConfig,
        *,
        decoder: Any = None,
        tokenizer: Any = None,
        encoder: Any = None,
        encoder_tokenizer: Any = None,
        detector: DiceDetector | None = None,
    ) -> None:
        """Parts that are not given are built from `config`, with random weights.

        The decoder is changed only if `config.scopes` has sentence scope, which freezes it and adds a LoRA.
        """
        super().__init__(config)
        self.post_init()  # Before the parts exist: it would re-initialise loaded weights and LoRA.
        self.decoder = auto_class(config.decoder).from_config(config.decoder) if decoder is None else decoder
        if detector is None:
            own: Any = copy.deepcopy(config.detector)
            detector = DiceDetector(own, encoder=encoder, encoder_tokenizer=encoder_tokenizer)
        self.detector = detector
        self.tokenizer = tokenizer
        self._segmenter = None if tokenizer is None else Segmenter(tokenizer)
        self._probe = DecoderProbe(tokenizer)
        self._sentence_encoder = SentenceEncoder(config)
        self.codebook: Codebook | None = None
        self.references: References | None = None
        self.sentence_latent: LatentSpace | None = None
        self.slots: Slots | None = None
        if "sentence" in config.scopes:
            self.sentence_latent = sentence_space(config, self.detector)
            self.slots = infuse(freeze(self.decoder), config)
        self.generation_config = copy.deepcopy(self.decoder.generation_config)
        self.generation_config._from_model_config = False

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, nn.Module) or name == "tokenizer":
            self._scopes = {}  # They hold the part that this one replaces.
        if name == "detector":
            self.config.detector = value.config
        if name == "peft_config":  # Each of peft's ways to adapt layers ends by setting this.
            adapters.check_adapter(self)
            # Now of every layer, since a merge may change few.
            source, known = self._as_loaded
            everywhere = fingerprint(self.decoder, everywhere=True)
            self._as_loaded = source or self.config.base_decoder, {**everywhere, **known}
        super().__setattr__(name, value)

    def get_scope(self, name: str | None) -> Any:
        """The object that runs this scope, made when first used. `None` gives the base model's."""
        if (scope := self._scopes.get(name)) is None:
            with _MAKING_A_SCOPE:
                scope = self._scopes.get(name) or self._new_scope(name)
                self._scopes[name] = scope
        return scope

    def _new_scope(self, name: str | None) -> Scope:
        parts = self.decoder, self.detector, self.tokenizer, self.segmenter
        if name is None:
            return Scope(*parts)
        require_scope(self.config, name)
        if name == "text":
            return TextScope(*parts)
        if name == "sentence":
            assert self.sentence_latent and self.slots
            reads_source = self.config.rewrite_reads_source
            references = self.references if self.config.sentence_references else None
            own = self._sentence_encoder, self.sentence_latent, self.slots
            return SentenceScope(*parts, self._probe, *own, reads_source, references)
        if not (self.codebook and self.references):
            self._probe.require(name, self.decoder, self.device)
            self.codebook, self.references = untrained_parts(
                self.detector.router, self.get_input_embeddings(), self.segmenter, self.device
            )
        return WordScope(*parts, self._probe, self.codebook, self.references)

    def supports(self, scope: str) -> bool:
        """Whether the model has this scope, and its decoder gets it right. That takes a short trial."""
        try:
            self.get_scope(scope).check()
        except ValueError:
            return False
        return True

    def settings(self, generation_config: Any = None, /, **dials: Any) -> Settings:
        """A call's dials, checked, and filled in from the given generation config and then the model's."""
        if unknown := dials.keys() - set(DIALS):
            raise ValueError(f"Unknown option {min(unknown)!r}: choose from {', '.join(DIALS)}.")
        sources = vars(self.generation_config), getattr(generation_config, "__dict__", {}), dials
        merged = merged_dials({"scope": self.config.scope}, *sources)
        for name in {"topics", "purpose"} - dials.keys() if merged["scope"] != "text" else ():
            merged.pop(name, None)  # A default for text scope: the others keep nothing.
        return resolve(self.config, self.detector, self.sentence_latent, **merged)

    def scoring_settings(self, **dials: Any) -> Settings:
        """The settings of `forward`. Where text scope is the default, word scope takes its place."""
        if dials.get("scope") == "text" and dials.get("strength") != 0:
            raise ValueError(
                "scope='text' cannot score: a token's logits must not depend on the text after it. "
                "Use scope='words', which forward does by default."
            )
        scope = merged_dials({"scope": self.config.scope}, vars(self.generation_config), dials)["scope"]
        return self.settings(**dials | {"scope": "words" if scope == "text" else scope})

    @property
    def attributes(self) -> dict[str, list[str]]:
        """Each attribute that has a head, with its classes."""
        return self.detector.attributes

    @property
    def default_attributes(self) -> list[str]:
        """Those that are hidden unless a call names others."""
        return self.detector.default_attributes

    @property
    def segmenter(self) -> Segmenter:
        if self._segmenter is None or self.encoder.tokenizer is None:
            raise ValueError("This model cannot read text: build it with tokenizer= and encoder_tokenizer=.")
        return self._segmenter

    @property
    def encoder(self) -> SpanEncoder:
        return self.detector.encoder

    @property
    def sentence_encoder(self) -> SpanEncoder:
        """The one that sentence scope was trained on. It is loaded when first used."""
        return self._sentence_encoder(self.detector)

    @property
    def latent(self) -> LatentSpace:
        """The words' latent space, which is the detector's."""
        return self.detector.latent

    def add_head(self, head: DiceAttributeHead) -> None:
        """Hide one more attribute. Sentence scope gains it if the head was trained on this checkpoint."""
        self.detector.add_head(head)
        if self.sentence_latent and self.sentence_latent.fits(head):
            self.sentence_latent.add(head)

    def get_head(self, attribute: str) -> DiceAttributeHead:
        """An attribute's head as `add_head` takes it: for words, and for sentences if it reads those."""
        head, sentences = self.latent.head(attribute), self.sentence_latent
        return (
            head.with_sentences(sentences.head(attribute))
            if sentences and attribute in sentences.heads
            else head
        )

    @classmethod
    def from_base(
        cls,
        base: str | os.PathLike[str] | PreTrainedModel,
        *,
        tokenizer: Any = None,
        detector: str | os.PathLike[str] | DiceDetector | None = None,
        revision: str | None = None,
        trust_remote_code: bool | None = None,
        **options: Any,
    ) -> Self:
        """Attach to a model given by name, or to a loaded one, which is shared and left as it was.

        tokenizer: by default, the one that the model was loaded beside.
        detector: a folder, a Hub id or a loaded one; by default, the bundled one.

        Dials such as `attributes` become defaults. With a name, the rest (`dtype` ...) load the model.
        """
        dials, hub = take_dials(options), storage.take_hub_options(options)
        source = hub | {"revision": revision, "trust_remote_code": bool(trust_remote_code)}
        # Loading draws random numbers, which attaching should not.
        with torch.random.fork_rng(devices=[]):
            decoder, tokenizer, name = attaching.base_model(base, tokenizer, source, options)
        if not isinstance(detector, DiceDetector):
            detector = DiceDetector.from_pretrained(detector or dice_hf.bundled("detector"), **hub)
        fields = {"base_decoder": name, "base_decoder_revision": revision, "scopes": ["text", "words"]}
        config = DiceConfig.from_configs(detector.describe(), decoder.config, scope="text", **fields)
        bases.record_commit(config, "decoder", hub.get("cache_dir"))
        model = cls(config, decoder=decoder, tokenizer=tokenizer, detector=detector)
        placement.place_parts(model)
        model._finish_loading(dials)
        model.training = False  # Not `eval()`, which would reach the caller's model.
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
        **options: Any,
    ) -> Self:
        """Load a folder or a Hub repository, and the base models that it names.

        revision, subfolder: where the checkpoint is in its repository.
        token, cache_dir, local_files_only, force_download: for the checkpoint and both base models.
        base_decoder, base_decoder_revision: take the base model from elsewhere. `base_encoder` and
            `base_sentence_encoder` do the same, each with its revision.
        check_base_weights: refuse base weights other than those that the checkpoint was trained on.
        trust_remote_code: let the base models bring code, and pickled weights.

        Dials such as `strength` become defaults. The rest (`dtype`, `device_map` ...) go to the decoder.
        """
        dials, hub = take_dials(options), storage.take_hub_options(options)
        folder = storage.locate(pretrained_model_name_or_path, revision, subfolder, **hub)
        hub["trust_remote_code"] = bool(trust_remote_code)
        model = checkpoint.read(cls, folder, config, hub, check_base_weights, options)
        model.name_or_path = model.config.name_or_path = os.fspath(pretrained_model_name_or_path)
        if generation_config is not None:
            model.generation_config = copy.deepcopy(generation_config)
        model._finish_loading(dials)
        model._inherit(folder)
        return model.eval()

    def _finish_loading(self, dials: dict[str, Any]) -> None:
        self._remember_decoder()
        if self.generation_config.pad_token_id is None:
            # Or `generate` would choose the same token, and warn of it at each call.
            self.generation_config.pad_token_id = self.tokenizer.pad_token_id
        if dials:
            self.settings(**dials)
            if dials.keys() & {"attributes", "target"}:
                dials = {"attributes": None, "target": None} | dials
            vars(self.generation_config).update(dials)

    def _remember_decoder(self) -> None:
        self._as_loaded = self.config.base_decoder, fingerprint(self.decoder)

    def trained_state(self) -> dict[str, Tensor]:
        """Everything but the base models' own weights. A LoRA is ours only where there are slots to read."""
        return {
            name: value
            for name, value in self.state_dict().items()
            if not name.startswith(("detector.encoder.model.", "decoder."))
            or (self.slots and ".lora_" in name)
        }

    def save_pretrained(self, save_directory: str | os.PathLike[str], **options: Any) -> None:
        """Write the trained parts, the tokenizer and a card. A card that someone has edited is kept."""
        if options.pop("is_main_process", True):
            checkpoint.check_saveable(self)
            self._save(save_directory, **options)

    def _write(self, folder: Path) -> dict[str, Any]:
        return checkpoint.write(self, folder)

    def model_card(self, repo_id: str | None = None) -> str:
        return cards.model_card(self.config, repo_id)

    def push_to_hub(self, repo_id: str, **options: Any) -> CommitInfo:
        for part, name in (
            ("decoder", self.config.base_decoder),
            ("encoder", self.detector.config.base_encoder),
            ("sentence_encoder", self.config.base_sentence_encoder),
        ):
            if name and not cards.is_hub_id(name):
                warnings.warn(
                    f"The base {part} {name!r} is not a Hub id, so others cannot load this checkpoint "
                    f"without passing base_{part}= themselves.",
                    stacklevel=2,
                )
        return super().push_to_hub(repo_id, **options)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Nothing: a checkpoint imports the package, and holds no copy of its source."""

    @property
    def device(self) -> torch.device:
        """Where inputs go. The decoder's own answer is `meta` once it is offloaded."""
        return self.detector.device

    def get_input_embeddings(self) -> Any:
        return self.decoder.get_input_embeddings()

    def get_output_embeddings(self) -> Any:
        return self.decoder.get_output_embeddings()

    def resize_token_embeddings(self, *_: Any, **__: Any) -> None:
        raise ValueError("resize_token_embeddings is not supported: resize the base model, then train on it.")

    def set_attn_implementation(self, *args: Any, **options: Any) -> None:
        """Set the decoder's alone, as at loading."""
        self.decoder.set_attn_implementation(*args, **options)

    def activation_checkpointing_enable(
        self,
        activation_checkpointing_kwargs: dict[str, Any] | None = None,
        every_n_layers: int = 1,
        offload: bool = False,
    ) -> None:
        """Recompute the decoder's layers in the backward pass, in training and evaluation mode alike."""
        if offload or activation_checkpointing_kwargs not in (None, {}, {"use_reentrant": False}):
            raise ValueError("A DICE model checkpoints with use_reentrant=False, and takes no other option.")
        activation_checkpointing.enable(self.decoder, every_n_layers)

    def activation_checkpointing_disable(self) -> None:
        activation_checkpointing.disable(self.decoder)

    @property
    def is_activation_checkpointing(self) -> bool:
        return bool(activation_checkpointing.recomputed_layers(self.decoder))
