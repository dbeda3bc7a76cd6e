"""statistics.json against NumPy."""

import io
import pickle
import random
import statistics
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from arrayfeed.schema import NUMERIC_DTYPES
from arrayfeed.stats.classes import MAX_CLASSES
from arrayfeed.stats.statistics import Statistics
from tests.stats.conversions import assert_matches_numpy, convert, random_splits, text

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(600, 1200))  # Its training batch is more than one piece.
INT64 = np.iinfo(np.int64)

CASES = {
    "tiny float32": (NORMAL * 1e-25).astype(np.float32),
    "small spread around 1e9": 1e9 + NORMAL * 1e-3,
    "one outlier": np.where(NORMAL.max() == NORMAL, 0, 1e9 + NORMAL),
    "float16": (NORMAL * 1e4).astype(np.float16),
    "bool": NORMAL > 1,
    "uint8": RNG.integers(0, 256, NORMAL.shape, np.uint8),
    "nearly constant uint8": np.where(NORMAL > 3, 254, 255).astype(np.uint8),
    "int8": RNG.integers(-128, -126, NORMAL.shape, np.int8),
    "int64 extremes": RNG.choice([INT64.min, -1, 0, INT64.max], (50, 7)),
    "uint64": RNG.integers(2**63, 2**64, (50, 7), np.uint64),
    "complex64": (NORMAL + 1j * NORMAL[::-1]).astype(np.complex64) * np.float32(1e-25),
    "nan and infinity": np.select([NORMAL > 2, NORMAL < -2], [np.nan, -np.inf], NORMAL.round()),
    "all nan": np.full((20, 3), np.nan),
    "no values": np.empty((20, 0)),
    "scalars": NORMAL[:, 0],
    "varying": [NORMAL[: i % 5, : i + 1] for i in range(40)],
}


def entry(conversion, stage="raw", split="train"):
    return conversion.statistics["splits"][split]["x"][stage]


@pytest.mark.parametrize("case", CASES)
def test_exact_figures_match_numpy(case):
    samples = CASES[case]
    splits = random_splits(len(samples))
    conversion = convert({"x": samples}, splits=splits, tasks=1)
    for split, rows in splits.items():
        assert_matches_numpy(entry(conversion, split=split), [samples[row] for row in rows])


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(arrays.arrays(st.sampled_from(NUMERIC_DTYPES), arrays.array_shapes(max_dims=4, max_side=6)))
@pytest.mark.filterwarnings("error")
def test_any_array_gives_true_figures_and_a_report(samples):
    conversion = convert({"x": samples}, batch=2)
    with np.errstate(all="ignore"):
        values = np.abs(samples.astype(complex)) if samples.dtype.kind == "c" else samples
        finite = values[np.isfinite(values)].astype(float).tolist()
    found = entry(conversion)
    assert found["count"] == len(finite)
    if finite:  # The standard library's figures are exact, where NumPy's would overflow.
        rounding = 1e-14 * max(map(abs, finite)) + 1e-320
        assert found["mean"] == pytest.approx(statistics.mean(finite), abs=rounding)
        assert found["std"] == pytest.approx(statistics.pstdev(finite), rel=1e-9, abs=1e-320)
        assert sum(found["histogram"]["counts"]) == len(finite)
    assert b"</html>" in conversion.report()


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_squares_may_leave_float64(scale):
    found = entry(convert({"x": NORMAL[:20] * scale}))
    assert found["std"] == pytest.approx(NORMAL[:20].std() * scale, rel=1e-12, abs=0)


def test_stages_are_measured_apart_and_may_differ_in_features():
    raw = {"x": NORMAL[:30], "dropped": NORMAL[:30, 0], "kept": NORMAL[:30, 1]}
    changed = {"x": NORMAL[:30] * 2, "added": NORMAL[:30, 2]}
    train = convert(raw, changed, drop=["dropped"]).statistics["splits"]["train"]
    assert_matches_numpy(train["x"]["raw"], raw["x"])
    assert_matches_numpy(train["x"]["transformed"], changed["x"])
    assert_matches_numpy(train["added"]["transformed"], changed["added"])
    assert train["kept"]["raw"] == train["kept"]["transformed"]
    assert (list(train["dropped"]), list(train["added"])) == (["raw"], ["transformed"])


def test_a_split_without_samples_has_null_figures():
    found = entry(convert({"x": NORMAL[:5]}, splits={"train": range(5), "val": []}), split="val")
    assert (found["samples"], found["mean"], found["histogram"]) == (0, None, None)


