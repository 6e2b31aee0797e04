"""Train the overlay detector that keras_iris/weights/overlay-detector.md describes."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from keras_iris.cli.shell import create_app, import_keras, run_app
from keras_iris.datasets import open_datasets
from keras_iris.pipeline import map_eyes
from keras_iris.segmentation.segmenter import load_segmenter
from keras_iris.utils.progress import console, track_progress

app = create_app()


@app.command()
def main(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Data sets of eyes without overlays.")],
    out: Annotated[Path, typer.Option(help="The .npz file to write.")],
    steps: Annotated[int, typer.Option(min=1, help="The number of batches.")] = 3500,
    synthetic: Annotated[int, typer.Option(min=0, help="The number of synthetic eyes.")] = 2000,
    seed: Annotated[int, typer.Option(min=0, help="Of the initial weights and the overlays.")] = 0,
) -> None:
    """Train on the train splits of the inputs, and on synthetic eyes."""
    import_keras()
    from keras_iris.training.encoder.overlay_detector import IrisCrop, export_weights, render_crop, train_detector

    out.parent.mkdir(parents=True, exist_ok=True)
    samples = [x for source in inputs for dataset in open_datasets(source) for x in dataset.split("train")]
    results = track_progress(
        map_eyes(IrisCrop.from_eye, samples, load_segmenter(parallel=True)), "Segmenting", len(samples)
    )
    crops = [result for result in results if isinstance(result, IrisCrop)]
    crops += track_progress(map(render_crop, range(synthetic)), "Rendering", synthetic)
    model = train_detector(crops, steps, seed=seed)
    np.savez(out, *(weight.astype(np.float16) for weight in export_weights(model)))
    console.print(f"Wrote {out}.")


if __name__ == "__main__":
    run_app(app)
