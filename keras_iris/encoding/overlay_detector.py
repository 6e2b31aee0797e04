"""Estimates how much of an iris's texture is an overlay: a printed lens, a watermark, a reflection or interference.

Different eyes under one overlay have similar codes. The network runs in NumPy; its card is weights/overlay-detector.md.
"""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_iris.geometry import Circle

WEIGHTS_PATH = Path(__file__).parents[1] / "weights" / "overlay-detector.npz"
VIEW_SIZE = 128
VIEW_RADIUS = 56  # of the iris in a view, in pixels
MAP_SIZE = 8
LAYERS = (16, 2), (24, 2), (24, 1), (48, 2), (48, 1), (64, 2), (64, 1)  # channels and stride of each 3×3 convolution


def estimate_overlay_fraction(pixels: np.ndarray, mask: np.ndarray, iris: Circle) -> float:
    """Estimate the fraction of the texture's energy that is an overlay, averaged over the iris.

    Args:
        pixels: A float32 grey image, from 0 to 255.
        mask: Its float32 iris mask, from 0 to 1.
        iris: Its outer boundary.

    Returns:
        A fraction from 0 to 1.
    """
    view, view_mask = (crop_view(x, iris) for x in (pixels, mask))
    weights = pool_view(view_mask)
    return float((predict_map(compute_inputs(view, view_mask)) * weights).sum() / (weights.sum() + 1e-6))


def crop_view(image: np.ndarray, iris: Circle) -> np.ndarray:
    """Return the (VIEW_SIZE, VIEW_SIZE) square of `image` around `iris`, with the image's border replicated."""
    scale = VIEW_RADIUS / iris.radius
    if scale < 1:
        image = cv2.GaussianBlur(image, (0, 0), 0.4 * np.sqrt(scale**-2 - 1))  # against aliasing
    centre = (VIEW_SIZE - 1) / 2
    matrix = np.array([[scale, 0, centre - scale * iris.x], [0, scale, centre - scale * iris.y]])
    return cv2.warpAffine(image, matrix, (VIEW_SIZE, VIEW_SIZE), borderMode=cv2.BORDER_REPLICATE)


def pool_view(view: np.ndarray) -> np.ndarray:
    """Return the mean of `view` in each cell of the network's (MAP_SIZE, MAP_SIZE) output."""
    return cv2.resize(view, (MAP_SIZE, MAP_SIZE), interpolation=cv2.INTER_AREA)


def compute_inputs(view: np.ndarray, view_mask: np.ndarray) -> np.ndarray:
    """Return the network's float32 input (VIEW_SIZE, VIEW_SIZE, 2): the contrast-normalized detail, and the mask."""
    detail = view - cv2.blur(view, (13, 13))
    contrast = (np.abs(detail) * view_mask).sum() / (view_mask.sum() + 1) + 0.2
    return np.dstack([np.arcsinh(detail / contrast), view_mask])


def predict_map(inputs: np.ndarray, weights: list[np.ndarray] | None = None) -> np.ndarray:
    """Run the network.

    Args:
        inputs: The result of `compute_inputs`.
        weights: Each layer's kernel and bias, in order. The default is the bundled weights.

    Returns:
        The overlay fraction in each cell, (MAP_SIZE, MAP_SIZE).
    """
    *hidden, head_kernel, head_bias = weights or _load_weights()
    x = inputs
    for (_, stride), kernel, bias in zip(LAYERS, hidden[::2], hidden[1::2], strict=True):
        x = np.maximum(_apply_kernel(x, kernel, stride) + bias, 0)
    logits = x @ head_kernel.ravel() + head_bias
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _apply_kernel(x: np.ndarray, kernel: np.ndarray, stride: int) -> np.ndarray:
    """Apply a 3×3 kernel with "same" padding. One product for each row keeps BLAS on the calling thread."""
    height, width, channels = x.shape
    padded = np.zeros((height + 2, width + 2, channels), np.float32)
    padded[1:-1, 1:-1] = x
    windows = sliding_window_view(padded.reshape(height + 2, -1), (3, 3 * channels))
    patches = windows[stride - 1 :: stride, (stride - 1) * channels :: stride * channels]
    return patches.reshape(*patches.shape[:2], -1) @ kernel.reshape(9 * channels, -1)


@cache
def _load_weights() -> list[np.ndarray]:
    with np.load(WEIGHTS_PATH) as arrays:
        return [arrays[name].astype(np.float32) for name in arrays.files]
