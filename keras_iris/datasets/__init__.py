"""Images with identities and labels: manifests, public layouts and named data sets. See docs/datasets.md."""

from keras_iris.datasets.csv_table import annotate_parse_errors, parse_circle_cells, parse_path_cell, read_table
from keras_iris.datasets.discovery import Dataset, find_datasets, get_data_home, open_datasets, read_samples
from keras_iris.datasets.labels import Labels
from keras_iris.datasets.manifest import read_manifest, write_manifest
from keras_iris.datasets.sample import SPLITS, Sample

__all__ = [
    "SPLITS",
    "Dataset",
    "Labels",
    "Sample",
    "annotate_parse_errors",
    "find_datasets",
    "get_data_home",
    "open_datasets",
    "parse_circle_cells",
    "parse_path_cell",
    "read_manifest",
    "read_samples",
    "read_table",
    "write_manifest",
]
