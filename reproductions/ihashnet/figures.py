"""IHashNet, Figures 3 to 6.

Methods: those of Tables 3 and 5, with each index at a range of radii.
Command: python reproductions/ihashnet/figures.py
Cost: the first of IHashNet's scripts segments every image, which takes minutes on a CPU; the others use its cache.
Expected: figures/ihashnet/figures.json. Six figures are beside it, as .png and .pdf.
"""

from matplotlib.figure import Figure

from keras_iris.cli.shell import run_app
from keras_iris.experiments.figures import publish_figures
from keras_iris.experiments.ihashnet import curves, illustrations
from keras_iris.experiments.ihashnet.report import IHashNetExperiment, create_app

TITLE = "Figures 3 to 6"


def write_figures(experiment: IHashNetExperiment) -> None:
    """Measure the curves, and write the figures and figures.json."""
    roc = [curves.measure_roc_curves(trial) for trial in experiment.trials]
    indexing = [row for trial in experiment.trials for row in curves.sweep_radii(trial)]

    def draw_figures() -> dict[str, Figure]:
        instance_count = 4 if experiment.options.is_smoke else 40
        return illustrations.draw_figure3(experiment.trials[-1].models.plain, instance_count) | {
            "figure4-roc": curves.plot_roc_curves(roc),
            "figure5-hit-rate": curves.plot_against_penetration(indexing, "hit_rate"),
            "figure6-time": curves.plot_against_penetration(indexing, "seconds"),
        }

    result = {"models": experiment.models, "roc": roc, "indexing": indexing}
    publish_figures(experiment.output_directory, draw_figures, result, *experiment.describe_provenance())


if __name__ == "__main__":
    run_app(create_app(TITLE, write_figures))
