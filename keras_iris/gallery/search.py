"""Threshold searches: one probe against many templates, and all pairs of templates."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from keras_iris.matching.template_batch import (
    PROBES_PER_PASS,
    TemplateBatch,
    compute_distances,
    compute_serial_distances,
)
from keras_iris.utils.cluster import DEFAULT_BATCH_SIZE, map_on_workers

if TYPE_CHECKING:
    from keras_iris.gallery.shortlist import Shortlist

TEMPLATES_PER_BLOCK = 131_072  # templates that are searched at a time, and that a worker must keep in memory

type MatchingPair = tuple[int, int, float]  # two template indices and their distance
type ProbeBatch = tuple[int, TemplateBatch]  # the index of the first probe, and the probes


def find_matching_templates(
    probe: TemplateBatch, references: TemplateBatch, shortlist: Shortlist | None, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Find the templates whose distance to a probe is under a threshold.

    Args:
        probe: a batch of one template.
        references: the templates to search.
        shortlist: the subsampled codes of `references` for pre-selection, or None to compare every template.
        threshold: the exclusive upper bound of the distance.

    Returns:
        The ascending indices of the matches in `references`, and their float64 distances. Both are (match_count,).
    """
    candidate_indices = shortlist.select_candidates(probe, len(references)) if shortlist else None
    compared = references if candidate_indices is None else references[candidate_indices]
    probe_distances = compute_distances(probe, compared)[0].astype(float)
    match_positions = np.flatnonzero(probe_distances < threshold)
    match_indices = match_positions if candidate_indices is None else candidate_indices[match_positions]
    return match_indices, probe_distances[match_positions]


def find_matching_pairs(
    templates: TemplateBatch, threshold: float, *, preselect: bool, scheduler: str | None = None, progress: bool = False
) -> Iterator[MatchingPair]:
    """Find the pairs of templates whose distance is under a threshold.

    Each block of templates is searched with its own templates and all earlier ones as probes.

    Args:
        templates: the templates to compare with each other.
        threshold: the exclusive upper bound of the distance.
        preselect: whether to compare each probe only with its pre-selected candidates.
        scheduler: the address of a Dask scheduler, or None for local threads.
        progress: whether to show progress on standard error.

    Yields:
        Two indices into `templates` and their distance. With pre-selection a pair may appear in both orders, and a
        template may be paired with itself.
    """
    block_starts = range(0, len(templates), TEMPLATES_PER_BLOCK)
    batches_per_task = 4 * DEFAULT_BATCH_SIZE if preselect else DEFAULT_BATCH_SIZE
    for block_number, start in enumerate(block_starts, 1):
        stop = min(start + TEMPLATES_PER_BLOCK, len(templates))
        search_block = create_block_search(templates[start:stop], start, threshold, preselect)
        results = map_on_workers(scheduler, search_block, iter_probe_batches(templates, stop), batches_per_task)
        if progress:
            from keras_iris.utils.progress import (
                track_progress,  # Deferred, so that `import keras_iris` does not import Rich.
            )

            description = f"Comparing block {block_number} of {len(block_starts)}"
            results = track_progress(results, description, math.ceil(stop / PROBES_PER_PASS))
        for pairs in results:
            yield from pairs


def iter_probe_batches(templates: TemplateBatch, stop: int) -> Iterator[ProbeBatch]:
    """Split templates into batches of the size that the matching kernel compares in one pass.

    Args:
        templates: the templates to use as probes.
        stop: the number of leading templates to use.

    Yields:
        The index of each batch's first template, and the batch.
    """
    for start in range(0, stop, PROBES_PER_PASS):
        yield start, templates[start : min(start + PROBES_PER_PASS, stop)]


def create_block_search(
    block: TemplateBatch, block_start: int, threshold: float, preselect: bool
) -> Callable[[ProbeBatch], list[MatchingPair]]:
    """Create a serializable function that searches one block of templates.

    Args:
        block: the templates to search.
        block_start: the index of the block's first template in the gallery.
        threshold: the exclusive upper bound of the distance.
        preselect: whether to compare each probe only with its pre-selected candidates.

    Returns:
        A function from a batch of `iter_probe_batches` to its matching pairs.
    """
    from keras_iris.gallery.shortlist import Shortlist  # Deferred, so that `import keras_iris` does not import Numba.

    if not preselect:
        return partial(_search_block_exhaustively, block, block_start, threshold)
    shortlist = Shortlist(block.encoder, len(block))
    shortlist.update(block)
    return partial(_search_block_with_preselection, block, block_start, shortlist, threshold)


def _search_block_with_preselection(
    block: TemplateBatch, block_start: int, shortlist: Shortlist, threshold: float, probe_batch: ProbeBatch
) -> list[MatchingPair]:
    probe_start, probes = probe_batch
    pairs = []
    for row in range(len(probes)):
        indices, match_distances = find_matching_templates(probes[row : row + 1], block, shortlist, threshold)
        for index, distance in zip(indices, match_distances, strict=True):
            pairs.append((probe_start + row, block_start + int(index), float(distance)))
    return pairs


def _search_block_exhaustively(
    block: TemplateBatch, block_start: int, threshold: float, probe_batch: ProbeBatch
) -> list[MatchingPair]:
    """Compare each probe with the templates of `block` that follow it in the gallery."""
    probe_start, probes = probe_batch
    skipped_count = max(0, probe_start + 1 - block_start)
    distance_matrix = compute_serial_distances(probes, block[skipped_count:])
    pairs = []
    for row, column in np.argwhere(distance_matrix < np.float64(threshold)).tolist():
        probe_index = probe_start + row
        reference_index = block_start + skipped_count + column
        if probe_index < reference_index:
            pairs.append((probe_index, reference_index, float(distance_matrix[row, column])))
    return pairs
