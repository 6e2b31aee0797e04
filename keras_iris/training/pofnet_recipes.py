"""POFNet's layout before training, and its training profiles."""

from __future__ import annotations

from dataclasses import dataclass, replace

from msgspec import structs

from keras_iris.encoding.bar_code_template import network_of
from keras_iris.encoding.encoder import Encoder, EncoderSource, load_encoder
from keras_iris.encoding.pofnet import Dilobe, Layer, POFNet
from keras_iris.training.strips import TRIPLETS

BITS = 128, 256, 512
# Along the angle, along the radius, and the two diagonals.
_OFFSETS = (0.0, 1.0), (1.0, 0.0), (1.0, 1.5), (-1.0, 1.5)


def _dilobes(orientations: int, scale: float) -> tuple[Dilobe, ...]:
    """Each with its opposite, so that the ReLU loses nothing."""
    return tuple(Dilobe(s * down + 0, s * along + 0, scale) for down, along in _OFFSETS[:orientations] for s in (1, -1))


LAYERS = (
    Layer(_dilobes(4, 0.6), channels=4, pool=(1, 1)),
    Layer(_dilobes(4, 0.7), channels=8, pool=(2, 2)),
    Layer(_dilobes(2, 0.5), channels=16, pool=(2, 4)),
)


def untrained_encoder() -> Encoder:
    """`gabor-bank`'s sheet and masks, read by a POFNet that has no weights yet."""
    network = POFNet(LAYERS, shrink=2, bits=BITS[-1], seed=0, views=9, step=2)
    changes = {"filters": (), "rings": 1, "turns": 4, "cover": 0.5, "fragile": 0.0}
    changes |= {"typical_bits": 1100.0, "smear": 250.0, "caution": 1.2}
    return structs.replace(load_encoder("gabor-bank"), name="pofnet", network=network, calibration=None, **changes)


def starting_encoder(init: EncoderSource | None = None, *, bits: int | None = None, seed: int | None = None) -> Encoder:
    """`init`, or else the untrained encoder, with `bits` and `seed` in place of its projection's."""
    if bits not in (None, *BITS):
        raise ValueError(f"bits must be one of {', '.join(map(str, BITS))}. Received: {bits}")
    encoder = load_encoder(init or untrained_encoder())
    changes = {name: value for name, value in {"bits": bits, "seed": seed}.items() if value is not None}
    return structs.replace(encoder, network=structs.replace(network_of(encoder), **changes))


@dataclass(frozen=True)
class EncoderRecipe:
    """How long and how fast POFNet trains. The paper gives none of these.

    Attributes:
        batch: the strips among which each step's 1,000 triplets are drawn.
        rate: Adam's, for the classifier. On triplets it starts at `triplet_rate` times this, and decays to 0.
    """

    profile: str
    classifier_steps: int
    triplet_steps: int
    batch: int = 50
    rate: float = 1e-2
    triplet_rate: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in ("batch", 4), ("seed", 0):
            if getattr(self, name) < least:
                raise ValueError(f"{name} must be at least {least}. Received: {getattr(self, name)}")
        if self.batch % 2 or TRIPLETS % self.batch:
            raise ValueError(f"batch must be an even divisor of {TRIPLETS}. Received: {self.batch}")


PROFILES = {
    recipe.profile: recipe
    for recipe in (
        EncoderRecipe("cpu", 800, 400),
        EncoderRecipe("paper", 4000, 2000, batch=200),
        EncoderRecipe("smoke", 3, 3, batch=10),
    )
}


def encoder_recipe(profile: str, *, steps: int | None = None, seed: int | None = None) -> EncoderRecipe:
    """A profile's recipe. `steps` replaces those of each stage."""
    if profile not in PROFILES:
        raise ValueError(f"profile must be one of {', '.join(PROFILES)}. Received: {profile!r}")
    if steps is not None and steps < 1:
        raise ValueError(f"steps must be at least 1. Received: {steps}")
    recipe = replace(PROFILES[profile], seed=seed or 0)
    return recipe if steps is None else replace(recipe, classifier_steps=steps, triplet_steps=steps)
