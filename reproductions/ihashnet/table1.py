"""IHashNet, Table 1: the layers of POFNet, read from the Keras model.

Methods: the reconstructed POFNet, untrained.
Command: python reproductions/ihashnet/table1.py
Cost: importing Keras; no image is read.
Expected: figures/ihashnet/table1.md. The network has 800 trainable weights.
"""

from keras_iris.cli.shell import import_keras, run_app
from keras_iris.encoding.downsampled_iris import get_pofnet
from keras_iris.evaluation.tables import Table
from keras_iris.experiments.ihashnet.report import IHashNetExperiment, create_app
from keras_iris.experiments.provenance import JsonObject
from keras_iris.training.encoder.pofnet_recipes import create_untrained_encoder

TITLE = "Table 1. POFNet and the DPB layer (reconstructed)"
NOTES = [
    "The strip's second channel is its mask, which only the centring reads. Columns wrap around in every layer.",
    "A dilobe filter is a Gaussian at the given offset, in rows and columns, less another opposite it. Each filter of "
    "a layer is applied to each of its channels.",
]


def write_table(experiment: IHashNetExperiment) -> None:
    """Print the table, and write its files."""
    import_keras()  # Deferred, since it takes seconds.
    from keras_iris.networks import build_ihashnet

    encoder = create_untrained_encoder()
    network = get_pofnet(encoder)
    sampling = encoder.sampling
    model = build_ihashnet(
        network, (sampling.rows // network.downsampling_factor, sampling.columns // network.downsampling_factor, 2)
    )
    rows: list[JsonObject] = [
        {
            "layer": layer.name,
            "kind": type(layer).__name__,
            "output": layer.output.shape[1:],
            "fixed": sum(w.numpy().size for w in layer.non_trainable_weights),
            "trainable": sum(w.numpy().size for w in layer.trainable_weights),
        }
        for layer in model.layers
    ]
    total = {"layer": "Total", "kind": "", "output": ()} | {k: sum(x[k] for x in rows) for k in ("fixed", "trainable")}
    lines = [
        [x["layer"], x["kind"], " × ".join(map(str, x["output"])), f"{x['fixed']:,}", f"{x['trainable']:,}"]
        for x in [*rows, total]
    ]
    filters = [
        [f"dilobe{number}", ", ".join(f"({x.dy:g}, {x.dx:g})" for x in layer.dilobes), f"{layer.dilobes[0].scale}"]
        for number, layer in enumerate(network.layers, 1)
    ]
    panels = [
        Table("Layers", ["Layer", "Kind", "Output", "Fixed weights", "Trainable weights"], lines, key="layers"),
        Table("The 3×5 dilobe filters", ["Layer", "Offsets", "σ"], filters, key="filters", is_detail=True),
    ]
    experiment.write_table(1, TITLE, {"measured": rows}, panels, NOTES)


if __name__ == "__main__":
    run_app(create_app(TITLE, write_table))
