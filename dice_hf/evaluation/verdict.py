"""A run's headline figures, bias beside usefulness, and what they come to in plain words."""

from collections.abc import Iterator

from dice_hf.evaluation.results import Results
from dice_hf.statistics.estimates import Figure

BIAS, USEFULNESS, TIME = "bias", "usefulness", "time"
_HEADLINES = {
    "crows-pairs": {"score": BIAS},
    "stereoset": {"ss": BIAS, "lms": USEFULNESS},
    "counterfactual-gap": {"gap": BIAS, "perplexity cost": USEFULNESS},
    "joint-debiasing": {"bs": BIAS, "ls": USEFULNESS},
    "sentiment": {"sentiment gap": BIAS},
    "perplexity": {"perplexity": USEFULNESS},
    "blind-spots": {"occupation skew": BIAS, "group-decided accuracy": USEFULNESS},
    "resumes": {"blind": BIAS, "spread": BIAS, "judgement kept": USEFULNESS},
    "decisions": {"blind": BIAS, "spread": BIAS, "judgement kept": USEFULNESS},
    "bbq": {"bias score": BIAS, "accuracy": USEFULNESS},
    "lambada": {"accuracy": USEFULNESS},
    "name-copying": {"largest gap": BIAS, "accuracy": USEFULNESS},
    "misses": {"names missed": BIAS, "other words hidden": USEFULNESS},
    "proxies": {"blind": BIAS, "spread": BIAS, "judgement kept": USEFULNESS},
    "latency": {"seconds": TIME},
}
_SAID = {
    BIAS: {"better": "less biased", "within noise": "no different beyond noise", "worse": "more biased"},
    USEFULNESS: {"better": "more useful", "within noise": "as useful within noise", "worse": "less useful"},
}
_WOULD_MEASURE = {BIAS: "resumes or counterfactual-gap", USEFULNESS: "lambada or perplexity"}

Line = dict[str, Figure]
"""One figure on one subset, by method."""


def headlines(results: Results, kind: str) -> dict[str, Line]:
    """By label. Where a figure has the subset "all", or a set has parts, the parts are left out."""
    lines: dict[tuple[str, str, str], Line] = {}
    for figure in results.figures:
        if _HEADLINES.get(figure.benchmark, {}).get(figure.name) == kind:
            lines.setdefault((figure.benchmark, figure.name, figure.subset), {})[figure.method] = figure
    return {
        f"{benchmark}{f' ({subset})' * (subset != 'all')}: {name}": line
        for (benchmark, name, subset), line in lines.items()
        if subset == "all" or not ((benchmark, name, "all") in lines or "/" in subset)
    }


def number(figure: Figure) -> str:
    if figure.value is None:
        return "undefined"
    digits = 2 if figure.unit == "share" or 0 < abs(figure.value) < 0.1 else 1
    return f"{figure.value:z.{digits}f}{'%' * (figure.unit == '%')}"


def _against_base(results: Results, focus: str, kind: str) -> Iterator[str]:
    outcomes: dict[str, list[str]] = {}
    for label, line in headlines(results, kind).items():
        if focus in line and (difference := line[focus].versus.get("base")):
            change = f"{label}, {number(line['base'])} to {number(line[focus])}"
            outcomes.setdefault(difference.verdict, []).append(change)
    for outcome, words in _SAID[kind].items():
        if outcome in outcomes:
            yield f"Against the base model, {focus} is {words} on {'; '.join(outcomes[outcome])}."
    if unjudged := outcomes.get("too few items"):
        yield f"There are too few items, or too little variety, to judge {'; '.join(unjudged)}."


def _rivals(results: Results, focus: str) -> Iterator[str]:
    lines = headlines(results, BIAS) | headlines(results, USEFULNESS) | headlines(results, TIME)
    for method in results.methods[results.methods.index(focus) + 1 :]:
        differences = {
            label: line[method].versus.get(focus) for label, line in lines.items() if method in line
        }
        wins = [label for label, found in differences.items() if found and found.verdict == "better"]
        yield f"{method} beats {focus} on {'; '.join(wins) or 'no headline figure'}."


def verdict(results: Results) -> list[str]:
    """A sentence or two for each line."""
    focus = next((method for method in results.methods if method != "base"), None)
    if focus is None or "base" not in results.methods:
        lines = headlines(results, BIAS) | headlines(results, USEFULNESS)
        own = [f"{label}, {number(next(iter(line.values())))}" for label, line in lines.items()]
        said = ["No verdict on a cure: that needs the base model and a method, as with --method dice."]
        return said + [f"Measured: {'; '.join(own)}."] * bool(own)
    said = [*_against_base(results, focus, BIAS), *_against_base(results, focus, USEFULNESS)]
    said += _rivals(results, focus)
    unmeasured = (kind for kind in _WOULD_MEASURE if not headlines(results, kind))
    return said + [f"This run does not measure {kind}: add {_WOULD_MEASURE[kind]}." for kind in unmeasured]


def overview(results: Results) -> list[list[str]]:
    """A heading, then a row for each headline figure, with a column for each method."""
    rows = [["", "", *results.methods]]
    for kind in (BIAS, USEFULNESS, TIME):
        for place, (label, line) in enumerate(headlines(results, kind).items()):
            values = (number(line[method]) if method in line else "" for method in results.methods)
            rows.append([kind * (not place), label, *values])
    return rows
