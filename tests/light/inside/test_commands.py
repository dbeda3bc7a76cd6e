"""What works without Beam and TensorFlow, and what the rest says."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest

import arrayfeed


def command(*arguments):
    program = Path(sys.executable).with_name("arrayfeed")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_the_heavy_packages_are_absent():
    heavy = ["apache_beam", "tensorflow", "tensorflow_transform", "gcsfs", "boto3"]
    assert not list(filter(importlib.util.find_spec, heavy))


@pytest.mark.parametrize(
    ("words", "printed"),
    [
        (["inspect", "all.npz"], "image"),
        (["inspect", "all.npz", "--config"], "features:"),
        (["info", "folds"], "robust_scale"),
        (["verify", "folds"], "is whole"),
    ],
)
def test_commands_that_only_read_work(folder, monkeypatch, words, printed):
    monkeypatch.chdir(folder)
    status, text = command(*words)
    assert status == 0 and printed in text, text


def test_inspect_reads_tables(tmp_path):
    frame = pandas.DataFrame({"dose": [0.5, 1.5], "effect": [1, 2]})
    frame.to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    frame.to_parquet(tmp_path / "b.parquet")
    assert arrayfeed.inspect(tmp_path).tree.count("float64 (2,)") == 2
    assert importlib.util.find_spec("python_calamine")


def test_building_says_what_to_install(data, folder, tmp_path):
    for words in (["run", "config.yaml"], ["apply", data.path, "new.npz", "--output", tmp_path]):
        status, text = command(*words)
        assert status == 2 and "pip install ." in text, text
    for call in (lambda: arrayfeed.run({}), lambda: data.apply(folder / "new.npz", tmp_path)):
        with pytest.raises(arrayfeed.ArrayfeedError, match="needs Apache Beam"):
            call()


def test_read_cuts_and_transforms_new_files(data, folder, expected):
    [batch] = data.fold(1).read(folder / "all.npz", batch_size=999)
    for name, values in expected(data.fold(1)).items():
        np.testing.assert_allclose(batch[name], values, atol=2e-3 if name == "level" else 1e-6)


def test_a_function_says_that_it_needs_tensorflow_before_any_sample_is_read(folder):
    data = arrayfeed.open(folder / "function")
    for call in (data.arrays, data.batches, data.module, lambda: data.read(folder / "new.npz")):
        with pytest.raises(arrayfeed.ArrayfeedError, match=r"preprocessing_fn .* needs TensorFlow"):
            call()
    assert data.arrays("train", raw=True)[0]["level"] > 100
