"""Lays a batch's new nodes out for one pass of the decoder: embeddings, positions and an attention mask."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dice_hf.latent.codebook import Codebook
from dice_hf.model.feeding.cache import CacheRow
from dice_hf.model.reading.inputs import DecoderInput
from dice_hf.model.reading.reader import InputNode, TokenView

APART = 0.5
"""How far a role's later term is shifted from its vector, as a share of the way between two letters."""


class PassLayout(NamedTuple):
    """The grid of one pass. Each row has the same number of columns, and None stands for padding."""

    inputs: list[list[DecoderInput | None]]
    positions: np.ndarray
    mask: np.ndarray
    """Which keys are attended to: `[batch, keys]` if one token's logits are wanted, since all new nodes then
    lie on one branch, and otherwise `[batch, queries, keys]`."""

    @property
    def extent(self) -> int:
        """How far the pass reaches, in cache columns or in positions, whichever is more."""
        return max(self.mask.shape[-1], int(self.positions.max()) + 1)

    def mask_by_query(self) -> np.ndarray:
        """Return the mask as `[batch, queries, keys]`."""
        if self.mask.ndim == 3:
            return self.mask
        keys = np.arange(self.mask.shape[1])
        queries = keys[-self.positions.shape[1] :, None]
        return self.mask[:, None] & (keys < queries) | (keys == queries)


def lay_out(
    rows: Sequence[CacheRow], read: Sequence[tuple[list[InputNode], list[TokenView]]], wanted: np.ndarray
) -> PassLayout:
    """Give each new node a column, and update the cache's rows to match.

    `wanted` is the attention mask of the tokens whose logits are wanted. Their nodes take the last columns,
    so that the decoder's `logits_to_keep` picks them out. The other nodes go before them.
    """
    past, keep = len(rows[0].visible), wanted.shape[1]
    width = keep + max(len(nodes) - len(views) for nodes, views in read)
    inputs: list[list[DecoderInput | None]] = [[None] * width for _ in rows]
    positions = np.zeros((len(rows), width), dtype=np.int64)
    tree = np.zeros((len(rows), width, past + width), dtype=bool) if keep > 1 else None

    for number, (row, (nodes, views)) in enumerate(zip(rows, read, strict=True)):
        first = len(row.columns)  # The number of the row's first new node.
        last_columns = width - keep + np.flatnonzero(wanted[number])
        placed = dict(zip((view.node for view in views), last_columns.tolist(), strict=True))
        free = iter(range(width - keep - len(nodes) + len(views), width - keep))
        columns = [placed[n] if n in placed else next(free) for n in range(first, first + len(nodes))]
        row.columns += [past + column for column in columns]
        visible = np.concatenate([row.visible, np.zeros(width, dtype=bool)])
        for node, column in zip(nodes, columns, strict=True):
            inputs[number][column], positions[number, column] = node.input, node.position
            if node.parent < first:
                # It branches off the cached nodes. Those after its parent are out of date from now on.
                visible[row.columns[node.parent + 1 : first]] = False
            if tree is not None:
                # A node sees what its parent sees, and itself.
                parent = visible if node.parent < first else tree[number, columns[node.parent - first]]
                tree[number, column] = parent
                tree[number, column, past + column] = True
        if tree is None:
            visible[row.columns[first:]] = True
        row.visible = tree[number, columns[-1]].copy() if tree is not None and nodes else visible
        row.positions = np.concatenate([row.positions, positions[number]])

    if tree is None:
        return PassLayout(inputs, positions, np.stack([row.visible for row in rows]))
    # Padding attends to itself, since a query with no key gives NaN.
    tree[:, np.arange(width), past + np.arange(width)] = True
    return PassLayout(inputs, positions, tree)


def embed(
    inputs: list[list[DecoderInput | None]], embedding: nn.Module, strength: float, device: torch.device
) -> Tensor:
    """Return the embeddings of a grid of inputs, as `[batch, columns, width]`."""
    flat = [item for row in inputs for item in row]
    ids = [item.tokens[0] if item and item.tokens else 0 for item in flat]
    # Under gradient checkpointing the layer's output is a leaf, which must not be written into.
    embeddings = embedding(torch.tensor(ids, device=device)).clone()
    device = embeddings.device

    def mean(tokens: tuple[int, ...]) -> Tensor:
        return embedding(torch.tensor(tokens, device=device)).mean(0)

    by_codebook: dict[Codebook, dict[int, DecoderInput]] = {}
    for index, item in enumerate(flat):
        if item is None:
            continue
        if item.toward >= 0:
            embeddings[index] = torch.lerp(mean(item.tokens), mean((item.toward,)), strength)
        elif len(item.tokens) > 1:
            embeddings[index] = mean(item.tokens)
        if item.codebook:
            by_codebook.setdefault(item.codebook, {})[index] = item
    for codebook, items in by_codebook.items():
        table = [(index, item.entry, item.unspaced) for index, item in items.items()]
        where, entries, unspaced = torch.tensor(table, device=codebook.vectors.device).T
        vectors, where = codebook(entries, unspaced).to(device), where.to(device)
        for row, item in enumerate(items.values()):
            if item.apart:
                vectors[row] += APART * (mean(item.apart[1]) - mean(item.apart[0]))
        blend = vectors if strength == 1 else torch.lerp(embeddings[where].float(), vectors, strength)
        embeddings = embeddings.index_copy(0, where, blend.to(embeddings.dtype))
    return embeddings.view(len(inputs), -1, embeddings.shape[-1])
