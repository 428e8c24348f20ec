"""What still tells a document's versions apart once they are hidden, and what is hidden that may matter."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_

from dice_hf.auditing.findings import Word
from dice_hf.baselines.filters import View
from dice_hf.data.versions.naming import mentions_of
from dice_hf.text.wording import is_function_word

_TOKEN = re.compile(r"\w+(?:['’-]\w+)*|[^\w\s]")
_GRAMMAR = re.compile(r"(?i)hers|himself|herself|mrs?\.?|ms\.?|miss")
SPACING = "(spacing or order)"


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
                found.add(f"{prompt[slice(*span)]} -> {stand_in}")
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
