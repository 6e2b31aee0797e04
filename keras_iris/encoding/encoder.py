"""An encoder: the named settings and weights that determine a template's bits and the meaning of their distances.

Galleries store their encoder, and their templates cannot be recomputed, so the meaning of a field never changes. A new
field gets a default that has no effect. Defaults are omitted from the JSON, which preserves the older fingerprints.
"""

import hashlib
import json
import math
import os
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from keras_iris.encoding.calibration import Calibration, Threshold
from keras_iris.encoding.extractors.bar_code import BarCodeExtractor
from keras_iris.encoding.extractors.base import FeatureExtractor
from keras_iris.encoding.extractors.filter_bank import FilterBankExtractor
from keras_iris.encoding.extractors.refined_filter_bank import RefinedFilterBankExtractor
from keras_iris.encoding.pofnet import POFNet
from keras_iris.encoding.record import Record
from keras_iris.encoding.refiner import Refiner
from keras_iris.encoding.settings import Contrast, Filter, Fraction, NonNegativeFloat, Occlusion, Sampling

BUNDLED_ENCODER_DIRECTORY = Path(__file__).with_name("encoders")
DEFAULT_ENCODER = "gabor-net"
ENCODER_FILE_NAME = "encoder.json"  # in the output directory of training


class Encoder(Record, frozen=True, dict=True):
    """The settings with which templates are computed and compared.

    Get one from `load_encoder`, and derive a variant with `msgspec.structs.replace`.

    Attributes:
        name: A label, which is not part of the fingerprint.
        format: The version of the JSON format.
        sampling: The grid of the normalized iris.
        occlusion: The thresholds for eyelashes and reflections.
        filters: The filter bank; empty if there is a `network`.
        rings: The number of evenly spaced rows at which the filters' responses are computed.
        turns: The maximum circular shift of a comparison, in columns, in each direction.
        typical_bits: The number of independent bits of a typical comparison, at which a distance is not corrected.
        contrast: The local contrast normalization. Without it, the filters receive grey levels scaled to 0 to 1, with
            the mean in place of masked samples.
        min_valid_fraction: A bit is masked unless over this fraction of its filter's height is unmasked. JSON key
            `cover`.
        min_magnitude: A bit is masked unless its complex response exceeds this magnitude. JSON key `floor`.
        fragile: A bit is masked unless its response is this far from 0, in root-mean-square responses of its filter.
        anisotropy_penalty: A template's redundancy is multiplied by 1 + this × its orientation coherence⁴, because
            motion blur gives different eyes a common pattern. JSON key `smear`.
        redundancy_exponent: The redundancy is then raised to this power, because blurred eyes are more similar than
            it predicts. JSON key `caution`.
        calibration: The thresholds, if they have been measured.
        network: A POFNet in place of `filters`. The code then has one ring, and one rotation's bar code per column.
        refiner: A network that corrects the filters' responses and masks the unreliable bits.
    """

    name: Annotated[str, Meta(min_length=1, max_length=100)]
    format: Literal[1]
    sampling: Sampling
    occlusion: Occlusion
    filters: Annotated[tuple[Filter, ...], Meta(max_length=64)]
    rings: Annotated[int, Meta(ge=1, le=256)]
    turns: Annotated[int, Meta(ge=0)]
    typical_bits: Annotated[float, Meta(ge=1, le=1e6)]
    contrast: Contrast | None = None
    min_valid_fraction: Fraction = field(default=0.5, name="cover")
    min_magnitude: NonNegativeFloat = field(default=0.0, name="floor")
    fragile: NonNegativeFloat = 0.0
    anisotropy_penalty: NonNegativeFloat = field(default=0.0, name="smear")
    redundancy_exponent: Annotated[float, Meta(ge=1, le=2)] = field(default=1.0, name="caution")
    calibration: Calibration | None = None
    network: POFNet | None = None
    refiner: Refiner | None = None

    def __post_init__(self) -> None:
        if bool(self.filters) == bool(self.network):
            received = "both" if self.filters else "neither"
            raise ValueError(f"an encoder must have either filters or a network. Received: {received}")
        if self.refiner and not (self.filters and self.contrast):
            raise ValueError(
                "an encoder with a `refiner` must have `filters` and `contrast`. "
                f"Received: {len(self.filters)} filters, contrast={self.contrast}"
            )
        self.extractor.validate_settings()
        if 2 * self.turns > self.sampling.columns:
            raise ValueError(
                f"`turns` must be at most half of the {self.sampling.columns} columns. Received: turns={self.turns}"
            )

    def __str__(self) -> str:
        return f"{self.name} ({self.fingerprint})"

    def __reduce__(self) -> tuple[object, ...]:
        """Serialize as JSON, so that templates that another process receives separately share one instance."""
        return _unpickle_encoder, (msgspec.json.encode(self),)

    @cached_property
    def extractor(self) -> FeatureExtractor:
        """The feature extractor that the settings describe."""
        if self.network:
            return BarCodeExtractor(self.sampling, self.network, self.rings, self.turns)
        bank = FilterBankExtractor(
            self.sampling, self.filters, self.rings, self.min_valid_fraction, self.min_magnitude, self.fragile
        )
        return RefinedFilterBankExtractor(bank, self.refiner) if self.refiner else bank

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """The shape of a code: (filters, rings, columns)."""
        return self.extractor.code_shape

    @property
    def degrees_per_column(self) -> float:
        """The rotation of the eye that shifts the code by one column."""
        return self.extractor.degrees_per_column

    @property
    def size(self) -> int:
        """The size of a packed code, in bytes."""
        return math.prod(self.shape) // 8

    @property
    def fingerprint(self) -> str:
        """A hash of all fields but the name. Templates are compared only if their fingerprints are equal."""
        return _hash_fields(self, "name")

    @property
    def config_hash(self) -> str:
        """A hash of all fields but the name and the calibration."""
        return _hash_fields(self, "name", "calibration")

    @property
    def is_calibrated(self) -> bool:
        """Whether there is a calibration for the present settings."""
        return self.calibration is not None and self.calibration.config_hash == self.config_hash

    def threshold(self, fmr: float) -> Threshold:
        """Look up the decision threshold for a false-match rate.

        Args:
            fmr: The false-match rate per comparison, above 0 and at most 0.1.

        Returns:
            The threshold below which different eyes match at a rate of at most `fmr`.

        Raises:
            ValueError: The encoder is not calibrated, or `fmr` is out of range.

        Example:
            >>> encoder = load_encoder()
            >>> encoder.threshold(1e-6).distance < encoder.threshold(1e-3).distance
            True
        """
        if not (self.calibration and self.is_calibrated):
            raise ValueError(f"{self.name} has no calibration for its present settings; run `keras-iris calibrate`")
        return self.calibration.threshold(fmr)

    def to_json(self) -> str:
        """Return the encoder as indented JSON, which `from_json` and `load_encoder` read."""
        return msgspec.json.format(msgspec.json.encode(self)).decode() + "\n"

    @classmethod
    def from_json(cls, text: str) -> Encoder:
        """Decode and validate an encoder.

        Args:
            text: JSON, as `to_json` returns it.

        Returns:
            The encoder.

        Raises:
            ValueError: `text` is not valid JSON, or a field is unknown, missing or out of range.
        """
        try:
            return msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError as error:
            raise ValueError(f"not an encoder's JSON: {error}") from error


