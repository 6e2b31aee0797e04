"""IrisParseNet, Table V: with and without the attention module.

Methods: three seeds of ASPP, PSP, and a network without attention, all with one training budget.
Command: python reproductions/table5.py
Cost: committed scores are checked on 20 images a row, and no GPU is needed. --rerun all measures every image.
Expected: figures/table5.md. On casia-interval, E1 is 2.7% to 3.1% with ASPP and 2.5% without attention.
"""

from functools import partial

from keras_iris.cli.shell import run_app
from keras_iris.experiments.irisparsenet.ablation_tables import MEAN, Ablation, measure_ablation_table
from keras_iris.experiments.irisparsenet.methods import NO_ATTENTION, PSP
from keras_iris.experiments.irisparsenet.report import create_table_app

TABLE = Ablation(
    name="table5",
    title="Table V. With and without the attention module",
    variants=(PSP, NO_ATTENTION),
    pairs=((MEAN, NO_ATTENTION), (PSP, NO_ATTENTION), (MEAN, PSP)),
    notes=("Without attention, two plain convolutions take the module's place, as in Section V-D1.",),
)

if __name__ == "__main__":
    run_app(create_table_app(TABLE.name, TABLE.title, partial(measure_ablation_table, TABLE)))
