"""A template: an iris code, its mask, and the encoder that made them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec
import numpy as np

from keras_iris.encoding.encoder import Encoder, shipped


class _Saved(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    format: Literal[1, 2, 3]
    fingerprint: str
    encoder: Encoder | str  # From format 2 on, it can be a shipped one's name.
    redundancy: float
    bits: bytes
    roll_deg: float = 0.0  # only in format 3
    overlay_fraction: float = 0.0  # only in format 3


@dataclass(frozen=True, eq=False, repr=False)
class Template:
    """What is kept of an eye. It is personal data: it identifies its owner for life.

    Attributes:
        packed: uint8 (2, bytes), the code and the mask, column by column. A masked bit of the code is 0.
        redundancy: how many of its bits say as much as one independent bit would.
        roll_deg: the anticlockwise roll that was removed before encoding. It affects no distance, only `rotation_deg`.
        overlay_fraction: the estimated fraction of the texture that is an overlay, from 0 to 1. The higher it is, the
            more agreement a match needs in the inner rings. 0 disables that check.
    """

    encoder: Encoder
    packed: np.ndarray = field(repr=False)
    redundancy: float
    roll_deg: float = 0.0
    overlay_fraction: float = 0.0

    def __post_init__(self) -> None:
        if (self.packed.dtype, self.packed.shape) != (np.uint8, (2, self.encoder.size)) or not self.redundancy >= 1:
            raise ValueError(f"these are not the packed bits of {self.encoder}; use Template.from_bits")
        if not abs(self.roll_deg) <= 180:
            raise ValueError(f"`roll_deg` must be from -180 to 180. Received: {self.roll_deg}")
        if not 0 <= self.overlay_fraction <= 1:
            raise ValueError(f"`overlay_fraction` must be from 0 to 1. Received: {self.overlay_fraction}")

    @classmethod
    def from_bits(
        cls, encoder: Encoder, code: np.ndarray, mask: np.ndarray, grain: float = 0.0, redundancy: float = 0.0
    ) -> Template:
        """From booleans of `encoder.shape`. The mask is true where the code counts; `grain` is the sheet's.

        Unless `redundancy` is given, it is measured on the code.
        """
        code, mask = np.asarray(code, bool), np.asarray(mask, bool)
        if not code.shape == mask.shape == encoder.shape:
            raise ValueError(
                f"a code and its mask have the shape {encoder.shape}. Received: {code.shape}, {mask.shape}"
            )
        both = np.stack([code & mask, mask])
        packed = np.packbits(both.transpose(0, 3, 1, 2).reshape(2, -1), axis=1)
        packed.flags.writeable = False
        redundancy = (redundancy or redundancy_of(signs_of(*both))) * (1 + encoder.smear * grain**4)
        return cls(encoder, packed, float(np.float32(redundancy)))

    @property
    def code(self) -> np.ndarray:
        """Booleans (filters, rings, columns)."""
        return _unpacked(self.packed[0], self.encoder)

    @property
    def mask(self) -> np.ndarray:
        """Booleans like `code`, true where it counts."""
        return _unpacked(self.packed[1], self.encoder)

    @property
    def bar_code(self) -> np.ndarray:
        """The packed bar code of the upright view, for `keras_iris.index`. Only a network's templates have one."""
        if not self.encoder.network:
            raise ValueError(f"templates of {self.encoder} have no bar code; those of pofnet do")
        columns = self.encoder.shape[2]
        return self.packed[0].reshape(columns, -1)[columns // 2]

    @property
    def fingerprint(self) -> str:
        return self.encoder.fingerprint

    def apply_weight(self, weight: float) -> Template:
        """Return a copy with a higher redundancy, so that the scale s of a comparison of two such copies is
        multiplied by `weight`, from 0 to 1."""
        return replace(self, redundancy=float(np.float32(self.redundancy * weight ** (-2 / self.encoder.caution))))

    def require(self, encoder: Encoder) -> None:
        """Raise `ValueError` unless this can be compared with the templates of `encoder`."""
        if self.encoder is not encoder and self.fingerprint != encoder.fingerprint:
            raise ValueError(
                f"a template of {self.encoder} cannot be compared with those of {encoder}; "
                "encode new images with the stored ones' encoder, as in encode(image, encoder=stored.encoder)"
            )

    def to_bytes(self) -> bytes:
        """UTF-8 JSON that holds the encoder too, for `from_bytes`; but only the name of a shipped refiner's."""
        saved = _Saved(1, self.fingerprint, self.encoder, self.redundancy, self.packed.tobytes())
        if self.encoder.refiner and self.encoder == shipped().get(self.encoder.name):
            saved.format = 2
            saved.encoder = self.encoder.name
        if self.roll_deg or self.overlay_fraction:
            saved.format = 3
            saved.roll_deg = float(self.roll_deg)
            saved.overlay_fraction = float(self.overlay_fraction)
        return msgspec.json.encode(saved)

    @classmethod
    def from_bytes(cls, data: bytes) -> Template:
        try:
            saved = msgspec.json.decode(data, type=_Saved)
        except msgspec.DecodeError as error:
            raise ValueError(f"this is no template, or one from a newer keras-iris: {error}") from error
        encoder = shipped().get(saved.encoder) if isinstance(saved.encoder, str) else saved.encoder
        if encoder is None:
            raise ValueError(f"the template is from a newer keras-iris: its encoder is {saved.encoder!r:.100}")
        if saved.fingerprint != encoder.fingerprint or len(saved.bits) != 2 * encoder.size:
            raise ValueError("the template is damaged: its bits do not belong to its encoder")
        packed = np.frombuffer(saved.bits, np.uint8).reshape(2, -1)
        return cls(encoder, packed, saved.redundancy, saved.roll_deg, saved.overlay_fraction)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Template) or self.fingerprint != other.fingerprint:
            return False
        return self.roll_deg == other.roll_deg and np.array_equal(self.packed, other.packed)

    def __hash__(self) -> int:
        return hash(self.packed.tobytes())

    def __repr__(self) -> str:
        return f"<Template of {self.encoder}: {np.count_nonzero(self.mask):,} of {8 * self.encoder.size:,} bits count>"


def checked_template(template: object) -> Template:
    if not isinstance(template, Template):
        raise ValueError(f"this takes a template, as `encode` returns it. Received: {template!r:.200}")
    return template


def _unpacked(packed: np.ndarray, encoder: Encoder) -> np.ndarray:
    filters, rings, columns = encoder.shape
    return np.unpackbits(packed).view(bool).reshape(columns, filters, rings).transpose(1, 2, 0)


def signs_of(code: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Float32: ±1, and 0 where it is masked."""
    return np.subtract(code & mask, mask & ~code, dtype=np.float32, order="C")  # The order decides how sums round.


def redundancy_of(values: np.ndarray) -> float:
    """The sum of the squared autocorrelation of (filters, rings, columns) over all displacements, from its spectrum.

    When two unrelated codes are compared in n bits, the Cauchy-Schwarz inequality puts the variance of agreements less
    disagreements at about n × √(the product of their redundancies) at most. Blur, stripes and edges raise it.
    """
    spectra = np.fft.rfft2(values, (2 * values.shape[1], values.shape[2]))  # Rings do not wrap around.
    power = (spectra.real**2 + spectra.imag**2).sum(axis=0)
    correlation = np.fft.irfft2(power) / (float(np.square(values).sum()) or 1)
    return max(float(np.square(correlation).sum()), 1)
