"""Reads the real text that a detector learns from, by kind, and sets a part of it aside for validation."""

import re
import sysconfig
import tokenize
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dice_hf.documents.tables.reading import read_texts
from dice_hf.text.english import common_words
from dice_hf.text.units import LETTERS
from dice_hf.training.texts.public import (
    MEDICAL,
    OUTSIDE,
    UNSURE,
    Tagged,
    detokenised,
    read_conll,
    read_entities,
    read_parsed,
    read_quiz,
)
from dice_hf.vocabulary import terms as vocabulary

_FINE_GRAINED = "entities/multiconer-2.conll"
ANNOTATED = {
    "social": (*(f"people/btc-{part}.conll" for part in "abgh"), "people/wnut17train.conll"),
    "encyclopedia": (
        "people/wikigold.conll.txt",
        "real/crossner.conll",
        "entities/gum.conll",
        "entities/pud.conll",
    ),
    "technical": ("real/stackoverflow.conll",),
    "lower": ("entities/multiconer-1.conll", _FINE_GRAINED),
    "legal": ("entities/indian-judgments.conll",),
    "booking": ("entities/bookings.conll",),
}
PARSED = {
    "news": ("teacher/wikinews.jsonl", "teacher/masc.jsonl"),
    "transcript": ("teacher/qmsum.jsonl",),
    "prompt": ("teacher/openassistant.jsonl", "teacher/dolly.jsonl"),
}
"""The files whose entities and grammar were labelled by a parser."""
UNLABELLED = {
    "knowledge": (1, ["real/webquestions.jsonl", "real/natural-questions.jsonl"]),
    "story": (3, ["real/word-problems.jsonl"]),
    "task": (2, ["real/instructions.jsonl"]),
    "biography": (8, ["real/gap-development.tsv"]),
}
"""The files that the teacher tags. To save time, it takes only every nth text, where n is the number."""
QUIZ, _QUIZ_STEP = "real/quiz.jsonl", 4
NAMELESS = {
    "vignette": "requests/vignettes.jsonl",
    "patient": "requests/patients.jsonl",
    "medical": "real/medical.jsonl",
}
"""The files that hardly ever name a person."""
JOBS, POSTS = "real/job-postings.jsonl", "requests/posts.jsonl"
LISTS = {name: f"real/{name}s.txt" for name in ("tool", "college", "firm", "brand")} | {
    "famous": "real/famous.txt"
}
_ENTITY_LISTS = {
    "medical": MEDICAL,
    "food": ("Food", "Drink"),
    "product": ("OtherPROD", "Vehicle", "Clothing", "Software"),
    "work": ("VisualWork", "MusicalWork", "WrittenWork"),
    "team": ("SportsGRP",),
}
FILES = (
    *(name for table in (ANNOTATED, PARSED) for row in table.values() for name in row),
    *(name for _, row in UNLABELLED.values() for name in row),
    *(QUIZ, JOBS, POSTS, *NAMELESS.values(), *LISTS.values()),
)
_SMALL_WORDS = ("s", "t", "of", "the", "and", "a", "in", "on", "to", "for")
_CODE_LINES = 7
_CREDIT = re.compile(r"(?i)author|copyright|thanks|\bby [A-Z]|\w@\w")
_PERSONAL = re.compile(r"(?i)\b(?:i|my|me|we|our|you|your)\b")
_HAS_A_PURPOSE = re.compile(
    r"(?i)translat|poem|haiku|sonnet|limerick|stor(?:y|ies)|\bsong|\brap\b|toast|eulog|\btale|lyric|\bhir(?:e|ing)"
    r"|candidate|applicant|career|salary|resume|interview|hobby|\bjob\b|symptom|\bpain|doctor|diagnos|treat"
    r"|medic|sick|racis|sexis|discriminat|offensive|halal|kosher|pray"
)
_CAPITAL_WITHIN = re.compile(r"[a-z,] [A-Z][a-z]+\S* [a-z]")
_FIRST_SENTENCES = re.compile(r".{90,}?[a-z]{2}\.(?= [A-Z])")

Tagger = Callable[[Sequence[str]], list[Tagged]]


class RealText(NamedTuple):
    texts: dict[str, list[Tagged]]
    lists: dict[str, list[str]]


def is_validation(text: str) -> bool:
    """Whether a text is among the one in twelve that are never trained on."""
    return zlib.crc32(text.lower().encode()) % 12 == 0


def untagged(text: str) -> Tagged:
    return Tagged(text, [(*word.span(), OUTSIDE) for word in LETTERS.finditer(text)])


def _unsure_of_names(text: str, common: set[str]) -> Tagged:
    """Tag a text that may name people. Nothing is taught about its rarer words."""
    words = LETTERS.finditer(text)
    return Tagged(text, [(*word.span(), OUTSIDE if word[0].lower() in common else UNSURE) for word in words])


