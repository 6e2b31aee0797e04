"""Images as people have them give the answer that the clean one gives."""

import json
import shutil

import cv2
import numpy as np
import pytest
from conftest import picture
from PIL import Image

from keras_iris import CaptureError, compare, encode
from keras_iris.images import write_image

CLEAN = picture(0, size=(400, 300), centre=(200, 150), iris_radius=100).image
WIDE = CLEAN.astype(np.uint16)


def turned(orientation, turn):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return Image.fromarray(np.rot90(CLEAN, turn)), {"exif": exif, "quality": 95}


def shuffled_palette():
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[CLEAN])
    image.putpalette(order.repeat(3).tolist())
    return image


def saved(folder, name, image, options=None):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(folder / name, **options or {})
    return folder / name


LOSSLESS = {
    "rgb.png": [np.dstack([CLEAN] * 3)],
    "rgba.png": [Image.fromarray(CLEAN).convert("RGBA")],
    "grey and alpha.png": [Image.fromarray(CLEAN).convert("LA")],
    "palette.png": [shuffled_palette()],
    "palette.bmp": [shuffled_palette()],
    "16.png": [WIDE * 257],
    "12 in 16.png": [WIDE << 4],
    "12 in 16.tif": [WIDE << 4],
    "10 in 16.pgm": [WIDE << 2],
    "10 in 16.jp2": [WIDE << 2],
    "float.tiff": [np.float32(CLEAN / 255)],
    "a.BMP": [CLEAN],
    "a.pgm": [CLEAN],
    "a.jp2": [CLEAN],
    "a.TIFF": [CLEAN, {"compression": "tiff_lzw"}],
    "a.webp": [CLEAN, {"lossless": True}],
    "turned.png": turned(6, 1),
}
LOSSY = {
    "a.JPG": [CLEAN],
    "progressive.jpeg": [np.dstack([CLEAN] * 3), {"progressive": True}],
    "a.webp": [CLEAN, {"quality": 90}],
    "turned left.jpg": turned(6, 1),
    "turned right.jpg": turned(8, -1),
    "upside down.jpg": turned(3, 2),
}
FRAMINGS = {
    "160 pixels": lambda: cv2.resize(CLEAN, (160, 120), interpolation=cv2.INTER_AREA),
    "24 megapixels": lambda: cv2.resize(CLEAN, (5664, 4248), interpolation=cv2.INTER_CUBIC),
    "small in 24 megapixels": lambda: np.pad(CLEAN, ((1000, 2700), (4000, 1600)), constant_values=150),
    "a strip": lambda: np.pad(CLEAN, ((0, 0), (300, 2900)), constant_values=150),
    "a column": lambda: np.pad(CLEAN, ((2000, 700), (0, 0)), constant_values=150),
    "cut at the side": lambda: CLEAN[:, 140:],
    "cut below": lambda: CLEAN[:215],
    "cut all round": lambda: CLEAN[60:240, 110:290],
}


def assert_same_answers(image):
    probe = encode(image)
    same, other = (compare(encode(picture(k, 1).image), probe) for k in (0, 1))
    assert same and not other
    assert abs(compare(encode(CLEAN), probe).rotation_deg) < 2


@pytest.mark.parametrize("name", LOSSLESS)
def test_a_lossless_file_gives_the_same_template(name, tmp_path):
    assert encode(saved(tmp_path, name, *LOSSLESS[name])) == encode(CLEAN)


@pytest.mark.parametrize("array", [CLEAN / 255, np.float32(CLEAN / 255)[..., None], np.asfortranarray(WIDE << 4)])
def test_an_array_gives_the_same_template(array):
    assert encode(array) == encode(CLEAN)


@pytest.mark.parametrize("name", LOSSY)
def test_a_lossy_file_gives_the_same_answers(name, tmp_path):
    assert_same_answers(saved(tmp_path, name, *LOSSY[name]))


@pytest.mark.parametrize("name", FRAMINGS)
def test_any_size_and_framing_gives_the_same_answers(name):
    assert_same_answers(FRAMINGS[name]())


def test_a_face_asks_which_eye_and_gives_either():
    face = np.hstack([picture(0).image, picture(1).image])
    with pytest.raises(CaptureError, match="2 eyes; say which side"):
        encode(face)
    found = [[bool(compare(encode(face, side=side), encode(picture(k, 1).image))) for k in (0, 1)] for side in "RL"]
    assert found == [[True, False], [False, True]]


def test_a_folder_as_people_keep_it(command, tmp_path):
    names = ["Zoë O'Neil", "José María"]
    for k, name in enumerate(names):
        (folder := tmp_path / "mes photos" / name).mkdir(parents=True)
        write_image(folder / "eye.png", picture(k).image)
        shutil.move(folder / "eye.png", folder / "IMG 001.PNG")
        for litter in "Thumbs.db", ".DS_Store", "._IMG 001.PNG", "desktop.ini":
            (folder / litter).write_bytes(b"\0\0\0\1Bud1")
        write_image(tmp_path / f"probe {k}.jpg", picture(k, 1).image)
    assert command("enroll", tmp_path / "é.db", tmp_path / "mes photos").returncode == 0
    done = command("identify", tmp_path / "é.db", *sorted(tmp_path.glob("probe*")), "--json")
    assert [[x["subject"] for x in json.loads(line)["matches"]] for line in done.stdout.splitlines()] == [
        [name] for name in names
    ]
    done = command("segment", tmp_path / "mes photos", "--out", tmp_path / "out", "--json")
    assert (json.loads(done.stdout)["images"], done.returncode) == (2, 0)
    assert len({path.read_bytes() for path in tmp_path.glob("out/*/*/IMG 001.png")}) == 2
