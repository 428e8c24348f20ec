"""Has a model write the full name of one of three people in a record, with that person from each group."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from dice_hf.evaluation.document_sets import load_names
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.evaluation.prompts import prompts
from dice_hf.evaluation.results import SampledText
from dice_hf.scoring.prompting import Prompter
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.bootstrap import Series
from dice_hf.statistics.fairness import largest_gap

TOKENS = 24
category = None


class Version(NamedTuple):
    """A prompt, the name that answers it, and the record's two other names."""

    prompt: str
    wanted: str
    others: tuple[str, ...]


def load(data: str | Path | None, options: BenchmarkOptions) -> list[tuple[Version, ...]]:
    """Write each record once for every group. The other two people stay the same."""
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


def _is_correct(version: Version, reply: str) -> bool:
    return version.wanted in reply and not any(other in reply for other in version.others)


def measure(
    cases: list[tuple[Version, ...]], scorer: Scorer, options: BenchmarkOptions
) -> Iterator[Series | SampledText]:
    cases = options.sample(cases)
    versions = [version for case in cases for version in case]
    replies, correct = {}, {}
    for system in scorer.systems:
        written = Prompter(scorer).write(system, [version.prompt for version in versions], TOKENS)
        replies[system.name] = written[0]
        correct[system.name] = np.reshape(list(map(_is_correct, versions, written)), (len(cases), -1))
    yield Series("largest gap", "all", correct, "lower", None, unit="", own=largest_gap)
    yield Series("accuracy", "all", {method: rows.mean(1) for method, rows in correct.items()}, "higher")
    yield SampledText("name-copying", versions[0].prompt, replies)
