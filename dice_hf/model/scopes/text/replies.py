"""From the decoder's tokens to those of the restored reply, whole or for a streamer."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from dice_hf.model.scopes.text.prompts import Prompt
from dice_hf.text.restoring.restorer import Restorer
from dice_hf.text.tokens import Codec


class Reply:
    """Restores one row's tokens as they come. Those that restoring leaves alone come out unchanged."""

    def __init__(self, prompt: Prompt, codec: Codec, restore: bool = True) -> None:
        self._codec = codec
        self._restorer = prompt.hidden.restorer(prompt.open_text) if restore and prompt.hidden.spans else None
        self._held: list[int] = []
        self._ends: list[tuple[int, int]] = []
        """Where held tokens end between characters: how many tokens, and how many characters."""
        self._restored = ""

    def feed(self, tokens: Iterable[int]) -> list[int]:
        if self._restorer is None:
            return list(tokens)
        ready: list[int] = []
        for token in tokens:
            if token in self._codec.special:
                ready += [*self.finish(), token]
                continue
            self._held.append(token)
            # A token can end inside a character.
            if not (text := self._codec.decode(self._held)).endswith("\ufffd"):
                self._read(self._restorer, text)
                ready += self._release(text[: len(text) - len(self._restorer.held)])
        return ready

    def finish(self) -> list[int]:
        if self._restorer is None:
            return []
        self._read(self._restorer, text := self._codec.decode(self._held))
        self._restored += self._restorer.finish()
        return self._release(text)

    def _read(self, restorer: Restorer, text: str) -> None:
        self._restored += restorer.feed(text[self._ends[-1][1] if self._ends else 0 :])
        self._ends.append((len(self._held), len(text)))

    def _release(self, done: str) -> list[int]:
        """The tokens for as many held ones as lie within `done`, the text that has been restored."""
        count, size = max((end for end in self._ends if end[1] <= len(done)), default=(0, 0))
        if not count or not self._restored.endswith(rest := done[size:]):
            return []
        restored = self._restored[: len(self._restored) - len(rest)]
        tokens = self._held[:count] if restored == done[:size] else self._codec.spell(restored)
        self._held, self._restored = self._held[count:], rest
        self._ends = [(n - count, end - size) for n, end in self._ends if n > count]
        return tokens


class RestoringStreamer:
    """Gives `streamer` the user's own prompt, then the restored tokens. Rows of a batch keep in step."""

    def __init__(self, streamer: Any, prompt: Tensor, replies: Sequence[Reply], pad: int) -> None:
        self._streamer, self._replies, self._pad = streamer, replies, pad
        self._prompt: Tensor | None = prompt
        self._queues: list[deque[int]] = [deque() for _ in replies]

    def put(self, value: Tensor) -> None:
        if self._prompt is not None:
            self._streamer.put(self._prompt.cpu())
            self._prompt = None
            return
        rows = value.reshape(len(self._replies), -1).tolist()
        for queue, reply, tokens in zip(self._queues, self._replies, rows, strict=True):
            queue += reply.feed(tokens)
        while all(self._queues):
            self._send()

    def end(self) -> None:
        for queue, reply in zip(self._queues, self._replies, strict=True):
            queue += reply.finish()
        while any(self._queues):
            self._send()
        self._streamer.end()

    def _send(self) -> None:
        self._streamer.put(torch.tensor([queue.popleft() if queue else self._pad for queue in self._queues]))
