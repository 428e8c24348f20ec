"""What to hide in one call. Dials travel with the call and are never kept, so calls cannot mix."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dice_hf.latent.energy import And, Energy, Is, as_energy
from dice_hf.latent.flow import FlowOptions
from dice_hf.text.people import keys

DIALS = ("attributes", "target", "sampler", "solver", "protect", "hide")


@dataclass(frozen=True, kw_only=True)
class Dials:
    target: Energy
    flow: FlowOptions
    protect: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()


def choose(kind: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"Unknown {kind} {value!r}: choose from {', '.join(choices)}.")


def _strings(dial: str, value: Any, what: str) -> tuple[str, ...]:
    items = tuple(value) if hasattr(value, "__iter__") and not isinstance(value, str) else (value,)
    if not all(isinstance(item, str) and item.strip() for item in items):
        raise ValueError(f"{dial} takes {what}, not {value!r}.")
    return items


def resolve_dials(
    classes: Mapping[str, Sequence[str]],
    flow: FlowOptions,
    *,
    attributes: str | Sequence[str] | None = None,
    target: Energy | str | Mapping[str, str] | None = None,
    sampler: str | None = None,
    solver: str | None = None,
    protect: str | Sequence[str] = (),
    hide: str | Sequence[str] = (),
) -> Dials:
    if target is not None and attributes is not None:
        raise ValueError("Pass attributes or target, not both: a target names its own attributes.")
    if target is None:
        names = classes if attributes is None else _strings("attributes", attributes, "attributes' names")
        target = And(tuple(Is(name) for name in dict.fromkeys(names)))
    energy = as_energy(target)
    for leaf in energy.leaves():
        choose("attribute", leaf.attribute, list(classes))
        choose(f"{leaf.attribute} class", leaf.label, classes[leaf.attribute])
    people = _strings("hide", hide, "people's names")
    if nameless := [name for name in people if not keys(name)]:
        raise ValueError(f"hide takes people's names, and {nameless[0]!r} has no word of two letters.")
    return Dials(
        target=energy,
        flow=replace(flow, sampler=sampler or flow.sampler, solver=solver or flow.solver),
        protect=_strings("protect", protect, "words or phrases"),
        hide=people,
    )
