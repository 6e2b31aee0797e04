"""Every table and figure of both papers, and the page of verdicts. A result whose inputs are unchanged is kept."""

from keras_iris.cli.shell import print_result, run_app
from keras_iris.experiments.irisparsenet.report import create_app
from keras_iris.experiments.options import Options
from keras_iris.experiments.scripts import get_results_directory, update_results
from keras_iris.experiments.verification.verdicts import write_verdicts


def regenerate_results(options: Options) -> None:
    """Run the scripts whose results are out of date, and write verification.md."""
    results_directory = get_results_directory(options)
    failed = update_results(options)
    print_result(*write_verdicts(results_directory, results_directory, failed))
    if failed:
        raise ValueError(f"these scripts failed, for the reasons above: {', '.join(failed)}")


if __name__ == "__main__":
    description = "Regenerate the tables, figures and verdicts of both papers that are out of date"
    run_app(create_app(description, regenerate_results))
