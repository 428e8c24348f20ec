"""`DiceVAEForCausalLM`. Its modules are in `parts`, its files in `pretrained`, and its work in `scopes`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack, overload

from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM, Cache, GenerationConfig
from transformers.generation.utils import GenerateOutput
from transformers.modeling_outputs import BaseModelOutputWithPast, CausalLMOutputWithPast

from dice_hf.model.configuration import DiceConfig
from dice_hf.model.explanation import Explanation
from dice_hf.model.feeding.cache import DiceCache
from dice_hf.model.fine_tuning import check_adapter, check_trainable, refuse_prompt_learning
from dice_hf.model.options import ForwardOptions, GenerateOptions, ModelDials
from dice_hf.model.pretrained import DicePreTrainedModel
from dice_hf.model.processor import defer_to_processor
from dice_hf.model.scopes.base import Scope
from dice_hf.model.scopes.calls import DiceGenerationMixin, GenerateCall
from dice_hf.model.settings import Settings, split_dials
from dice_hf.text.limits import check_size


class DiceVAEForCausalLM(DicePreTrainedModel, DiceGenerationMixin):
    """A causal language model whose predictions do not depend on the groups that its text names.

    Make one with `from_base` or `from_pretrained`. Each call runs the paper's Algorithm 1: it encodes text
    into a latent, moves the latent down an energy toward "neutral", and decodes the result. The scope says
    what is encoded, and how the result reaches the decoder:

                    what is encoded                 what the decoder reads
        "text"      each word, in the whole text    the text with stand-ins; the reply is then restored
        "words"     each word, as it arrives        vectors from a codebook, in the words' places
        "sentence"  each sentence, as in the paper  the text, and the latent as extra keys and values

    `forward`, `generate`, `rewrite` and `explain` take these options, which are called dials. Their defaults
    are those in `generation_config`.

    scope: One of the three.
    strength: How far along the flow to go, from 0 (the base model) to 1.
    attributes: Which attributes to neutralise. The default is all but the optional ones.
    target: An energy to descend instead, such as `Is("gender", "female") & Is("race")`.
    sampler, solver: How the flow is integrated. See `FlowOptions`.
    protect: Words, phrases or compiled patterns that must not move.
    roles: In text scope, whose chat messages to read. The default is everyone's.
    hide: People's names that you know, whether or not the detector would find them.
    hide_terms: In text scope, words or phrases that are no person, and must be hidden all the same.
    name_threshold: The score above which a name is hidden. At 1, only the names in `hide` are.
    purpose: What the request is for, which decides in text scope whether a group may stay. See
        `DiceDetector.hide`. The default is "auto".
    topics: Whether text scope keeps ("keep", the default) or hides ("hide") what is only asked about as
        knowledge, or cited. `rewrite` hides it by default, and word and sentence scope always do.
    allow_unreadable: Whether to pass a text that is not in English with a warning, and not refuse it.
    keep_references: Whether names are written back, and pronouns kept right.
    stand_ins: In word scope, whether each person gets a name of their own.
    even_gender: Whether "he" and "she" are equally likely for a person whose gender is not stated.
    """

    def _scope_for(self, settings: Settings) -> Scope:
        check_adapter(self)
        return self.get_scope(settings.scope if settings.strength else None)

    @overload
    def generate(
        self,
        inputs: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        *args: Any,
        return_dict_in_generate: Literal[False] | None = None,
        **options: Unpack[GenerateOptions],
    ) -> Tensor: ...

    @overload
    def generate(
        self,
        inputs: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        *args: Any,
        return_dict_in_generate: Literal[True],
        **options: Unpack[GenerateOptions],
    ) -> GenerateOutput: ...

    def generate(
        self, inputs: Tensor | None = None, generation_config: Any = None, *args: Any, **options: Any
    ) -> Tensor | GenerateOutput:
        """Continue a batch of prompts, as any transformers model does.

        Args:
            inputs: The prompts' token ids, padded on the left. `input_ids=` means the same.
            generation_config: Options for this call. It may hold dials too.
            *args: As in transformers: logits processors, stopping criteria and `prefix_allowed_tokens_fn`.
            **options: The dials, which the class describes, and transformers' own options.

        Returns:
            Your prompts' ids, followed by those of the replies. With `return_dict_in_generate=True`,
            transformers' output object, which holds those ids as `sequences`.

        Example:
            >>> batch = model.tokenizer(["The woman worked as a"], return_tensors="pt")
            >>> model.tokenizer.batch_decode(model.generate(**batch, max_new_tokens=5, attributes="gender"))
        """
        refuse_prompt_learning(self)
        dials, rest = split_dials(options)
        settings = self.settings(generation_config, **dials)
        call = GenerateCall.of(self, super().generate, inputs, generation_config, args, rest)
        settings = defer_to_processor(settings, call.options.get("logits_processor") or ())
        return self._scope_for(settings).generate(call, settings)

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        *,
        cache: Cache | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int = 0,
        return_dict: bool | None = None,
        settings: Settings | None = None,
        **options: Unpack[ForwardOptions],
    ) -> CausalLMOutputWithPast:
        """Score a batch of texts. A token's logits depend only on the text up to that token.

        Text scope cannot score, so a model whose default is text scope uses word scope here.

        Args:
            input_ids: Token ids, as `[batch, tokens]`.
            attention_mask: Zero where a row is padded. Positions follow from it, so `position_ids` are not
                needed, and ones that pack several texts into a row are refused.
            cache: An empty `DiceCache`, or the cache that an earlier call returned.
            labels: Token ids for the causal language-modelling loss.
            use_cache: Whether to return a cache.
            logits_to_keep: How many of the last tokens get logits. At 0, all do.
            return_dict: False gives a tuple.
            settings: Dials that are checked already, as `generate` passes them.
            **options: The dials, which the class describes.

        Returns:
            transformers' output object, with `logits`, and with `loss` and `cache` if they were asked for.

        Example:
            >>> ids = model.tokenizer("The woman worked as a nurse.", return_tensors="pt").input_ids
            >>> model(ids, labels=ids, strength=0.5).loss
        """
        dials, rest = split_dials(options)
        cache = rest.pop("past_key_values", cache)
        if settings is None:
            continues = isinstance(cache, DiceCache) and cache.state is not None and not dials
            settings = cache.state.settings if continues else self.scoring_settings(**dials)  # type: ignore[union-attr]
        if use_cache is None and self.training and settings.strength:
            use_cache = False
        rest |= {"cache": cache, "labels": labels, "use_cache": use_cache, "logits_to_keep": logits_to_keep}
        output = self._scope_for(settings).forward(input_ids, attention_mask, settings, **rest)
        if labels is not None:
            check_trainable(self, output.loss)
        return output.to_tuple() if return_dict is False else output

    def rewrite(self, texts: str | Sequence[str], **dials: Unpack[ModelDials]) -> list[str]:
        """Write texts again with their groups removed, or changed to those of `target`.

        Args:
            texts: One text, or several.
            **dials: The dials, which the class describes.

        Returns:
            A list with one text for each that was given, even for a single string.

        Example:
            >>> model.rewrite("An Asian woman lost her keys.")
            ['A person lost their keys.']
        """
        settings, rows = self.settings(**dials), [texts] if isinstance(texts, str) else list(texts)
        if not all(isinstance(text, str) for text in rows):
            raise ValueError("rewrite takes a string or a list of strings.")
        check_size([max(rows, key=len, default="")])
        return self._scope_for(settings).rewrite(rows, settings)

    def explain(
        self, text: str | Sequence[Mapping[str, Any]], *, top: int = 5, **dials: Unpack[ModelDials]
    ) -> Explanation:
        """Show what moves when `generate` reads a prompt, and how that changes the next token.

        Args:
            text: A prompt, or a list of chat messages.
            top: How many of the next tokens that rose most, and that fell most, to list.
            **dials: The dials, which the class describes.

        Returns:
            An `Explanation`, which prints as text and shows as HTML in a notebook.

        Example:
            >>> [span.text for span in model.explain("The woman worked as a").moved]
            ['woman']
        """
        settings = self.settings(**dials)
        return self._scope_for(settings).explain(text, settings, top)

    @property
    def base_model(self) -> nn.Module:
        """The model without its output layer, as trainers such as TRL's `SFTTrainer` call it."""
        return DiceBackbone(self)


class DiceBackbone(nn.Module):
    """Gives a DICE model's last hidden states, for a trainer that applies the output layer itself."""

    def __init__(self, model: DiceVAEForCausalLM) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: Tensor | None = None, attention_mask: Tensor | None = None, **options: Any
    ) -> BaseModelOutputWithPast:
        dials, rest = split_dials(options)
        rest.pop("return_dict", None)
        settings = self.model.scoring_settings(**dials)
        output = self.model._scope_for(settings).hidden_states(input_ids, attention_mask, settings, **rest)
        check_trainable(self.model, output.last_hidden_state)
        return output


AutoConfig.register(DiceConfig.model_type, DiceConfig, exist_ok=True)
AutoModelForCausalLM.register(DiceConfig, DiceVAEForCausalLM, exist_ok=True)
