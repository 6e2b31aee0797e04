"""IrisParseNet's losses (Section III-D, Eq. 8-12), on logits.

Each is a mean over the valid pixels of the batch, as in the authors' code; the paper writes sums. A target is from 0
to 1, or negative where the pixel is ignored.
"""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_iris.architecture import MAPS
from keras_iris.networks.blocks import Tensor
from keras_iris.networks.replicas import sum_over_replicas


def _compute_cross_entropy(
    target: Tensor, logits: Tensor, positive_weight: Tensor = 1.0, negative_weight: Tensor = 1.0
) -> Tensor:
    """Return the mean over valid pixels of -positive_weight · t · log p - negative_weight · (1 - t) · log(1 - p)."""
    is_valid = ops.cast(target >= 0, logits.dtype)
    minus_log_q = ops.softplus(logits)  # where q = 1 - p
    loss = positive_weight * target * (minus_log_q - logits) + negative_weight * (1 - target) * minus_log_q
    return ops.sum(is_valid * loss) / ops.maximum(sum_over_replicas(ops.sum(is_valid)), 1)


def compute_pupil_loss(target: Tensor, logits: Tensor, alpha: float = 0.95, gamma: float = 2) -> Tensor:
    """Compute the focal loss of the pupil centre (Eq. 8-9).

    Args:
        target: The target map (batch, height, width).
        logits: The predicted map, of the same shape.
        alpha: The weight of positive pixels. Negative pixels have 1 - alpha, as in the authors' code.
        gamma: The focusing exponent.

    Returns:
        The scalar loss.
    """
    p = ops.sigmoid(logits)
    return _compute_cross_entropy(target, logits, alpha * (1 - p) ** gamma, (1 - alpha) * p**gamma)


def compute_mask_loss(target: Tensor, logits: Tensor) -> Tensor:
    """Compute the binary cross-entropy of the mask (Eq. 10).

    Args:
        target: The target map (batch, height, width).
        logits: The predicted map, of the same shape.

    Returns:
        The scalar loss.
    """
    return _compute_cross_entropy(target, logits)


def compute_edge_loss(targets: Sequence[Tensor], logits: Sequence[Tensor]) -> Tensor:
    """Compute the class-balanced cross-entropy of the boundaries (Eq. 11).

    beta is the fraction of the batch's valid pixels that are on neither boundary, or 0.5 if none is on a boundary.

    Args:
        targets: The target maps (batch, height, width) of the inner and the outer boundary.
        logits: The two predicted maps.

    Returns:
        The sum of the two scalar losses.
    """
    union = ops.maximum(*targets)
    edge_count = sum_over_replicas(ops.sum(ops.relu(union)))
    valid_count = sum_over_replicas(ops.sum(ops.cast(union >= 0, union.dtype)))
    beta = ops.where(edge_count > 0, 1 - edge_count / ops.maximum(valid_count, 1), 0.5)
    return sum(_compute_cross_entropy(*pair, beta, 1 - beta) for pair in zip(targets, logits, strict=True))


@keras.saving.register_keras_serializable("keras_iris")
class JointLoss(keras.losses.Loss):
    """The weighted sum of the losses (Eq. 12).

    Attributes:
        maps: The names of the network's output channels.
        weights: λ1, λ2 and λ3: the weights of the pupil centre, the mask and the boundaries.
    """

    def __init__(self, maps: Sequence[str] = MAPS, weights: Sequence[float] = (10, 1, 1), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.maps = tuple(maps)
        self.weights = tuple(weights)

    def call(self, targets: Tensor, logits: Tensor) -> Tensor:
        """Return the scalar loss of `targets` (batch, height, width, 4) and `logits` (batch, height, width, maps)."""
        target_maps = dict(zip(MAPS, ops.unstack(targets, len(MAPS), axis=-1), strict=True))
        logit_maps = dict(zip(self.maps, ops.unstack(logits, len(self.maps), axis=-1), strict=True))
        total = 0.0
        if "centre" in logit_maps:
            total += self.weights[0] * compute_pupil_loss(target_maps["centre"], logit_maps["centre"])
        if "mask" in logit_maps:
            total += self.weights[1] * compute_mask_loss(target_maps["mask"], logit_maps["mask"])
        if "inner" in logit_maps:
            edge_targets = [target_maps["inner"], target_maps["outer"]]
            total += self.weights[2] * compute_edge_loss(edge_targets, [logit_maps["inner"], logit_maps["outer"]])
        return total

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"maps": self.maps, "weights": self.weights}
