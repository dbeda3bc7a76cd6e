"""The steps that a large run compiles with XLA, here for a small one."""

import numpy as np
import pytest
import tensorflow as tf

from arrayfeed.errors import UsageError
from arrayfeed_transforms.apply import Graph, fused
from arrayfeed_transforms.apply.logarithm import logarithm
from tests.support import build, everything, shard_checksums

DB = [{"db": {"factor": 20, "floor": 1}}, {"standardize": {"per": {"axis": -1}}}]
X = np.random.default_rng(0).lognormal(3, 2, (500, 40, 3)).astype("f4")


@pytest.fixture(autouse=True)
def _small_runs_are_fused(set_constant):
    set_constant(fused, "LEAST_VALUES", 1)


def converted(folder, values, steps, **keys):
    features = {"x": {"sample_axis": 0, "steps": steps}}
    return build(folder, features, arrays={"x": values}, **keys)


def graph_of(data, **dtypes):
    return Graph(data.path, data.manifest.raw, dtypes)


def test_the_logarithm_is_numpys(rng):
    compiled = tf.function(logarithm, jit_compile=True)
    edges = np.sqrt(2.0) ** np.arange(-2040, 2047)
    near_one = 1 + rng.normal(size=10**5) * 10 ** rng.uniform(-16, -1, 10**5)
    values = np.r_[10 ** rng.uniform(-307, 308, 10**5), near_one, edges, np.nextafter(edges, 0)]
    np.testing.assert_array_max_ulp(compiled(values).numpy(), np.log(values), 4)
    found = compiled(np.array([1, 0, -0.0, -1, -np.inf, np.inf, np.nan]))
    np.testing.assert_array_equal(found, [0, -np.inf, -np.inf, np.nan, np.nan, np.inf, np.nan])


def test_records_match_numpy_and_the_graph_holds_no_xla(tmp_path, in_process, monkeypatch):
    values, shapes, run = X.copy(), set(), Graph.apply_fused
    values[3, 0], values[4, 0] = np.nan, np.inf

    def noting(graph, raw, names, rows):
        shapes.add((*names, rows))
        return run(graph, raw, names, rows)

    monkeypatch.setattr(Graph, "apply_fused", noting)
    split = {"fractions": {"train": 0.8, "test": 0.2}}
    data = converted(tmp_path, values, DB, split=split, shard_mb=0.1)
    found, decibels = everything(data), 20 * np.log10(np.maximum(values.astype("f8"), 1))
    train = np.ma.masked_invalid(decibels[np.array(found["_split"]) == "train"]).reshape(-1, 3)
    expected = (decibels - train.mean(0).data) / train.std(0).data
    np.testing.assert_allclose(found["x"], expected, rtol=2**-23, atol=1e-13)
    assert [name for name, _ in shapes] == ["x"]
    assert b"Xla" not in (tmp_path / "out/transform_fn/saved_model.pb").read_bytes()


def test_any_number_of_workers_gives_the_same_bytes(tmp_path):
    def with_workers(count):
        options = {"beam_args": [f"--direct_num_workers={count}"]}
        return converted(tmp_path, X, DB, shard_mb=0.05, output=str(count), options=options)

    assert shard_checksums(with_workers(1)) == shard_checksums(with_workers(3))


def test_a_logarithm_of_zero_is_still_refused(tmp_path):
    with pytest.raises(UsageError, match=r"made -inf at \[1\] out of the value 0"):
        converted(tmp_path, np.array([[1.0, 2], [3, 0], [4, 5]]), ["log", "standardize"])


def test_only_chains_that_forgive_rounding_are_fused(tmp_path):
    arrays = {"x": X, "far": 1e9 + X.astype("f8"), "flat": np.full_like(X, 7)}
    chains = {
        "scaled": ("x", [{"divide": 3}, "robust_scale"]),
        "narrow": ("x", DB),
        "unit": ("x", [{"divide": 3}, "minmax"]),
        "own": ("x", [{"standardize": {"per": "sample"}}]),
        "shifted": ("far", [{"offset": -1e9}, "standardize"]),
        "far": ("far", ["standardize"]),
        "flat": ("flat", DB),
        "plain": ("x", []),
    }
    features = {name: {"path": path, "steps": steps} for name, (path, steps) in chains.items()}
    graph = graph_of(build(tmp_path, features, arrays=arrays, sample_axis=0), narrow="float16")
    assert fused.fused_features(graph, len(X)) == ["scaled"]
    assert fused.fused_features(graph, 0) == []
