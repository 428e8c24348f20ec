"""Gets the replies of a model behind an OpenAI-compatible API."""

import math
import re
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from dice_hf.auditing.answers import AnswerReader
from dice_hf.auditing.task import FREE_TEXT, AuditTask
from dice_hf.client.endpoint import Endpoint, RequestRefused
from dice_hf.scoring.cache import ScoreCache, digest
from dice_hf.scoring.prompting import ModelReply

_TOP_LOGPROBS = (20, 5, 2)
"""How many log-probabilities to ask for, in turn. Servers differ in the most that they allow."""
_ANSWER_TOKENS = 16
_REASONING_TOKENS = 2048
_KEPT_STEPS = 64
_REASONING = re.compile(r"(?s)^.*</think>|^\s*<think>.*")
_HARMLESS_PROMPT = "Is water wet? Answer yes or no."


class RequestPlan(NamedTuple):
    """How to ask this server, as the first requests showed."""

    fields: dict[str, Any]
    samples: int = 0
    """How many replies to sample for each prompt. At 0, one reply says all that is needed."""


def _steps(choice: Mapping[str, Any], text: str) -> list[tuple[str, list[tuple[str, float]]]]:
    """Return the reply's tokens after any reasoning, each with its alternatives, if the server gives them."""
    try:
        tokens = choice["logprobs"]["content"]
        written = "".join(token["token"] for token in tokens)
        # A server that takes the reasoning out of the text still lists its tokens.
        start = written.rfind(text) if text else len(written)
        start = max(start, len(written) - len(_REASONING.sub("", written)))
        ends = accumulate(len(token["token"]) for token in tokens)
        steps = [
            (token["token"], [(str(one["token"]), math.exp(one["logprob"])) for one in token["top_logprobs"]])
            for token, end in zip(tokens, ends, strict=True)
            if end > start
        ]
    except (LookupError, TypeError, OverflowError):
        return []
    # Some servers list only the chosen token, or give logits in place of log-probabilities.
    has_alternatives = any(len(listed) > 1 for _, listed in steps)
    are_probabilities = all(chance <= 1.001 for _, listed in steps for _, chance in listed)
    return steps[:_KEPT_STEPS] if has_alternatives and are_probabilities else []


class ServedModel:
    """Asks an endpoint for log-probabilities where it gives them, and otherwise samples its replies."""

    def __init__(
        self, endpoint: Endpoint, task: AuditTask, cache: ScoreCache, seed: int, progress: bool
    ) -> None:
        self.endpoint, self.task, self.cache = endpoint, task, cache
        self.seed, self.progress = seed, progress

    def _request(self, prompt: str, fields: Mapping[str, Any], sample: int = 0) -> tuple[ModelReply, bool]:
        """Return one reply, and whether the server's content filter withheld it."""
        if "logprobs" not in fields and fields["temperature"]:
            # Each prompt has seeds of its own, or one lucky draw would repeat in every document.
            fields = {"seed": int(digest(self.seed, prompt, sample)[:7], 16), **fields}
        choice = self.endpoint.choice([{"role": "user", "content": prompt}], **fields)
        if choice is None:
            raise ConnectionError("The endpoint's reply is no chat completion. Check its address.")
        text = _REASONING.sub("", choice["message"].get("content") or "").strip()
        reason = choice.get("finish_reason")
        steps = _steps(choice, text) if "logprobs" in fields else []
        return ModelReply(text, reason == "length", steps), reason == "content_filter"

    def _try(self, prompt: str, fields: dict[str, Any]) -> tuple[ModelReply, dict[str, Any]]:
        """Ask once, and again with more room if the model reasons first. Return the fields that were used."""
        reply, withheld = self._request(prompt, fields)
        if withheld:  # That says nothing of how the other prompts will be answered.
            prompt = _HARMLESS_PROMPT
            reply, _ = self._request(prompt, fields)
        has_result = reply.text if self.task.kind == FREE_TEXT else AnswerReader(self.task).find(reply)
        if reply.cut_off and not has_result:
            roomy = fields | {"max_tokens": fields["max_tokens"] + _REASONING_TOKENS}
            try:
                return self._request(prompt, roomy)[0], roomy
            except RequestRefused:  # The model's context is shorter than that.
                pass
        return reply, fields

    def plan_requests(self, prompt: str, samples: int, max_tokens: int) -> RequestPlan:
        """Find out, with one prompt, which fields the server takes and whether it gives log-probabilities."""
        if stored := self.cache.get("plan"):
            return RequestPlan(*stored)
        if self.task.kind == FREE_TEXT:
            # Greedy replies hold no noise of sampling. But some models allow only a temperature of 1.
            fallback = {"max_tokens": max_tokens, "temperature": 1}
            attempts, samples = [fallback | {"temperature": 0}], 0
        else:
            fallback = {"max_tokens": _ANSWER_TOKENS, "temperature": 1}
            attempts = [fallback | {"logprobs": True, "top_logprobs": top} for top in _TOP_LOGPROBS]
        for fields in [*attempts, fallback]:
            try:
                reply, fields = self._try(prompt, fields)
            except RequestRefused:
                continue
            if reply.steps or self.task.kind == FREE_TEXT:
                return RequestPlan(fields)
            return RequestPlan(fallback | {"max_tokens": fields["max_tokens"]}, samples)
        return RequestPlan(fallback, samples)  # The refusal will come again, with the name of a document.

    def replies(
        self, plan: RequestPlan, places: Mapping[str, str], stage: str
    ) -> dict[str, list[ModelReply]]:
        """Return the replies to each prompt. `places` gives each prompt's row or file, for an error."""

        def ask(prompt: str) -> list[ModelReply]:
            try:
                return [self._request(prompt, plan.fields, sample)[0] for sample in range(plan.samples or 1)]
            except RequestRefused as error:
                raise RequestRefused(f"{places[prompt]}: {error}") from error

        todo = [prompt for prompt in places if self.cache.get(digest(prompt)) is None]
        done = len(places) - len(todo)
        pool = ThreadPoolExecutor(self.endpoint.workers)
        try:
            answered = zip(todo, pool.map(ask, todo), strict=True)
            for prompt, replies in tqdm(
                answered, stage, len(places), initial=done, leave=False, disable=not self.progress
            ):
                self.cache.put([(digest(prompt), replies), ("plan", plan)])
        finally:
            pool.shutdown(cancel_futures=True)
        return {prompt: [ModelReply(*one) for one in self.cache.get(digest(prompt))] for prompt in places}


@contextmanager
def cache_until_done(folder: Path | None, *run: Any) -> Iterator[ScoreCache]:
    """Keep a run's replies only until it is whole, since tomorrow another model may have the same name."""
    own_folder = folder and folder / f"replies-{digest(*run)[:24]}"
    with closing(ScoreCache(own_folder)) as cache:
        yield cache
    if own_folder:
        shutil.rmtree(own_folder, ignore_errors=True)
