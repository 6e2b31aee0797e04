"""Inference on an exported network with OpenVINO."""

import importlib
import json
import sys
import threading
import time
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from keras_iris.architecture import Architecture
from keras_iris.segmentation import coarse_to_fine, single_pass
from keras_iris.segmentation.eye import Eye
from keras_iris.segmentation.model_file import METADATA_KEY, QUANTIZED_FORMAT, read_model_file
from keras_iris.utils.fork import create_fork_safe_lock, defer_fork, get_fork_generation, register_thread_owner
from keras_iris.utils.system import get_cpu_count, get_thread_limit

PRECISIONS = ("auto", "float32")
_loading_lock = create_fork_safe_lock()


def _get_core() -> Any:
    return _create_core(get_fork_generation())


@cache
def _create_core(_fork_generation: int) -> Any:
    # Importing OpenVINO also imports its model converter, if it can, and the converter reports each import to Intel.
    converter = "openvino.tools.ovc"
    is_converter_blocked = sys.modules.setdefault(converter, None) is None  # type: ignore[arg-type]
    try:
        return register_thread_owner(importlib.import_module("openvino").Core())
    finally:
        if is_converter_blocked:
            del sys.modules[converter]


@dataclass(frozen=True)
class Metadata:
    """The metadata of a model file.

    Attributes:
        architecture: The network's configuration.
        parameters: The number of trainable parameters.
        training: The training recipe and data.
    """

    architecture: Architecture
    parameters: int
    training: dict[str, Any]


def read_metadata(path: Path) -> Metadata:
    """Return the metadata of the model file at `path`, without compiling its network.

    Raises:
        ValueError: If the file is corrupt, was not exported by keras-iris, or has a newer format.
    """
    with _loading_lock:
        return _parse_model(read_model_file(path), path)[1]


def _parse_model(data: bytes, path: Path) -> tuple[Any, Metadata]:
    try:
        model = _get_core().read_model(data)
        entry = json.loads(model.get_rt_info(["framework", METADATA_KEY]).astype(str))
    except RuntimeError as error:
        raise ValueError(f"{path} is not a model.onnx from `keras-iris train segmenter`, or is corrupt") from error
    if entry["format"] > QUANTIZED_FORMAT:
        raise ValueError(f"{path} has format {entry['format']}, newer than {QUANTIZED_FORMAT}; upgrade keras-iris")
    return model, Metadata(Architecture(**entry["architecture"]), entry["parameters"], entry["training"])


class Network:
    """A compiled model file from `keras_iris.training.export`. It is thread-safe, and implements `Segmenter`.

    Args:
        path: The model file.
        precision: "auto" computes in 16 bits on CPUs where that is faster; "float32" never does.
        parallel: Whether each CPU processes its own image, which suits a batch. Otherwise all CPUs share each image.
        model: The serialized ONNX model. If it is passed, `path` is not read and may be on another host.

    Attributes:
        path: The model file.
        architecture: The network's configuration.
        parameters: The number of trainable parameters.
        training: The training recipe and data.
        seconds: The cumulative inference time.

    Raises:
        ValueError: If `precision` is invalid, or the file is corrupt or was not exported by keras-iris.
    """

    is_precomputed = False

    def __init__(
        self, path: str | Path, *, precision: str = "auto", parallel: bool = False, model: bytes = b""
    ) -> None:
        if precision not in PRECISIONS:
            raise ValueError(f"`precision` must be one of {', '.join(PRECISIONS)}. Received: precision={precision!r}")
        self.path = Path(path)
        self.seconds = 0.0
        self._model = model or read_model_file(self.path)
        self._requested_precision = precision
        self._parallel = parallel
        self._fork_generation = -1
        self._compile_for_process()

    def _compile_for_process(self) -> None:
        """A forked child compiles again, because the inherited model waits for threads that it does not have."""
        # OpenVINO's bindings set themselves up at the first inference, and deadlock if two threads do that at once.
        with _loading_lock:
            if self._fork_generation != get_fork_generation():
                self._compile_model()
                channel_count = self._compiled.input().partial_shape[3].get_length()
                self._run_inference(np.zeros((17, 17, channel_count), np.float32))
                self._fork_generation = get_fork_generation()

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickle_network, (str(self.path), self._requested_precision, self._model)

    def _compile_model(self) -> None:
        model, metadata = _parse_model(self._model, self.path)
        self.architecture = metadata.architecture
        self.parameters = metadata.parameters
        self.training = metadata.training

        config = {"NUM_STREAMS": str(get_cpu_count() if self._parallel else 1), "ENABLE_CPU_PINNING": "NO"}
        if self._requested_precision == "float32":
            config["INFERENCE_PRECISION_HINT"] = "f32"
        if thread_limit := get_thread_limit():
            config["INFERENCE_NUM_THREADS"] = str(thread_limit)
        self._compiled = register_thread_owner(_get_core().compile_model(model, "CPU", config))
        self._thread_state = threading.local()

    @property
    def precision(self) -> str:
        """The floating-point type used for inference: "f32", "bf16" or "f16"."""
        return str(self._compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name())

    def __call__(self, image: np.ndarray) -> dict[str, np.ndarray]:
        """Run inference on one input.

        Args:
            image: An array of shape (height, width, channels), whose height and width have the form 16k + 1.

        Returns:
            Two-dimensional float32 probability maps, by name.

        Raises:
            ValueError: If the height or the width does not have that form.
        """
        if image.shape[0] % 16 != 1 or image.shape[1] % 16 != 1:
            raise ValueError(f"`image` must have sides of the form 16k + 1. Received: shape={image.shape}")
        if self._fork_generation != get_fork_generation():
            self._compile_for_process()
        return self._run_inference(image)

    def find_eyes(self, image: np.ndarray, path: Path | None = None) -> list[Eye]:
        """Segment `image` by the method that the architecture requires. See `Segmenter.find_eyes`."""
        if self.architecture.is_lightweight:
            return coarse_to_fine.find_eyes(self, image)
        return single_pass.find_eyes(self, image)

    def list_required_files(self, path: Path) -> list[Path]:
        """Return no files: a pickled network contains its model."""
        return []

    @defer_fork()
    def _run_inference(self, image: np.ndarray) -> dict[str, np.ndarray]:
        if not hasattr(self._thread_state, "request"):
            self._thread_state.request = self._compiled.create_infer_request()
        start = time.perf_counter()
        maps = self._thread_state.request.infer([np.ascontiguousarray(image[None], np.float32)], share_inputs=True)[0][
            0
        ]
        self.seconds += time.perf_counter() - start
        return dict(zip(self.architecture.maps, maps, strict=True))


@lru_cache(4)
def _unpickle_network(path: str, precision: str, model: bytes) -> Network:
    return Network(path, precision=precision, parallel=True, model=model)
