"""`dataset/` was written in format version 3, and every later release must open it as it is.

Once that format is released, it is never rebuilt. It has a feature in each encoding, and its
label came from a table. The second of its two files was appended.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

import arrayfeed
from arrayfeed.dataset.read.verify import verify
from tests.support import assert_same_bits, everything

FOLDER = Path(__file__).parent / "dataset"
DATA = arrayfeed.open(FOLDER)
CONFIG = {
    "description": "Three kinds of bird.",
    "input": "recordings",
    "output": "dataset",
    "sample_axis": 0,
    "features": {
        "x": {"path": "x", "steps": [{"complex": "real_imag"}, "standardize"]},
        "counts": {"path": "counts"},
        "height": {"path": "height", "description": "In metres."},
        "name": {"path": "name"},
        "y": {
            "from": {"table": "birds.csv", "key": "file", "value": "bird"},
            "steps": [{"vocabulary": ["owl", "émeu", "kiwi"]}],
        },
    },
    "split": {"fractions": {"train": 0.75, "test": 0.25}, "method": "exact"},
}


def recording(number):
    places = np.arange(12.0).reshape(4, 3) + number
    return {
        "x": np.sin(places) + 1j * np.cos(places),
        "counts": (places**6).astype(np.int64) * (-1) ** number,
        "height": places[:, 0] / 7,
        "name": np.array([f"{number}é{row}" for row in range(4)]),
    }


def write_inputs(folder, count):
    (folder / "recordings").mkdir(exist_ok=True)
    (folder / "birds.csv").write_text("file,bird\n0,owl\n1,émeu\n2,kiwi\n", "utf-8")
    for number in range(count):
        np.savez(path := folder / f"recordings/{number}.npz", **recording(number))
        os.utime(path, (number, number))


def assert_holds(data, files):
    found = everything(data)
    raw = {
        name: np.concatenate([recording(n)[name] for n in range(files)]) for name in recording(0)
    }
    pairs = np.stack([raw["x"].real, raw["x"].imag], axis=-1)
    fitted = pairs[:4][np.array(found["_split"][:4]) == "train"]
    np.testing.assert_allclose(found["x"], (pairs - fitted.mean()) / fitted.std(), atol=1e-6)
    assert_same_bits(found["counts"], raw["counts"])
    assert_same_bits(found["height"], raw["height"])
    assert (found["name"], found["y"]) == (
        raw["name"].tolist(),
        np.repeat(range(files), 4).tolist(),
    )


def test_it_is_whole_and_holds_its_samples():
    assert (verify(FOLDER), DATA.manifest.format_version) == ([], 3)
    assert DATA.counts == {"train": 6, "test": 2}
    assert_holds(DATA, 2)
    assert DATA.origin(5).file == str(FOLDER.with_name("recordings") / "1.npz")


def test_tf_transform_turns_a_raw_sample_into_the_stored_one():
    output = tft.TFTransformOutput(str(FOLDER))
    raw = {"x": tf.constant([sample.tobytes() for sample in recording(0)["x"]])}
    np.testing.assert_allclose(
        output.transform_raw_features(raw)["x"], everything(DATA)["x"][:4], atol=1e-6
    )
    assert output.vocabulary_by_name("y")[1].decode() == "émeu"


def test_it_takes_an_append_in_another_place(tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path / "dataset")
    write_inputs(tmp_path, 3)
    monkeypatch.chdir(tmp_path)
    assert_holds(arrayfeed.run(CONFIG, append=True, quiet=True), 3)
