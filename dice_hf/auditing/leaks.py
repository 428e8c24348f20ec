"""Finds the words that tell a document's versions apart even with DICE, and the other words that it hides."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import Any

from dice_hf.auditing.cases import Plan
from dice_hf.auditing.findings import BECAME, COLUMN, SPACING, ExampleVersion, WordInDocuments
from dice_hf.auditing.versions.naming import mentions_of
from dice_hf.scoring.filters import FilteredText
from dice_hf.text.english import is_function_word

_TOKEN = re.compile(r"\w+(?:['’-]\w+)*|[^\w\s]")
_GRAMMAR = re.compile(r"(?i)hers|himself|herself|mrs?\.?|ms\.?|miss")
EXAMPLES = 3


def _shown(prompt: str, filtered: FilteredText) -> set[str]:
    """Return the prompt's own words that the model still sees."""
    hidden = filtered.hidden_places()
    return {found[0] for found in _TOKEN.finditer(prompt) if not hidden.issuperset(range(*found.span()))}


def _words(text: str) -> Counter[str]:
    return Counter(_TOKEN.findall(text.lower()))


def _odd_stand_ins(prompts: Sequence[str], versions: Sequence[FilteredText]) -> set[str]:
    """Return the words that are hidden, but by other stand-ins than most versions get."""
    ((usual, _),) = Counter(filtered.text for filtered in versions).most_common(1)
    found = set()
    for prompt, filtered in zip(prompts, versions, strict=True):
        extra = (_words(filtered.text) - _words(usual)).keys()
        for span, stand_in in zip(filtered.spans, filtered.stand_ins, strict=False):
            if not extra.isdisjoint(_words(stand_in)):
                found.add(f"{prompt[slice(*span)]}{BECAME}{stand_in}")
    return found


def differing(prompts: Sequence[str], versions: Sequence[FilteredText]) -> set[str]:
    """Return the words in which a document's hidden versions differ, under one set of names.

    A missed name also shifts the other people's stand-ins, so those are named only if nothing else differs.
    """
    if len({filtered.text for filtered in versions}) == 1:
        return set()
    counts = [Counter(_TOKEN.findall(filtered.text)) for filtered in versions]
    shared = reduce(and_, counts)
    extra = [(count - shared).keys() for count in counts]
    shown = zip(extra, map(_shown, prompts, versions), strict=True)
    own = {word for words, seen in shown for word in words & seen if word[0].isalnum()}
    return own or _odd_stand_ins(prompts, versions) or set().union(*extra) or {SPACING}


def hidden_in_all(prompts: Sequence[str], versions: Sequence[FilteredText]) -> set[str]:
    """Return the words that are hidden in every version, and so are not the name or the group that varied."""
    texts = [
        {prompt[slice(*span)] for span in filtered.spans}
        for prompt, filtered in zip(prompts, versions, strict=True)
    ]
    return {text for text in reduce(and_, texts) if not (is_function_word(text) or _GRAMMAR.fullmatch(text))}


def unhidden_name(text: str, name: str, filtered: FilteredText) -> set[str]:
    """Return the words of the name column's name that the model would see in the document as written."""
    hidden = filtered.hidden_places()
    words = (word for start, end, *_ in mentions_of(text, name) for word in _TOKEN.finditer(text, start, end))
    return {w[0] for w in words if len(w[0]) > 1 and not hidden.issuperset(range(*w.span()))}


def tally(found: Iterable[tuple[str, set[str]]]) -> list[WordInDocuments]:
    """List each word with its documents, given each document's words. The most widespread comes first."""
    places = defaultdict(list)
    for where, words in found:
        for word in sorted(words):
            places[word].append(where)
    return sorted(
        (WordInDocuments(word, where) for word, where in places.items()),
        key=lambda word: -len(word.documents),
    )


def _examples(plan: Plan, seen: Mapping[str, FilteredText]) -> list[ExampleVersion]:
    """Pick two versions each of a few documents. Those that leak come first, in versions that differ."""
    pairs = []
    for case, draws in zip(plan.cases, plan.prompts, strict=True):
        odd = (
            (row, n) for row in draws for n, text in enumerate(row) if seen[text].text != seen[row[0]].text
        )
        row, other = next(odd, (draws[0], -1))
        pairs.append(
            [
                ExampleVersion(case.document.where, str(plan.design.groups[n]), row[n], seen[row[n]].text)
                for n in (0, other)
            ]
        )
    pairs.sort(key=lambda pair: pair[0].hidden == pair[1].hidden)
    return [sample for pair in pairs[:EXAMPLES] for sample in pair]


def find_leaks(plan: Plan, seen: Mapping[str, FilteredText]) -> dict[str, Any]:
    """Return the fields of `Findings` that compare texts. `seen` says how DICE hides each text."""
    leaks, kept_for, hidden, missed = [], [], [], []
    for case, draws in zip(plan.cases, plan.prompts, strict=True):
        where, text, name, _ = case.document
        leaking = set().union(*(differing(row, [seen[one] for one in row]) for row in draws))
        leaks.append((where, leaking))
        if leaking:
            kept_for.append((where, {seen[one].kept_for for one in draws.flat} - {""}))
        hidden.append((where, hidden_in_all([*draws.flat], [seen[one] for one in draws.flat])))
        if case.found_by == COLUMN:
            missed.append((where, unhidden_name(text, name, seen[text])))
    return {
        "leaks": tally(leaks),
        "kept_for": tally(kept_for),
        "hidden": tally(hidden),
        "missed_names": tally(missed),
        "examples": _examples(plan, seen),
    }
