"""Iris textures in Daugman's rubber sheet coordinates: rows run from pupil to limbus, and columns span 360°."""

import cv2
import numpy as np

from keras_iris.datasets.synthetic.drawing import apply_gaussian, apply_smoothstep, blur_plane

TEXTURE_HEIGHT = 80
TEXTURE_WIDTH = 640


def generate_texture(rng: np.random.Generator) -> np.ndarray:
    """Generate the fibres, collarette, crypts, furrows and freckles of one iris.

    Args:
        rng: The source of randomness.

    Returns:
        float32 of shape (TEXTURE_HEIGHT, TEXTURE_WIDTH, 3). The channels are the log brightness, the fraction of the
        inner iris colour, and the freckle coverage.
    """
    radial_position = np.linspace(0, 1, TEXTURE_HEIGHT, dtype=np.float32)[:, None]
    collarette = radial_position - rng.uniform(0.22, 0.42)  # the signed distance from the collarette
    collarette = collarette - 0.04 * _generate_periodic_noise(rng, 1, 26) - 0.015 * _generate_periodic_noise(rng, 1, 80)

    fibres = _generate_periodic_noise(rng, 4, 260) + 0.8 * _generate_periodic_noise(rng, 5, 110)
    columns, rows = np.meshgrid(np.arange(TEXTURE_WIDTH, dtype=np.float32), np.arange(TEXTURE_HEIGHT, dtype=np.float32))
    displaced_columns = columns + 2 * _generate_periodic_noise(rng, 7, 45)
    fibres = cv2.remap(fibres, displaced_columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
    log_brightness = fibres * rng.uniform(0.03, 0.09) * (1.3 - 0.7 * radial_position)
    for row_count, column_count, weight in [(3, 12, 0.04), (6, 30, 0.06), (10, 60, 0.065), (22, 150, 0.045)]:
        octave = _generate_periodic_noise(rng, row_count, column_count)
        log_brightness += octave * weight * rng.uniform(0.7, 1.3) * (1.2 - 0.6 * radial_position)

    collarette_ridge = rng.uniform(0.03, 0.22) * apply_gaussian(collarette, 0.05)
    pupillary_zone = rng.uniform(-0.22, 0.1) * apply_smoothstep(-collarette, 0.1)
    log_brightness += collarette_ridge + pupillary_zone

    # Crypts are pits with raised rims, and are densest around the collarette.
    crypts = _generate_periodic_noise(rng, 8, int(rng.integers(50, 100))) + 0.3 * _generate_periodic_noise(rng, 20, 170)
    crypts += 1.2 * apply_gaussian(collarette - 0.08, rng.uniform(0.15, 0.4)) - rng.uniform(1.8, 2.7)
    crypt_profile = 0.25 * apply_gaussian(crypts + 0.4, 0.3) - apply_smoothstep(crypts, 0.6)
    log_brightness += rng.uniform(0.2, 0.55) * crypt_profile

    for furrow_position in rng.uniform(0.6, 0.9, rng.integers(0, 5)).tolist():
        furrow_distance = radial_position - furrow_position - 0.015 * _generate_periodic_noise(rng, 1, 10)
        furrow = apply_gaussian(furrow_distance, 0.014) * apply_smoothstep(_generate_periodic_noise(rng, 1, 9), 1)
        log_brightness -= rng.uniform(0.05, 0.2) * furrow
    ruff_strength = rng.uniform(0.2, 0.8)  # The pupillary ruff is the dark rim of the pupil.
    ruff_width = 0.03 + 0.007 * np.abs(_generate_periodic_noise(rng, 1, 120))
    log_brightness -= ruff_strength * apply_gaussian(radial_position, ruff_width)

    freckles = apply_smoothstep(_generate_periodic_noise(rng, 10, 48) - rng.uniform(1.7, 3), 0.6)
    freckles = blur_plane(freckles * apply_smoothstep(radial_position - 0.3, 0.2), 0.8)
    inner_fraction = apply_smoothstep(0.08 - collarette + 0.05 * fibres, rng.uniform(0.2, 0.7))
    return np.dstack([log_brightness, inner_fraction, freckles]).astype(np.float32)


def _generate_periodic_noise(rng: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    """Interpolate `row_count` by `column_count` independent values, with no seam where the angle wraps."""
    cells = rng.standard_normal((row_count, column_count), np.float32)
    map_x = (np.arange(TEXTURE_WIDTH, dtype=np.float32) * column_count / TEXTURE_WIDTH)[None].repeat(row_count, axis=0)
    map_y = np.arange(row_count, dtype=np.float32)[:, None].repeat(TEXTURE_WIDTH, axis=1)
    upsampled = cv2.remap(cells, map_x, map_y, cv2.INTER_CUBIC, None, cv2.BORDER_WRAP)
    if row_count == 1:
        return upsampled
    return cv2.resize(upsampled, (TEXTURE_WIDTH, TEXTURE_HEIGHT), interpolation=cv2.INTER_CUBIC)
