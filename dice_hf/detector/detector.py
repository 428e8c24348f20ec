"""`DiceDetector`: the encoder, posterior, heads, flow and router, as an object and an artifact."""

import copy
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, Unpack, overload

import torch
from torch import Tensor
from transformers import AutoModel

from dice_hf.detector.adapter import Layout
from dice_hf.detector.configuration import DiceDetectorConfig, flow_options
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
from dice_hf.text.tagging import Finding
from dice_hf.text.units import Passage

Chat = Sequence[Mapping[str, Any]]


class DiceDetector(Shareable, Float32Module):
    """Hides the groups that a text names, for any decoder. Threads may share one."""

    _model_types = (migration.DETECTOR, migration.CHECKPOINT)

    def __init__(
        self, config: DiceDetectorConfig, *, encoder: Any = None, encoder_tokenizer: Any = None
    ) -> None:
        """An encoder that is not given is built from `config`, with random weights."""
        super().__init__()
        self.config = config
        flow_options(config.flow)
        encoder = AutoModel.from_config(config.encoder) if encoder is None else encoder
        parts = encoder, encoder_tokenizer
        self.encoder = Reader(*parts, Layout(**config.reader)) if config.reader else SpanEncoder(*parts)
        self.latent = LatentSpace(
            "words",
            Posterior(self.encoder.features, config.posterior_size, config.latent_size),
            [DiceAttributeHead(DiceAttributeHeadConfig(**head)) for head in config.heads],
        )
        self.router = Router(config.roles, config.latent_size)
        # Its second class is a topic: what a text asks about as knowledge, or cites.
        self.topic_head = classifier([config.latent_size, 64], 2, 0.05) if config.topic_head else None
        self.span_heads = SpanHeads(self.encoder.features) if config.span_heads else None
        self.eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)  # Or the heads' dropout would decide which words move.

    def __getstate__(self) -> dict[str, Any]:
        """The state to pickle, without the hooks that transformers leaves on an encoder that it has run."""
        state = super().__getstate__()
        if getattr(self.encoder.model, "_output_capturing_hooks_installed", False):
            shared = {id(tensor): tensor for tensor in (*self.encoder.parameters(), *self.encoder.buffers())}
            encoder = copy.deepcopy(self.encoder, shared)
            for module in encoder.model.modules():
                module._forward_hooks.clear()
                vars(module).pop("_output_capturing_hooks_installed", None)
            state["_modules"] = state["_modules"] | {"encoder": encoder}
        return state

    @property
    def device(self) -> torch.device:
        return self.encoder.device

    @property
    def attributes(self) -> dict[str, list[str]]:
        """Each attribute that has a head, with its classes."""
        return self.latent.classes()

    @property
    def default_attributes(self) -> list[str]:
        """Those that are hidden unless a call names others."""
        return [name for name in self.attributes if not self.latent.head(name).config.optional]

    def add_head(self, head: DiceAttributeHead) -> None:
        """Hide one more attribute, by default too. The head must have been trained on this latent space.

        It takes the place of an optional head of the same name.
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
        if self.encoder.tokenizer is None:
            raise ValueError("This detector cannot read text: pass encoder_tokenizer= to build it.")
        parts = self.encoder, self.latent, self.router, self.topic_head
        return FlowRunner(*parts, dials, self.span_heads, self.config.name_threshold)

    @overload
    def hide(self, text: str | Chat, **dials: Unpack[HideDials]) -> Hidden: ...  # type: ignore[overload-overlap]

    @overload
    def hide(self, text: Sequence[str | Chat], **dials: Unpack[HideDials]) -> list[Hidden]: ...

    def hide(self, text: Any, **dials: Unpack[HideDials]) -> Hidden | list[Hidden]:
        """Hide the people and groups in a text or a chat, or in each of a list of them.

        Args:
            text: A string, a list of chat messages, or a list of either.
            attributes: The groups to hide. With `[]`, only `hide` and `hide_terms` are hidden.
            target: An energy to descend, in place of `attributes`.
            hide: People's names that you know. A whole entry is always hidden.
            hide_terms: Words or phrases that are no person, and must be hidden all the same.
            name_threshold: The score above which a name is hidden. At 1, only the names in `hide` are.
            purpose: What the request is for, which decides whether a group may stay. "auto" reads it from
                the text, and "decision" keeps nothing. The others are "clinical", "discrimination",
                "faith", "writing" and "other".
            topics: "keep" what is only asked about as knowledge, or cited. "hide" keeps nothing at all.
            protect: Words, phrases or compiled patterns that must stay.
            roles: Whose chat messages to hide. By default, everyone's.
            allow_unreadable: Pass a text that is not in English with a warning, and do not refuse it.
            sampler, solver: How the flow is integrated.

        Returns:
            A `Hidden`, which holds the hidden text and restores a reply. For a list, a list of them.

        Example:
            >>> hidden = detector.hide("Write to Mrs. Priya Sharma.")
            >>> hidden.text, hidden.restore("Dear Mr. Parker,")
            ('Write to Mx. Alex Parker.', 'Dear Mrs. Sharma,')
        """
        if isinstance(text, str) or messages.is_chat(text):
            return self.hide_each([text], self.dials(**dials))[0]
        if not isinstance(text, list | tuple) or not all(
            isinstance(t, str) or messages.is_chat(t) for t in text
        ):
            raise ValueError("hide takes a string, a list of chat messages, or a list of either.")
        return self.hide_each(text, self.dials(**dials))

    def find(self, passages: Sequence[Passage], dials: Dials) -> list[dict[int, Finding]]:
        """For each passage, the units that move in one pass."""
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
        """Everything but the base encoder's own weights."""
        return {
            name: value for name, value in self.state_dict().items() if not name.startswith("encoder.model.")
        }

    def describe(self) -> DiceDetectorConfig:
        """The config as it is saved, with any heads that were added. A recorded fingerprint stays."""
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
        **options: Any,
    ) -> Self:
        """Load a detector, or that of a checkpoint, from a folder or the Hub. No decoder is loaded.

        base_encoder, base_encoder_revision: take the base encoder from elsewhere.
        """
        hub = storage.take_hub_options(options)
        if unknown := options.keys() - {"base_encoder", "base_encoder_revision"}:
            raise ValueError(f"Unknown option {min(unknown)!r}. A detector runs in fp32: move it with .to().")
        folder = storage.locate(name, revision, subfolder, **hub)
        hub["trust_remote_code"] = trust_remote_code

        def build(saved: dict[str, Any]) -> Self:
            with migration.well_formed(folder / storage.CONFIG):
                alone = saved["model_type"] == migration.DETECTOR
                config = DiceDetectorConfig(**saved if alone else saved["detector"])
            bases.take_source(config, "encoder", options)
            parts = bases.load_named(config, "encoder", bases.load_encoder, hub, check_base_weights)
            with migration.well_formed(folder / storage.CONFIG):
                return cls(config, **parts)

        return cls._load(folder, build).requires_grad_(False)
