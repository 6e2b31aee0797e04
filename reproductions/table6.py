"""IrisParseNet, Table VI: with and without joint training.

Methods: three seeds of ASPP, the two single-task networks, and ASPP without its mask, all with one training budget.
Command: python reproductions/table6.py
Cost: committed scores are checked on 20 images a row, and no GPU is needed. --rerun all measures every image.
Expected: figures/table6.md. On casia-interval, E1 is 2.7% to 3.1% with joint training and 3.9% without.
"""

from functools import partial

from keras_iris.cli.shell import run_app
from keras_iris.experiments.irisparsenet.ablation_tables import MEAN, Ablation, measure_ablation_table
from keras_iris.experiments.irisparsenet.methods import ASPP, MASK_UNUSED, ONLY_LOCALIZATION, ONLY_SEGMENTATION
from keras_iris.experiments.irisparsenet.report import create_table_app

TABLE = Ablation(
    name="table6",
    title="Table VI. With and without joint training",
    variants=(ONLY_SEGMENTATION, ONLY_LOCALIZATION, MASK_UNUSED),
    pairs=((MEAN, ONLY_SEGMENTATION), (MEAN, ONLY_LOCALIZATION), (MASK_UNUSED, ONLY_LOCALIZATION), (ASPP, MASK_UNUSED)),
    notes=(
        "The paper's post-processing starts from the mask, and it does not say what the network without one used. Here "
        "that starts from the strongest ring in the outer boundary's map (docs/differences.md).",
        "The row with the mask unused is not in the paper. It is the first ASPP network with that same "
        "post-processing, and so tells what joint training gives apart from what the mask gives afterwards.",
    ),
)

if __name__ == "__main__":
    run_app(create_table_app(TABLE.name, TABLE.title, partial(measure_ablation_table, TABLE)))
