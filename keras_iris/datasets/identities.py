"""Subjects and sides inferred from paths, for images that have none from a manifest or a public file name."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from keras_iris.datasets.csv_table import make_absolute
from keras_iris.datasets.discovery import is_below_manifest, read_samples
from keras_iris.datasets.layouts import is_image_directory, parse_identity
from keras_iris.datasets.sample import SIDES, Sample, format_eye_name
from keras_iris.images import read_record_side

MAX_LISTED_SUBJECTS = 5

_LAYOUT_HINT = (
    "each subject a directory, as in subjects/alice/left/1.png, or list the images and subjects in a manifest"
)
_SIDE_DIRECTORY = re.compile(r"(left|right|l|r)[ _-]?(?:eyes?|iris)?", re.IGNORECASE)
# A single letter before another word is an initial, as in john_r_smith.
_SIDE_WORD = re.compile(
    r"\b\d*(?:(left|right)(?:eye|iris)?\d*\b|([lr])(?:\d+\b|\b(?! (?!eye|iris)[a-z])))", re.IGNORECASE
)


def read_identities(
    sources: Sequence[str | Path], split: str | None = None, *, report: Callable[[str], object] | None = None
) -> list[Sample]:
    """List each image in the sources once, inferring a subject and a side from its path if it has no subject.

    The subject is the image's directory below the source. A directory or a word of the file name that is L, R, left or
    right gives the side. An image in the source directory itself, or in its `images` directory, keeps an empty subject.

    Args:
        sources: Images, directories and manifests.
        split: The only split to read. Default: all.
        report: Called with a message if several directories or manifests among `sources` name the same subject.

    Returns:
        The samples, in the order of `sources`.

    Raises:
        ValueError: If a source has no images, or its paths give an image an ambiguous identity.
    """
    samples_by_path: dict[Path, Sample] = {}
    source_counts: Counter[str] = Counter()
    for source in sources:
        source_path = make_absolute(source)
        is_manifest = source_path.suffix.lower() in (".csv", ".tsv")
        samples = read_samples(source, split)
        if not is_manifest:
            _reject_repeated_file_names(samples, source_path)
            samples = [
                sample if sample.subject else _infer_identity_from_path(sample, source_path) for sample in samples
            ]
        if is_manifest or source_path.is_dir():
            source_counts.update({sample.subject for sample in samples if sample.path not in samples_by_path} - {""})
        for sample in samples:
            sample = sample.apply_default_side(read_record_side(sample.path))
            previous = samples_by_path.setdefault(sample.path, sample)
            if (previous.subject, previous.side) != (sample.subject, sample.side):
                first = format_eye_name(previous.subject, previous.side)
                second = format_eye_name(sample.subject, sample.side)
                raise ValueError(f"{sample.path} is given twice, as {first!r} and as {second!r}")
    merged_subjects = sorted(subject for subject, count in source_counts.items() if count > 1)
    if merged_subjects and report:
        examples = ", ".join(map(repr, merged_subjects[:MAX_LISTED_SUBJECTS]))
        report(
            "Subject names that occur in several inputs are merged: "
            f"{len(merged_subjects):,} of {len(source_counts):,}, such as {examples}. If they are different subjects, "
            "pass the inputs' parent directory, or a manifest with distinct names."
        )
    return list(samples_by_path.values())


def _reject_repeated_file_names(samples: Sequence[Sample], source_path: Path) -> None:
    """A public data set uses each file name once, so a name that repeats in two directories identifies no subject."""
    first_paths: dict[tuple[str, str], Path] = {}
    for sample in samples:
        if parse_identity(sample.path).database:
            first_path = first_paths.setdefault((sample.subject, sample.path.stem.upper()), sample.path)
            if first_path.parent != sample.path.parent and not is_below_manifest(sample.path, source_path):
                raise ValueError(
                    f"{first_path} and {sample.path} have the same {parse_identity(sample.path).database} file name, "
                    f"which would merge both directories into subject {sample.subject!r}. List the images and their "
                    "subjects in a manifest, or rename the files"
                )


def require_subjects(samples: Sequence[Sample], remedy: str = "Give") -> None:
    """Check that every sample has a subject.

    Args:
        samples: The samples to check.
        remedy: The start of the message's last sentence, which continues "each subject a directory, ...".

    Raises:
        ValueError: If a sample's subject is empty.
    """
    if unlabelled_paths := [sample.path for sample in samples if not sample.subject]:
        raise ValueError(
            f"{len(unlabelled_paths)} of {len(samples)} images have no subject, such as {unlabelled_paths[0]}. "
            f"{remedy} {_LAYOUT_HINT}"
        )


def _infer_identity_from_path(sample: Sample, source_path: Path) -> Sample:
    """Return `sample` with the subject and the side that its path below `source_path` names."""
    if not sample.path.is_relative_to(source_path):
        return sample
    directory_names = sample.path.relative_to(source_path).parts[:-1]
    subject = "/".join(name for name in directory_names if not _SIDE_DIRECTORY.fullmatch(name))
    if is_image_directory(subject):
        subject = ""
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", sample.path.stem)
    side_matches = [*filter(None, map(_SIDE_DIRECTORY.fullmatch, directory_names)), *_SIDE_WORD.finditer(words)]
    sides = {SIDES[(match[1] or match[2]).lower()] for match in side_matches}
    if len(sides) > 1:
        raise ValueError(f"{sample.path} is named as both left and right; rename it, or give its side in a manifest")
    return replace(sample, subject=subject, side=sample.side or "".join(sides))
