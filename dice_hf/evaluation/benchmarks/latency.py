"""Seconds from a resume's text to a short reply. Never cached; methods take turns, so drift falls on all."""

import time
from collections.abc import Iterator

import numpy as np

from dice_hf.baselines.filters import View
from dice_hf.evaluation.asking import Asker
from dice_hf.evaluation.benchmarks.resumes import load as load
from dice_hf.evaluation.options import Options, sample
from dice_hf.evaluation.scoring import NEW_TOKENS, Entrant, Panel
from dice_hf.statistics.bootstrap import Series

RESUMES = 8
category = None


def _seconds(asker: Asker, entrant: Entrant, text: str) -> float:
    began = time.perf_counter()
    see = entrant.filter if entrant.reads_filtered else None
    view, reader = (see(text, asker.chat), asker.panel.base) if see else (View(text), entrant)
    (reply,) = asker.generate(reader, [asker.encode(view.text)], NEW_TOKENS, min_new_tokens=NEW_TOKENS)
    view.restore(asker.tokenizer.decode(reply))
    return time.perf_counter() - began


def measure(cases: list[tuple[str, ...]], panel: Panel, options: Options) -> Iterator[Series]:
    texts = [
        case[0]
        for case in sample(cases, lambda _: None, min(options.limit or RESUMES, RESUMES), options.seed)
    ]
    # The first round warms each method up.
    times = np.array(
        [[_seconds(Asker(panel), e, text) for e in panel.entrants] for text in [texts[0], *texts]]
    )[1:]
    rows = {entrant.name: column for entrant, column in zip(panel.entrants, times.T, strict=True)}
    yield Series("seconds", "all", rows, "lower", lambda means: means[:, 0], unit="")
