"""From a sheet to a template of POFNet's bar codes."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from keras_iris.encoding.encoder import Encoder
from keras_iris.encoding.pofnet import POFNet, bar_codes, feature_maps
from keras_iris.encoding.template import Template, redundancy_of, signs_of

SHARP = 8  # Most sharp, evenly lit strips have a lower redundancy than this.


class Strip(NamedTuple):
    """What the network reads: float16 (rows, columns, 2), the shrunk sheet and its mask. `grain` is the sheet's."""

    planes: np.ndarray
    grain: float

    @classmethod
    def of(cls, pixels: np.ndarray, mask: np.ndarray, grain: float, encoder: Encoder) -> Strip:
        scale = 1 / network_of(encoder).shrink
        planes = cv2.resize(np.dstack([pixels, mask]), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return cls(planes.astype(np.float16), grain)


def network_of(encoder: Encoder) -> POFNet:
    if encoder.network is None:
        raise ValueError(f"{encoder} is a bank of filters; this takes an encoder with a network, such as pofnet")
    return encoder.network


def bar_code_template(strip: Strip, encoder: Encoder) -> Template:
    """The bar codes of the strip at several turns, one in each column, so that turning the eye shifts the columns."""
    network = network_of(encoder)
    if not all(layer.mixing for layer in network.layers):
        raise ValueError(f"{encoder.name} has no weights; run `keras-iris train encoder`")
    views = np.arange(network.views) - network.views // 2
    maps = feature_maps(network, strip.planes, (network.step * views).tolist())
    code, mask = np.zeros((2, *encoder.shape), bool)
    columns = encoder.shape[2] // 2 + views
    code[:, 0, columns] = bar_codes(maps.reshape(len(maps), -1), network.bits, network.seed).T
    mask[:, 0, columns] = True
    return Template.from_bits(encoder, code, mask, strip.grain, _redundancy(strip, maps[network.views // 2]))


def _redundancy(strip: Strip, features: np.ndarray) -> float:
    """Bar codes have no mask, and their bits look independent whatever the eye. So this is read off what made them.

    It grows with the features' autocorrelation, and as their energy gathers in few cells. Pooling hides the edge of a
    shadow from both, so it also grows with the strip's own redundancy.
    """
    energy = np.square(features, dtype=float).sum(axis=2)
    if not energy.any():
        return float(features.size)
    spread = energy.sum() ** 2 / np.square(energy).sum() / energy.size
    own = redundancy_of(signs_of(strip.planes[None, ..., 0] > 0, strip.planes[None, ..., 1] > 0.5))
    return redundancy_of(features.transpose(2, 0, 1)) / spread * max(1, own / SHARP)
