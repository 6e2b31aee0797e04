"""`keras-iris demo`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

import keras_iris
from keras_iris.cli.shell import print_result
from keras_iris.cli.verify import format_comparison
from keras_iris.images import write_image

# The file stem of each image, and its identity, capture index and rotation in degrees. The first is the reference.
DEMO_IMAGES = {"enrolled": (7_000_001, 0, 0), "same": (7_000_001, 1, 7), "other": (7_000_002, 0, 0)}
DEFAULT_OUTPUT_DIRECTORY = Path("keras-iris-demo")


def run_demo(
    output_directory: Annotated[
        Path, typer.Option("--out", help="The output directory for the images.")
    ] = DEFAULT_OUTPUT_DIRECTORY,
) -> None:
    """Run every stage on synthetic eyes, and plot the results.

    Example: keras-iris demo
    """
    from keras_iris.datasets.synthetic import render

    output_directory.mkdir(parents=True, exist_ok=True)
    overlays = []
    normalized_irises = []
    for name, (identity, capture, rotation_deg) in DEMO_IMAGES.items():
        image = render(
            identity, capture, iris_radius=120, rotation_deg=rotation_deg, gaze=(0, 0), glasses=False, hair=0
        ).image
        write_image(output_directory / f"{name}.png", image)
        eye = keras_iris.segment(image)
        overlays.append(keras_iris.overlay(image, eye))
        normalized_irises.append(keras_iris.normalize(image, eye))
    templates = [keras_iris.encode(normalized) for normalized in normalized_irises]
    reference, *probes = templates
    comparisons = [keras_iris.compare(reference, probe) for probe in probes]

    figure = keras_iris.plot(overlays, normalized_irises, templates, comparisons)
    for axes, title in zip(figure.axes, ["An eye", "The same eye, rotated", "Another eye"], strict=False):
        axes.set_title(title)
    figure_path = output_directory / "stages.png"
    figure.savefig(figure_path, dpi=130)

    _, *probe_names = DEMO_IMAGES
    with (
        tempfile.TemporaryDirectory() as directory,
        keras_iris.Gallery(Path(directory, "demo.db"), create=True) as gallery,
    ):
        gallery.enroll(reference, "synthetic-1")
        for name, probe, comparison in zip(probe_names, probes, comparisons, strict=True):
            subjects = ", ".join(match.subject for match in gallery.identify(probe)) or "a stranger"
            print_result(
                f"enrolled.png and {name}.png: {format_comparison(comparison)}",
                f"  In a gallery, {name}.png is {subjects}.",
            )
    print_result(f"Every stage is drawn in {figure_path}. These eyes are synthetic, and easier than real ones.")
