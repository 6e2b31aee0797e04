"""The eyes of the search benchmarks: the near-infrared sets that are found, or else synthetic ones."""

from pathlib import Path

from keras_iris.datasets import Dataset, find_datasets, open_datasets
from keras_iris.datasets.synthetic import write_dataset

REAL = "casia-interval", "iitd", "casia-lamp"


def near_infrared_sets(folder: Path) -> list[Dataset]:
    found = [dataset for dataset in find_datasets() if dataset.name in REAL]
    return found or open_datasets(write_dataset(folder / "synthetic", subjects=50, captures=4))
