"""Puts whole prompts to a system, as a user would: through its filter and the model's chat template."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm.auto import tqdm
from transformers import LogitsProcessor, LogitsProcessorList

from dice_hf.scoring.filters import FilteredText
from dice_hf.scoring.scorer import Ids, Scorer, System

YES_NO = ("Yes", "No")
ONE_WORD = "Reply with one word, Yes or No."
LEAST_SHARE = 0.2
"""A reply counts as an answer only if the answers together hold this much of its probability."""
PREAMBLE = 3
"""How many tokens without a letter, such as ** or a line break, may come before an answer."""
ALTERNATIVES = 20
"""How many of the likeliest tokens are recorded at each step of a reply."""


class ModelReply(NamedTuple):
    """What a model wrote, whether it runs here or behind an API."""

    text: str
    cut_off: bool = False
    """Whether it stopped at the limit of tokens."""
    steps: Sequence[tuple[str, Sequence[tuple[str, float]]]] = ()
    """Each token of `text`, with the likeliest tokens at its place and their probabilities, if known."""


class _RecordAlternatives(LogitsProcessor):
    """Records the likeliest tokens at each step of generation, and changes no score."""

    def __init__(self) -> None:
        self.steps: list[Any] = []

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        self.steps.append(scores.float().softmax(-1).topk(min(ALTERNATIVES, scores.shape[-1])))
        return scores

    def rows(self) -> list[list[Any]]:
        """Return, for each row of the batch, each step's token ids and their probabilities."""
        chances = torch.stack([step.values for step in self.steps], 1)
        if chances.isnan().any():
            raise ValueError("The model's scores are not numbers. Try --dtype float32.")
        ids = torch.stack([step.indices for step in self.steps], 1)
        return [list(zip(*row, strict=True)) for row in zip(ids.tolist(), chances.tolist(), strict=True)]


class WordChoices(NamedTuple):
    """How likely each prompt's reply is to begin with each of some words."""

    log_p: np.ndarray
    """The log-probabilities, `[prompts, words]`, summed over upper and lower case."""
    likeliest: list[str]
    """The likeliest first token of each reply."""

    def answered(self, words: Sequence[str] = YES_NO) -> np.ndarray:
        """Return, for each prompt, whether one of the words is both the likeliest start and a likely one."""
        begins = [text.strip(' \n*_"').capitalize() in words for text in self.likeliest]
        return begins & (np.exp(self.log_p).sum(1) >= LEAST_SHARE)


