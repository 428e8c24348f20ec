"""`SpanEncoder`: features of words and of sentences, from a frozen encoder of BERT's family."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, layer_norm

from dice_hf.latent.precision import Float32Module
from dice_hf.text.tokens import private_backend
from dice_hf.text.units import RIGHT, Window
from dice_hf.text.viewing.compounds import cuts

Ids = tuple[int, ...]
WORD_BLOCKS, SENTENCE_BLOCKS = 5, 4
"""A word's features, and a sentence's, have this many vectors of the encoder's width."""
FLAGS = 8
"""The number of features, after a word's vectors, that describe its case and its place in the sentence."""
BATCH = 128
"""Rows in one forward pass."""
LONGEST_UNIT = 6
"""Word pieces that are read of one word. The rest of a longer word is dropped."""
_CACHED_WORDS = 200_000


def sentence_features(width: int) -> int:
    """Return the number of features that a sentence has, for an encoder of this width."""
    return SENTENCE_BLOCKS * width


def normalised(blocks: Tensor) -> Tensor:
    """Normalise each vector of `[rows, blocks, width]` or `[rows, width]`, and join those of a row."""
    return layer_norm(blocks.float(), blocks.shape[-1:]).flatten(1)


def _is_capitalised(text: str) -> bool:
    return text.lstrip(' ("-')[:1].isupper()


def _flags(window: Window, in_context: bool) -> list[float]:
    word = window.word.strip()
    flags = [_is_capitalised(word), len(word) > 1 and word.isupper()]
    if in_context:
        before = window.left[-1].strip() if window.left else ""
        after = window.right[0] if window.right else ""
        opens_sentence = not before or before[-1] in '.!?":'
        flags += [True, opens_sentence, _is_capitalised(before), _is_capitalised(after)]
        flags += [not after, len(window.right) < RIGHT]
    # A flag weighs as much as a few of the normalised features, or training would be slow to notice it.
    return [4.0 * flag for flag in flags] + [0.0] * (FLAGS - len(flags))