type EncoderSource = Encoder | str | os.PathLike[str]


def load_encoder(encoder: EncoderSource = DEFAULT_ENCODER) -> Encoder:
    """Load and validate an encoder.

    Args:
        encoder: The name of a bundled encoder, a JSON file, the output directory of `keras-iris train encoder`, or an
            `Encoder`.

    Returns:
        The encoder.

    Raises:
        ValueError: There is no such encoder, or its settings are invalid.

    Example:
        >>> load_encoder("log-gabor").shape
        (2, 20, 240)
    """
    if isinstance(encoder, Encoder):
        return _validate_encoder(encoder)
    bundled = load_bundled_encoders()
    if isinstance(encoder, str) and encoder in bundled:
        return bundled[encoder]
    path = Path(encoder).expanduser()
    if path.is_dir():
        path /= ENCODER_FILE_NAME
    if not path.is_file():
        raise ValueError(
            f"`encoder` must be one of {', '.join(bundled)}, a JSON file, or a directory with {ENCODER_FILE_NAME}. "
            f"Received: encoder={encoder}"
        )
    try:
        return Encoder.from_json(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


@lru_cache(1)
def load_bundled_encoders() -> dict[str, Encoder]:
    """Return the bundled encoders by name. Serialized templates can refer to a name, so none is changed or removed."""
    paths = sorted(BUNDLED_ENCODER_DIRECTORY.glob("*.json"))
    return {path.stem: Encoder.from_json(path.read_text(encoding="utf-8")) for path in paths}


@lru_cache(64)
def _unpickle_encoder(data: bytes) -> Encoder:
    return Encoder.from_json(data.decode())


@lru_cache(64)
def _validate_encoder(encoder: Encoder) -> Encoder:
    """Round-trip through JSON, because msgspec checks types and ranges only when it decodes."""
    return Encoder.from_json(encoder.to_json())


@lru_cache(64)
def _hash_fields(encoder: Encoder, *ignored_keys: str) -> str:
    fields = msgspec.to_builtins(_validate_encoder(encoder))
    hashed_fields = {key: value for key, value in fields.items() if key not in ignored_keys}
    return hashlib.sha256(json.dumps(hashed_fields, sort_keys=True).encode()).hexdigest()[:16]
