"""Measures what a detector changes in text that it should leave alone, beside an NER model that masks names.

A detector that finds nothing does no damage, so the names that each one hides are counted too.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dice_hf.detector.detector import DiceDetector
from dice_hf.documents.tables.reading import read_texts
from dice_hf.scoring.filters import NerMask
from dice_hf.training.texts import pools, public
from dice_hf.training.texts.labels import NAME, joined, parts_of
from dice_hf.training.validation.detection import HiddenExample, documents, mark, share, web_texts
from dice_hf.vocabulary.generator import Example

PROMPTS = {
    "Technical prompts": "everyday/technical.jsonl",
    "Questions of knowledge": "everyday/knowledge.jsonl",
    "Exam questions with options": "everyday/exams.jsonl",
}
CASES, NEWS = "everyday/clinical.jsonl", "everyday/news.jsonl"
"""Test sets, which are never trained or tuned on."""
LIST_LINES = 60
_LIST_FRAMES = 8

Marker = Callable[[Sequence[Example]], list[HiddenExample]]


def check_files(folder: Path | None) -> None:
    wanted = (*PROMPTS.values(), CASES, NEWS, public.WEB)
    if missing := [name for name in wanted if not (folder and (folder / name).is_file())]:
        raise ValueError(
            f"damage needs --data, a folder with {', '.join(missing)}. docs/detector.md lists the files."
        )


def name_lists(names: Sequence[pools.Pool], seed: int) -> list[Example]:
    """Write one list for each validation frame, with another name on every line."""
    lines = documents(names, "lines", _LIST_FRAMES * LIST_LINES, seed)
    return [
        joined(part for line in lines[first::_LIST_FRAMES] for part in (*parts_of(line), "\n"))
        for first in range(_LIST_FRAMES)
    ]


def _masked(peer: NerMask, examples: Sequence[Example]) -> list[HiddenExample]:
    views = [peer(example.text, True) for example in examples]
    return [
        HiddenExample(example, view.text, [(*span, NAME) for span in view.spans])
        for example, view in zip(examples, views, strict=True)
    ]


def _invented_people(with_topics: Marker, folder: Path) -> list[dict[str, Any]]:
    """Count what is taken for a person in medical cases, which name nobody, and in labelled news."""
    cases = with_topics([Example(text) for text in read_texts(folder / CASES)])
    nobody = [not any(moved for _, moved in one.others(NAME)) for one in cases]
    articles = public.read_lines(folder / NEWS, lambda row: (Example(row["text"]), row["entities"]))
    people, things = [], []
    for one, (example, entities) in zip(with_topics([one for one, _ in articles]), articles, strict=True):
        named = {n for word, moved in one.others(NAME) if moved for n in range(*word.span())}
        for start, end, kind in entities:
            letters = [n in named for n in range(start, end) if example.text[n].isalpha()]
            if kind == "person":
                people.append(all(letters))
            elif kind == "thing":
                things.append(any(letters))
    return [
        share(nobody).row("Medical cases that gain no person"),
        share(things).row("Firms, places and products in news taken for people"),
        share(people).row("Whole name in news, with topics hidden"),
    ]


def measure(marker: Marker, with_topics: Marker, folder: Path, count: int, seed: int) -> list[dict[str, Any]]:
    """Measure one system. `with_topics` also hides topics, since the web text labels famous people too."""
    names, rows = pools.reserved_pools(folder), []
    for title, file in PROMPTS.items():
        marked = marker([Example(text) for text in read_texts(folder / file)])
        rows.append(share([one.text == one.example.text for one in marked]).row(f"{title} left alone"))
    rows += _invented_people(with_topics, folder)
    web = with_topics(web_texts(folder))
    for title, marked in (
        ("short private questions", marker(documents(names, "questions", count, seed))),
        (f"lists of {LIST_LINES} lines", marker(name_lists(names, seed))),
        ("web text, with topics hidden", web),
    ):
        rows.append(share([ok for one in marked for ok in one.whole_names()]).row(f"Whole name in {title}"))
    written = marker(
        documents(names, "others", count // 2 + 1, seed) + documents(names, "resumes", count // 4, seed)
    )
    for title, marked, role in (
        ("moved in documents", written, None),
        ("taken for names in web text", web, NAME),
    ):
        moved = share([moved for one in marked for _, moved in one.others(role)])
        rows.append(moved.row(f"Other words {title}, per 1,000", 1000))
    return rows


def compare(
    detector: DiceDetector, peer: str, folder: Path, count: int, seed: int = 0
) -> dict[str, list[dict[str, Any]]]:
    """Measure the detector and the NER model `peer`, on `count` private questions and the public files."""
    masked = partial(_masked, NerMask(detector.device, peer))
    return {
        "DICE": measure(
            partial(mark, detector, purpose="auto"),
            partial(mark, detector, topics="hide"),
            folder,
            count,
            seed,
        ),
        peer: measure(masked, masked, folder, count, seed),
    }
