"""Reading datasets that the real pipeline built, with their graphs."""

import pickle
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import arrayfeed
from arrayfeed.dataset.read.verify import verify
from arrayfeed.errors import DamagedDatasetError, UsageError
from tests.dataset.datasets import assert_same, run_python

COUNT = 300
RNG = np.random.default_rng(0)
LABELS = RNG.integers(0, 3, COUNT)
IMAGES = (RNG.integers(0, 100, (COUNT, 3, 4)) + 150 * np.eye(3)[LABELS, :, None]).astype("uint8")
KINDS = np.array(["a", "b", "c"])[LABELS]
LEVELS = IMAGES[:, 0].mean(axis=1) / 100


def build(folder, store):
    config = {
        "output": str(folder),
        "store": store,
        "sample_axis": 0,
        "features": {
            "image": {"path": "images", "steps": [{"divide": 255}, "standardize"]},
            "kind": {"path": "kinds", "steps": ["vocabulary"]},
            "level": {"path": "levels", "dtype": "float32"},
        },
        "split": {"fractions": {"train": 0.8, "val": 0.2}},
    }
    arrays = {"images": IMAGES, "kinds": KINDS, "levels": LEVELS}
    return arrayfeed.run(config, arrays=arrays, quiet=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    return SimpleNamespace(**{s: build(folder / s, s) for s in ("raw", "transformed")})


def whole(data, **arguments):
    (batch,) = data.load("train", COUNT, with_index=True, **arguments).as_numpy_iterator()
    order = np.argsort(batch["_index"])
    return {name: values[order] for name, values in batch.items()}


def test_store_raw_loads_the_values_that_would_have_been_stored(built):
    stored, computed = whole(built.transformed), whole(built.raw, shuffle=True)
    images = IMAGES[stored["_index"]] / 255
    np.testing.assert_allclose(stored["image"], (images - images.mean()) / images.std(), atol=1e-5)
    assert computed.keys() == stored.keys()
    for name in stored:
        assert_same(computed[name], stored[name])
    for name in ("kind", "level", "_index"):
        assert_same(whole(built.raw, features=name)[name], stored[name])
    sample = next(built.raw.load("val", with_index=True).as_numpy_iterator())
    assert sample["kind"] == LABELS[sample["_index"]]


def test_raw_samples_come_only_on_request(built):
    raw = whole(built.raw, raw=True)
    assert_same(raw["image"], IMAGES[raw["_index"]])
    assert_same(raw["level"], LEVELS[raw["_index"]])
    batch = built.raw.arrays("val", raw=True, with_index=True)[:]
    index = batch["_index"]
    assert_same(built.raw.transform(batch)["kind"], LABELS[index])
    for reader in (built.transformed.load, built.transformed.arrays):
        with pytest.raises(UsageError, match="store: raw"):
            reader("train", raw=True)


def test_store_raw_with_varying_shapes_and_a_users_function(tmp_path):
    waves = [np.arange(2 * (n % 5 + 1), dtype="int16").reshape(-1, 2) * n for n in range(12)]
    for n, wave in enumerate(waves):
        np.savez(tmp_path / f"{n}.npz", wave=wave, a=np.float32(n), b=np.float32(2))
    (tmp_path / "extra.py").write_text(
        "def add(inputs):\n    return {**inputs, 'product': inputs['a'] * inputs['b']}\n"
    )
    config = {
        "input": str(tmp_path / "*.npz"),
        "output": str(tmp_path / "out"),
        "store": "raw",
        "sample_axis": "none",
        "features": {
            "wave": {"path": "wave", "steps": [{"offset": 1}]},
            "a": {"path": "a"},
            "b": {"path": "b"},
        },
        "preprocessing_fn": f"{tmp_path}/extra.py:add",
    }
    data = arrayfeed.run(config, quiet=True)
    assert whole(data, features="product")["product"].tolist() == list(range(0, 24, 2))
    batch = whole(data, features="wave")
    for wave, padded, shape in zip(waves, batch["wave"], batch["wave/shape"], strict=True):
        assert tuple(shape) == wave.shape
        assert_same(padded, np.pad(wave + 1, [(0, 5 - len(wave)), (0, 0)]).astype("float32"))
    graph = tmp_path / "out/transform_fn/saved_model.pb"
    graph.write_bytes(graph.read_bytes()[::-1])
    with pytest.raises(DamagedDatasetError, match=r"saved_model\.pb is altered"):
        arrayfeed.open(data.path).load("train")


def test_the_dataset_answers_from_its_files(built):
    data = built.transformed
    labels = LABELS[whole(data)["_index"]]
    weights = dict(enumerate(len(labels) / 3 / np.bincount(labels)))
    assert data.class_weights("kind") == pytest.approx(weights)
    assert data.origin(17).place == 17
    transformed = data.transform({"image": IMAGES[:4]})
    np.testing.assert_allclose(data.inverse(transformed)["image"], IMAGES[:4], atol=1e-3)
    assert pickle.loads(pickle.dumps(data)).counts == {"train": 240, "val": 60}
    assert verify(data.path) == verify(built.raw.path) == []


def test_altered_constants_are_never_used(built, tmp_path):
    folder = shutil.copytree(built.raw.path, tmp_path / "copy")
    graph = folder / "transform_fn/saved_model.pb"
    graph.write_bytes(graph.read_bytes()[::-1])
    (problem,) = verify(folder)
    assert problem.startswith("transform_fn/saved_model.pb is altered")
    (folder / "statistics.json").write_text("{}")
    with pytest.raises(DamagedDatasetError, match=r"statistics\.json is"):
        arrayfeed.open(folder).load("train")


@pytest.mark.parametrize("target", [["kind", "--classes", "3"], ["level"]], ids=lambda t: t[0])
@pytest.mark.slow
def test_the_example_learns(built, target):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/train_keras.py"))
    example["keras"].utils.set_random_seed(0)
    losses = example["main"]([built.raw.path, "--x", "image", "--epochs", "12", "--y", *target])
    assert losses[-1] < losses[0] / 3


@pytest.mark.slow
def test_training_needs_neither_beam_nor_tf_transform(built):
    code = """
        import sys
        absent = "apache_beam tensorflow_transform tfx_bsl tf_keras pyarrow jinja2 typer ruamel"
        sys.modules.update(dict.fromkeys(absent.split()))  # Importing them now fails.
        import arrayfeed

        data = arrayfeed.open(sys.argv[1])
        (raw,) = data.load("val", 100, x="image", raw=True)
        (loaded,) = data.load("val", 100, x="image")
        assert (data.layer("image")(raw).numpy() == loaded.numpy()).all()
        assert (data.transform({"image": raw})["image"] == loaded.numpy()).all()
        print(loaded.shape, loaded.dtype.name, len(data.class_weights("kind")))
    """
    assert run_python(code, built.raw.path) == "(60, 3, 4) float32 3\n"
