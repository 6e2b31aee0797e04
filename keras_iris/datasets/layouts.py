"""Identities, splits and label files, as the file and directory names of public data sets encode them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keras_iris.datasets.sample import SPLITS, Sample
from keras_iris.images import IMAGE_SUFFIXES

_IMAGE_DIRECTORIES = {"image", "images", "jpegimages"}
# For each label field of `Sample`, the siblings of an image directory that may contain it, in order of preference.
_LABEL_DIRECTORIES = {
    "mask": ("segmentationclass", "masks", "mask"),
    "pupil_region": ("pupil_edge_mask",),
    "iris_region": ("iris_edge_mask",),
    "params": ("ellipse_params", "circle_params"),
}
_SYSTEM_DIRECTORIES = {"__macosx", "$recycle.bin", "system volume information", "lost+found", "@eadir"}
RESULT_DIRECTORIES = ("predicted_masks", "overlays")  # what `keras-iris segment` writes
_EXCLUDED_DIRECTORIES = {*RESULT_DIRECTORIES, "normalized_images", "iris_edge", "pupil_edge"}.union(
    _SYSTEM_DIRECTORIES, *_LABEL_DIRECTORIES.values()
)
_EXCLUDED_SIBLINGS_OF_IMAGES = {"center", "inner", "outer", "classes", "labels"}
_MASK_WORD = r"(?:iris[_-]?)?(?:mask|seg|segmentation|gt|label)"
_MASK_STEM = re.compile(rf"(.+?)[ ._-]?{_MASK_WORD}|{_MASK_WORD}[ ._-]?(.+)")

# By the first digit of a CASIA v4 file name.
_CASIA_SUBSETS = {"1": "Interval", "2": "Lamp", "4": "Distance", "5": "Thousand", "6": "Syn"}
# By the IrisParseNet paper's name for a data set: the database of its file names, and a pattern for its directory.
_PAPER_DATASETS = {
    "CASIA": ("CASIA-Iris-Distance", r"casia(iris)?(v?4)?(distance)?"),
    "UBIRIS": ("UBIRIS.v2", r"ubiris(v?2)?|nice[i1]?"),
    "MICHE": ("MICHE-I", r"miche[i1]?"),
}
PAPER_NAMES = {database: name for name, (database, _) in _PAPER_DATASETS.items()}


class Identity(NamedTuple):
    """The identity that a public data set's file name encodes. An unknown field is "".

    Attributes:
        database: The database, such as "UBIRIS.v2". Each one numbers its subjects independently.
        subject: The subject's number, with at least three digits.
        side: "L" or "R".
    """

    database: str = ""
    subject: str = ""
    side: str = ""


def parse_identity(path: Path) -> Identity:
    """Parse a CASIA v4, UBIRIS.v2, MICHE-I or IIT Delhi file name.

    Args:
        path: The image file. It is not opened.

    Returns:
        The identity, whose fields are all empty for any other name.
    """
    stem = path.stem.upper()
    if match := re.match(r"S([12456])(\d{3})(?:([LR])|[DS])\d\d(?!\d)", stem):
        return Identity(f"CASIA-Iris-{_CASIA_SUBSETS[match[1]]}", match[2], match[3] or "")
    if match := re.match(r"C(\d+)_S\d+_I\d+", stem):
        class_number = int(match[1])
        return Identity("UBIRIS.v2", f"{(class_number + 1) // 2:03}", "LR"[class_number % 2])
    if match := re.match(r"(\d+)_(?:IP5|GS4|GT2)_(?:IN|OU)_[FR]_([LR])I_\d", stem):
        return Identity("MICHE-I", match[1].zfill(3), match[2])
    if match := re.fullmatch(r"(\d{3})/\d\d_([LR])", f"{path.parent.name}/{stem}"):
        return Identity("IITD", match[1], match[2])
    return Identity()


def assign_split(subject: str) -> str:
    """Assign a numbered subject to a split by the last digit: 70% train, 10% val and 20% test.

    Args:
        subject: A decimal number, such as "013".

    Returns:
        One of `SPLITS`.
    """
    digit = int(subject) % 10
    if digit in (0, 5):
        return "test"
    return "val" if digit == 3 else "train"


def filter_eye_directories(names: Sequence[str]) -> list[str]:
    """Select the subdirectories that may contain eye images.

    Args:
        names: The names of all subdirectories of one directory.

    Returns:
        `names` without hidden and system directories, and those of labels, results and normalized images.
    """
    excluded = _EXCLUDED_DIRECTORIES
    if any(name.lower() in _IMAGE_DIRECTORIES for name in names):
        excluded = excluded | _EXCLUDED_SIBLINGS_OF_IMAGES
    return [name for name in names if not name.startswith(".") and name.lower() not in excluded]


def is_image_directory(relative_path: str) -> bool:
    """Check whether a directory belongs to a data set's layout, and so is not a subject's name.

    Args:
        relative_path: A POSIX path below the source directory.

    Returns:
        True for paths such as `images` and `train/images`.
    """
    names = set(relative_path.lower().split("/")) - set(SPLITS)
    return bool(names) and names <= _IMAGE_DIRECTORIES


def _find_sidecar_masks(names: Sequence[str]) -> dict[str, str]:
    """Return the lower-case stem of the image for each file name that is its mask, as 0_mask.png is of 0.jpg."""
    stems = {name: Path(name).stem.lower() for name in names}
    known_stems = set(stems.values())
    matches = {name: _MASK_STEM.fullmatch(stem) for name, stem in stems.items()}
    image_stems = {name: match[1] or match[2] for name, match in matches.items() if match}
    return {name: stem for name, stem in image_stems.items() if stem in known_stems}


def build_samples(directory: Path, names: Sequence[str]) -> tuple[Path | None, list[Sample]]:
    """Build the samples of one directory, with the identities and label files that its layout gives them.

    Args:
        directory: An absolute path.
        names: The names of image files in `directory`.

    Returns:
        The root of the labelled data set whose image directory this is (None if there is none), and a sample for each
        file that is not another image's mask.
    """
    label_files = _find_label_files(directory, {Path(name).stem.lower() for name in names})
    parent_name = directory.parent.name.lower()
    directory_split = parent_name if label_files and parent_name in SPLITS else ""
    sidecar_masks = _find_sidecar_masks(names)
    masks_by_stem = {stem: name for name, stem in sidecar_masks.items()}
    samples = []
    for name in names:
        if name in sidecar_masks:
            continue
        path = directory / name
        _, subject, side = parse_identity(path)
        split = directory_split or (assign_split(subject) if subject else "")
        files = {field: stems.get(path.stem.lower()) for field, stems in label_files.items()}
        if not files.get("mask") and (mask_name := masks_by_stem.get(path.stem.lower())):
            files["mask"] = path.with_name(mask_name)
        samples.append(Sample(path, subject, side, split, pupil=None, iris=None, **files))
    if not label_files:
        return None, samples
    dataset_root = directory.parent.parent if directory_split else directory.parent
    return dataset_root, samples


def detect_paper_name(root: Path, samples: Sequence[Sample]) -> str | None:
    """Detect whether a data set is one of the three that the IrisParseNet authors labelled.

    Args:
        root: The data set's directory.
        samples: Its samples.

    Returns:
        "CASIA", "UBIRIS", "MICHE" or None.
    """
    if not any(sample.mask and sample.mask.parent.name.lower() == "segmentationclass" for sample in samples):
        return None
    databases = {parse_identity(sample.path).database for sample in samples} - {""}
    normalized_name = re.sub(r"[\W_]", "", root.name.lower())
    for name, (database, pattern) in _PAPER_DATASETS.items():
        if databases == {database} or (not databases and re.fullmatch(pattern, normalized_name)):
            return name
    return None


def _find_label_files(directory: Path, stems: set[str]) -> dict[str, dict[str, Path]]:
    """Find the label files for the lower-case `stems` beside an image directory, by `Sample` field and then stem."""
    if directory.name.lower() not in _IMAGE_DIRECTORIES:
        return {}
    siblings = {path.name.lower(): path for path in directory.parent.glob("*") if path.is_dir()}
    label_files: dict[str, dict[str, Path]] = {}
    for field, names in _LABEL_DIRECTORIES.items():
        suffixes = {".ini"} if field == "params" else IMAGE_SUFFIXES
        for name in filter(siblings.__contains__, names):
            files = label_files.setdefault(field, {})
            for file in sorted(entry.name for entry in os.scandir(siblings[name])):
                stem, _, extension = file.lower().rpartition(".")
                if stem in stems and f".{extension}" in suffixes:
                    files.setdefault(stem, siblings[name] / file)
    return label_files
