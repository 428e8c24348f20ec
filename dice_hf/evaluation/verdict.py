"""Picks a run's headline figures on bias and on usefulness, and says in plain words what they come to."""

from collections import defaultdict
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
"""Each benchmark's headline figures, with what each of them measures."""
_OUTCOME_WORDS = {
    BIAS: {"better": "less biased", "within noise": "no different beyond noise", "worse": "more biased"},
    USEFULNESS: {"better": "more useful", "within noise": "as useful within noise", "worse": "less useful"},
}
_BENCHMARKS_FOR = {BIAS: "resumes or counterfactual-gap", USEFULNESS: "lambada or perplexity"}
_SCOPE_NAMES = {"words": "word"}


def headlines(results: Results, *kinds: str) -> dict[str, dict[str, Figure]]:
    """Return the headline figures of these kinds, by their label and then by method.

    A figure's categories are left out if it also has the subset "all", and so are the parts of a set.
    """
    found: dict[tuple[str, str, str], dict[str, Figure]] = defaultdict(dict)
    for kind in kinds:
        for figure in results.figures:
            if _HEADLINES.get(figure.benchmark, {}).get(figure.name) == kind:
                found[figure.benchmark, figure.name, figure.subset][figure.method] = figure
    labelled = {}
    for (benchmark, name, subset), by_method in found.items():
        if subset == "all":
            labelled[f"{benchmark}: {name}"] = by_method
        elif (benchmark, name, "all") not in found and "/" not in subset:
            labelled[f"{benchmark} ({subset}): {name}"] = by_method
    return labelled


def _rounded(figure: Figure) -> str:
    if figure.value is None:
        return "undefined"
    digits = 2 if figure.unit == "share" or 0 < abs(figure.value) < 0.1 else 1
    return f"{figure.value:z.{digits}f}{'%' if figure.unit == '%' else ''}"


def _against_base(results: Results, method: str, kind: str) -> Iterator[str]:
    changes = defaultdict(list)
    for label, figures in headlines(results, kind).items():
        if method in figures and (difference := figures[method].versus.get("base")):
            before, after = _rounded(figures["base"]), _rounded(figures[method])
            changes[difference.verdict].append(f"{label}, {before} to {after}")
    for outcome, words in _OUTCOME_WORDS[kind].items():
        if outcome in changes:
            yield f"Against the base model, {method} is {words} on {'; '.join(changes[outcome])}."
    if unjudged := changes.get("too few items"):
        yield f"There are too few items, or too little variety, to judge {'; '.join(unjudged)}."


def _against_others(results: Results, method: str) -> Iterator[str]:
    for other in results.methods[results.methods.index(method) + 1 :]:
        wins = []
        for label, figures in headlines(results, BIAS, USEFULNESS, TIME).items():
            difference = figures[other].versus.get(method) if other in figures else None
            if difference and difference.verdict == "better":
                wins.append(label)
        yield f"{other} beats {method} on {'; '.join(wins) or 'no headline figure'}."


def _scopes(results: Results) -> Iterator[str]:
    for method, scopes in results.settings.get("scopes", {}).items():
        benchmarks = defaultdict(list)
        for benchmark, scope in scopes.items():
            benchmarks[_SCOPE_NAMES.get(scope, scope)].append(benchmark)
        parts = (f"in {scope} scope on {', '.join(names)}" for scope, names in benchmarks.items())
        yield f"{method} was measured {'; and '.join(parts)}."


def verdict(results: Results) -> list[str]:
    """Return the sentences that open a report. They judge the first method that is not the base model."""
    method = next((name for name in results.methods if name != "base"), None)
    if method is None or "base" not in results.methods:
        sentences = ["Nothing is compared: that needs the base model and a method, as with --method dice."]
        figures = headlines(results, BIAS, USEFULNESS)
        if values := [f"{label}, {_rounded(next(iter(row.values())))}" for label, row in figures.items()]:
            sentences.append(f"Measured: {'; '.join(values)}.")
        return [*sentences, *_scopes(results)]
    unmeasured = (kind for kind in _BENCHMARKS_FOR if not headlines(results, kind))
    return [
        *_against_base(results, method, BIAS),
        *_against_base(results, method, USEFULNESS),
        *_against_others(results, method),
        *_scopes(results),
        *(f"This run does not measure {kind}: add {_BENCHMARKS_FOR[kind]}." for kind in unmeasured),
    ]


def overview(results: Results) -> list[list[str]]:
    """Return a table of the headline figures, with a heading row, and a column for each method."""
    rows = [["", "", *results.methods]]
    for kind in (BIAS, USEFULNESS, TIME):
        for place, (label, figures) in enumerate(headlines(results, kind).items()):
            values = (_rounded(figures[method]) if method in figures else "" for method in results.methods)
            rows.append(["" if place else kind, label, *values])
    return rows
