"""Train the committed networks of IrisParseNet's tables, on one mixture of all the sets."""

from pathlib import Path
from typing import Annotated

import typer

from keras_iris.cli.shell import create_app, import_keras, print_result, run_app
from keras_iris.experiments.irisparsenet.checkpoints import create_recipe, load_examples
from keras_iris.experiments.options import OPTION_HELP
from keras_iris.experiments.paths import LOCAL_FIGURES

app = create_app()


@app.command()
def train_checkpoints(
    stems: Annotated[list[str], typer.Argument(metavar="NAME...", help="Such as irisparsenet-aspp or mfcn.")],
    profile: Annotated[str, typer.Option(help="paper (needs a GPU), cpu or smoke.")] = "paper",
    steps: Annotated[int | None, typer.Option(help=OPTION_HELP["steps"])] = None,
    out: Annotated[Path, typer.Option(help="Receives NAME.onnx.zst, and each run in NAME/.")] = LOCAL_FIGURES
    / "checkpoints",
) -> None:
    """Train each named network, or resume it, and export it quantized."""
    recipes = {stem: create_recipe(stem, profile, steps) for stem in stems}
    examples, counts = load_examples()

    import_keras()
    import keras

    from keras_iris.segmentation.runtime import read_metadata
    from keras_iris.training.export import export
    from keras_iris.training.segmenter.run import train_on_examples

    for stem, recipe in recipes.items():
        training = read_metadata(train_on_examples(examples, recipe, out / stem, {"data": counts})).training
        model = keras.saving.load_model(out / stem / "model.keras")
        export(model, recipe.architecture, out / f"{stem}.onnx.zst", training, quantize=True)
        print_result(f"Wrote {out / stem}.onnx.zst")


if __name__ == "__main__":
    run_app(app)
