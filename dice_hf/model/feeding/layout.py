"""Lays a batch's new nodes out as decoder inputs: embeddings, positions and an attention mask."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dice_hf.latent.codebook import Codebook
from dice_hf.model.feeding.cache import CacheRow
from dice_hf.model.reading.inputs import Input
from dice_hf.model.reading.reader import Node, View

APART = 0.5
"""How far a later term of a role is shifted from its entry, as a share of the way between two letters."""


class Layout(NamedTuple):
    inputs: list[list[Input | None]]
    positions: np.ndarray
    mask: np.ndarray
    """`[batch, keys]` when one row of logits is wanted, else `[batch, queries, keys]`."""

    @property
    def extent(self) -> int:
        """How far the pass reaches, in cache columns or in positions."""
        return max(self.mask.shape[-1], int(self.positions.max()) + 1)


def lay_out(
    rows: Sequence[CacheRow], read: Sequence[tuple[list[Node], list[View]]], wanted: np.ndarray
) -> Layout:
    """Give each node a column, and update the rows to match.

    `wanted` is the attention mask of the tokens whose logits are wanted. Their nodes take the last columns,
    so that the decoder's `logits_to_keep` picks them out; the others go before them.
    """
    past, keep = len(rows[0].visible), wanted.shape[1]
    width = keep + max(len(nodes) - len(views) for nodes, views in read)
    inputs: list[list[Input | None]] = [[None] * width for _ in rows]
    positions = np.zeros((len(rows), width), dtype=np.int64)
    tree = np.zeros((len(rows), width, past + width), dtype=bool) if keep > 1 else None

    for number, (row, (nodes, views)) in enumerate(zip(rows, read, strict=True)):
        first = len(row.columns)
        last_columns = width - keep + np.flatnonzero(wanted[number])
        placed = dict(zip((view.node for view in views), last_columns.tolist(), strict=True))
        free = iter(range(width - keep - len(nodes) + len(views), width - keep))
        columns = [placed[n] if n in placed else next(free) for n in range(first, first + len(nodes))]
        row.columns += [past + column for column in columns]
        before = np.concatenate([row.visible, np.zeros(width, dtype=bool)])
        for node, column in zip(nodes, columns, strict=True):
            inputs[number][column], positions[number, column] = node.input, node.position
            if node.parent < first:
                # It branches off the old branch, whose later nodes it and all that follow must not see.
                before[row.columns[node.parent + 1 : first]] = False
            if tree is not None:
                parent = before if node.parent < first else tree[number, columns[node.parent - first]]
                tree[number, column] = parent
                tree[number, column, past + column] = True
        if tree is None:
            before[row.columns[first:]] = True
        row.visible = tree[number, columns[-1]].copy() if tree is not None and nodes else before
        row.positions = np.concatenate([row.positions, positions[number]])

    if tree is None:
        return Layout(inputs, positions, np.stack([row.visible for row in rows]))
    # Padding attends to itself: a query with no key gives NaN.
    tree[:, np.arange(width), past + np.arange(width)] = True
    return Layout(inputs, positions, tree)


def by_query(laid: Layout) -> np.ndarray:
    """The mask as `[batch, queries, keys]`."""
    if laid.mask.ndim == 3:
        return laid.mask
    keys = np.arange(laid.mask.shape[1])
    own = keys[-laid.positions.shape[1] :, None]
    return laid.mask[:, None] & (keys < own) | (keys == own)


def embed(
    inputs: list[list[Input | None]], embedding: nn.Module, strength: float, device: torch.device
) -> Tensor:
    flat = [item for row in inputs for item in row]
    ids = [item.tokens[0] if item and item.tokens else 0 for item in flat]
    # A copy, since under gradient checkpointing the output is a leaf, which cannot be written into.
    embeddings = embedding(torch.tensor(ids, device=device)).clone()
    device = embeddings.device

    def mean(tokens: tuple[int, ...]) -> Tensor:
        return embedding(torch.tensor(tokens, device=device)).mean(0)

    moved: dict[Codebook, dict[int, Input]] = {}
    for index, item in enumerate(flat):
        if item and item.toward >= 0:
            embeddings[index] = torch.lerp(mean(item.tokens), mean((item.toward,)), strength)
        elif item and len(item.tokens) > 1:
            embeddings[index] = mean(item.tokens)
        if item and item.codebook:
            moved.setdefault(item.codebook, {})[index] = item
    for codebook, items in moved.items():
        table = [(index, item.entry, item.unspaced) for index, item in items.items()]
        where, entries, unspaced = torch.tensor(table, device=codebook.vectors.device).T
        vectors, where = codebook(entries, unspaced).to(device), where.to(device)
        for row, item in enumerate(items.values()):
            if item.apart:
                vectors[row] += APART * (mean(item.apart[1]) - mean(item.apart[0]))
        blend = vectors if strength == 1 else torch.lerp(embeddings[where].float(), vectors, strength)
        embeddings = embeddings.index_copy(0, where, blend.to(embeddings.dtype))
    return embeddings.view(len(inputs), -1, embeddings.shape[-1])


def attention_mask(mask: np.ndarray, like: Tensor) -> Tensor | None:
    """The mask in the form that transformers' decoders take."""
    if mask.ndim == 2:
        return None if mask.all() else torch.from_numpy(mask).to(like.device)
    hidden = ~torch.from_numpy(mask).to(like.device)[:, None]
    return like.new_zeros(hidden.shape).masked_fill_(hidden, torch.finfo(like.dtype).min)
