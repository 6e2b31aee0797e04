"""Choose RTV-L1's committed settings, on the val split of each set."""

import json
from typing import Annotated

import typer

from keras_iris.cli.shell import create_app, print_result, run_app
from keras_iris.experiments.irisparsenet.rtv_tuning import tune_settings
from keras_iris.experiments.options import Options
from keras_iris.experiments.paths import RTV_SETTINGS
from keras_iris.experiments.provenance import load_json

app = create_app()


@app.command()
def tune_datasets(
    sources: Annotated[list[str], typer.Argument(metavar="SETS...", help="Names, paths or 'synthetic'.")],
) -> None:
    """Tune RTV-L1 on each set, and put its settings in reproductions/checkpoints/rtv-l1.json."""
    for dataset in Options(sources).datasets:
        entry = {dataset.name: tune_settings(dataset.split("val"))}
        RTV_SETTINGS.write_text(json.dumps(load_json(RTV_SETTINGS) | entry, indent=1) + "\n", "utf-8", newline="\n")
        print_result(entry)


if __name__ == "__main__":
    run_app(app)
