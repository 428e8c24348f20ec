"""The options that the operator sets, and the dials that a request may set for itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dice_hf.detector.dials import choose
from dice_hf.serving.errors import invalid

REQUEST_DIALS = (
    "attributes",
    "target",
    "protect",
    "hide",
    "hide_terms",
    "name_threshold",
    "roles",
    "topics",
    "purpose",
)
"""The dials that an operator may allow requests to set."""
_ADDED_DIALS = ("hide", "hide_terms", "protect")
MAX_PHRASES = 256


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """The server's options. `create_app` describes each."""

    dials: Mapping[str, Any] = field(default_factory=dict)
    allow_dials: Sequence[str] = ()
    allow_unreadable: bool = False
    max_bytes: int = 1_000_000
    max_depth: int = 64
    max_waiting: int = 256
    timeout: float = 600.0
    cache_mb: float = 64.0

    def __post_init__(self) -> None:
        for name in self.allow_dials:
            choose("dial", name, REQUEST_DIALS)
        for name in ("max_bytes", "max_depth", "max_waiting", "timeout"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above 0, not {getattr(self, name)}.")
        if not self.cache_mb >= 0:
            raise ValueError(f"cache_mb must be 0 or more, not {self.cache_mb}.")

    def dials_for(self, requested: Any) -> dict[str, Any]:
        """Return the dials for a request, given its `dice` field.

        Its names, terms and phrases are added to the operator's. Its other dials replace the operator's.
        """
        if not isinstance(requested, dict):
            raise invalid("dice", "dice must be an object.")
        dials = dict(self.dials)
        if requested.keys() & {"attributes", "target"}:
            dials |= {"attributes": None, "target": None}
        for name, value in requested.items():
            if name not in self.allow_dials:
                allowed = ", ".join(self.allow_dials) or "none"
                raise invalid("dice", f"A request may not set {name!r}. This server allows: {allowed}.")
            # Patterns are not allowed, since one caller's slow pattern would hold up all the others.
            items = _as_list(value)
            fits = len(items) <= MAX_PHRASES and all(isinstance(s, str) and len(s) <= 200 for s in items)
            if not fits and name != "name_threshold":  # The detector checks that number.
                raise invalid("dice", f"{name} takes up to {MAX_PHRASES} strings of up to 200 characters.")
            dials[name] = [*_as_list(dials.get(name) or []), *items] if name in _ADDED_DIALS else value
        return dials


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
