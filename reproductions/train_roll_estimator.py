"""Train the roll estimator that keras_iris/weights/roll.md describes."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer
from msgspec.structs import replace

from keras_iris.cli.shell import create_app, import_keras, run_app
from keras_iris.datasets import open_datasets
from keras_iris.pipeline import map_eyes
from keras_iris.segmentation.segmenter import load_segmenter
from keras_iris.training.encoder.roll_examples import EyeCrop, crop_eye, render_eye_crop
from keras_iris.utils.parallel import map_in_threads
from keras_iris.utils.progress import console, track_progress

IMAGE_STRIDE = 2  # Consecutive images are of one eye, and nearly equal.
app = create_app()


def read_eye_crops(source: str) -> list[EyeCrop]:
    """Return the crops of every `IMAGE_STRIDE`-th image in the train split of `source` in which an eye is found."""
    samples = [sample for dataset in open_datasets(source) for sample in dataset.split("train")][::IMAGE_STRIDE]
    results = track_progress(
        map_eyes(crop_eye, samples, load_segmenter(parallel=True)), f"Segmenting {source}", len(samples)
    )
    crops = [result for result in results if isinstance(result, EyeCrop)]
    if not crops:
        raise ValueError(f"`INPUT` must have an image of an eye in its train split. Received: {source}")
    return crops


@app.command()
def main(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Data sets of upright eyes.")],
    out: Annotated[Path, typer.Option(help="The JSON file to write.")],
    steps: Annotated[int, typer.Option(min=1, help="The number of batches.")] = 4000,
    synthetic: Annotated[int, typer.Option(min=1, help="The number of synthetic eyes.")] = 1500,
    seed: Annotated[int, typer.Option(min=0, help="Of the initial weights and the augmentation.")] = 0,
) -> None:
    """Train on the train splits of the inputs, and on synthetic eyes."""
    out.parent.mkdir(parents=True, exist_ok=True)
    datasets = [read_eye_crops(source) for source in inputs]
    datasets.append(list(track_progress(map_in_threads(render_eye_crop, range(synthetic)), "Rendering", synthetic)))
    import_keras()
    from keras_iris.training.encoder.roll_fitting import fit_roll_estimator

    names = [*(Path(source).name for source in inputs), "synthetic"]
    counts = ", ".join(f"{name} ({len(crops):,} images)" for name, crops in zip(names, datasets, strict=True))
    estimator = replace(fit_roll_estimator(datasets, steps, seed), training=f"{counts}; {steps:,} steps, seed {seed}")
    out.write_bytes(msgspec.json.format(msgspec.json.encode(estimator)) + b"\n")
    console.print(f"Wrote {out}.")


if __name__ == "__main__":
    run_app(app)
