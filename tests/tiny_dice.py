"""Tiny DICE models with random weights, set up so that words really move."""

import copy
from dataclasses import asdict
from functools import cache

import torch
from tiny import TEXT, tiny_decoder, tiny_encoder

from dice_hf import DiceDetector
from dice_hf.detector.configuration import DiceDetectorConfig
from dice_hf.latent.flow import FlowOptions
from dice_hf.text.units import located, window
from dice_hf.training.build import untrained_model
from dice_hf.training.detector.build import untrained_detector
from dice_hf.training.detector.roles import vocabulary_roles
from dice_hf.training.recipe import Recipe
from dice_hf.vocabulary.terms import attribute_classes

SMALL = {"sentence_latent_size": 16, "sentence_posterior_size": 32, "lora_rank": 2}


def _calibrate(space, features, moving):
    """Spread the latents out, and set each head so that about `moving` of them are not neutral."""
    posterior, scope = space.posterior, space.scope
    posterior.mean.weight /= posterior(features).mean.std(0)[:, None]
    z = posterior(features).mean
    for head in space.heads.values():
        last = head.scopes[scope][-1]
        last.weight *= 4 / head(z, scope).std(0).mean()
        logits = head(z, scope)
        last.bias[0] += (logits[:, 1:].amax(1) - logits[:, 0]).quantile(1 - moving)
        setattr(head.config, "latent_space" if scope == "words" else "sentence_space", space.digest())


def tiny_dice(family="gpt2", seed=0, folder=None):
    """With `folder`, the base models are saved there, so that the model can be saved and loaded."""
    model = _built(family, seed, folder) if folder else copy.deepcopy(_built_once(family, seed))
    torch.manual_seed(seed + 100)  # What a test then draws is the same, whether or not this was cached.
    return model


@cache
def _built_once(family, seed):
    return _built(family, seed, None)


@torch.no_grad()
def _built(family, seed, folder):
    decoder, tokenizer = tiny_decoder(family, seed)
    encoder, encoder_tokenizer = tiny_encoder(seed)
    if folder:
        for name, parts in (("decoder", (decoder, tokenizer)), ("encoder", (encoder, encoder_tokenizer))):
            for part in parts:
                part.save_pretrained(folder / name)
    root = folder or "unsaved"
    recipe = Recipe(base=f"{root}/decoder", encoder=f"{root}/encoder", config=SMALL, head_sizes=(16,))
    head = {"latent_sizes": {"words": 16}, "hidden_sizes": [16]}
    config = DiceDetectorConfig(
        encoder=copy.deepcopy(encoder.config),
        base_encoder=recipe.encoder,
        roles=vocabulary_roles(),
        flow=asdict(FlowOptions()),
        latent_size=16,
        posterior_size=32,
        heads=[{"attribute": a, "classes": c, **head} for a, c in attribute_classes().items()],
    )
    detector = DiceDetector(config, encoder=encoder, encoder_tokenizer=encoder_tokenizer)
    model = untrained_model(recipe, detector, decoder, tokenizer)

    rows = [model.segmenter.located(text)[0] for text in TEXT]
    windows = [window(units, n) for units in rows for n in range(len(units)) if units[n].is_word]
    _calibrate(model.latent, model.encoder.words(windows), 0.15)
    _calibrate(
        model.sentence_latent, model.encoder.sentences([text[:n] for text in TEXT for n in (9, 24, 80)]), 0.3
    )
    # Two roles only, so that pronouns, names and runs of one role all come up.
    for number, role in enumerate(model.detector.config.roles):
        model.detector.router.layers[-1].bias[number] = 0 if role["name"] in ("adult", "name") else -100
    model.get_scope("words")
    model.codebook.vectors.normal_(std=0.2)
    model.codebook.unspaced.normal_(std=0.05)
    for name, parameter in model.named_parameters():
        if "lora_B" in name:
            parameter.normal_(std=0.1)
    return model


def save_tiny_checkpoint(folder, family="gpt2"):
    tiny_dice(family, folder=folder).save_pretrained(folder / "dice")
    return folder / "dice"


@torch.no_grad()
def tiny_reader(folder=None, seed=0):
    """A detector of the kind that ships. With seed 0 it has the same base encoder as `tiny_dice`'s."""
    encoder, tokenizer = tiny_encoder(seed)
    if folder:
        encoder.save_pretrained(folder / "encoder")
        tokenizer.save_pretrained(folder / "encoder")
    config = untrained_detector(f"{folder or 'unsaved'}/encoder", encoder, tokenizer).config
    config.latent_size, config.posterior_size, config.name_threshold = 16, 32, 0.0
    config.reader["rank"] = 2
    for head in config.heads:
        head |= {"latent_sizes": dict.fromkeys(head["latent_sizes"], 16), "hidden_sizes": [16]}
    detector = DiceDetector(config, encoder=encoder, encoder_tokenizer=tokenizer).requires_grad_(False)
    detector.encoder.shapes.normal_(std=0.3)
    for tensor in detector.encoder.adapter.parameters():
        tensor.normal_(std=0.05)
    rows = [located(text)[0] for text in TEXT]
    windows = [window(units, n) for units in rows for n in range(len(units)) if units[n].is_word]
    _calibrate(detector.latent, detector.encoder.words(windows), 0.15)
    return detector
