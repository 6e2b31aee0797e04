"""The `Segmenter` protocol, and segmentation with a pretrained or a user's model."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Protocol

import numpy as np

from keras_iris.errors import CaptureError
from keras_iris.image_sources import copy_image_sources
from keras_iris.images import ImageSource, read_image
from keras_iris.segmentation.eye import Eye
from keras_iris.segmentation.model_file import list_model_files
from keras_iris.segmentation.runtime import Network
from keras_iris.utils.cluster import map_on_workers

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
DEFAULT_SEGMENTER = "light"


class Segmenter(Protocol):
    """A source of segmentations, such as a `Network` or a `PrecomputedSegmenter`. It must be thread-safe."""

    @property
    def is_precomputed(self) -> bool:
        """Whether the results describe the image as stored, so that it must be segmented before it is transformed."""

    def find_eyes(self, image: np.ndarray, path: Path | None = None) -> list[Eye]:
        """Segment an image.

        Args:
            image: A result of `read_image`.
            path: The absolute path that `image` was read from, if there is one.

        Returns:
            At least one eye.

        Raises:
            CaptureError: If no eye is found.
        """

    def list_required_files(self, path: Path) -> list[Path]:
        """Return the files that `find_eyes` reads for the image at `path`, which a cluster's workers must share."""


def model_path(segmenter: str | Path) -> Path:
    """Resolve a segmenter to its model file.

    Args:
        segmenter: The name of a pretrained model, the directory of a training run, or a model file.

    Returns:
        The absolute path of the model file.

    Raises:
        ValueError: If there is no such file.

    Example:
        >>> model_path("light").name
        'light.onnx'
    """
    pretrained_paths = list_model_files(WEIGHTS_DIRECTORY)
    if isinstance(segmenter, str) and segmenter in pretrained_paths:
        path = pretrained_paths[segmenter]
    else:
        path = Path(segmenter).expanduser()
    if path.is_dir():
        path /= "model.onnx"
    if not path.is_file():
        raise ValueError(
            f"`segmenter` must be one of {', '.join(pretrained_paths)}, or a model.onnx. "
            f"Received: segmenter={segmenter}"
        )
    return path.absolute()


def load_segmenter(
    segmenter: str | Path = DEFAULT_SEGMENTER, *, precision: str = "auto", parallel: bool = False
) -> Network:
    """Load and compile a segmentation network. It is cached until its file changes.

    Args:
        segmenter: As for `model_path`.
        precision: As for `Network`.
        parallel: As for `Network`.

    Returns:
        The network.

    Raises:
        ValueError: If the model is missing or corrupt, or does not predict all four maps, or `precision` is invalid.
    """
    path = model_path(segmenter)
    network = _load_network(path, path.stat().st_mtime_ns, precision, parallel)
    task = network.architecture.task
    if task != "joint":
        raise ValueError(f"`segmenter` must predict all four maps. Received: {path}, trained for {task} only")
    return network


@lru_cache(4)
def _load_network(path: Path, _modification_time_ns: int, precision: str, parallel: bool) -> Network:
    return Network(path, precision=precision, parallel=parallel)


def segment_image(segmenter: Segmenter, image: ImageSource) -> list[Eye]:
    """Read an image and segment it.

    Args:
        segmenter: A loaded segmenter.
        image: Any source that `read_image` accepts.

    Returns:
        At least one eye.

    Raises:
        CaptureError: If `image` cannot be read, or no eye is found.
    """
    return segmenter.find_eyes(read_image(image))


def find_eyes(image: ImageSource, *, segmenter: str | Path = DEFAULT_SEGMENTER, precision: str = "auto") -> list[Eye]:
    """Segment every eye in an image.

    Args:
        image: As for `segment`.
        segmenter: As for `segment`.
        precision: As for `segment`.

    Returns:
        At least one eye, in descending order of mask area.

    Raises:
        CaptureError: If `image` cannot be read, or no iris is found. The message gives the reason.
        ValueError: If an argument is invalid.

    Example:
        >>> from keras_iris.datasets.synthetic import render
        >>> len(find_eyes(render(identity=7).image))
        1
    """
    return segment_image(load_segmenter(segmenter, precision=precision), image)


def segment(image: ImageSource, *, segmenter: str | Path = DEFAULT_SEGMENTER, precision: str = "auto") -> Eye:
    """Find the iris mask and the pupil and iris circles in an image.

    Args:
        image: A path, bytes, a binary stream, a Pillow image, or a grey (H, W) or RGB (H, W, 3) array.
        segmenter: The name of a pretrained model, or the output of `keras-iris train segmenter`.
        precision: "auto" computes in 16 bits on CPUs where that is faster; "float32" never does.

    Returns:
        The eye with the largest mask.

    Raises:
        CaptureError: If `image` cannot be read, or no iris is found. The message gives the reason.
        ValueError: If an argument is invalid.

    Example:
        >>> from keras_iris.datasets.synthetic import render
        >>> eye = segment(render(identity=7, iris_radius=100).image)
        >>> eye.mask.shape, round(eye.iris.radius, -1)
        ((480, 640), 100.0)
    """
    return find_eyes(image, segmenter=segmenter, precision=precision)[0]


def segment_all(
    images: Iterable[ImageSource], *, segmenter: str | Path = DEFAULT_SEGMENTER, precision: str = "auto"
) -> Iterator[list[Eye] | CaptureError]:
    """Segment a batch of images lazily, on all CPUs.

    Args:
        images: The images, each as for `segment`.
        segmenter: As for `segment`.
        precision: As for `segment`.

    Returns:
        An iterator that gives, for each image in order, the result of `find_eyes` or its `CaptureError`.

    Raises:
        ValueError: If `images` is a single encoded image, or another argument is invalid.

    Example:
        >>> from keras_iris.datasets.synthetic import render
        >>> eyes, error = segment_all([render(identity=7).image, b""])
        >>> len(eyes), str(error)
        (1, 'the file is empty')
    """
    network = load_segmenter(segmenter, precision=precision, parallel=True)
    return map_captures(partial(segment_image, network), copy_image_sources(images))


def map_captures[T, R](
    function: Callable[[T], R], images: Iterable[T], scheduler: str | None = None
) -> Iterator[R | CaptureError]:
    """Apply `function` to a batch of captures lazily and in parallel, continuing after each failure to acquire.

    Args:
        function: A thread-safe function. Its exceptions other than `CaptureError` propagate.
        images: The inputs.
        scheduler: The address of a Dask scheduler, or None for local threads.

    Returns:
        An iterator that gives, for each input in order, its result or its `CaptureError`.
    """

    def try_capture(image: T) -> R | CaptureError:
        try:
            return function(image)
        except CaptureError as error:
            return CaptureError(*error.args)  # without the traceback, which would keep the image in memory

    return map_on_workers(scheduler, try_capture, images)
