"""Daugman's rubber sheet: the ring between the two boundaries, unrolled into a rectangle."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cache

import cv2
import numpy as np

from keras_iris.encoding.banding import without_bands
from keras_iris.encoding.capture_measures import CaptureMeasures, measure_orientation_coherence
from keras_iris.encoding.encoder import Encoder, Sampling
from keras_iris.encoding.occlusion import without_lashes_and_glare
from keras_iris.encoding.polar import directions, sample
from keras_iris.errors import CaptureError
from keras_iris.geometry import Circle
from keras_iris.images import grey
from keras_iris.segmentation.eye import Eye

MIN_RADIUS = 20  # pixels, of the iris
MAX_RADIUS = 140  # a larger iris is first shrunk to this, so that no pixel falls between the samples
USUAL_DILATION = 0.4  # the pupil's radius over the iris's
REACH = 0.07  # how far from its circle the pupil's edge is sought, in iris radii
EDGE_RAYS, EDGE_STEPS = 64, 21


@dataclass(frozen=True, eq=False)
class Sheet:
    """An unrolled iris. Rows run from the pupil outwards; columns anticlockwise from 3 o'clock, as displayed.

    Attributes:
        pixels: float32 grey levels from 0 to 255.
        mask: true where they show the iris itself.
        between_lids: the segmentation's mask, before lashes and glare were taken out.
        measures: of the capture. `unroll` takes only the orientation coherence, which encoders use.
        roll_deg: the anticlockwise roll that was removed. The first column is that far from 3 o'clock.
    """

    pixels: np.ndarray = field(repr=False)
    mask: np.ndarray = field(repr=False)
    between_lids: np.ndarray = field(repr=False)
    encoder: Encoder
    measures: CaptureMeasures = field(default_factory=CaptureMeasures)
    roll_deg: float = 0.0


def unroll(image: np.ndarray, eye: Eye, encoder: Encoder) -> Sheet:
    """The sheet of one eye, on the encoder's grid. What lies outside the image is masked."""
    if eye.mask.shape != image.shape[:2]:
        raise ValueError(f"a mask has its image's height and width, {image.shape[:2]}. Received: {eye.mask.shape}")
    if eye.iris.radius < MIN_RADIUS:
        raise CaptureError(f"the iris is too small: its radius is {eye.iris.radius:.1f} px, under {MIN_RADIUS}")
    if (room := eye.iris.radius - eye.pupil.radius - math.dist(eye.pupil[:2], eye.iris[:2])) <= 0:
        raise CaptureError(f"the pupil is not inside the iris: it juts out by {-room:.1f} px")
    sampling = encoder.sampling
    pixels, mask, pupil, iris = cut_out(image, eye)
    outline = pupil_outline(pixels, mask, pupil, iris, sampling.harmonics, sampling.columns * sampling.rays)
    points = _grid(sampling, pupil, iris, outline)
    rays = sample(pixels, points)
    if sampling.rays > 1:  # A triangle around each column's own ray.
        offsets = range(1 - sampling.rays, sampling.rays)
        rays = sum((sampling.rays - abs(k)) / sampling.rays**2 * np.roll(rays, k, axis=1) for k in offsets)  # type: ignore[assignment]
    sheet = np.ascontiguousarray(rays[:, :: sampling.rays])
    between_lids = sample(mask, points := points[:, :: sampling.rays], cv2.BORDER_CONSTANT) > 0.5
    usable = without_lashes_and_glare(sheet, between_lids, encoder.occlusion)
    if sampling.bands and usable.any():
        sheet = without_bands(sheet, usable, points, sampling.bands * iris.radius)
    measures = CaptureMeasures(measure_orientation_coherence(pixels, mask, iris))
    return Sheet(sheet, usable, between_lids, encoder, measures)


def cut_out(image: np.ndarray, eye: Eye) -> tuple[np.ndarray, np.ndarray, Circle, Circle]:
    """The grey image and the mask around the iris, in float32, and the circles in their coordinates."""
    left, top, right, bottom = eye.iris.box(1.4, image.shape)
    scale = min(1, MAX_RADIUS / eye.iris.radius)
    if min(right - left, bottom - top) * scale < 2:
        raise CaptureError(f"the iris is outside the image: its centre is at ({eye.iris.x:.0f}, {eye.iris.y:.0f})")
    crops = grey(image[top:bottom, left:right]), (eye.mask[top:bottom, left:right] != 0).view(np.uint8)
    pixels, mask = (
        cv2.resize(crop.astype(np.float32), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for crop in crops
    )
    matrix = np.array([[scale, 0, (0.5 - left) * scale - 0.5], [0, scale, (0.5 - top) * scale - 0.5]])
    return pixels, mask, eye.pupil.moved(matrix), eye.iris.moved(matrix)


def _grid(sampling: Sampling, pupil: Circle, iris: Circle, inner: np.ndarray) -> np.ndarray:
    """Points x + iy, (rows, rays), on rays from the pupil's centre, from the radii `inner` to the iris's circle."""
    rays = directions(len(inner))
    shift = np.subtract(iris[:2], pupil[:2]) * np.subtract(1, sampling.centring)
    centre = complex(*shift) / rays  # the iris's, along and across each ray
    outer = centre.real + np.sqrt(np.maximum(iris.radius**2 - centre.imag**2, 0))

    first, last = sampling.span
    depth = first + (last - first) * ((np.arange(sampling.rows) + 0.5) / sampling.rows) ** sampling.crowding
    depth -= sampling.stiffness * (pupil.radius / iris.radius - USUAL_DILATION) * 4 * depth * (1 - depth)
    radii = inner + (outer - inner) * depth[:, None].astype(np.float32)
    return complex(pupil.x, pupil.y) + radii * rays


@cache
def _harmonics(count: int, order: int) -> np.ndarray:
    waves = directions(count)[:, None].astype(complex) ** np.arange(order + 1)
    return np.hstack([waves.real, waves.imag[:, 1:]])


def pupil_outline(
    pixels: np.ndarray, mask: np.ndarray, pupil: Circle, iris: Circle, order: int, rays: int
) -> np.ndarray:
    """The pupil's radius on each ray: its circle, plus a few harmonics fitted robustly to the edge where it shows."""
    radii = np.full(rays, pupil.radius, np.float32)
    if not order:
        return radii
    offsets = np.linspace(-REACH, REACH, EDGE_STEPS) * iris.radius
    points = complex(pupil.x, pupil.y) + (pupil.radius + offsets[:, None]) * directions(EDGE_RAYS)
    band = sample(pixels, points)
    band = np.minimum(band, 1.2 * np.median(band[-4:]))  # A reflection is no edge.
    rise = np.maximum(np.diff(cv2.GaussianBlur(band, (1, 7), 1), axis=0), 0) + 1e-2
    edge = (offsets[1:] + offsets[:-1]) / 2 @ rise**4 / (rise**4).sum(axis=0)
    strength = np.minimum(1, rise.max(axis=0) / np.median(rise.max(axis=0))) ** 2
    weights = trust = strength * (sample(mask, points[-1:], cv2.BORDER_CONSTANT)[0] > 0.5)

    waves = _harmonics(EDGE_RAYS, order)
    for _ in range(3):
        normal = waves.T @ (waves * weights[:, None]) + np.eye(waves.shape[1])  # Without evidence it stays a circle.
        amounts = np.linalg.solve(normal, waves.T @ (weights * edge))
        weights = trust / (1 + ((edge - waves @ amounts) / (0.01 * iris.radius)) ** 2)
    return radii + (_harmonics(rays, order) @ amounts).astype(np.float32)
