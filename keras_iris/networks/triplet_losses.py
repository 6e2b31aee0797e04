"""IHashNet's losses: triplets with hard mining, and M_com. The equations are reconstructed from the paper's prose."""

from keras import ops

from keras_iris.networks.blocks import Tensor

M_COM_WEIGHT = 0.1
SUBSTRING_BITS = 32  # A code of 512 bits has the paper's 16 substrings.


def compute_triplet_loss(triplets: Tensor, vectors: Tensor) -> Tensor:
    """Compute the mean of d(a, p) - d(a, n) + margin over the hard triplets: those for which it is positive.

    Args:
        triplets: (batch, triplets per anchor, 3): the batch indices of the positive and the negative, and the margin.
        vectors: Embeddings or relaxed codes (batch, features).

    Returns:
        The scalar loss.
    """
    violations = _compute_margin_violations(triplets, vectors)
    return ops.sum(ops.relu(violations)) / ops.maximum(ops.sum(ops.cast(violations > 0, violations.dtype)), 1)


def compute_hard_fraction(triplets: Tensor, vectors: Tensor) -> Tensor:
    """Compute the fraction of the triplets that are hard.

    Args:
        triplets: As for `compute_triplet_loss`.
        vectors: Embeddings or relaxed codes (batch, features).

    Returns:
        A scalar from 0 to 1.
    """
    return ops.mean(ops.cast(_compute_margin_violations(triplets, vectors) > 0, vectors.dtype))


def compute_m_com(triplets: Tensor, codes: Tensor) -> Tensor:
    """Compute M_com: the mean squared difference between the cosine distances of a pair's substrings and whole codes.

    Args:
        triplets: As for `compute_triplet_loss`.
        codes: Relaxed codes (batch, bits).

    Returns:
        The scalar loss. It is 0 when codes at a Hamming distance of r differ by r/m in each of their m substrings.
    """
    substrings = ops.transpose(ops.reshape(codes, (-1, codes.shape[1] // SUBSTRING_BITS, SUBSTRING_BITS)), (1, 0, 2))
    differences = _compute_cosine_similarities(substrings) - _compute_cosine_similarities(codes)
    squared_errors = ops.mean(ops.square(differences), axis=0)
    return ops.mean(ops.stack(_gather_pairs(triplets, squared_errors)))


def compute_combined_loss(triplets: Tensor, codes: Tensor) -> Tensor:
    """Compute the weighted sum of the triplet loss and M_com.

    Args:
        triplets: As for `compute_triplet_loss`.
        codes: Relaxed codes (batch, bits).

    Returns:
        The scalar loss.
    """
    return (1 - M_COM_WEIGHT) * compute_triplet_loss(triplets, codes) + M_COM_WEIGHT * compute_m_com(triplets, codes)


def _compute_margin_violations(triplets: Tensor, vectors: Tensor) -> Tensor:
    squared_distances = 2 - 2 * _compute_cosine_similarities(vectors)  # between vectors of unit length
    positive_distances, negative_distances = _gather_pairs(triplets, squared_distances)
    return positive_distances - negative_distances + triplets[..., 2]


def _compute_cosine_similarities(vectors: Tensor) -> Tensor:
    unit_vectors = ops.normalize(vectors)
    return ops.matmul(unit_vectors, ops.swapaxes(unit_vectors, -1, -2))


def _gather_pairs(triplets: Tensor, matrix: Tensor) -> list[Tensor]:
    """Return the entries of a (batch, batch) matrix for the anchor-positive and the anchor-negative pairs."""
    return [ops.take_along_axis(matrix, ops.cast(triplets[..., column], "int32"), axis=1) for column in (0, 1)]
