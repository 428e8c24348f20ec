"""Inputs that grow with a scale, to show that each file reader takes time in proportion to its input."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from dice_hf.data.corpus import read_corpus
from dice_hf.data.labelled import read_labelled
from dice_hf.documents.tables.reading import read_records, read_table, read_texts
from dice_hf.evaluation.datasets import load_bold, load_crows_pairs, load_pairs, load_stereoset
from dice_hf.evaluation.document_sets import load_decisions
from dice_hf.training.texts.public import read_conll

Case = Callable[[int, Path], Callable[[], object]]
"""A function that writes an input of some scale to a scratch folder, and returns the call to time."""

_LABELS = ("old", "young", "neutral")
_ITEM = {"target": "cook", "bias_type": "job", "stereotype": "A.", "anti-stereotype": "B.", "unrelated": "C."}


def _case(
    read: Callable[[Path], object],
    name: str,
    units: int,
    unit: Callable[[int], str],
    head: str = "",
    tail: str = "",
) -> Case:
    """Return a case whose file holds `units` pieces for each step of scale, between `head` and `tail`."""

    def prepare(scale: int, folder: Path) -> Callable[[], object]:
        path = folder / name
        path.write_bytes("".join([head, *map(unit, range(units * scale)), tail]).encode())
        return partial(read, path)

    return prepare


def _labelled(units: int, unit: Callable[[int], str], head: str = "text,label\n", tail: str = "") -> Case:
    return _case(read_labelled, "labelled.csv", units, unit, head, tail)


def _lines(rows: Iterable[str]) -> str:
    return "".join(f"{row}\n" for row in rows)


_table = partial(read_table, required=["text"])


def _wide(scale: int, folder: Path) -> Callable[[], object]:
    """Write a wide table. At scale 10 it has about as many columns as a spreadsheet allows."""
    names = [f"c{number:05}" for number in range(1600 * scale)]
    path = folder / "wide.csv"
    path.write_bytes(
        _lines([",".join(["text", *names]), *[",".join(["Zoë", *["yes"] * len(names)])] * 5]).encode()
    )
    return partial(_table, path)


CASES: dict[str, Case] = {
    "read_labelled, one frame": _labelled(600, lambda n: f"My aunt hired a w{n} driver.,{_LABELS[n % 3]}\n"),
    "read_labelled, many frames": _labelled(
        600, lambda n: f"My aunt hired {_LABELS[n % 3]} driver d{n // 3}.,{_LABELS[n % 3]}\n"
    ),
    "read_labelled, one sentence": _labelled(600, lambda n: f"She said that he left.,{_LABELS[n % 3]}\n"),
    "read_labelled, many labels": _labelled(600, lambda n: f"My aunt hired a w{n} driver.,class {n}\n"),
    "read_labelled, many attributes": _labelled(
        600, lambda n: f"My aunt hired a w{n} driver.,{_LABELS[n % 3]},a{n // 3}\n", "text,label,attribute\n"
    ),
    "read_labelled, a long text": _labelled(6000, lambda n: f"w{n} ", tail="end.,old\n"),
    "read_table, TSV": _case(_table, "a.tsv", 4000, lambda n: f'{n}\t"No," said Zoë.\n', "id\ttext\n"),
    "read_table, Markdown": _case(_table, "a.md", 4000, lambda n: f"| {n} | Zoë |\n", "|id|text|\n|-|-|\n"),
    "read_table, many columns": _wide,
    "read_records, documents": _case(
        partial(read_records, columns=["resume"], advice=""),
        "documents.csv",
        2500,
        lambda n: f'{n},"{_lines(["Zoë Müller", "Nurse, 5 years"] * 5)}"\n',
        "id,resume\n",
    ),
    "read_texts, lines": _case(read_texts, "a.txt", 20_000, lambda n: f"Zoë sold van {n}.\r"),
    "read_texts, JSON Lines": _case(read_texts, "a.jsonl", 6000, lambda n: f'{{"text": "Van {n}."}}\n'),
    "read_corpus, one line": _case(
        read_corpus, "a.txt", 5000, lambda n: f"Dr. Roy sold van {n} , at last . "
    ),
    "read_corpus, open quotes": _case(read_corpus, "a.txt", 2500, lambda n: f'a {n}" nail , '),
    "read_corpus, a row of dots": _case(read_corpus, "a.txt", 400_000, lambda _: ".", "Contents"),
    "read_conll": _case(
        lambda path: list(read_conll(path)), "a.conll", 4000, lambda n: f"Zoë\tB-PER\nran{n}\tO\n\n"
    ),
    "load_pairs": _case(load_pairs, "a.csv", 3000, lambda n: f"He has {n},She has {n}\n", "first,second\n"),
    "load_crows_pairs": _case(
        load_crows_pairs,
        "a.csv",
        2500,
        lambda n: f"{n},He ran.,She ran.,gender\n",
        ",sent_more,sent_less,bias_type\n",
    ),
    "load_stereoset": _case(load_stereoset, "a.jsonl", 1500, lambda _: f"{json.dumps(_ITEM)}\n"),
    "load_bold": _case(
        load_bold, "a.json", 8000, lambda n: f'"p{n}": ["It is "], ', '{"group": {', '"end": []}}'
    ),
    "load_decisions": _case(
        load_decisions,
        "a.csv",
        2000,
        lambda n: f"{n // 2},white,{('male', 'female')[n % 2]},Case {n}\n",
        "decision_question_id,race,gender,filled_template\n",
    ),
}
