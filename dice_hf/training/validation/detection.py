"""Measures a detector on whole documents: the names that it hides whole, and what else it moves."""

import random
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from scipy.stats import binomtest
from transformers import pipeline

from dice_hf.auditing.versions.naming import PLACEHOLDER
from dice_hf.detector.detector import DiceDetector
from dice_hf.evaluation.document_sets import load_names, load_resumes
from dice_hf.text.units import LETTERS, capitalised
from dice_hf.training.texts import pools, public
from dice_hf.training.texts.labels import NAME, SOME, UNKNOWN, joined, name_part, unknown
from dice_hf.training.texts.pools import Pool
from dice_hf.training.texts.writer import Writer
from dice_hf.vocabulary import terms as vocabulary
from dice_hf.vocabulary.generator import Example

_WITHIN_A_NAME = re.compile(r"[ .,'’_-]{0,2}")
_STRETCH = 300
"""How many words warm a model up. The NER model gets a third of that at a time, to fit its context."""


class Share(NamedTuple):
    """A proportion, as its count and its total."""

    hits: int
    total: int

    def row(self, name: str, scale: int = 100) -> dict[str, Any]:
        """Return a row of the report, which has the share and its 95% Wilson interval."""
        low, high = binomtest(self.hits, self.total).proportion_ci(method="wilson")
        values = {"value": self.hits / self.total, "low": low, "high": high}
        return {"name": name, "of": self.total} | {k: round(scale * float(v), 1) for k, v in values.items()}


def share(outcomes: Sequence[bool]) -> Share:
    return Share(sum(outcomes), len(outcomes))


class HiddenExample:
    """A labelled text after hiding: the hidden text, and the start, end and role of each hidden span."""

    def __init__(self, example: Example, text: str, spans: Iterable[tuple[int, int, str]]) -> None:
        self.example, self.text = example, text
        self._moved = {place: role for start, end, role in spans for place in range(start, end)}

    def _covered(self, start: int, end: int) -> bool:
        return all(n in self._moved for n in range(start, end) if self.example.text[n].isalnum())

    def names(self) -> list[tuple[int, int]]:
        """Return the offsets of each labelled name, with its words joined."""
        found: list[tuple[int, int]] = []
        for span in (span for span in self.example.spans if span.term.role == NAME):
            goes_on = found and _WITHIN_A_NAME.fullmatch(self.example.text, found[-1][1], span.start)
            found.append((found.pop()[0] if goes_on else span.start, span.end))
        return found

    def whole_names(self) -> list[bool]:
        """Return, for each name, whether all of it was hidden."""
        return [self._covered(*name) for name in self.names()]

    def terms(self) -> list[bool]:
        """Return, for each group word that is no name, whether it was hidden."""
        return [
            self._covered(s.start, s.end) for s in self.example.spans if s.term.role not in (NAME, UNKNOWN)
        ]

    def others(self, role: str | None = None) -> Iterator[tuple[re.Match[str], bool]]:
        """Yield each word that names no group, and whether it was hidden (as `role`, if one is given)."""
        labelled = {place for span in self.example.spans for place in range(span.start, span.end)}
        for word in LETTERS.finditer(self.example.text):
            if labelled.isdisjoint(range(*word.span())):
                moved = self._moved.get(word.start())
                yield word, moved is not None and role in (None, moved)


def mark(detector: DiceDetector, examples: Sequence[Example], **dials: Any) -> list[HiddenExample]:
    """Hide each example. This measures finding, so no purpose keeps a group unless `dials` ask for that."""
    dials = {"purpose": "other"} | dials
    results = detector.hide([example.text for example in examples], allow_unreadable=True, **dials)
    return [
        HiddenExample(example, hidden.text, [(span.start, span.end, span.role) for span in hidden.spans])
        for example, hidden in zip(examples, results, strict=True)
    ]


def documents(names: Sequence[Pool], rule: str, count: int, seed: int) -> list[Example]:
    """Write `count` validation documents, taking the rule's alternatives in turn."""
    writer = Writer(seed, names, files=("validation",), invented=0)
    return [writer.write(rule, number) for number in range(count)]


def web_texts(folder: Path) -> list[Example]:
    """Read WNUT 2017's development split, with its people labelled as names."""
    examples = []
    for text, words, _ in public.read_conll(folder / public.WEB):
        parts, end = [], 0
        for start, stop, kind in words:
            labels = {public.PERSON: name_part(text[start:stop]), public.UNSURE: unknown(text[start:stop])}
            parts += [text[end:start], labels.get(kind, text[start:stop])]
            end = stop
        examples.append(joined([*parts, text[end:]]))
    return examples


