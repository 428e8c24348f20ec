"""`from_base`: DICE around any causal language model, with no training."""

import copy
import os
from typing import Any, Self

import torch
from transformers import PreTrainedModel

import dice_hf
from dice_hf import storage
from dice_hf.detector.detector import DiceDetector
from dice_hf.hub import bases
from dice_hf.model import placement, support
from dice_hf.model.checkpoint import BASES, load_decoder, padded_tokenizer, set_defaults, take_dials
from dice_hf.model.configuration import attached_config
from dice_hf.model.fitness import Fitness


def _source(name: str | os.PathLike[str]) -> str:
    """A folder is recorded by a path that holds from any directory."""
    path = os.path.expanduser(name)
    return os.path.abspath(path) if os.path.isdir(path) else os.fspath(name)


def _left_padding(tokenizer: Any) -> Any:
    """The caller's own stays as it was."""
    ours = copy.copy(tokenizer) if tokenizer.pad_token is not None else copy.deepcopy(tokenizer)
    ours.padding_side = "left"
    if ours.pad_token is None:
        ours.pad_token = ours.eos_token
    return ours


def _has_adapter(model: Any) -> bool:
    return bool(getattr(model, "peft_config", None))


class AttachingMixin:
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
        if "subfolder" in options:
            raise ValueError(
                "subfolder is not supported: a checkpoint could not name that model. Give its folder."
            )
        # Building the parts draws random numbers, which attaching should not.
        with torch.random.fork_rng(devices=[]):
            if isinstance(base, str | os.PathLike):
                name = _source(base)
                decoder = load_decoder(name, support.read_config(name, **source), source, options)
            elif not (hasattr(base, "config") and hasattr(base, "generate")):
                raise ValueError(
                    f"from_base takes a causal language model or its name, not a {type(base).__name__}."
                )
            elif options:
                raise ValueError(
                    f"{min(options)} is no dial, and a loaded model takes no options for loading."
                )
            else:
                decoder, name = base, base.config.name_or_path and _source(base.config.name_or_path)
                support.check_causal(name or type(base).__name__, base.config, loaded=True)
            if tokenizer is None and not name:
                raise ValueError("This model was not loaded by name, so pass its tokenizer=.")
            tokenizer = padded_tokenizer(name, **source) if tokenizer is None else _left_padding(tokenizer)
            support.check_tokenizer(name or type(base).__name__, tokenizer)
            if not isinstance(detector, DiceDetector):
                detector = DiceDetector.from_pretrained(detector or dice_hf.bundled("detector"), **hub)

            fitness = Fitness(tokenizer)
            flaw = fitness.flaw(decoder, placement.running_device(decoder.get_input_embeddings()))
            config = attached_config(
                detector.describe(),
                decoder.config,
                # Its name alone would load the model without its adapter.
                base_decoder="" if _has_adapter(decoder) else name,
                base_decoder_revision=revision,
                scopes=["text"] if flaw else ["text", "words"],
                scope="text",
            )
            bases.record_commits(config, BASES, hub.get("cache_dir"))
            build: Any = cls
            model = build(config, decoder=decoder, tokenizer=tokenizer, detector=detector)
        model._fitness = fitness
        model._remember_decoder()
        placement.place_parts(model)
        model.start_codebook()
        set_defaults(model, dials)
        model.training = False  # Not `eval()`, which would reach the caller's model.
        return model
