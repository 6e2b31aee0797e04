"""The training profiles."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from keras_iris.architecture import Architecture


@dataclass(frozen=True)
class Recipe:
    """Everything but the data that decides a trained network. The defaults are the paper's (Section V-A).

    The light network has its own augmentation and optimizer (AdamW); `crop` does not apply to it.

    Attributes:
        synthetic: how many synthetic eyes join the training images.
        fit_circles: give an image that has only a mask model-labelled circles, fitted to that mask.
        bfloat16: compute in bfloat16 on a processor that has instructions for it. A GPU that has them always does.
    """

    profile: str = "paper"
    architecture: Architecture = Architecture()  # noqa: RUF009 (frozen)
    pretrained: bool = True
    steps: int = 30_000
    batch: int = 4
    crop: int = 321
    rate: float = 1e-3
    loss_weights: tuple[float, float, float] = (10, 1, 1)
    synthetic: int = 0
    fit_circles: bool = True
    bfloat16: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, least in ("steps", 1), ("batch", 1), ("synthetic", 0), ("seed", 0):
            if getattr(self, name) < least:
                raise ValueError(f"{name} must be at least {least}. Received: {getattr(self, name)}")
        if not self.rate > 0:
            raise ValueError(f"rate must be above 0. Received: {self.rate}")


PROFILES = {
    recipe.profile: recipe
    for recipe in (
        Recipe(),
        Recipe("cpu", Architecture(width=1 / 8), steps=3000, rate=1e-2, synthetic=600, bfloat16=True),
        Recipe("smoke", Architecture(width=1 / 16), pretrained=False, steps=3, batch=2, crop=65),
        Recipe(
            "light",
            Architecture("resnet18", attention="none"),
            steps=3000,
            batch=8,
            rate=1e-3,
            loss_weights=(10, 2, 3),
            synthetic=2000,
            bfloat16=True,
        ),
    )
}


MFCN = {"encoder": "mfcn", "attention": "none", "task": "segmentation"}  # the changes that give the baseline


def recipe_for(profile: str, **changes: Any) -> Recipe:
    """A profile's recipe, with changes to its fields or its architecture's. A change of None is no change."""
    if profile not in PROFILES:
        raise ValueError(f"profile must be one of {', '.join(PROFILES)}. Received: {profile!r}")
    recipe = PROFILES[profile]
    changes = {name: value for name, value in changes.items() if value is not None}
    structural = {name: changes.pop(name) for name in vars(recipe.architecture) if name in changes}
    return replace(recipe, architecture=replace(recipe.architecture, **structural), **changes)
