"""The search for the median and the IQR, against NumPy's percentiles."""

from functools import reduce

import numpy as np
import pytest

from arrayfeed_transforms.chains import is_final
from arrayfeed_transforms.quartiles import Search

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=4000)
CASES = {
    "normal": NORMAL,
    "negative": -np.exp(5 * NORMAL),
    "tiny": 1e-300 * NORMAL,
    "offset": 1e9 + NORMAL,
    "outliers": np.where(RANDOM.random(4000) < 0.2, 1e300 * NORMAL, 5 + 1e-9 * NORMAL),
    "a gap at the median": np.r_[NORMAL[:2000], 1e6 + NORMAL[2000:]],
    "mostly zeros": np.where(RANDOM.random(4000) < 0.9, -0.0, NORMAL),
    "gaps": np.where(NORMAL > 1, RANDOM.choice([np.nan, np.inf, -np.inf], 4000), NORMAL),
    "two values": np.r_[1.0, 2.0, np.full(3998, np.nan)],
}


def search(parts):
    found, passes = Search(), 0
    while not is_final(found):
        found, passes = reduce(lambda a, b: a.merge(b), map(found.of, parts)).result(), passes + 1
    return found, passes


@pytest.mark.parametrize("copies", [1, 120])
def test_each_group_is_within_a_thousandth_of_its_iqr(copies):
    values = np.tile(np.stack(list(CASES.values()), axis=1), copies)[:: 1 if copies == 1 else 8]
    (medians, iqrs), _ = search(np.array_split(values[:, :, None], 3))
    for column, median, iqr in zip(values.T, medians, iqrs, strict=True):
        first, middle, third = np.percentile(column[np.isfinite(column)], [25, 50, 75])
        assert max(abs(median - middle), abs(iqr - (third - first))) <= 1e-3 * (third - first)


def test_the_order_and_the_sizes_of_the_batches_change_no_bit():
    values = NORMAL.reshape(-1, 2, 4)
    whole, passes = search([values])
    np.testing.assert_array_equal(search(np.array_split(values, 7)[::-1])[0], whole)
    assert passes == 2


def test_whole_numbers_are_exact_and_a_group_without_values_is_left_alone():
    values = np.c_[RANDOM.integers(-200, 90, 999), np.full(999, np.nan)]
    first, median, third = np.percentile(values[:, 0], [25, 50, 75])
    assert search([values[:, :, None]])[0].tolist() == [[median, 0], [third - first, 0]]