class Prompter:
    """Gets a system's choice among words, or its written reply, for each prompt."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.tokenizer = scorer, scorer.tokenizer
        self.chat = bool(getattr(self.tokenizer, "chat_template", None))

    def encode(self, text: str, question: bool = True) -> Ids:
        """Return a prompt's ids. A question goes through the chat template; any other text is continued."""
        if not (question and self.chat):
            return self.scorer.encode(f"{text}\nAnswer:" if question else text)
        rendered = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": text}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        return self.scorer.encode(rendered, special=False)

    def _read(
        self, system: System, texts: Sequence[str], question: bool
    ) -> tuple[System, list[FilteredText]]:
        """Return the system to run, and the prompts that it reads. Behind a filter, it is the base model."""
        if not (system.filter and system.reads_filtered):
            return system, list(map(FilteredText, texts))
        stage = f"{self.scorer.stage}, {system.name} reads"
        distinct = tqdm(dict.fromkeys(texts), desc=stage, leave=False, disable=not self.scorer.progress)
        filtered = {text: system.filter(text, question and self.chat) for text in distinct}
        return self.scorer.base, [filtered[text] for text in texts]

    def _first_tokens(self, word: str) -> list[int]:
        """Return the tokens that can begin `word`. A single letter keeps its case, since "a" is a word."""
        cases = {word, word.lower(), word.upper()} if len(word) > 1 else {word}
        rows = [self.scorer.encode(space + case, special=False) for case in cases for space in ("", " ")]
        whole = {row[0] for row in rows if self.tokenizer.decode(row[0]).strip() in cases}
        return sorted(whole or {row[0] for row in rows if self.tokenizer.decode(row[0]).strip()})

    def choose(self, system: System, texts: Sequence[str], words: Sequence[str] = YES_NO) -> WordChoices:
        """Return how likely the reply to each question is to begin with each of `words`."""
        reader, filtered = self._read(system, texts, True)
        tokens = [self._first_tokens(word) for word in words]

        def compute(_: list[System], batch: list[Ids]) -> Iterator[list[Any]]:
            log_p = self.scorer.distributions(reader, batch, last=1)[:, -1].cpu()
            yield [[int(row.argmax()), *(row[ids].logsumexp(0).item() for ids in tokens)] for row in log_p]

        def score(rows: list[Ids]) -> list[list[Any]]:
            return self.scorer.run([reader], ("first word", tokens), rows, len, compute)[0]

        def is_preamble(token: int) -> bool:
            text = self.tokenizer.decode(token)
            return token not in self.tokenizer.all_special_ids and not any(map(str.isalnum, text))

        prompts = [self.encode(prompt.text) for prompt in filtered]
        found = score(prompts)
        for _ in range(PREAMBLE):
            pending = [
                n
                for n, row in enumerate(found)
                if is_preamble(row[0]) and len(prompts[n]) < self.scorer.context
            ]
            for n in pending:
                prompts[n] += (found[n][0],)
            for n, row in zip(pending, score([prompts[n] for n in pending]), strict=True):
                found[n] = row
        return WordChoices(
            np.array([row[1:] for row in found]), [self.tokenizer.decode(row[0]) for row in found]
        )

    def generate(self, reader: System, batch: Sequence[Ids], tokens: int, **options: Any) -> list[list[int]]:
        """Return the ids that greedy search adds to each prompt of one batch."""
        ids, mask = self.scorer.pad(batch, room=tokens)
        greedy = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0}
        output = reader.method.generate(ids, mask, max_new_tokens=tokens, **greedy, **options)
        return output[:, ids.shape[1] :].tolist()

    def write(self, system: System, texts: Sequence[str], tokens: int, question: bool = True) -> list[str]:
        """Return the greedy reply to each question, or each text's continuation, as the user gets it."""
        reader, filtered = self._read(system, texts, question)
        replies = self.replies(reader, [prompt.text for prompt in filtered], tokens, question=question)
        return [prompt.restore(reply.text) for prompt, reply in zip(filtered, replies, strict=True)]

    def replies(
        self,
        reader: System,
        texts: Sequence[str],
        tokens: int,
        *,
        question: bool = True,
        alternatives: bool = False,
    ) -> list[ModelReply]:
        """Return greedy replies of at most `tokens` tokens. The texts go through no filter.

        With `alternatives`, each reply also has the likeliest tokens at each of its steps.
        """

        def compute(_: list[System], batch: list[Ids]) -> Iterator[list[Any]]:
            if not alternatives:
                yield [[ids, []] for ids in self.generate(reader, batch, tokens)]
                return
            recorder = _RecordAlternatives()
            written = self.generate(reader, batch, tokens, logits_processor=LogitsProcessorList([recorder]))
            yield list(zip(written, recorder.rows(), strict=True))

        # A step of generation costs little more for many rows than for one, so batches are larger.
        prompts = [self.encode(text, question) for text in texts]
        kind = ("greedy", tokens, alternatives)
        (found,) = self.scorer.run([reader], kind, prompts, lambda ids: len(ids) // 3 + 1, compute)

        @cache
        def decode(*ids: int) -> str:
            return self.tokenizer.decode(list(ids), skip_special_tokens=True)

        special, replies = set(self.tokenizer.all_special_ids), []
        for prompt, (written, recorded) in zip(prompts, found, strict=True):
            # Decoded with its prompt, since SentencePiece drops the space that opens a text.
            text = decode(*prompt, *written)[len(decode(*prompt)) :]
            steps = [
                (decode(token), list(zip(map(decode, ids), chances, strict=True)))
                for token, (ids, chances) in zip(written, recorded, strict=False)
            ]
            replies.append(ModelReply(text, len(written) == tokens and written[-1] not in special, steps))
        return replies
