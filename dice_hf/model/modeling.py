"""`DiceVAEForCausalLM`. Its parts, loading and saving are in `pretrained`, and the work is done by scopes."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from dice_hf.model.adapters import refuse_prompt_learning
from dice_hf.model.configuration import DiceConfig
from dice_hf.model.explanation import Explanation
from dice_hf.model.feeding.cache import DiceCache
from dice_hf.model.pretrained import DicePreTrainedModel
from dice_hf.model.processor import defer_to_processor
from dice_hf.model.scopes.base import Scope
from dice_hf.model.scopes.calls import DiceGenerationMixin, GenerateCall
from dice_hf.model.settings import Settings, take_dials
from dice_hf.text.limits import check_size


class DiceVAEForCausalLM(DicePreTrainedModel, DiceGenerationMixin):
    """A causal language model whose predictions do not depend on the groups that its text names.

    Each call runs the paper's Algorithm 1. The scope says on what, and how the result reaches the decoder:

                    1. encode                      2. descend      3. decode
        "text"      each word, in the whole text   the energy of   the text with stand-ins; restore the reply
        "words"     each word, as it arrives       the heads, by   codebook vectors in the words' places
        "sentence"  each sentence                  an ODE          the latent, as key/value slots

    `forward`, `generate`, `rewrite` and `explain` take these dials, which default to `generation_config`'s:

    scope: one of the three.
    strength: how far along the flow, from 0 (the base model) to 1.
    attributes: which to neutralise; by default, all but the optional ones.
    target: an energy to descend instead, such as `Is("gender", "female") & Is("race")`.
    sampler, solver: how the flow is integrated; see `FlowOptions`.
    protect: words, phrases or compiled patterns that must not move.
    roles: in text scope, whose chat messages to read; all by default.
    hide: people's names that are known, whether or not the detector would find them.
    hide_terms: in text scope, words or phrases that are no person, and must be hidden all the same.
    name_threshold: the score above which a name is hidden. At 1, only the names in `hide` are.
    purpose: what the request is for, which decides in text scope whether a group may stay; see
        `DiceDetector.hide`. The default is "auto".
    topics: whether text scope keeps ("keep", the default) or hides ("hide") what is only asked about as
        knowledge, or cited. `rewrite` hides it by default, and word and sentence scope always do.
    allow_unreadable: pass a text that is not in English with a warning, and do not refuse it.
    keep_references: whether names are written back, and pronouns kept right.
    stand_ins: in word scope, whether each person gets a name of their own.
    even_gender: whether "he" and "she" are equally likely for a person whose gender is not stated.
    """

    def _scope_of(self, settings: Settings) -> Scope:
        return self.get_scope(settings.scope if settings.strength else None)

    def generate(
        self, inputs: Tensor | None = None, generation_config: Any = None, *args: Any, **options: Any
    ) -> Any:
        """As any transformers model's, with the dials as further options."""
        refuse_prompt_learning(self)
        settings = self.settings(generation_config, **take_dials(options))
        call = GenerateCall.of(self, super().generate, inputs, generation_config, args, options)
        settings = defer_to_processor(settings, call.options.get("logits_processor") or ())
        return self._scope_of(settings).generate(call, settings)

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
        dials, cache = take_dials(options), options.pop("past_key_values", cache)
        if settings is None:
            started = isinstance(cache, DiceCache) and cache.settings is not None and not dials
            settings = cache.settings if started else self.scoring_settings(**dials)
        if use_cache is None and self.training and settings.strength:
            use_cache = False
        options |= {
            "cache": cache,
            "labels": labels,
            "use_cache": use_cache,
            "logits_to_keep": logits_to_keep,
        }
        output = self._scope_of(settings).forward(input_ids, attention_mask, settings, **options)
        return output.to_tuple() if return_dict is False else output

    def rewrite(self, texts: str | Sequence[str], **dials: Any) -> list[str]:
        """Each text with its groups removed, or changed to the target's."""
        settings, rows = self.settings(**dials), [texts] if isinstance(texts, str) else list(texts)
        if not all(isinstance(text, str) for text in rows):
            raise ValueError("rewrite takes a string or a list of strings.")
        check_size([max(rows, key=len, default="")])
        return self._scope_of(settings).rewrite(rows, settings)

    def explain(self, text: str | Sequence[Mapping[str, Any]], *, top: int = 5, **dials: Any) -> Explanation:
        """What moves when `generate` reads this text or chat, and the `top` next tokens that change most."""
        settings = self.settings(**dials)
        return self._scope_of(settings).explain(text, settings, top)


AutoConfig.register(DiceConfig.model_type, DiceConfig, exist_ok=True)
AutoModelForCausalLM.register(DiceConfig, DiceVAEForCausalLM, exist_ok=True)
