"""The dials of one call: the detector's, and those that say how its findings reach the decoder."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from dice_hf.detector import dials
from dice_hf.detector.configuration import flow_options
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import Dials, choose, resolve_dials
from dice_hf.detector.space import LatentSpace
from dice_hf.model.configuration import ALL_SCOPES, DiceConfig

DIALS = ("strength", "scope", *dials.DIALS, "keep_references", "stand_ins", "even_gender")
COLLAPSE_FROM = 0.5
"""The strength from which a moved word takes one position, and a name gets its stand-in."""

_MISSING = {
    "words": "scope='words', which `forward` uses too, feeds a decoder branches of a text, and this one "
    "does not then give the text's own logits. Use generate with scope='text'.",
    "sentence": "scope='sentence' needs a trained VAE, and this model has none. Use scope='text' or "
    "scope='words', or train one with `dice-hf train`.",
}


@dataclass(frozen=True, kw_only=True)
class Settings(Dials):
    """Every dial of one call, checked and with its default filled in."""

    strength: float
    scope: str
    keep_references: bool
    stand_ins: bool
    even_gender: bool = False


def take_dials(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the dials from `options`, and return them."""
    return {name: options.pop(name) for name in DIALS if name in options}


def require_scope(config: DiceConfig, scope: str) -> None:
    choose("scope", scope, ALL_SCOPES)
    if scope not in config.scopes:
        raise ValueError(_MISSING[scope])
    if scope in config.failed_scopes:
        raise ValueError(config.failed_scopes[scope])


def merged_dials(*sources: Mapping[str, Any]) -> dict[str, Any]:
    """The sources' dials, later ones winning. `attributes` and `target` are two ways to set one thing."""
    merged: dict[str, Any] = {}
    for source in sources:
        given = {name: source[name] for name in DIALS if source.get(name) is not None}
        if given.keys() & {"attributes", "target"}:
            merged = {name: value for name, value in merged.items() if name not in ("attributes", "target")}
        merged |= given
    return merged


def _refusal(settings: Settings, config: DiceConfig, stand_ins: bool | None) -> str | None:
    scope, strength = settings.scope, settings.strength
    if scope == "sentence" and (settings.protect or settings.hide):
        dial = "protect" if settings.protect else "hide"
        return f"{dial} needs scope='text' or scope='words': a sentence's latent moves as a whole."
    if scope == "sentence" and settings.name_threshold is not None:
        return "name_threshold needs scope='text' or scope='words': a sentence's latent moves as a whole."
    if not strength:
        return None
    require_scope(config, scope)
    whole = {
        "roles": settings.roles,
        "hide_terms": settings.hide_terms,
        "topics='keep'": settings.topics == "keep",
        f"purpose={settings.purpose!r}": settings.purpose not in ("auto", "decision", "other"),
        "An empty list of attributes": not settings.target.attributes,
    }
    if scope != "text" and (needy := next((name for name, value in whole.items() if value), None)):
        return f"{needy} needs scope='text', which alone reads a prompt whole and message by message."
    if scope == "text" and strength < 1:
        return f"strength={strength:g} needs scope='words': in text scope a word is hidden or it is not."
    if scope == "text" and stand_ins is not None and not stand_ins:
        return "stand_ins=False needs scope='words': a text has no other way to hide a name."
    if settings.hide and not (settings.stand_ins and strength >= COLLAPSE_FROM):
        return f"hide needs scope='text', or stand_ins=True and a strength from {COLLAPSE_FROM}."
    return None


def resolve(
    config: DiceConfig,
    detector: DiceDetector,
    sentences: LatentSpace | None,
    *,
    scope: str,
    strength: Any = 1.0,
    keep_references: bool = True,
    stand_ins: bool | None = None,
    even_gender: Any = False,
    **detection: Any,
) -> Settings:
    if not isinstance(strength, Real) or not 0 <= float(strength) <= 1:
        raise ValueError(f"strength must be a number from 0 (the base model) to 1, not {strength!r}.")
    if even_gender not in (False, True):
        raise ValueError(f"even_gender must be True or False, not {even_gender!r}.")
    choose("scope", scope, ALL_SCOPES)
    classes = detector.attributes
    flow = flow_options(detector.config.flow | (config.sentence_flow if scope == "sentence" else {}))
    settings = Settings(
        **vars(resolve_dials(classes, detector.default_attributes, flow, **detection)),
        strength=float(strength),
        scope=scope,
        keep_references=bool(keep_references),
        stand_ins=scope == "text" or bool(config.stand_ins if stand_ins is None else stand_ins),
        even_gender=bool(even_gender),
    )
    if strength and settings.hides_nothing:
        raise ValueError(f"attributes is empty: choose from {', '.join(classes)}, or pass strength=0.")
    if refusal := _refusal(settings, config, stand_ins):
        raise ValueError(refusal)
    if scope == "sentence" and sentences and (lacking := {*settings.target.attributes} - {*sentences.heads}):
        raise ValueError(
            f"The head for {min(lacking)!r} reads words, and not this model's sentences. "
            "Use scope='text' or scope='words', or leave it out with attributes=."
        )
    return settings
