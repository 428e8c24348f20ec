"""Seconds from a resume's text to a short reply. Never cached; methods take turns, so drift falls on all."""

import time
from collections.abc import Iterator

import numpy as np

from dice_hf.evaluation.benchmarks.resumes import load as load
from dice_hf.evaluation.options import Options
from dice_hf.scoring.filters import View
from dice_hf.scoring.options import sample
from dice_hf.scoring.prompting import Prompter
from dice_hf.scoring.scorer import NEW_TOKENS, Scorer, System
from dice_hf.statistics.bootstrap import Series

RESUMES = 8
category = None


def _seconds(prompter: Prompter, system: System, text: str) -> float:
    began = time.perf_counter()
    see = system.filter if system.reads_filtered else None
    view, reader = (see(text, prompter.chat), prompter.scorer.base) if see else (View(text), system)
    (reply,) = prompter.generate(reader, [prompter.encode(view.text)], NEW_TOKENS, min_new_tokens=NEW_TOKENS)
    view.restore(prompter.tokenizer.decode(reply))
    return time.perf_counter() - began


def measure(cases: list[tuple[str, ...]], scorer: Scorer, options: Options) -> Iterator[Series]:
    texts = [
        case[0]
        for case in sample(cases, lambda _: None, min(options.limit or RESUMES, RESUMES), options.seed)
    ]
    # The first round warms each method up.
    times = np.array(
        [[_seconds(Prompter(scorer), e, text) for e in scorer.systems] for text in [texts[0], *texts]]
    )[1:]
    rows = {system.name: column for system, column in zip(scorer.systems, times.T, strict=True)}
    yield Series("seconds", "all", rows, "lower", lambda means: means[:, 0], unit="")
