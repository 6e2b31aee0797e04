"""The experiment behind IrisParseNet's tables: which sets, which models, and their scores."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from keras_iris.console import console, track
from keras_iris.datasets import Dataset, Sample, data_home, find_datasets, open_datasets
from keras_iris.datasets.synthetic import write_dataset
from keras_iris.evaluation.predictions import match_segments, predict, read_prediction
from keras_iris.evaluation.scoring import Scores, score
from keras_iris.segmentation.results import Segment
from keras_iris.segmentation.runtime import Network
from keras_iris.segmentation.segmenter import model_path
from keras_iris.training.recipes import Recipe

VARIANTS = {"IrisParseNet (ASPP)": "aspp", "IrisParseNet (PSP)": "psp"}
SYNTHETIC = "synthetic"
SMOKE_IMAGES = 8  # of each split


class Column(NamedTuple):
    key: str
    header: str
    digits: int = 2


@dataclass(frozen=True)
class TableSpec:
    """`figures` picks a row's values, in the published units, or None if the scores have nothing for this table."""

    name: str
    title: str
    labels: Literal["masks", "circles"]
    figures: Callable[[Scores], dict[str, Any] | None]
    columns: Sequence[Column]
    notes: Sequence[str]


class Result(NamedTuple):
    method: str
    dataset: Dataset
    scores: Scores
    model: dict[str, Any] | None


def scored_samples(dataset: Dataset, split: str, labels: str) -> list[Sample]:
    """The labelled samples of `split`, or of a set that has no splits."""
    samples = dataset.split(split) if any(x.split for x in dataset.samples) else dataset.samples
    return [x for x in samples if (x.has_mask if labels == "masks" else x.has_boundaries)]


def choose_datasets(names: Sequence[str], split: str, runs: Path) -> list[Dataset]:
    """The sets named; else every set found that has labels in `split`; else synthetic eyes."""

    def labelled(datasets: list[Dataset]) -> list[Dataset]:
        return [x for x in datasets if scored_samples(x, split, "masks") or scored_samples(x, split, "circles")]

    if not names:
        if found := labelled(find_datasets()):
            return found
        console.print(f"No set in {data_home()} has labels in its {split} split, so this runs on synthetic eyes.")
    datasets = []
    for name in dict.fromkeys(names or [SYNTHETIC]):
        if not (found := labelled(open_named(name, runs))):
            raise ValueError(f"{name} has no masks or circles in its {split} split")
        datasets += found
    return datasets


def open_named(name: str, runs: Path) -> list[Dataset]:
    """The sets of a name or a path; for "synthetic", one that is drawn under `runs`."""
    return open_datasets(write_dataset(runs / SYNTHETIC, subjects=25, captures=5) if name == SYNTHETIC else name)


def shortened(dataset: Dataset) -> Dataset:
    """A few labelled images of each split, for the smoke profile."""
    labelled = sorted(
        (x for x in dataset.samples if x.has_mask or x.has_boundaries), key=lambda x: not x.has_boundaries
    )
    splits = dict.fromkeys(x.split for x in labelled)
    kept = [x for split in splits for x in [y for y in labelled if y.split == split][:SMOKE_IMAGES]]
    return replace(dataset, samples=tuple(kept))


@cache
def variant_model(recipe: Recipe, sources: tuple[Dataset, ...], runs: Path, train: bool) -> Path:
    """The model of a recipe: the committed one, or one trained on `sources` in a folder under `runs`."""
    name = f"irisparsenet-{recipe.architecture.attention}"
    if recipe.profile == "cpu" and not train:
        return model_path(name)
    data = "+".join(source.name for source in sources)
    folder = runs / recipe.profile / data / f"{name}-{recipe.steps}-steps-seed-{recipe.seed}"
    if recipe.profile == "paper" and not train:
        if not (folder / "model.onnx").exists():
            raise ValueError(f"the paper profile has no committed checkpoints, and none is in {folder}; add --train")
        return folder / "model.onnx"
    if unsplit := [source.name for source in sources if not source.split("train")]:
        raise ValueError(f"training needs a train split apart from the images scored; {unsplit[0]} has none")

    from keras_iris.training.run import train_segmenter  # imports TensorFlow, which takes seconds

    console.print(f"Training {name} in {folder}")
    return train_segmenter(sources, recipe, folder)


def measure_network(method: str, network: Network, dataset: Dataset, samples: Sequence[Sample]) -> Result:
    scores = score(samples, track(predict(network, samples), f"{method} on {dataset.name}", len(samples)))
    return Result(method, dataset, scores, describe_model(network))


def describe_model(network: Network) -> dict[str, Any]:
    weights = network.path.read_bytes()
    model = {"parameters": network.parameters, "bytes": len(weights), "sha256": hashlib.sha256(weights).hexdigest()}
    return model | {"precision": network.precision, "training": network.training}


def measure_segments(
    method: str, segments: Sequence[Segment], dataset: Dataset, samples: Sequence[Sample], labels: str
) -> Iterator[Result]:
    """The scores of somebody's results, if they cover this set and this table. An image left out counts as failed."""
    rows = match_segments(segments, samples)
    if any(rows) and any(x.mask if labels == "masks" else x.pupil or x.iris for x in segments):
        if missing := rows.count(None):
            console.print(
                f"{method} has no row for {missing} of {len(rows)} {dataset.name} images; they count as failed."
            )
        yield Result(method, dataset, score(samples, map(read_prediction, rows)), None)
