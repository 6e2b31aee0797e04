"""RTV-L1 (Zhao and Kumar, ICCV 2015), the classical baseline of IrisParseNet's tables. It has no learned parameters.

docs/differences.md lists the details that the sources do not specify, and the choices made here.
"""

from keras_iris.images import ImageSource, read_image
from keras_iris.segmentation.eye import Eye
from keras_iris.segmentation.rtv_l1.circles import find_circles
from keras_iris.segmentation.rtv_l1.masking import compute_iris_mask
from keras_iris.segmentation.rtv_l1.settings import NIR, VISIBLE, Settings
from keras_iris.segmentation.rtv_l1.smoothing import prepare_image

__all__ = ["NIR", "VISIBLE", "Settings", "segment"]


def segment(image: ImageSource, settings: Settings = NIR) -> Eye:
    """Find the iris mask and the pupil and iris circles with RTV-L1.

    Args:
        image: Any source that `read_image` accepts.
        settings: `NIR`, `VISIBLE` or custom settings. The radii must lie in the ranges of `settings.search`.

    Returns:
        The segmentation.

    Raises:
        CaptureError: If `image` cannot be read, or no edges support a circle.

    Example:
        >>> from keras_iris.datasets.synthetic import render
        >>> image = render(7, size=(320, 240), iris_radius=70, colour=True, openness=0.9).image
        >>> segment(image, VISIBLE).mask.shape
        (240, 320)
    """
    enhanced, structure = prepare_image(read_image(image), settings.smoothing)
    pupil, iris = find_circles(structure, settings.search)
    return Eye(compute_iris_mask(enhanced, structure, pupil, iris, settings.masking), pupil, iris)
