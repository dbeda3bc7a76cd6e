"""`dataset/` was written in format version 1, and every later release must open it as it is.

It is never rebuilt. Its config is in its manifest, and `raw` below is what it was made from.
`model.keras` is its layer for `wave`, as the same release saved it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import arrayfeed
from arrayfeed.dataset.read.verify import verify
from tests.dataset.datasets import run_python
from tests.support import assert_same_bits, everything

FOLDER = Path(__file__).parent / "dataset"


def raw():
    numbers = np.arange(12)
    return {
        "wave": (np.sin(np.arange(36)) + 1j * np.cos(np.arange(36) * 2)).reshape(12, 3),
        "exact": numbers / 7,
        "label": [["owl", "dog", "émeu"][n % 3] for n in numbers],
        "name": [f"sample {n}" for n in numbers],
        "patch": [np.full((1 + n % 2, 1 + n % 3), n, np.int16) for n in numbers],
    }


def test_it_is_whole_and_holds_the_same_values():
    assert verify(FOLDER) == []
    data, source = arrayfeed.open(FOLDER), raw()
    found = everything(data)
    assert data.counts == {"train": 9, "test": 3}
    pairs = np.stack([source["wave"].real, source["wave"].imag], axis=-1)
    train = pairs[np.array(found["_split"]) == "train"]
    np.testing.assert_allclose(found["wave"], (pairs - train.mean()) / train.std(), rtol=2e-7)
    assert found["label"] == [1, 0, 2] * 4
    assert found["name"] == source["name"]
    for name in ("exact", "patch"):
        assert_same_bits(found[name], source[name])
    assert data.origin(7).place == 7
    assert data.class_weights("label") == {0: 1, 1: 1, 2: 1}


def test_load_and_the_graph_give_the_stored_values():
    data, source = arrayfeed.open(FOLDER), raw()
    stored = np.array(everything(data)["wave"])
    [batch] = data.load("train", batch_size=9, with_index=True).as_numpy_iterator()
    assert_same_bits(batch["wave"], stored[batch["_index"]])
    assert_same_bits(data.transform({"wave": source["wave"]})["wave"], stored)
    assert_same_bits(np.asarray(data.layer("wave")(source["wave"])), stored)
    np.testing.assert_allclose(data.inverse({"wave": stored})["wave"], source["wave"], atol=1e-6)


@pytest.mark.parametrize("module", ["arrayfeed.keras", "arrayfeed.graph.layer"])
@pytest.mark.slow
def test_a_saved_model_loads_in_a_new_process(module, tmp_path):
    np.save(tmp_path / "wave.npy", raw()["wave"])
    code = f"""
        import sys, keras, numpy as np, {module}
        np.save(sys.argv[2], keras.saving.load_model(sys.argv[1])(np.load(sys.argv[2])))
    """
    run_python(code, FOLDER.with_name("model.keras"), tmp_path / "wave.npy")
    assert_same_bits(np.load(tmp_path / "wave.npy"), everything(arrayfeed.open(FOLDER))["wave"])


def test_a_newer_format_is_refused(tmp_path):
    manifest = Path(shutil.copytree(FOLDER, tmp_path / "newer"), "manifest.json")
    manifest.write_text(json.dumps({"format_version": 4}))
    with pytest.raises(arrayfeed.ArrayfeedError, match=r"format version 4.*Upgrade arrayfeed"):
        arrayfeed.open(manifest.parent)
