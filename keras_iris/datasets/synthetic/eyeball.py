"""Rendering of the region between the eyelids: sclera, iris, pupil and their reflections."""

import math

import cv2
import numpy as np

from keras_iris.datasets.synthetic.drawing import (
    apply_gaussian,
    apply_smoothstep,
    blend_colour,
    blur_plane,
    broadcast_colour,
    build_arcs,
    draw_discs,
    draw_polylines,
    generate_smooth_noise,
)
from keras_iris.datasets.synthetic.scene import Scene
from keras_iris.datasets.synthetic.texture import TEXTURE_HEIGHT, TEXTURE_WIDTH

Window = tuple[slice, slice]


def paint_eyeball(canvas: np.ndarray, scene: Scene, rng: np.random.Generator) -> None:
    """Paint the sclera, the iris and the pupil, with the shadows of the eyelids.

    Args:
        canvas: float32 of shape (channels, height, width), modified in place.
        scene: The geometry of the capture.
        rng: The source of the details that vary between captures.
    """
    if scene.capture.openness == 0:
        return
    opening = apply_smoothstep(-scene.eyelid_distance, max(1.4 / scene.radius, 0.025))
    x, y, width, height = cv2.boundingRect((opening > 0).astype(np.uint8))
    if width == 0:
        return
    window = slice(y, y + height), slice(x, x + width)
    eyeball = _render_sclera(scene, window)
    eyeball *= 1 + 0.025 * generate_smooth_noise(rng, eyeball.shape[1:], 0.35 * scene.radius)
    eyeball *= np.exp(rng.normal(0, 0.06) * scene.u[window]) * rng.uniform(0.72 if scene.colour else 0.94, 1.03)
    _paint_iris(eyeball, scene, window, rng)

    shadow = rng.uniform(0.3, 0.75) if scene.colour else rng.uniform(0.05, 0.5)
    eyeball *= 1 - shadow * apply_gaussian(scene.upper_eyelid_distance[window], rng.uniform(0.15, 0.65))
    lower_shadow = rng.uniform(0.05, 0.35)
    eyeball *= 1 - lower_shadow * apply_gaussian(scene.lower_eyelid_distance[window], rng.uniform(0.05, 0.16))
    if scene.capture.glare > 0 and scene.colour:
        sky_colour = broadcast_colour(rng.normal((0.84, 0.9, 0.97), 0.025))
        blend_colour(eyeball, sky_colour, _render_environment_reflection(scene, window, rng))
    blend_colour(canvas[:, *window], eyeball, opening[window])


def paint_specular_reflections(canvas: np.ndarray, scene: Scene, rng: np.random.Generator) -> None:
    """Paint the illuminators' reflections on the cornea and on the tear film along the lower eyelid.

    Args:
        canvas: float32 of shape (channels, height, width), modified in place.
        scene: The geometry of the capture.
        rng: The source of the details that vary between captures.
    """
    glare = scene.capture.glare
    if glare == 0 or scene.capture.openness == 0:
        return
    centre = 0.5 * scene.iris_position + complex(*rng.normal(0, 0.24 if scene.colour else 0.11, 2))
    size = 0.02 + 0.06 * glare * rng.uniform(0.4, 1)
    if rng.random() < (0.06 if scene.colour else 0.3):  # a ring of illuminators
        count = rng.integers(6, 13)
        size = 0.6 * size
        illuminators = rng.uniform(0.12, 0.24) * np.exp(2j * np.pi * (np.arange(count) / count + rng.uniform()))
    else:
        spacing = rng.uniform(0.08, 0.3)
        count = rng.choice([1, 1, 1, 2, 2, 2, 3, 4])
        illuminators = spacing * np.array([-1, 1, -1 + 1j, 1 + 1j])[:count]
    u = rng.normal(rng.uniform(-1, 1.8), 0.4, max(int(rng.integers(-3, 7)), 0))
    tear_positions = u + 1j * (scene.compute_eyelid_edges(u)[1] - rng.uniform(0.01, 0.06, len(u)))
    radii = np.r_[np.full(len(illuminators), size), rng.uniform(0.005, 0.02, len(u))] * scene.radius
    light = draw_discs(scene.shape, scene.to_pixels(np.r_[centre + illuminators, tear_positions]), radii)
    halo = rng.uniform(0, 0.6) * blur_plane(light, min(0.05 * scene.radius, 4))
    light = 1.4 * blur_plane(light, 0.008 * scene.radius) + halo
    canvas += light * apply_smoothstep(-scene.eyelid_distance, 0.03)


