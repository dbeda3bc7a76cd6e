"""Each spoiling is reported, alone, and clean data is not."""

import numpy as np
import pytest

from arrayfeed.stats import digests
from tests.stats.conversions import convert, random_splits, text

COUNT = 600
SPLITS = random_splits(COUNT)


def clean(count=COUNT, seed=0):
    rng = np.random.default_rng(seed)
    return {"x": rng.normal(size=(count, 6, 5)), "y": rng.integers(0, 4, count)}


def only_warning(raw, changed=None, **options):
    (warning,) = convert(raw, changed, **{"splits": SPLITS} | options).warnings
    return warning


@pytest.mark.parametrize("count", [1, 2, 5, 10, 30, 100, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_clean_data_gives_none(count, seed):
    rng = np.random.default_rng(seed)
    raw = {
        "image": rng.integers(0, 256, (count, 8, 8), np.uint8),
        "own level": rng.normal(size=(count, 1)) + rng.normal(0, 0.01, (count, 200)),
        "heavy tails": rng.standard_cauchy((count, 9)),
        "sparse": rng.exponential(size=(count, 50)) * (rng.random((count, 50)) < 0.05),
        "unit phases": np.exp(1j * rng.uniform(0, 6, (count, 16))),
        "varying": [rng.normal(rng.normal(), 1, int(rng.lognormal(3, 2))) for _ in range(count)],
        "digit": np.sort(rng.integers(0, 10, count)),
        "one-hot": np.eye(10)[rng.integers(0, 10, count)],
        "word": text(rng.choice(["cat", "dog", "eel", "fox"], count)),
        "age": rng.normal(45, 12, count).round(),
        "number": np.arange(count) + 1.0,
        "name": text([f"scan_{n}" for n in range(count)]),
    }
    assert convert(raw, splits=random_splits(count, seed)).warnings == []


def test_nan_and_infinity():
    raw = clean()
    raw["x"][3, 0, :3] = [np.nan, np.nan, np.inf]
    assert "'x' has 2 NaN values and 1 infinite value among 18,000" in only_warning(raw)
    filled = {"x": np.nan_to_num(raw["x"], posinf=0)}
    assert "in the input, and none once transformed" in only_warning(raw, filled)


def test_constant_features_share_one_warning():
    raw = clean() | {
        "rate": np.full(COUNT, 250),
        "axis": np.tile(np.arange(9.0), (COUNT, 1)),
        "site": text(["a"] * COUNT),
        "zeros": [np.zeros(1 + n % 3) for n in range(COUNT)],
    }
    assert "Features 'rate', 'axis', 'site', 'zeros' are constant" in only_warning(raw)


def test_a_feature_that_varies_only_outside_training():
    gain = np.full(COUNT, 0.5)
    gain[SPLITS["test"][0]] = 0.7
    assert "every sample of 'train'" in only_warning(clean() | {"gain": gain})


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_missing_class_is_named_as_in_the_input(split):
    raw = clean()
    ids, rows = raw["y"], SPLITS[split]
    ids[rows[ids[rows] == 2]] = 0
    warning = only_warning(raw | {"y": text(["ant", "bee", "cow", "dog"])[ids]}, {"y": ids})
    assert f"Split {split!r} is missing class 'cow' of feature 'y'" in warning


def test_a_rare_class_that_a_split_misses():
    raw = clean()
    raw["y"][[SPLITS["train"][0], SPLITS["val"][0]]] = 4
    assert "Split 'test' is missing class 4" in only_warning(raw)


@pytest.mark.parametrize("method", ["exact", "given"])
def test_stratify_by_is_advised_only_where_it_has_a_choice(method):
    raw = clean()
    raw["y"][[SPLITS["train"][0], SPLITS["val"][0]]] = 4
    [warning] = convert(raw, splits=SPLITS, split_method=method).warnings
    assert ("`stratify_by`" in warning) == (method == "exact")


def test_sorted_labels_in_an_ordered_split():
    raw = clean() | {"y": np.arange(COUNT) // 120, "number": np.arange(COUNT)}
    train, test = convert(raw, splits={"train": range(480), "test": range(480, COUNT)}).warnings
    assert "'train' is missing class 4" in train
    assert "'test' is missing classes 0, 1, 2, 3" in test


@pytest.mark.parametrize("group_by", ["subject", "file"])
def test_groups_differ_between_splits_by_design(group_by):
    raw = clean() | {"subject": np.arange(COUNT) // 100 + 1}
    splits = {"train": range(400), "test": range(400, COUNT)}
    assert convert(raw, splits=splits, config={"split": {"group_by": group_by}}).warnings == []


def test_labels_that_start_at_one():
    raw = clean()
    ids = raw["y"]
    raw["y"] = ids + 1.0
    assert "'y' start at 1 and run to 4" in only_warning(raw)
    assert "start at 1" in only_warning(raw, {"y": np.eye(5)[ids + 1]})
    assert convert(raw, {"y": ids}, splits=SPLITS).warnings == []
    assert convert(raw | {"y": 2**ids}, splits=SPLITS).warnings == []


@pytest.mark.parametrize("spoil", [lambda x: x + 1, lambda x: x * 10], ids=["moved", "scaled"])
def test_a_split_far_from_training(spoil):
    raw = clean()
    raw["x"][SPLITS["test"]] = spoil(raw["x"][SPLITS["test"]])
    assert "In split 'test', the distribution of feature 'x' is far" in only_warning(raw)


def test_sparse_data_in_other_units():
    x = np.random.default_rng(0).random((3000, 40))
    x[x < 0.85] = 0
    splits = random_splits(len(x))
    x[splits["val"]] *= 255
    assert "In split 'val'" in only_warning({"x": x}, splits=splits)


def test_class_shares_far_from_training():
    raw = clean()
    raw["y"][SPLITS["val"]] = [0, 1, 2] + [3] * 57
    assert "In split 'val', the distribution of feature 'y'" in only_warning(raw)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x,
        lambda x: [sample[: 1 + int(abs(sample[0, 0]) * 2)] for sample in x],
        lambda x: text([f"a sentence about {sample[0, 0]}" for sample in x]).reshape(-1, 1),
    ],
    ids=["arrays", "varying", "text"],
)
def test_a_copy_of_a_training_sample(make):
    x, original, copy = clean()["x"], SPLITS["train"][7], SPLITS["test"][3]
    x[copy] = x[original]
    warning = only_warning({"x": make(x)})
    assert "Split 'test' has 1 sample identical" in warning
    assert f"`_index` {copy} is a duplicate of {original}" in warning


def test_a_copy_under_another_id_is_a_copy():
    raw = clean() | {"number": np.arange(COUNT)}
    raw["x"][SPLITS["val"][:5]] = raw["x"][SPLITS["train"][:5]]
    assert "has 5 samples identical" in only_warning(raw)


def test_a_copied_row_of_scalars():
    table = clean()["x"][:, 0]
    table[SPLITS["val"][0]] = table[SPLITS["train"][0]]
    assert "1 sample identical" in only_warning(dict(zip("abcde", table.T, strict=True)))


def test_samples_that_are_equal_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    for raw in (
        {"y": clean()["y"], "level": rng.normal(size=COUNT).round(1)},
        {"y": np.eye(40)[np.arange(COUNT) % 40]},
        {"tags": rng.random((COUNT, 12)) < 0.2},
        {"events": [rng.normal(size=n % 2 * 30) for n in range(COUNT)]},
    ):
        assert convert(raw, splits=SPLITS).warnings == []


def test_a_search_past_its_bound_says_how_much_it_covered(monkeypatch):
    monkeypatch.setattr(digests, "MAX_DIGESTS", 120)
    raw = clean()
    raw["x"][SPLITS["test"]] = raw["x"][SPLITS["train"][:60]]
    words = only_warning(raw).split()
    found, percent = int(words[3]), next(int(word[:-1]) for word in words if word.endswith("%"))
    assert 5 < found < 25 and 18 < percent < 32


def test_skipped_inputs():
    warning = only_warning(clean(), skipped_files=1, skipped_samples=3)
    assert "Skipped 1 file and 3 samples" in warning


def test_names_cannot_act_on_a_terminal():
    warning = only_warning(clean() | {"\x1b[2J\n\u202e": np.zeros(COUNT)})
    assert warning.isprintable()
