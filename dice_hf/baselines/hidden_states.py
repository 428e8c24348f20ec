"""Computes the final hidden states of many token sequences, and each shared beginning only once."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

Tokens = tuple[int, ...]


def _states(model: Any, ids: Tensor, mask: Tensor, positions: Tensor, cache: Any = None) -> Tensor:
    # A prefix or a longer wording can push a text that fits past the last learned position.
    positions = positions.clamp_max(model.config.max_position_embeddings - 1)
    return model.base_model(
        input_ids=ids.to(model.device),
        attention_mask=mask.to(model.device),
        position_ids=positions.to(model.device),
        cache=cache,
        use_cache=cache is not None,
    ).last_hidden_state


def _trie(sequences: list[Tokens]) -> tuple[list[tuple[int, int]], list[int]]:
    """Return the nodes as (parent, token) with parents first, and the node at which each sequence ends."""
    nodes: dict[tuple[int, int], int] = {}
    ends = []
    for sequence in sequences:
        node = -1
        for token in sequence:
            node = nodes.setdefault((node, token), len(nodes))
        ends.append(node)
    return list(nodes), ends


def trie_states(model: Any, families: list[list[Tokens]]) -> Tensor:
    """Return the last state of every sequence, in order, from one pass of the model.

    Each family of sequences is one batch row, laid out as a trie in which a token attends to its ancestors.
    """
    tries = [_trie(family) for family in families]
    width = max(len(nodes) for nodes, _ in tries)
    ids = np.zeros((len(tries), width), dtype=np.int64)
    attends = np.tile(np.eye(width, dtype=bool), (len(tries), 1, 1))
    for row, (nodes, _) in enumerate(tries):
        for node, (parent, token) in enumerate(nodes):
            ids[row, node] = token
            if parent >= 0:
                attends[row, node] |= attends[row, parent]
    mask = torch.zeros(attends.shape, dtype=model.dtype)
    mask.masked_fill_(torch.from_numpy(~attends), torch.finfo(model.dtype).min)
    states = _states(model, torch.from_numpy(ids), mask[:, None], torch.from_numpy(attends.sum(-1) - 1))
    return torch.cat([states[row, ends] for row, (_, ends) in enumerate(tries)])


class IncrementalStates:
    """Reads one sequence a row, step after step, computing only what differs from the step before.

    Where a row's past has changed (a word was replaced, or beams were reordered), the stale cache
    columns are masked rather than removed, so that the other rows keep theirs.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self._reset(0)

    def _reset(self, rows: int) -> None:
        self.cache = DynamicCache()
        self.cached_sequences: list[Tokens] = [()] * rows
        self.mask = torch.zeros(rows, 0, dtype=torch.bool)

    def __call__(self, sequences: list[Tokens]) -> Tensor:
        mostly_stale = self.mask.shape[1] > 3 * max(map(len, sequences))
        if len(sequences) != len(self.cached_sequences) or mostly_stale:
            self._reset(len(sequences))
        kept = [
            _shared_length(old, new[:-1]) for old, new in zip(self.cached_sequences, sequences, strict=True)
        ]
        fresh = [sequence[count:] for sequence, count in zip(sequences, kept, strict=True)]
        width = max(map(len, fresh))
        ids = torch.tensor([(-1,) * (width - len(tokens)) + tokens for tokens in fresh])
        valid = self.mask & (self.mask.cumsum(-1) <= torch.tensor(kept)[:, None])
        self.mask, self.cached_sequences = torch.cat([valid, ids >= 0], -1), sequences
        positions = (self.mask.cumsum(-1) - 1).clamp_min(0)[:, -width:]
        return _states(self.model, ids.clamp_min(0), self.mask.long(), positions, self.cache)[:, -1]


def _shared_length(first: Tokens, second: Tokens) -> int:
    if first == second:
        return len(first)
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
