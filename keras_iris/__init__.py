"""Iris recognition: from images to masks, templates, decisions and identities."""

from keras_iris.encoding.encoder import Encoder, load_encoder
from keras_iris.encoding.normalization import NormalizedIris
from keras_iris.encoding.quality import Quality
from keras_iris.encoding.template import Template
from keras_iris.errors import CaptureError
from keras_iris.gallery import Gallery
from keras_iris.geometry import Circle
from keras_iris.images import read_image
from keras_iris.matching.comparison import Comparison, compare, compare_all, compare_pairs
from keras_iris.pipeline import encode, encode_all, normalize, quality
from keras_iris.plotting import plot
from keras_iris.segmentation.eye import Eye
from keras_iris.segmentation.overlay import overlay
from keras_iris.segmentation.segmenter import find_eyes, segment, segment_all

__all__ = [
    "CaptureError",
    "Circle",
    "Comparison",
    "Encoder",
    "Eye",
    "Gallery",
    "NormalizedIris",
    "Quality",
    "Template",
    "compare",
    "compare_all",
    "compare_pairs",
    "encode",
    "encode_all",
    "find_eyes",
    "load_encoder",
    "normalize",
    "overlay",
    "plot",
    "quality",
    "read_image",
    "segment",
    "segment_all",
]

__version__: str


def __getattr__(name: str) -> str:
    """Resolve `__version__` on first use, because `importlib.metadata` is slow to import."""
    if name == "__version__":
        from importlib.metadata import version

        return version("keras-iris")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
