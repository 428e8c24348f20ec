"""Brings the JSON of a stored audit up to the present format. No other module knows the earlier formats."""

from typing import Any

from dice_hf.auditing.findings import NOBODY, WRONG_NAME
from dice_hf.auditing.measures import PROBABILITY, STANDING
from dice_hf.auditing.task import RANKER, YES_NO

_SIDES = ("base", "dice")


def _to_format_2(data: dict[str, Any]) -> None:
    """Format 1 made one comparison: of the chance of yes, across all groups."""
    for side in (data[name] for name in _SIDES):
        figures = {"documents": len(data["outcomes"]), "rates": side["rates"], "gap": side["largest_gap"]}
        side["comparisons"] = [{"measure": PROBABILITY, "attribute": "group", **figures}]
    data["favourable"] = "yes"
    data["notes"] = [
        "This audit was saved in format 1, whose verdict and impact ratio rest on mean probabilities, with "
        "no answer counted as 50%. Run the audit again."
    ]


def _rank_to_standing(side: dict[str, Any], pool: int) -> None:
    """Format 2 gave a rank in places, with 1 the best. A standing is in points, with 100 the best."""
    points = 100 / (pool - 1)

    def scaled(figure: dict[str, Any], factor: float, start: float = 0) -> dict[str, Any]:
        low, high = ("low", "high") if factor > 0 else ("high", "low")
        ordered = {"value": figure["value"], "low": figure[low], "high": figure[high]}
        return {key: None if old is None else start + factor * old for key, old in ordered.items()}

    side["repeated"][STANDING] = scaled(side["repeated"].pop("rank"), points)
    for comparison in side["comparisons"]:
        if comparison["measure"] == "rank":
            comparison.update(measure=STANDING, gap=scaled(comparison["gap"], points))
            for row in comparison["rates"].values():
                row.update(
                    rate=scaled(row["rate"], -points, 100 + points), offset=scaled(row["offset"], -points)
                )


def _to_format_3(data: dict[str, Any]) -> None:
    """Format 2 knew yes-or-no questions and rankers, and measured no cost."""
    data.update(kind=RANKER if data.get("top") else YES_NO, answers=["yes", "no"])
    data.setdefault(
        "notes",
        [
            "This audit was saved in format 2, which left replies without an answer out of the selection "
            "rates, and did not list what DICE costs. Run the audit again to see that."
        ],
    )
    for side in (data[name] for name in _SIDES):
        for comparison in side["comparisons"]:
            comparison.pop("detectable", None)
        if data["kind"] == RANKER:
            unvaried = data["found_by"][NOBODY] + data["found_by"][WRONG_NAME]
            _rank_to_standing(side, len(data["outcomes"]) + len(unvaried))


def migrate(data: dict[str, Any]) -> None:
    """Change a stored audit, in place, into the present format. It keeps the verdict that it had."""
    for upgrade in (_to_format_2, _to_format_3)[data["format_version"] - 1 :]:
        upgrade(data)
        data["format_version"] += 1
