"""The rule by which a new template contradicts the enrolled templates of its own subject."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from keras_iris.datasets.sample import format_eye_name
from keras_iris.gallery.store import Enrolment
from keras_iris.matching.clusters import label_clusters
from keras_iris.matching.comparison import compare_all
from keras_iris.matching.thresholds import Threshold

# The highest rate at which a different eye passes as the enrolled one. It is far above the rate of a verification,
# because the subject is already claimed and a poor capture of the enrolled eye must pass.
SAME_EYE_FMR = 1e-2


class EnrolmentConflictError(ValueError):
    """A template matches another enrolled eye, or contradicts the templates of its own subject."""


def find_contradiction(enrolment: Enrolment, enrolled: Sequence[Enrolment]) -> str | None:
    """Check a new template against its own subject's.

    It must match a template of its eye, if there is one. Without a side it may instead be the subject's second eye,
    provided that its file is in the same directory as an enrolled one. No subject has a third eye.

    Args:
        enrolment: the new template, with a normalized subject and side.
        enrolled: all stored templates of that subject.

    Returns:
        A description of the contradiction, or None.
    """
    same_side = [stored for stored in enrolled if enrolment.side and stored.side == enrolment.side]
    candidates = same_side or [stored for stored in enrolled if not (enrolment.side and stored.side)]
    if not candidates:
        return None
    threshold = enrolment.template.encoder.threshold(SAME_EYE_FMR / len(candidates))
    distance = float(compare_all([enrolment.template], [stored.template for stored in candidates]).min())
    if distance < threshold.distance:
        return None
    reason = (
        f"the image matches no enrolled template of {format_eye_name(enrolment.subject, enrolment.side)!r}: "
        f"the lowest distance is {distance:.3f}, over {threshold.distance:.3f}"
    )
    if same_side:
        return reason
    if _has_two_eyes(enrolled, threshold):
        return f"{reason}, and the subject already has two different eyes"
    if enrolment.side or _is_in_enrolled_directory(enrolment, enrolled):
        return None
    return f"{reason}; if it shows the subject's other eye, specify its side"


def _has_two_eyes(enrolled: Sequence[Enrolment], threshold: Threshold) -> bool:
    """Return whether the templates have both sides, or form several clusters of matches."""
    sides = np.array([stored.side for stored in enrolled])
    if "L" in sides and "R" in sides:
        return True
    is_same_side = (sides[:, None] == sides) & (sides != "")
    is_same_eye = is_same_side | (compare_all([stored.template for stored in enrolled]) < threshold.distance)
    clusters = label_clusters(len(enrolled), (row[index + 1 :] for index, row in enumerate(is_same_eye)))
    return bool(clusters.any())


def _is_in_enrolled_directory(enrolment: Enrolment, enrolled: Sequence[Enrolment]) -> bool:
    source = PurePath(enrolment.source)
    return source.is_absolute() and any(PurePath(stored.source).parent == source.parent for stored in enrolled)
