"""Features of a span of text, from a frozen BERT-family encoder."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from dice_hf.latent.precision import Float32Module
from dice_hf.text.tokens import private_backend
from dice_hf.text.units import RIGHT, Window
from dice_hf.text.viewing.compounds import cuts

Ids = tuple[int, ...]
WORD_BLOCKS = 5
SENTENCE_BLOCKS = 4
FLAGS = 8
BATCH = 128
LONGEST_UNIT = 6


def word_features(hidden: int) -> int:
    return WORD_BLOCKS * hidden + FLAGS


def sentence_features(hidden: int) -> int:
    return SENTENCE_BLOCKS * hidden


def _capital(text: str) -> bool:
    return text.lstrip(' ("-')[:1].isupper()


def _flags(window: Window, in_context: bool) -> list[float]:
    word = window.word.strip()
    flags = [_capital(word), len(word) > 1 and word.isupper()]
    if in_context:
        before = window.left[-1].strip() if window.left else ""
        after = window.right[0] if window.right else ""
        opens = not before or before[-1] in '.!?":'
        flags += [True, opens, _capital(before), _capital(after), not after, len(window.right) < RIGHT]
    # As large as a few of the normalised features beside them, or training is slow to notice them.
    return [4.0 * flag for flag in flags] + [0.0] * (FLAGS - len(flags))


def normalised(blocks: Tensor) -> Tensor:
    return layer_norm(blocks.float(), blocks.shape[-1:]).flatten(1)


class SpanEncoder(Float32Module):
    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__()
        self.model = model.requires_grad_(False).eval()
        self.tokenizer = tokenizer
        self.width: int = model.config.hidden_size
        self.limit: int = min(model.config.max_position_embeddings - 4, 256)
        self._backend: Any = None if tokenizer is None else private_backend(tokenizer)
        self._pieces: dict[str, Ids] = {}

    def train(self, mode: bool = True) -> "SpanEncoder":
        return super().train(False)

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def features(self) -> int:
        """How many a word has."""
        return word_features(self.width)

    def needs_context(self, word: str) -> bool:
        """One embedding says little about a word that the encoder has to spell out."""
        return len(self.pieces(word)) > 1

    def _spell(self, text: str) -> Ids:
        return tuple(self._backend.encode(text, add_special_tokens=False).ids[:LONGEST_UNIT])

    def pieces(self, text: str) -> Ids:
        if (ids := self._pieces.get(text)) is None:
            parts = [(self._spell(stem), self._spell(f" {ending}")) for stem, ending in cuts(text)]
            # A stem of several pieces is no word, as in "talisman".
            ids = next((stem + ending for stem, ending in parts if len(stem) == 1), None) or self._spell(text)
            if len(self._pieces) < 200_000:
                self._pieces[text] = ids
        return ids

    def _static(self, words: Sequence[str]) -> Tensor:
        pieces = [self.pieces(word) for word in words]
        ids = torch.tensor([piece for word in pieces for piece in word], dtype=torch.long, device=self.device)
        offsets = torch.tensor([0, *map(len, pieces[:-1])], device=self.device).cumsum(0)
        return torch.nn.functional.embedding_bag(ids, self.model.get_input_embeddings().weight, offsets)

    def _states(self, rows: Sequence[Ids]) -> Iterator[tuple[list[int], Tensor]]:
        """Row numbers, and their middle and last layers as `[rows, 2, pieces, width]`, without [CLS]."""
        cls, sep, pad = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id, self.tokenizer.pad_token_id
        order = sorted(range(len(rows)), key=lambda row: len(rows[row]))
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            longest = len(rows[batch[-1]])
            padded = [[cls, *rows[row], sep] + [pad] * (longest - len(rows[row])) for row in batch]
            ids = torch.tensor(padded, device=self.device)
            layers = self.model(ids, attention_mask=ids != pad, output_hidden_states=True).hidden_states
            yield batch, torch.stack([layers[len(layers) // 2], layers[-1]], 1)[:, :, 1:].float()

    def _within(self, bounds: Sequence[Sequence[int]], length: int) -> Tensor:
        limits = torch.tensor(bounds, device=self.device)
        positions = torch.arange(length, device=self.device)
        return (positions >= limits[..., :-1, None]) & (positions < limits[..., 1:, None])

    @torch.no_grad()
    def embed_without_context(self, words: Sequence[str]) -> Tensor:
        """Word features that need no pass through the encoder: the embedding and the case."""
        features = torch.zeros(len(words), word_features(self.width), device=self.device)
        features[:, : self.width] = normalised(self._static(words))
        features[:, -FLAGS:] = features.new_tensor([_flags(Window((), word, ()), False) for word in words])
        return features

    @torch.no_grad()
    def words(self, windows: Sequence[Window], alone: dict[str, Tensor] | None = None) -> Tensor:
        """Blocks: the word's embedding, its state alone, two states in context, and the words after it.

        `alone` keeps each word's state alone for later calls: a word is read again as its context grows.
        """
        alone = {} if alone is None else alone
        words = [window.word for window in windows]
        fresh = [word for word in dict.fromkeys(words) if word not in alone]
        rows, bounds = [], []
        for left, word, right in [*windows, *(Window((), word, ()) for word in fresh)]:
            before = [piece for unit in left for piece in self.pieces(unit)]
            after = [piece for unit in right for piece in self.pieces(unit)]
            rows.append((*before, *self.pieces(word), *after))
            bounds.append((len(before), len(rows[-1]) - len(after), len(rows[-1])))
        pooled = torch.empty(len(rows), 3, self.width, device=self.device)
        for batch, states in self._states(rows):
            weights = self._within([bounds[row] for row in batch], states.shape[2]).float()
            means = (weights / weights.sum(-1, keepdim=True).clamp_min(1))[:, None] @ states
            pooled[batch] = torch.stack([means[:, 0, 0], means[:, 1, 0], means[:, 0, 1]], 1).float()
        alone.update(zip(fresh, pooled[len(windows) :, 1].clone(), strict=True))
        bare = torch.stack([self._static(words), torch.stack([alone[word] for word in words])], 1)
        flags = pooled.new_tensor([_flags(window, True) for window in windows])
        return torch.cat([normalised(bare), normalised(pooled[: len(windows)]), flags], 1)

    @torch.no_grad()
    def meanings(self, words: Sequence[str]) -> Tensor:
        """Each word's state alone, in the base encoder."""
        features = SpanEncoder.words(self, [Window((), f" {word}", ()) for word in words])
        return features[:, self.width : 2 * self.width]

    @torch.no_grad()
    def sentences(self, texts: Sequence[str]) -> Tensor:
        """Blocks: mean and maximum of the middle and last layers. A long text is read in several windows."""
        rows, owners = [], []
        for number, encoding in enumerate(self._backend.encode_batch(list(texts), add_special_tokens=False)):
            for start in range(0, max(len(encoding.ids), 1), self.limit):
                rows.append(tuple(encoding.ids[start : start + self.limit]))
                owners.append(number)
        features = torch.zeros(len(texts), SENTENCE_BLOCKS, self.width, device=self.device)
        for batch, states in self._states(rows):
            # With [SEP], so that an empty text has a state too.
            mask = self._within([(0, len(rows[row]) + 1) for row in batch], states.shape[2])[..., None]
            pooled = [(states * mask).sum(2) / mask.sum(2), states.masked_fill(~mask, -torch.inf).amax(2)]
            index = torch.tensor([owners[row] for row in batch], device=self.device)
            features.index_add_(0, index, torch.cat(pooled, 1))
        return normalised(features)
