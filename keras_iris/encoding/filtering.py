"""From a sheet to bits: the one path that every encoder's record takes."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from keras_iris.encoding.bar_code_template import Strip, bar_code_template
from keras_iris.encoding.encoder import Contrast, Encoder
from keras_iris.encoding.refiner import refined
from keras_iris.encoding.sheet import Sheet
from keras_iris.encoding.smoothing import local_mean, texture_of
from keras_iris.encoding.template import Template
from keras_iris.errors import CaptureError

MIN_USABLE = 0.10  # of the sheet
MIN_TEXTURE = 0.5  # grey levels
MAX_RESPONSE = 5  # that a refiner sees, in root-mean-square responses


class _Bank(NamedTuple):
    envelopes: np.ndarray  # (filters, rings, rows): the weight of each row
    radial: np.ndarray  # the same, times the complex wave along the radius
    angular: np.ndarray  # (filters, 1, columns): the frequency response, with the phase


def template_of(sheet: Sheet) -> Template:
    """Filter a sheet with its encoder, and keep the signs. Raises `CaptureError` if there is too little to go by."""
    encoder = sheet.encoder
    if encoder.network:
        return bar_code_template(strip_of(sheet), encoder)
    if encoder.refiner:
        return refined_template(planes_of(sheet), sheet.measures.orientation_coherence, encoder)
    responses, usable = _responses(*_prepared(sheet), encoder)
    usable &= np.abs(responses) > encoder.floor
    power = responses.real**2
    usable &= power >= encoder.fragile**2 * _usual(power, usable)
    return Template.from_bits(encoder, responses.real > 0, usable, sheet.measures.orientation_coherence)


def planes_of(sheet: Sheet) -> np.ndarray:
    """What a refiner reads, float32 (rows, 3, columns). Raises `CaptureError` as `template_of` does."""
    texture, mask = _prepared(sheet)
    pixels = np.asarray(sheet.pixels, np.float32)
    brightness = np.clip(4 * (pixels / (pixels[mask].mean() + 1) - 1), -2, 2) * mask
    return np.stack([texture, brightness, mask], axis=1, dtype=np.float32)


def refiner_inputs(planes: np.ndarray, encoder: Encoder) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The planes, each filter's responses at unit power, and the bits that may count; all (rows, channels, columns)."""
    responses, usable = _responses(planes[:, 0], planes[:, 2], encoder)
    responses *= (_usual(responses.real**2, usable).astype(np.float32) + 1e-6) ** -0.5
    parts = np.clip(np.concatenate([responses.real, responses.imag]), -MAX_RESPONSE, MAX_RESPONSE)
    return planes, parts.swapaxes(0, 1), usable.swapaxes(0, 1)


def refined_template(planes: np.ndarray, grain: float, encoder: Encoder) -> Template:
    assert encoder.refiner
    planes, responses, usable = refiner_inputs(planes, encoder)
    values = (refined(encoder.refiner, planes, responses) * usable).swapaxes(0, 1)
    return Template.from_bits(encoder, values > 0, np.abs(values) > 1, grain)


def _responses(pixels: np.ndarray, mask: np.ndarray, encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """The complex responses (filters, rings, columns), and where the filters cover enough of the mask."""
    bank = _bank(encoder)
    across = bank.radial.real @ pixels + 1j * (bank.radial.imag @ pixels)
    return np.fft.ifft(np.fft.fft(across) * bank.angular), bank.envelopes @ mask.astype(np.float32) > encoder.cover


def _usual(power: np.ndarray, usable: np.ndarray) -> np.ndarray:
    return (power * usable).sum(axis=(1, 2), keepdims=True) / (usable.sum(axis=(1, 2), keepdims=True) + 1)


def strip_of(sheet: Sheet) -> Strip:
    """What the network of the sheet's encoder reads. Raises `CaptureError` as `template_of` does."""
    return Strip.of(*_prepared(sheet), sheet.measures.orientation_coherence, sheet.encoder)


def _prepared(sheet: Sheet) -> tuple[np.ndarray, np.ndarray]:
    """The sheet around a mean of 0, with 0 where it is masked; and its mask."""
    encoder = sheet.encoder
    if not sheet.pixels.shape == sheet.mask.shape == (shape := (encoder.sampling.rows, encoder.sampling.columns)):
        raise ValueError(f"a sheet of {encoder.name} has the shape {shape}. Received: {sheet.pixels.shape}")
    pixels, mask = np.asarray(sheet.pixels, np.float32), np.asarray(sheet.mask, bool)
    _check(pixels, mask)
    if encoder.contrast:
        return _evened(pixels, mask, encoder.contrast), mask
    return (pixels - pixels[mask].mean()) * mask / np.float32(255), mask


def _check(pixels: np.ndarray, mask: np.ndarray) -> None:
    if (usable := mask.mean()) < MIN_USABLE:
        raise CaptureError(
            f"the iris is hidden: lids, lashes and glare leave {usable:.1%} of it, under {MIN_USABLE:.0%}"
        )
    if (texture := texture_of(pixels, mask)) < MIN_TEXTURE:
        raise CaptureError(f"the iris has no texture: it varies by {texture:.2f} grey levels, under {MIN_TEXTURE}")


def _evened(pixels: np.ndarray, mask: np.ndarray, contrast: Contrast) -> np.ndarray:
    """The sheet with a local mean of 0 and about the same contrast everywhere; 0 where it is masked."""
    detail = (pixels - local_mean(pixels, mask, contrast.background, prior=1e-6)) * mask
    detail /= detail[mask].std() + 1e-6
    detail /= (local_mean(detail**2, mask, contrast.window, prior=1e-3) + 0.05) ** contrast.power
    return np.clip(detail, -contrast.clip, contrast.clip)


@lru_cache(16)
def _bank(encoder: Encoder) -> _Bank:
    rows, frequencies = encoder.sampling.rows, np.fft.fftfreq(encoder.sampling.columns)
    offsets = np.arange(rows) - ((np.arange(encoder.rings) + 0.5) * rows / encoder.rings - 0.5)[:, None]
    envelopes, radial, angular = [], [], []
    for one in encoder.filters:
        exponent = -0.5 * (offsets / max(one.height, 1e-3)) ** 2
        envelope = np.exp(exponent - exponent.max(axis=1, keepdims=True))
        envelope[envelope < 1e-6] = 0  # Subnormal numbers are slow.
        envelopes.append(envelope / envelope.sum(axis=1, keepdims=True))
        radial.append(envelopes[-1] * np.exp(2j * np.pi * one.slant * offsets))
        # Field (1987): G(f) = exp(-ln²(f / f₀) / (2 ln²(σ / f₀))), and 0 at f ≤ 0.
        gain = np.exp(-(np.log(np.maximum(frequencies, 1e-9) * one.wavelength) ** 2) / (2 * np.log(one.bandwidth) ** 2))
        angular.append([gain * (frequencies > 0) * np.exp(-1j * np.radians(one.phase))])
    return _Bank(np.array(envelopes, np.float32), np.array(radial, np.complex64), np.array(angular, np.complex64))
