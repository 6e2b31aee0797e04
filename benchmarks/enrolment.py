"""How often the conflict check rejects a correctly labelled enrolment, and how often it detects a wrong label."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from timing import write_report

from keras_iris import Gallery, Template, load_encoder
from keras_iris.datasets import open_datasets
from keras_iris.evaluation.tables import Table
from keras_iris.gallery import Enrolment, EnrolmentConflictError
from keras_iris.pipeline import encode_samples
from keras_iris.segmentation.segmenter import load_segmenter

DATASET_NAMES = "casia-interval", "casia-lamp", "iitd", "ubiris"
RANDOM_ORDER_COUNT = 10
DUPLICATE_SUBJECT = "iitd", "183"  # (data set, subject)
HEADERS = [
    "Data set",
    "Rejected, in\nfile order",
    "In random\norders",
    "The same,\nwithout sides",
    "Unenrolled eye under an\nenrolled subject ID: accepted",
    "Enrolled eye under a\nnew subject ID: accepted",
]


def _encode_dataset(name: str) -> list[Enrolment]:
    """Return an enrolment for each val image that gives a template, with a source path in its subject's directory."""
    samples = [sample for sample in open_datasets(name)[0].split("val") if (name, sample.subject) != DUPLICATE_SUBJECT]
    results = encode_samples(samples, load_encoder(), load_segmenter(parallel=True))
    return [
        Enrolment(result, sample.subject, sample.side, str(Path(sample.subject, sample.path.name).absolute()))
        for sample, result in zip(samples, results, strict=True)
        if isinstance(result, Template)
    ]


def _find_conflicts(enrolments: Sequence[Enrolment], references: Sequence[Enrolment] = ()) -> list[bool]:
    """Return whether each of `enrolments` is rejected by a new gallery that contains `references`."""
    with tempfile.TemporaryDirectory() as directory, Gallery(Path(directory, "gallery.db"), create=True) as gallery:
        gallery.add(references)
        return [isinstance(result, EnrolmentConflictError) for result in gallery.enroll_all(enrolments)]


def _format_rate(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes):,} of {len(outcomes):,} ({np.mean(outcomes):.2%})"


def _measure_dataset(enrolments: Sequence[Enrolment]) -> list[str]:
    """Return the cells for `HEADERS`, without the first."""
    rng = np.random.default_rng(0)
    rejected: list[bool] = []
    rejected_without_sides: list[bool] = []
    accepted_wrong_eye: list[bool] = []
    accepted_new_subject: list[bool] = []
    for _ in range(RANDOM_ORDER_COUNT):
        shuffled = [enrolments[index] for index in rng.permutation(len(enrolments))]
        rejected += _find_conflicts(shuffled)
        rejected_without_sides += _find_conflicts([replace(enrolment, side="") for enrolment in shuffled])
        first_images = list(
            {(enrolment.subject, enrolment.side): enrolment for enrolment in reversed(shuffled)}.values()
        )
        last_images = list({(enrolment.subject, enrolment.side): enrolment for enrolment in shuffled}.values())
        for reference, other in pairwise(first_images):
            (is_rejected,) = _find_conflicts([replace(reference, template=other.template)], [reference])
            accepted_wrong_eye.append(not is_rejected)
        renamed = [
            replace(enrolment, subject=f"new {enrolment.subject}")
            for enrolment in last_images
            if enrolment not in first_images
        ]
        accepted_new_subject += [not is_rejected for is_rejected in _find_conflicts(renamed, first_images)]
    columns = _find_conflicts(enrolments), rejected, rejected_without_sides, accepted_wrong_eye, accepted_new_subject
    return [_format_rate(column) for column in columns]


def main() -> None:
    """Enrol the val splits, and write benchmarks/enrolment.md."""
    rows = [[name, *_measure_dataset(_encode_dataset(name))] for name in DATASET_NAMES]
    notes = [
        "Each data set's val images that give a template are enrolled into an empty gallery, in file order and in "
        f"{RANDOM_ORDER_COUNT} seeded random orders. Without sides, both eyes of a subject are in one directory.",
        "For the last two columns, an enrolled eye has one template. These splits are in the calibration data of the "
        "encoder's thresholds, except ubiris, whose images are distant colour photographs that rarely match.",
        "Subject 183 of iitd is subject 053 under another subject ID. Its images are excluded.",
    ]
    table = Table("The val splits", HEADERS, rows, 1)
    write_report("enrolment", "The conflict check at enrolment", [table], notes, ["numpy"])


if __name__ == "__main__":
    main()