class SpanEncoder(Float32Module):
    """A frozen encoder with its tokenizer.

    Sentence scope uses `sentences`. Stored detectors that have no adapter use `words` and
    `embed_without_context`, which the subclass `Reader` replaces for all others.
    """

    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__()
        self.model = model.requires_grad_(False).eval()
        self.tokenizer = tokenizer
        self.width: int = model.config.hidden_size
        self.limit: int = min(model.config.max_position_embeddings - 4, 256)
        """The number of a sentence's word pieces that are read together."""
        self._backend: Any = None if tokenizer is None else private_backend(tokenizer)
        self._pieces: dict[str, Ids] = {}

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, so that dropout never changes the features."""
        return super().train(False)

    @property
    def device(self) -> torch.device:
        return self.model.device

    @property
    def features(self) -> int:
        """The number of features that a word has."""
        return WORD_BLOCKS * self.width + FLAGS

    def needs_context(self, word: str) -> bool:
        """Return whether the word's embedding is too little to judge it by, as when it has several pieces."""
        return len(self.pieces(word)) > 1

    def _tokenize(self, text: str) -> Ids:
        return tuple(self._backend.encode(text, add_special_tokens=False).ids[:LONGEST_UNIT])

    def _tokenize_compound(self, text: str) -> Ids | None:
        for stem, ending in cuts(text):
            # A stem of several pieces is not a word, as in "talisman".
            if len(stem_ids := self._tokenize(stem)) == 1:
                return stem_ids + self._tokenize(f" {ending}")
        return None

    def pieces(self, text: str) -> Ids:
        """Return a unit's word pieces. A compound such as "chairwoman" gets those of its two words."""
        ids = self._pieces.get(text)
        if ids is None:
            ids = self._tokenize_compound(text) or self._tokenize(text)
            if len(self._pieces) < _CACHED_WORDS:
                self._pieces[text] = ids
        return ids

    def _mean_embeddings(self, words: Sequence[str]) -> Tensor:
        pieces = [self.pieces(word) for word in words]
        ids = torch.tensor([piece for word in pieces for piece in word], dtype=torch.long, device=self.device)
        offsets = torch.tensor([0, *map(len, pieces[:-1])], device=self.device).cumsum(0)
        return embedding_bag(ids, self.model.get_input_embeddings().weight, offsets)

    def _states(self, rows: Sequence[Ids]) -> Iterator[tuple[list[int], Tensor]]:
        """Yield batches of row indices, each with its middle and last layers' states.

        The states have the shape `[rows, 2, pieces, width]`, and leave out the [CLS] token.
        """
        cls, sep, pad = self.tokenizer.cls_token_id, self.tokenizer.sep_token_id, self.tokenizer.pad_token_id
        order = sorted(range(len(rows)), key=lambda row: len(rows[row]))
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            longest = len(rows[batch[-1]])
            padded = [[cls, *rows[row], sep] + [pad] * (longest - len(rows[row])) for row in batch]
            ids = torch.tensor(padded, device=self.device)
            layers = self.model(ids, attention_mask=ids != pad, output_hidden_states=True).hidden_states
            yield batch, torch.stack([layers[len(layers) // 2], layers[-1]], 1)[:, :, 1:].float()

    def _span_masks(self, bounds: Sequence[Sequence[int]], length: int) -> Tensor:
        """Return `[rows, spans, length]`: whether each position lies between two neighbouring bounds."""
        limits = torch.tensor(bounds, device=self.device)
        positions = torch.arange(length, device=self.device)
        return (positions >= limits[..., :-1, None]) & (positions < limits[..., 1:, None])

    def _pooled_states(self, windows: Sequence[Window]) -> Tensor:
        """Return three means for each window, as `[windows, 3, width]`.

        They are those of the word in the middle layer, of the word in the last layer, and of the units after
        it in the middle layer.
        """
        rows, bounds = [], []
        for left, word, right in windows:
            before = [piece for unit in left for piece in self.pieces(unit)]
            after = [piece for unit in right for piece in self.pieces(unit)]
            rows.append((*before, *self.pieces(word), *after))
            bounds.append((len(before), len(rows[-1]) - len(after), len(rows[-1])))
        pooled = torch.empty(len(rows), 3, self.width, device=self.device)
        for batch, states in self._states(rows):
            weights = self._span_masks([bounds[row] for row in batch], states.shape[2]).float()
            means = (weights / weights.sum(-1, keepdim=True).clamp_min(1))[:, None] @ states
            pooled[batch] = torch.stack([means[:, 0, 0], means[:, 1, 0], means[:, 0, 1]], 1).float()
        return pooled

    @torch.no_grad()
    def embed_without_context(self, words: Sequence[str]) -> Tensor:
        """Return the features that need no forward pass: each word's embedding and case. The rest is zero."""
        features = torch.zeros(len(words), self.features, device=self.device)
        features[:, : self.width] = normalised(self._mean_embeddings(words))
        features[:, -FLAGS:] = features.new_tensor([_flags(Window((), word, ()), False) for word in words])
        return features

    @torch.no_grad()
    def words(self, windows: Sequence[Window]) -> Tensor:
        """Return each word's embedding, its state when read alone, its `_pooled_states` and its flags."""
        words = [window.word for window in windows]
        distinct = {word: index for index, word in enumerate(dict.fromkeys(words), len(windows))}
        pooled = self._pooled_states([*windows, *(Window((), word, ()) for word in distinct)])
        alone = pooled[[distinct[word] for word in words], 1]
        without_context = torch.stack([self._mean_embeddings(words), alone], 1)
        flags = pooled.new_tensor([_flags(window, True) for window in windows])
        return torch.cat([normalised(without_context), normalised(pooled[: len(windows)]), flags], 1)

    @torch.no_grad()
    def meanings(self, words: Sequence[str]) -> Tensor:
        """Return each word's state in the base encoder's last layer, when it is read alone."""
        return normalised(self._pooled_states([Window((), f" {word}", ()) for word in words])[:, 1])

    @torch.no_grad()
    def sentences(self, texts: Sequence[str]) -> Tensor:
        """Return the mean and the maximum of each text's states, in the middle and the last layer.

        A text of more than `limit` pieces is read in several parts, whose features are added up.
        """
        rows, text_indices = [], []
        for index, encoding in enumerate(self._backend.encode_batch(list(texts), add_special_tokens=False)):
            for start in range(0, max(len(encoding.ids), 1), self.limit):
                rows.append(tuple(encoding.ids[start : start + self.limit]))
                text_indices.append(index)
        features = torch.zeros(len(texts), SENTENCE_BLOCKS, self.width, device=self.device)
        for batch, states in self._states(rows):
            # The mask includes [SEP], so that an empty text has a state too.
            mask = self._span_masks([(0, len(rows[row]) + 1) for row in batch], states.shape[2])[..., None]
            means = (states * mask).sum(2) / mask.sum(2)
            maxima = states.masked_fill(~mask, -torch.inf).amax(2)
            indices = torch.tensor([text_indices[row] for row in batch], device=self.device)
            features.index_add_(0, indices, torch.cat([means, maxima], 1))
        return normalised(features)
