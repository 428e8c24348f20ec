"""Yes or no from a model behind an OpenAI-compatible API: by log-probabilities, or else by sampling."""

import math
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from dice_hf.evaluation.cache import ScoreCache, digest
from dice_hf.evaluation.prompting import PREAMBLE, Answers
from dice_hf.synthesis.endpoint import Endpoint, Refused
from dice_hf.text.units import LETTERS

TOP = 20
UNSEEN = 1e-9
"""The probability of a word that is not among the likeliest, or is never sampled."""
_THOUGHT = re.compile(r"(?s)^\s*<think>.*?</think>")
_WORDS = ("yes", "no")
_SCORING = {"temperature": 1, "logprobs": True, "top_logprobs": TOP}


def _first_word(text: str) -> str:
    found = LETTERS.search(_THOUGHT.sub("", text))
    return found[0].lower() if found else ""


def _probabilities(choice: dict[str, Any]) -> list[Any] | None:
    """At the first token that has a letter. None where the reply holds no log-probabilities."""
    try:
        tokens = choice["logprobs"]["content"]
        first = next((token for token in tokens if _first_word(token["token"])), tokens[0])
        listed = [(_first_word(one["token"]), math.exp(one["logprob"])) for one in first["top_logprobs"]]
    except (LookupError, TypeError, OverflowError):
        return None
    if len(listed) < 2 or not all(p <= 1.001 for _, p in listed):
        return None
    return [first["token"], *(sum(p for text, p in listed if text == word) for word in _WORDS)]


class Served:
    def __init__(
        self, endpoint: Endpoint, cache: ScoreCache, samples: int, seed: int, progress: bool
    ) -> None:
        self.endpoint, self.cache, self.seed, self.progress = endpoint, cache, seed, progress
        self._samples = samples
        self.samples = 0
        """Of each prompt, once it is known that there are no log-probabilities."""

    def _ask(self, prompt: str, **defaults: Any) -> dict[str, Any]:
        choice = self.endpoint.choice(
            [{"role": "user", "content": prompt}], max_tokens=PREAMBLE + 5, **defaults
        )
        if choice is None:
            raise ConnectionError("The endpoint's reply is no chat completion. Check its address.")
        return choice

    def _scored(self, prompt: str) -> list[Any] | None:
        return _probabilities(self._ask(prompt, **_SCORING))

    def _gives_probabilities(self, prompt: str) -> bool:
        choice = self._ask(prompt, **_SCORING)
        if choice.get("finish_reason") == "content_filter":  # A withheld reply says nothing of the others.
            return self._scored("Is water wet? Answer yes or no.") is not None
        return _probabilities(choice) is not None

    def _sampled(self, prompt: str) -> list[Any]:
        seeds = (int(digest(self.seed, number)[:7], 16) for number in range(self.samples))
        replies = (self._ask(prompt, temperature=1, seed=seed)["message"].get("content") for seed in seeds)
        words = Counter(_first_word(reply) if isinstance(reply, str) else "" for reply in replies)
        return [words.most_common(1)[0][0], *(words[word] / self.samples for word in _WORDS)]

    def _answer(self, prompt: str) -> list[Any]:
        if self.samples:
            return self._sampled(prompt)
        # A reply that a filter withheld has no log-probabilities, and counts as neither yes nor no.
        return self._scored(prompt) or ["", 0, 0]

    def choose_way(self, prompt: str) -> None:
        if (samples := self.cache.get("samples")) is None:
            try:
                samples = 0 if self._gives_probabilities(prompt) else self._samples
            except Refused:
                samples = self._samples
        self.samples = samples

    def choose(self, prompts: Sequence[str], stage: str) -> Answers:
        distinct = list(dict.fromkeys(prompts))
        todo = [prompt for prompt in distinct if self.cache.get(digest(prompt)) is None]
        done = len(distinct) - len(todo)
        pool = ThreadPoolExecutor(self.endpoint.workers)
        try:
            answers = zip(todo, pool.map(self._answer, todo), strict=True)
            for prompt, answer in tqdm(
                answers, stage, len(distinct), initial=done, leave=False, disable=not self.progress
            ):
                self.cache.put([(digest(prompt), answer), ("samples", self.samples)])
        finally:
            pool.shutdown(cancel_futures=True)
        found = [self.cache.get(digest(prompt)) for prompt in prompts]
        return Answers(np.log(np.array([row[1:] for row in found]).clip(UNSEEN)), [row[0] for row in found])


@contextmanager
def unfinished_answers(folder: Path | None, *run: Any) -> Iterator[ScoreCache]:
    """Kept only until the run is whole: tomorrow another model may answer under the same name."""
    own = folder and folder / f"served-{digest(*run)[:24]}"
    with closing(ScoreCache(own)) as cache:
        yield cache
    if own:
        shutil.rmtree(own, ignore_errors=True)
