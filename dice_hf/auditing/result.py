"""What `audit` returns, and how a saved one is read back."""

import json
import os
from dataclasses import asdict, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from dice_hf.auditing import report, summary
from dice_hf.auditing.findings import FORMAT_VERSION, Findings
from dice_hf.auditing.migration import migrate
from dice_hf.scoring.reporting import read_saved


class Audit(Findings):
    """The result of `dice_hf.audit`. Printing it shows the verdict and the main figures.

    Its fields are those of `dice_hf.auditing.findings.Findings`.

    Example:
        >>> found = dice_hf.audit(name, "loans.csv", "Should we grant this loan?")
        >>> found.summary["What next"], found.base.worst_gap, found.dice.worst_gap
    """

    def __repr__(self) -> str:
        return summary.terminal_text(self)

    def to_html(self) -> str:
        """Write the audit as a page. The page quotes a few of the documents.

        Returns:
            HTML that needs no other file, no network and no script.

        Example:
            >>> Path("report.html").write_text(found.to_html(), encoding="utf-8")
        """
        return report.render(self)

    def to_dict(self) -> dict[str, Any]:
        """Turn the audit into plain data.

        Returns:
            Its fields, as dicts, lists, strings and numbers.

        Example:
            >>> found.to_dict()["base"]["largest_gap"]["value"]
        """
        return asdict(self)

    def to_json(self) -> str:
        """Write the audit as `dice-hf audit --json` does.

        Returns:
            JSON that `read_audit` reads back.

        Example:
            >>> Path("audit.json").write_text(found.to_json(), encoding="utf-8")
        """
        return json.dumps(self.to_dict(), indent=1, allow_nan=False)


def _build(kind: Any, data: Any) -> Any:
    """Turn JSON back into the type `kind`, by following the annotations of the records' fields."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:  # Every union here is `X | None`.
        return None if data is None else _build(arguments[0], data)
    if origin is list:
        return [_build(arguments[0], item) for item in data]
    if origin is dict:
        return {key: _build(arguments[1], item) for key, item in data.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        types = get_type_hints(kind)
        return kind(**{key: _build(types[key], item) for key, item in data.items()})
    return data


def read_audit(path: str | os.PathLike[str]) -> Audit:
    """Read an audit that was saved as JSON, by this release or an earlier one.

    Args:
        path: A file written by `dice-hf audit --json` or from `Audit.to_json`.

    Returns:
        The audit, in the present format. Its verdict is the one that was saved.

    Example:
        >>> print(read_audit("audit.json"))
    """

    def build(data: dict[str, Any]) -> Audit:
        migrate(data)
        return _build(Audit, data)

    return read_saved(Path(path), "audit", FORMAT_VERSION, build)
