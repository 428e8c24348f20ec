"""What `audit` returns: its findings as text, as a page and as JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dice_hf.auditing import report, summary
from dice_hf.auditing.findings import Findings, Outcome, Rate, Sample, Side, Word
from dice_hf.evaluation.results import Estimate, read_saved

FORMAT_VERSION = 1


class Audit(Findings):
    @property
    def verdict(self) -> str:
        return summary.verdict(self)

    def __repr__(self) -> str:
        return summary.text(self)

    def to_html(self) -> str:
        return report.render(self)

    def to_dict(self) -> dict[str, Any]:
        derived = {"verdict": self.verdict, "conclusive": self.conclusive}
        return {"format_version": FORMAT_VERSION, **derived, **asdict(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1, allow_nan=False)


def _side(data: dict[str, Any]) -> Side:
    rates = {
        group: Rate(Estimate(**row["rate"]), Estimate(**row["offset"]))
        for group, row in data["rates"].items()
    }
    data |= {key: Estimate(**data[key]) for key in ("largest_gap", "impact_ratio", "blind", "flipped")}
    data["rates"] = rates
    return Side(**data)


def _from_dict(data: dict[str, Any]) -> Audit:
    del data["format_version"], data["verdict"], data["conclusive"]
    data |= {key: _side(data[key]) for key in ("base", "dice")}
    data |= {key: Estimate(**data[key]) for key in ("same_decision", "judgement_kept")}
    kinds = {"leaks": Word, "missed_names": Word, "hidden": Word, "outcomes": Outcome, "examples": Sample}
    data |= {key: [kind(**row) for row in data[key]] for key, kind in kinds.items()}
    return Audit(**data)


def read_audit(path: str | Path) -> Audit:
    """Read a file written by `dice-hf audit --json`."""
    return read_saved(path, "audit", FORMAT_VERSION, _from_dict)