def test_few_values_give_an_exact_histogram_and_quantiles():
    found = entry(convert({"x": NORMAL[:3]}, batch=1))
    histogram, quantiles = found["histogram"], found["quantiles"]
    assert not histogram["sampled"] and not quantiles["sampled"]
    assert histogram["counts"] == np.histogram(NORMAL[:3], histogram["edges"])[0].tolist()
    assert quantiles["values"] == pytest.approx(np.quantile(NORMAL[:3], quantiles["levels"]))


def test_the_draw_is_uniform_over_values_and_is_declared():
    # Sorted, in samples of very different sizes: a bias towards any batch would show.
    values = np.linspace(0, 1, 500_000)
    samples = np.split(values, (np.linspace(0, 1, 60)[1:-1] ** 4 * len(values)).astype(int))
    quantiles = entry(convert({"x": samples}, tasks=3, batch=4))["quantiles"]
    assert (quantiles["sampled"], quantiles["sample_size"]) == (True, 4096)
    assert quantiles["values"] == pytest.approx(quantiles["levels"], abs=0.03)


def test_bins_hold_equally_many_levels_of_quantized_values():
    counts = entry(convert({"x": np.tile(np.arange(100) / 255, (5, 1))}))["histogram"]["counts"]
    assert set(counts) == {20}


def test_text_has_counts_and_lengths():
    found = entry(convert({"x": text(["a", "ééé", "", "a"])}))
    assert (found["count"], found["mean"], found["length"]["mean"]) == (4, None, 1.25)
    assert found["class_counts"] == {"": 1, "a": 2, "ééé": 1}


@pytest.mark.parametrize(
    "encode",
    [
        lambda ids: ids.astype(np.uint8),
        lambda ids: ids.astype(np.float64).reshape(-1, 1, 1),
        lambda ids: np.eye(5, dtype=np.float32)[ids],
    ],
    ids=["integers", "MATLAB doubles", "one-hot"],
)
def test_class_counts(encode):
    ids = np.random.default_rng(1).integers(0, 5, 300)
    expected = {str(label): count for label, count in enumerate(np.bincount(ids))}
    assert entry(convert({"x": encode(ids)}, batch=40))["class_counts"] == expected


@pytest.mark.parametrize(
    "samples",
    [np.append(np.ones(99), 0.5), np.array([[1, 1], [0, 0]] * 9), np.arange(MAX_CLASSES + 1)],
    ids=["a late fraction", "not one-hot", "too many"],
)
def test_no_class_counts(samples):
    assert "class_counts" not in entry(convert({"x": samples}, tasks=1, batch=len(samples) // 3))


def test_any_order_and_grouping_gives_the_same_files():
    raw = {"x": 1e9 + NORMAL, "zero": np.copysign(0, NORMAL[:, 0]), "y": np.arange(600) % 7}
    conversion = convert(raw, splits=random_splits(600), tasks=9, batch=20)
    expected = conversion.files, conversion.report()
    for seed in range(3):
        order = random.Random(seed)
        parts = pickle.loads(pickle.dumps([*conversion.parts, Statistics()]))
        while len(parts) > 1:
            order.shuffle(parts)
            parts.append(parts.pop().merge(parts.pop()))
        regrouped = replace(conversion, parts=parts)
        assert (regrouped.files, regrouped.report()) == expected


def test_a_summary_is_small_whatever_it_has_seen():
    large = convert({"x": np.zeros((3, 2000, 2000), np.float32), "t": text(["a" * 10**6] * 3)})
    assert len(pickle.dumps(large.summary)) < 200_000
    many = convert({"x": np.arange(1_200_000)}, batch=100_000)
    assert len(pickle.dumps(many.summary)) < 6_000_000


def test_large_constants_go_in_a_file_beside_it():
    words = [f"word {n}" for n in range(2000)]
    steps = [
        {"step": "standardize", "mean": NORMAL[:40, :50], "std": np.array([1.5, np.nan])},
        {"step": "vocabulary", "values": words},
    ]
    conversion = convert({"x": NORMAL[:3]}, fitted={"x": steps})
    standardize, vocabulary = conversion.statistics["fitted"]["x"]
    saved = np.load(io.BytesIO(conversion.files[standardize["mean"]["file"]]))
    np.testing.assert_array_equal(saved[standardize["mean"]["key"]], NORMAL[:40, :50])
    assert saved[vocabulary["values"]["key"]].tolist() == words
    assert standardize["std"] == [1.5, None]
    assert "fitted.npz" not in convert({"x": NORMAL[:3]}).files
