"""What `audit` returns: its findings as text, as a page and as JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dice_hf.auditing import report, summary
from dice_hf.auditing.findings import (
    FORMAT_VERSION,
    PROBABILITY,
    Comparison,
    Findings,
    Outcome,
    Rate,
    Sample,
    Side,
    Word,
)
from dice_hf.scoring.reporting import read_saved
from dice_hf.statistics.estimates import Estimate

_SINCE_FORMAT_2 = ("favourable", "top", "draws", "varied", "comparisons", "repeated", "flips", "moved")


class Audit(Findings):
    def __repr__(self) -> str:
        return summary.text(self)

    def to_html(self) -> str:
        return report.render(self)

    def to_dict(self) -> dict[str, Any]:
        """An audit that was read keeps the format that it was saved in."""
        unknown = _SINCE_FORMAT_2 if self.format_version == 1 else ()
        return asdict(self, dict_factory=lambda fields: {k: v for k, v in fields if k not in unknown})

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1, allow_nan=False)


def _estimates(data: dict[str, Any], *keys: str) -> dict[str, Any]:
    return data | {key: Estimate(**data[key]) for key in keys}


def _rates(data: dict[str, Any]) -> dict[str, Any]:
    return data | {"rates": {group: Rate(**_estimates(row, *row)) for group, row in data["rates"].items()}}


def _side(data: dict[str, Any], audit: dict[str, Any]) -> Side:
    data = _rates(_estimates(data, "largest_gap", "impact_ratio", "blind", "flipped"))
    if audit["format_version"] == 1:
        figures = {"documents": len(audit["outcomes"]), "rates": data["rates"], "gap": data["largest_gap"]}
        return Side(**data, comparisons=[Comparison(measure=PROBABILITY, attribute="group", **figures)])
    data["comparisons"] = [
        Comparison(**_rates(_estimates(one, "gap", "impact_ratio"))) for one in data["comparisons"]
    ]
    data["repeated"] = _estimates(data["repeated"], *data["repeated"])
    return Side(**data)


def _from_dict(data: dict[str, Any]) -> Audit:
    data |= {key: _side(data[key], data) for key in ("base", "dice")}
    kinds = {"leaks": Word, "missed_names": Word, "hidden": Word, "outcomes": Outcome, "examples": Sample}
    data |= {key: [kind(**row) for row in data[key]] for key, kind in kinds.items()}
    return Audit(**_estimates(data, "same_decision", "judgement_kept"))


def read_audit(path: str | Path) -> Audit:
    """Read a file written by `dice-hf audit --json`, in any format so far."""
    return read_saved(path, "audit", FORMAT_VERSION, _from_dict)
