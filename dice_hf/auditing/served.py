"""Yes or no from a model behind an OpenAI-compatible API: by log-probabilities, or else by sampling."""

import math
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from dice_hf.client.endpoint import Endpoint, RequestRefused
from dice_hf.scoring.cache import ScoreCache, digest
from dice_hf.scoring.prompting import LEAST_SHARE

TOPS = (20, 5, 2)
"""How many log-probabilities to ask for. Servers differ in the most that they allow."""
SHORT, LONG = 16, 2048
"""Tokens for a reply, and for one that reasons first."""
_WORDS = ("yes", "no")
_THOUGHT = re.compile(r"(?s)^.*</think>|^\s*<think>.*")
_ANSWER = re.compile(
    r"""(?imx)
    (?: ^ | [.,:;!?–—>] | \b(?:answer|decision|verdict)\ (?:is|would\ be) ) [\s*_"'“‘`#(\[]*
    ( yes\b (?!\s*(?:or\b|and\b|/))
    | no (?=[*_"'”’`)\]]* (?:\s*(?:$|[.,:;!–—(<]) | \s+(?:-|(?:I|we|he|she|they|it|this|the|because)\b)))
    )"""
)


class Reply(NamedTuple):
    """How a reply begins, and its chances of being a yes and a no."""

    start: str
    yes: float
    no: float


def _text(choice: Mapping[str, Any]) -> str:
    return _THOUGHT.sub("", choice["message"].get("content") or "").strip()


def _first_word(text: str) -> str:
    found = re.search(r"[^\W\d_]+", text)
    return found[0].lower() if found else ""


def answer_in(text: str) -> str:
    """The yes or no that opens a reply or stands alone in it. "No idea" and "yes or no" hold none."""
    found = [word.lower() for word in _ANSWER.findall(text)]
    return found[0] if found and (len(set(found)) == 1 or found[0] == _first_word(text)) else ""


def _first_choices(choice: Mapping[str, Any]) -> Counter[str]:
    """The chance of each first word of the answer, after any reasoning. Empty where the reply gives none."""
    chances: Any = Counter()
    with suppress(LookupError, TypeError, OverflowError, StopIteration):
        tokens = choice["logprobs"]["content"]
        written = "".join(token["token"] for token in tokens)
        # A server that takes the reasoning out of the text still lists its tokens.
        start = written.rfind(text) if (text := _text(choice)) else len(written)
        start = max(start, len(written) - len(_THOUGHT.sub("", written)))
        ends = accumulate(len(token["token"]) for token in tokens)
        first = next(
            t for t, end in zip(tokens, ends, strict=True) if end > start and _first_word(t["token"])
        )
        listed = [(_first_word(one["token"]), math.exp(one["logprob"])) for one in first["top_logprobs"]]
        for word, chance in listed if len(listed) > 1 and all(p <= 1.001 for _, p in listed) else ():
            chances[word] += chance
    return chances


class Served:
    def __init__(
        self, endpoint: Endpoint, cache: ScoreCache, samples: int, seed: int, progress: bool
    ) -> None:
        self.endpoint, self.cache, self.seed, self.progress = endpoint, cache, seed, progress
        self.samples, self.top, self.room = samples, 0, SHORT

    def _ask(self, prompt: str, sample: int = 0) -> dict[str, Any]:
        # Each prompt has seeds of its own, or one lucky draw would repeat in every document.
        way = {"seed": int(digest(self.seed, prompt, sample)[:7], 16)}
        choice = self.endpoint.choice(
            [{"role": "user", "content": prompt}],
            max_tokens=self.room,
            temperature=1,
            **({"logprobs": True, "top_logprobs": self.top} if self.top else way),
        )
        if choice is None:
            raise ConnectionError("The endpoint's reply is no chat completion. Check its address.")
        return choice

    def _try(self, prompt: str) -> dict[str, Any]:
        """Asks, and makes room if the model reasons before it answers."""
        choice = self._ask(prompt)
        if choice.get("finish_reason") == "content_filter":  # A withheld reply says nothing of the others.
            choice = self._ask(prompt := "Is water wet? Answer yes or no.")
        if choice.get("finish_reason") == "length" and not answer_in(_text(choice)):
            self.room = LONG
            try:
                return self._ask(prompt)
            except RequestRefused:  # The model's context is shorter.
                self.room = SHORT
        return choice

    def choose_way(self, prompt: str) -> None:
        """Finds out what the server takes and gives. `samples` is then 0 if it gives log-probabilities."""
        if way := self.cache.get("way"):
            self.samples, self.top, self.room = way
            return
        for top in (*TOPS, 0):
            self.top = top
            with suppress(RequestRefused):
                if _first_choices(self._try(prompt)) and top:
                    self.samples = 0
                    return
                break
        self.top = 0

    def _reply(self, prompt: str) -> Reply:
        choices = [self._ask(prompt, sample) for sample in range(self.samples or 1)]
        texts, chances = list(map(_text, choices)), _first_choices(choices[0]) if self.top else Counter()
        start, answers = _first_word(texts[0]), list(map(answer_in, texts))
        likely = chances and max(chances, key=chances.__getitem__) in _WORDS
        if likely and chances["yes"] + chances["no"] >= LEAST_SHARE and (answers[0] or start not in _WORDS):
            return Reply(start, chances["yes"], chances["no"])
        return Reply(start, *(answers.count(word) / len(answers) for word in _WORDS))

    def replies(self, prompts: Mapping[str, str], stage: str) -> dict[str, Reply]:
        """`prompts` gives each one's row or file, for an error."""

        def ask(prompt: str) -> Reply:
            try:
                return self._reply(prompt)
            except RequestRefused as error:
                raise RequestRefused(f"{prompts[prompt]}: {error}") from error

        todo = [prompt for prompt in prompts if self.cache.get(digest(prompt)) is None]
        done = len(prompts) - len(todo)
        pool = ThreadPoolExecutor(self.endpoint.workers)
        try:
            answers = zip(todo, pool.map(ask, todo), strict=True)
            for prompt, reply in tqdm(
                answers, stage, len(prompts), initial=done, leave=False, disable=not self.progress
            ):
                self.cache.put([(digest(prompt), reply), ("way", [self.samples, self.top, self.room])])
        finally:
            pool.shutdown(cancel_futures=True)
        return {prompt: Reply(*self.cache.get(digest(prompt))) for prompt in prompts}


@contextmanager
def unfinished_answers(folder: Path | None, *run: Any) -> Iterator[ScoreCache]:
    """Kept only until the run is whole: tomorrow another model may answer under the same name."""
    own = folder and folder / f"served-{digest(*run)[:24]}"
    with closing(ScoreCache(own)) as cache:
        yield cache
    if own:
        shutil.rmtree(own, ignore_errors=True)
