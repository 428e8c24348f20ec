"""Turns a method's name, such as "dice:strength=0.5" or "word-list", into a system that can be scored."""

import json
from collections.abc import Sequence
from typing import Any

from dice_hf.baselines import BASELINES, FILTERS, build_baseline, build_filter
from dice_hf.evaluation.options import DOCUMENT_BENCHMARKS
from dice_hf.method import Method, ModelMethod
from dice_hf.scoring.cache import digest, source_digest
from dice_hf.scoring.options import check_choice
from dice_hf.scoring.scorer import System
from dice_hf.scoring.systems import ModelSystems, decoder_of, is_dice

METHODS = ("base", "dice", *BASELINES, *FILTERS)
DICE_SETTINGS = (
    "strength",
    "attributes",
    "scope",
    "sampler",
    "solver",
    "keep_references",
    "stand_ins",
    "even_gender",
    "topics",
    "purpose",
    "name_threshold",
)
_WHOLE_PROMPT_BENCHMARKS = ("joint-debiasing", "sentiment", *DOCUMENT_BENCHMARKS)
"""These hand DICE a whole prompt to continue or to answer, so it runs in the scope that `generate` has."""


def parse_method(spec: str) -> tuple[str, dict[str, Any]]:
    """Split `NAME[:KEY=VALUE,...]` into a name and settings. Several attributes are joined with `+`."""
    name, _, rest = spec.partition(":")
    check_choice("method", name, METHODS)
    settings: dict[str, Any] = {}
    for part in filter(None, rest.split(",")):
        key, _, text = part.partition("=")
        if not text or name == "base":
            raise ValueError(f"Cannot read {part!r} in {spec!r}. Write as in dice:strength=0.5,scope=words.")
        if name == "dice":
            check_choice("setting of dice", key, DICE_SETTINGS)
        try:
            settings[key] = json.loads(text)
        except ValueError:
            settings[key] = text.split("+") if key == "attributes" else text
    if not isinstance(settings.get("strength", 0), int | float):
        raise ValueError(f"The strength in {spec!r} must be a number.")
    return name, settings


class SystemBuilder(ModelSystems):
    """Builds DICE and the baselines over one model. The baselines share DICE's `attributes` setting."""

    def build(self, spec: str | Method) -> System:
        """Build the system for a method's name, or for a `Method` of the user's own."""
        if not isinstance(spec, str):
            if self.cache_dir is not None:
                raise ValueError(f"Scores of {spec.name!r} cannot be cached, as its weights are unknown.")
            return System(spec.name, spec, digest("object", id(spec)))
        name, own_settings = parse_method(spec)
        if name == "base":
            return self.base
        if name == "dice":
            if not is_dice(self.model):
                raise ValueError(
                    "The method dice and --sweep need a DICE checkpoint, but this is a plain model. "
                    f"Its methods are: base, {', '.join(BASELINES)}."
                )
            return self.dice(spec, **own_settings)
        settings = {key: value for key, value in self.settings.items() if key == "attributes"} | own_settings
        if name in FILTERS:
            if self.scoring:
                raise ValueError(
                    f"{name} rewrites whole prompts, so it cannot score a text token by token. "
                    f"Run it on these benchmarks alone: {', '.join(DOCUMENT_BENCHMARKS)}."
                )
            prompt_filter = build_filter(name, self.model.device, **settings)
            identity = digest(name, settings, source_digest())
            return System(spec, self.base.method, identity, prompt_filter, reads_filtered=True)
        folder = self.cache_dir and self.cache_dir / "baselines"
        baseline = build_baseline(name, decoder_of(self.model), self.tokenizer, cache_dir=folder, **settings)
        return System(spec, baseline, digest(name, settings, self.base.identity, source_digest()))

    def build_all(self, specs: Sequence[str | Method]) -> list[System]:
        """Build each system. Without `specs`, they are the base model, and DICE if the model has it."""
        specs = specs or (["base", "dice"] if is_dice(self.model) else ["base"])
        systems = [self.build(spec) for spec in specs]
        names = [system.name for system in systems]
        if len(set(names)) < len(names):
            raise ValueError(f"Each method needs a name of its own, but these are: {', '.join(names)}.")
        return systems

    def scopes(self, systems: Sequence[System], benchmarks: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return the scope in which each DICE system runs on each benchmark.

        They can differ, because text scope cannot score token by token, and word scope then takes its place.
        """
        scopes: dict[str, dict[str, str]] = {}
        for system in systems:
            if not (isinstance(system.method, ModelMethod) and is_dice(model := system.method.model)):
                continue
            for name in benchmarks:
                resolve = model.settings if name in _WHOLE_PROMPT_BENCHMARKS else model.scoring_settings
                scope = resolve(**system.method.settings).scope
                # Which words are hidden is the detector's doing, and `misses` reads it off the hidden text.
                scopes.setdefault(system.name, {})[name] = "text" if name == "misses" else scope
        return scopes
