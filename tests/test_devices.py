"""Training over several GPUs, for which logical processors stand in."""

import json

import numpy as np
import pytest

from keras_iris.training import devices
from keras_iris.training.recipes import recipe_for

PROGRAM = """
import gc, json, sys
from pathlib import Path
import numpy as np, tensorflow as tf
(processor,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(processor, [tf.config.LogicalDeviceConfiguration()] * 2)
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})  # It takes longer than two steps.
import keras
from keras_iris.datasets import open_datasets
from keras_iris.segmentation.runtime import Network
from keras_iris.training import devices, fitting, monitoring
from keras_iris.training.recipes import recipe_for
from keras_iris.training.run import train_segmenter

def train(name, gpus, capability=7):
    devices.visible_gpus = lambda: [(f"CPU:{index}", "stand-in", capability) for index in range(gpus)]
    path = train_segmenter(open_datasets(sys.argv[1]), recipe_for("smoke", steps=2, batch=4), Path(sys.argv[2]) / name)
    model = keras.saving.load_model(path.with_suffix(".keras"))
    np.savez(path.parent, **{weight.path: weight.numpy() for weight in model.weights})
    print(json.dumps(Network(path).training))

train("one", 1)
monitoring.CHECKPOINT_SECONDS = 0
report = fitting.console.print
fitting.console.print = lambda text: sys.exit() if text.startswith("step 1/") else None
try:
    train("two", 2)
except SystemExit:
    fitting.console.print = report
    train("two", 2)
gc.collect()  # Destroying tf.data's iterators during the interpreter's shutdown can block for minutes.
"""


def test_two_devices_with_an_interruption_train_the_same_network_as_one(python, manifest, tmp_path):
    done = python("-c", PROGRAM, manifest, tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Training on 2 of 2 GPUs (stand-in, stand-in)" in done.stderr and "Resuming from step 1" in done.stderr
    assert [json.loads(line)["machine"].count("stand-in") for line in done.stdout.splitlines()] == [1, 2]
    one, two = (np.load(tmp_path / f"{name}.npz") for name in ("one", "two"))
    assert np.abs(one["logits/bias"]).max() > 1e-3  # It starts at 0.
    for name in one:
        np.testing.assert_allclose(two[name], one[name], atol=5e-4, rtol=1e-2, err_msg=name)
    np.testing.assert_allclose(two["logits/bias"], one["logits/bias"], atol=2e-5, rtol=1e-2)


@pytest.mark.parametrize(
    ("capabilities", "used", "precision"),
    [([], 0, "float32"), ([9], 1, "mixed_bfloat16"), ([8, 7, 8], 2, "float32"), ([8] * 8, 4, "mixed_bfloat16")],
)
def test_the_paper_profile_takes_the_gpus_that_its_batch_allows(monkeypatch, capsys, capabilities, used, precision):
    scopes = []
    monkeypatch.setattr(devices, "visible_gpus", lambda: [(i, "gpu", x) for i, x in enumerate(capabilities)])
    monkeypatch.setattr(devices, "_data_parallel", lambda chosen: devices.nullcontext(scopes.append(chosen)))
    with devices.on_devices(recipe_for("paper")) as record:
        assert devices.keras.config.dtype_policy().name == record["precision"] == precision
    assert record["machine"].count("gpu") == used
    assert ("Training on the CPU" in capsys.readouterr().err) == (used == 0)
    assert scopes == [list(range(used))] * (used > 1)
    assert devices.keras.config.dtype_policy().name == "float32"
