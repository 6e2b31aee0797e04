"""Clusters of templates that are connected by matches."""

from collections.abc import Iterable

import numpy as np


def label_clusters(template_count: int, later_matches: Iterable[np.ndarray]) -> np.ndarray:
    """Find the connected components of a graph of matches.

    Args:
        template_count: The number of templates.
        later_matches: For each template in order, booleans that say which of the later templates it matches.

    Returns:
        For each template, the lowest index in its cluster.
    """
    clusters = np.arange(template_count)
    for index, is_match in enumerate(later_matches):
        connected = np.union1d(clusters[index + 1 :][is_match], clusters[index])
        if len(connected) > 1:
            clusters[np.isin(clusters, connected)] = connected[0]
    return clusters
