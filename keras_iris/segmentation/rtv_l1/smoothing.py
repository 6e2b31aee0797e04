"""Structure extraction: retinex, highlight removal, and relative total variation with an L1 fidelity term."""

import math

import cv2
import numpy as np

from keras_iris.segmentation.rtv_l1.settings import Smoothing
from keras_iris.utils.simd import compile_kernel

EPSILON = 0.005
ITERATION_COUNT = 5
SOLVER_TOLERANCE = 0.1  # the relative residual of each linear solve, as in the authors' code
CLIPPED_PERCENT = 0.2  # at each end of the grey scale


def prepare_image(image: np.ndarray, settings: Smoothing) -> tuple[np.ndarray, np.ndarray]:
    """Enhance an image and extract its structure.

    Args:
        image: A result of `read_image`. Only the red channel of a colour image is used.
        settings: The parameters of both steps.

    Returns:
        The enhanced image and its structure, both float32 from 0 to 1, of shape (height, width).
    """
    enhanced = apply_retinex(image if image.ndim == 2 else image[..., 0], settings.surround)
    stretched = np.clip((enhanced - settings.black) / (1 - settings.black), 0, 1)
    return enhanced, extract_structure(remove_highlights(stretched, settings.highlight), settings)


def apply_retinex(channel: np.ndarray, surround: float) -> np.ndarray:
    """Normalize the illumination by single-scale retinex: the log ratio of each pixel to its blurred surround.

    Args:
        channel: Grey levels from 0 to 255, of shape (height, width).
        surround: The width in pixels of the blur kernel, exp(-d² / surround²).

    Returns:
        The denoised log ratios, rescaled to float32 from 0 to 1.
    """
    intensity = channel.astype(np.float32) + 1
    downsampling_factor = surround / 16  # A blur this wide needs few samples.
    size = [math.ceil(side / downsampling_factor) for side in intensity.shape[::-1]]
    blurred = cv2.GaussianBlur(cv2.resize(intensity, size, interpolation=cv2.INTER_AREA), (0, 0), 16 / math.sqrt(2))
    log_ratio = np.log(intensity / cv2.resize(blurred, intensity.shape[::-1]))
    low, high = np.percentile(log_ratio, (CLIPPED_PERCENT, 100 - CLIPPED_PERCENT)).tolist()
    scaled = np.clip((log_ratio - low) / max(high - low, 0.01), 0, 1)
    return cv2.medianBlur(cv2.GaussianBlur(scaled, (7, 7), 1.5), 3)


def remove_highlights(image: np.ndarray, threshold: float) -> np.ndarray:
    """Inpaint, with a margin, each bright region that covers under 1% of the image.

    Args:
        image: Float32 grey levels from 0 to 1, of shape (height, width).
        threshold: The level above which a pixel is bright.

    Returns:
        The inpainted copy.
    """
    _, labels, stats, _ = cv2.connectedComponentsWithStats((image > threshold).view(np.uint8))
    is_small = stats[:, cv2.CC_STAT_AREA] < 0.01 * image.size
    is_small[0] = False
    holes = cv2.dilate(is_small[np.asarray(labels, np.int32)].view(np.uint8), create_disc_kernel(7))
    inpainted = cv2.inpaint(np.rint(255 * image).astype(np.uint8), holes, 2, cv2.INPAINT_NS)
    return np.where(holes, inpainted / np.float32(255), image)


def create_disc_kernel(radius: int) -> np.ndarray:
    """Return a uint8 disc-shaped structuring element of `radius` pixels."""
    return (np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) <= radius).view(np.uint8)


def extract_structure(image: np.ndarray, settings: Smoothing) -> np.ndarray:
    """Decompose an image f into structure u and texture v by the RTV-L1 model.

    The texture absorbs the part of f - u that exceeds θ, which makes the fidelity term L1.

    Args:
        image: Float32 grey levels from 0 to 1, of shape (height, width).
        settings: λ, θ and σ.

    Returns:
        The structure u.
    """
    structure = image
    texture = np.zeros_like(image)
    sigma = settings.sigma
    for _ in range(ITERATION_COUNT):
        gradient_magnitude = cv2.magnitude(*_compute_differences(structure))
        weights = np.float32(2 * settings.strength * settings.theta) / np.maximum(gradient_magnitude, EPSILON)
        blurred_dx, blurred_dy = _compute_differences(cv2.GaussianBlur(structure, (0, 0), sigma))
        x_weights = weights / np.maximum(np.abs(blurred_dx), EPSILON)
        y_weights = weights / np.maximum(np.abs(blurred_dy), EPSILON)
        structure = solve_laplacian_system(x_weights, y_weights, image - texture)
        residual = image - structure
        texture = residual - np.clip(residual, -settings.theta, settings.theta)
        sigma = max(sigma / 2, 0.5)
    return structure


