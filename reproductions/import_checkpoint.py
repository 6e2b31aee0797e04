"""Make a committed checkpoint from weights that were trained with the paper profile on another host."""

import io
import lzma
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from keras_iris.cli.shell import create_app, import_keras, print_result, run_app
from keras_iris.experiments.irisparsenet.checkpoints import create_recipe, load_examples
from keras_iris.experiments.irisparsenet.methods import ASPP, PSP, get_checkpoint_stem
from keras_iris.experiments.paths import CHECKPOINTS
from keras_iris.experiments.provenance import load_json
from keras_iris.segmentation.segmenter import WEIGHTS_DIRECTORY

app = create_app()


@app.command()
def import_checkpoint(
    stem: Annotated[str, typer.Argument(metavar="NAME", help="Such as irisparsenet-aspp or mfcn.")],
    weights_path: Annotated[
        Path,
        typer.Argument(
            metavar="WEIGHTS",
            help="An xz-compressed .npz of each weight by its Keras path, times PATH:scale if present.",
        ),
    ],
    record_path: Annotated[
        Path,
        typer.Argument(
            metavar="RECORD", help="JSON with steps, seconds and device; and data, unless it is train_checkpoints.py's."
        ),
    ],
    out: Annotated[Path | None, typer.Option(help="Default: the directory of the committed checkpoint.")] = None,
) -> None:
    """Write NAME.onnx.zst, which replaces NAME.onnx. Then run record_scores.py and regenerate.py."""
    record = load_json(record_path)
    if missing_keys := sorted({"steps", "seconds", "device"} - record.keys()):
        raise ValueError(f"`RECORD` must have steps, seconds and device. Missing in {record_path}: {missing_keys}")
    recipe = create_recipe(stem, "paper", record["steps"])
    arrays = dict(np.load(io.BytesIO(lzma.decompress(weights_path.read_bytes()))))

    import_keras()
    from keras_iris import networks
    from keras_iris.training.export import SCALE_SUFFIX, export

    model = networks.build(recipe.architecture)
    names = {name.removesuffix(SCALE_SUFFIX) for name in arrays}
    if unmatched := sorted(names ^ {weight.path for weight in model.weights}):
        raise ValueError(f"`WEIGHTS` must have the weights of {stem}, and no others. Unmatched: {unmatched}")
    model.set_weights([arrays[x.path] * arrays.get(x.path + SCALE_SUFFIX, 1) for x in model.weights])

    training = {
        "recipe": asdict(recipe),
        "data": record.get("data") or load_examples()[1],
        "machine": record["device"],
        "training_seconds": record["seconds"],
    }
    is_bundled = stem in (get_checkpoint_stem(ASPP), get_checkpoint_stem(PSP))
    path = (out or (WEIGHTS_DIRECTORY if is_bundled else CHECKPOINTS)) / f"{stem}.onnx.zst"
    path.parent.mkdir(parents=True, exist_ok=True)
    export(model, recipe.architecture, path, training, quantize=True)
    path.with_suffix("").unlink(missing_ok=True)
    print_result(f"Wrote {path}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    run_app(app)
