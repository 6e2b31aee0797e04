"""Seeded synthetic eye images with exact labels. They are rendered procedurally, without any photograph."""

from keras_iris.datasets.synthetic.capture import Capture
from keras_iris.datasets.synthetic.dataset import write_dataset, write_hard_dataset
from keras_iris.datasets.synthetic.rendering import SyntheticEye, render

__all__ = ["Capture", "SyntheticEye", "render", "write_dataset", "write_hard_dataset"]
