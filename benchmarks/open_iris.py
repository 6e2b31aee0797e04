"""The open-iris half of recognition.py. It runs in open-iris's own environment, and prints its times as JSON.

The open-iris network cannot be downloaded everywhere, so its first stage is replaced by one that returns precomputed
segmentation maps. Its quality checks are disabled, so that every image goes through all stages.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import cv2
import iris
import numpy as np
import yaml
from iris.io.class_configs import Algorithm
from iris.io.dataclasses import IRImage, SegmentationMap

PROBE_COUNT = 5  # Each is compared with every template.

_current_input: dict[str, Any] = {}  # The pipeline constructs its own stages, so they get their input from here.


class PrecomputedSegmentation(Algorithm):
    """An open-iris pipeline stage that replaces the segmentation network."""

    def run(self, image: Any) -> Any:
        """Return the maps that `main` loaded for the current image.

        Args:
            image: The pipeline's `IRImage`. It is not used.

        Returns:
            The `SegmentationMap`.
        """
        return _current_input["maps"]


def _build_pipeline() -> Any:
    """Build the default pipeline with `PrecomputedSegmentation` and without quality checks."""
    config_path = Path(iris.__file__).parent / "pipelines/confs/pipeline.yaml"
    config = yaml.safe_load(config_path.read_text())
    config["pipeline"][0]["algorithm"] = {"class_name": "__main__.PrecomputedSegmentation", "params": {}}
    for node in config["pipeline"]:
        node["callbacks"] = None
    return iris.IRISPipeline(config)


def main(paths: list[str]) -> None:
    """Print the version of open-iris, and the seconds of each successful encoding and of each comparison.

    Args:
        paths: Image files. Each has a .npy file of the same name with its (height, width, 4) segmentation maps.
    """
    pipeline = _build_pipeline()
    matcher = iris.HammingDistanceMatcher()
    templates = []
    encoding_seconds = []
    for path in paths[:1] + paths:  # The first call is a warm-up.
        maps = np.load(Path(path).with_suffix(".npy")).astype(np.float32)
        class_names = iris.MultilabelSegmentation.CLASSES_MAPPING
        _current_input["maps"] = SegmentationMap(predictions=maps, index2class=class_names)
        start_time = time.perf_counter()
        pixels = cv2.imread(path, cv2.IMREAD_GRAYSCALE)
        result = pipeline(IRImage(img_data=pixels, image_id=None, eye_side="left"))
        if result["error"] is None:
            encoding_seconds.append(time.perf_counter() - start_time)
            templates.append(result["iris_template"])

    comparison_seconds = []
    for probe in templates[:PROBE_COUNT]:
        for reference in templates:
            start_time = time.perf_counter()
            matcher.run(probe, reference)
            comparison_seconds.append(time.perf_counter() - start_time)
    print(json.dumps({"version": iris.__version__, "encoding": encoding_seconds[1:], "matching": comparison_seconds}))


if __name__ == "__main__":
    main(sys.argv[1:])
