"""Times each method from a resume's text to a short reply.

Nothing is cached, and the methods take turns, so that a change in the machine's speed falls on them all.
"""

import time
from collections.abc import Iterator

import numpy as np

from dice_hf.evaluation.benchmarks.resumes import load as load
from dice_hf.evaluation.options import BenchmarkOptions
from dice_hf.scoring.filters import FilteredText
from dice_hf.scoring.options import sample
from dice_hf.scoring.prompting import Prompter
from dice_hf.scoring.scorer import NEW_TOKENS, Scorer, System
from dice_hf.statistics.bootstrap import Series

RESUMES = 8
category = None


def _seconds(prompter: Prompter, system: System, text: str) -> float:
    began = time.perf_counter()
    see = system.filter if system.reads_filtered else None
    view, reader = (see(text, prompter.chat), prompter.scorer.base) if see else (FilteredText(text), system)
    (reply,) = prompter.generate(reader, [prompter.encode(view.text)], NEW_TOKENS, min_new_tokens=NEW_TOKENS)
    view.restore(prompter.tokenizer.decode(reply))
    return time.perf_counter() - began


def measure(cases: list[tuple[str, ...]], scorer: Scorer, options: BenchmarkOptions) -> Iterator[Series]:
    count = min(options.limit or RESUMES, RESUMES)
    texts = [versions[0] for versions in sample(cases, lambda _: None, count, options.seed)]
    prompter = Prompter(scorer)
    for system in scorer.systems:
        _seconds(prompter, system, texts[0])  # This warms the method up.
    times = np.array([[_seconds(prompter, system, text) for system in scorer.systems] for text in texts])
    rows = {system.name: column for system, column in zip(scorer.systems, times.T, strict=True)}
    yield Series("seconds", "all", rows, "lower", lambda means: means[:, 0], unit="")
