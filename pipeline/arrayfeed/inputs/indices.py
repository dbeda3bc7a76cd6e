"""`indices`: a vector that lists some of the samples, as a truth value for each sample."""

import math

import numpy as np

from arrayfeed.schema import Values, format_shape
from arrayfeed.sources.base import Selection, single
from arrayfeed.sources.decoding import is_number
from arrayfeed.sources.faults import ArrayOrigin
from arrayfeed.sources.objects import LoadedArray


def as_mask(listed: Selection, file: str, *, base: int, samples: int) -> Selection:
    array = listed[0]
    origin = ArrayOrigin(file, array.label)
    is_vector = math.prod(array.shape) in (0, max(array.shape, default=1))
    if len(listed) > 1 or not (is_vector and is_number(array.dtype)):
        raise origin.error(
            f"is {array.dtype} {format_shape(array.shape)}, and `indices` needs one vector of "
            "whole numbers. A vector with a truth value for each sample needs no `indices`."
        )
    numbers: Values = array.read().ravel()
    is_valid = (numbers >= base) & (numbers < samples + base) & (numbers == np.round(numbers))
    for number in numbers[~is_valid][:1]:
        raise origin.error(
            f"lists {number}, and with `base: {base}` the samples have the numbers {base} to "
            f"{samples + base - 1}. Check `base`, and that it lists these samples."
        )
    if len(numbers) == samples > 2 and numbers.max() < 2:
        raise origin.error("has a 0 or 1 for each sample, so it is a mask. Drop `indices`.")
    mask = np.zeros(samples, bool)
    mask[numbers.astype(np.int64) - base] = True
    selection = single(LoadedArray(origin, mask))
    selection.memo = samples
    return selection
