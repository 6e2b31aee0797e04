"""The output files of an evaluation: summary.json, scores.npz and a self-contained report.html."""

import base64
import io
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from keras_iris.datasets.sample import format_eye_name
from keras_iris.errors import CaptureError
from keras_iris.evaluation import curves
from keras_iris.evaluation.error_rates import Pairs
from keras_iris.evaluation.recognition import Evaluation
from keras_iris.images import encode_image, read_image
from keras_iris.segmentation.overlay import overlay
from keras_iris.segmentation.segmenter import Segmenter
from keras_iris.utils.paths import strip_common_directory

MAX_LISTED_PAIRS = 6  # of each kind, genuine and impostor
MAX_LISTED_FAILURES = 100
THUMBNAIL_SIZE = 260  # pixels, of the longer side


def write_report(evaluation: Evaluation, eyes: Segmenter, summary: dict[str, Any], output_directory: Path) -> None:
    """Write summary.json, scores.npz and report.html.

    Args:
        evaluation: The comparisons to report.
        eyes: The segmenter or the precomputed segmentations of the images, for the thumbnails of the worst pairs.
        summary: The content of summary.json.
        output_directory: The directory to write to. It is created if necessary.

    Raises:
        OSError: If a file cannot be written.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "summary.json").write_text(json.dumps(summary, indent=1) + "\n", encoding="utf-8")
    paths = [sample.path for sample in evaluation.samples]
    np.savez(output_directory / "scores.npz", paths=[str(path) for path in paths], distances=evaluation.distances)
    relative_paths = strip_common_directory(paths)

    def describe_image(index: int) -> dict[str, str]:
        sample = evaluation.samples[index]
        return {
            "eye": format_eye_name(sample.subject, sample.side),
            "file": relative_paths[index].as_posix(),
            "thumbnail": _render_thumbnail(sample.path, eyes),
        }

    def describe_worst_pairs(pairs: Pairs, worst_first: Iterable[int]) -> list[dict[str, Any]]:
        return [
            {
                "distance": pairs.distance[index],
                "images": [describe_image(pairs.first[index]), describe_image(pairs.second[index])],
            }
            for index in _select_worst_pairs(pairs, worst_first, evaluation.trials.classes)
        ]

    genuine = evaluation.trials.farthest
    impostors = evaluation.trials.closest
    template_source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template_source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        summary=summary,
        metric_rows=evaluation.format_metric_rows(),
        rates_note=evaluation.describe_rates(),
        plots=_render_plots(evaluation),
        failures=summary["failures"][:MAX_LISTED_FAILURES],
        worst_pairs={
            "Farthest genuine pairs": describe_worst_pairs(genuine, reversed(range(len(genuine.distance)))),
            "Closest impostor pairs": describe_worst_pairs(impostors, range(len(impostors.distance))),
        },
    )
    page_path = output_directory / "report.html"
    page_path.unlink(missing_ok=True)
    page_path.touch(mode=0o600)  # The thumbnails are biometric data.
    page_path.write_text(page, encoding="utf-8", errors="backslashreplace")


def _select_worst_pairs(pairs: Pairs, worst_first: Iterable[int], classes: np.ndarray) -> list[int]:
    """Return the indexes of the worst completed pairs: one per pair of classes, so one image cannot fill the list."""
    indexes: dict[frozenset[int], int] = {}
    for index in worst_first:
        if np.isfinite(pairs.distance[index]) and len(indexes) < MAX_LISTED_PAIRS:
            pair_classes = frozenset(classes[[pairs.first[index], pairs.second[index]]])
            indexes.setdefault(pair_classes, index)
    return list(indexes.values())


def _render_plots(evaluation: Evaluation) -> dict[str, str]:
    """Return each plot as an SVG data URL, by name."""
    data_urls = {}
    for name, plot in ("ROC", curves.roc), ("DET", curves.det), ("Histograms", curves.histograms):
        stream = io.BytesIO()
        plot(evaluation).savefig(stream, format="svg", metadata={"Date": None})
        data_urls[name] = _encode_data_url("svg+xml", stream.getvalue())
    return data_urls


def _render_thumbnail(path: Path, eyes: Segmenter) -> str:
    """Return a JPEG data URL of the eyes with their masks and circles, or "" on a `CaptureError`."""
    with suppress(CaptureError):
        image = read_image(path)
        segmented_eyes = eyes.find_eyes(image, path)
        corners = [np.array(eye.iris[:2]) + sign * 1.3 * eye.iris.radius for eye in segmented_eyes for sign in (-1, 1)]
        (left, top), (right, bottom) = np.maximum([np.min(corners, 0), np.max(corners, 0)], 0).astype(int)
        thumbnail = overlay(image, segmented_eyes)[top:bottom, left:right]
        scale = THUMBNAIL_SIZE / max(thumbnail.shape)
        thumbnail = cv2.resize(thumbnail, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return _encode_data_url("jpeg", encode_image(thumbnail, ".jpg"))
    return ""


def _encode_data_url(image_subtype: str, data: bytes) -> str:
    return f"data:image/{image_subtype};base64,{base64.b64encode(data).decode()}"
