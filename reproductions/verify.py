"""Check the committed results of both papers, and give a verdict on each of their claims."""

from typing import Annotated

import typer

from keras_iris.cli.shell import EXIT_PARTIAL_FAILURE, print_result, run_app
from keras_iris.experiments.options import OPTION_HELP, Options, create_script_app
from keras_iris.experiments.paths import FIGURES
from keras_iris.experiments.provenance import find_modifications, load_json
from keras_iris.experiments.scripts import SCRIPTS, get_results_directory, update_results
from keras_iris.experiments.verification.remeasurement import (
    TABLES,
    TABLES_BY_RERUN_MODE,
    find_disagreements,
    remeasure_tables,
)
from keras_iris.experiments.verification.verdicts import write_verdicts

Rerun = Annotated[
    str,
    typer.Option(
        help="The tables to measure again: none; enough to cover all checkpoints; quick, which is those on one real "
        "set each; or all, which also measures every image whose scores are committed (hours on a CPU)."
    ),
]


def verify_results(options: Options, rerun: Rerun = "checkpoints") -> None:
    """Check that the committed results are unmodified and still reproduce, and write verification.md.

    With any option but --rerun and --out, the verdicts are on a run of every script with those options instead.

    Exits 1 if a check fails. A claim that does not hold is a finding, not a failure.
    """
    if rerun not in TABLES_BY_RERUN_MODE:
        raise ValueError(f"`rerun` must be one of {', '.join(TABLES_BY_RERUN_MODE)}. Received: rerun={rerun!r}")
    problems = list(dict.fromkeys(x for script in SCRIPTS for x in find_modifications(FIGURES / f"{script}.json")))
    if problems:
        print_result(
            *(f"FAILED: {problem}" for problem in problems), "If a change is meant, run reproductions/regenerate.py."
        )
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
    print_result(f"Checked: all {len(SCRIPTS)} committed results are as written, from the checkpoints as they are.")
    inputs = (load_json(FIGURES / f"{script}.json")["inputs"] for script in SCRIPTS)
    if len({str(x["data"]) for x in inputs if "data" in x}) > 1:
        print_result("WARNING: they were made with different sets present. Restore figures/, or run regenerate.py.")

    if options.arguments:
        directory = get_results_directory(options)
        failed = update_results(options)
        problems = [f"{script}.py did not finish" for script in failed]
        if options.uses_committed_networks and not options.split:
            problems += find_disagreements(
                directory, [script for script in TABLES if script not in failed], print_result
            )
        print_result(*write_verdicts(directory, directory, failed))
    else:
        problems = list(remeasure_tables(options, rerun, print_result))
        print_result(*write_verdicts(FIGURES, options.out or FIGURES))
    print_result(*(f"FAILED: {problem}" for problem in problems))
    raise typer.Exit(EXIT_PARTIAL_FAILURE if problems else 0)


if __name__ == "__main__":
    option_help = {name: text for name, text in OPTION_HELP.items() if name not in ("rerun", "details")}
    run_app(create_script_app(verify_results, option_help=option_help))