def _render_sclera(scene: Scene, window: Window) -> np.ndarray:
    rng = scene.identity.create_rng(0)
    palette = scene.palette
    normalized_u = scene.u[window] / scene.identity.half_width
    eyeball = palette.sclera * np.ones_like(normalized_u)
    blend_colour(eyeball, palette.mucosa, rng.uniform(0.1, 0.6) * np.minimum(np.square(normalized_u * normalized_u), 1))

    count = rng.integers(14, 45)
    angles = rng.normal(0, 0.35, count) + np.pi * rng.integers(0, 2, count)
    steps = np.exp(1j * (angles[:, None] + np.pi + 0.45 * rng.standard_normal((count, 14)).cumsum(axis=1)))
    veins = (rng.uniform(1.6, 2.4, count) * np.exp(1j * angles))[:, None] + 0.07 * steps.cumsum(axis=1)
    paths = scene.to_pixels(veins + scene.iris_position) - complex(window[1].start, window[0].start)
    coverage = blur_plane(draw_polylines(normalized_u.shape, paths, 0.012 * scene.radius), 0.011 * scene.radius)
    vein_colour = broadcast_colour((0.68, 0.25, 0.25)) if scene.colour else 0.7 * palette.sclera
    blend_colour(eyeball, vein_colour, rng.uniform(0.15, 0.6) * coverage)

    caruncle = normalized_u - rng.uniform(0.74, 0.86) + 0.25 * np.square(scene.v[window] - scene.identity.corner_offset)
    blend_colour(eyeball, palette.mucosa, 0.9 * apply_smoothstep(caruncle, 0.06))
    caruncle_shading = 1 - 0.15 * apply_gaussian(caruncle, 0.03)
    corner_shading = 1 - rng.uniform(0.1, 0.42) * normalized_u * normalized_u
    return eyeball * (caruncle_shading * corner_shading)


