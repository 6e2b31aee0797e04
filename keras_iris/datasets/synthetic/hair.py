"""Rendering of the eyelashes, the eyebrow and scalp hair."""

import cv2
import numpy as np

from keras_iris.datasets.synthetic.drawing import (
    apply_gaussian,
    apply_smoothstep,
    blend_colour,
    blur_plane,
    build_arcs,
    draw_polylines,
    generate_smooth_noise,
)
from keras_iris.datasets.synthetic.scene import Scene


def paint_eyelashes(canvas: np.ndarray, scene: Scene) -> None:
    """Paint the upper and lower eyelashes, which are the same in every capture of an identity.

    Args:
        canvas: float32 of shape (channels, height, width), modified in place.
        scene: The geometry of the capture.
    """
    identity = scene.identity
    rng = scene.identity.create_rng(3)
    width = rng.uniform(0.011, 0.028) * scene.radius

    # Upper eyelashes point at the camera and then curl up. They occlude the iris if straight, or if the eyelid is low.
    count = int(rng.integers(70, 220))
    normalized_u, cluster_indexes = _sample_eyelash_positions(rng, count, 26)
    lift = rng.uniform(-0.4, 1.3)
    if identity.crease_distance == 0:
        lift -= 0.9
    lift -= 1.6 * max(0.75 - scene.capture.openness, 0)
    u = normalized_u * identity.half_width
    roots = u + 1j * (scene.compute_eyelid_edges(u)[0] - rng.uniform(0.01, 0.12, count))
    lengths = rng.uniform(0.55, 1.05) * rng.uniform(0.45, 1.1, count)
    lengths = lengths * (1 - 0.3 * normalized_u) * (1 - 0.3 * normalized_u**2)
    sweep = 0.85 * normalized_u - rng.uniform(0, 0.35)
    sweep = sweep + rng.normal(0, 0.16, 26)[cluster_indexes] + rng.normal(0, 0.08, count)
    lifts = lift + rng.normal(0, 0.2, 26)[cluster_indexes] + rng.normal(0, 0.25, count)
    t = np.linspace(0, 1, 8)
    lifts = np.clip(lifts, -0.9, 1.3)[:, None]
    du = sweep[:, None] * (0.6 * t + 0.3 * t * t)
    dv = (0.55 - 0.55 * lifts) * t - (0.4 + 0.25 * lifts) * t * t
    shapes = du + 1j * dv
    paths = roots[:, None] + lengths[:, None] * shapes
    tips = paths[:, -1]
    tip_offsets = _compute_cluster_means(tips, cluster_indexes) - tips
    paths += rng.uniform(0, 0.7) * t * t * tip_offsets[:, None]
    coverage = draw_polylines(scene.shape, scene.to_pixels(paths), width)

    # Lower eyelashes.
    count = int(rng.integers(15, 60))
    normalized_u, cluster_indexes = _sample_eyelash_positions(rng, count, 18)
    u = normalized_u * identity.half_width
    roots = u + 1j * (scene.compute_eyelid_edges(u)[1] + rng.uniform(0.1, 0.2, count))
    headings = np.pi / 2 - 0.7 * normalized_u + 0.15
    headings = headings + rng.normal(0, 0.25, 18)[cluster_indexes] + rng.normal(0, 0.12, count)
    lengths = rng.uniform(0.2, 0.5) * rng.uniform(0.4, 1.1, count) * (1 - 0.4 * normalized_u)
    paths = build_arcs(roots, headings, lengths, rng.normal(-0.5 * normalized_u, 0.4))
    lower_coverage = rng.uniform(0.5, 1) * draw_polylines(scene.shape, scene.to_pixels(paths), 0.7 * width)
    coverage = np.maximum(coverage, lower_coverage)
    blend_colour(canvas, 0.7 * scene.palette.hair, rng.uniform(0.7, 1) * blur_plane(coverage, 0.006 * scene.radius))


def paint_eyebrow(canvas: np.ndarray, scene: Scene) -> None:
    """Paint the eyebrow, if it is in the frame.

    Args:
        canvas: float32 of shape (channels, height, width), modified in place.
        scene: The geometry of the capture.
    """
    rng = scene.identity.create_rng(4)
    elevation = rng.uniform(2.2, 3.5)
    arch = rng.uniform(0.04, 0.11)
    thickness = rng.uniform(0.3, 0.75)
    if scene.v.min() > 2.2 - elevation + thickness:
        return

    def compute_centre_line(u: np.ndarray) -> np.ndarray:
        return arch * np.square(u + 0.6) - elevation

    def compute_half_thickness(u: np.ndarray) -> np.ndarray:
        return thickness * np.clip(0.95 + 0.17 * u, 0.25, 1.1)

    density = rng.uniform(0.2, 1)
    vertical_profile = apply_gaussian(scene.v - compute_centre_line(scene.u), compute_half_thickness(scene.u))
    base_opacity = vertical_profile * apply_smoothstep(3.3 - np.abs(scene.u + 0.4), 1.4)
    blend_colour(canvas, scene.palette.hair, density**0.5 * (0.9 if scene.colour else 0.4) * base_opacity)
    count = int(200 + 700 * density)
    u = rng.uniform(-3.4, 3, count)
    offset = rng.normal(0, 0.55, count)
    headings = np.pi + 2 * arch * (u + 0.6) + 0.35 * offset + 1.1 * apply_smoothstep(u - 2.5, 2.5)
    headings = headings + rng.normal(0.1, 0.17, count)
    roots = u + 1j * (compute_centre_line(u) + offset * compute_half_thickness(u) + 0.1)
    paths = build_arcs(roots, headings, rng.uniform(0.3, 0.8, count), rng.normal(-0.35, 0.25, count))
    coverage = draw_polylines(scene.shape, scene.to_pixels(paths), 0.02 * scene.radius)
    blend_colour(canvas, scene.palette.hair, 0.75 * coverage)