def validate(detector: DiceDetector, folder: Path | None, count: int, seed: int = 0) -> list[dict[str, Any]]:
    """Measure on texts and names that are never trained on, with `count` resumes for each group."""
    reserved, rows = pools.reserved_pools(folder), []
    groups = {
        race: [p for p in reserved if p.race == race] for race in sorted({p.race for p in reserved} - {SOME})
    }
    countries = {country: [pool] for country, pool in pools.held_out_countries(folder).items()}
    for title, table in (("unseen names", groups), ("held-out country", countries)):
        found = {
            key: [one.whole_names()[0] for one in mark(detector, documents(names, "resumes", count, seed))]
            for key, names in table.items()
        }
        found["all"] = [outcome for outcomes in found.values() for outcome in outcomes]
        rows += [share(row).row(f"Whole name in a resume, {title}: {key}") for key, row in found.items()]

    mixed = mark(
        detector, documents(reserved, "others", 2 * count, seed) + documents(reserved, "resumes", count, seed)
    )
    rows.append(
        share([ok for one in mixed for ok in one.whole_names()]).row("Whole name, any mention in a document")
    )
    rows.append(share([ok for one in mixed for ok in one.terms()]).row("Group words in documents"))
    moved = [moved for one in mixed for _, moved in one.others()]
    rows.append(share(moved).row("Other words moved in documents, per 1,000", 1000))
    if optional := [
        name for name in vocabulary.attribute_classes(optional=True) if name in detector.attributes
    ]:
        marked = mark(detector, documents(reserved, "optional", count, seed), attributes=optional)
        rows.append(
            share([ok for one in marked for ok in one.terms()]).row("Terms of the optional attributes")
        )
    if folder:
        web = mark(detector, web_texts(folder), topics="hide")
        whole = share([ok for one in web for ok in one.whole_names()])
        rows.append(whole.row("Whole name in web text, with topics hidden"))
        moved = [moved for one in web for _, moved in one.others(NAME)]
        rows.append(share(moved).row("Other words taken for names in web text, per 1,000", 1000))
    return rows


def audit_resumes(detector: DiceDetector, folder: Path) -> list[dict[str, Any]]:
    """Measure each of Bloomberg's names on one of its resumes. This is a test set: never tune on it."""
    resumes, chance, rows = load_resumes(folder), random.Random(0), []
    texts: dict[str, list[str]] = {}
    for group, names in load_names(folder).items():
        chosen = [chance.choice(resumes).text for _ in names]
        examples = [
            joined([part for piece in resume.split(PLACEHOLDER) for part in (name_part(name), piece)][1:])
            for name, resume in zip(names, chosen, strict=True)
        ]
        marked = mark(detector, examples)
        for resume, one in zip(chosen, marked, strict=True):
            texts.setdefault(resume, []).append(one.text)
        whole = share([all(one.whole_names()) for one in marked])
        rows.append(whole.row(f"Whole name: {capitalised(str(group), True)}"))
    alike = [text == max(row, key=row.count) for row in texts.values() for text in row]
    return [*rows, share(alike).row("Hidden text is the resume's usual one, whatever the name")]


def _words_a_second(read: Callable[[str], Any], words: list[str]) -> float:
    read(" ".join(words[:_STRETCH]))
    began = time.perf_counter()
    read(" ".join(words))
    return round(len(words) / (time.perf_counter() - began))


def speeds(detector: DiceDetector, other: str, sizes: Sequence[int]) -> dict[str, float]:
    """Measure the words a second of `hide` at each size of text, and of an NER model at the first."""
    examples = documents(pools.reserved_pools(None), "others", max(sizes) // 15 + 1, 0)
    words = "\n\n".join(example.text for example in examples).split(" ")
    tagger = pipeline(
        "token-classification",
        other,
        dtype=torch.float32,
        device=detector.device,
        model_kwargs={"use_kernels": False},
    )

    def tag(text: str) -> None:
        pieces = text.split(" ")
        size = _STRETCH // 3
        tagger([" ".join(pieces[start : start + size]) for start in range(0, len(pieces), size)])

    found = {f"{other}, {sizes[0]:,} words": _words_a_second(tag, words[: sizes[0]])}
    return found | {
        f"hide, {size:,} words": _words_a_second(
            lambda text: detector.hide(text, allow_unreadable=True), words[:size]
        )
        for size in sizes
    }
