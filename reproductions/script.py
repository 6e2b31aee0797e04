"""The command line that the table scripts share."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import experiment
import typer
from report import publish

from keras_iris.cli.shell import new_app, run
from keras_iris.console import console
from keras_iris.datasets import Dataset
from keras_iris.evaluation.tables import Report
from keras_iris.segmentation.results import Segment, read_segments
from keras_iris.segmentation.runtime import Network
from keras_iris.segmentation.segmenter import DEFAULT, load
from keras_iris.training.recipes import Recipe, recipe_for

FIGURES = Path(__file__).absolute().parents[1] / "figures"
PROFILES = ("cpu", "paper", "smoke")
LIGHT = "Light (shipped)"

Names = list[str] | None


@dataclass(frozen=True)
class Options:
    """What was asked for. `others` are the models beside the paper's two, and `given` anybody's results, by row."""

    datasets: list[str]
    split: str | None
    profile: str
    train: bool
    recipes: dict[str, Recipe]
    others: dict[str, Network]
    given: dict[str, list[Segment]]
    runs: Path

    def networks(self, sources: tuple[Dataset, ...]) -> dict[str, Network]:
        """Every row's model. The paper's two are the committed ones, or trained on `sources`."""
        models = {m: experiment.variant_model(r, sources, self.runs, self.train) for m, r in self.recipes.items()}
        return {method: load(path) for method, path in models.items()} | self.others


def main(name: str, title: str, measure: Callable[[Options], tuple[dict[str, Any], Report]]) -> None:
    """Run a table's script. `measure` gives what the JSON file holds, and the table."""
    app = new_app()

    @app.command(help=f"{title}. With no options: the committed checkpoints on every suitable set found.")
    def table(
        dataset: Annotated[Names, typer.Option(help="A set's name or path, or 'synthetic'. Repeatable.")] = None,
        profile: Annotated[str, typer.Option(help="cpu, paper (the exact recipe; needs a GPU) or smoke.")] = "cpu",
        train: Annotated[bool, typer.Option("--train", help="Train ASPP and PSP, or resume, in OUT/runs.")] = False,
        predictions: Annotated[list[Path] | None, typer.Option(help="Add a folder's segments.csv as a row.")] = None,
        segmenter: Annotated[Names, typer.Option(help="Add this model as a row. Repeatable.")] = None,
        split: Annotated[str | None, typer.Option(help="The split to score. Default: test.")] = None,
        steps: Annotated[int | None, typer.Option(help="Instead of the profile's number of steps.")] = None,
        seed: Annotated[int | None, typer.Option(help="Of training. Default: 0.")] = None,
        out: Annotated[Path | None, typer.Option(help="Default: figures; figures/local for any other run.")] = None,
    ) -> None:
        if profile not in PROFILES:
            raise ValueError(f"profile must be one of {', '.join(PROFILES)}. Received: {profile!r}")
        if profile == "cpu" and not train and (steps, seed) != (None, None):
            raise ValueError("--steps and --seed do not apply to the committed checkpoints; add --train")
        recipes = {m: recipe_for(profile, attention=a, steps=steps, seed=seed) for m, a in experiment.VARIANTS.items()}
        others = {LIGHT: load(DEFAULT)} | {name: load(name) for name in segmenter or ()}
        paths = list(dict.fromkeys(predictions or ()))
        folders = [path.absolute().name for path in paths]
        given = {str(x) if folders.count(n) > 1 else n: read_segments(x) for x, n in zip(paths, folders, strict=True)}
        runs = (out or FIGURES / "local") / "runs"
        record, report = measure(Options(dataset or [], split, profile, train, recipes, others, given, runs))

        # Only the plain run on real sets replaces the committed table.
        is_plain = not (dataset or train or given or segmenter or split) and profile == "cpu"
        is_real = all(row["data"] != experiment.SYNTHETIC for row in record["measured"])
        out = out or (FIGURES if is_plain and is_real else FIGURES / "local")
        publish(out / name, record, report)
        console.print(f"\nWrote {out / name}.md, .json and .tex")

    run(app)
