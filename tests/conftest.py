import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import keras_iris
from keras_iris.datasets import get_data_home, open_datasets
from keras_iris.datasets.synthetic import render, write_dataset
from keras_iris.encoding.encoder import DEFAULT_ENCODER
from keras_iris.evaluation.predictions import predict_segmentation
from keras_iris.evaluation.scoring import score_prediction
from keras_iris.evaluation.segmentation import compute_circle_scores, compute_mask_scores
from keras_iris.experiments.irisparsenet.methods import NETWORKS, get_checkpoint_stem
from keras_iris.utils.system import get_cpu_count

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 3600:  # httpcore2 raises OverflowError above 2**31 ms.
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "3600"
settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]
SUBPROCESS_TIMEOUT_SECONDS = 600
MAX_WORKER_COUNT = 2  # A worker and its subprocesses can take over 4 GB.
# These start first, so that neither worker is left with a long file at the end.
SLOW_FILES = [
    "test_regenerate.py",
    "test_training.py",
    "test_reproductions.py",
    "test_committed_scores.py",
    "test_ihashnet_scripts.py",
    "test_cluster.py",
    "test_devices.py",
    "test_refiner.py",
]


def pytest_xdist_auto_num_workers(config):
    """Run the whole suite in parallel. Selected tests run in this process, which starts faster."""
    is_selection = config.args_source == pytest.Config.ArgsSource.ARGS or config.option.keyword
    return 0 if is_selection or get_cpu_count() == 1 else MAX_WORKER_COUNT


def pytest_collection_modifyitems(items):
    ranks = {name: rank for rank, name in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.name, len(ranks)))


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Synthetic eyes on disk: 12 train, 4 val and 4 test images."""
    return write_dataset(tmp_path_factory.mktemp("data") / "eyes", subjects=5, captures=2)


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    """Run Python in a fresh process that sees no real data."""
    environment = os.environ | {"KERAS_IRIS_DATA": str(tmp_path_factory.mktemp("no data"))}

    def run_python(*arguments, **variables):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command,
            capture_output=True,
            encoding="utf-8",
            env=environment | variables,
            cwd=ROOT,
            timeout=SUBPROCESS_TIMEOUT_SECONDS,
        )

    return run_python


@pytest.fixture
def small_clone(tmp_path):
    """A copy of reproductions/ without committed scores, in which one narrow network replaces every checkpoint.

    RTV-L1 has committed settings for the sets "eyes" and "small", so that no script tunes it on them.
    """
    ignored = shutil.ignore_patterns("__pycache__", "scores", "*.onnx*")
    shutil.copytree(ROOT / "reproductions", tmp_path / "reproductions", ignore=ignored)
    for stem in {get_checkpoint_stem(name) for name in NETWORKS}:
        shutil.copy(ROOT / "tests/stored/model-format-1.onnx", tmp_path / f"reproductions/checkpoints/{stem}.onnx")
    settings_path = tmp_path / "reproductions/checkpoints/rtv-l1.json"
    settings = json.loads(settings_path.read_text(encoding="utf-8"))
    settings_path.write_text(json.dumps(settings | dict.fromkeys(("eyes", "small"), settings["synthetic"])))
    return tmp_path


@pytest.fixture(scope="session")
def command(python):
    """Run `keras-iris` with the arguments in a fresh process."""
    return lambda *arguments: python("-m", "keras_iris", *arguments)


@pytest.fixture(scope="session")
def real_val():
    """A function that reads the val split of a real data set, and skips the test if it is not installed."""

    def read_val_samples(name):
        if not (get_data_home() / name).exists():
            pytest.skip(f"needs the real data set {name}")
        return open_datasets(name)[0].split("val")

    return read_val_samples


@cache
def render_eye(identity, capture=0, **changes):
    """Render an easy synthetic eye that no pretrained model was trained on. `changes` go to `render`."""
    settings = {"size": (320, 240), "iris_radius": 80, "gaze": (0, 0), "openness": 0.9, "glasses": False, "hair": 0}
    return render(6_000_000 + identity, capture, **settings | {"motion": 0, "blur": 0.6} | changes)


def score_method(method, samples):
    """Return a method's mask scores, and its circle scores if any circles are labelled."""
    counts, distances = zip(*(score_prediction(x, predict_segmentation(method, x.path)) for x in samples), strict=True)
    distances = list(filter(None, distances))
    return compute_mask_scores(counts), distances and compute_circle_scores(distances)


def get_true_segmentation(eye):
    """Return the ground-truth segmentation of a rendered eye."""
    return keras_iris.Eye(eye.labels.mask, eye.labels.pupil.as_circle(), eye.labels.iris.as_circle())


def generate_random_template(rng, encoder=DEFAULT_ENCODER, valid_fraction=0.8):
    """Return a template of independent random bits, with a random mask."""
    encoder = keras_iris.load_encoder(encoder)
    return keras_iris.Template.from_bits(
        encoder, rng.random(encoder.shape) < 0.5, rng.random(encoder.shape) < valid_fraction
    )


def create_noisy_copy(rng, template, flip_probability=0.1, shift=0):
    """Return a copy of `template` with random bit flips and a circular shift."""
    code = template.code ^ (rng.random(template.code.shape) < flip_probability)
    return keras_iris.Template.from_bits(template.encoder, np.roll(code, shift, 2), np.roll(template.mask, shift, 2))
