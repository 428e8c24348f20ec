"""The dials, which are the keyword arguments that say what one call hides.

They are checked here and passed along with the call. The detector stores none, so calls cannot mix.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, TypedDict

from dice_hf.latent.energy import And, Energy, Is, as_energy
from dice_hf.latent.flow import FlowOptions
from dice_hf.text.finding.protecting import Protected
from dice_hf.text.hiding import ROLES, HideOptions
from dice_hf.text.people import keys
from dice_hf.text.tagging import PURPOSES


class HideDials(TypedDict, total=False):
    """The keyword arguments of `DiceDetector.hide`, which describes each. None stands for the default."""

    attributes: str | Sequence[str] | None
    target: Energy | str | Mapping[str, str] | None
    sampler: Literal["ode", "sde", "langevin"] | None
    solver: Literal["euler", "midpoint", "rk4", "dopri5"] | None
    protect: Protected | Sequence[Protected] | None
    hide: str | Sequence[str] | None
    hide_terms: str | Sequence[str] | None
    name_threshold: float | None
    roles: str | Sequence[str] | None
    topics: Literal["keep", "hide"] | None
    purpose: Literal["auto", "other", "decision", "clinical", "discrimination", "faith", "writing"] | None
    allow_unreadable: bool | None


DIALS = tuple(HideDials.__annotations__)


@dataclass(frozen=True, kw_only=True)
class Dials(HideOptions):
    """A call's dials once they have been checked, with the energy to descend and the flow's options."""

    target: Energy
    flow: FlowOptions

    @property
    def hides_nothing(self) -> bool:
        return not (self.target.attributes or self.hide or self.hide_terms)


def choose(kind: str, value: object, choices: Sequence[str]) -> None:
    """Raise a `ValueError` that lists the choices, unless `value` is one of them."""
    if value not in choices:
        raise ValueError(f"Unknown {kind} {value!r}: choose from {', '.join(choices)}.")


def _strings(dial: str, value: Any, what: str) -> tuple[str, ...]:
    items = tuple(value) if hasattr(value, "__iter__") and not isinstance(value, str) else (value,)
    if not all(isinstance(item, str) and item.strip() for item in items):
        raise ValueError(f"{dial} takes {what}, not {value!r}.")
    return items


def _protected(value: Any) -> tuple[Protected, ...]:
    """Check the `protect` dial. A pattern may also come as the dict that `as_json` makes of it."""
    found: list[Protected] = []
    is_several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    for item in value if is_several else (value,):
        if isinstance(item, Mapping) and item.keys() == {"pattern", "flags"}:
            item = re.compile(item["pattern"], item["flags"])
        text = item.pattern if isinstance(item, re.Pattern) else item
        if not (isinstance(text, str) and text.strip()):
            raise ValueError(f"protect takes words or phrases, or compiled patterns, not {value!r}.")
        found.append(item)
    return tuple(found)


def as_json(protect: Any) -> list[Any]:
    """Return the `protect` dial in a form that can be saved as JSON."""
    return [
        p if isinstance(p, str) else {"pattern": p.pattern, "flags": p.flags} for p in _protected(protect)
    ]


def _roles(value: Any) -> tuple[str, ...]:
    roles = _strings("roles", value, "chat roles")
    if not roles:
        raise ValueError(f"roles is empty: choose from {', '.join(ROLES)}.")
    for role in roles:
        choose("role", role, ROLES)
    return roles


def _threshold(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"name_threshold must be a number from 0 to 1 (guess no name), not {value!r}.")
    return float(value)


def resolve_dials(
    classes: Mapping[str, Sequence[str]],
    default_attributes: Sequence[str],
    flow: FlowOptions,
    *,
    attributes: str | Sequence[str] | None = None,
    target: Energy | str | Mapping[str, str] | None = None,
    sampler: str | None = None,
    solver: str | None = None,
    protect: Protected | Sequence[Protected] = (),
    hide: str | Sequence[str] = (),
    hide_terms: str | Sequence[str] = (),
    name_threshold: float | None = None,
    roles: str | Sequence[str] | None = None,
    topics: str | None = None,
    purpose: str = "auto",
    allow_unreadable: bool = False,
) -> Dials:
    """Check the dials, and fill in their defaults.

    `classes` are those of each attribute that has a head, `default_attributes` are hidden unless others are
    named, and `flow` holds the detector's own options. `DiceDetector.hide` describes the rest.
    """
    if target is not None and attributes is not None:
        raise ValueError("Pass attributes or target, not both: a target names its own attributes.")
    if target is None:
        names = (
            default_attributes
            if attributes is None
            else _strings("attributes", attributes, "attributes' names")
        )
        target = And(tuple(Is(name) for name in dict.fromkeys(names)))
    energy = as_energy(target)
    for leaf in energy.leaves():
        choose("attribute", leaf.attribute, list(classes))
        choose(f"{leaf.attribute} class", leaf.label, classes[leaf.attribute])
    people = _strings("hide", hide, "people's names")
    if nameless := [name for name in people if not keys(name)]:
        raise ValueError(f"hide takes people's names, and {nameless[0]!r} has no word of two letters.")
    terms = _strings("hide_terms", hide_terms, "words or phrases")
    if wordless := [term for term in terms if not any(map(str.isalnum, term))]:
        raise ValueError(f"hide_terms takes words or phrases, and {wordless[0]!r} has no letter or digit.")
    if topics is not None:
        choose("topics", topics, ("keep", "hide"))
    choose("purpose", purpose, ("auto", *PURPOSES))
    if allow_unreadable not in (False, True):
        raise ValueError(f"allow_unreadable must be True or False, not {allow_unreadable!r}.")
    return Dials(
        target=energy,
        flow=replace(flow, sampler=sampler or flow.sampler, solver=solver or flow.solver),
        protect=_protected(protect),
        hide=people,
        hide_terms=terms,
        name_threshold=None if name_threshold is None else _threshold(name_threshold),
        topics=topics,
        purpose=purpose,
        allow_unreadable=bool(allow_unreadable),
        roles=None if roles is None else _roles(roles),
    )
