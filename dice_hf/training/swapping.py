"""`swap-detector`: puts another detector into a checkpoint, and keeps what was trained for its decoder."""

from dataclasses import asdict

import torch

from dice_hf.detector.configuration import flow_options
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.roles import Router, classes_key
from dice_hf.hub import storage
from dice_hf.model.modeling import DiceVAEForCausalLM
from dice_hf.model.scopes.words.scope import untrained_parts
from dice_hf.training.assessment import assess, failures_in, restore_scopes, withdraw_scopes


def check_checkpoint(source: str) -> None:
    """Raise unless `source` is a checkpoint. Only its config is read."""
    storage.read_config(storage.locate(source, None, ""), "dice")


def _check_no_head_is_lost(old: DiceDetector, new: DiceDetector) -> None:
    if lost := [name for name in old.default_attributes if name not in new.default_attributes]:
        raise ValueError(
            f"This checkpoint has a head for {lost[0]!r}, which works only on its own detector. Keep the "
            "checkpoint as it is, or swap the one that it was made from and run add-attribute again."
        )


@torch.no_grad()
def _refit_word_scope(model: DiceVAEForCausalLM, router: Router) -> None:
    """Rebuild word scope for the roles of another router. Roles that both have keep their trained values."""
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

    # A new role gets the mean of the old roles that fill the same slot in a sentence.
    old_roles = [
        [n for n, other in enumerate(old.roles) if other["name"] == role["name"]]
        or [n for n, other in enumerate(old.roles) if other["slot"] == role["slot"]]
        for role in router.roles
    ]
    for name, parameter in references.named_parameters():
        values = model.references.get_parameter(name).data
        if name in ("salience", "repeat"):
            values = torch.stack([values[numbers].sum() / max(1, len(numbers)) for numbers in old_roles])
        parameter.copy_(values)
    model.codebook, model.references = codebook, references


def swap_detector(model: DiceVAEForCausalLM, detector: DiceDetector) -> None:
    """Make the detector the model's own, in place."""
    _check_no_head_is_lost(model.detector, detector)
    old, new = model.detector.describe(), detector.describe()
    # Sentence scope must go on reading with the encoder that it was trained on.
    borrows = model.sentence_latent and not model.config.base_sentence_encoder
    if borrows and old.base_fingerprints != new.base_fingerprints:
        model._sentence_encoder.keep(model.encoder, old.base_encoder, old.base_encoder_revision)
    # It also keeps the flow that it was trained with.
    if model.sentence_latent and flow_options(old.flow) != flow_options(new.flow):
        model.config.sentence_flow = asdict(flow_options(old.flow | model.config.sentence_flow))
    if model.codebook:
        _refit_word_scope(model, detector.router)
    model.detector = detector.to(model.device)


def load_with_detector(source: str, detector: DiceDetector, command: str) -> DiceVAEForCausalLM:
    """Load a checkpoint, swap its detector, and check word scope again. Sentence scope keeps its results."""
    model = DiceVAEForCausalLM.from_pretrained(source, dtype="float32")
    model.config.dtype = None  # The dtype of measuring must not be saved as the checkpoint's.
    swap_detector(model, detector)
    training = model.config.training
    lines = [*training.get("command", "").splitlines(), command]
    training["command"] = "\n".join(dict.fromkeys(lines))
    if training.get("results"):
        restore_scopes(model.config, ["words"])
        recipe = training.get("recipe", {})
        results = assess(model, recipe.get("test_pairs", 16), ["words"])
        training["results"] |= results
        training["failures"] = failures_in(training["results"])
        if not recipe.get("offer_failed_scopes"):
            withdraw_scopes(model.config, failures_in(results))
    return model
