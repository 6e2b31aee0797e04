"""Galleries of random templates. The comparison kernel's time does not depend on the bit values."""

from pathlib import Path

import numpy as np

from keras_iris import Gallery, Template
from keras_iris.gallery import Enrolment

KNOWN_SUBJECT = "known"

_TEMPLATES_PER_TRANSACTION = 5000
_TEMPLATE_REDUNDANCY = 1.25


def create_random_gallery(path: Path, template_count: int, known_template: Template) -> None:
    """Create a gallery that contains one given template and otherwise random ones.

    Args:
        path: The gallery file to create.
        template_count: The size of the gallery, including `known_template`. It is also the random seed.
        known_template: Enrolled as `KNOWN_SUBJECT`. The random templates have the same encoder.
    """
    rng = np.random.default_rng(template_count)
    encoder = known_template.encoder
    with Gallery(path, create=True) as gallery:
        gallery.enroll(known_template, KNOWN_SUBJECT)
        for start in range(1, template_count, _TEMPLATES_PER_TRANSACTION):
            batch_size = min(_TEMPLATES_PER_TRANSACTION, template_count - start)
            packed_batch = rng.integers(0, 256, (batch_size, 2, encoder.size), np.uint8)
            gallery.add(
                Enrolment(Template(encoder, packed, _TEMPLATE_REDUNDANCY), f"person-{index}")
                for index, packed in enumerate(packed_batch, start)
            )
