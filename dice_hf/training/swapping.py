"""Puts another detector into a trained checkpoint. What was trained with the decoder stays."""

import copy

from dice_hf import storage
from dice_hf.detector.configuration import SHARED
from dice_hf.detector.detector import DiceDetector
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.training.assessment import assess

_SENTENCE = ".sentence."


def check_checkpoint(source: str) -> None:
    """From its config, before the weights of either side are loaded."""
    storage.read_config(storage.locate(source, None, ""), "dice")


def _check(old: DiceDetector, new: DiceDetector, sentences: bool) -> None:
    if lost := [name for name in old.default_attributes if name not in new.default_attributes]:
        raise ValueError(
            f"This checkpoint has a head for {lost[0]!r}, which works on its own detector alone. Keep the "
            "checkpoint as it is, or swap the one that it was made from and run add-attribute again."
        )
    layouts = [[(entry.role_name, entry.classes) for entry in one.router.entries] for one in (old, new)]
    if layouts[0] != layouts[1]:
        raise ValueError(
            "The two detectors have different roles, so the codebook would not fit. Train again."
        )
    encoders = [one.describe().base_fingerprints["encoder"] for one in (old, new)]
    shapes = [{k: v.shape for k, v in one.trained_state().items() if _SENTENCE in k} for one in (old, new)]
    if sentences and (encoders[0] != encoders[1] or shapes[0] != shapes[1]):
        raise ValueError("The two detectors read sentences differently, so sentence scope would not fit.")


def swap_detector(model: DiceVAEForCausalLM, detector: DiceDetector) -> None:
    """In place. The detector becomes the model's own, and takes on its sentence scope."""
    sentences, config = "sentence" in model.config.scopes, model.config
    _check(model.detector, detector, sentences)
    if sentences:
        state = model.detector.trained_state()
        detector.load_state_dict({name: state[name] for name in state if _SENTENCE in name}, strict=False)
    for name in SHARED:
        setattr(config, name, copy.deepcopy(getattr(detector.config, name)))
    config.base_fingerprints = config.base_fingerprints | detector.describe().base_fingerprints
    config.detector_training, model.detector = detector.config.training, detector.to(model.device)
    model.start_routing()


def swapped(source: str, detector: DiceDetector, command: str) -> DiceVAEForCausalLM:
    """The checkpoint at `source` on this detector, with its closing check run again."""
    model = DiceVAEForCausalLM.from_pretrained(source, dtype="float32")
    model.config.dtype = None  # The precision of measuring is not the checkpoint's.
    swap_detector(model, detector)
    training = model.config.training
    lines = [*training.get("command", "").splitlines(), command]
    training["command"] = "\n".join(dict.fromkeys(lines))
    if training.get("results"):
        training["results"] = assess(model, training.get("recipe", {}).get("test_pairs", 16))
    return model
