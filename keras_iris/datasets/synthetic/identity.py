"""The parameters that are constant across all captures of one eye."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from keras_iris.datasets.synthetic.capture import keep_or_zero
from keras_iris.datasets.synthetic.drawing import broadcast_colour
from keras_iris.datasets.synthetic.texture import generate_texture

_SKIN_TONES = np.array(
    [(0.93, 0.77, 0.7), (0.86, 0.64, 0.52), (0.72, 0.5, 0.36), (0.5, 0.32, 0.22), (0.28, 0.18, 0.14)]
)
_IRIS_COLOURS = [  # (fraction of identities, outer zone, inner zone)
    (0.30, (0.13, 0.08, 0.06), (0.15, 0.085, 0.055)),  # nearly black
    (0.28, (0.27, 0.15, 0.08), (0.3, 0.15, 0.06)),  # brown
    (0.12, (0.38, 0.32, 0.17), (0.42, 0.24, 0.09)),  # hazel
    (0.09, (0.33, 0.37, 0.31), (0.42, 0.34, 0.2)),  # green
    (0.13, (0.32, 0.41, 0.5), (0.45, 0.5, 0.54)),  # blue
    (0.08, (0.42, 0.47, 0.5), (0.48, 0.42, 0.32)),  # grey
]


@dataclass(frozen=True)
class Palette:
    """Reflectances in one spectral band, each float32 of shape (channels, 1, 1).

    Attributes:
        skin: Of the face.
        mucosa: Of the eyelid margins and the caruncle.
        sclera: Of the sclera.
        outer_iris: Of the iris outside the collarette.
        inner_iris: Of the iris inside the collarette.
        freckle: Of the iris freckles.
        hair: Of the eyelashes, the eyebrow and scalp hair.
    """

    skin: np.ndarray
    mucosa: np.ndarray
    sclera: np.ndarray
    outer_iris: np.ndarray
    inner_iris: np.ndarray
    freckle: np.ndarray
    hair: np.ndarray


@dataclass(frozen=True)
class Identity:
    """One eye and the face around it. Lengths are in iris radii.

    Attributes:
        number: The seed of all the other fields.
        texture: The iris pattern, from `generate_texture`.
        infrared: The reflectances in near infrared.
        visible: The reflectances in visible light.
        nasal_sign: +1 if the nose is to the right as displayed, which is a right eye; otherwise -1.
        pupil_offset: The pupil centre relative to the iris centre, as x + iy.
        limbus_width: The width of the transition from iris to sclera.
        half_width: Half the distance between the corners of the eye.
        upper_eyelid_height: The distance of the wide-open upper eyelid above the iris centre.
        lower_eyelid_depth: The distance of the lower eyelid below the iris centre.
        corner_offset: The mean distance of the corners below the iris centre.
        corner_tilt: The additional distance of the inner corner below the iris centre.
        skews: The skew of the upper and the lower eyelid towards the nose.
        roundness: The eyelids' deviation from a parabola; positive is rounder.
        crease_distance: From the upper eyelid's edge to its crease; 0 for a hooded eyelid without one.
    """

    number: int
    texture: np.ndarray
    infrared: Palette
    visible: Palette
    nasal_sign: int
    pupil_offset: complex
    limbus_width: float
    half_width: float
    upper_eyelid_height: float
    lower_eyelid_depth: float
    corner_offset: float
    corner_tilt: float
    skews: tuple[float, float]
    roundness: float
    crease_distance: float

    def create_rng(self, component: int) -> np.random.Generator:
        """Create a generator for details that are constant across captures.

        Args:
            component: A distinct number for each facial component, such as the sclera or the eyebrow.

        Returns:
            A new generator, whose seed depends only on `component` and the identity.
        """
        return np.random.default_rng([1, component, self.number])


@lru_cache(maxsize=16)
def generate_identity(number: int) -> Identity:
    """Generate an identity deterministically.

    Args:
        number: A non-negative integer. Even numbers are left eyes, and odd numbers right eyes.

    Returns:
        The identity. It is cached, so its arrays must not be modified.
    """
    rng = np.random.default_rng([0, number])
    return Identity(
        number=number,
        texture=generate_texture(rng),
        infrared=_sample_infrared_palette(rng),
        visible=_sample_visible_palette(rng),
        nasal_sign=1 if number % 2 else -1,
        pupil_offset=complex(*np.clip(rng.normal(0, 0.022, 2), -0.05, 0.05)),
        limbus_width=rng.uniform(0.06, 0.22),
        half_width=rng.uniform(2, 2.6),
        upper_eyelid_height=rng.uniform(0.92, 1.25),
        lower_eyelid_depth=rng.uniform(0.82, 1.15),
        corner_offset=rng.uniform(0.1, 0.4),
        corner_tilt=rng.uniform(-0.03, 0.3),
        skews=(rng.uniform(-0.15, 0.3), rng.uniform(-0.35, 0.05)),
        roundness=rng.uniform(-0.25, 0.35),
        crease_distance=keep_or_zero(rng, rng.uniform(0.25, 0.7), probability=0.68),
    )


def _sample_infrared_palette(rng: np.random.Generator) -> Palette:
    """Melanin is nearly transparent in this band: skin is pale, and the iris may be almost as bright as the sclera."""
    sclera = rng.uniform(0.58, 0.8)
    skin = sclera * rng.uniform(0.85, 1.3)
    iris = sclera * rng.uniform(0.42, 0.82)
    return Palette(
        skin=broadcast_colour(skin),
        mucosa=broadcast_colour(skin * 0.85),
        sclera=broadcast_colour(sclera),
        outer_iris=broadcast_colour(iris),
        inner_iris=broadcast_colour(iris * rng.uniform(0.85, 1.12)),
        freckle=broadcast_colour(iris * 0.75),
        hair=broadcast_colour(rng.uniform(0.04, 0.22)),
    )


def _sample_visible_palette(rng: np.random.Generator) -> Palette:
    tone = 4 * rng.uniform() ** 1.3
    skin = np.array([np.interp(tone, range(5), channel) for channel in _SKIN_TONES.T]) * rng.normal(1, 0.013, 3)
    probabilities = [probability for probability, _, _ in _IRIS_COLOURS]
    _, outer, inner = _IRIS_COLOURS[rng.choice(len(_IRIS_COLOURS), p=probabilities)]
    gain = rng.uniform(0.65, 1.1) * rng.normal(1, 0.025, 3)
    hair_lightness = rng.uniform() ** 3 * (1 - tone / 4)
    return Palette(
        skin=broadcast_colour(skin),
        mucosa=broadcast_colour(0.5 * skin + (0.38, 0.2, 0.2)),
        sclera=broadcast_colour(np.array([0.86, 0.83, 0.83]) - tone * rng.uniform() * np.array([0.025, 0.035, 0.06])),
        outer_iris=broadcast_colour(gain * outer),
        inner_iris=broadcast_colour(gain * inner),
        freckle=broadcast_colour(np.minimum(0.65 * gain * inner, (0.28, 0.15, 0.07))),
        hair=broadcast_colour(np.array([0.06, 0.05, 0.05]) + hair_lightness * np.array([0.32, 0.22, 0.13])),
    )
