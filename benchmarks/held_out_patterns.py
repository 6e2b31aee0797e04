"""Shared patterns on which neither the overlay detector nor its thresholds were tuned.

A `Pattern` takes a float32 (height, width) grey image and its segmentation, and returns the image with the pattern
applied. The result is neither rounded nor clipped.
"""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from keras_iris import Eye
from keras_iris.datasets.synthetic import render

type Pattern = Callable[[np.ndarray, Eye], np.ndarray]

_PRINTED_IRIS_RADIUS = 110  # pixels


def _compute_polar_coordinates(eye: Eye) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's distance from the iris centre, in iris radii, and its angle in radians."""
    y, x = np.indices(eye.mask.shape, np.float32)
    offsets = x - eye.iris.x + 1j * (y - eye.iris.y)
    return np.abs(offsets) / eye.iris.radius, np.angle(offsets)


def _crop_centre(canvas: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the central region of `canvas` that has the given (height, width)."""
    centre = [size / 2 for size in canvas.shape[::-1]]
    return cv2.getRectSubPix(canvas.astype(np.float32), shape[::-1], centre)


def _add_petal_lens(image: np.ndarray, eye: Eye) -> np.ndarray:
    radius, angle = _compute_polar_coordinates(eye)
    rng = np.random.default_rng(1)
    petals = sum(np.cos(order * angle + rng.uniform(0, 7) + rng.uniform(-9, 9) * radius) for order in range(9, 60, 4))
    opacity = 0.5 + 0.5 * np.tanh(petals + 14 * (radius - 0.75))
    return image * (1 - 0.25 * opacity * eye.mask * (radius > 0.55))


@cache
def _render_printed_iris() -> tuple[np.ndarray, float, float]:
    """Return a synthetic iris's high-pass texture, with unit variance, and the x and y of its centre."""
    rendering = render(
        8_000_000, iris_radius=_PRINTED_IRIS_RADIUS, openness=1, glasses=False, gaze=(0, 0), hair=0, motion=0, glare=0
    )
    mask = rendering.labels.mask
    iris = rendering.labels.iris
    assert mask is not None and iris
    pixels = rendering.image.astype(np.float32)
    texture = (pixels - cv2.GaussianBlur(pixels, (0, 0), 6)) * mask
    return texture / texture[mask].std(), iris.x, iris.y


def _add_iris_like_lens(image: np.ndarray, eye: Eye) -> np.ndarray:
    texture, centre_x, centre_y = _render_printed_iris()
    scale = eye.iris.radius / _PRINTED_IRIS_RADIUS
    matrix = np.array([[scale, 0, eye.iris.x - scale * centre_x], [0, scale, eye.iris.y - scale * centre_y]])
    aligned_texture = cv2.warpAffine(texture, matrix, image.shape[::-1])
    radius, _ = _compute_polar_coordinates(eye)
    return image * (1 + 0.1 * aligned_texture * eye.mask * (radius > 0.6))


def _add_timestamps(image: np.ndarray, _: Eye) -> np.ndarray:
    text = np.zeros(image.shape, np.uint8)
    for y in range(20, len(image), 34):
        origin = (-y % 50 - 50, y)
        cv2.putText(text, "CAM 04 12:30:07 " * 4, origin, cv2.FONT_HERSHEY_DUPLEX, 0.7, (255,), 1, cv2.LINE_AA)
    return image + 0.08 * text


def _add_reticle(image: np.ndarray, eye: Eye) -> np.ndarray:
    lines = np.zeros(image.shape, np.uint8)
    centre = round(eye.iris.x), round(eye.iris.y)
    for marker in cv2.MARKER_STAR, cv2.MARKER_DIAMOND, cv2.MARKER_SQUARE:
        cv2.drawMarker(lines, centre, (255,), marker, 140, 2, cv2.LINE_AA)
    return image + 0.07 * lines


def _add_window_reflection(image: np.ndarray, eye: Eye) -> np.ndarray:
    y, x = np.indices(image.shape, np.float32)
    u = (x - eye.iris.x) / eye.iris.radius
    v = (y - eye.iris.y) / eye.iris.radius
    is_in_window = (np.abs(u - 0.1) < 0.7) & (v > 0.1)
    is_between_bars = ((u + 0.3 * u * v) % 0.31 > 0.06) & ((v + 0.2 * u**2) % 0.23 > 0.05)
    panes = (is_in_window & is_between_bars).astype(np.float32)
    return image + 14 * cv2.GaussianBlur(panes, (0, 0), 1.5)


@cache
def _draw_dust() -> np.ndarray:
    rng = np.random.default_rng(2)
    dust = np.zeros((700, 900), np.float32)
    for centre in rng.integers((900, 700), size=(700, 2)).tolist():
        radius = int(rng.integers(5, 14))
        opacity = rng.uniform(0.4, 1)
        cv2.circle(dust, centre, radius, (opacity,), 3)
    return cv2.GaussianBlur(dust, (0, 0), 1.5)


def _add_dust_rings(image: np.ndarray, _: Eye) -> np.ndarray:
    return image * (1 - 0.2 * _crop_centre(_draw_dust(), image.shape))


def _add_fingerprint_smudge(image: np.ndarray, _: Eye) -> np.ndarray:
    y, x = np.indices(image.shape, np.float32)
    u = x - x.mean() - 30
    v = y - y.mean() - 20
    return image * (1 + 0.06 * np.sin(np.hypot(u, 0.7 * v + 0.002 * u**2) / 2.2))


def _add_checkerboard_gain(image: np.ndarray, _: Eye) -> np.ndarray:
    tile_gains = np.random.default_rng(3).normal(1, 0.04, (80, 80))
    pixel_gains = tile_gains.repeat(12, axis=0).repeat(12, axis=1)
    return image * _crop_centre(pixel_gains, image.shape)


HELD_OUT_PATTERNS: dict[str, Pattern] = {
    "A lens printed with petals": _add_petal_lens,
    "A lens printed with a synthetic iris": _add_iris_like_lens,
    "Rows of faint text": _add_timestamps,
    "A reticle that follows the eye": _add_reticle,
    "A window reflected in the cornea": _add_window_reflection,
    "Out-of-focus dust": _add_dust_rings,
    "A fingerprint on the camera": _add_fingerprint_smudge,
    "Tiles of unequal gain": _add_checkerboard_gain,
}
