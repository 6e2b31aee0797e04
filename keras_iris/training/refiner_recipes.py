"""A refiner's layout before training, its training profiles, and the sheets that it trains on."""

from __future__ import annotations

import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from msgspec import structs

from keras_iris.encoding.encoder import Encoder
from keras_iris.encoding.filtering import planes_of
from keras_iris.encoding.refiner import Convolution, Refiner
from keras_iris.encoding.sheet import unroll
from keras_iris.errors import CaptureError
from keras_iris.segmentation.eye import Eye
from keras_iris.training.recapture import recapture

WIDTH = 32
ROWS_A_RING = 6


def with_refiner(encoder: Encoder) -> Encoder:
    """The encoder if it has a refiner, or else its bank of filters under one that has no weights yet."""
    if encoder.refiner:
        return encoder
    if not encoder.contrast or encoder.sampling.rows != ROWS_A_RING * encoder.rings:
        raise ValueError(f"a refiner needs a bank with a contrast and {ROWS_A_RING} rows a ring, such as gabor-bank")
    refiner = Refiner(
        stem=(Convolution(8, (4, 5), stride=2), Convolution(WIDTH, (5, 3), stride=3)),
        merge=Convolution(WIDTH, (1, 3)),
        blocks=tuple(Convolution(WIDTH, (3, 3), dilation=dilation) for dilation in (2, 5)),
        head=Convolution(2 * len(encoder.filters)),
    )
    return structs.replace(encoder, refiner=refiner, cover=0.5, floor=0.0, fragile=0.0, calibration=None)


@dataclass(frozen=True)
class RefinerRecipe:
    """How long and on what a refiner trains.

    Attributes:
        eyes, sheets: in a batch, and of each of those eyes.
        recaptures: degraded copies of each image.
        clean: the share of the sheets in a batch that are not degraded.
        rate: AdamW's highest, on a cosine schedule.
    """

    profile: str
    steps: int
    eyes: int = 10
    sheets: int = 5
    recaptures: int = 3
    clean: float = 0.5
    rate: float = 6e-3
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in ("steps", 1), ("seed", 0):
            if getattr(self, name) < least:
                raise ValueError(f"{name} must be at least {least}. Received: {getattr(self, name)}")


PROFILES = {x.profile: x for x in (RefinerRecipe("cpu", 3000), RefinerRecipe("smoke", 3, 3, 2, recaptures=1))}
FINE_TUNING = 0.1  # of the rate, for a refiner that has weights
BLUR = 1 / 40  # of the iris's radius: the σ of the copies that calibrate a refiner


def refiner_recipe(profile: str, start: Encoder, *, steps: int | None = None, seed: int | None = None) -> RefinerRecipe:
    if profile not in PROFILES:
        raise ValueError(f"a refiner's profile must be one of {', '.join(PROFILES)}. Received: {profile!r}")
    recipe = PROFILES[profile]
    rate = recipe.rate * (FINE_TUNING if start.refiner and start.refiner.head.weights else 1)
    return replace(recipe, steps=recipe.steps if steps is None else steps, rate=rate, seed=seed or 0)


class Sheets(NamedTuple):
    """Of one image: its float16 planes as it is, then those of its degraded copies; its own grain; and the same
    of a blurred copy, which does not train."""

    planes: list[np.ndarray]
    grain: float
    blurred: Sheets | None = None

    @classmethod
    def of(cls, image: np.ndarray, eye: Eye, encoder: Encoder, recipe: RefinerRecipe) -> Sheets:
        """Raises `CaptureError` if the image gives no template. A copy that gives none is left out."""
        sheet, rng = unroll(image, eye, encoder), np.random.default_rng((recipe.seed, zlib.crc32(image.tobytes())))
        planes = [planes_of(sheet)]
        for _ in range(recipe.recaptures):
            with suppress(CaptureError):
                planes.append(planes_of(unroll(*recapture(image, eye, rng), encoder)))
        blurred = None
        with suppress(CaptureError):
            soft = unroll(cv2.GaussianBlur(image, (0, 0), BLUR * eye.iris.radius), eye, encoder)
            blurred = cls([planes_of(soft).astype(np.float16)], soft.measures.orientation_coherence)
        return cls([x.astype(np.float16) for x in planes], sheet.measures.orientation_coherence, blurred)
