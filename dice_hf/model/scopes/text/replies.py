"""Turns the decoder's tokens into those of the restored reply, all at once or for a streamer."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from dice_hf.model.scopes.text.prompts import HiddenPrompt
from dice_hf.text.restoring.restorer import Restorer
from dice_hf.text.tokens import Codec


class TokenRestorer:
    """Restores one row's tokens as they arrive. Tokens that need no restoring come out unchanged."""

    def __init__(self, prompt: HiddenPrompt, codec: Codec, restore: bool = True) -> None:
        self._codec = codec
        self._restorer = prompt.hidden.restorer(prompt.open_text) if restore and prompt.hidden.spans else None
        self._held: list[int] = []
        """The tokens that have arrived and are not yet released."""
        self._boundaries: list[tuple[int, int]] = []
        """The points at which held tokens end with a whole character, counted in tokens and in characters."""
        self._restored = ""
        """The restored text that is not yet released."""

    def feed(self, tokens: Iterable[int]) -> list[int]:
        """Take the next tokens, and return the restored tokens that later ones can no longer change."""
        if self._restorer is None:
            return list(tokens)
        ready: list[int] = []
        for token in tokens:
            if token in self._codec.special:
                ready += [*self.finish(), token]
                continue
            self._held.append(token)
            # A token can end inside a character.
            if not (text := self._codec.decode(self._held)).endswith("\N{REPLACEMENT CHARACTER}"):
                self._restore_new_text(self._restorer, text)
                ready += self._release(text[: len(text) - len(self._restorer.held)])
        return ready

    def finish(self) -> list[int]:
        """Return the tokens that are still held, restored."""
        if self._restorer is None:
            return []
        text = self._codec.decode(self._held)
        self._restore_new_text(self._restorer, text)
        self._restored += self._restorer.finish()
        return self._release(text)

    def _restore_new_text(self, restorer: Restorer, held_text: str) -> None:
        already_fed = self._boundaries[-1][1] if self._boundaries else 0
        self._restored += restorer.feed(held_text[already_fed:])
        self._boundaries.append((len(self._held), len(held_text)))

    def _release(self, done: str) -> list[int]:
        """Release the held tokens that lie wholly within `done`, the held text that has been restored."""
        count, size = max((end for end in self._boundaries if end[1] <= len(done)), default=(0, 0))
        rest = done[size:]
        if not count or not self._restored.endswith(rest):
            return []
        restored = self._restored[: len(self._restored) - len(rest)]
        tokens = self._held[:count] if restored == done[:size] else self._codec.spell(restored)
        self._held, self._restored = self._held[count:], rest
        self._boundaries = [(n - count, end - size) for n, end in self._boundaries if n > count]
        return tokens


class RestoringStreamer:
    """Gives the user's streamer the user's own prompt, and then restored tokens, one for each row a time."""

    def __init__(self, streamer: Any, prompt: Tensor, restorers: Sequence[TokenRestorer], pad: int) -> None:
        self._streamer, self._restorers, self._pad = streamer, restorers, pad
        self._prompt: Tensor | None = prompt
        self._queues: list[deque[int]] = [deque() for _ in restorers]

    def put(self, value: Tensor) -> None:
        if self._prompt is not None:  # The first value is the hidden prompt.
            self._streamer.put(self._prompt.cpu())
            self._prompt = None
            return
        rows = value.reshape(len(self._restorers), -1).tolist()
        for queue, restorer, tokens in zip(self._queues, self._restorers, rows, strict=True):
            queue += restorer.feed(tokens)
        while all(self._queues):
            self._send()

    def end(self) -> None:
        for queue, restorer in zip(self._queues, self._restorers, strict=True):
            queue += restorer.finish()
        while any(self._queues):
            self._send()
        self._streamer.end()

    def _send(self) -> None:
        self._streamer.put(torch.tensor([queue.popleft() if queue else self._pad for queue in self._queues]))
