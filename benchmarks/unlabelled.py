"""Segmentation failures and error counts of the default models on the two real data sets that have no masks."""

from timing import write_report

from keras_iris.cli.shell import create_app, run_app
from keras_iris.datasets import open_datasets
from keras_iris.encoding.encoder import Encoder, load_encoder
from keras_iris.errors import CaptureError
from keras_iris.evaluation.recognition import Evaluation
from keras_iris.evaluation.tables import Table
from keras_iris.pipeline import encode_samples
from keras_iris.segmentation.segmenter import load_segmenter, segment_all

DATASET_TITLES = {"casia-lamp": "CASIA-Iris-Lamp, near-infrared", "ubiris": "UBIRIS.v2, colour"}
app = create_app()


def _measure_dataset(name: str, encoder: Encoder) -> list[str]:
    """Return the val split's counts of segmented images, templates, false non-matches and false matches."""
    samples = open_datasets(name)[0].split("val")
    segmentations = segment_all(sample.path for sample in samples)
    segmented_count = sum(not isinstance(result, CaptureError) for result in segmentations)
    evaluation = Evaluation(samples, encode_samples(samples, encoder, load_segmenter(parallel=True)), encoder)
    template_count = len(samples) - len(evaluation.list_failures())
    operating_point = evaluation.summary.at_thresholds[0]
    fractions = [(segmented_count, len(samples)), (template_count, len(samples))]
    fractions += [
        (rate.count or 0, rate.total or 0) for rate in (operating_point.generalized_fnmr, operating_point.fmr)
    ]
    return [f"{count:,} of {total:,}" for count, total in fractions]


@app.command()
def main() -> None:
    """Measure the val splits of casia-lamp and ubiris, and write benchmarks/unlabelled.md."""
    encoder = load_encoder()
    rows = [[title, *_measure_dataset(name, encoder)] for name, title in DATASET_TITLES.items()]
    headers = ["Data set", "Segmented", "Encoded", "False non-matches", "False matches"]
    notes = [
        "Decisions are at the default threshold, whose nominal FMR is 1e-5. The val split of CASIA-Iris-Lamp is in its "
        "calibration data. A rejected image counts as a non-match in all its pairs. No UBIRIS image was used for "
        "training; the quality thresholds for dark colour irises were selected using its val split."
    ]
    table = Table("The val splits", headers, rows, 1)
    write_report("unlabelled", "Data sets without masks", [table], notes, ["openvino"])


if __name__ == "__main__":
    run_app(app)
