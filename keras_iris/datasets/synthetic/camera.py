"""Effects between the face and the image file: glasses, uneven illumination, optics and the sensor."""

import cmath
import math

import cv2
import numpy as np

from keras_iris.datasets.synthetic.drawing import (
    apply_gaussian,
    apply_smoothstep,
    blend_colour,
    blur_plane,
    broadcast_colour,
    generate_smooth_noise,
)
from keras_iris.datasets.synthetic.scene import Scene


def paint_glasses(canvas: np.ndarray, scene: Scene, rng: np.random.Generator) -> None:
    """Paint a lens, its specular reflections and its frame.

    Args:
        canvas: float32 of shape (channels, height, width), modified in place.
        scene: The geometry of the capture.
        rng: The source of the details that vary between captures.
    """
    identity_rng = scene.identity.create_rng(5)
    half_width = identity_rng.uniform(3.4, 4.4)
    half_height = identity_rng.uniform(2, 3.2)
    exponent = identity_rng.uniform(2.2, 4.5)
    u = scene.u - rng.normal(-0.3, 0.2)
    v = scene.v - rng.uniform(-0.1, 0.7)
    # The lens is a superellipse.
    norm = (np.abs(u / half_width) ** exponent + np.abs(v / half_height) ** exponent) ** (1 / exponent)
    edge_distance = (norm - 1) * half_height
    lens = apply_smoothstep(-edge_distance, 0.1)
    blend_colour(canvas, 0.5, rng.uniform(0.02, 0.18) * lens)

    reflection_count = rng.integers(1, 4) if scene.capture.glare > 0 else 0
    for _ in range(reflection_count):
        position = rng.uniform(0.7, 2.6) * cmath.exp(1j * rng.uniform(0, 2 * math.pi))
        size = scene.capture.glare * rng.uniform(0.2, 0.8)
        distance = np.hypot(scene.u - position.real, (scene.v - position.imag) * rng.uniform(0.7, 1.5))
        core = rng.uniform(0.15, 1.3) * apply_smoothstep(size - distance, rng.uniform(0.08, 0.4))
        flare = core + 0.18 * apply_gaussian(distance, 2 * size)
        canvas += (broadcast_colour(rng.uniform(0.55, 1, 3)) if scene.colour else 1) * (lens * flare)

    thickness = identity_rng.uniform(0.05, 0.28)
    bridge = np.abs(v + 0.3 * half_height) + 9 * apply_smoothstep(-edge_distance, 0.1)
    distance = np.minimum(np.abs(edge_distance), bridge)
    canvas *= 1 - 0.25 * apply_gaussian(edge_distance + 0.3, 0.25)
    frame_reflectance = 0.04 + 0.75 * identity_rng.uniform() ** 3
    tint = identity_rng.uniform(0.8, 1.1, 3) if scene.colour else 1
    frame_colour = broadcast_colour(frame_reflectance * tint)
    gloss = apply_smoothstep(generate_smooth_noise(rng, scene.shape, 2 * scene.radius), 2)
    highlight = 0.35 * apply_gaussian(edge_distance + thickness / 3, thickness / 3) * gloss
    frame_opacity = apply_smoothstep(thickness - distance, max(0.08, 1.4 / scene.radius))
    blend_colour(canvas, frame_colour + highlight, frame_opacity)


def apply_illumination(canvas: np.ndarray, scene: Scene, rng: np.random.Generator) -> None:
    """Apply the exposure, an illumination gradient, vignetting and the colour of the light.

    Args:
        canvas: float32 of shape (channels, height, width), modified in place.
        scene: The geometry of the capture.
        rng: The source of the details that vary between captures.
    """
    x = np.linspace(-1, 1, scene.shape[1], dtype=np.float32)
    y = np.linspace(-1, 1, scene.shape[0], dtype=np.float32)[:, None]
    vignette = rng.uniform() ** 2.5 * (0.4 if scene.colour else 0.9)
    horizontal_gain = np.exp(rng.normal(0, 0.15) * x - vignette * x * x)
    vertical_gain = np.exp(rng.normal(0, 0.08) * y - vignette * y * y / 2)
    exposure = rng.triangular(0.6, 1.1, 1.3) if scene.colour else rng.triangular(0.55, 1, 1.35)
    canvas *= horizontal_gain * vertical_gain * exposure
    if scene.colour:
        colour_shift = rng.normal(0, 0.06)
        canvas *= broadcast_colour((1 + colour_shift, rng.normal(1, 0.015), 1 - colour_shift))
        blend_colour(canvas, canvas.mean(axis=0), rng.uniform(-0.05, 0.3))


def simulate_sensor(canvas: np.ndarray, scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """Apply defocus, motion blur, gamma and signal-dependent noise, and quantize the result.

    Args:
        canvas: float32 of shape (channels, height, width).
        scene: The geometry of the capture.
        rng: The source of the details that vary between captures.

    Returns:
        uint8 of shape (height, width), or (height, width, 3) in colour.
    """
    capture = scene.capture
    direction = rng.uniform(0, math.pi)
    gamma = rng.uniform(0.85, 1.2)
    planes = []
    for plane in canvas:
        plane = blur_plane(plane, capture.blur)
        if capture.motion > 0:
            plane = cv2.filter2D(plane, -1, _build_motion_kernel(capture.motion, direction))
        plane = np.clip(plane, 1e-4, 1.2) ** gamma
        plane += capture.noise * (0.6 + 0.8 * plane) * rng.standard_normal(scene.shape, np.float32)
        planes.append(np.clip(plane * 255 + 0.5, 0, 255).astype(np.uint8))
    return cv2.merge(planes)


def _build_motion_kernel(length: float, direction: float) -> np.ndarray:
    """Build a motion blur kernel. It is symmetric about its centre, so it displaces no boundary."""
    kernel_radius = math.ceil(length / 2) + 1
    axis = np.arange(-kernel_radius, kernel_radius + 1)
    points = (axis + 1j * axis[:, None]) * cmath.exp(-1j * direction)
    kernel = np.clip(1 - np.abs(points.imag), 0, 1) * np.clip(length / 2 + 0.5 - np.abs(points.real), 0, 1)
    return kernel / kernel.sum()