def _compute_differences(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the forward differences along x and along y, with 0 at the last column and row."""
    return np.diff(image, axis=1, append=image[:, -1:]), np.diff(image, axis=0, append=image[-1:])


def solve_laplacian_system(
    x_weights: np.ndarray, y_weights: np.ndarray, b: np.ndarray, tolerance: float = SOLVER_TOLERANCE
) -> np.ndarray:
    """Solve (I + L) u = b, where L is the weighted Laplacian of the pixel grid.

    Args:
        x_weights: The weight of the edge from each pixel to its right neighbour, of shape (height, width).
        y_weights: The weight of the edge from each pixel to its lower neighbour, of the same shape.
        b: The right-hand side, of the same shape.
        tolerance: The norm of the residual at which to stop, relative to the norm of `b`.

    Returns:
        u, as float32.
    """
    # The padding removes the boundary cases from the solver's loops.
    right, below, padded = (np.pad(array, 1).astype(np.float64) for array in (x_weights, y_weights, b))
    right[:, -2] = 0
    below[-2] = 0
    u = _run_conjugate_gradients(right.ravel(), below.ravel(), padded.ravel(), padded.shape[1], tolerance)
    return u.reshape(padded.shape)[1:-1, 1:-1].astype(np.float32)


@compile_kernel
def _run_conjugate_gradients(
    right: np.ndarray, below: np.ndarray, b: np.ndarray, width: int, tolerance: float
) -> np.ndarray:
    """Solve on flat arrays. The preconditioner M is the modified incomplete Cholesky factor, which keeps row sums."""
    start = width
    end = len(b) - width
    inverse = np.ones_like(b)  # of the factor's diagonal
    for i in range(start, end):
        left = right[i - 1]
        up = below[i - width]
        correction = left * (left + below[i - 1]) * inverse[i - 1] + up * (up + right[i - width]) * inverse[i - width]
        inverse[i] = 1 / (1 + right[i] + below[i] + left + up - correction)

    u = np.zeros_like(b)
    r = b.copy()  # the residual
    z = np.zeros_like(b)  # M⁻¹ r
    p = np.zeros_like(b)  # the search direction
    q = np.zeros_like(b)  # (I + L) p
    r_dot_r = (b * b).sum()
    target_r_dot_r = tolerance**2 * r_dot_r
    previous_r_dot_z = 1.0
    while r_dot_r > target_r_dot_r:
        value = 0.0
        for i in range(start, end):
            value = (r[i] + below[i - width] * z[i - width]) * inverse[i] + right[i - 1] * inverse[i] * value
            z[i] = value
        value = 0.0
        r_dot_z = 0.0
        for i in range(end - 1, start - 1, -1):
            value = z[i] + below[i] * z[i + width] * inverse[i] + right[i] * inverse[i] * value
            z[i] = value
            r_dot_z += value * r[i]
        for i in range(start, end):
            p[i] = z[i] + r_dot_z / previous_r_dot_z * p[i]
        p_dot_q = 0.0
        for i in range(start, end):
            x_term = right[i] * (p[i] - p[i + 1]) + right[i - 1] * (p[i] - p[i - 1])
            q[i] = p[i] + x_term + below[i] * (p[i] - p[i + width]) + below[i - width] * (p[i] - p[i - width])
            p_dot_q += p[i] * q[i]
        step = r_dot_z / p_dot_q
        previous_r_dot_z = r_dot_z
        r_dot_r = 0.0
        for i in range(start, end):
            u[i] += step * p[i]
            r[i] -= step * q[i]
            r_dot_r += r[i] * r[i]
    return u
