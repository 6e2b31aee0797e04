"""The parameters that vary between captures of one eye."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

_FIELD_RANGES = {
    "iris_radius": (2, 2000),
    "centre": (-10_000, 10_000),
    "dilation": (0.1, 0.85),
    "rotation_deg": (-360, 360),
    "gaze": (-45, 45),
    "openness": (0, 1),
    "glare": (0, 1),
    "blur": (0, 50),
    "motion": (0, 100),
    "noise": (0, 1),
    "hair": (0, 1),
}


@dataclass(frozen=True)
class Capture:
    """The pose of the eye and the capture conditions. Directions are as displayed.

    Attributes:
        iris_radius: In pixels. With an off-axis gaze, the semi-major axis.
        centre: The (x, y) of the iris, in pixels.
        dilation: The ratio of the pupil radius to the iris radius.
        rotation_deg: The anticlockwise rotation of the whole face about `centre`, in degrees.
        gaze: The degrees to the right and up, before the rotation.
        openness: From 0 (closed) to 1 (wide open).
        glasses: Whether the subject wears glasses.
        glare: The size of the specular reflections on the cornea and the glasses, from 0 (none) to 1.
        blur: The σ of the defocus, in pixels.
        motion: The length of the motion blur, in pixels.
        noise: The σ of the sensor noise at mid-grey, as a fraction of white.
        hair: The amount of scalp hair over the face, from 0 to 1.

    Raises:
        ValueError: If a field is outside its range.
    """

    iris_radius: float
    centre: tuple[float, float]
    dilation: float
    rotation_deg: float
    gaze: tuple[float, float]
    openness: float
    glasses: bool
    glare: float
    blur: float
    motion: float
    noise: float
    hair: float

    def __post_init__(self) -> None:
        for name in _FIELD_RANGES:
            object.__setattr__(self, name, _validate_field(name, getattr(self, name)))


def _validate_field(name: str, value: object) -> Any:
    """Check a field's range and return it as Python floats: a NumPy float64 would promote the float32 canvas."""
    minimum, maximum = _FIELD_RANGES[name]
    array = np.asarray(value)
    is_pair = name in ("centre", "gaze")
    is_numeric = array.dtype.kind in "biuf" and array.shape == ((2,) if is_pair else ())
    if not is_numeric or not np.all((minimum <= array) & (array <= maximum)):
        expected = "two numbers" if is_pair else "a number"
        raise ValueError(f"`{name}` must be {expected} from {minimum} to {maximum}. Received: {name}={value!r}")
    return tuple(map(float, array)) if is_pair else float(array)


def keep_or_zero(rng: np.random.Generator, value: float, probability: float) -> float:
    """Randomly disable an optional feature.

    Args:
        rng: The source of randomness. Exactly one number is drawn.
        value: The feature's magnitude.
        probability: The probability that the feature is present.

    Returns:
        `value` with that probability, and otherwise 0.
    """
    return value if rng.random() < probability else 0.0


def sample_capture(rng: np.random.Generator, size: tuple[int, int], overrides: dict[str, Any]) -> Capture:
    """Draw the parameters of a usable capture at random.

    Args:
        rng: The source of randomness.
        size: The image's (width, height), in pixels.
        overrides: Values for fields of `Capture`. They change no other draw, but lengths scale with `iris_radius`.

    Returns:
        The parameters.

    Raises:
        ValueError: If an override is unknown or outside its range.
    """
    names = [field.name for field in fields(Capture)]
    if unknown := sorted(overrides.keys() - names):
        raise ValueError(f"`overrides` must be among {', '.join(names)}. Received: {', '.join(unknown)}")
    radius = min(size) * math.exp(rng.uniform(math.log(0.12), math.log(0.42)))
    radius = _validate_field("iris_radius", overrides.get("iris_radius", max(radius, 2)))
    x, y = ((length - 1) / 2 + rng.uniform(-0.5, 0.5) * max(length / 2 - 1.15 * radius, 0) for length in size)
    yaw, pitch = np.clip(rng.normal(0, (7, 4)), -18, 18)
    capture = Capture(
        iris_radius=radius,
        centre=(x, y),
        dilation=rng.triangular(0.2, 0.37, 0.65),
        rotation_deg=float(np.clip(rng.normal(0, 4), -10, 10)),
        gaze=(yaw, pitch),
        openness=rng.triangular(0.58, 0.82, 1),
        glasses=rng.random() < 0.15,
        glare=rng.uniform(0.1, 1),
        blur=0.35 + rng.uniform() ** 3 * radius * 0.018,
        motion=keep_or_zero(rng, min(rng.uniform(0, 0.06) * radius, 100), probability=0.12),
        noise=0.003 + 0.022 * rng.uniform() ** 2,
        hair=keep_or_zero(rng, rng.uniform(), probability=0.22),
    )
    return replace(capture, **overrides)
