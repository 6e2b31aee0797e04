"""Detection of wrong identity labels from an evaluation's distances."""

from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_iris.datasets.sample import format_eye_name
from keras_iris.errors import CaptureError
from keras_iris.evaluation.recognition import NEGLIGIBLE_FMR, Evaluation
from keras_iris.images import read_image
from keras_iris.matching.clusters import label_clusters
from keras_iris.matching.thresholds import SEARCH_FMR, compute_comparison_fmr

NON_MATED_FMR = 0.1  # A distance over this rate's threshold is typical of different eyes.
MAX_MIXED_FRACTION = 0.25  # of mated pairs; two eyes in every class give at least 0.5
MIN_CLOSER_FRACTION = 0.55  # of mated pairs, under the median non-mated distance; random labels give 0.5
MIN_MATED_PAIR_COUNT = 100  # with fewer, that fraction is too uncertain
MAX_DUPLICATE_FRACTION = 0.5  # of classes
_LAYOUT_HINT = "Give each eye its own directory, as in alice/left/1.png, or list the subjects and sides in a manifest"


class MisplacedFile(NamedTuple):
    """An image that matches another class, and at most half of its own.

    Attributes:
        path: The image file.
        eye: The name of its labelled class.
        matches: The name of the class that it matches.
    """

    path: str
    eye: str
    matches: str


class LabelAudit:
    """Compares the classes of an evaluation with the clusters of its matching images. It changes no metric.

    Args:
        evaluation: All pairs of a labelled set. Without a calibrated threshold, only masks are detected.

    Attributes:
        misplaced_files: The images that are in the wrong class.
        duplicate_classes: The entries of `Evaluation.find_suspected_label_errors` that misplaced files do not explain.
    """

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self._names = [format_eye_name(sample.subject, sample.side) for sample in evaluation.samples]
        self._clusters = self._find_clusters()
        self._is_misplaced = np.zeros(len(self._names), bool)
        self.misplaced_files: list[MisplacedFile] = []

        encoded_indexes = [
            index for index, template in enumerate(evaluation.templates) if not isinstance(template, CaptureError)
        ]
        class_sizes = Counter(self._names[index] for index in encoded_indexes)
        cluster_class_counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for index in encoded_indexes:
            cluster_class_counts[self._clusters[index]][self._names[index]] += 1
        class_clusters: defaultdict[str, set[int]] = defaultdict(set)
        for index in encoded_indexes:
            name = self._names[index]
            counts = cluster_class_counts[self._clusters[index]]
            if len(counts) > 1 and 2 * counts[name] <= class_sizes[name]:
                other_name = next(other for other, _ in counts.most_common() if other != name)
                self.misplaced_files.append(MisplacedFile(str(evaluation.samples[index].path), name, other_name))
                self._is_misplaced[index] = True
            else:
                class_clusters[name].add(self._clusters[index])
        self.duplicate_classes = {
            (first, second): false_match_count
            for (first, second), false_match_count in evaluation.find_suspected_label_errors().items()
            if class_clusters[first] & class_clusters[second]
        }

    def _find_clusters(self) -> np.ndarray:
        """Cluster the images: mated pairs link at the threshold of a search, non-mated ones at a negligible FMR."""
        evaluation = self._evaluation
        if not evaluation.threshold:
            return np.arange(len(self._names))
        largest_class_size = int(np.bincount(evaluation.trials.classes).max())
        mated_threshold = evaluation.encoder.threshold(compute_comparison_fmr(SEARCH_FMR, largest_class_size)).distance
        non_mated_threshold = evaluation.encoder.threshold(NEGLIGIBLE_FMR).distance
        later_matches = (
            distances < np.where(is_mated, mated_threshold, non_mated_threshold)
            for _, distances, is_mated in evaluation.trials.iter_rows()
        )
        return label_clusters(len(self._names), later_matches)

    def find_fatal_error(self) -> str | None:
        """Check for labelling errors that would invalidate the metrics.

        Returns:
            A message that describes the first such error and its remedy, or None.
        """
        if masks := [path for path, _ in self._evaluation.list_failures() if _is_binary_image(path)]:
            return f"{len(masks):,} of the images are binary masks, such as {masks[0]}. Move them out of the input"
        if not self._evaluation.threshold:
            return None
        duplicate_names = {name for pair in self.duplicate_classes for name in pair}
        class_count = len(set(self._names))
        if len(duplicate_names) > MAX_DUPLICATE_FRACTION * class_count:
            first, second = next(iter(self.duplicate_classes))
            return (
                f"{len(duplicate_names):,} of {class_count:,} eyes also occur under another name, such as {first!r} "
                f"and {second!r}. Give each subject one directory, or list the subjects in a manifest"
            )
        return self._find_mixed_classes() or self._find_random_labels()

    def _find_mixed_classes(self) -> str | None:
        """Return a message if many mated pairs are between different eyes."""
        threshold = self._evaluation.encoder.threshold(NON_MATED_FMR).distance
        # An image that matches another one is a usable capture, so its quality does not explain a high distance.
        is_usable = (np.bincount(self._clusters)[self._clusters] > 1) & ~self._is_misplaced
        mated_count = 0
        mixed_counts: Counter[str] = Counter()
        for index, distances, is_mated in self._evaluation.trials.iter_rows():
            is_compared = is_mated & np.isfinite(distances)
            is_distant = is_compared & (distances >= threshold)
            mated_count += int(is_compared.sum())
            if is_usable[index]:
                is_other_eye = is_usable[index + 1 :] & (self._clusters[index + 1 :] != self._clusters[index])
                mixed_counts[self._names[index]] += int((is_distant & is_other_eye).sum())
        if mixed_counts.total() > MAX_MIXED_FRACTION * mated_count:
            return (
                f"{mixed_counts.total():,} of {mated_count:,} mated pairs are between different eyes that share a "
                f"name, such as {mixed_counts.most_common(1)[0][0]!r}. {_LAYOUT_HINT}"
            )
        return None

    def _find_random_labels(self) -> str | None:
        """Return a message if mated pairs are no closer than non-mated ones."""
        trials = self._evaluation.trials
        mated, non_mated = trials.completed_genuine, trials.completed_impostors
        if len(mated) < MIN_MATED_PAIR_COUNT or not len(non_mated):
            return None
        closer_fraction = np.mean(mated < non_mated[len(non_mated) // 2])
        if closer_fraction >= MIN_CLOSER_FRACTION:
            return None
        return (
            f"mated pairs are no closer than non-mated ones: {closer_fraction:.0%} of {len(mated):,} are under the "
            f"median non-mated distance. {_LAYOUT_HINT}"
        )

    def to_record(self) -> dict[str, Any]:
        """Return the findings as entries of summary.json."""
        duplicates = [{"eyes": list(pair), "false_matches": count} for pair, count in self.duplicate_classes.items()]
        misplaced_files = [file._asdict() for file in self.misplaced_files]
        return {"suspected_label_errors": duplicates, "misplaced_files": misplaced_files}


def _is_binary_image(path: Path) -> bool:
    with suppress(CaptureError):
        return len(np.unique(read_image(path))) == 2
    return False