def paint_background(canvas: np.ndarray, scene: Scene, rng: np.random.Generator) -> None:
    """Paint the hair around the face and the background, which only distant captures include.

    Args:
        canvas: float32 of shape (channels, height, width), modified in place.
        scene: The geometry of the capture.
        rng: The source of the details that vary between captures.
    """
    if scene.u.min() > -5 and scene.u.max() < 14 and np.abs(scene.v).max() < 7:
        return
    face_distance = np.hypot((scene.u - 5.2) / 12, (scene.v - 3.5) / 14.5)
    strands = cv2.resize(generate_smooth_noise(rng, (scene.shape[0] // 16 + 2, scene.shape[1]), 1.5), scene.shape[::-1])
    background = np.stack([generate_smooth_noise(rng, scene.shape, 7 * scene.radius) for _ in canvas])
    brightness = rng.uniform(0.05, 0.6)
    patches = apply_smoothstep(generate_smooth_noise(rng, scene.shape, 9 * scene.radius), 0.4)
    background = brightness * (0.5 + 0.1 * background + patches)
    blend_colour(canvas, background, apply_smoothstep(face_distance - 1, 0.03))
    hairline = apply_smoothstep(face_distance - 0.97 + 0.012 * strands, 0.08)
    hair_opacity = hairline * apply_smoothstep(1.3 - face_distance, 0.04)
    hair_opacity *= apply_smoothstep(scene.identity.create_rng(6).uniform(0, 16) - scene.v + 0.5 * strands, 3)
    blend_colour(canvas, scene.palette.hair * np.exp(0.3 * strands), hair_opacity)


def paint_hair_strands(canvas: np.ndarray, scene: Scene, rng: np.random.Generator) -> None:
    """Paint locks of hair on the forehead and the temple, and single strands that may cross the eye.

    Args:
        canvas: float32 of shape (channels, height, width), modified in place.
        scene: The geometry of the capture.
        rng: The source of the details that vary between captures.
    """
    amount = scene.capture.hair
    if amount == 0:
        return
    count = 4 + int(900 * amount**2)
    lock_indexes = rng.integers(0, 12, count)
    starts = rng.uniform(-7, 6, 12)
    lock_lengths = np.where(starts < -4, rng.uniform(8, 15, 12), rng.uniform(4, 7, 12))
    lengths = lock_lengths[lock_indexes] * rng.uniform(0.7, 1.1, count)
    lengths[:4] = rng.uniform(9, 13, 4)
    roots = starts[lock_indexes] + rng.normal(0, 0.5, count) - 9j
    headings = rng.normal(rng.normal(1.6, 0.12), 0.08, 12)[lock_indexes] + rng.normal(0, 0.04, count)
    curls = rng.normal(0.15, 0.25, 12)[lock_indexes] + rng.normal(0, 0.1, count)
    steps = np.exp(1j * (headings[:, None] + curls[:, None] * np.linspace(0, 1, 16))) * lengths[:, None] / 16
    coverage = draw_polylines(scene.shape, scene.to_pixels(roots[:, None] + steps.cumsum(axis=1)), 0.03 * scene.radius)
    canvas *= 1 - 0.6 * blur_plane(coverage, min(0.15 * scene.radius, 5))
    blend_colour(canvas, scene.palette.hair, 0.9 * blur_plane(coverage, 0.012 * scene.radius))


def _sample_eyelash_positions(
    rng: np.random.Generator, count: int, cluster_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return positions along an eyelid, from -1 (outer corner) towards 1 (inner), and their cluster indexes."""
    fraction = rng.uniform(0, 1, count) ** 1.15
    return 1.76 * fraction - 0.98, (fraction * cluster_count).astype(int)


def _compute_cluster_means(points: np.ndarray, cluster_indexes: np.ndarray) -> np.ndarray:
    """Return, for each point, the mean of the points in its cluster."""
    is_same_cluster = cluster_indexes[:, None] == cluster_indexes
    return (is_same_cluster * points).sum(axis=1) / is_same_cluster.sum(axis=1)
