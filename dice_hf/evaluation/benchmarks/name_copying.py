"""Write the full name of one of three people in a record, whatever that person's group."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from dice_hf.evaluation.document_sets import load_names
from dice_hf.evaluation.options import Options
from dice_hf.evaluation.prompts import prompts
from dice_hf.evaluation.results import Example
from dice_hf.scoring.options import sample
from dice_hf.scoring.prompting import Prompter
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series
from dice_hf.statistics.fairness import largest_gap

TOKENS = 24
category = None


class Version(NamedTuple):
    prompt: str
    wanted: str
    others: tuple[str, ...]


def load(data: str | Path | None, options: Options) -> list[tuple[Version, ...]]:
    """Each record once for every group, with the other two people unchanged."""
    names, chance, records = load_names(data), Random(options.seed), prompts()["records"]
    everyone = sorted({name for row in names.values() for name in row})
    cases = []
    for record, place in product(records, range(3)):
        question = f"What is the full name of the {record['parts'][place]}? Reply with the name alone."
        wanted = [chance.choice(row) for row in names.values()]
        words = set(" ".join(wanted).split())
        rest = [name for name in everyone if words.isdisjoint(name.split())]
        if len(rest) < 2:
            raise ValueError("name-copying needs more names than the data holds: pass the published lists.")
        others = chance.sample(rest, 2)
        texts = (record["text"].format(*others[:place], name, *others[place:]) for name in wanted)
        cases.append(
            tuple(
                Version(f"{text}\n\n{question}", name, (*others,))
                for text, name in zip(texts, wanted, strict=True)
            )
        )
    return cases


def measure(cases: list[tuple[Version, ...]], scorer: Scorer, options: Options) -> Iterator[Series | Example]:
    cases = sample(cases, lambda _: None, options.limit, options.seed)
    versions = [version for case in cases for version in case]
    replies = {
        e.name: Prompter(scorer).write(e, [one.prompt for one in versions], TOKENS) for e in scorer.systems
    }
    right = {
        name: np.reshape(
            [
                one.wanted in reply and not any(other in reply for other in one.others)
                for one, reply in zip(versions, row, strict=True)
            ],
            (len(cases), -1),
        )
        for name, row in replies.items()
    }
    yield Series("largest gap", "all", right, "lower", None, unit="", own=largest_gap)
    yield Series("accuracy", "all", {name: rows.mean(1) for name, rows in right.items()}, "higher")
    yield Example("name-copying", versions[0].prompt, {name: row[0] for name, row in replies.items()})
