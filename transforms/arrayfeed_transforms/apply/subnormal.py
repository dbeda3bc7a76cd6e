"""The writer's check for floats so small that TensorFlow computes with 0 in their place."""

import numpy as np

from arrayfeed.errors import SampleError
from arrayfeed.schema import Batch, Samples, Values
from arrayfeed_transforms.apply.program import Program

_PIECE = 2**16
_HARMLESS = 1e-6
"""As a share of the batch's largest result."""


def check_subnormal(program: Program, raw: Batch, transformed: Batch) -> None:
    """Beside larger values, as in the tail of a Gaussian, the loss is no more than rounding."""
    for name, found in transformed.items():
        feature = program.outputs[name].feature
        if feature is None or not program.is_computed(name) or not _has_subnormal(raw[feature]):
            continue
        expected = program.apply_steps(raw, [name])[name]
        largest = max(map(_largest, expected))
        for row, (one, other) in enumerate(zip(found, expected, strict=True)):
            with np.errstate(all="ignore"):
                is_wrong = np.abs(np.subtract(one, other, dtype=complex)) > largest * _HARMLESS
            if is_wrong.any():
                kind = np.finfo(raw[feature][row].dtype)
                raise SampleError(
                    feature,
                    row,
                    f"it has values between 0 and {kind.tiny:.2g}, which TensorFlow takes for 0 in "
                    f"{kind.dtype}, and that changes the result of the steps. Save the input in "
                    "smaller units or a wider type, or give a logarithm a `floor` above that.",
                )


def _largest(values: Values) -> float:
    sizes = np.abs(np.asarray(values, complex))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def _has_subnormal(samples: Samples) -> bool:
    if isinstance(samples, list):
        return any(map(_has_subnormal, samples))
    if samples.dtype.kind not in "fc" or (kind := np.finfo(samples.dtype)).bits == 16:
        return False
    bits = np.ravel(samples).view(f"u{kind.bits // 8}")
    for start in range(0, len(bits), _PIECE):
        # Without the sign, and less one so that 0 becomes the largest, they are the least of all.
        sizes = bits[start : start + _PIECE] << 1
        sizes -= 1
        if sizes.min() < (2 << kind.nmant) - 1:
            return True
    return False
