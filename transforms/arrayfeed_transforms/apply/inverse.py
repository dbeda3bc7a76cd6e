"""Undoes a feature's steps, in float64 NumPy, with the constants that the graph holds."""

from collections.abc import Iterator, Sequence

import numpy as np

from arrayfeed.errors import UsageError
from arrayfeed.schema import Samples, Values
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.recipe import Link, blame
from arrayfeed_transforms.steps.arithmetic import Clip
from arrayfeed_transforms.steps.labels import Argmax, OneHot, Vocabulary
from arrayfeed_transforms.steps.missing import FillMissing
from arrayfeed_transforms.steps.pad import PadOrCrop
from arrayfeed_transforms.steps.parts import Complex
from arrayfeed_transforms.steps.scaling import Scaler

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
        if program.raw[name].dtype not in ("float64", "complex128"):
            continue
        chain = program.recipe.chain(name)
        end = next((n for n, link in enumerate(chain) if isinstance(link.step, Scaler)), None)
        if end is not None and _is_too_fine(program, chain[:end], chain[end]):
            yield (
                f"Feature {name!r} varies too little for its size to survive float32. The stored "
                "values are right, but Keras rounds NumPy input to float32 in `predict` and `fit`: "
                f"give `layer` a {program.raw[name].dtype} Input, and feed it through tf.data or "
                "call the model directly."
            )


def _is_too_fine(program: Program, earlier: Sequence[Link], link: Link) -> bool:
    """Compares float32's resolution with the fitted spread, both in the raw feature's units."""
    constants = program.saved.constants[link.place]
    if not isinstance(link.step, Scaler) or not constants:
        return False
    if any(isinstance(e.step, Vocabulary | OneHot | Argmax) for e in earlier):
        return False  # Ids have no spread in raw units.
    center, spread = link.step.center_and_spread(constants)
    ends = np.stack([np.ravel(center), np.ravel(center + spread)])
    numeric = [
        e for e in earlier if not isinstance(e.step, Clip | FillMissing | PadOrCrop | Complex)
    ]
    with np.errstate(all="ignore"):
        low, high = _undo(program, numeric, ends)
        gap = np.spacing(np.abs(low).astype(np.float32))
        return bool(np.any((high != low) & ~(gap <= _COARSEST * np.abs(high - low))))
