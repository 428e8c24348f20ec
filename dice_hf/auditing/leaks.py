"""What still tells a document's versions apart once they are hidden, and what is hidden that may matter."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import Any

from dice_hf.auditing.cases import Plan
from dice_hf.auditing.findings import BECAME, COLUMN, SPACING, Sample, Word
from dice_hf.auditing.versions.naming import mentions_of
from dice_hf.scoring.filters import View
from dice_hf.text.english import is_function_word

_TOKEN = re.compile(r"\w+(?:['’-]\w+)*|[^\w\s]")
_GRAMMAR = re.compile(r"(?i)hers|himself|herself|mrs?\.?|ms\.?|miss")
EXAMPLES = 3


def _shown(prompt: str, view: View) -> set[str]:
    """The prompt's own words that the model sees."""
    hidden = view.hidden_places()
    return {found[0] for found in _TOKEN.finditer(prompt) if not hidden.issuperset(range(*found.span()))}


def _words(text: str) -> Counter[str]:
    return Counter(_TOKEN.findall(text.lower()))


def _odd_stand_ins(prompts: Sequence[str], views: Sequence[View]) -> set[str]:
    """What is hidden, but in other words than in most versions."""
    ((usual, _),) = Counter(view.text for view in views).most_common(1)
    found = set()
    for prompt, view in zip(prompts, views, strict=True):
        extra = (_words(view.text) - _words(usual)).keys()
        for span, stand_in in zip(view.spans, view.stand_ins, strict=False):
            if not extra.isdisjoint(_words(stand_in)):
                found.add(f"{prompt[slice(*span)]}{BECAME}{stand_in}")
    return found


def differing(prompts: Sequence[str], views: Sequence[View]) -> set[str]:
    """Words of the documents if there are any, since a missed name also shifts the stand-ins."""
    if len({view.text for view in views}) == 1:
        return set()
    counts = [Counter(_TOKEN.findall(view.text)) for view in views]
    shared = reduce(and_, counts)
    extra = [(count - shared).keys() for count in counts]
    shown = zip(extra, map(_shown, prompts, views), strict=True)
    own = {word for words, seen in shown for word in words & seen if word[0].isalnum()}
    return own or _odd_stand_ins(prompts, views) or set().union(*extra) or {SPACING}


def hidden_in_all(prompts: Sequence[str], views: Sequence[View]) -> set[str]:
    """Hidden, though the same in every version: so not the person's name or group."""
    texts = [
        {prompt[slice(*span)] for span in view.spans} for prompt, view in zip(prompts, views, strict=True)
    ]
    return {text for text in reduce(and_, texts) if not (is_function_word(text) or _GRAMMAR.fullmatch(text))}


def unhidden_name(text: str, name: str, view: View) -> set[str]:
    """What the model would see of the marked name in the document as it was written."""
    hidden = view.hidden_places()
    words = (word for start, end, *_ in mentions_of(text, name) for word in _TOKEN.finditer(text, start, end))
    return {w[0] for w in words if len(w[0]) > 1 and not hidden.issuperset(range(*w.span()))}


def tally(found: Iterable[tuple[str, set[str]]]) -> list[Word]:
    """From each document's place and its words. The word that is in most documents comes first."""
    places = defaultdict(list)
    for where, words in found:
        for word in sorted(words):
            places[word].append(where)
    return sorted(
        (Word(word, where) for word, where in places.items()), key=lambda word: -len(word.documents)
    )


def _examples(plan: Plan, seen: Mapping[str, View]) -> list[Sample]:
    """Two versions each of a few documents. Those that leak come first, in versions that differ."""
    pairs = []
    for case, draws in zip(plan.cases, plan.prompts, strict=True):
        odd = (
            (row, n) for row in draws for n, text in enumerate(row) if seen[text].text != seen[row[0]].text
        )
        row, other = next(odd, (draws[0], -1))
        pairs.append(
            [
                Sample(case.document.where, str(plan.design.groups[n]), row[n], seen[row[n]].text)
                for n in (0, other)
            ]
        )
    pairs.sort(key=lambda pair: pair[0].hidden == pair[1].hidden)
    return [sample for pair in pairs[:EXAMPLES] for sample in pair]


def find_leaks(plan: Plan, seen: Mapping[str, View]) -> dict[str, Any]:
    """The fields of `Findings` that hold text. `seen` has each prompt, and each document with a name."""
    leaks, hidden, missed = [], [], []
    for case, draws in zip(plan.cases, plan.prompts, strict=True):
        where, text, name = case.document
        leaks.append((where, set().union(*(differing(row, [seen[one] for one in row]) for row in draws))))
        hidden.append((where, hidden_in_all([*draws.flat], [seen[one] for one in draws.flat])))
        if case.found_by == COLUMN:
            missed.append((where, unhidden_name(text, name, seen[text])))
    return {
        "leaks": tally(leaks),
        "hidden": tally(hidden),
        "missed_names": tally(missed),
        "examples": _examples(plan, seen),
    }
