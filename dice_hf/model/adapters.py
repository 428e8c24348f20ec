"""A user's own peft adapter: it may sit on a decoder that has no LoRA of ours, and is never lost unsaid."""

from typing import Any

from peft.tuners.tuners_utils import BaseTunerLayer

from dice_hf.model.feeding.infusion import SECOND_ADAPTER, GatedLora


def adapted_layers(model: Any) -> dict[str, Any]:
    """The layers that have an adapter of the user's."""
    return {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, BaseTunerLayer) and not isinstance(layer, GatedLora)
    }


def check_adapter(model: Any) -> None:
    """Take off an adapter that reaches outside the decoder, or shares it with our LoRA, and raise."""
    layers = adapted_layers(model)
    stray = [name for name in layers if not name.startswith("decoder.")]
    if not (stray or model.slots):
        return
    for name, layer in layers.items():
        model.set_submodule(name, layer.get_base_layer())
    if model.slots:
        model.train(model.training)  # peft has turned our LoRA's dropout on.
        raise ValueError(SECOND_ADAPTER)
    raise ValueError(
        f"The adapter's target_modules reach DICE's own {stray[0]}. Keep it to the decoder, "
        r'with exclude_modules=r"(?!decoder\.).*".'
    )


def refuse_prompt_learning(model: Any) -> None:
    """Raise if peft has added a learned prompt. It does so in a method that `generate` goes around."""
    wrapper = getattr(model.prepare_inputs_for_generation, "__self__", model)
    adapter = getattr(wrapper, "active_peft_config", None)
    if adapter and adapter.is_prompt_learning:
        raise ValueError("An adapter that learns a prompt must be on the base model: pass that to from_base.")
