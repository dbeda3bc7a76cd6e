"""The statistics of a real run."""

import json

import numpy as np
import pytest

import arrayfeed
from tests.stats.conversions import assert_matches_numpy

COUNT = 3000


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    rng = np.random.default_rng(0)
    arrays = {
        "x": 1e9 + rng.normal(size=(COUNT, 10, 8)),
        "z": (rng.normal(size=(COUNT, 12)) + 2j).astype(np.complex64),
        "y": rng.choice([3, 5, 9], COUNT, p=[0.6, 0.3, 0.1]),
    }
    arrays["x"][5, 0, 0] = np.nan
    path = tmp_path_factory.mktemp("statistics") / "data.npz"
    np.savez(path, **arrays)
    return path, arrays


def run(path, workers):
    config = {
        "input": str(path),
        "output": str(path.parent / str(workers) / "out"),
        "sample_axis": 0,
        "shard_mb": 0.5,
        "features": {
            "x": {"path": "x", "steps": ["standardize"]},
            "z": {"path": "z"},
            "y": {"path": "y", "steps": ["vocabulary", "one_hot"]},
        },
        "split": {"fractions": {"train": 0.8, "test": 0.2}},
    }
    return arrayfeed.run(config, quiet=True, beam_args=[f"--direct_num_workers={workers}"])


@pytest.fixture(scope="module")
def data(source):
    return run(source[0], workers=2)


def test_figures_match_numpy(source, data):
    for split in ("train", "test"):
        stored = data.arrays(split, with_index=True)
        samples = [stored[row] for row in range(len(stored))]
        index = [sample["_index"] for sample in samples]
        for name, raw in source[1].items():
            found = data.statistics["splits"][split][name]
            assert_matches_numpy(found["raw"], raw[index])
            assert_matches_numpy(found["transformed"], [sample[name] for sample in samples])


def test_constants_weights_and_warnings_reach_the_dataset(source, data):
    train = data.statistics["splits"]["train"]
    (standardize,) = data.statistics["fitted"]["x"]
    assert standardize["mean"] == pytest.approx(train["x"]["raw"]["mean"], rel=1e-14)
    counts = train["y"]["raw"]["class_counts"].values()
    assert data.class_weights("y") == pytest.approx({i: 800 / n for i, n in enumerate(counts)})
    folder = source[0].parent / "2" / "out"
    warnings = json.loads((folder / "manifest.json").read_text())["warnings"]
    assert sum("1 NaN value" in warning for warning in warnings) == 1
    assert "1 NaN value" in (folder / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("data")
def test_one_worker_writes_the_same_files_as_two(source):
    path = source[0]
    run(path, workers=1)
    for name in ("statistics.json", "report.html"):
        one, two = ((path.parent / workers / "out" / name).read_bytes() for workers in "12")
        assert one == two
