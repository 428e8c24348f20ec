"""What the operator sets, and what a request may change of it."""

from collections.abc import Mapping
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
_ADDED = ("hide", "hide_terms", "protect")
MOST_PHRASES = 256


@dataclass(frozen=True, kw_only=True)
class Options:
    dials: Mapping[str, Any] = field(default_factory=dict)
    allow_dials: tuple[str, ...] = ()
    """Those that a request may set, under `dice`."""
    allow_unreadable: bool = False
    """Whether to pass on a text that is not in English."""
    max_bytes: int = 1_000_000
    max_depth: int = 64
    max_waiting: int = 256
    """Requests that are being hidden, or wait to be."""
    timeout: float = 600.0
    """Seconds that the engine may stay silent."""
    cache_mb: float = 64.0

    def __post_init__(self) -> None:
        for name in self.allow_dials:
            choose("dial", name, REQUEST_DIALS)
        for name in ("max_bytes", "max_depth", "max_waiting", "timeout"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above 0, not {getattr(self, name)}.")
        if not self.cache_mb >= 0:
            raise ValueError(f"cache_mb must be 0 or more, not {self.cache_mb}.")

    def dials_for(self, asked: Any) -> dict[str, Any]:
        """A request adds to the operator's names, terms and phrases, and replaces the others."""
        if not isinstance(asked, dict):
            raise invalid("dice", "dice must be an object.")
        dials = dict(self.dials)
        if asked.keys() & {"attributes", "target"}:
            dials |= {"attributes": None, "target": None}
        for name, value in asked.items():
            if name not in self.allow_dials:
                allowed = ", ".join(self.allow_dials) or "none"
                raise invalid("dice", f"A request may not set {name!r}. This server allows: {allowed}.")
            # No patterns: one caller's could keep the detector from all the others.
            items = _listed(value)
            fits = len(items) <= MOST_PHRASES and all(isinstance(s, str) and len(s) <= 200 for s in items)
            if not fits and name != "name_threshold":  # The detector checks that number.
                raise invalid("dice", f"{name} takes up to {MOST_PHRASES} strings of up to 200 characters.")
            dials[name] = [*_listed(dials.get(name) or []), *items] if name in _ADDED else value
        return dials


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
