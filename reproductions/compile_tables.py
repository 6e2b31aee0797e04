"""Compile the LaTeX tables with pdflatex, and check that they fit a two-column page."""

from pathlib import Path
from typing import Annotated

import typer

from keras_iris.cli.shell import EXIT_PARTIAL_FAILURE, create_app, run_app
from keras_iris.experiments.latex_check import DOCUMENT_CLASSES, compile_tables, find_tables
from keras_iris.experiments.paths import FIGURES
from keras_iris.utils.progress import console

app = create_app()


@app.command()
def check_tables(
    directory: Annotated[
        Path, typer.Argument(help="Searched for .tex files, except in local/.", show_default="figures")
    ] = FIGURES,
    out: Annotated[Path | None, typer.Option(help="Keep the PDFs in this directory.")] = None,
) -> None:
    """Compile every table in a two-column article and in IEEEtran. Exit with 1 if one has an error or does not fit."""
    paths = find_tables(directory)
    if not paths:
        raise ValueError(f"`DIRECTORY` must contain a .tex file. Received: {directory}")
    problems = [f"{name}: {problem}" for name in DOCUMENT_CLASSES for problem in compile_tables(paths, name, out)]
    if problems:
        console.print(*problems, sep="\n")
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
    console.print(f"All {len(paths)} .tex files compile and fit the page in {' and '.join(DOCUMENT_CLASSES)}.")


if __name__ == "__main__":
    run_app(app)
