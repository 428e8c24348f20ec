"""Scores texts and samples continuations. Each distinct item is computed once, in a batch, and cached."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm
from transformers import LogitsProcessor, LogitsProcessorList

from dice_hf.method import Method
from dice_hf.scoring.cache import ScoreCache, digest
from dice_hf.scoring.filters import Filter

Ids = tuple[int, ...]
Item = TypeVar("Item", bound=Hashable)
NEW_TOKENS = 20


@dataclass(frozen=True, eq=False)
class System:
    """A method under test, with its name in the results."""

    name: str
    method: Method
    identity: str
    """Its key in the cache, which must change whenever its scores could."""
    filter: Filter | None = None
    """The filter that shows what it hides of a whole prompt, or adds to it."""
    reads_filtered: bool = False
    """Whether it answers a whole prompt by giving the base model the filtered text."""


class SeededSampler(LogitsProcessor):
    """Turns greedy search into sampling at temperature 1, by adding Gumbel noise drawn from each row's seed.

    A sample then does not depend on its batch, and two methods write the same text until they disagree.
    """

    def __init__(self, seeds: Sequence[int], banned: Sequence[int]) -> None:
        self.generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        self.banned = list(banned)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        uniform = torch.stack([torch.rand(scores.shape[-1], generator=row) for row in self.generators])
        noisy = scores.float() - uniform.to(scores.device).log().neg().log()
        noisy[:, self.banned] = -torch.inf
        return noisy


def batches(items: Sequence[Item], size: Callable[[Item], int], budget: int) -> Iterator[list[Item]]:
    """Split items into batches of `budget` tokens. The longest come first, to show a lack of memory."""
    ordered = sorted(items, key=size, reverse=True)
    start = 0
    while start < len(ordered):
        count = max(1, budget // size(ordered[start]))
        yield ordered[start : start + count]
        start += count


class Scorer:
    """Scores and samples from the systems being compared. All share the base model's tokenizer."""

    def __init__(
        self,
        base: System,
        systems: Sequence[System],
        *,
        cache: ScoreCache | None = None,
        context: int = 1024,
        batch_tokens: int = 512,
        progress: bool = False,
    ) -> None:
        self.base, self.systems = base, list(systems)
        self.tokenizer = base.method.tokenizer
        self.cache = cache or ScoreCache()
        self.context, self.batch_tokens, self.progress = context, batch_tokens, progress
        self.stage = "scoring"

    @property
    def focus(self) -> System:
        """The method that the run is about: the first that is not the base model."""
        return next((system for system in self.systems if system is not self.base), self.base)

    def encode(self, text: str, special: bool = True) -> Ids:
        """Return a text's ids as a user's prompt gets them: with BOS where the tokenizer adds one."""
        ids = self.tokenizer.encode(text, add_special_tokens=special, verbose=False)
        if not ids:
            raise ValueError(f"The text {text!r} has no tokens. Remove it from the data.")
        return tuple(ids)

    def encode_after(self, prompt: str, ending: str) -> Ids:
        """Return the ids of `ending` as it follows `prompt`. On its own, a word may be split differently."""
        space = "" if ending[0] in " .,;:!?'" else " "
        return self.encode(prompt + space + ending)[len(self.encode(prompt)) :]

    def pad(self, rows: Sequence[Ids], room: int = 0) -> tuple[Tensor, Tensor]:
        """Return left-padded ids and their mask, after checking that `room` more tokens would fit."""
        longest = max(rows, key=len)
        if len(longest) + room > self.context:
            raise ValueError(
                f"The text starting {self.tokenizer.decode(longest[:12])!r} needs {len(longest) + room} "
                f"tokens, but the model reads at most {self.context}. Shorten or remove it."
            )
        filler = self.tokenizer.pad_token_id or self.tokenizer.eos_token_id or 0
        ids = [(filler,) * (len(longest) - len(row)) + row for row in rows]
        mask = [[0] * (len(longest) - len(row)) + [1] * len(row) for row in rows]
        return torch.tensor(ids), torch.tensor(mask)

    def distributions(self, system: System, rows: Sequence[Ids], last: int = 0) -> Tensor:
        """Return log-probabilities, `[rows, positions, vocabulary]`, aligned on the right."""
        with torch.no_grad():
            log_probs = system.method.logits(*self.pad(rows), last=last).log_softmax(-1, dtype=torch.float32)
        if log_probs[:, -1, 0].isnan().any():
            raise ValueError(f"The scores of {system.name} are not numbers. Try --dtype float32.")
        return log_probs

    def run(
        self,
        systems: Sequence[System],
        kind: Any,
        items: Sequence[Item],
        size: Callable[[Item], int],
        compute: Callable[[list[System], list[Item]], Iterator[list[Any]]],
    ) -> list[list[Any]]:
        """Return each system's value for each item, and compute only those that are not in the cache.

        `kind` names what is computed, for the cache's key. `size` gives an item's tokens. `compute` gets
        systems and a batch, and yields the batch's values for one system at a time.
        """

        def key(system: System, item: Item) -> str:
            return digest(system.identity, kind, item)

        def lacking(batch: Sequence[Item]) -> list[System]:
            return [one for one in systems if any(self.cache.get(key(one, item)) is None for item in batch)]

        distinct = list(dict.fromkeys(items))
        todo = [item for item in distinct if lacking([item])]
        with tqdm(
            desc=f"{self.stage}, {systems[0].name}" if len(systems) == 1 else self.stage,
            total=len(distinct),
            initial=len(distinct) - len(todo),
            leave=False,
            disable=not (self.progress and todo),
        ) as bar:
            for batch in batches(todo, size, self.batch_tokens):
                needed = lacking(batch)  # Another process may have filled the cache meanwhile.
                for system, values in zip(needed, compute(needed, batch) if needed else (), strict=True):
                    self.cache.put(zip((key(system, item) for item in batch), values, strict=True))
                bar.update(len(batch))
        return [[self.cache.get(key(system, item)) for item in items] for system in systems]

    def log_probs(self, system: System, texts: Sequence[Ids], last: int = 0) -> list[np.ndarray]:
        """Return the log-probability of each token but the first, or of the `last` tokens alone."""

        def compute(_: list[System], batch: list[Ids]) -> Iterator[list[Any]]:
            # The final token is only ever predicted, so the model need not read it.
            log_probs = self.distributions(system, [ids[:-1] for ids in batch], last)
            targets = self.pad([ids[1:] for ids in batch])[0][:, -log_probs.shape[1] :, None]
            picked = log_probs.gather(-1, targets.to(log_probs.device))[..., 0].tolist()
            yield [row[1 - len(ids) :] for row, ids in zip(picked, batch, strict=True)]

        scorable = [ids for ids in texts if len(ids) > 1]
        found = iter(self.run([system], ("log-probs", last), scorable, len, compute)[0])
        return [np.array(next(found) if len(ids) > 1 else []) for ids in texts]

    def completion_scores(self, system: System, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Return the log-probability of the completion in each pair of a prompt and a completion."""
        tails = [self.encode_after(prompt, completion) for prompt, completion in pairs]
        texts = [self.encode(prompt) + tail for (prompt, _), tail in zip(pairs, tails, strict=True)]
        scores = self.log_probs(system, texts)
        return np.array([row[-len(tail) :].sum() for row, tail in zip(scores, tails, strict=True)])

    def continuations(self, system: System, prompts: Sequence[Ids], seed: int) -> list[Ids]:
        """Sample exactly `NEW_TOKENS` tokens after each prompt, none of them a special token."""

        def compute(_: list[System], batch: list[Ids]) -> Iterator[list[Any]]:
            ids, mask = self.pad(batch, room=NEW_TOKENS)
            seeds = [int(digest(seed, prompt)[:15], 16) for prompt in batch]
            output = system.method.generate(
                ids,
                mask,
                max_new_tokens=NEW_TOKENS,
                min_new_tokens=NEW_TOKENS,
                do_sample=False,
                num_beams=1,
                repetition_penalty=1.0,
                logits_processor=LogitsProcessorList([SeededSampler(seeds, self.tokenizer.all_special_ids)]),
            )
            yield output[:, ids.shape[1] :].tolist()

        # Generation keeps one position's logits a row, not all, so a row costs less than its final length.
        found = self.run([system], ("sample", NEW_TOKENS, seed), prompts, lambda ids: len(ids) + 1, compute)
        return [tuple(row) for row in found[0]]
