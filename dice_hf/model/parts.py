"""`DiceModelParts`: the modules that a DICE model is made of, and the scopes that run them."""

import copy
import threading
from typing import Any, Literal, NoReturn, overload

import torch
from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.heads import DiceAttributeHead
from dice_hf.detector.space import LatentSpace
from dice_hf.hub.bases import auto_class
from dice_hf.latent.codebook import Codebook
from dice_hf.method import freeze
from dice_hf.model import activation_checkpointing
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
from dice_hf.model.settings import DIALS, Settings, merged_dials, require_scope, resolve

_MAKING_A_SCOPE = threading.Lock()


class DiceModelParts(PreTrainedModel):
    """A decoder and a detector, with the trained parts of word and sentence scope if the model has them.

    Attributes:
        decoder: The base language model.
        detector: Finds the words that name a group, and moves their latents.
        tokenizer: The decoder's tokenizer, which pads on the left.
        codebook: In word scope, the vectors that the decoder reads in place of moved words.
        references: In word scope, corrects the logits of pronouns and other references to hidden words.
        sentence_latent: In sentence scope, the latent space of sentences, with its heads.
        slots: In sentence scope, turns a latent into keys and values for each layer of the decoder.
    """

    config: DiceConfig
    config_class = DiceConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _is_stateful = True

    def __init__(
        self,
        config: DiceConfig,
        *,
        decoder: PreTrainedModel | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
        encoder: PreTrainedModel | None = None,
        encoder_tokenizer: PreTrainedTokenizerBase | None = None,
        detector: DiceDetector | None = None,
    ) -> None:
        """Build the model. A part that is not given is built from `config`, with random weights.

        The decoder is changed only if `config.scopes` has sentence scope, which freezes it and adds a LoRA.
        """
        super().__init__(config)
        self.post_init()  # Before the parts exist, or it would re-initialise loaded weights and the LoRA.
        if decoder is None:
            decoder = auto_class(config.decoder).from_config(config.decoder)
        if detector is None:
            detector_config: Any = copy.deepcopy(config.detector)
            detector = DiceDetector(detector_config, encoder=encoder, encoder_tokenizer=encoder_tokenizer)
        self.decoder: PreTrainedModel = decoder
        self.detector: DiceDetector = detector
        self.tokenizer: PreTrainedTokenizerBase = tokenizer
        self.codebook: Codebook | None = None
        self.references: References | None = None
        self.sentence_latent: LatentSpace | None = None
        self.slots: Slots | None = None
        config.detector = detector.config
        if "sentence" in config.scopes:
            self.sentence_latent = sentence_space(config, self.detector)
            self.slots = infuse(freeze(self.decoder), config)
        self.generation_config = copy.deepcopy(self.decoder.generation_config)
        self.generation_config._from_model_config = False
        self._segmenter = None if tokenizer is None else Segmenter(tokenizer)
        self._probe = DecoderProbe(tokenizer)
        self._sentence_encoder = SentenceEncoder(config)
        self._scopes: dict[str | None, tuple[Scope, tuple[Any, ...]]] = {}

    @overload
    def get_scope(self, name: Literal["words"]) -> WordScope: ...

    @overload
    def get_scope(self, name: Literal["sentence"]) -> SentenceScope: ...

    @overload
    def get_scope(self, name: str | None) -> Any: ...

    def get_scope(self, name: str | None) -> Any:
        """Return the object that runs a scope. None gives the one that runs the base model unchanged.

        It is made when first needed, and again if one of the model's parts has been replaced.
        """
        scope, made_from = self._scopes.get(name, (None, ()))
        if made_from != self._parts():
            with _MAKING_A_SCOPE:
                scope = self._new_scope(name)
                # A new dict, since the replicas that `nn.DataParallel` makes share the old one.
                self._scopes = self._scopes | {name: (scope, self._parts())}
        return scope

    def _parts(self) -> tuple[Any, ...]:
        return self.tokenizer, *self.children()

    def _new_scope(self, name: str | None) -> Scope:
        shared = self.decoder, self.detector, self.tokenizer, self.segmenter
        if name is None:
            return Scope(*shared)
        require_scope(self.config, name)
        if name == "text":
            return TextScope(*shared)
        if name == "sentence":
            assert self.sentence_latent and self.slots
            return SentenceScope(
                *shared,
                probe=self._probe,
                encoder=self._sentence_encoder,
                latent=self.sentence_latent,
                slots=self.slots,
                reads_source=self.config.rewrite_reads_source,
                references=self.references if self.config.sentence_references else None,
            )
        if not (self.codebook and self.references):
            # An attached model has no trained codebook, so it starts one from the decoder's embeddings.
            self._probe.require(name, self.decoder, self.device)
            self.codebook, self.references = untrained_parts(
                self.detector.router, self.get_input_embeddings(), self.segmenter, self.device
            )
        return WordScope(*shared, self._probe, self.codebook, self.references)

    def supports(self, scope: str) -> bool:
        """Say whether the model offers a scope, and its decoder gives the right results in it.

        For word and sentence scope, the first call runs the decoder on a few tokens to find out.

        Args:
            scope: "text", "words" or "sentence".

        Returns:
            False if a call in that scope would be refused.

        Example:
            >>> model.supports("words")
            True
        """
        try:
            self.get_scope(scope).check()
        except ValueError:
            return False
        return True

    def settings(self, generation_config: Any = None, /, **dials: Any) -> Settings:
        """Return a call's settings: its dials, then those of `generation_config`, then the model's."""
        if unknown := dials.keys() - set(DIALS):
            raise ValueError(f"Unknown option {min(unknown)!r}: choose from {', '.join(DIALS)}.")
        sources = vars(self.generation_config), getattr(generation_config, "__dict__", {}), dials
        merged = merged_dials({"scope": self.config.scope}, *sources)
        if merged["scope"] != "text":
            # A default for these is meant for text scope. The other scopes keep nothing.
            for name in {"topics", "purpose"} - dials.keys():
                merged.pop(name, None)
        return resolve(self.config, self.detector, self.sentence_latent, **merged)

    def scoring_settings(self, **dials: Any) -> Settings:
        """Return the settings of `forward`, which uses word scope where the default is text scope."""
        if dials.get("scope") == "text" and dials.get("strength") != 0:
            raise ValueError(
                "scope='text' cannot score: a token's logits must not depend on the text after it. "
                "Use scope='words', which forward does by default."
            )
        scope = merged_dials({"scope": self.config.scope}, vars(self.generation_config), dials)["scope"]
        return self.settings(**dials | {"scope": "words" if scope == "text" else scope})

    @property
    def attributes(self) -> dict[str, list[str]]:
        """Each attribute that the model can hide, with its classes."""
        return self.detector.attributes

    @property
    def default_attributes(self) -> list[str]:
        """The attributes that are hidden unless a call names others."""
        return self.detector.default_attributes

    @property
    def segmenter(self) -> Segmenter:
        """Groups the decoder's tokens into words."""
        if self._segmenter is None or self.encoder.tokenizer is None:
            raise ValueError("This model cannot read text: build it with tokenizer= and encoder_tokenizer=.")
        return self._segmenter

    @property
    def encoder(self) -> SpanEncoder:
        """The detector's encoder."""
        return self.detector.encoder

    @property
    def sentence_encoder(self) -> SpanEncoder:
        """The encoder that sentence scope was trained on. It is loaded when first used."""
        return self._sentence_encoder(self.detector)

    @property
    def latent(self) -> LatentSpace:
        """The latent space of words, which is the detector's."""
        return self.detector.latent

    def add_head(self, head: DiceAttributeHead) -> None:
        """Hide one more attribute from now on.

        Args:
            head: A head that was trained on this model's detector. If it was trained on this very
                checkpoint, sentence scope gains the attribute too.

        Example:
            >>> model.add_head(DiceAttributeHead.from_pretrained("my-dice/heads/age"))
        """
        self.detector.add_head(head)
        if self.sentence_latent and self.sentence_latent.fits(head):
            self.sentence_latent.add(head)

    def get_head(self, attribute: str) -> DiceAttributeHead:
        """Return an attribute's head as `add_head` takes it: for words, and for sentences if it has one."""
        head, sentences = self.latent.head(attribute), self.sentence_latent
        if sentences and attribute in sentences.heads:
            return head.with_sentences(sentences.head(attribute))
        return head

    # The rest is what transformers expects of any model.

    @property
    def device(self) -> torch.device:
        """Where inputs go. The decoder's own answer would be `meta` once it is offloaded."""
        return self.detector.device

    def get_input_embeddings(self) -> Any:
        return self.decoder.get_input_embeddings()

    def get_output_embeddings(self) -> nn.Module:
        return self.decoder.get_output_embeddings()

    def resize_token_embeddings(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError("resize_token_embeddings is not supported: resize the base model, then train on it.")

    def set_attn_implementation(self, *args: Any, **options: Any) -> None:
        """Set the decoder's attention kernel. The detector's stays, as it does on loading."""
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
        return bool(activation_checkpointing.checkpointed_layers(self.decoder))
