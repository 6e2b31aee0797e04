"""Selection of the training devices and the numeric precision."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import keras

from keras_iris.training.segmenter.recipes import Recipe
from keras_iris.utils.progress import console
from keras_iris.utils.system import describe_host, has_bfloat16

MIXED_PRECISION = "mixed_bfloat16"
MIN_BFLOAT16_CAPABILITY = 8  # NVIDIA GPUs with this compute capability or a later one support bfloat16.


class GPU(NamedTuple):
    """A visible GPU.

    Attributes:
        handle: Identifies the device to the Keras backend.
        name: The product name.
        compute_capability: NVIDIA's version number, or 0 if it is unknown.
    """

    handle: Any
    name: str
    compute_capability: float


def list_visible_gpus() -> list[GPU]:
    """Return the GPUs that the Keras backend can use."""
    if keras.backend.backend() == "jax":
        import jax

        devices = [device for device in jax.devices() if device.platform == "gpu"]
        return [GPU(device, device.device_kind, float(getattr(device, "compute_capability", 0))) for device in devices]
    import tensorflow as tf

    gpus = []
    for index, device in enumerate(tf.config.get_visible_devices("GPU")):
        details = tf.config.experimental.get_device_details(device)
        gpus.append(GPU(f"GPU:{index}", details.get("device_name", "GPU"), details.get("compute_capability", [0])[0]))
    return gpus


def has_gpu() -> bool:
    """Return whether training uses a GPU."""
    return bool(list_visible_gpus())


@contextmanager
def use_training_devices(recipe: Recipe) -> Iterator[dict[str, str]]:
    """Enter a scope in which models are built and trained on the GPUs, in mixed precision where it is supported.

    Each batch is split evenly over the largest number of GPUs that divides the batch size. The batch is the same on
    any number of GPUs.

    Args:
        recipe: Gives the batch size, and whether a CPU may use bfloat16.

    Yields:
        The entries `machine` and `precision` of the training record.
    """
    available_gpus = list_visible_gpus()
    divisors = [count for count in range(1, len(available_gpus) + 1) if recipe.batch % count == 0]
    gpus = available_gpus[: max(divisors, default=0)]
    gpu_names = [gpu.name for gpu in gpus]
    if gpus:
        supports_bfloat16 = all(gpu.compute_capability >= MIN_BFLOAT16_CAPABILITY for gpu in gpus)
        precision = MIXED_PRECISION if supports_bfloat16 else "float32"
        description = f"{len(gpus)} of {len(available_gpus)} GPUs ({', '.join(gpu_names)})"
    else:
        precision = choose_cpu_precision() if recipe.bfloat16 else "float32"
        description = f"the CPU ({describe_host()}; no GPU is visible)"
    console.print(f"Training on {description} with {keras.backend.backend()}, in {precision}")
    handles = [gpu.handle for gpu in gpus]
    with use_precision(precision), _create_data_parallel_scope(handles) if len(gpus) > 1 else nullcontext():
        yield {"machine": ", ".join([describe_host(), *gpu_names]), "precision": precision}


def initialize_on_cpu() -> AbstractContextManager[Any]:
    """Return a scope in which JAX initializes variables on the CPU. Pass them to `move_to_device` before training.

    JAX compiles each operation of an initializer once for each shape, and a GPU kernel is slow to compile.
    TensorFlow's kernels are precompiled, so there the scope does nothing.
    """
    if keras.backend.backend() != "jax":
        return nullcontext()
    import jax

    try:
        return jax.default_device(jax.devices("cpu")[0])
    except RuntimeError:  # JAX_PLATFORMS excludes the CPU.
        return nullcontext()


def move_to_device(variables: Iterable[keras.Variable]) -> None:
    """Move variables to the training devices, without compiling anything.

    Args:
        variables: Variables that were created or assigned within `initialize_on_cpu`.
    """
    if keras.backend.backend() != "jax":
        return
    import jax

    for variable in variables:
        variable.assign(jax.device_put(variable.numpy()))


def choose_cpu_precision() -> str:
    """Return the name of the fastest Keras dtype policy for this CPU."""
    return MIXED_PRECISION if has_bfloat16() else "float32"


@contextmanager
def use_precision(precision: str) -> Iterator[None]:
    """Set the global Keras dtype policy within a scope.

    Args:
        precision: The name of the policy, such as "mixed_bfloat16".
    """
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous_policy)


def _create_data_parallel_scope(devices: list[Any]) -> AbstractContextManager[Any]:
    if keras.backend.backend() == "jax":
        return keras.distribution.DataParallel(devices=devices).scope()
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(devices).scope()
