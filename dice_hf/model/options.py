"""The keyword arguments of the model's methods, as types, so that an editor can complete and check them.

The dials are described in `DiceVAEForCausalLM`. The other options are transformers' own. One of those that
is not listed here works all the same: pass it in a `dict[str, Any]` to keep a type checker quiet.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from transformers import Cache, PreTrainedModel, PreTrainedTokenizerBase
from transformers.generation.streamers import BaseStreamer

from dice_hf.detector.dials import HideDials
from dice_hf.hub.storage import HubOptions

ScopeName = Literal["text", "words", "sentence"]


class ModelDials(HideDials, total=False):
    """The detector's dials, and those that say how its findings reach the decoder. None is the default."""

    scope: ScopeName | None
    strength: float | None
    keep_references: bool | None
    stand_ins: bool | None
    even_gender: bool | None


class ForwardOptions(ModelDials, total=False):
    """The keyword arguments of `forward` that have no parameter of their own."""

    past_key_values: Cache | None
    position_ids: Tensor | None
    inputs_embeds: Tensor | None
    output_attentions: bool | None
    output_hidden_states: bool | None


class GenerateOptions(ModelDials, total=False):
    """The keyword arguments of `generate`."""

    input_ids: Tensor
    attention_mask: Tensor | None
    max_new_tokens: int | None
    min_new_tokens: int | None
    max_length: int | None
    min_length: int | None
    max_time: float | None
    do_sample: bool
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    typical_p: float | None
    repetition_penalty: float | None
    no_repeat_ngram_size: int | None
    bad_words_ids: list[list[int]] | None
    suppress_tokens: list[int] | None
    num_beams: int
    num_return_sequences: int
    length_penalty: float
    early_stopping: bool | Literal["never"]
    pad_token_id: int | None
    bos_token_id: int | None
    eos_token_id: int | list[int] | None
    stop_strings: str | list[str] | None
    tokenizer: PreTrainedTokenizerBase
    logits_processor: Sequence[Callable[..., Tensor]] | None
    stopping_criteria: Sequence[Callable[..., Any]] | None
    prefix_allowed_tokens_fn: Callable[[int, Tensor], list[int]] | None
    streamer: BaseStreamer | None
    use_cache: bool
    cache: Cache | None
    past_key_values: Cache | None
    cache_implementation: str | None
    assistant_model: PreTrainedModel | None
    prompt_lookup_num_tokens: int | None
    guidance_scale: float | None
    output_scores: bool
    output_logits: bool
    output_attentions: bool
    output_hidden_states: bool


class LoadOptions(ModelDials, HubOptions, total=False):
    """The keyword arguments that `from_base` and `from_pretrained` share."""

    dtype: torch.dtype | str | None
    device_map: str | int | torch.device | Mapping[str, str | int | torch.device] | None
    max_memory: Mapping[int | str, int | str] | None
    offload_folder: str | os.PathLike[str] | None
    attn_implementation: str | None
    quantization_config: Any
    use_kernels: bool


class CheckpointOptions(LoadOptions, total=False):
    """The keyword arguments of `from_pretrained`."""

    base_decoder: str | os.PathLike[str]
    base_decoder_revision: str
    base_encoder: str | os.PathLike[str]
    base_encoder_revision: str
    base_sentence_encoder: str | os.PathLike[str]
    base_sentence_encoder_revision: str
