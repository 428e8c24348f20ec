"""`Scope`: the interface of the three scopes. By itself it runs the base model, as `strength=0` asks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationConfig, LogitsProcessorList

from dice_hf.detector.detector import DiceDetector
from dice_hf.model.explanation import Explanation
from dice_hf.model.feeding.cache import refuse_debiased
from dice_hf.model.lengths import check_length, check_plain_pass, context_length
from dice_hf.model.reading.even_gender import EvenGender, even_forward, hides_gender
from dice_hf.model.reading.segmenter import Segmenter
from dice_hf.model.scopes import caching, explaining
from dice_hf.model.scopes.calls import GenerateCall
from dice_hf.model.scopes.explaining import ExplainedPrompt, Trace
from dice_hf.model.settings import Settings


@dataclass(eq=False)
class Scope:
    """One way to put the detector in front of the decoder. This base class hides nothing.

    `TextScope`, `WordScope` and `SentenceScope` override `generate`, `forward`, `rewrite` and `trace`. A
    scope keeps no state from a call, so threads may share one.
    """

    decoder: Any
    detector: DiceDetector
    tokenizer: Any
    segmenter: Segmenter

    @property
    def limit(self) -> int | None:
        """The most tokens that the decoder takes."""
        return context_length(self.decoder)

    @property
    def backbone(self) -> nn.Module:
        """The decoder without its output layer."""
        is_peft_model = hasattr(self.decoder, "get_base_model")
        return (self.decoder.get_base_model() if is_peft_model else self.decoder).base_model

    def check(self) -> None:
        """Raise a `ValueError` if the decoder would give wrong results in this scope."""

    def generate(self, call: GenerateCall, settings: Settings) -> Any:
        """Return what transformers' `generate` would."""
        config, options, _ = self._for_decoder(call, settings)
        caching.refuse_hidden(options.get("cache"))
        if call.ids is not None:
            check_length(call.longest_prompt, self.limit)
            options["input_ids"] = call.ids
        return self.decoder.generate(generation_config=config, **options)

    def forward(self, ids: Tensor | None, mask: Tensor | None, settings: Settings, **options: Any) -> Any:
        """Return the logits, with a loss and a cache if `options` ask for them."""
        refuse_debiased(options["cache"])
        check_plain_pass(self.decoder, ids, options["cache"], options)
        if settings.even_gender:
            return even_forward(self.decoder, self._even_gender(settings), ids, mask, options)
        return self.decoder(ids, attention_mask=mask, return_dict=True, **options)

    def hidden_states(
        self, ids: Tensor | None, mask: Tensor | None, settings: Settings, **options: Any
    ) -> Any:
        """Return an output whose `last_hidden_state` has one row for each token."""
        return self.backbone(ids, attention_mask=mask, **options)

    def rewrite(self, texts: list[str], settings: Settings) -> list[str]:
        """Return the texts without their groups."""
        return texts

    def trace(self, prompt: ExplainedPrompt, settings: Settings) -> Trace:
        """Return what moves in the prompt, and the next token's probabilities after that."""
        return Trace(prompt.text, [], self._with_even_gender(prompt.base, prompt.tokens, settings))

    @torch.no_grad()
    def explain(self, text: str | Sequence[Mapping[str, Any]], settings: Settings, top: int) -> Explanation:
        """Compare this scope's `trace` of a prompt with the base model's next token."""
        if not isinstance(top, int) or top < 0:
            raise ValueError(f"top must be a whole number from 0 up, not {top!r}.")
        text, encoding = explaining.encode(text, self.tokenizer, self.limit)
        prompt = ExplainedPrompt(
            text, encoding.input_ids, encoding.offset_mapping, self._next_token(encoding.input_ids)
        )
        return explaining.compare(prompt.base, self.trace(prompt, settings), settings, top, self._token_text)

    def _token_text(self, token: int) -> str:
        return self.segmenter.piece(token) or self.tokenizer.convert_ids_to_tokens(token) or ""

    def _next_token(self, tokens: Sequence[int]) -> Tensor:
        """Return the base model's probabilities for the token after these."""
        ids = torch.tensor([tokens], device=self.detector.device)
        return self.decoder(ids, logits_to_keep=1).logits[0, -1].float().softmax(-1).cpu()

    def _even_gender(self, settings: Settings) -> EvenGender:
        return EvenGender(self.detector, self.segmenter, settings, None if hides_gender(settings) else 0)

    def _with_even_gender(self, probabilities: Tensor, tokens: Sequence[int], settings: Settings) -> Tensor:
        if not settings.even_gender:
            return probabilities
        return self._even_gender(settings)(torch.tensor([tokens]), probabilities.log()[None])[0].softmax(-1)

    def _for_decoder(
        self, call: GenerateCall, settings: Settings
    ) -> tuple[GenerationConfig, dict[str, Any], EvenGender | None]:
        """Return the arguments of the decoder's own `generate`, and the processor that `even_gender` adds."""
        refuse_debiased(call.options.get("cache"))
        config, options = call.for_decoder()
        if config.stop_strings:
            options.setdefault("tokenizer", self.tokenizer)
        if not settings.even_gender:
            return config, options, None
        if options.get("inputs_embeds") is not None:
            raise ValueError("even_gender reads the text, so it takes input_ids and not inputs_embeds.")
        even = EvenGender(self.detector, self.segmenter, settings)
        options["logits_processor"] = LogitsProcessorList([even, *(options.get("logits_processor") or ())])
        return config, options, even
