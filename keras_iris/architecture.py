"""The configuration of a segmentation network, as its model file stores it. Reading it does not need Keras."""

from dataclasses import dataclass

MAPS = ("centre", "mask", "inner", "outer")
TASKS = {"joint": MAPS, "segmentation": ("mask",), "localization": ("centre", "inner", "outer")}
BACKBONES = ("vgg16", "resnet18", "mfcn")
ATTENTIONS = ("aspp", "psp", "none")
GATES = ("authors", "paper")
MIN_FILTER_COUNT = 8


@dataclass(frozen=True)
class Architecture:
    """The configuration of a segmentation network. The defaults are IrisParseNet (ASPP) as its authors trained it.

    The field names are keys of the model file's metadata.

    Attributes:
        encoder: The backbone. "vgg16" is the paper's network. "resnet18" is the lightweight segmenter, which reads
            grey crops at a fixed scale, and has one width and no attention. "mfcn" is the MFCN-style baseline, which
            predicts only a mask.
        attention: The module between backbone and decoder: "aspp", "psp", or "none" for the ablation of Table V.
        task: The maps to predict: "joint", or "segmentation" or "localization" for the ablations of Table VI.
        gate: "authors" has the two convolutions of the released network, and "paper" the single one of the text.
        width: The fraction of the published number of filters in each layer. No layer has fewer than 8.

    Raises:
        ValueError: If a value is invalid, or the backbone does not support it.

    Example:
        >>> Architecture(task="localization").maps
        ('centre', 'inner', 'outer')
    """

    encoder: str = "vgg16"
    attention: str = "aspp"
    task: str = "joint"
    gate: str = "authors"
    width: float = 1.0

    def __post_init__(self) -> None:
        for name, choices in ("encoder", BACKBONES), ("attention", ATTENTIONS), ("task", TASKS), ("gate", GATES):
            value = getattr(self, name)
            if value not in choices:
                raise ValueError(f"`{name}` must be one of {', '.join(choices)}. Received: {name}={value!r}")
        if not 0 < self.width <= 1:
            raise ValueError(f"`width` must be above 0 and at most 1. Received: width={self.width}")
        if self.is_lightweight and (self.attention, self.width) != ("none", 1):
            raise ValueError(f"`attention` must be 'none' and `width` 1 for the lightweight network. Received: {self}")
        if self.encoder == "mfcn" and (self.attention, self.task) != ("none", "segmentation"):
            raise ValueError(
                f"`attention` must be 'none' and `task` 'segmentation' for the MFCN-style network. Received: {self}"
            )

    @property
    def maps(self) -> tuple[str, ...]:
        """The names of the output channels, in order."""
        return TASKS[self.task]

    @property
    def is_lightweight(self) -> bool:
        """Whether this is the lightweight ResNet-18 segmenter."""
        return self.encoder == "resnet18"

    def scale_filter_count(self, published_count: int) -> int:
        """Return the number of filters in a layer that has `published_count` filters at full width."""
        return max(MIN_FILTER_COUNT, round(published_count * self.width))
