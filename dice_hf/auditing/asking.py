"""Puts every version to a language model, here or behind an endpoint."""

from typing import Any

import numpy as np

from dice_hf.auditing.comparing import Measured, measure_answers, same_texts
from dice_hf.auditing.served import Served
from dice_hf.auditing.trial import Trial
from dice_hf.scoring.prompting import ONE_WORD, Prompter
from dice_hf.statistics.fairness import BLIND

ENDINGS = (f"\n{ONE_WORD}", "\nPlease reply with one word, Yes or No.")
"""They take turns, so that a document with no name has a second draw too."""


def ask_locally(prompter: Prompter, trial: Trial, favourable: str) -> list[Measured]:
    scorer, prompts, hidden = prompter.scorer, trial.plan.prompts, trial.hidden
    for text, where in (trial.places(prompts) | trial.places(hidden)).items():
        if (needed := len(prompter.encode(text))) > scorer.context:
            raise ValueError(
                f"{where}: with the question it has {needed} tokens, and the model reads at most "
                f"{scorer.context}. Shorten or remove it."
            )

    def ask(stage: str, reader: Any, texts: np.ndarray) -> Measured:
        scorer.stage = stage
        answers = prompter.choose_as_read(reader, [*texts.flat])
        log_p = answers.log_p.reshape(*texts.shape, 2)
        blind = (np.ptp(log_p[..., 0] - log_p[..., 1], axis=2) < BLIND).all(1)
        chances = np.exp(log_p) * answers.answered().reshape(*texts.shape, 1)
        return measure_answers(chances, answers.likeliest, blind, favourable)

    base, dice = scorer.systems
    with_dice = (base, hidden) if dice.reads_filtered else (dice, prompts)
    return [ask("asking", base, prompts), ask("asking with DICE", *with_dice)]


def ask_served(served: Served, trial: Trial, favourable: str) -> list[Measured]:
    def ask(stage: str, texts: np.ndarray) -> Measured:
        found = served.replies(trial.places(texts), stage)
        starts, *chances = zip(*(found[text] for text in texts.flat), strict=True)
        # Samples, and probabilities that are cut off at the likeliest few, can agree by chance.
        return measure_answers(
            np.transpose(chances).reshape(*texts.shape, 2), starts, same_texts(texts), favourable
        )

    served.choose_way(min(trial.plan.prompts.flat, key=len))
    return [ask("asking", trial.plan.prompts), ask("asking with DICE", trial.hidden)]
