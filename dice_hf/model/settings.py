"""Turns the dials of one call into its `Settings`: checked, and with the defaults filled in."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from dice_hf.detector.configuration import flow_options
from dice_hf.detector.detector import DiceDetector
from dice_hf.detector.dials import Dials, choose, resolve_dials
from dice_hf.detector.space import LatentSpace
from dice_hf.model.configuration import ALL_SCOPES, DiceConfig
from dice_hf.model.options import ModelDials

DIALS = tuple(ModelDials.__annotations__)
COLLAPSE_FROM = 0.5
"""The strength from which a moved word takes one position, and a name gets its stand-in."""

_MISSING_SCOPE = {
    "words": "This decoder cannot run scope='words', which `forward` uses too: it does not give the right "
    "logits when a word is fed again. Use generate with scope='text'.",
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


def split_dials(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a call's keyword arguments into the dials and the rest."""
    dials = {name: value for name, value in options.items() if name in DIALS}
    return dials, {name: value for name, value in options.items() if name not in DIALS}


def require_scope(config: DiceConfig, scope: str) -> None:
    """Raise unless a model with this config offers the scope."""
    choose("scope", scope, ALL_SCOPES)
    if scope not in config.scopes:
        raise ValueError(_MISSING_SCOPE[scope])
    if scope in config.failed_scopes:
        raise ValueError(config.failed_scopes[scope])


def merged_dials(*sources: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the dials of several sources, of which later ones win."""
    merged: dict[str, Any] = {}
    for source in sources:
        given = {name: source[name] for name in DIALS if source.get(name) is not None}
        # These are two ways to set one thing, so either replaces both.
        if given.keys() & {"attributes", "target"}:
            merged = {name: value for name, value in merged.items() if name not in ("attributes", "target")}
        merged |= given
    return merged


def _check_sentence_scope(settings: Settings, sentences: LatentSpace | None) -> None:
    per_word = {
        "protect": settings.protect,
        "hide": settings.hide,
        "name_threshold": settings.name_threshold is not None,
    }
    if used := [name for name, value in per_word.items() if value]:
        raise ValueError(
            f"{used[0]} needs scope='text' or scope='words': a sentence's latent moves as a whole."
        )
    if sentences and (lacking := {*settings.target.attributes} - {*sentences.heads}):
        raise ValueError(
            f"The head for {min(lacking)!r} reads words, and not this model's sentences. "
            "Use scope='text' or scope='words', or leave it out with attributes=."
        )


def _check_text_scope(settings: Settings, stand_ins: bool | None) -> None:
    if settings.strength < 1:
        raise ValueError(
            f"strength={settings.strength:g} needs scope='words': in text scope a word is hidden or it is "
            "not."
        )
    if stand_ins is not None and not stand_ins:
        raise ValueError("stand_ins=False needs scope='words': a text has no other way to hide a name.")


def _check_outside_text_scope(settings: Settings) -> None:
    text_scope_only = {
        "roles": settings.roles,
        "hide_terms": settings.hide_terms,
        "topics='keep'": settings.topics == "keep",
        f"purpose={settings.purpose!r}": settings.purpose not in ("auto", "decision", "other"),
        "An empty list of attributes": not settings.target.attributes,
    }
    if used := [name for name, value in text_scope_only.items() if value]:
        raise ValueError(f"{used[0]} needs scope='text', the only scope that reads the whole prompt at once.")
    if settings.hide and not (settings.stand_ins and settings.strength >= COLLAPSE_FROM):
        raise ValueError(f"hide needs scope='text', or stand_ins=True and a strength from {COLLAPSE_FROM}.")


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
    **detector_dials: Any,
) -> Settings:
    """Return the settings for these dials. Raise if one is wrong, or the scope cannot honour it."""
    if not isinstance(strength, Real) or not 0 <= float(strength) <= 1:
        raise ValueError(f"strength must be a number from 0 (the base model) to 1, not {strength!r}.")
    if even_gender not in (False, True):
        raise ValueError(f"even_gender must be True or False, not {even_gender!r}.")
    choose("scope", scope, ALL_SCOPES)
    classes = detector.attributes
    flow = flow_options(detector.config.flow | (config.sentence_flow if scope == "sentence" else {}))
    settings = Settings(
        **vars(resolve_dials(classes, detector.default_attributes, flow, **detector_dials)),
        strength=float(strength),
        scope=scope,
        keep_references=bool(keep_references),
        stand_ins=scope == "text" or bool(config.stand_ins if stand_ins is None else stand_ins),
        even_gender=bool(even_gender),
    )
    if strength and settings.hides_nothing:
        raise ValueError(f"attributes is empty: choose from {', '.join(classes)}, or pass strength=0.")
    if scope == "sentence":
        _check_sentence_scope(settings, sentences)
    if strength:
        require_scope(config, scope)
        if scope == "text":
            _check_text_scope(settings, stand_ins)
        else:
            _check_outside_text_scope(settings)
    return settings
