"""The network of `keras_iris.encoding.roll_estimator` in Keras."""

import keras
from keras import layers
from msgspec.structs import replace

from keras_iris.encoding.roll_estimator import ANGLE_COUNT, PLANE_COUNT, RING_COUNT, RollEstimator
from keras_iris.networks.refiner import add_convolution, copy_layer_weights


def build_roll_model(estimator: RollEstimator) -> keras.Model:
    """Build the Keras model of a roll estimator.

    Args:
        estimator: The layers, with their weights if they have any.

    Returns:
        A model from planes (batch, rings, angles, planes) to logits (batch, angles).
    """
    names = (f"layer_{index}" for index in range(len(estimator.layers)))
    planes = keras.Input((RING_COUNT, ANGLE_COUNT, PLANE_COUNT))
    x = planes
    for layer in estimator.stem:
        x = add_convolution(layer, x, next(names), initializer="he_normal")
    for layer in estimator.blocks:
        x = layers.Add()([x, add_convolution(layer, x, next(names))])
    x = add_convolution(estimator.head, x, next(names), activation=None, initializer="zeros")
    return keras.Model(planes, layers.Flatten()(x), name="roll_estimator")


def export_roll_model(estimator: RollEstimator, model: keras.Model) -> RollEstimator:
    """Copy a Keras model's weights to a roll estimator.

    Args:
        estimator: The estimator that `model` was built from.
        model: A model from `build_roll_model`.

    Returns:
        `estimator` with the model's weights, in float16.
    """
    *body, head = copy_layer_weights(estimator.layers, model)
    depth = len(estimator.stem)
    return replace(estimator, stem=tuple(body[:depth]), blocks=tuple(body[depth:]), head=head)
