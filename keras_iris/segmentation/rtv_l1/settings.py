"""RTV-L1's settings, by stage. The defaults are its authors' for CASIA-Iris-Distance, where those are known.

The class and field names are stored in rtv-l1.json, and are hashed into the file names of reference results.
"""

from msgspec import Struct


class Smoothing(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings of enhancement and structure extraction. Grey levels range from 0 to 1.

    Attributes:
        surround: The width of the retinex blur, in pixels.
        black: The level that is mapped to 0 before smoothing.
        highlight: The level above which small regions are inpainted.
        strength: λ of the RTV-L1 model.
        theta: θ of the model.
        sigma: The initial σ of the model, in pixels.
    """

    surround: float = 350
    black: float = 0
    highlight: float = 0.8
    strength: float = 0.2
    theta: float = 0.05
    sigma: float = 3


class Search(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings of circle detection. Lengths are in pixels.

    Attributes:
        pupil_first: Whether to detect the pupil first, which suits near-infrared images, or the iris.
        pupil: The minimum and maximum pupil radius.
        iris: The minimum and maximum iris radius.
        ratio: The minimum and maximum iris radius, in pupil radii.
        first_edges: The Sobel threshold for the first circle, in units of the image's root-mean-square gradient.
        second_edges: The same for the second circle. If that is the pupil, it is Canny's threshold instead, as a
            fraction of the largest gradient.
        vote_blur: The side of the box filter that smooths the votes.
        above: The height over the centre above which edges are ignored.
        drift: The maximum offset between the two centres, on each axis.

    Raises:
        ValueError: If `pupil`, `iris` or `ratio` is not an ascending pair of values of at least 1.
    """

    pupil_first: bool = True
    pupil: tuple[int, int] = (20, 60)
    iris: tuple[int, int] = (61, 100)
    ratio: tuple[float, float] = (1.5, 3.5)
    first_edges: float = 2
    second_edges: float = 2
    vote_blur: int = 3
    above: int = 12
    drift: int = 5

    def __post_init__(self) -> None:
        for name in "pupil", "iris", "ratio":
            minimum, maximum = getattr(self, name)
            if not 1 <= minimum <= maximum:
                raise ValueError(
                    f"`{name}` must be (minimum, maximum), both at least 1. Received: {name}={(minimum, maximum)}"
                )


class Masking(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings of mask extraction.

    Attributes:
        ring: The annulus in which Otsu's thresholds are computed, in iris radii.
        margin: An offset added to those thresholds. The authors use 0.
        lid_edges: Canny's threshold for the eyelids, as a fraction of the largest gradient.
        lid_votes: The minimum number of votes for an eyelid, per pixel of iris radius. With fewer, the eyelid is
            assumed to be tangent to the iris circle.
        band: The height of the band under the upper eyelid in which eyelashes and shadow are removed, in iris radii.
        percentiles: The range of grey levels retained in that band, as percentiles of the lower half of the iris.
        erosion: The radius of the erosion before the largest region is selected, in pixels.
        dilation: The radius of the dilation after it, in pixels.
    """

    ring: tuple[float, float] = (0.7, 1.3)
    margin: float = 0
    lid_edges: float = 0.1
    lid_votes: float = 0.3
    band: float = 0.3
    percentiles: tuple[float, float] = (10, 80)
    erosion: int = 4
    dilation: int = 2


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings of all stages.

    Attributes:
        smoothing: Enhancement and structure extraction.
        search: Circle detection.
        masking: Mask extraction.
    """

    smoothing: Smoothing = Smoothing()
    search: Search = Search()
    masking: Masking = Masking()


NIR = Settings()
VISIBLE = Settings(  # the authors' for UBIRIS.v2
    Smoothing(surround=300, black=0.4),
    Search(pupil_first=False, pupil=(7, 48), iris=(35, 120), ratio=(2.5, 5), second_edges=0.2),
    Masking(ring=(0.6, 1.35), percentiles=(2, 80), dilation=3),
)
