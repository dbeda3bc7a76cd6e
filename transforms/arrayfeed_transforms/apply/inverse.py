"""Undoes a feature's steps, in float64 NumPy, with the constants that the graph holds."""

from collections.abc import Iterator, Sequence

import numpy as np

from arrayfeed.errors import UsageError
from arrayfeed.schema import Samples, Values
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.recipe import Link, blame

_COARSEST = 1e-3
"""The largest gap between float32 values, as a share of the spread, that goes unremarked."""


def invert(program: Program, name: str, samples: Samples) -> Samples:
    feature = program.outputs[name].feature
    if feature is None:
        raise UsageError(f"Feature {name!r} is computed by preprocessing_fn, which has no inverse.")
    chain = program.recipe.chain(feature)
    if isinstance(samples, list):
        return [_undo(program, chain, sample[None])[0, ...] for sample in samples]
    return _undo(program, chain, samples)


def _undo(program: Program, chain: Sequence[Link], values: Values) -> Values:
    for link in reversed(chain):
        if values.dtype.kind in "biufc" and link.result.dtype.startswith(("float", "complex")):
            values = values.astype(np.result_type(values.dtype, np.float64), copy=False)
        with blame(link.place, link.step), np.errstate(over="ignore"):
            values = link.step.inverse(values, program.saved.constants[link.place], link.given)
    return values


def float32_warnings(program: Program, features: Sequence[str]) -> Iterator[str]:
    """Keras's `predict` and `fit` round NumPy input to float32 before any layer sees it."""
    for name in features:
        if program.raw[name].dtype in ("float64", "complex128") and _is_too_fine(program, name):
            yield (
                f"Feature {name!r} varies too little for its size to survive float32. The stored "
                "values are right, but Keras rounds NumPy input to float32 in `predict` and `fit`: "
                f"give `layer` a {program.raw[name].dtype} Input, and feed it through tf.data or "
                "call the model directly."
            )


def _is_too_fine(program: Program, feature: str) -> bool:
    """Compares float32's resolution with the first fitted spread, in the raw feature's units."""
    converting: list[Link] = []
    for link in program.recipe.chain(feature):
        if link.step.units == "none" or link.step.per_sample:
            return False
        if scaling := link.step.center_and_spread(program.saved.constants[link.place]):
            center, spread = map(np.ravel, scaling)
            with np.errstate(all="ignore"):
                low, high = _undo(program, converting, np.stack([center, center + spread]))
                gap = np.spacing(np.abs(low).astype(np.float32))
                return bool(np.any((high != low) & ~(gap <= _COARSEST * np.abs(high - low))))
        if link.step.units == "converted":
            converting.append(link)
    return False