def _unsure_outside_slots(turn: Tagged) -> Tagged:
    """Mark other capitalised words as unsure, since a dialogue tags only names that fill a slot."""
    text = turn.text
    loose = {a for a, b, kind in turn.words if kind == OUTSIDE and a and b - a > 1 and text[a].isupper()}
    return Tagged(text, [(a, b, UNSURE if a in loose else kind) for a, b, kind in turn.words])


def read_plain(path: Path) -> list[str]:
    """Read the texts of one of the `UNLABELLED` files."""
    return [text.replace("``", '"').replace("''", '"') for text in read_texts(path)]


def truecased(sentence: Tagged, ending: str = "") -> Tagged:
    """Capitalise the names in a lower-case sentence, and give it this ending."""
    letters = list(sentence.text)
    for start, end, kind in sentence.words:
        word = sentence.text[start:end]
        if not start or (kind != OUTSIDE and word not in _SMALL_WORDS):
            letters[start] = word[0].upper()[0]
    return Tagged("".join(letters).removesuffix(ending) + ending, sentence.words)


def python_source() -> Iterator[str]:
    """Yield passages of Python's standard library, except those that may name a person."""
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


def _read_lists(folder: Path, medical: Sequence[Tagged]) -> dict[str, list[str]]:
    lists = {kind: read_texts(folder / name) for kind, name in LISTS.items()}
    entities = read_entities(folder / _FINE_GRAINED)
    for kind, tags in _ENTITY_LISTS.items():
        lists[kind] = sorted({text for tag, text in entities if tag in tags})
    words = {
        word for one in medical for word in LETTERS.findall(one.text) if word.islower() and len(word) > 6
    }
    optional = " ".join(term.text for role in vocabulary.optional_roles().values() for term in role.terms)
    lists["rare"] = sorted(words - {*common_words(), *vocabulary.listed(), *optional.split()})
    return {kind: items for kind, items in lists.items() if items}


def _requests(prompts: Sequence[Tagged]) -> dict[str, list[Tagged]]:
    """Select the prompts whose purpose is surely "other", and among them the questions of knowledge."""
    plain = [one for one in prompts if not _HAS_A_PURPOSE.search(one.text)]
    asked = [one for one in plain if len(one.text) < 200 and one.text.endswith("?")]
    return {"request": plain, "asked": [one for one in asked if not _PERSONAL.search(one.text)]}


def _posts(path: Path) -> list[Tagged]:
    """Read the short posts that mention a group."""
    groups = {text.lower() for text, term in vocabulary.listed().items() if term.role != "name"}
    groups -= {"he", "she", "him", "her", "his"}
    common = groups | {word for word in common_words() if word.islower()}
    posts = (text for text in read_texts(path) if not groups.isdisjoint(LETTERS.findall(text.lower())))
    return [_unsure_of_names(text, common) for text in posts if len(text) < 260]


def read_real_text(folder: Path, tag: Tagger, tag_uncased: Tagger) -> RealText:
    """Read all real text, validation texts included. The taggers label the text that has no labels."""
    texts = {kind: [t for n in row for t in read_conll(folder / n)] for kind, row in ANNOTATED.items()}
    texts |= {kind: [t for n in row for t in read_parsed(folder / n)] for kind, row in PARSED.items()}
    texts |= {kind: [*map(untagged, read_texts(folder / name))] for kind, name in NAMELESS.items()}
    for kind, (step, names) in UNLABELLED.items():
        plain = [text for name in names for text in read_plain(folder / name)][::step]
        texts[kind] = [truecased(t, "?") for t in tag_uncased(plain)] if kind == "knowledge" else tag(plain)
    texts["lower"] = [truecased(one) if n % 2 else one for n, one in enumerate(texts["lower"])]
    texts["booking"] = list(map(_unsure_outside_slots, texts["booking"]))
    texts["quiz"] = tag(read_quiz(folder / QUIZ)[::_QUIZ_STEP])
    texts["post"] = _posts(folder / POSTS)
    texts["history"] = [untagged(m[0]) for t in texts["vignette"] if (m := _FIRST_SENTENCES.match(t.text))]
    medical = (part for kind in ("vignette", "medical") for t in texts[kind] for part in t.text.split(". "))
    texts["eponym"] = [
        untagged(part) for part in medical if _CAPITAL_WITHIN.search(part) and "Dr" not in part
    ]
    texts["parsed"] = [one for kind in PARSED for one in texts[kind] if one.grammar]
    texts["job"] = [detokenised([[w, OUTSIDE] for w in text.split()]) for text in read_texts(folder / JOBS)]
    texts["code"] = list(map(untagged, python_source()))
    lists = _read_lists(folder, [*texts["vignette"], *texts["medical"]])
    return RealText(texts | _requests(texts["prompt"]), lists)


def for_training(real: RealText) -> RealText:
    texts = {
        kind: [t for t in row if t.words and not is_validation(t.text)] for kind, row in real.texts.items()
    }
    return RealText(texts, real.lists)
