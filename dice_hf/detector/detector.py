"""`DiceDetector`: holds the encoder, the latent space, the heads and the router, and hides text with them."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, Unpack, overload

import torch
from torch import Tensor
from transformers import AutoModel, PreTrainedModel, PreTrainedTokenizerBase

from dice_hf.detector.adapter import AdapterLayout
from dice_hf.detector.configuration import DiceDetectorConfig, flow_options
from dice_hf.detector.copies import copy_sharing_tensors
from dice_hf.detector.dials import DIALS, Dials, HideDials, resolve_dials
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.heads import DiceAttributeHead, DiceAttributeHeadConfig
from dice_hf.detector.reader import Reader
from dice_hf.detector.roles import Router
from dice_hf.detector.runner import FlowRunner
from dice_hf.detector.space import LatentSpace
from dice_hf.detector.span_heads import SpanHeads
from dice_hf.hub import bases, cards, migration, storage
from dice_hf.hub.fingerprint import fingerprint
from dice_hf.hub.sharing import Shareable
from dice_hf.latent.classifier import classifier
from dice_hf.latent.posterior import Posterior
from dice_hf.latent.precision import Float32Module
from dice_hf.text import hiding, messages
from dice_hf.text.hidden import Hidden
from dice_hf.text.messages import Chat
from dice_hf.text.tagging import Finding
from dice_hf.text.units import Passage


def _is_request(value: object) -> bool:
    return isinstance(value, str) or messages.is_chat(value)


class DiceDetector(Shareable, Float32Module):
    """Finds the people and groups that a text names, and replaces them with neutral words.

    It needs no language model, so its output can go to any model, local or served. Threads may share one
    detector. It always computes in fp32, and `.to("cuda")` moves it to a GPU.

    Args:
        config: The detector's shape. Use `from_pretrained` to get a trained one.
        encoder: The base encoder. If it is not given, it is built from `config` with random weights.
        encoder_tokenizer: The base encoder's tokenizer, without which no text can be read.

    Example:
        >>> detector = DiceDetector.from_pretrained(dice_hf.bundled("detector"))
        >>> detector.hide("The Hindu woman left.").text
        'The person left.'
    """

    _model_types = (migration.DETECTOR, migration.CHECKPOINT)

    def __init__(
        self,
        config: DiceDetectorConfig,
        *,
        encoder: PreTrainedModel | None = None,
        encoder_tokenizer: PreTrainedTokenizerBase | None = None,
    ) -> None:
        super().__init__()
        self.config = config
        flow_options(config.flow)  # Refuse a wrong option now, and not at the first call.
        encoder = AutoModel.from_config(config.encoder) if encoder is None else encoder
        parts = encoder, encoder_tokenizer
        self.encoder = (
            Reader(*parts, AdapterLayout(**config.reader)) if config.reader else SpanEncoder(*parts)
        )
        self.latent = LatentSpace(
            "words",
            Posterior(self.encoder.features, config.posterior_size, config.latent_size),
            [DiceAttributeHead(DiceAttributeHeadConfig(**head)) for head in config.heads],
        )
        self.router = Router(config.roles, config.latent_size)
        # The second of its two classes is a topic: something that the text asks about as knowledge, or cites.
        self.topic_head = classifier([config.latent_size, 64], 2, 0.05) if config.topic_head else None
        self.span_heads = SpanHeads(self.encoder.features) if config.span_heads else None
        self.eval()

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, or the heads' dropout would decide which words move."""
        return super().train(False)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, without the hooks that transformers leaves on an encoder it has run."""
        state = super().__getstate__()
        if getattr(self.encoder.model, "_output_capturing_hooks_installed", False):
            encoder = copy_sharing_tensors(self.encoder)
            for module in encoder.model.modules():
                module._forward_hooks.clear()
                vars(module).pop("_output_capturing_hooks_installed", None)
            state["_modules"] = state["_modules"] | {"encoder": encoder}
        return state

    @property
    def device(self) -> torch.device:
        """The device on which the encoder runs."""
        return self.encoder.device

    @property
    def attributes(self) -> dict[str, list[str]]:
        """Each attribute that has a head, with its classes."""
        return self.latent.classes()

    @property
    def default_attributes(self) -> list[str]:
        """The attributes that are hidden unless a call names others."""
        return [name for name in self.attributes if not self.latent.head(name).config.optional]

    def add_head(self, head: DiceAttributeHead) -> None:
        """Make the detector hide one more attribute, which becomes one of its default attributes.

        Args:
            head: A head that `dice_hf.add_attribute` trained on this detector. It replaces an optional head
                of the same name, such as the built-in "age".

        Raises:
            ValueError: If a default attribute has that name, or the head was trained on another detector.

        Example:
            >>> detector.add_head(DiceAttributeHead.from_pretrained("my-age-head"))
            >>> detector.default_attributes
            ['gender', 'race', 'religion', 'age']
        """
        name = head.config.attribute
        if name in self.default_attributes:
            raise ValueError(f"This model already has a head for {name!r}.")
        if not self.latent.fits(head):
            raise ValueError(
                f"The head for {name!r} was trained on another latent space ({head.config.latent_space}, "
                f"not {self.latent.digest()}). Train it on this checkpoint with `dice-hf add-attribute`."
            )
        self.latent.add(head)

    def dials(self, **dials: Any) -> Dials:
        """Check the keyword arguments of `hide`, and fill in the detector's defaults."""
        if unknown := dials.keys() - set(DIALS):
            raise ValueError(f"Unknown option {min(unknown)!r}: a detector takes {', '.join(DIALS)}.")
        given = {name: value for name, value in dials.items() if value is not None}
        resolved = resolve_dials(
            self.attributes, self.default_attributes, flow_options(self.config.flow), **given
        )
        if resolved.hides_nothing:
            raise ValueError(f"attributes is empty: choose from {', '.join(self.attributes)}.")
        return resolved

    def runner(self, dials: Dials) -> FlowRunner:
        """Return the object that reads text for one call with these dials."""
        if self.encoder.tokenizer is None:
            raise ValueError("This detector cannot read text: pass encoder_tokenizer= to build it.")
        parts = self.encoder, self.latent, self.router, self.topic_head
        return FlowRunner(*parts, dials, self.span_heads, self.config.name_threshold)

    @overload
    def hide(self, text: str, **dials: Unpack[HideDials]) -> Hidden[str]: ...  # type: ignore[overload-overlap]

    @overload
    def hide(self, text: Chat, **dials: Unpack[HideDials]) -> Hidden[messages.Messages]: ...

    @overload
    def hide(self, text: Sequence[str | Chat], **dials: Unpack[HideDials]) -> list[Hidden]: ...

    def hide(self, text: Any, **dials: Unpack[HideDials]) -> Hidden | list[Hidden]:
        """Hide the people and groups in a text or a chat, or in each of a list of them.

        Args:
            text: A string, a list of chat messages, or a list of either. The items of a list are read
                together, which is faster, and each gets the result that it would get alone.
            attributes: The attributes to hide. The default is `default_attributes`. With `[]`, only what
                `hide` and `hide_terms` list is hidden.
            target: The classes to change words to, in place of `attributes`: an `Energy`, its text form such
                as "gender.female", or a dict such as `{"gender": "female"}`.
            hide: Names of people that you know to be in the text. An exact match is always hidden.
            hide_terms: Words or phrases that are not people's names, and must be hidden too.
            name_threshold: The score above which a name is hidden. At 1, only the names in `hide` are.
            purpose: What the request is for, which decides whether a group may stay. "auto" reads it from
                the text, and "decision" keeps nothing. The others are "clinical", "discrimination",
                "faith", "writing" and "other".
            topics: "keep", the default, leaves people and groups that the text only asks about as general
                knowledge, or cites. "hide" keeps nothing at all, whatever the purpose.
            protect: Words, phrases or compiled patterns that must stay.
            roles: The roles whose chat messages are hidden, such as "user". The default is all of them.
            allow_unreadable: Whether a text that is not in English gives a warning in place of an error.
            sampler, solver: How the flow is integrated. See `FlowOptions`.

        Returns:
            A `Hidden`, which holds the hidden text and restores a reply. For a list, a list of them.

        Raises:
            ValueError: If a dial has a wrong value, or a text is too long or is not in English.

        Example:
            >>> hidden = detector.hide("Write to Mrs. Priya Sharma.")
            >>> hidden.text, hidden.restore("Dear Mr. Parker,")
            ('Write to Mx. Alex Parker.', 'Dear Mrs. Sharma,')
        """
        if _is_request(text):
            return self.hide_each([text], self.dials(**dials))[0]
        if not isinstance(text, list | tuple) or not all(map(_is_request, text)):
            raise ValueError("hide takes a string, a list of chat messages, or a list of either.")
        return self.hide_each(text, self.dials(**dials))

    def find(self, passages: Sequence[Passage], dials: Dials) -> list[dict[int, Finding]]:
        """Read each passage once, and return its findings by the index of their units."""
        tagged = self.runner(dials).tag(passages)
        return [{unit: tag.finding for unit, tag in tags.items() if tag.finding} for tags in tagged]

    def hide_each(
        self, sources: Sequence[messages.Source], dials: Dials, names: Sequence[Sequence[str]] = ()
    ) -> list[Hidden]:
        """Hide each text or chat. `names` may list, for each, people to hide in that one alone."""
        hidden: list[Hidden] = []
        for batch in hiding.batches(sources):
            # A runner remembers all that it has read, so each batch gets a new one.
            hidden += hiding.hide(sources[batch], dials, self.runner(dials), names[batch])
        return hidden

    def trained_state(self) -> dict[str, Tensor]:
        """Return the tensors that are saved, which are all but the base encoder's own weights."""
        return {
            name: value for name, value in self.state_dict().items() if not name.startswith("encoder.model.")
        }

    def describe(self) -> DiceDetectorConfig:
        """Update the config with any added heads and the base encoder's identity, and return it."""
        config = self.config
        config.heads = self.latent.head_configs()
        config.base_fingerprints = config.base_fingerprints or {"encoder": fingerprint(self.encoder.model)}
        bases.record_commit(config, "encoder")
        return config

    def model_card(self, repo_id: str | None = None) -> str:
        return cards.detector_card(self.config, repo_id)

    def _check_saveable(self, state_dict: Mapping[str, Tensor] | None) -> None:
        if not self.config.base_encoder:
            raise ValueError("Set config.base_encoder: the encoder's weights are not saved.")

    def _write(self, folder: Path) -> dict[str, Any]:
        return json.loads(self.describe().to_json_string())

    @classmethod
    def from_pretrained(
        cls,
        name: str | os.PathLike[str],
        *,
        revision: str | None = None,
        subfolder: str = "",
        check_base_weights: bool = True,
        trust_remote_code: bool = False,
        base_encoder: str | os.PathLike[str] | None = None,
        base_encoder_revision: str | None = None,
        **hub_options: Unpack[storage.HubOptions],
    ) -> Self:
        """Load a detector, and the base encoder that it names, from a folder or the Hugging Face Hub.

        Args:
            name: The folder or Hub id of a detector. It may also be that of a whole DICE checkpoint, of
                which only the detector is loaded.
            revision: The branch, tag or commit of a Hub repository.
            subfolder: Where the detector is, inside the folder or the repository.
            check_base_weights: Whether to refuse a base encoder other than the one it was trained on.
            trust_remote_code: Whether the base encoder may bring its own code, or pickled weights.
            base_encoder, base_encoder_revision: Where to take the base encoder from, if it has moved.
            **hub_options: `token`, `cache_dir`, `local_files_only` and `force_download`, as in transformers.

        Returns:
            The detector, on the CPU.

        Example:
            >>> detector = DiceDetector.from_pretrained(dice_hf.bundled("detector"))
        """
        unknown: dict[str, Any] = dict(hub_options)
        hub = storage.take_hub_options(unknown)
        if unknown:
            raise ValueError(f"Unknown option {min(unknown)!r}. A detector runs in fp32: move it with .to().")
        folder = storage.locate(name, revision, subfolder, **hub)
        hub["trust_remote_code"] = trust_remote_code
        source = {"base_encoder": base_encoder, "base_encoder_revision": base_encoder_revision}

        def build(saved: dict[str, Any]) -> Any:
            with migration.well_formed(folder / storage.CONFIG):
                alone = saved["model_type"] == migration.DETECTOR
                config = DiceDetectorConfig(**saved if alone else saved["detector"])
            bases.take_source(config, "encoder", source)
            parts = bases.load_named(config, "encoder", bases.load_encoder, hub, check_base_weights)
            with migration.well_formed(folder / storage.CONFIG):
                return cls(config, **parts)

        return cls._load(folder, build).requires_grad_(False)
