"""Reductions over a batch that TensorFlow splits across GPUs. JAX performs them automatically."""

from typing import Any

import keras


def get_replica_count() -> int:
    """Return the number of replicas that a batch is split across, in the current distribution scope."""
    if keras.backend.backend() != "tensorflow":
        return 1
    import tensorflow as tf

    return int(tf.distribute.get_strategy().num_replicas_in_sync)


def sum_over_replicas(value: Any) -> Any:
    """Return the sum of the scalar `value` over all replicas, whose gradients are also summed."""
    if get_replica_count() == 1:
        return value
    import tensorflow as tf

    context = tf.distribute.get_replica_context()
    return context.all_reduce("SUM", value) if context else value
