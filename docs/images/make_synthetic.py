"""Draw synthetic.jpg, the image in docs/synthetic.md."""

from pathlib import Path

import cv2
import numpy as np

from keras_iris.datasets.synthetic import SyntheticEye, render

SIZE = (280, 210)


def draw_tile(eye: SyntheticEye, *, labelled: bool = False) -> np.ndarray:
    image = cv2.cvtColor(eye.image, cv2.COLOR_RGB2BGR if eye.image.ndim == 3 else cv2.COLOR_GRAY2BGR)
    if labelled and eye.labels.mask is not None and eye.labels.iris is not None:
        cv2.polylines(image, [eye.labels.iris.sample_outline().round().astype(np.int32)], True, (0, 160, 255))
        contours, _ = cv2.findContours(eye.labels.mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(image, contours, -1, (0, 255, 0))
    return image


def main() -> None:
    rows = [
        [draw_tile(render(identity, size=SIZE)) for identity in range(5)],
        [draw_tile(render(identity, size=SIZE, colour=True)) for identity in range(20, 25)],
        [draw_tile(render(9, capture, size=SIZE, iris_radius=65), labelled=True) for capture in range(5)],
    ]
    montage = np.vstack([np.hstack(row) for row in rows])
    cv2.imwrite(str(Path(__file__).with_name("synthetic.jpg")), montage, [cv2.IMWRITE_JPEG_QUALITY, 85])


if __name__ == "__main__":
    main()
