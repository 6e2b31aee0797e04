"""Enrolment, identification and duplicate detection."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from keras_iris.datasets.csv_table import make_absolute
from keras_iris.datasets.sample import format_eye_name, parse_side
from keras_iris.encoding.encoder import DEFAULT_ENCODER, Encoder, EncoderSource, load_encoder
from keras_iris.encoding.orientation import Orientation
from keras_iris.encoding.template import Template, validate_template
from keras_iris.errors import CaptureError
from keras_iris.gallery.conflicts import EnrolmentConflictError, find_contradiction
from keras_iris.gallery.search import find_matching_pairs, find_matching_templates
from keras_iris.gallery.store import Enrolment, EyeLabel, Store, normalize_subject
from keras_iris.image_sources import copy_image_source
from keras_iris.images import ImageSource, compute_image_digest, read_record_side
from keras_iris.matching.template_batch import TemplateBatch, iter_alignments
from keras_iris.matching.thresholds import SEARCH_FMR, Threshold, compute_comparison_fmr
from keras_iris.pipeline import encode

if TYPE_CHECKING:
    from keras_iris.gallery.shortlist import Shortlist

PRESELECTION_MIN_SIZE = 32_768  # templates; an exhaustive search of this many takes over 50 ms on two cores
PRESELECTION_ENCODERS = ("gabor-net", "gabor-bank")  # those whose pre-selection errors benchmarks/shortlist.py measures
ENROLMENT_BATCH_SIZE = 256  # enrolments in one transaction of `enroll_all`


class Match(NamedTuple):
    """An enrolled eye that matches a probe.

    Attributes:
        subject: the subject's name.
        side: "L", "R", or "" if unknown.
        distance: the distance from the probe to the eye's closest template.
        rotation_deg: the probe's anticlockwise rotation relative to that template, in degrees.
    """

    subject: str
    side: str
    distance: float
    rotation_deg: float


class EnrolledEye(NamedTuple):
    """One eye in a gallery.

    Attributes:
        subject: the subject's name.
        side: "L", "R", or "" if unknown.
        templates: the number of its templates.
        enrolled: the enrolment time of its latest template, in ISO 8601 format and UTC.
    """

    subject: str
    side: str
    templates: int
    enrolled: str


class Duplicate(NamedTuple):
    """One eye that is enrolled under two labels.

    Attributes:
        subject: the subject of the label that sorts first.
        side: the side of that label.
        other_subject: the subject of the other label.
        other_side: the side of the other label.
        distance: the lowest distance between templates of the two labels.
    """

    subject: str
    side: str
    other_subject: str
    other_side: str
    distance: float


class _Snapshot(NamedTuple):
    """A gallery's templates at one time, with their labels and, for pre-selection, their subsampled codes."""

    templates: TemplateBatch
    labels: list[EyeLabel]
    shortlist: Shortlist | None

    def find_matches(self, probe: TemplateBatch, fmr: float, start: int = 0) -> list[Match]:
        """Return the eyes that match `probe` among the templates from index `start` on, the closest first."""
        threshold = self.templates.encoder.threshold(compute_comparison_fmr(fmr, len(self.templates)))
        references = self.templates[start:]
        if not len(references):
            return []
        shortlist = None if start else self.shortlist
        indices, distances = find_matching_templates(probe, references, shortlist, threshold.distance)
        indices = indices[np.argsort(distances, kind="stable")]
        matches: dict[EyeLabel, Match] = {}
        for index, (distance, rotation_deg, *_) in zip(
            indices, iter_alignments(probe, references[indices]), strict=True
        ):
            subject, side = self.labels[start + index]
            probe_rotation_deg = 0.0 - rotation_deg  # Unary minus would give -0.0.
            matches.setdefault((subject, side), Match(subject, side, distance, probe_rotation_deg))
        return list(matches.values())


def _is_different_eye(first: EyeLabel, second: EyeLabel) -> bool:
    """Return whether two (subject, side) labels cannot be of one eye."""
    return first[0] != second[0] or {first[1], second[1]} == {"L", "R"}


