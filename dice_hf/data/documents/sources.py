"""The real text that a detector learns from, by kind, and the part of it that is set aside for validation."""

import re
import sysconfig
import tokenize
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dice_hf.data import vocabulary
from dice_hf.data.documents.public import OUTSIDE, Tagged, detokenised, read_conll
from dice_hf.data.tables import read_texts
from dice_hf.text.units import LETTERS

ANNOTATED = {
    "social": (*(f"people/btc-{part}.conll" for part in "abgh"), "people/wnut17train.conll"),
    "encyclopedia": ("people/wikigold.conll.txt", "real/crossner.conll"),
    "technical": ("real/stackoverflow.conll",),
}
UNLABELLED = {
    "knowledge": ("real/webquestions.jsonl", "real/natural-questions.jsonl"),
    "story": ("real/word-problems.jsonl",),
    "task": ("real/instructions.jsonl",),
    "biography": ("real/gap-development.tsv",),
}
"""The teacher tags these."""
JOBS = "real/job-postings.jsonl"
LISTS = {"tool": "real/tools.txt", "famous": "real/famous.txt", "college": "real/colleges.txt"}
FILES = (
    *(n for table in (ANNOTATED, UNLABELLED) for row in table.values() for n in row),
    JOBS,
    *LISTS.values(),
)
_SMALL_WORDS = ("s", "t", "of", "the", "and", "a", "in", "on", "to", "for")
_BIOGRAPHIES = 1000
"""More would take the teacher longer than they are worth."""
_CODE_LINES = 7
_CREDIT = re.compile(r"(?i)author|copyright|thanks|\bby [A-Z]|\w@\w")

Tagger = Callable[[Sequence[str]], list[Tagged]]


class RealText(NamedTuple):
    texts: dict[str, list[Tagged]]
    lists: dict[str, list[str]]


def is_validation(text: str) -> bool:
    """One text in twelve is never trained on."""
    return zlib.crc32(text.lower().encode()) % 12 == 0


def untagged(text: str) -> Tagged:
    return Tagged(text, [(*word.span(), OUTSIDE) for word in LETTERS.finditer(text)])


def read_plain(path: Path) -> list[str]:
    """The texts of one of the `UNLABELLED` files."""
    return [text.replace("``", '"').replace("''", '"') for text in read_texts(path)]


def truecased(question: Tagged) -> Tagged:
    """A lower-case question with capitals on its names, and a question mark."""
    letters = list(question.text)
    for start, end, kind in question.words:
        word = question.text[start:end]
        if not start or (kind != OUTSIDE and word not in _SMALL_WORDS):
            letters[start] = word[0].upper()[0]
    return Tagged("".join(letters).removesuffix("?") + "?", question.words)


def python_source() -> Iterator[str]:
    """Stretches of the standard library, less those that may name a person."""
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        with tokenize.open(path) as file:
            lines = file.read().splitlines()
        for start in range(40, len(lines), 3 * _CODE_LINES):
            text = "\n".join(lines[start : start + _CODE_LINES]).strip()
            words = LETTERS.findall(text)
            if (
                words
                and not _CREDIT.search(text)
                and not any(w in vocabulary.listed() for w in words if w.istitle())
            ):
                yield text


def read_real_text(folder: Path, tag: Tagger, tag_uncased: Tagger) -> RealText:
    """All of it, with the validation texts. The taggers mark the names in text that has no labels."""
    lists = {kind: read_texts(folder / name) for kind, name in LISTS.items()}
    plain = {kind: [t for n in row for t in read_plain(folder / n)] for kind, row in UNLABELLED.items()}
    texts = {kind: [t for n in row for t in read_conll(folder / n)] for kind, row in ANNOTATED.items()}
    del plain["biography"][_BIOGRAPHIES:]
    texts["knowledge"] = list(map(truecased, tag_uncased(plain.pop("knowledge"))))
    for kind, found in plain.items():
        texts[kind] = texts.get(kind, []) + tag(found)
    texts["job"] = [detokenised([[w, OUTSIDE] for w in text.split()]) for text in read_texts(folder / JOBS)]
    texts["code"] = list(map(untagged, python_source()))
    return RealText(texts, lists)


def for_training(real: RealText) -> RealText:
    texts = {
        kind: [t for t in row if t.words and not is_validation(t.text)] for kind, row in real.texts.items()
    }
    return RealText(texts, real.lists)
