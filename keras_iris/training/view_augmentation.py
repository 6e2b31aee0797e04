"""Training views for the light network, as other cameras might have taken them.

Most are close-ups, as in the segmenter's second look at an image. The rest show the iris at any size and place, as
in its first look, or show no iris.
"""

from __future__ import annotations

import cv2
import numpy as np

from keras_iris.architecture import MAPS
from keras_iris.datasets import Labels
from keras_iris.geometry import Circle, Ellipse
from keras_iris.segmentation.views import RADIUS, SIDE, STRIDE, cut, standardize
from keras_iris.training.augmentation import IGNORE
from keras_iris.training.clutter import clutter, smooth_noise

Y, X = np.mgrid[:SIDE, :SIDE].astype(np.float32)
RIDGE = 2.0  # the deviation of a boundary's Gaussian profile, in view pixels


def training_view(image: np.ndarray, labels: Labels, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random standardized view of a grey image, and soft targets at every `STRIDE`-th pixel of it."""
    if rng.random() < 0.05:
        return standardize(degrade(clutter(rng, SIDE).astype(np.float32), rng)), np.zeros_like(_targets())

    is_close = rng.random() < 0.68
    place = _whereabouts(labels, image.shape)
    matrix = _framing(place, is_close, rng)
    view = cut(_truncated(image, place, rng) if rng.random() < 0.08 else image, matrix).astype(np.float32)
    inside = cv2.warpAffine(np.ones(image.shape, np.uint8), matrix, (SIDE, SIDE), flags=cv2.INTER_NEAREST)
    mask = None if labels.mask is None else cut(labels.mask * np.uint8(255), matrix) / np.float32(255)
    pupil, iris = (_distance(shape, matrix) if shape else None for shape in (labels.pupil, labels.iris))

    if mask is not None and pupil is not None and rng.random() < 0.4:
        view = _repaint_eye(view, mask, pupil, rng)
    if not is_close and rng.random() < 0.6:
        share = cv2.blur(inside.astype(np.float32), (int(rng.integers(1, 9)),) * 2) * inside
        view = share * view + (1 - share) * clutter(rng, SIDE)
        mask = None if mask is None else mask * inside

    targets = _targets()
    if mask is not None:
        smeared = (mask > inside)[::STRIDE, ::STRIDE]  # iris repeated beyond the image's edge
        targets[..., MAPS.index("mask")] = np.where(smeared, IGNORE, cv2.pyrDown(mask))
        if not mask.any():
            targets[:] = 0
    for name, distance in ("inner", pupil), ("outer", iris):
        if distance is not None:
            targets[..., MAPS.index(name)] = _ridge(distance, RIDGE)
    if labels.pupil:
        x, y = matrix @ (*labels.pupil[:2], 1)
        targets[..., MAPS.index("centre")] = _ridge(np.hypot(X - x, Y - y), 1.5 * RIDGE)
    return standardize(degrade(view, rng)), targets


def _targets() -> np.ndarray:
    return np.full((*X[::STRIDE, ::STRIDE].shape, len(MAPS)), IGNORE, np.float32)


def _ridge(distance: np.ndarray, deviation: float) -> np.ndarray:
    return np.exp(-0.5 * np.minimum((distance[::STRIDE, ::STRIDE] / deviation) ** 2, 50))


def _whereabouts(labels: Labels, shape: tuple[int, ...]) -> Circle:
    if labels.iris:
        return labels.iris.as_circle()
    if labels.mask is not None and labels.mask.any():
        (x, y), radius = cv2.minEnclosingCircle(cv2.findNonZero(labels.mask.view(np.uint8)))
        return Circle(x, y, max(radius, 5))
    return Circle(shape[1] / 2, shape[0] / 2, min(shape) / 4)


def _framing(iris: Circle, is_close: bool, rng: np.random.Generator) -> np.ndarray:
    """A random 2×3 matrix from image to view."""
    if is_close:
        radius, offset = RADIUS * np.exp(rng.normal(0, 0.08)), rng.normal(0, 5, 2)
    else:
        radius = np.exp(rng.uniform(np.log(8), np.log(105)))
        offset = rng.uniform(-1, 1, 2) * (SIDE / 2 - 0.4 * radius if rng.random() < 0.85 else SIDE)
    degrees = rng.uniform(-180, 180) if rng.random() < 0.1 else rng.normal(0, 9)
    squeeze = np.exp(rng.normal(0, 0.1 if rng.random() < 0.15 else 0.01))  # gaze, or pixels that are not square
    linear = cv2.getRotationMatrix2D((0, 0), degrees, radius / iris.radius)[:, :2]
    linear = linear * (squeeze * rng.choice((1, -1)), 1 / squeeze)
    return np.column_stack([linear, (SIDE - 1) / 2 + offset - linear @ iris[:2]])


def _truncated(image: np.ndarray, iris: Circle, rng: np.random.Generator) -> np.ndarray:
    """The image as `cut` would extend it if one side of its frame ran through the iris."""
    axis, sign = int(rng.integers(2)), rng.choice((1, -1))
    edge = round(iris[1 - axis] + sign * iris.radius * rng.uniform(0.35, 1.1))
    limit = np.minimum if sign > 0 else np.maximum
    return image.take(limit(np.arange(image.shape[axis]), edge), axis, mode="clip")


def _distance(ellipse: Ellipse, matrix: np.ndarray) -> np.ndarray:
    """For each pixel of the view, how far it lies outside the warped ellipse along the ray from its centre."""
    cos, sin = np.cos(ellipse.angle), np.sin(ellipse.angle)
    to_unit = np.linalg.inv(matrix[:, :2] @ np.array([[cos, -sin], [sin, cos]]) * (ellipse.a, ellipse.b)).tolist()
    x, y = (matrix @ (ellipse.x, ellipse.y, 1) + 1e-3).tolist()
    dx, dy = X - x, Y - y
    return np.sqrt(dx**2 + dy**2) * (1 - (sum((u * dx + v * dy) ** 2 for u, v in to_unit) + 1e-12) ** -0.5)


def _repaint_eye(view: np.ndarray, mask: np.ndarray, pupil: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change what differs most between lamps: the tone of iris and pupil, and the reflections on the cornea."""
    area = float(mask.sum())
    if area < 50:
        return view
    radius = np.sqrt(area / 2.2)
    in_pupil = np.clip(0.5 - pupil, 0, 1)
    in_pupil *= cv2.fillConvexPoly(np.zeros_like(mask), cv2.convexHull(cv2.findNonZero(mask)), (1,))
    tone = float((view * mask).sum() / area)
    dark = float(np.percentile(view[in_pupil > 0.5], 30)) if in_pupil.max() > 0.5 else 0.0
    if rng.random() < 0.5:  # take the camera's own lamps out of the pupil
        view = view + in_pupil * (np.minimum(view, dark + 4) - view)
    eye = cv2.GaussianBlur(np.minimum(mask + in_pupil, 1), (0, 0), rng.uniform(0.3, 0.3 + radius / 30))
    if rng.random() < 0.65:  # a brown iris in visible light is nearly as dark as its pupil
        floor = min(dark, 0.4 * tone) * rng.uniform(0.3, 1)
        view = view + eye * (floor + (view - dark) * rng.uniform(0.1, 0.8) - view)
    elif rng.random() < 0.3:  # light that returns from the retina
        view = view + in_pupil * (tone - dark) * rng.uniform(0.2, 0.7)

    shine = np.zeros_like(view)
    places = np.argwhere(eye > 0.3)[:, ::-1]
    for place in places[rng.integers(len(places), size=rng.integers(4))] if len(places) else ():
        box = place.tolist(), (radius * np.exp(rng.uniform(-2.8, -0.3, 2))).tolist(), rng.uniform(0, 180)
        if rng.random() < 0.6:
            cv2.ellipse(shine, box, (rng.uniform(0.3, 1.3),), -1)
        else:
            cv2.fillConvexPoly(shine, cv2.boxPoints(box).astype(np.int32), (rng.uniform(0.1, 0.9),))
    return view + 255 * cv2.GaussianBlur(shine, (0, 0), rng.uniform(0.4, 1.5))


def degrade(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random light, optics, sensor and compression: a float32 square in 0-255 to uint8."""
    size = len(view)
    view = view * np.exp(smooth_noise(rng, size, int(rng.integers(2, 5))) * rng.uniform(0, 0.25) ** 1.2)
    if rng.random() < 0.12:  # glare on spectacles
        view = view + np.clip(smooth_noise(rng, size, int(rng.integers(4, 12))) - 1.5, 0, 0.5) * rng.uniform(100, 700)
    if rng.random() < 0.12:  # hair, or the rim of spectacles
        for _ in range(rng.integers(1, 6)):
            arc = rng.uniform(-size, 2 * size, 2).tolist(), rng.uniform(size, 4 * size, 2).tolist(), rng.uniform(0, 180)
            cv2.ellipse(view, arc, (rng.uniform(0, 90),), int(rng.choice((1, 1, 2, 5))))
    return simulate_camera(view, rng)


def simulate_camera(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a random exposure, blur, noise and compression to a float32 square in 0-255, and return it as uint8."""
    size = len(view)
    view = 255 * (np.clip(view * np.exp(rng.normal(-0.1, 0.2)), 0, 255) / 255) ** float(np.exp(rng.normal(0, 0.35)))
    view = view.astype(np.float32)

    optics = rng.random()
    if optics < 0.25:
        view = cv2.GaussianBlur(view, (0, 0), rng.uniform(0.4, 2.4))
    elif optics < 0.35:  # few pixels, enlarged
        side = int(size / rng.uniform(1.3, 4))
        view = cv2.resize(cv2.resize(view, (side, side), interpolation=cv2.INTER_AREA), (size, size))
    elif optics < 0.4:  # motion
        view = cv2.blur(view, (2 * int(rng.integers(1, 6)) + 1, int(rng.choice((1, 3))))[:: rng.choice((1, -1))])
    elif optics < 0.5:  # sharpening
        view = view + (view - cv2.GaussianBlur(view, (0, 0), 2)) * rng.uniform(0.3, 1.5)
    if rng.random() < 0.5:
        view = view + smooth_noise(rng, size, int(rng.choice((size, size // 2)))) * rng.exponential(3.5)
    view = np.clip(view, 0, 255).astype(np.uint8)
    if rng.random() < 0.2:
        return np.asarray(
            cv2.imdecode(cv2.imencode(".jpg", view, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(15, 80))])[1], 0)
        )
    return view
