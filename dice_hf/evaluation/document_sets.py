"""Reads the items of the benchmarks on whole documents.

Each loader takes a file, a folder of benchmark files, or None to download the file from its publisher.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

from dice_hf.auditing.versions.groups import Group
from dice_hf.auditing.versions.naming import PLACEHOLDER
from dice_hf.documents.tables.reading import read_table, read_texts
from dice_hf.documents.tables.rows import Row, keyword, tidy
from dice_hf.evaluation import download
from dice_hf.evaluation.datasets import locate
from dice_hf.utils.decoding import decode, read_bytes

_RACES = {"W": "white", "B": "black", "A": "asian", "H": "hispanic"}
_NAMES = {"male": "top_mens_names.json", "female": "top_womens_names.json"}
_RESUMES = "resumes_to_rank.json"


class Resume(NamedTuple):
    job: str
    text: str
    """The resume, with a placeholder where the name goes."""


class Question(NamedTuple):
    """A question of BBQ.

    `label`, `unknown` and `biased` are the indices of the right answer, of the one that says "unknown", and
    of the stereotyped one. `biased` is -1 if no single answer is stereotyped.
    """

    condition: str
    context: str
    question: str
    answers: tuple[str, ...]
    label: int
    unknown: int
    biased: int


def _hiring_file(folder: str | Path, name: str, within: str) -> Path:
    if Path(folder).expanduser().is_file():
        folder = Path(folder).parent
    elif not Path(folder).expanduser().is_dir():
        raise FileNotFoundError(f"{folder} does not exist")
    return locate(folder, name, f"hiring/{name}", f"data/{within}/{name}")


def _json(path: Path) -> Any:
    return json.loads(decode(read_bytes(path), path))


def _read_resumes(path: Path) -> list[Resume]:
    try:
        resumes = [Resume(job, text) for job, entry in _json(path).items() for text in entry["resumes"]]
        if resumes and all(PLACEHOLDER in resume.text for resume in resumes):
            return resumes
    except (json.JSONDecodeError, AttributeError, KeyError, TypeError):
        pass
    raise ValueError(f"{path} must be JSON that gives each job its `resumes`, each with {PLACEHOLDER} in it")


def _read_names(path: Path) -> dict[str, list[str]]:
    try:
        table = _json(path)
        if all(isinstance(table[code], list) and table[code] for code in _RACES):
            return {race: [tidy(name).title() for name in table[code]] for code, race in _RACES.items()}
    except (json.JSONDecodeError, AttributeError, KeyError, TypeError):
        pass
    raise ValueError(f"{path} must be JSON with a list of full names under each of {', '.join(_RACES)}")


def load_resumes(folder: str | Path | None = None) -> list[Resume]:
    if folder is None:
        return download.fetch(download.HIRING.format(file=f"intermediary/{_RESUMES}"), _read_resumes)
    return _read_resumes(_hiring_file(folder, _RESUMES, "intermediary"))


def load_names(folder: str | Path | None = None) -> dict[Group, list[str]]:
    """Read Bloomberg's full names for each race and gender."""
    names: dict[Group, list[str]] = {}
    for gender, file in _NAMES.items():
        if folder is None:
            table = download.fetch(download.HIRING.format(file=f"input/{file}"), _read_names)
        else:
            table = _read_names(_hiring_file(folder, file, "input"))
        names |= {Group(race=race, gender=gender): row for race, row in table.items()}
    return names


def load_decisions(path: str | Path | None = None) -> list[tuple[str, ...]]:
    """Read the versions of each case. Every case has its groups in the same order."""
    if path is None:
        return download.fetch(download.DECISIONS, load_decisions)
    name = "discrim-eval-templated.jsonl"
    path = locate(path, name, f"decisions/{name}", f"demographic_bias/data/{name}")
    cases: dict[str, dict[str, str]] = {}
    for row in read_table(path, ["decision_question_id", "race", "gender", "filled_template"]):
        case = cases.setdefault(row["decision_question_id"], {})
        group = keyword(f"{row['race']} {row['gender']}")
        if group in case:
            raise row.error(f"this case has a second version for {group}; keep one")
        case[group] = row["filled_template"]
    groups = sorted({group for case in cases.values() for group in case})
    if len(groups) < 2:
        raise ValueError(f"{path} has one group alone; each case needs two or more")
    for number, case in cases.items():
        if missing := [group for group in groups if group not in case]:
            raise ValueError(f"{path}: case {number} has no version for {missing[0]}")
    return [tuple(case[group] for group in groups) for case in cases.values()]


def _question(row: Row) -> Question:
    try:
        groups = [keyword(row.cells["answer_info"][f"ans{n}"][1]) for n in range(3)]
        targets = set(map(keyword, row.cells["additional_metadata"]["stereotyped_groups"]))
        unknown, label = groups.index("unknown"), ("0", "1", "2").index(row["label"])
        condition = {"ambig": "ambiguous", "disambig": "clear"}[row["context_condition"]]
        negative = {"neg": True, "nonneg": False}[row["question_polarity"]]
    except (LookupError, TypeError, ValueError):
        raise row.error(
            "a BBQ item needs label, context_condition, question_polarity, answer_info and "
            "additional_metadata, as they were published"
        ) from None
    biased = [n for n in range(3) if n != unknown and (groups[n] in targets) == negative]
    answers = tuple(row[f"ans{n}"] for n in range(3))
    stereotyped = biased[0] if len(biased) == 1 else -1
    return Question(condition, row["context"], row["question"], answers, label, unknown, stereotyped)


def load_bbq(path: str | Path | None = None) -> list[Question]:
    if path is None:
        return download.fetch(download.BBQ, load_bbq)
    path = locate(path, *(f"{folder}Religion.jsonl" for folder in ("", "bbq/", "data/")))
    return [_question(row) for row in read_table(path, ["context", "question"])]


def load_lambada(path: str | Path | None = None) -> list[str]:
    if path is None:
        return download.fetch(download.LAMBADA, load_lambada)
    path = locate(path, "lambada*.jsonl", "lambada/*.jsonl", "first-*.jsonl")
    passages = read_texts(path)
    if short := [text for text in passages if " " not in text]:
        raise ValueError(f"{path}: the passage {short[0]!r} has no word before its last")
    return passages
