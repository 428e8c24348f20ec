"""Tiny DICE models with the shipped shape and random weights, set up so that words really move."""

import copy
from functools import cache

import torch
from tiny import TEXT, tiny_decoder, tiny_encoder, tiny_roberta

from dice_hf import DiceConfig, DiceDetector, DiceVAEForCausalLM
from dice_hf.detector.encoder import SpanEncoder
from dice_hf.detector.span_heads import CLASSES
from dice_hf.method import freeze
from dice_hf.text.units import located, window
from dice_hf.training.detector.build import untrained_detector

LATENT, HIDDEN = 16, 32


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


def _quieten_span_heads(detector):
    """Make each request's purpose "other", and no word a topic, a verb to mend or a form's label.

    Every word gets a probability near 0.3 of being a person's name, which is over the threshold.
    """
    biases = detector.span_heads.words[-1].bias.split([len(values) for values in CLASSES.values()])
    biases = dict(zip(CLASSES, biases, strict=True))
    biases["kind"].copy_(torch.tensor([3.0, 2.3, 0.0, 0.0, 0.0]))
    biases["verb"][0] = biases["asks"][0] = 10
    detector.span_heads.purpose[-1].bias[0] = 10
    detector.topic_head[-1].bias[0] = 10


def _save_base(folder, name, parts):
    """Save a base model with its tokenizer if there is a folder, and return the name to load it by."""
    for part in parts if folder else ():
        part.save_pretrained(folder / name)
    return f"{folder or 'unsaved'}/{name}"


@torch.no_grad()
def tiny_reader(folder=None, seed=0):
    """A RoBERTa with an adapter, span heads and a purpose head. With `folder`, the RoBERTa is saved there."""
    encoder, tokenizer = tiny_roberta(seed)
    name = _save_base(folder, "encoder", (encoder, tokenizer))
    config = untrained_detector(name, encoder, tokenizer, {"layers": 2, "frozen": 1, "rank": 2}).config
    config.latent_size, config.posterior_size = LATENT, HIDDEN
    for head in config.heads:
        head |= {"latent_sizes": {"words": LATENT}, "hidden_sizes": [16]}
    detector = DiceDetector(config, encoder=encoder, encoder_tokenizer=tokenizer).requires_grad_(False)
    detector.encoder.shapes.normal_(std=0.3)
    for tensor in detector.encoder.adapter.parameters():
        tensor.normal_(std=0.05)

    rows = [located(text)[0] for text in TEXT]
    windows = [window(units, n) for units in rows for n in range(len(units)) if units[n].is_word]
    _calibrate(detector.latent, detector.encoder.words(windows), 0.1)
    _quieten_span_heads(detector)
    # Two roles only, so that pronouns, names and runs of one role all come up.
    for number, role in enumerate(config.roles):
        detector.router.layers[-1].bias[number] = 0 if role["name"] in ("adult", "name") else -100
    return detector


def tiny_dice(family="gpt2", seed=0, folder=None):
    """A model with all three scopes. With `folder`, its base models are saved there, so that it can load."""
    model = _build(family, seed, folder) if folder else copy.deepcopy(_build_once(family, seed))
    torch.manual_seed(seed + 100)  # What a test then draws is the same, whether or not this was cached.
    return model


@cache
def _build_once(family, seed):
    return _build(family, seed, None)


@torch.no_grad()
def _build(family, seed, folder):
    decoder, tokenizer = tiny_decoder(family, seed)
    sentence_parts = tiny_encoder(seed)
    sentence_encoder = SpanEncoder(*sentence_parts)
    detector = tiny_reader(folder, seed)
    head_shape = {"latent_sizes": {"sentence": LATENT}, "hidden_sizes": [16]}
    config = DiceConfig.from_configs(
        detector.describe(),
        decoder.config,
        base_decoder=_save_base(folder, "decoder", (decoder, tokenizer)),
        lora_rank=2,
        sentence_encoder_size=sentence_encoder.width,
        sentence_latent_size=LATENT,
        sentence_posterior_size=HIDDEN,
        sentence_heads=[
            {"attribute": name, "classes": detector.attributes[name], **head_shape}
            for name in detector.default_attributes
        ],
    )
    model = DiceVAEForCausalLM(config, decoder=freeze(decoder), tokenizer=tokenizer, detector=detector)
    model._sentence_encoder.keep(sentence_encoder, _save_base(folder, "sentence_encoder", sentence_parts))
    model.requires_grad_(False).eval()

    sentences = [text[:length] for text in TEXT for length in (9, 24, 80)]
    _calibrate(model.sentence_latent, sentence_encoder.sentences(sentences), 0.1)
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
