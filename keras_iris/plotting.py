"""Figures of the results of each stage."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from keras_iris.encoding.encoder import Encoder
from keras_iris.encoding.normalization import NormalizedIris
from keras_iris.encoding.template import Template
from keras_iris.geometry import wrap_degrees
from keras_iris.images import ImageSource, convert_to_rgb, read_image
from keras_iris.matching.comparison import Comparison
from keras_iris.segmentation.eye import Eye
from keras_iris.segmentation.overlay import overlay

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Stage = ImageSource | Eye | NormalizedIris | Template | Comparison
type Colour = tuple[int, int, int]

EYELID_COLOUR = 70, 120, 200
EYELASH_COLOUR = 240, 150, 40
MASKED_BIT_COLOUR = 150, 175, 215
AGREEING_BIT_COLOUR = 245, 245, 245
DIFFERING_BIT_COLOUR = 200, 40, 40
FIGURE_WIDTH_INCHES = 9


class _Subplot(NamedTuple):
    title: str
    image: np.ndarray
    y_label: str = ""  # empty for an image in Cartesian coordinates
    has_angular_axis: bool = True


def plot(*stages: Stage | Sequence[Stage]) -> "Figure":  # noqa: UP037 (`inspect.signature` would raise NameError)
    """Draw the results of any stages, one below another.

    Args:
        *stages: Each is an image, an `Eye`, a `NormalizedIris`, a `Template` or a `Comparison`; or a list of them,
            which is laid out side by side.

    Returns:
        A Matplotlib figure. Its `savefig` makes the file readable only by its owner.

    Raises:
        ValueError: There is no stage, or a list is empty.
        CaptureError: An image cannot be read.

    Example:
        >>> import keras_iris
        >>> from keras_iris.datasets.synthetic import render
        >>> image = render(7, iris_radius=110, rotation_deg=0).image
        >>> eye = keras_iris.segment(image)
        >>> normalized = keras_iris.normalize(image, eye)
        >>> figure = keras_iris.plot([image, eye], normalized, keras_iris.encode(normalized))
        >>> len(figure.axes)
        4
    """
    from keras_iris.utils.private_figure import PrivateFigure  # Matplotlib takes a third of a second to import.

    rows = [[_render_stage(x) for x in (stage if isinstance(stage, list | tuple) else [stage])] for stage in stages]
    if not (rows and all(rows)):
        raise ValueError(f"`stages` must have at least one stage, and no empty list. Received: stages={stages!r:.200}")
    heights = [2.0 if row[0].y_label else 3.2 for row in rows]
    figure = PrivateFigure((FIGURE_WIDTH_INCHES, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(rows), 1, height_ratios=heights)
    for row_index, row in enumerate(rows):
        row_grid = grid[row_index].subgridspec(1, len(row))
        for column_index, subplot in enumerate(row):
            _draw_subplot(figure.add_subplot(row_grid[column_index]), subplot)
    return figure


def _draw_subplot(axes: Axes, subplot: _Subplot) -> None:
    axes.set_title(subplot.title, fontsize=9)
    axes.tick_params(labelsize=8)
    if not subplot.y_label:
        axes.imshow(subplot.image)
        return
    axes.imshow(subplot.image, extent=(0, 360, 1, 0), aspect="auto", interpolation="nearest")
    tick_labels = ["right", "top", "left", "bottom", "right"] if subplot.has_angular_axis else []
    axes.set_xticks(np.linspace(0, 360, len(tick_labels)), tick_labels)
    axes.set_yticks([])
    axes.set_ylabel(subplot.y_label, fontsize=8)


def _render_stage(stage: object) -> _Subplot:
    if isinstance(stage, Eye):
        return _Subplot("Mask and circles", overlay(stage.mask.astype(np.uint8) * 200, stage))
    if isinstance(stage, NormalizedIris):
        return _render_normalized_iris(stage)
    if isinstance(stage, Template):
        title = f"Code: {np.count_nonzero(stage.mask):,} bits; masked ones in blue"
        return _render_bits(title, stage.encoder, stage.code, stage.mask, [(0, 0, 0), (255, 255, 255)])
    if isinstance(stage, Comparison):
        return _render_comparison(stage)
    return _Subplot("", convert_to_rgb(read_image(stage)))  # type: ignore[arg-type]


def _render_normalized_iris(iris: NormalizedIris) -> _Subplot:
    low, high = np.percentile(iris.pixels[iris.mask] if iris.mask.any() else iris.pixels, [0.5, 99.5])
    image = convert_to_rgb(np.interp(iris.pixels, [low, high + 1e-3], [0, 255]).astype(np.uint8))
    for region, colour in (~iris.between_lids, EYELID_COLOUR), (iris.between_lids & ~iris.mask, EYELASH_COLOUR):
        image[region] = 0.35 * image[region] + 0.65 * np.array(colour)
    return _Subplot("Normalized iris: eyelids blue, eyelashes and reflections orange", image, "limbus ← pupil")


def _render_comparison(comparison: Comparison) -> _Subplot:
    a, b = comparison.templates
    shift = round(wrap_degrees(comparison.rotation_deg + a.roll_deg - b.roll_deg) / a.encoder.degrees_per_column)
    code, mask = (np.roll(bits, -shift, axis=2) for bits in (b.code, b.mask))
    decision = "Match" if comparison.match else "No match"
    values = f"distance {comparison.distance:.3f}, threshold {comparison.threshold:.3f}"
    title = f"{decision}: {values}; differing bits in red"
    return _render_bits(title, a.encoder, a.code != code, a.mask & mask, [AGREEING_BIT_COLOUR, DIFFERING_BIT_COLOUR])


def _render_bits(title: str, encoder: Encoder, bits: np.ndarray, mask: np.ndarray, colours: list[Colour]) -> _Subplot:
    """Render `bits` of `encoder.shape` in the `colours` of 0 and 1."""
    image = np.array([*colours, MASKED_BIT_COLOUR], np.uint8)[np.where(mask, bits, 2)]
    if encoder.extractor.bar_code_column is None:
        return _Subplot(title, image.reshape(-1, *image.shape[2:]), "a band for each filter")
    rotations = image[:, 0, mask.any(axis=(0, 1))].swapaxes(0, 1)
    return _Subplot(title, rotations, "a row for each rotation", has_angular_axis=False)
