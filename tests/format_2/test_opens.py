"""`dataset/` was written in format version 2, and every later release must open it as it is.

It is never rebuilt. It has windows at events and two folds, and the last of its three recordings
was appended. `model.keras` is the inverse layer for `x` of fold 0, as the same release saved it.
"""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import arrayfeed
import arrayfeed.keras
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.folder import Folder
from arrayfeed.dataset.read.verify import verify
from arrayfeed.splits.ledger import Ledger

FOLDER = Path(__file__).parent / "dataset"
ONSETS = [0, 5, 10, 16]
DATA = arrayfeed.open(FOLDER)


def recording(number):
    signal = np.sin(np.arange(40.0) + number).reshape(20, 2) + number
    return {"signal": signal, "onsets": ONSETS, "label": ["owl", "émeu"] * 2}


def raw(indexes):
    signals = [recording(index // 4)["signal"] for index in indexes]
    return np.array([s[ONSETS[i % 4] :][:4] for s, i in zip(signals, indexes, strict=True)])


def scaled(values, data):
    """With the constants of the training samples that were there before the append."""
    train = data.arrays("train", with_index=True, raw=True)[:]["_index"]
    fitted = raw(train[train < 8])
    return (values - fitted.mean()) / fitted.std()


def test_it_is_whole_and_each_fold_has_its_own_constants():
    assert (verify(FOLDER), DATA.manifest.format_version, DATA.folds) == ([], 2, 2)
    assert (DATA.counts, DATA.fold(0).counts["val"]) == ({"train": 9, "test": 3}, 5)
    for data in (DATA, DATA.fold(0), DATA.fold(1)):
        [batch] = data.load(list(data.counts), 12, with_index=True, order="input")
        assert batch["_index"].numpy().tolist() == list(range(12))
        np.testing.assert_allclose(batch["x"], scaled(raw(range(12)), data), atol=1e-6)
        assert data.inverse({"y": batch["y"]})["y"].tolist() == ["owl", "émeu"] * 6
    assert (DATA.origin(10).file[-5:], DATA.origin(10).start) == ("2.npz", 10)


def test_its_saved_statistics_and_ledger_are_understood(tmp_path):
    np.savez(tmp_path / "new.npz", **recording(0))
    held = DATA.apply(tmp_path / "new.npz", tmp_path / "held", quiet=True)
    found = held.arrays("test", order="input")[:]["x"]
    np.testing.assert_allclose(found, scaled(raw(range(4)), DATA), atol=1e-6)
    assert "identical to samples of the original" in held.manifest.warnings[0]
    ledger = Ledger.parse(Contents.of(Folder(str(FOLDER))).read("ledger.json"))
    assert {name: own.total() for name, own in ledger.splits.classes.items()} == DATA.counts


def test_a_saved_inverse_layer_loads():
    model, values = keras.saving.load_model(FOLDER.with_name("model.keras")), raw(range(4))
    np.testing.assert_allclose(model(scaled(values, DATA.fold(0))), values, atol=1e-6)


def test_a_fold_whose_counts_are_altered_is_refused(tmp_path):
    path = Path(shutil.copytree(FOLDER, tmp_path / "copy"), "manifest.json")
    manifest = json.loads(path.read_text())
    manifest["folds"][0]["val"] += 1
    path.write_text(json.dumps(manifest))
    with pytest.raises(arrayfeed.ArrayfeedError, match=r"manifest\.json is altered"):
        arrayfeed.open(path.parent).fold(0).arrays("val")
