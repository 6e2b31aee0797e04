"""Simulated capture conditions for the robustness and quality benchmarks.

A `Condition` takes a uint8 (height, width) grey image, its iris radius in pixels and a random generator, and returns
a uint8 grey image, possibly of another size. `DEGRADATIONS` simulate other capture devices. `SHARED_PATTERNS` apply
the same pattern to every image, which can make different eyes match.
"""

from collections.abc import Callable

import cv2
import numpy as np

type Condition = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]

_DOWNSAMPLED_IRIS_RADIUS = 50  # pixels


def _round_to_uint8(image: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(image), 0, 255).astype(np.uint8)


def _downsample_image(image: np.ndarray, iris_radius: float, _: np.random.Generator) -> np.ndarray:
    scale = _DOWNSAMPLED_IRIS_RADIUS / iris_radius
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _blur_image(
    image: np.ndarray, iris_radius: float, _: np.random.Generator, relative_sigma: float = 0.025
) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), relative_sigma * iris_radius)


def _add_noise(image: np.ndarray, _: float, rng: np.random.Generator, sigma: float = 8) -> np.ndarray:
    return _round_to_uint8(image + sigma * rng.standard_normal(image.shape, np.float32))


def _compress_as_jpeg(image: np.ndarray, *_: object, jpeg_quality: int = 20) -> np.ndarray:
    jpeg_bytes = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])[1]
    return np.asarray(cv2.imdecode(jpeg_bytes, cv2.IMREAD_GRAYSCALE))


def _embed_in_frame(image: np.ndarray, _: float, rng: np.random.Generator) -> np.ndarray:
    """Paste `image` at a random position in smooth noise that has its mean and three times its height and width."""
    height, width = image.shape
    coarse_noise = _round_to_uint8(image.mean() + 25 * rng.standard_normal((9, 12)))
    frame = cv2.resize(coarse_noise, (3 * width, 3 * height), interpolation=cv2.INTER_LINEAR)
    top = rng.integers(2 * height)
    left = rng.integers(2 * width)
    frame[top : top + height, left : left + width] = image
    return frame


def _apply_all_degradations(image: np.ndarray, iris_radius: float, rng: np.random.Generator) -> np.ndarray:
    image = _blur_image(image, iris_radius, rng, relative_sigma=0.012)
    image = _downsample_image(image, iris_radius, rng)
    image = _embed_in_frame(image, _DOWNSAMPLED_IRIS_RADIUS, rng)
    image = _add_noise(image, _DOWNSAMPLED_IRIS_RADIUS, rng, sigma=2)
    return _compress_as_jpeg(image, jpeg_quality=75)


DEGRADATIONS: dict[str, Condition] = {
    "Unmodified": lambda image, *_: image,
    "Downsampled to an iris radius of 50 px": _downsample_image,
    "Blurred, σ = 2.5% of the radius": _blur_image,
    "Noise, σ = 8 grey levels": _add_noise,
    "JPEG quality 20": _compress_as_jpeg,
    "In a frame of 9 times the area": _embed_in_frame,
    "Downsampled, framed, blur 1.2%, noise 2, JPEG 75": _apply_all_degradations,
}


def _compute_smooth_step(image: np.ndarray, normal_x: float, normal_y: float, transition_width: float) -> np.ndarray:
    """Return weights that rise from 0 to 1 across the line through the image centre that has the given normal."""
    y, x = np.indices(image.shape, np.float32)
    return 0.5 + 0.5 * np.tanh((normal_x * (x - x.mean()) + normal_y * (y - y.mean())) / transition_width)


def _add_diagonal_shadow(image: np.ndarray, *_: object) -> np.ndarray:
    shadow = _compute_smooth_step(image, normal_x=1, normal_y=1, transition_width=5)
    return _round_to_uint8(image * (1 - 0.3 * shadow))


def _mask_right_half(image: np.ndarray, *_: object) -> np.ndarray:
    opacity = _compute_smooth_step(image, normal_x=1, normal_y=0, transition_width=1)
    return _round_to_uint8(image + opacity * (np.median(image) - image))


def _mask_lower_half(image: np.ndarray, *_: object) -> np.ndarray:
    opacity = _compute_smooth_step(image, normal_x=0, normal_y=1, transition_width=1)
    return _round_to_uint8(image + opacity * (np.median(image) - image))


def _add_horizontal_banding(image: np.ndarray, *_: object) -> np.ndarray:
    phases = np.arange(len(image)) / 2.5
    return _round_to_uint8(image + 3 * np.sin(phases)[:, None])


def _add_diagonal_stripes(image: np.ndarray, *_: object) -> np.ndarray:
    phases = np.indices(image.shape).sum(axis=0) / 3
    return _round_to_uint8(image + 1.5 * np.sin(phases))


def _add_fixed_pattern_noise(image: np.ndarray, iris_radius: float, _: np.random.Generator) -> np.ndarray:
    return _add_noise(image, iris_radius, np.random.default_rng(0), sigma=2)


def _add_motion_blur(image: np.ndarray, iris_radius: float, _: np.random.Generator) -> np.ndarray:
    return cv2.blur(image, (round(0.15 * iris_radius), 1))


SHARED_PATTERNS: dict[str, Condition] = {
    "Diagonal shadow of 30%": _add_diagonal_shadow,
    "Grey occluder over the right half": _mask_right_half,
    "Grey occluder over the lower half": _mask_lower_half,
    "Horizontal banding of 3 grey levels": _add_horizontal_banding,
    "Diagonal stripes of 1.5 grey levels": _add_diagonal_stripes,
    "Fixed-pattern noise, σ = 2": _add_fixed_pattern_noise,
    "Motion blur of 15% of the radius": _add_motion_blur,
}
