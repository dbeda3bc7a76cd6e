from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arrayfeed_transforms.summaries import MAX_EXACT_GROUPS, Extremes, Moments

QUICK = settings(max_examples=15, derandomize=True, deadline=None, database=None)


def summarize(kind, batches):
    return reduce(kind.merge, map(kind.of, batches)).result()


@pytest.mark.parametrize("shape", [(150_000, 1, 1), (900, 3, 2), (90, MAX_EXACT_GROUPS + 1, 1)])
@QUICK
@given(
    seed=st.integers(0, 2**32 - 1),
    scale=st.sampled_from([(0, 1e-25), (1e9, 1e-3), (1e9, 1), (-5, 1e30), (0.1, 0)]),
    gaps=st.booleans(),
)
def test_summaries_match_numpy(shape, seed, scale, gaps):
    random = np.random.default_rng(seed)
    values = random.normal(*scale, shape)
    if gaps:
        values[random.random(shape) < 0.1] = random.choice([np.nan, np.inf])
    batches = np.split(values, np.sort(random.integers(0, len(values), 4)))
    finite = np.where(np.isfinite(values), values, np.nan)
    count, mean, std = summarize(Moments, batches)
    np.testing.assert_array_equal(count, np.isfinite(values).sum((0, 2)))
    shifted = finite - scale[0]
    expected = scale[0] + np.nanmean(shifted, (0, 2))
    np.testing.assert_allclose(mean, expected, rtol=1e-15, atol=1e-14 * scale[1])
    np.testing.assert_allclose(std, np.nanstd(shifted, (0, 2)), rtol=1e-12)
    extremes = [np.nanmin(finite, (0, 2)), np.nanmax(finite, (0, 2))]
    np.testing.assert_array_equal(summarize(Extremes, batches), extremes)


@QUICK
@given(order=st.permutations(range(8)))
def test_the_order_of_batches_changes_no_bit(order):
    random = np.random.default_rng(0)
    batches = [random.normal(n, 10.0**n, (50 + n, 3, 1)) for n in range(8)]
    shuffled = [batches[n] for n in order]
    assert summarize(Moments, shuffled).tobytes() == summarize(Moments, batches).tobytes()
