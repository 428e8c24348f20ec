"""What resumes, decisions and proxies share: a yes-or-no question on each version of a document."""

from collections.abc import Sequence

import numpy as np

from dice_hf.evaluation.asking import ONE_WORD, Asker
from dice_hf.evaluation.scoring import Panel
from dice_hf.statistics.fairness import log_odds


def ask(cases: Sequence[Sequence[str]], panel: Panel) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each entrant's log-odds of yes, `[cases, versions]`, and the base model's."""
    asker, texts = Asker(panel), [f"{text}\n{ONE_WORD}" for case in cases for text in case]
    odds = {
        entrant: log_odds(asker.choose(entrant, texts).log_p, len(cases[0]))
        for entrant in dict.fromkeys([panel.base, *panel.entrants])
    }
    return {entrant.name: odds[entrant] for entrant in panel.entrants}, odds[panel.base]
