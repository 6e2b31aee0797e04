"""Measure every image with the committed methods, and write the scores in reproductions/checkpoints/scores."""

from typing import Annotated

import table5
import table6
import typer

from keras_iris.cli.shell import create_app, print_result, run_app
from keras_iris.experiments.irisparsenet.methods import MethodCatalog
from keras_iris.experiments.irisparsenet.recording import record_image_scores, record_pair_distances
from keras_iris.experiments.options import Options

app = create_app()


@app.command()
def record_scores(
    replace: Annotated[
        list[str] | None, typer.Option(help="Also replace the files of this method, such as rtv-l1. Repeatable.")
    ] = None,
) -> None:
    """Write the scores that are missing, for the weights and the sets as they are now. Then run regenerate.py."""
    methods = MethodCatalog(Options())
    for path in record_image_scores(methods, [table5.TABLE, table6.TABLE], replace or ()):
        print_result(f"Wrote {path}")
    for path in record_pair_distances(methods, replace or ()):
        print_result(f"Wrote {path}")


if __name__ == "__main__":
    run_app(app)
