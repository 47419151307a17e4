"""nnU-Net's sliding window, without its logits for the whole volume.

Its Gaussian weights, their sum over the tiles, and the resizing of logits onto the scan's grid all
factor by axis. So each tile's share of the final logits is known at once. The tiles' edges cut the
scan into cells, and a cell becomes labels as soon as the last tile that reaches it is done.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import torch

from angioflow.imaging.volume import Array, Box, Floats
from angioflow.networks.preprocess import NetworkInput
from angioflow.networks.resize import reach, resize
from angioflow.stage.progress import report_progress

_SIGMA_SHARE = 1 / 8
Cell = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class _Span:
    """A tile along one axis."""

    taken: slice
    """Its range in the network's input."""
    padding: tuple[int, int]
    given: slice
    """Its range in the scan."""
    matrix: Floats
    """From the tile's logits to their share of those in `given`."""
    cells: list[tuple[int, int]]


def tile_starts(size: int, tile: int, overlap: float) -> list[int]:
    """As nnU-Net: evenly spread from end to end, or one tile padded on both sides."""
    if size <= tile:
        return [-((tile - size) // 2)]
    gaps = math.ceil((size - tile) / (tile * (1 - overlap)))
    return [round((size - tile) / gaps * n) for n in range(gaps + 1)]


def label_volume(
    source: NetworkInput,
    forward: Callable[[torch.Tensor, Sequence[int]], torch.Tensor],
    tile: Sequence[int],
    overlap: float,
    *,
    decide: Callable[[torch.Tensor], Array],
    wanted: Callable[[Box], bool] = lambda _: True,
) -> Array:
    """Predict tile by tile, and return on the scan's grid the bytes that `decide` makes of the
    logits.

    `forward` takes a tile, and the index of its first voxel in the network's input.
    A tile whose box on that grid is not `wanted` is left out.
    """
    axes = [_spans(back, size, overlap) for back, size in zip(source.back, tile, strict=True)]
    tiles = [spans for spans in product(*axes) if wanted(tuple(span.given for span in spans))]
    awaited = Counter(cell for spans in tiles for cell in _cells(spans))
    partial: dict[Cell, torch.Tensor] = {}
    labels = np.zeros([len(back) for back in source.back], np.uint8)
    for done, spans in enumerate(tiles):
        report_progress("segmenting", done, len(tiles))
        padding = [side for span in reversed(spans) for side in span.padding]
        values = torch.nn.functional.pad(source.image[:, *(s.taken for s in spans)], padding)
        start = [span.taken.start - span.padding[0] for span in spans]
        share = resize(forward(values, start), [span.matrix for span in spans])
        for cell in _cells(spans):
            corner = [span.given.start for span in spans]
            within = [slice(a - at, b - at) for (a, b), at in zip(cell, corner, strict=True)]
            logits = share[(slice(None), *within)]
            if cell in partial:
                logits = logits + partial.pop(cell)
            awaited[cell] -= 1
            if awaited[cell]:
                partial[cell] = logits.half()
            else:
                labels[tuple(slice(*ends) for ends in cell)] = decide(logits)
    return labels


def _spans(back: Floats, tile: int, overlap: float) -> list[_Span]:
    size = back.shape[1]
    starts = tile_starts(size, tile, overlap)
    gaussian = np.exp(-0.5 * ((np.arange(tile) - tile // 2) / (tile * _SIGMA_SHARE)) ** 2)
    placed = [np.eye(size, tile, -start) * gaussian for start in starts]
    total = sum(weights.sum(axis=1, keepdims=True) for weights in placed)
    matrices = [back @ (weights / total) for weights in placed]
    reaches = [reach(matrix.T) for matrix in matrices]
    edges = sorted({edge for rows in reaches for edge in (rows.start, rows.stop)})
    return [
        _Span(
            taken=slice(max(start, 0), start + tile),
            padding=(max(-start, 0), max(start + tile - size, 0)),
            given=rows,
            matrix=matrix[rows],
            cells=[(a, b) for a, b in pairwise(edges) if rows.start <= a < rows.stop],
        )
        for start, matrix, rows in zip(starts, matrices, reaches, strict=True)
    ]


def _cells(spans: Sequence[_Span]) -> Iterator[Cell]:
    return product(*(span.cells for span in spans))