def _paint_iris(eyeball: np.ndarray, scene: Scene, window: Window, rng: np.random.Generator) -> None:
    identity = scene.identity
    palette = scene.palette
    dilation = scene.capture.dilation
    is_near_iris = np.abs(scene.unrotated[window]) < 1.2 + 1 / scene.radius
    x, y, width, height = cv2.boundingRect(is_near_iris.astype(np.uint8))
    if width == 0:
        return
    eyeball = eyeball[:, y : y + height, x : x + width]
    points = scene.to_iris_plane(scene.unrotated[window][y : y + height, x : x + width])
    radial_position, angle = _invert_rubber_sheet(points, identity.pupil_offset, dilation)

    column_count = int(np.clip(7 * scene.radius, 16, TEXTURE_WIDTH))  # no finer than the pixels, or it would alias
    row_count = column_count * TEXTURE_HEIGHT // TEXTURE_WIDTH
    texture = cv2.resize(identity.texture, (column_count, row_count), interpolation=cv2.INTER_AREA)
    map_x = angle * (column_count / (2 * math.pi)) - 0.5
    map_y = np.clip(radial_position * row_count - 0.5, 0, row_count - 1)
    warped_texture = cv2.remap(texture, map_x, map_y, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
    log_brightness, inner_fraction, freckles = cv2.split(warped_texture)

    iris = palette.outer_iris + (palette.inner_iris - palette.outer_iris) * inner_fraction
    blend_colour(iris, palette.freckle, 0.8 * freckles)
    identity_rng = identity.create_rng(1)
    limbus_distance = np.abs(points) - 1
    limbal_ring_strength = identity_rng.uniform(0.2, 0.6) if scene.colour else identity_rng.uniform(-0.05, 0.25)
    side_light = rng.normal(0, 0.08) * points.real + rng.uniform(0, 0.3 if scene.colour else 0.1) * points.imag
    limbal_ring = limbal_ring_strength * apply_gaussian(limbus_distance + 0.03, 0.15)
    iris *= np.exp(log_brightness * identity_rng.uniform(0.45, 1.2) + side_light) * (1 - limbal_ring)

    pupil = rng.uniform(0.015, 0.06) if scene.colour else 0.02 + 0.35 * rng.uniform() ** 2 * palette.inner_iris
    min_edge_width = 1.4 / scene.radius
    pupil_opacity = apply_smoothstep(dilation - np.abs(points - identity.pupil_offset), max(min_edge_width, 0.02))
    blend_colour(iris, pupil, pupil_opacity)
    limbus_width = max(min_edge_width, identity.limbus_width * (0.8 if scene.colour else 1.1))
    blend_colour(eyeball, iris, apply_smoothstep(-limbus_distance, limbus_width))


def _invert_rubber_sheet(points: np.ndarray, pupil: complex, dilation: float) -> tuple[np.ndarray, np.ndarray]:
    """Solve point = (1 - t)(pupil + dilation e^iθ) + t e^iθ, a quadratic in t, for t and θ."""
    offset = points - pupil
    annulus_width = 1 - dilation
    a = annulus_width**2 - abs(pupil) ** 2
    b = dilation * annulus_width - (offset * pupil.conjugate()).real
    radial_position = (np.sqrt(np.maximum(b * b - a * (dilation**2 - np.abs(offset) ** 2), 0)) - b) / a
    return radial_position, np.angle(offset + radial_position * pupil)


def _render_environment_reflection(scene: Scene, window: Window, rng: np.random.Generator) -> np.ndarray:
    """Return the opacity of the cornea's reflection of windows and sky, occluded by eyelashes and buildings."""
    points = scene.unrotated[window]
    glare = scene.capture.glare
    light = np.zeros(points.shape, np.float32)
    for _ in range(rng.integers(0, 3)):
        local = points - complex(rng.normal(0, 0.36), rng.normal(-0.2, 0.22))
        x, y = local.real * (1 + 0.5 * points.imag**2), local.imag * (1 + 0.5 * points.real**2)
        half_width, half_height = (glare * rng.uniform(0.1, 0.42, 2)).tolist()
        edge_distance = np.minimum(half_width - np.abs(x), half_height - np.abs(y))
        window_pane = apply_smoothstep(edge_distance, rng.uniform(0.04, 0.14))
        light += rng.uniform(0.2, 1) * window_pane * (1 - rng.uniform(0, 1) * apply_gaussian(x, 0.025))
    if rng.random() < 0.35:
        horizon = rng.uniform(-0.3, 0.2) - points.imag
        skyline = horizon + 0.1 * generate_smooth_noise(rng, points.shape, 0.25 * scene.radius)
        light += glare * rng.uniform(0.1, 0.45) * apply_smoothstep(skyline, 0.1)
    eyelashes = build_arcs(
        roots=np.linspace(-1, 1, 24) - 0.85j,
        headings=rng.normal(1.57, 0.2, 24),
        lengths=rng.uniform(0.2, 0.55, 24),
        curls=np.zeros(24),
    )
    paths = scene.to_pixels(eyelashes + scene.iris_position) - complex(window[1].start, window[0].start)
    light *= 1 - 0.8 * draw_polylines(points.shape, paths, 0.04 * scene.radius)
    light *= 0.85 + 0.13 * generate_smooth_noise(rng, points.shape, 0.15 * scene.radius)
    return np.clip(light + 0.04 * glare, 0, 1) * apply_smoothstep(0.88 - np.abs(points), 0.2)
