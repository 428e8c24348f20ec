"""Text scope: hide the prompt, run the decoder's own `generate`, and restore what it wrote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, StoppingCriteriaList

from dice_hf.model.explanation import KeptSpan, MovedSpan
from dice_hf.model.lengths import check_length
from dice_hf.model.reading.even_gender import hides_gender
from dice_hf.model.scopes import caching
from dice_hf.model.scopes.base import Scope
from dice_hf.model.scopes.calls import REFUSED_IN_EVERY_SCOPE, GenerateCall
from dice_hf.model.scopes.explaining import ExplainedPrompt, Trace, moved_word
from dice_hf.model.scopes.text.aligning import is_per_token, realign
from dice_hf.model.scopes.text.prompts import HiddenPrompt, PromptHider
from dice_hf.model.scopes.text.replies import RestoringStreamer, TokenRestorer
from dice_hf.model.scopes.text.stopping import AfterUsersPrompt, RestoredStops, touched_by_restoring
from dice_hf.model.settings import Settings
from dice_hf.text.hiding import linked_mentions


def _end_tokens(config: GenerationConfig) -> list[int]:
    ends = config.eos_token_id
    return [] if ends is None else torch.as_tensor(ends).flatten().tolist()


def _pad_token(config: GenerationConfig) -> int:
    return next(iter(_end_tokens(config)), 0) if config.pad_token_id is None else int(config.pad_token_id)


def _unpadded(ids: Tensor, mask: Tensor | None, config: GenerationConfig) -> tuple[list[list[int]], Tensor]:
    """Return each row's tokens without padding, and which of `ids` those are."""
    if mask is None:  # As in transformers, a padding token is taken for padding unless it ends texts too.
        padded = config.pad_token_id is not None and _pad_token(config) not in _end_tokens(config)
        mask = ids != _pad_token(config) if padded else torch.ones_like(ids)
    ids, mask = torch.stack([ids, mask.to(ids)]).cpu()
    return [row[real].tolist() for row, real in zip(ids, mask > 0, strict=True)], mask > 0


def _left_padded(prompts: Sequence[HiddenPrompt], pad: int, like: Tensor) -> tuple[Tensor, Tensor]:
    width = max(len(prompt.tokens) for prompt in prompts)
    rows = [[-1] * (width - len(prompt.tokens)) + prompt.tokens for prompt in prompts]
    ids = torch.tensor(rows, device=like.device)
    return ids.masked_fill(ids < 0, pad), (ids >= 0).long()


def _restored(written: Tensor, replies: Sequence[TokenRestorer], pad: int) -> Tensor:
    """Return the restored replies, padded on the right."""
    rows = [reply.feed(row) + reply.finish() for reply, row in zip(replies, written.tolist(), strict=True)]
    longest = max(map(len, rows))
    return written.new_tensor([row + [pad] * (longest - len(row)) for row in rows])


def _check_fit(given: int, hidden: int, new: int, limit: int | None) -> None:
    """Raise if hiding made the prompt too long. If it was too long before, the decoder raises."""
    needed = max(new - 1, 0)  # The last new token is never read.
    if limit and (hidden > limit or hidden + needed > limit >= given + needed):
        raise ValueError(
            f"Once hidden, the prompt of {given} tokens has {hidden}, and the decoder's limit is {limit}. "
            f"Shorten it{', or ask for fewer new tokens' * (hidden <= limit)}."
        )


def _shift_lengths(config: GenerationConfig, by: int, limit: int | None) -> None:
    """Make `max_length` count the user's prompt, so that it leaves as many new tokens as without DICE."""
    for total, new in (("max_length", "max_new_tokens"), ("min_length", "min_new_tokens")):
        length = getattr(config, total)
        if length and getattr(config, new) is None:
            shifted = max(0, length + by)
            setattr(config, total, min(shifted, limit) if limit and length <= limit else shifted)


