"""Rendering of the skin: its shading, the eyelid folds, pores and moles."""

import cv2
import numpy as np

from keras_iris.datasets.synthetic.drawing import (
    apply_gaussian,
    apply_smoothstep,
    blend_colour,
    blur_plane,
    broadcast_colour,
    draw_discs,
    generate_smooth_noise,
)
from keras_iris.datasets.synthetic.scene import Scene


def render_skin(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """Render the skin over the whole frame.

    Args:
        scene: The geometry of the capture.
        rng: The source of the details that vary between captures.

    Returns:
        A new canvas: float32 of shape (channels, height, width).
    """
    identity_rng = scene.identity.create_rng(2)
    palette = scene.palette
    radius = scene.radius
    canvas = palette.skin * _shade_folds(scene, identity_rng)
    eyelid_extent = apply_smoothstep(scene.identity.half_width + 0.1 - np.abs(scene.u), 0.35)

    margin = identity_rng.uniform(0.07, 0.17)
    lower_eyelid_weight = apply_smoothstep(scene.lower_eyelid_distance - scene.upper_eyelid_distance, 0.1)
    waterline = eyelid_extent * apply_gaussian(scene.eyelid_distance - margin / 3, margin / 1.5) * lower_eyelid_weight
    blend_colour(canvas, palette.mucosa * identity_rng.uniform(0.9, 1.25), 0.65 * waterline)
    has_makeup = identity_rng.random() < 0.15
    eyeliner_opacity = identity_rng.uniform(0.75, 0.95) if has_makeup else identity_rng.uniform(0.1, 0.65)
    eyeliner_width = identity_rng.uniform(0.06, 0.14)
    eyelash_line = eyeliner_opacity * apply_gaussian(scene.upper_eyelid_distance - 0.04, eyeliner_width)
    eyelash_line += 0.5 * eyeliner_opacity**2 * apply_gaussian(scene.lower_eyelid_distance - margin - 0.04, 0.07)
    blend_colour(canvas, palette.hair, eyelid_extent * np.minimum(eyelash_line, 1))

    mole_count = int(identity_rng.choice([0, 2, 6, 120], p=[0.3, 0.35, 0.25, 0.1]))
    mole_u = identity_rng.uniform(-7, 7, mole_count)
    mole_v = identity_rng.uniform(-5, 7, mole_count)
    mole_positions = scene.to_pixels(mole_u + 1j * mole_v)
    mole_radii = identity_rng.uniform(0.03, 0.13, mole_count) * radius
    moles = blur_plane(draw_discs(scene.shape, mole_positions, mole_radii), min(0.03 * radius, 3))
    mole_absorption = broadcast_colour((0.35, 0.45, 0.5)) if scene.colour else 0.3
    canvas *= 1 - moles * mole_absorption * (0.5 if mole_count > 6 else 1.2)

    pores = generate_smooth_noise(rng, scene.shape, 0.035 * radius)
    texture = identity_rng.uniform(0.008, 0.035) * min(radius / 30, 1) * pores
    texture = texture + 0.012 * generate_smooth_noise(rng, scene.shape, 0.14 * radius)
    diffuse, specular = _shade_height_map(scene, identity_rng, rng)
    canvas *= diffuse * (1 + texture)
    canvas += specular * (0.5 + apply_smoothstep(pores - 1.3, 2) * (1.2 * min(radius / 40, 1)))
    if scene.colour:
        pigmentation = identity_rng.uniform(0, 1.2) * apply_gaussian(scene.eyelid_distance, 1.1)
        canvas *= 1 - broadcast_colour((0.2, 0.26, 0.22)) * pigmentation
        canvas[1:] *= 1 + 0.016 * generate_smooth_noise(rng, scene.shape, 1.6 * radius)
    return canvas


def _shade_folds(scene: Scene, identity_rng: np.random.Generator) -> np.ndarray:
    """Return the brightness factor of the eyelid crease, the fold below the eye and their wrinkles."""
    identity = scene.identity
    normalized_u = scene.u / identity.half_width
    arch = np.minimum(normalized_u * normalized_u, 2.5)
    extent = apply_smoothstep(1.12 - np.abs(normalized_u + 0.05), 0.5)
    line_width = max(identity_rng.uniform(0.025, 0.07), 0.7 / scene.radius)

    # The crease stays near the wide-open eyelid's edge as the eyelid closes.
    height_above_eyelid = identity.corner_offset + identity.corner_tilt * normalized_u - scene.v
    eyelid_height = (identity.upper_eyelid_height + identity.corner_offset) * (0.65 + 0.3 * scene.capture.openness)
    height_above_eyelid -= eyelid_height * (1 - 0.85 * arch)
    shading = identity_rng.uniform(0.05, 0.35) * apply_gaussian(scene.eyelid_distance, 0.4)
    if identity.crease_distance:
        crease_height = identity.crease_distance * (1 - identity_rng.uniform(0, 0.4) * normalized_u)
        crease_offset = height_above_eyelid - crease_height
        crease_line = identity_rng.uniform(0.15, 0.5) * apply_gaussian(crease_offset, line_width)
        crease_shadow = identity_rng.uniform(0.05, 0.25) * apply_gaussian(crease_offset + 0.05, 0.22)
        shading += crease_line + crease_shadow
        second_crease_strength = identity_rng.uniform(0, 0.14)
        second_crease_offset = crease_offset - identity_rng.uniform(0.15, 0.4) + 0.1 * normalized_u
        shading += second_crease_strength * apply_gaussian(second_crease_offset, line_width)

    depth_below_eyelid = scene.v - identity.lower_eyelid_depth * (1 - 0.6 * arch) - identity.corner_tilt * normalized_u
    fold_shadow = identity_rng.uniform(0, 0.16) * apply_gaussian(depth_below_eyelid - identity_rng.uniform(0.5, 1), 0.2)
    fold_highlight = 0.06 * apply_gaussian(depth_below_eyelid - 0.3, 0.2)
    shading += fold_shadow - fold_highlight
    for _ in range(identity_rng.integers(0, 4)):
        offset = depth_below_eyelid - identity_rng.uniform(0.35, 1.3) + identity_rng.normal(0, 0.2) * normalized_u
        wrinkle = identity_rng.uniform(0.04, 0.13) * apply_gaussian(offset, line_width)
        shading += wrinkle * apply_gaussian(normalized_u - identity_rng.normal(0, 0.5), 0.6)
    return np.exp(-1.2 * shading * extent)


def _shade_height_map(
    scene: Scene, identity_rng: np.random.Generator, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the diffuse and specular light on a height map of socket, eyeball, brow ridge, nose and cheek."""
    downsampling_factor = max(1, min(int(scene.radius / 8), min(scene.shape) // 4))
    coarse_size = scene.shape[1] // downsampling_factor, scene.shape[0] // downsampling_factor
    u, v = (cv2.resize(plane, coarse_size) for plane in (scene.u, scene.v))
    socket = apply_gaussian(u - 0.8, 3) * apply_gaussian(v + 0.3, 2)
    eyeball = identity_rng.uniform(0.7, 1.4) * apply_gaussian(u, 1.9) * apply_gaussian(v, 1.5)
    height_map = eyeball - identity_rng.uniform(0.4, 1.6) * socket
    brow_ridge = identity_rng.uniform(0.1, 0.7) * apply_gaussian(v + 3, 1.3)
    cheek = 0.8 * apply_gaussian(u + 1, 3) * apply_gaussian(v - 4.5, 2.4)
    height_map += brow_ridge + cheek
    nose = identity_rng.uniform(1.2, 2.6) * apply_gaussian(u - 5.4, 1.5 + 0.07 * np.clip(v, -3, 7))
    height_map += nose * apply_smoothstep(v + 1.5, 9) * apply_smoothstep(8 - v, 2)
    height_map -= 0.11 * np.square(np.maximum(-u - 2, 0))
    fine_noise = generate_smooth_noise(rng, u.shape, 1.3 * scene.radius / downsampling_factor)
    coarse_noise = generate_smooth_noise(rng, u.shape, 4 * scene.radius / downsampling_factor)
    height_map += 0.018 * fine_noise + 0.1 * coarse_noise
    gradient_y, gradient_x = (gradient * (scene.radius / downsampling_factor) for gradient in np.gradient(height_map))
    light_x = rng.normal(0, 0.35)
    light_y = rng.normal(-0.25 if scene.colour else 0.1, 0.25)
    normal_length = np.sqrt(1 + gradient_x * gradient_x + gradient_y * gradient_y)
    incidence = (1 - light_x * gradient_x - light_y * gradient_y) / normal_length
    inner_corner = apply_gaussian(u - 2.6, 1) * apply_gaussian(v + 0.4, 1.5)
    diffuse = 0.3 + 0.7 * np.clip(incidence, 0, 1.3)
    diffuse = diffuse * (1 - identity_rng.uniform(0, 0.25) * socket) * (1 - 0.15 * inner_corner)
    gloss = 0.16 * rng.uniform() ** 2
    specular = gloss * apply_gaussian(gradient_x + light_x / 2, 0.25) * apply_gaussian(gradient_y + light_y / 2, 0.25)
    return cv2.resize(diffuse, scene.shape[::-1]), cv2.resize(specular, scene.shape[::-1])
