"""The `keras-iris` command: argument parsing and printing.

Each command function's docstring is its `--help` text, and each parameter is described by its Typer annotation.
"""

from importlib.metadata import version
from typing import Annotated

import typer

from keras_iris.cli import gallery
from keras_iris.cli.demo import run_demo
from keras_iris.cli.enroll import enroll_images
from keras_iris.cli.evaluate import run_calibration, run_evaluation
from keras_iris.cli.identify import identify_images
from keras_iris.cli.quality import report_quality
from keras_iris.cli.segment import segment_images
from keras_iris.cli.shell import create_app, print_result, run_app
from keras_iris.cli.train import encoder, segmenter
from keras_iris.cli.verify import verify_images

train_app = create_app(no_args_is_help=True, help="Train a network on your own images.")
train_app.command("segmenter")(segmenter)
train_app.command("encoder")(encoder)

app = create_app(no_args_is_help=True)
app.command("demo")(run_demo)
app.command("verify")(verify_images)
app.command("enroll")(enroll_images)
app.command("identify")(identify_images)
app.command("evaluate")(run_evaluation)
app.command("calibrate")(run_calibration)
app.command("segment")(segment_images)
app.command("quality")(report_quality)
app.add_typer(gallery.app, name="gallery")
app.add_typer(train_app, name="train")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_result(f"keras-iris {version('keras-iris')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Iris recognition: from images to masks, decisions and identities."""


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    run_app(app)