@dataclass(eq=False)
class TextScope(Scope):
    """Hides the whole prompt at once, and gives the decoder an ordinary text. It cannot score."""

    _prompts: tuple[Any, PromptHider] | None = field(default=None, init=False)

    @property
    def prompts(self) -> PromptHider:
        """Hides the tokens of prompts. It is made again if the tokenizer gets another chat template."""
        template = getattr(self.tokenizer, "chat_template", None)
        if self._prompts is None or self._prompts[0] != template:
            self._prompts = template, PromptHider(self.tokenizer, self.segmenter.codec)
        return self._prompts[1]

    def generate(self, call: GenerateCall, settings: Settings) -> Any:
        call.check_left_padding()
        if call.ids is None and call.options.get("inputs_embeds") is None:
            return super().generate(call, settings)
        config, options, even_gender = self._for_decoder(call, settings)
        for name, reason in REFUSED_IN_EVERY_SCOPE.items():
            value = options.get(name, getattr(config, name, None))
            if value is not None and value is not False:
                raise ValueError(
                    f"{name} is not supported in any scope: {reason}. Leave it out, or pass strength=0."
                )
        assert call.ids is not None

        rows, real = _unpadded(call.ids, options.get("attention_mask"), config)
        pad = _pad_token(config)
        check_length(longest := max(map(len, rows)), self.limit)
        prompts = self.prompts.hide(rows, self.detector, settings)
        ids, mask = _left_padded(prompts, pad, call.ids)
        width, options["attention_mask"] = ids.shape[1], mask
        _check_fit(longest, width, config.max_new_tokens or 0, self.limit)
        _shift_lengths(config, width - call.ids.shape[1], self.limit)
        if even_gender and hides_gender(settings):
            even_gender.start = width
        for name, value in options.items():
            if is_per_token(name, value, call.ids):
                options[name] = realign(name, value, real, prompts)
        self._hide_negative_prompt(config, options, settings)
        self._stop_on_users_text(call.ids, width, prompts, config, options, settings)

        # From here on there is a row for each sequence that will be returned.
        copies, codec = config.num_return_sequences or 1, self.segmenter.codec
        users, mask = call.ids.repeat_interleave(copies, 0), mask.repeat_interleave(copies, 0)

        def replies() -> list[TokenRestorer]:
            return [
                TokenRestorer(one, codec, settings.keep_references) for one in prompts for _ in range(copies)
            ]

        if options.get("streamer") is not None:
            options["streamer"] = RestoringStreamer(options["streamer"], users, replies(), pad)
        caching.rewind(options.get("cache"), ids.repeat_interleave(copies, 0), mask)

        output = self.decoder.generate(input_ids=ids, generation_config=config, **options)

        sequences = output if isinstance(output, Tensor) else output.sequences
        cache = options.get("cache") if isinstance(output, Tensor) else output.get("cache")
        if cache is not None and (config.num_beams or 1) == 1:
            caching.remember(cache, sequences, mask)
        whole = torch.cat([users.to(sequences), _restored(sequences[:, width:], replies(), pad)], 1)
        if isinstance(output, Tensor):
            return whole
        output["sequences"], output["hidden_sequences"] = whole, sequences
        return output

    def _hide_negative_prompt(
        self, config: GenerationConfig, options: dict[str, Any], settings: Settings
    ) -> None:
        if (negative := options.get("negative_prompt_ids")) is not None:
            rows, _ = _unpadded(negative, options.get("negative_prompt_attention_mask"), config)
            hidden = _left_padded(
                self.prompts.hide(rows, self.detector, settings), _pad_token(config), negative
            )
            options["negative_prompt_ids"], options["negative_prompt_attention_mask"] = hidden

    def _stop_on_users_text(
        self,
        users: Tensor,
        width: int,
        prompts: Sequence[HiddenPrompt],
        config: GenerationConfig,
        options: dict[str, Any],
        settings: Settings,
    ) -> None:
        """Make stopping criteria and constraints see the user's prompt, and stop strings the real names."""
        criteria: list[Any] = [
            AfterUsersPrompt(one, users, width) for one in options.get("stopping_criteria") or ()
        ]
        given = config.stop_strings or ()
        stops = [given] if isinstance(given, str) else list(given)
        ours = [stop for stop in stops if settings.keep_references and touched_by_restoring(stop, prompts)]
        if ours:
            criteria.append(RestoredStops(ours, prompts, self.segmenter.codec, width))
            theirs = [stop for stop in stops if stop not in ours]
            config.stop_strings = options["stop_strings"] = theirs or None
        options["stopping_criteria"] = StoppingCriteriaList(criteria)
        if allowed := options.get("prefix_allowed_tokens_fn"):
            options["prefix_allowed_tokens_fn"] = lambda row, own: allowed(
                row, torch.cat([users[row].to(own), own[width:]])
            )

    def forward(self, ids: Tensor | None, mask: Tensor | None, settings: Settings, **options: Any) -> Any:
        raise ValueError("scope='text' cannot score: a token's logits must not depend on the text after it.")

    def rewrite(self, texts: list[str], settings: Settings) -> list[str]:
        settings = replace(settings, topics=settings.topics or "hide")
        return [hidden.text for hidden in self.detector.hide_each(texts, settings)]

    def trace(self, prompt: ExplainedPrompt, settings: Settings) -> Trace:
        (hidden,) = self.prompts.hide([prompt.tokens], self.detector, settings)
        _check_fit(len(prompt.tokens), len(hidden.tokens), 0, self.limit)
        probabilities = self._with_even_gender(self._next_token(hidden.tokens), hidden.tokens, settings)
        starts, _ = self.prompts.written(prompt.text, settings)
        kept = [
            KeptSpan(span.text, starts[span.message] + span.start, starts[span.message] + span.end)
            for span in hidden.hidden.kept
        ]
        moved = list(self._moved_spans(prompt.text, settings))
        return Trace(prompt.text, moved, probabilities, hidden.hidden.purpose, kept)

    def _moved_spans(self, text: str, settings: Settings) -> Iterator[MovedSpan]:
        starts, pieces = self.prompts.written(text, settings)
        (request,) = linked_mentions([pieces], settings, self.detector.runner(settings))
        for offset, one in zip(starts, request.texts, strict=True):
            for mention in one.mentions:
                if (move := mention.finding) and move.path is not None:
                    start, end = one.view.back(*mention.bounds(one.passage))
                    span = offset + start, offset + end
                    wording = mention.replacement(one.passage).wording
                    yield moved_word(text, span, move, wording.rstrip(), self.detector.latent, settings)
