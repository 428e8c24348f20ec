"""Puts another detector into a trained checkpoint. What was trained with the decoder stays."""

import torch

from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.roles import Router, classes_key
from dice_hf.hub import storage
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.model.scopes.words.scope import untrained_parts
from dice_hf.training.assessment import assess


def check_checkpoint(source: str) -> None:
    """From its config, before the weights of either side are loaded."""
    storage.read_config(storage.locate(source, None, ""), "dice")


def _check(old: DiceDetector, new: DiceDetector) -> None:
    if lost := [name for name in old.default_attributes if name not in new.default_attributes]:
        raise ValueError(
            f"This checkpoint has a head for {lost[0]!r}, which works on its own detector alone. Keep the "
            "checkpoint as it is, or swap the one that it was made from and run add-attribute again."
        )


@torch.no_grad()
def _refit_word_scope(model: DiceVAEForCausalLM, router: Router) -> None:
    """Lay the codebook and the references out for another router. What both have stays as it was trained."""
    assert model.codebook and model.references and model.segmenter
    codebook, references = untrained_parts(
        router, model.get_input_embeddings(), model.segmenter, model.device
    )
    old = model.detector.router
    rows = {(entry.role_name, classes_key([*entry.classes.items()])): entry.index for entry in old.entries}
    for entry in router.entries:
        if (row := rows.get((entry.role_name, classes_key([*entry.classes.items()])))) is not None:
            codebook.vectors[entry.index] = model.codebook.vectors[row]
    codebook.unspaced.copy_(model.codebook.unspaced)

    # A new role gets the mean of those of its slot.
    sources = [
        [n for n, other in enumerate(old.roles) if other["name"] == role["name"]]
        or [n for n, other in enumerate(old.roles) if other["slot"] == role["slot"]]
        for role in router.roles
    ]
    for name, parameter in references.named_parameters():
        trained = model.references.get_parameter(name).data
        if name in ("salience", "repeat"):
            trained = torch.stack([trained[numbers].sum() / max(1, len(numbers)) for numbers in sources])
        parameter.copy_(trained)
    model.codebook, model.references = codebook, references


def swap_detector(model: DiceVAEForCausalLM, detector: DiceDetector) -> None:
    """Make the detector the model's own, in place."""
    _check(model.detector, detector)
    old, new = model.detector.describe(), detector.describe()
    borrows = model.sentence_latent and not model.config.base_sentence_encoder
    if borrows and old.base_fingerprints != new.base_fingerprints:
        model._sentence_encoder.keep(model.encoder, old.base_encoder, old.base_encoder_revision)
    if model.codebook:
        _refit_word_scope(model, detector.router)
    model.detector = detector.to(model.device)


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
