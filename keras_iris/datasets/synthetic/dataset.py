"""Labelled data sets of synthetic eyes on disk."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from keras_iris.datasets.manifest import write_manifest
from keras_iris.datasets.sample import Sample
from keras_iris.datasets.synthetic.rendering import SyntheticEye, render
from keras_iris.images import write_image
from keras_iris.utils.parallel import map_in_threads
from keras_iris.utils.validation import validate_integer

_IDENTITIES_PER_SEED = 1_000_000
HARD_SUBJECT_COUNTS = {"train": 10, "val": 20, "test": 75}
HARD_SEED = 1000  # keeps its identities apart from those of `write_dataset` with a small seed


def write_dataset(output_directory: str | Path, *, subjects: int, captures: int, seed: int = 0) -> Path:
    """Write a labelled data set of cooperative captures: PNG images and masks of both eyes of each subject.

    Every third subject is in colour. With three or more subjects, a fifth of them (at least one) are in `val` and as
    many in `test`.

    Args:
        output_directory: The directory for the images, the masks and `manifest.csv`. It is created if necessary.
        subjects: The number of subjects.
        captures: The number of images of each eye.
        seed: Selects the identities. They start at 1,000,000 × (seed + 1), which reserves the first million for
            training.

    Returns:
        The path of the manifest.

    Raises:
        ValueError: If `subjects` is not an integer from 1 to 500,000, `captures` is not a positive integer, or `seed`
            is not a non-negative integer.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     manifest = write_dataset(directory, subjects=1, captures=1)
        ...     sorted(path.name for path in manifest.parent.glob("images/*"))
        ['s0-0000_L_00.png', 's0-0000_R_00.png']
    """
    validate_integer("subjects", subjects, 1)
    validate_integer("captures", captures, 1)
    validate_integer("seed", seed, 0)
    if subjects > _IDENTITIES_PER_SEED // 2:
        raise ValueError(f"`subjects` must be at most {_IDENTITIES_PER_SEED // 2}. Received: subjects={subjects}")
    held_out_count = max(1, subjects // 5) if subjects >= 3 else 0
    splits = ["train"] * (subjects - 2 * held_out_count) + ["val"] * held_out_count + ["test"] * held_out_count
    return _write_samples(Path(output_directory), splits, captures, seed, _render_cooperative_eye)


def write_hard_dataset(output_directory: str | Path) -> Path:
    """Write a fixed data set of non-cooperative captures: two 320×240 images of both eyes of each subject.

    Every second subject is in colour. Each image has at least one of glasses, blur, an off-axis gaze and a small iris.
    The boundaries are labelled as filled ellipses, since an off-axis iris is not circular.

    Args:
        output_directory: The directory for the images, the labels and `manifest.csv`.

    Returns:
        The path of the manifest. Its splits have the numbers of subjects in `HARD_SUBJECT_COUNTS`.
    """
    splits = [split for split, subject_count in HARD_SUBJECT_COUNTS.items() for _ in range(subject_count)]
    return _write_samples(Path(output_directory), splits, 2, HARD_SEED, _render_hard_eye, has_regions=True)


def _render_cooperative_eye(subject: int, identity: int, capture: int) -> SyntheticEye:
    rng = np.random.default_rng([3, identity, capture])
    size = (400, 300) if subject % 2 else (320, 240)
    radius = size[1] * rng.uniform(0.22, 0.34)
    gaze = rng.uniform(-4, 4, 2)
    return render(identity, capture, size=size, colour=subject % 3 == 2, iris_radius=radius, gaze=gaze)


def _render_hard_eye(subject: int, identity: int, capture: int) -> SyntheticEye:
    rng = np.random.default_rng([4, identity, capture])
    condition_bits = rng.integers(1, 16)  # every non-empty subset of the four conditions is equally likely
    has_glasses, is_blurred, is_off_axis, is_small = (bool(condition_bits >> bit & 1) for bit in range(4))
    radius = rng.uniform(16, 32) if is_small else rng.uniform(40, 80)
    overrides: dict[str, object] = {"iris_radius": radius, "glasses": has_glasses}
    if is_blurred:
        overrides["blur"] = radius * rng.uniform(0.03, 0.06)
        overrides["motion"] = radius * rng.uniform(0, 0.2)
    if is_off_axis:
        overrides["gaze"] = rng.choice((-1, 1)) * rng.uniform(20, 35), rng.uniform(-15, 15)
    return render(identity, capture, size=(320, 240), colour=subject % 2 == 1, **overrides)


def _write_samples(
    output_directory: Path,
    splits: Sequence[str],
    capture_count: int,
    seed: int,
    render_eye: Callable[[int, int, int], SyntheticEye],
    *,
    has_regions: bool = False,
) -> Path:
    """Write one subject for each entry of `splits`. `render_eye` takes the subject, identity and capture numbers."""

    def write_sample(key: tuple[int, str, int]) -> Sample:
        subject, side, capture = key
        identity = _IDENTITIES_PER_SEED * (seed + 1) + 2 * subject + (side == "R")
        eye = render_eye(subject, identity, capture)
        mask, pupil, iris = eye.labels.mask, eye.labels.pupil, eye.labels.iris
        assert mask is not None and pupil is not None and iris is not None
        name = f"s{seed}-{subject:04d}"

        def write_png(subdirectory: str, pixels: np.ndarray) -> Path:
            path = output_directory / subdirectory / f"{name}_{side}_{capture:02d}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            write_image(path, pixels)
            return path

        return Sample(
            path=write_png("images", eye.image),
            subject=name,
            side=side,
            split=splits[subject],
            mask=write_png("masks", mask),
            pupil=pupil.as_circle(),
            iris=iris.as_circle(),
            pupil_region=write_png("pupil_edge_mask", pupil.draw_mask(mask.shape)) if has_regions else None,
            iris_region=write_png("iris_edge_mask", iris.draw_mask(mask.shape)) if has_regions else None,
        )

    samples = list(map_in_threads(write_sample, product(range(len(splits)), "LR", range(capture_count))))
    write_manifest(output_directory / "manifest.csv", samples)
    return output_directory / "manifest.csv"
