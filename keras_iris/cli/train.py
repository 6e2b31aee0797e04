"""The `keras-iris train` commands."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from keras_iris.cli import options
from keras_iris.cli.shell import EXIT_PARTIAL_FAILURE, import_keras
from keras_iris.datasets import open_datasets
from keras_iris.encoding.encoder import ENCODER_FILE_NAME
from keras_iris.segmentation.segmenter import DEFAULT_SEGMENTER, model_path
from keras_iris.training.encoder.preparation import (
    create_training_plan,
    prepare_datasets,
    validate_output_directory,
    validate_training_split,
)
from keras_iris.training.segmenter.recipes import MFCN_OVERRIDES, get_segmenter_recipe
from keras_iris.utils.progress import console


def segmenter(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Data set names, directories or manifests.")],
    output_directory: Annotated[Path, typer.Option("--out", help="The directory for the model and its checkpoint.")],
    profile: Annotated[str, typer.Option(help="light (the lightweight segmenter), cpu, paper or smoke.")] = "light",
    init: Annotated[str | None, typer.Option(help="Start from this model, and let it label unlabelled images.")] = None,
    split: Annotated[str, typer.Option(help="The split to train on, in addition to images in no split.")] = "train",
    attention: Annotated[str | None, typer.Option(help="IrisParseNet's attention module: aspp, psp or none.")] = None,
    task: Annotated[str | None, typer.Option(help="joint, segmentation or localization.")] = None,
    mfcn: Annotated[bool, typer.Option("--mfcn", help="Train the MFCN-style baseline, not IrisParseNet.")] = False,
    steps: Annotated[int | None, typer.Option(help="The number of steps. Default: the profile's.")] = None,
    batch_size: Annotated[int | None, typer.Option("--batch", help="The batch size. Default: the profile's.")] = None,
    learning_rate: Annotated[
        float | None, typer.Option("--rate", help="The learning rate. Default: the profile's.")
    ] = None,
    synthetic: Annotated[int | None, typer.Option(help="The number of synthetic eyes. Default: the profile's.")] = None,
    seed: Annotated[
        int, typer.Option(help="The seed of the initial weights, the data order and the augmentation.")
    ] = 0,
) -> None:
    """Train a segmenter. Run the same command again to resume it.

    Example: keras-iris train segmenter labelled/manifest.csv --init light --steps 500 --out mine
    """
    if mfcn and (attention or task or profile == "light"):
        raise ValueError("--mfcn needs --profile cpu, paper or smoke, and takes no --attention or --task")
    architecture = MFCN_OVERRIDES if mfcn else {"attention": attention, "task": task}
    recipe = get_segmenter_recipe(
        profile, **architecture, steps=steps, batch=batch_size, rate=learning_rate, synthetic=synthetic, seed=seed
    )
    datasets = [dataset for source in inputs for dataset in open_datasets(source)]
    init_path = model_path(init) if init else None

    import_keras(batched=recipe.batch > 1)  # The import takes seconds, so the arguments are validated first.
    from keras_iris.training.segmenter.run import train_segmenter

    path = train_segmenter(datasets, recipe, output_directory, init=init_path, split=split)
    console.print(f"Wrote {path}. To use it: keras-iris segment INPUT --segmenter {output_directory} --out DIR")


def encoder(
    inputs: options.DatasetInputs,
    output_directory: Annotated[
        Path, typer.Option("--out", help="A new directory for encoder.json and model.keras. It names the encoder.")
    ],
    profile: Annotated[str, typer.Option(help="cpu (the bundled recipe), smoke or, for a POFNet, paper.")] = "cpu",
    init: Annotated[
        str | None, typer.Option(help="Start from gabor-net, pofnet or your own, or add a new refiner to gabor-bank.")
    ] = None,
    bits: Annotated[
        int | None, typer.Option(help="The length of a bar code: 128, 256 or 512. Default: that of --init, or 512.")
    ] = None,
    m_com: Annotated[bool, typer.Option("--m-com", help="Train a POFNet on relaxed codes, with M_com.")] = False,
    steps: Annotated[int | None, typer.Option(help="The number of steps per stage. Default: the profile's.")] = None,
    seed: Annotated[
        int | None, typer.Option(help="The seed of the initial weights, the batches and the projection.")
    ] = None,
    skip: options.ExcludedSubjects = None,
    segmenter: options.SegmenterOption = DEFAULT_SEGMENTER,
    segments_path: options.SegmentsPath = None,
    precision: options.Precision = "auto",
) -> None:
    """Train an encoder on images whose subjects are known, and calibrate it. Without --init it is a new POFNet.

    `test` splits are not used. Exits 0 if every image was usable, 1 if some were rejected, and 2 on an error.

    Example: keras-iris train encoder subjects/ --init gabor-net --steps 500 --out mine
    """
    plan = create_training_plan(profile, init=init, bits=bits, m_com=m_com, steps=steps, seed=seed)
    validate_output_directory(output_directory)
    datasets = options.read_dataset_inputs(inputs, skip)
    samples = [sample for _, dataset_samples in datasets for sample in dataset_samples]
    validate_training_split(samples)
    loaded_segmenter = options.resolve_segmenter(samples, segments_path, segmenter, precision)
    output_directory.mkdir(parents=True, exist_ok=True)

    prepared_datasets = prepare_datasets(plan, datasets, loaded_segmenter)
    rejections = [rejection for dataset in prepared_datasets for rejection in dataset.iter_rejections()]
    for sample, reason in rejections:
        console.print(f"{sample.path}: left out: {reason}")

    import_keras()
    from keras_iris.training.encoder.run import train_encoder

    trained = train_encoder(plan, prepared_datasets, output_directory)
    path = output_directory / ENCODER_FILE_NAME
    console.print(f"Wrote {trained} to {path}. To use it: --encoder {shlex.quote(str(path))}")
    if rejections:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
