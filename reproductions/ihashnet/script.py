"""The command line that IHashNet's scripts share."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import typer
from provenance import ENCODERS
from report import PUBLISHED, data_notes, publish
from request import SYNTHETIC, Datasets, Request

from ihashnet.data import EyeSet, choose_sets
from ihashnet.trials import Trial, trials_of
from keras_iris.cli.shell import new_app, run
from keras_iris.evaluation.tables import Panel, Report
from keras_iris.machine import describe_machine
from keras_iris.segmentation.segmenter import DEFAULT, model_path
from keras_iris.training.pofnet_recipes import encoder_recipe

CLAIMS = PUBLISHED / "ihashnet_claims.csv"
RECONSTRUCTED = (
    "Our copy of the paper lacks its layer table, its equations, Algorithm 1 and the cells of its tables. The network, "
    "M_com and optimized MIH are reconstructed from its prose (docs/ihashnet.md), and no published cell is shown."
)


@dataclass
class Run:
    """A script's run. Its result describes the sets and the trials that it has asked for."""

    request: Request
    used_sets: list[EyeSet] = field(default_factory=list)
    used_trials: list[Trial] = field(default_factory=list)

    @cached_property
    def sets(self) -> list[EyeSet]:
        self.used_sets = choose_sets(self.request)
        return self.used_sets

    @cached_property
    def trials(self) -> list[Trial]:
        request = self.request
        recipe = encoder_recipe(request.profile, steps=request.steps, seed=request.seed)
        self.used_trials = trials_of(self.sets, recipe, request.train)
        return self.used_trials

    @property
    def out(self) -> Path:
        return self.request.out or self.request.folder(all(x.name != SYNTHETIC for x in self.used_sets)) / "ihashnet"

    @property
    def models(self) -> list[dict[str, Any]]:
        return [trial.names | trial.models.training for trial in self.used_trials]

    def origin(self) -> tuple[dict[str, Any], set[Path]]:
        """The inputs and the files read, as `provenance.save` takes them."""
        if not self.used_sets:
            return {"arguments": self.request.arguments}, {CLAIMS}
        weights = {model_path(DEFAULT), *(trial.models.path for trial in self.used_trials)}
        return self.request.inputs(), {CLAIMS, *weights, *ENCODERS}

    def table(self, number: int, title: str, record: dict[str, Any], panels: list[Panel], notes: Sequence[str]) -> None:
        """Print and write a table, with the models behind it and what the paper's prose says of it."""
        if self.models:
            record["models"] = self.models
            panels.append(_models_panel(self.models))
        with CLAIMS.open(encoding="utf-8", newline="") as file:
            record["published"] = [row["claim"] for row in csv.DictReader(file) if row["table"] == str(number)]
        if claims := record["published"]:
            panels.append(Panel("Published, in the prose (arXiv 2012.03881)", ["Claim"], [[x] for x in claims], 1))
        sets = [{"data": x.name, "paper_data": True} for x in self.used_sets]
        notes = [*notes, RECONSTRUCTED, *data_notes(sets), f"Measured on {describe_machine()}."]
        publish(self.out / f"table{number}", record, Report(title, panels, notes), *self.origin())


def _models_panel(models: list[dict[str, Any]]) -> Panel:
    rows = [
        [x["data"], x["subjects"], ", ".join(x["trained_on"]), x["recipe"]["profile"]]
        + [str(value) for value in (x["recipe"]["seed"], x["steps"], x["margin"])]
        for x in models
    ]
    return Panel("Models measured", ["Data", "Subjects", "Trained on", "Profile", "Seed", "Steps", "Margin"], rows, 4)


def main(title: str, work: Callable[[Run], None]) -> None:
    app = new_app()

    @app.command(help=f"IHashNet, {title}. With no options: the committed networks on the paper's sets that are found.")
    def script(
        dataset: Datasets = None,
        profile: Annotated[str, typer.Option(help="cpu, paper (longer, in larger batches) or smoke.")] = "cpu",
        train: Annotated[bool, typer.Option("--train", help="Train the networks that OUT/runs lacks.")] = False,
        steps: Annotated[int | None, typer.Option(help="Instead of the profile's, in each of the two stages.")] = None,
        seed: Annotated[int | None, typer.Option(help="Of training and the projection. Default: 0.")] = None,
        out: Annotated[
            Path | None, typer.Option(help="Default: figures/ihashnet; under figures/local if any other run.")
        ] = None,
    ) -> None:
        work(Run(Request(dataset, profile, train, steps, seed, out=out)))

    run(app)
