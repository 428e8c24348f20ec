"""A user's own peft adapter: it may sit on a decoder that has no LoRA of ours, and is never lost unsaid."""

from collections.abc import Iterator, Mapping
from typing import Any

from peft.tuners.tuners_utils import BaseTunerLayer

from dice_hf.hub.fingerprint import differences, fingerprint
from dice_hf.model.sentence.infusion import SECOND_ADAPTER, GatedLora


def _adapted(model: Any) -> Iterator[tuple[str, Any]]:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, BaseTunerLayer) and not isinstance(layer, GatedLora):
            yield name, layer


class AdapterMixin:
    decoder: Any
    config: Any
    slots: Any
    _as_loaded: tuple[str, Mapping[str, str]] | None = None
    """The decoder's name, and its fingerprint when that name was known to give these weights."""

    def __setattr__(self, name: str, value: Any) -> None:
        # Each of peft's ways to adapt layers ends by setting this.
        if name == "peft_config":
            self._admit_adapter()
        super().__setattr__(name, value)

    def _admit_adapter(self: Any) -> None:
        layers = dict(_adapted(self))
        stray = [name for name in layers if not name.startswith("decoder.")]
        if stray or self.slots:
            for name, layer in layers.items():
                self.set_submodule(name, layer.get_base_layer())
            if self.slots:
                self.train(self.training)  # peft has turned our LoRA's dropout on.
                raise ValueError(SECOND_ADAPTER)
            raise ValueError(
                f"The adapter's target_modules reach DICE's own {stray[0]}. Keep it to the decoder, "
                r'with exclude_modules=r"(?!decoder\.).*".'
            )
        # Now of every layer, since a merge may change few.
        name, known = self._as_loaded or (self.config.base_decoder, {})
        self._as_loaded = name, fingerprint(self.decoder, everywhere=True) | known

    def _remember_decoder(self) -> None:
        self._as_loaded = self.config.base_decoder, fingerprint(self.decoder)

    def _refuse_prompt_learning(self: Any) -> None:
        """peft adds a learned prompt by replacing this method, which DICE's `generate` would go around."""
        wrapper = getattr(self.prepare_inputs_for_generation, "__self__", self)
        adapter = getattr(wrapper, "active_peft_config", None)
        if adapter and adapter.is_prompt_learning:
            raise ValueError(
                "An adapter that learns a prompt must be on the base model: pass that to from_base."
            )

    def _refuse_to_lose_changes(self) -> None:
        name, known = self._as_loaded or (None, {})
        if any(_adapted(self.decoder)):
            raise ValueError(
                "A checkpoint would lose the decoder's adapter. Save the adapter with the PeftModel's own "
                "save_pretrained; or merge it, save the decoder to a folder, and call from_base on that."
            )
        if name == self.config.base_decoder and differences(self.decoder, known):
            raise ValueError(
                f"The decoder's weights are no longer those of {name!r}, and a checkpoint holds only that "
                "name. Save the decoder with model.decoder.save_pretrained(DIR), and call from_base(DIR)."
            )
