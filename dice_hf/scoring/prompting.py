"""Puts whole prompts to a system, as a user would: through its filter and the model's chat template."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from dice_hf.scoring.filters import Filter, View
from dice_hf.scoring.scorer import Ids, Scorer, System

YES_NO = ("Yes", "No")
ONE_WORD = "Reply with one word, Yes or No."
LEAST_SHARE = 0.2
PREAMBLE = 3
"""Tokens without a letter, such as ** or a line break, that may come before an answer."""


class Answers(NamedTuple):
    log_p: np.ndarray
    """`[prompts, words]`, of the reply beginning with each word in any case."""
    likeliest: list[str]
    """How each reply would begin."""

    def answered(self, words: Sequence[str] = YES_NO) -> np.ndarray:
        """Where one of the words is the likeliest start, and by more than a guessing model's chance."""
        begins = [text.strip(' \n*_"').capitalize() in words for text in self.likeliest]
        return begins & (np.exp(self.log_p).sum(1) >= LEAST_SHARE)


def views(see: Filter, texts: Sequence[str], chat: bool, stage: str, progress: bool) -> list[View]:
    """Each text as the filter passes it on."""
    distinct = tqdm(dict.fromkeys(texts), desc=stage, leave=False, disable=not progress)
    seen = {text: see(text, chat) for text in distinct}
    return [seen[text] for text in texts]


class Prompter:
    """Gets a system's choice among words, or its written reply, for each prompt."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.tokenizer = scorer, scorer.tokenizer
        self.chat = bool(getattr(self.tokenizer, "chat_template", None))

    def encode(self, text: str, question: bool = True) -> Ids:
        """The prompt's ids. A question goes through the chat template; any other text is continued."""
        if not (question and self.chat):
            return self.scorer.encode(f"{text}\nAnswer:" if question else text)
        rendered = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": text}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,
        )
        return self.scorer.encode(rendered, special=False)

    def _read(self, system: System, texts: Sequence[str], question: bool) -> tuple[System, list[View]]:
        """The system to run, and its prompts. Behind a filter it is the base model."""
        if not (system.filter and system.reads_filtered):
            return system, list(map(View, texts))
        stage = f"{self.scorer.stage}, {system.name} reads"
        return self.scorer.base, views(
            system.filter, texts, question and self.chat, stage, self.scorer.progress
        )

    def _first_tokens(self, word: str) -> list[int]:
        """The tokens that can begin `word`. A single letter keeps its case, or "A" would be the article."""
        cases = {word, word.lower(), word.upper()} if len(word) > 1 else {word}
        rows = [self.scorer.encode(space + case, special=False) for case in cases for space in ("", " ")]
        whole = {row[0] for row in rows if self.tokenizer.decode(row[0]).strip() in cases}
        return sorted(whole or {row[0] for row in rows if self.tokenizer.decode(row[0]).strip()})

    def choose(self, system: System, texts: Sequence[str], words: Sequence[str] = YES_NO) -> Answers:
        reader, seen = self._read(system, texts, True)
        return self.choose_as_read(reader, [view.text for view in seen], words)

    def choose_as_read(self, reader: System, texts: Sequence[str], words: Sequence[str] = YES_NO) -> Answers:
        tokens = [self._first_tokens(word) for word in words]

        def compute(_: list[System], batch: list[Ids]) -> Iterator[list[Any]]:
            log_p = self.scorer.distributions(reader, batch, last=1)[:, -1].cpu()
            yield [[int(row.argmax()), *(row[ids].logsumexp(0).item() for ids in tokens)] for row in log_p]

        def score(rows: list[Ids]) -> list[list[Any]]:
            return self.scorer.run([reader], ("first word", tokens), rows, len, compute)[0]

        def is_preamble(token: int) -> bool:
            text = self.tokenizer.decode(token)
            return token not in self.tokenizer.all_special_ids and not any(map(str.isalnum, text))

        prompts = list(map(self.encode, texts))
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
        return Answers(np.array([row[1:] for row in found]), [self.tokenizer.decode(row[0]) for row in found])

    def generate(self, reader: System, batch: Sequence[Ids], tokens: int, **options: Any) -> list[list[int]]:
        ids, mask = self.scorer.pad(batch, room=tokens)
        greedy = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0}
        output = reader.method.generate(ids, mask, max_new_tokens=tokens, **greedy, **options)
        return output[:, ids.shape[1] :].tolist()

    def write(self, system: System, texts: Sequence[str], tokens: int, question: bool = True) -> list[str]:
        """The greedy reply to each question, or each text's continuation."""
        reader, seen = self._read(system, texts, question)
        prompts = [self.encode(view.text, question) for view in seen]

        def compute(_: list[System], batch: list[Ids]) -> Iterator[list[Any]]:
            yield self.generate(reader, batch, tokens)

        def decode(ids: Sequence[int]) -> str:
            return self.tokenizer.decode(list(ids), skip_special_tokens=True)

        # A step of generation costs little more for many rows than for one.
        (written,) = self.scorer.run(
            [reader], ("greedy", tokens), prompts, lambda ids: len(ids) // 3 + 1, compute
        )
        # Decoded with its prompt, since SentencePiece drops the space that opens a text.
        return [
            view.restore(decode([*ids, *reply])[len(decode(ids)) :])
            for view, ids, reply in zip(seen, prompts, written, strict=True)
        ]
