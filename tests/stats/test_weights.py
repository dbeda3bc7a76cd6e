import numpy as np
import pytest

from arrayfeed.dataset.read.weights import class_weights
from arrayfeed.errors import UsageError
from tests.stats.conversions import convert, text

IDS = np.array([0] * 6 + [1] * 2 + [10] + [1] * 5)
SPLITS = {"train": range(9), "test": range(9, 14)}


@pytest.mark.parametrize("loaded", [IDS, IDS.astype(np.float32), np.eye(11)[IDS]])
def test_weights_balance_the_training_split_by_loaded_id(loaded):
    statistics = convert(
        {"y": text([f"c{n}" for n in IDS])}, {"y": loaded}, splits=SPLITS
    ).statistics
    assert class_weights(statistics, "y") == {0: 0.5, 1: 1.5, 10: 3.0}


@pytest.mark.parametrize(
    ("feature", "splits", "message"),
    [
        ("nope", SPLITS, "no feature 'nope'"),
        ("word", SPLITS, "is text.*vocabulary"),
        ("signed", SPLITS, "label -1.*vocabulary"),
        ("real", SPLITS, "no class counts.*'signed'"),
        ("signed", {"fit": range(14)}, "split 'train'.*'fit'"),
        ("signed", {"train": [], "test": range(14)}, "no samples"),
    ],
)
def test_errors_say_what_to_do(feature, splits, message):
    raw = {"word": text(["1"] * 14), "signed": IDS - 1, "real": IDS + 0.5}
    with pytest.raises(UsageError, match=message):
        class_weights(convert(raw, splits=splits).statistics, feature)
