"""`DiceVAEForCausalLM`: its parts, and the causal forward pass."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutputWithPast

from dice_hf.detector.configuration import SHARED, detector_config
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.heads import DiceAttributeHead
from dice_hf.detector.space import LatentSpace
from dice_hf.latent.codebook import Codebook
from dice_hf.method import freeze
from dice_hf.model.attaching import AttachingMixin
from dice_hf.model.checkpoint import CheckpointMixin, take_dials
from dice_hf.model.configuration import DiceConfig
from dice_hf.model.evening import Evener, evened_pass
from dice_hf.model.explaining import Explainer
from dice_hf.model.explanation import Explanation
from dice_hf.model.feeding import Feeder
from dice_hf.model.fitness import Fitness
from dice_hf.model.generation import DiceGenerationMixin
from dice_hf.model.lengths import check_length, check_plain_pass
from dice_hf.model.recomputing import RecomputingMixin
from dice_hf.model.sentence.infusion import Slots, infuse
from dice_hf.model.sentence.rewriting import SentenceWriter
from dice_hf.model.settings import COLLAPSE_FROM, DIALS, Settings, merged_dials, refuse_unsupported, resolve
from dice_hf.model.support import auto_class
from dice_hf.model.text.prompts import Prompts
from dice_hf.model.words.cache import DiceCache, refuse_debiased
from dice_hf.model.words.references import References
from dice_hf.model.words.rewriting import rewrite_words
from dice_hf.model.words.segmenter import Segmenter
from dice_hf.model.words.vectors import Codebooks, Embedder
from dice_hf.text.limits import check_size


class DiceVAEForCausalLM(
    AttachingMixin, CheckpointMixin, RecomputingMixin, PreTrainedModel, DiceGenerationMixin
):
    """A causal language model whose predictions do not depend on the groups that its text names.

    `forward`, `generate`, `rewrite` and `explain` take these dials, which default to `generation_config`'s:

    strength: how far along the flow, from 0 (the base model) to 1.
    attributes: which to neutralise; by default, all but the optional ones.
    target: an energy to descend instead, such as `Is("gender", "female") & Is("race")`.
    scope: what the decoder gets: the hidden `"text"`, embeddings for `"words"`, or a `"sentence"` latent.
    sampler, solver: how the flow is integrated; see `FlowOptions`.
    protect: words, phrases or compiled patterns that must not move.
    roles: in text scope, whose chat messages to read; all by default.
    hide: people's names that are known, whether or not the detector would find them.
    keep_references: whether names are written back, and pronouns kept right.
    stand_ins: in word scope, whether each person gets a name of their own.
    even_gender: whether "he" and "she" are equally likely for a person whose gender is not stated.
    """

    config_class = DiceConfig
    _supports_sdpa = True
    _is_stateful = True
    codebook: Codebook | None
    references: References | None
    slots: Slots | None
    _codebooks: Codebooks | None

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
            fields = {
                name: getattr(config, name) for name in (*SHARED, "base_fingerprints", "detector_training")
            }
            own = detector_config(fields | {"encoder": copy.deepcopy(config.encoder)})
            detector = DiceDetector(own, encoder=encoder, encoder_tokenizer=encoder_tokenizer)
        self.detector = detector
        self.tokenizer = tokenizer
        self._segmenter = None if tokenizer is None else Segmenter(tokenizer)
        self._fitness = Fitness(tokenizer)
        self._prompts: tuple[Any, Prompts] | None = None

        self.codebook = self.references = self.slots = self._codebooks = None
        if "words" in config.scopes:
            embedding = self.decoder.get_input_embeddings()
            self.codebook = Codebook(len(detector.router.entries), embedding.embedding_dim)
            self.references = References(detector.router, self._segmenter)
            self.start_routing()
        if "sentence" in config.scopes:
            self.slots = infuse(freeze(self.decoder), config)
        self.generation_config = copy.deepcopy(self.decoder.generation_config)
        self.generation_config._from_model_config = False

    def start_routing(self) -> None:
        """Lead the detector's entries to their codebooks."""
        if self.codebook and self._segmenter:
            embedding = self.get_input_embeddings()
            self._codebooks = Codebooks(self.codebook, self.detector.latent, embedding, self._segmenter)

    def start_codebook(self) -> None:
        """Give word scope its untrained form, from the decoder's own embeddings."""
        if self.codebook and self.references:
            Embedder(self.get_input_embeddings(), self.segmenter, self.device).fill(
                self.codebook, self.detector.router
            )
            self.references.fill_pool(self.detector.router)

    def get_input_embeddings(self) -> Any:
        return self.decoder.get_input_embeddings()

    def resize_token_embeddings(self, *_: Any, **__: Any) -> None:
        raise ValueError("resize_token_embeddings is not supported: resize the base model, then train on it.")

    def set_attn_implementation(self, *args: Any, **options: Any) -> None:
        """The decoder's alone, as at loading."""
        self.decoder.set_attn_implementation(*args, **options)

    def get_output_embeddings(self) -> Any:
        return self.decoder.get_output_embeddings()

    @property
    def device(self) -> torch.device:
        """Where inputs go. The decoder's own answer is `meta` once it is offloaded."""
        return self.detector.device

    @property
    def encoder(self) -> SpanEncoder:
        return self.detector.encoder

    @property
    def latent(self) -> LatentSpace:
        return self.detector.latent

    @property
    def attributes(self) -> dict[str, list[str]]:
        """Each attribute that has a head, with its classes."""
        return self.detector.attributes

    @property
    def default_attributes(self) -> list[str]:
        return self.detector.default_attributes

    def add_head(self, head: DiceAttributeHead) -> None:
        """Steer by one more attribute. The head must have been trained on this latent space."""
        self.detector.add_head(head)

    @property
    def segmenter(self) -> Segmenter:
        if self._segmenter is None or self.encoder.tokenizer is None:
            raise ValueError(
                "This model cannot read text: pass tokenizer= and encoder_tokenizer= to build it."
            )
        return self._segmenter

    @property
    def prompts(self) -> Prompts:
        """Made again if the tokenizer has been given another chat template."""
        template = getattr(self.tokenizer, "chat_template", None)
        if self._prompts is None or self._prompts[0] != template:
            self._prompts = template, Prompts(self.tokenizer, self.segmenter.codec)
        return self._prompts[1]

    @property
    def feeder(self) -> Feeder:
        segmenter, limit = self.segmenter, self.config.max_position_embeddings
        assert self._codebooks and self.references, "`settings` refuses a scope that the model lacks"
        return Feeder(
            self.decoder,
            self.detector,
            segmenter,
            self._codebooks,
            self.references,
            self.slots,
            limit,
            self._fitness,
        )

    @property
    def sentence_writer(self) -> SentenceWriter:
        return SentenceWriter(self.feeder, self.tokenizer.eos_token_id, self.config.rewrite_reads_source)

    def settings(self, generation_config: Any = None, /, **dials: Any) -> Settings:
        """Check a call's dials, and fill in the rest from the given generation config, then the model's."""
        if unknown := dials.keys() - set(DIALS):
            raise ValueError(f"Unknown option {min(unknown)!r}: choose from {', '.join(DIALS)}.")
        sources = vars(self.generation_config), getattr(generation_config, "__dict__", {}), dials
        return resolve(self.config, self.detector, **merged_dials(*sources))

    def scoring_settings(self, **dials: Any) -> Settings:
        """Those of `forward`. Where text scope is the default, word scope takes its place."""
        if dials.get("scope") == "text" and dials.get("strength") != 0:
            raise ValueError(
                "scope='text' cannot score: a token's logits must not depend on the text after it. "
                "Use scope='words', which forward does by default."
            )
        scope = merged_dials({"scope": self.config.scope}, vars(self.generation_config), dials)["scope"]
        return self.settings(**dials | {"scope": "words" if scope == "text" else scope})

    def rewrite(self, texts: str | Sequence[str], **dials: Any) -> list[str]:
        """Each text with its groups removed, or changed to the target's."""
        settings, rows = self.settings(**dials), [texts] if isinstance(texts, str) else list(texts)
        if not all(isinstance(text, str) for text in rows):
            raise ValueError("rewrite takes a string or a list of strings.")
        check_size([max(rows, key=len, default="")])
        if settings.strength and settings.scope == "sentence":
            return self.sentence_writer.rewrite(rows, settings)
        if settings.strength < COLLAPSE_FROM:
            return rows  # A word is replaced or not, and this near the start it is still itself.
        if settings.stand_ins:
            return [hidden.text for hidden in self.detector.hide_each(rows, settings)]
        return rewrite_words(self.feeder, rows, settings)

    def explain(self, text: str | Sequence[Mapping[str, Any]], *, top: int = 5, **dials: Any) -> Explanation:
        """What moves when `generate` reads this text or chat, and the `top` next tokens that change most."""
        settings = self.settings(**dials)
        reader = self.prompts if settings.scope == "text" or not settings.strength else self.feeder
        return Explainer(self.decoder, self.detector, self.tokenizer, self.segmenter, settings).explain(
            text, reader, top
        )

    def check_length(self, tokens: int) -> None:
        check_length(tokens, self.config.max_position_embeddings)

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        *,
        cache: Any = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int = 0,
        return_dict: bool | None = None,
        settings: Settings | None = None,
        **options: Any,
    ) -> Any:
        """One row of logits for each token, which depends on the text up to that token alone.

        Positions follow from `attention_mask`. `position_ids` that start again within a row are refused.
        """
        dials = take_dials(options)
        cache = options.pop("past_key_values", cache)
        if settings is None:
            started = isinstance(cache, DiceCache) and cache.settings is not None and not dials
            settings = cache.settings if started else self.scoring_settings(**dials)
        if settings.strength == 0:
            refuse_debiased(cache)
            check_plain_pass(self.decoder, input_ids, cache, options)
            passed = {
                "cache": cache,
                "labels": labels,
                "use_cache": use_cache,
                "logits_to_keep": logits_to_keep,
            }
            if settings.even_gender:
                evener = Evener(self.detector, self.segmenter, settings)
                output = evened_pass(self.decoder, evener, input_ids, attention_mask, passed | options)
                return output.to_tuple() if return_dict is False else output
            return self.decoder(
                input_ids, attention_mask=attention_mask, return_dict=return_dict, **passed, **options
            )

        loss_options = {name: options.pop(name, None) for name in ("num_items_in_batch", "shift_labels")}
        positions = options.pop("position_ids", None)
        refuse_unsupported(options)
        if input_ids is None or input_ids.ndim != 2 or not input_ids.numel():
            raise ValueError("input_ids must be [batch, tokens], with at least one token.")
        if not isinstance(logits_to_keep, int) or (attention_mask is not None and attention_mask.ndim != 2):
            raise ValueError("A DICE model takes an int as logits_to_keep, and a 2D attention_mask.")
        if cache is not None and not isinstance(cache, DiceCache):
            raise ValueError(
                "A plain cache does not know what moved. Pass a dice_hf.DiceCache(), or the one returned."
            )

        # Words are read on the host. Both tensors go there in one copy, since each copy waits for the device.
        real = torch.ones_like(input_ids) if attention_mask is None else attention_mask.to(input_ids)
        ids, mask = torch.stack([input_ids, real[:, -input_ids.shape[1] :]]).cpu().numpy()
        self.check_length(int((mask > 0).sum(1).max()))
        keep = min(logits_to_keep or ids.shape[1], ids.shape[1])
        if positions is not None:
            rows = zip(np.broadcast_to(positions.cpu().numpy(), ids.shape), mask > 0, strict=True)
            if any((np.diff(row[real]) < 1).any() for row, real in rows):
                raise ValueError("position_ids that pack several texts in a row are not supported.")
        by_prefix = settings.scope == "sentence" and keep > 1
        if use_cache is None:
            usual = getattr(self.decoder.config.get_text_config(decoder=True), "use_cache", True)
            use_cache = usual and not (by_prefix or self.training)
        cached = cache is not None or bool(use_cache)
        if by_prefix:
            if cached:
                raise ValueError(
                    "In sentence scope, use_cache needs logits_to_keep=1: each prefix has its own latent."
                )
            ends = range(ids.shape[1] - keep + 1, ids.shape[1] + 1)
            steps = [
                self.feeder.step(ids[:, :n], mask[:, :n] > 0, 1, DiceCache(), settings, False) for n in ends
            ]
            logits = torch.cat(steps, 1)
        else:
            cache = DiceCache() if cache is None else cache
            logits = self.feeder.step(ids, mask > 0, keep, cache, settings, cached)

        loss = None
        if labels is not None:
            loss = self.decoder.loss_function(logits, labels, logits.shape[-1], **loss_options)
            assert self.codebook
            # Where nothing moved no trained part is in the graph, and `backward` would fail.
            loss = loss + 0 * self.codebook.unspaced.sum().to(loss)
        output = CausalLMOutputWithPast(loss=loss, logits=logits, cache=cache if cached else None)
        return output.to_tuple() if return_dict is False else output


AutoConfig.register(DiceConfig.model_type, DiceConfig, exist_ok=True)
AutoModelForCausalLM.register(DiceConfig, DiceVAEForCausalLM, exist_ok=True)
