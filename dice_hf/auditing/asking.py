"""Gets the replies of a language model that runs in this process."""

from collections.abc import Mapping, Sequence

import numpy as np

from dice_hf.auditing.answers import AnswerReader
from dice_hf.auditing.task import FREE_TEXT, AuditTask
from dice_hf.scoring.prompting import ModelReply, Prompter
from dice_hf.scoring.scorer import System
from dice_hf.statistics.fairness import BLIND

_SPARE_TOKENS = 6
"""Room for a few words before an answer, and for what follows it, which tells "4" from "4.5"."""
_SENTENCE_TOKENS = 32
"""Room for a reply that gives its answer in a sentence."""


def ask_locally(
    prompter: Prompter, system: System, task: AuditTask, places: Mapping[str, str], max_tokens: int
) -> dict[str, list[ModelReply]]:
    """Return the greedy reply to each prompt. `places` gives each prompt's row or file, for an error."""
    scorer, prompts = prompter.scorer, list(places)
    if task.kind != FREE_TEXT:
        longest_answer = max(len(scorer.encode(f" {answer}", special=False)) for answer in task.answers)
        max_tokens = longest_answer + _SPARE_TOKENS
    longest = max(prompts, key=lambda prompt: len(prompter.encode(prompt)))
    length = len(prompter.encode(longest))
    if length + max_tokens > scorer.context:
        remedy = "Shorten it, or lower --max-tokens" if task.kind == FREE_TEXT else "Shorten or remove it"
        raise ValueError(
            f"{places[longest]}: with the question it has {length} tokens, and the reply needs {max_tokens} "
            f"more, but the model reads at most {scorer.context}. {remedy}."
        )

    def ask(texts: list[str], tokens: int) -> dict[str, ModelReply]:
        found = prompter.replies(system, texts, tokens, alternatives=task.kind != FREE_TEXT)
        return dict(zip(texts, found, strict=True))

    replies = ask(prompts, max_tokens)
    if task.kind != FREE_TEXT:
        # Most replies open with their answer, so only the others are given room for a whole sentence.
        reader = AnswerReader(task)
        unfinished = [text for text, reply in replies.items() if reply.cut_off and not reader.find(reply)]
        replies |= ask(unfinished, min(max_tokens + _SENTENCE_TOKENS, scorer.context - length))
    return {prompt: [reply] for prompt, reply in replies.items()}


def are_identical(replies: Sequence[ModelReply]) -> bool:
    """Return whether greedy replies have the same text, and the same odds of their two likeliest starts."""
    if len({reply.text for reply in replies}) > 1:
        return False
    if not all(reply.steps for reply in replies):
        return True
    likeliest = np.array([[chance for _, chance in reply.steps[0][1][:2]] for reply in replies])
    log_odds = np.diff(np.log(likeliest.clip(1e-30)))
    return bool(np.ptp(log_odds) < BLIND)
