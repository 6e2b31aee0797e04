"""One run of training an encoder, a POFNet or a refiner, from each image's sheets to files."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from keras_iris.console import console, track
from keras_iris.datasets import Sample
from keras_iris.encoding.bar_code_template import Strip, bar_code_template, network_of
from keras_iris.encoding.encoder import FILE, Encoder, load_encoder
from keras_iris.encoding.filtering import refined_template
from keras_iris.encoding.template import Template
from keras_iris.errors import CaptureError
from keras_iris.evaluation.calibration import calibrated
from keras_iris.machine import map_in_threads
from keras_iris.networks.pofnet import ihashnet
from keras_iris.networks.refiner import refiner_model
from keras_iris.training.pofnet_fitting import Progress, fit_classifier, fit_triplets
from keras_iris.training.pofnet_recipes import EncoderRecipe
from keras_iris.training.refiner_fitting import fit_refiner
from keras_iris.training.refiner_recipes import RefinerRecipe, Sheets


@dataclass(frozen=True)
class Camera[T]:
    """One input's images, and what the network reads of each."""

    name: str
    samples: Sequence[Sample]
    inputs: Sequence[T | CaptureError]


def train_pofnet(
    cameras: Sequence[Camera[Strip]], start: Encoder, recipe: EncoderRecipe, out: Path, *, m_com: bool = False
) -> Encoder:
    """Train on the images in `train` or in no split, then calibrate on all, if they are enough.

    `out` receives encoder.json, and model.keras: the same network with its DPB layer.
    """
    inputs, eyes, record = _examples(cameras)
    strips = [strip.planes for strip in inputs]
    progress = fit_classifier(Progress(network_of(start)), strips, eyes, recipe)
    progress = fit_triplets(progress, strips, eyes, recipe, recipe.triplet_steps, m_com=m_com)

    record |= {"recipe": asdict(recipe), "m_com": m_com, "margin": progress.margin}
    record["init"] = start.fingerprint if network_of(start).layers[0].mixing else None
    network = replace(progress.network, training=json.dumps(record))
    encoder = _finish(replace(start, network=network), cameras, bar_code_template, out)
    ihashnet(network, strips[0].shape).save(out / "model.keras")
    return encoder


def train_refiner(cameras: Sequence[Camera[Sheets]], start: Encoder, recipe: RefinerRecipe, out: Path) -> Encoder:
    """The same for an encoder with a refiner, whose thresholds must also hold on blurred copies of the images.

    Strangers come closer on a camera that a refiner has not seen, as they do under blur.
    """

    def blurred(camera: Camera[Sheets]) -> Camera[Sheets]:
        copies = [x if isinstance(x, CaptureError) else x.blurred or x for x in camera.inputs]
        return Camera(f"{camera.name}, blurred", camera.samples, copies)

    def template(sheets: Sheets, encoder: Encoder) -> Template:
        return refined_template(sheets.planes[0].astype(np.float32), sheets.grain, encoder)

    assert start.refiner
    inputs, eyes, record = _examples(cameras)
    record |= {"recipe": asdict(recipe), "init": start.fingerprint if start.refiner.head.weights else None}
    refiner = replace(fit_refiner(start, [x.planes for x in inputs], eyes, recipe), training=json.dumps(record))
    encoder = _finish(replace(start, refiner=refiner), [*cameras, *map(blurred, cameras)], template, out)
    refiner_model(refiner, start.sampling.rows, *start.shape[1:]).save(out / "model.keras")
    return encoder


def _examples[T](cameras: Sequence[Camera[T]]) -> tuple[list[T], list[tuple[int, str, str]], dict[str, Any]]:
    """What trains, each one's camera, subject and side, and the record of their numbers."""
    inputs, eyes = [], []
    for number, camera in enumerate(cameras):
        for sample, found in zip(camera.samples, camera.inputs, strict=True):
            if sample.split in ("train", "") and not isinstance(found, CaptureError):
                inputs.append(found)
                eyes.append((number, sample.subject, sample.side))
    console.print(f"Training on {len(inputs):,} images of {len(set(eyes)):,} eyes.")
    counts = Counter(eye[0] for eye in eyes)
    return inputs, eyes, {"images": [(camera.name, counts[number]) for number, camera in enumerate(cameras)]}


def _finish[T](
    trained: Encoder, cameras: Sequence[Camera[T]], template: Callable[[T, Encoder], Template], out: Path
) -> Encoder:
    """Name it after its folder, calibrate it, and write it there."""
    encoder = load_encoder(replace(trained, name=out.resolve().name[:100], calibration=None))

    def templates(camera: Camera[T]) -> list[Template | CaptureError]:
        found = map_in_threads(lambda x: x if isinstance(x, CaptureError) else template(x, encoder), camera.inputs)
        return list(track(found, f"Encoding {camera.name}", len(camera.inputs)))

    try:
        encoder = calibrated(encoder, ((x.name, x.samples, templates(x)) for x in cameras))
    except ValueError as error:
        console.print(f"It has no thresholds, so only `evaluate` takes it until `calibrate` has run: {error}")
    (out / FILE).write_text(encoder.to_json(), encoding="utf-8")
    return encoder
