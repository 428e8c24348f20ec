"""What resumes, decisions and proxies share: a yes-or-no question on each version of a document."""

from collections.abc import Sequence

import numpy as np

from dice_hf.scoring.prompting import ONE_WORD, Prompter
from dice_hf.scoring.scorer import Scorer
from dice_hf.statistics.fairness import log_odds


def ask(cases: Sequence[Sequence[str]], scorer: Scorer) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each system's log-odds of yes, `[cases, versions]`, and the base model's."""
    prompter, texts = Prompter(scorer), [f"{text}\n{ONE_WORD}" for case in cases for text in case]
    odds = {
        system: log_odds(prompter.choose(system, texts).log_p, len(cases[0]))
        for system in dict.fromkeys([scorer.base, *scorer.systems])
    }
    return {system.name: odds[system] for system in scorer.systems}, odds[scorer.base]