class Gallery:
    """An enrolment database: labelled iris templates in one SQLite file that only its owner can read.

    Threads and processes may share a gallery. It stores the encoder that it was created with, and encodes every image
    with that encoder. Methods that access the file raise `ValueError` if it is corrupt or the gallery is closed, and
    `OSError` if it has been replaced or cannot be read or written.

    Args:
        path: the gallery file.
        create: whether to create the file if it does not exist.
        encoder: the encoder of a new gallery, as for `load_encoder`. For an existing gallery it must be None or the
            stored encoder.

    Raises:
        ValueError: `path` does not exist and `create` is false; the file is not a gallery, is corrupt or has a newer
            format; or `encoder` is uncalibrated or differs from the stored encoder.
        OSError: the file cannot be created or read.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as directory, Gallery(f"{directory}/gallery.db", create=True) as gallery:
        ...     print(len(gallery), gallery.encoder.name)
        0 gabor-net
    """

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False, encoder: EncoderSource | None = None):
        requested_encoder = load_encoder(encoder or DEFAULT_ENCODER)
        if create:
            requested_encoder.threshold(SEARCH_FMR)  # It raises for an uncalibrated encoder, which no search could use.
        self._store = Store(make_absolute(os.fspath(path)), requested_encoder if create else None)
        if encoder and requested_encoder.fingerprint != self.encoder.fingerprint:
            self.close()
            raise ValueError(
                f"`encoder` must be the gallery's own, and {path} contains templates of {self.encoder}. "
                f"Received: encoder={requested_encoder}"
            )

    @property
    def path(self) -> Path:
        """The absolute path of the gallery file."""
        return self._store.path

    @property
    def encoder(self) -> Encoder:
        """The encoder of every template in the gallery."""
        return self._store.encoder

    def close(self) -> None:
        """Release the cached templates. Any later access to the file raises `ValueError`."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        """Return the number of templates."""
        return self._store.count_templates()

    def enroll(
        self,
        image: ImageSource | Template,
        subject: str,
        side: str = "",
        *,
        force: bool = False,
        mirror: bool = False,
        roll_deg: float | None = None,
    ) -> bool:
        """Add a template of an eye, unless it conflicts with the gallery.

        Args:
            image: an image, as for `encode`, or a template of the gallery's encoder.
            subject: the subject's name.
            side: "L" or "R" for the subject's own left or right eye, or "" if unknown.
            force: whether to store the template without checking for conflicts.
            mirror: whether the image is flipped left to right.
            roll_deg: the eye's anticlockwise rotation in degrees, or None to estimate it.

        Returns:
            True if the template was stored. False if the eye already has an identical template, or one from a file
            with the same content.

        Raises:
            CaptureError: no template can be extracted from `image`.
            EnrolmentConflictError: the template matches another enrolled eye, or contradicts its subject's templates.
            ValueError: `subject` or `side` is invalid, or `image` is a template of another encoder.

        Example:
            >>> from tempfile import TemporaryDirectory
            >>> from keras_iris.datasets.synthetic import render
            >>> image = render(7, 0, iris_radius=110).image
            >>> with TemporaryDirectory() as directory, Gallery(f"{directory}/gallery.db", create=True) as gallery:
            ...     print(gallery.enroll(image, "alice", "L"), gallery.enroll(image, "alice", "L"))
            True False
        """
        image = copy_image_source(image)  # type: ignore[assignment]
        side = side or read_record_side(image)
        source = ""
        digest = ""
        if isinstance(image, str | os.PathLike):
            source = str(make_absolute(os.fspath(image)))
            digest = compute_image_digest(image)
        template = self._encode_image(image, side, mirror, roll_deg)
        (result,) = self.enroll_all([Enrolment(template, subject, side, source, digest)], force=force)
        if isinstance(result, EnrolmentConflictError):
            raise result
        return result

    def enroll_all(
        self, enrolments: Iterable[Enrolment], *, force: bool = False
    ) -> list[bool | EnrolmentConflictError]:
        """Enrol templates in order, checking each against the gallery and the earlier ones.

        Args:
            enrolments: the templates and their labels. They are committed in batches of `ENROLMENT_BATCH_SIZE`.
            force: whether to store them without checking for conflicts.

        Returns:
            For each enrolment, what `enroll` returns or the `EnrolmentConflictError` that it raises.

        Raises:
            ValueError: a label is invalid, or a template is of another encoder. Nothing is stored.

        Example:
            >>> from tempfile import TemporaryDirectory
            >>> from keras_iris.datasets.synthetic import render
            >>> template = encode(render(7, 0, iris_radius=110).image)
            >>> with TemporaryDirectory() as directory, Gallery(f"{directory}/gallery.db", create=True) as gallery:
            ...     gallery.enroll_all([Enrolment(template, "alice"), Enrolment(template, "bob")])  # doctest: +ELLIPSIS
            [True, EnrolmentConflictError("the image matches another enrolled eye, 'alice', at distance ...")]
        """
        normalized = [
            replace(enrolment, subject=normalize_subject(enrolment.subject), side=parse_side(enrolment.side))
            for enrolment in enrolments
        ]
        for enrolment in normalized:
            validate_template(enrolment.template).require_encoder(self.encoder)
        results: list[bool | EnrolmentConflictError] = []
        for batch in batched(normalized, ENROLMENT_BATCH_SIZE, strict=False):
            if force:
                with self._store.lock_for_writing():
                    results += [bool(self.add([enrolment])) for enrolment in batch]
            else:
                results += self._enroll_batch(batch)
        return results

    def _enroll_batch(self, enrolments: Sequence[Enrolment]) -> list[bool | EnrolmentConflictError]:
        """Search the gallery without the write lock, and under it only the templates that were added since."""
        probes = [TemplateBatch.from_templates([enrolment.template], self.encoder) for enrolment in enrolments]
        snapshot = self._load_snapshot(shortlist=None)
        searches = [snapshot.find_matches(probe, SEARCH_FMR) for probe in probes]
        results: list[bool | EnrolmentConflictError] = []
        with self._store.lock_for_writing():
            for enrolment, probe, matches in zip(enrolments, probes, searches, strict=True):
                current = self._load_snapshot(shortlist=None)
                if current.labels is snapshot.labels:
                    matches += current.find_matches(probe, SEARCH_FMR, start=len(snapshot.templates))
                else:  # The cache was reloaded, so the earlier matches may have been removed.
                    matches = current.find_matches(probe, SEARCH_FMR)
                if self._store.contains_enrolment(enrolment):
                    results.append(False)
                elif reason := self._find_conflict(enrolment, matches):
                    results.append(EnrolmentConflictError(reason))
                else:
                    results.append(bool(self.add([enrolment])))
        return results

    def _find_conflict(self, enrolment: Enrolment, matches: Sequence[Match]) -> str | None:
        for match in matches:
            if _is_different_eye((match.subject, match.side), (enrolment.subject, enrolment.side)):
                name = format_eye_name(match.subject, match.side)
                return f"the image matches another enrolled eye, {name!r}, at distance {match.distance:.3f}"
        return find_contradiction(enrolment, self._store.read_enrolments(enrolment.subject))

    def contains_file(self, digest: str, subject: str, side: str = "") -> bool:
        """Check whether an image file is already enrolled for an eye, without encoding it.

        Args:
            digest: the digest of the file's content, as in `Enrolment.digest`.
            subject: the subject's name.
            side: "L", "R", or "" if unknown.

        Returns:
            Whether that eye has a template with that digest.

        Raises:
            ValueError: `subject` or `side` is invalid.
        """
        return self._store.contains_file(digest, normalize_subject(subject), parse_side(side))

    def add(self, enrolments: Iterable[Enrolment]) -> int:
        """Store templates in one atomic transaction, without checking for conflicts.

        Args:
            enrolments: the templates and their labels. Those that are already stored are skipped.

        Returns:
            The number of templates that were stored.

        Raises:
            ValueError: a label is invalid, or a template is of another encoder. Nothing is stored.

        Example:
            >>> from tempfile import TemporaryDirectory
            >>> from keras_iris.datasets.synthetic import render
            >>> templates = [encode(render(identity, 0, iris_radius=110).image) for identity in (7, 8)]
            >>> with TemporaryDirectory() as directory, Gallery(f"{directory}/gallery.db", create=True) as gallery:
            ...     gallery.add([Enrolment(templates[0], "alice", "L"), Enrolment(templates[1], "bob", "L")])
            2
        """
        return self._store.add_enrolments(enrolments)

    def threshold(self, fmr: float = SEARCH_FMR) -> Threshold:
        """Compute the threshold that `identify` applies at the gallery's current size.

        Args:
            fmr: the maximum false-positive identification rate: the fraction of non-mated probes that get a match.

        Returns:
            The threshold, whose own `fmr` is the false match rate of each comparison.

        Raises:
            ValueError: `fmr` is outside (0, 0.1], or too low for any distance.

        Example:
            >>> from tempfile import TemporaryDirectory
            >>> with TemporaryDirectory() as directory, Gallery(f"{directory}/gallery.db", create=True) as gallery:
            ...     print(f"{gallery.threshold(1e-3).fmr:.0e}")
            1e-05
        """
        templates, _ = self._store.load_templates()
        return self.encoder.threshold(compute_comparison_fmr(fmr, len(templates)))

    def identify(
        self,
        image: ImageSource | Template,
        *,
        fmr: float = SEARCH_FMR,
        side: str = "",
        shortlist: bool | None = None,
        mirror: bool = False,
        roll_deg: float | None = None,
    ) -> list[Match]:
        """Search the gallery for the eye in an image.

        Args:
            image: the probe: an image, as for `encode`, or a template of the gallery's encoder.
            fmr: the maximum false-positive identification rate: the fraction of non-mated probes that get a match.
            side: "L" or "R", to select an eye if the image shows two.
            shortlist: whether to pre-select candidates and compare only those in full. Pre-selection can cause a false
                non-match, but not a false match. None enables it in a `gabor-net` or `gabor-bank` gallery of at least
                32,768 templates.
            mirror: whether the image is flipped left to right.
            roll_deg: the eye's anticlockwise rotation in degrees, or None to estimate it.

        Returns:
            The matching eyes, the closest first. The list is empty if no enrolled eye matches.

        Raises:
            CaptureError: no template can be extracted from `image`.
            ValueError: an argument is invalid, or `image` is a template of another encoder.

        Example:
            >>> from tempfile import TemporaryDirectory
            >>> from keras_iris.datasets.synthetic import render
            >>> reference, mated, non_mated = (render(*key, iris_radius=110).image for key in [(7, 0), (7, 1), (8, 0)])
            >>> with TemporaryDirectory() as directory, Gallery(f"{directory}/gallery.db", create=True) as gallery:
            ...     _ = gallery.enroll(reference, "alice", "L")
            ...     print([match.subject for match in gallery.identify(mated)], gallery.identify(non_mated))
            ['alice'] []
        """
        probe = TemplateBatch.from_templates([self._encode_image(image, side, mirror, roll_deg)], self.encoder)
        return self._load_snapshot(shortlist).find_matches(probe, fmr)

    def _load_snapshot(self, shortlist: bool | None) -> _Snapshot:
        templates, labels = self._store.load_templates()
        if self._should_preselect(shortlist, len(templates)):
            return _Snapshot(*self._store.load_templates_with_shortlist())
        return _Snapshot(templates, labels, None)

    def eyes(self) -> list[EnrolledEye]:
        """List the enrolled eyes.

        Returns:
            One entry for each (subject, side), sorted by both.

        Example:
            >>> from tempfile import TemporaryDirectory
            >>> from keras_iris.datasets.synthetic import render
            >>> with TemporaryDirectory() as directory, Gallery(f"{directory}/gallery.db", create=True) as gallery:
            ...     _ = gallery.enroll(render(7, 0, iris_radius=110).image, "alice", "L")
            ...     [(eye.subject, eye.side, eye.templates) for eye in gallery.eyes()]
            [('alice', 'L', 1)]
        """
        return [EnrolledEye(*row) for row in self._store.summarize_eyes()]

    def remove(self, *subjects: str, side: str = "") -> int:
        """Erase subjects' templates and names, and rebuild the file so that none of their bytes remain.

        Args:
            *subjects: the subjects' names.
            side: "L" or "R" to erase only that eye of each subject.

        Returns:
            The number of templates that were erased.

        Raises:
            ValueError: a subject has no such template. Nothing is erased.
            OSError: the file cannot be written, or cannot be rebuilt after the removal.

        Example:
            >>> from tempfile import TemporaryDirectory
            >>> from keras_iris.datasets.synthetic import render
            >>> with TemporaryDirectory() as directory, Gallery(f"{directory}/gallery.db", create=True) as gallery:
            ...     _ = gallery.enroll(render(7, 0, iris_radius=110).image, "alice", "L")
            ...     print(gallery.remove("alice"), len(gallery))
            1 0
        """
        unique_subjects = list(dict.fromkeys(map(normalize_subject, subjects)))
        return self._store.remove_subjects(unique_subjects, parse_side(side))

    def compute_duplicate_threshold(self, fmr: float = SEARCH_FMR) -> Threshold:
        """Compute the threshold that `duplicates` applies at the gallery's current size.

        Args:
            fmr: the maximum probability of any false match among all pairs of templates.

        Returns:
            The threshold, whose own `fmr` is the false match rate of each comparison.

        Raises:
            ValueError: `fmr` is outside (0, 0.1], or too low for any distance.
        """
        return self.encoder.threshold(compute_comparison_fmr(fmr, math.comb(len(self), 2)))

    def duplicates(
        self,
        *,
        fmr: float = SEARCH_FMR,
        shortlist: bool | None = None,
        scheduler: str | None = None,
        progress: bool = False,
    ) -> list[Duplicate]:
        """Find the eyes that are enrolled under two subjects, or as both sides of one subject.

        Args:
            fmr: the maximum probability that the result contains any false match.
            shortlist: whether to pre-select candidates, as for `identify`.
            scheduler: the address of a Dask scheduler whose workers do the comparisons, or None for local threads.
            progress: whether to show progress on standard error.

        Returns:
            The duplicates, the closest first.

        Raises:
            ValueError: `fmr` is outside (0, 0.1], or too low for any distance.
            OSError: the cluster cannot be reached, or fails.

        Example:
            >>> from tempfile import TemporaryDirectory
            >>> from keras_iris.datasets.synthetic import render
            >>> with TemporaryDirectory() as directory, Gallery(f"{directory}/gallery.db", create=True) as gallery:
            ...     _ = gallery.enroll(render(7, 0, iris_radius=110).image, "alice")
            ...     _ = gallery.enroll(render(7, 1, iris_radius=110).image, "bob", force=True)
            ...     [(duplicate.subject, duplicate.other_subject) for duplicate in gallery.duplicates()]
            [('alice', 'bob')]
        """
        templates, labels = self._store.load_templates()
        threshold = self.compute_duplicate_threshold(fmr).distance
        preselect = self._should_preselect(shortlist, len(templates))
        pairs = find_matching_pairs(templates, threshold, preselect=preselect, scheduler=scheduler, progress=progress)
        min_distances: dict[tuple[EyeLabel, EyeLabel], float] = {}
        for first_index, second_index, distance in pairs:
            first, second = sorted([labels[first_index], labels[second_index]])
            if _is_different_eye(first, second):
                min_distances[first, second] = min(distance, min_distances.get((first, second), distance))
        duplicates = [Duplicate(*first, *second, distance) for (first, second), distance in min_distances.items()]
        return sorted(duplicates, key=lambda duplicate: duplicate.distance)

    def _should_preselect(self, requested: bool | None, template_count: int) -> bool:
        if requested is not None:
            return requested
        if template_count < PRESELECTION_MIN_SIZE:
            return False
        return any(self.encoder.config_hash == load_encoder(name).config_hash for name in PRESELECTION_ENCODERS)

    def _encode_image(self, image: ImageSource | Template, side: str, mirror: bool, roll_deg: float | None) -> Template:
        """Encode `image` with the gallery's encoder, unless it is already a template."""
        if isinstance(image, CaptureError):  # `encode_all` returns these instead of raising them.
            raise image
        if isinstance(image, Template):
            Orientation(mirror, roll_deg).require_default("a template")
            return image
        return encode(image, side=side, encoder=self.encoder, mirror=mirror, roll_deg=roll_deg)
