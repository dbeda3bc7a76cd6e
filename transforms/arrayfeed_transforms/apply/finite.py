"""The writer's check that no step made NaN or infinity out of finite input."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from arrayfeed.errors import SampleError
from arrayfeed.schema import Batch, Samples, Values
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.recipe import Link, StepId
from arrayfeed_transforms.steps.base import Constants


def check_finite(program: Program, raw: Batch, transformed: Batch) -> None:
    for name, samples in transformed.items():
        output = program.outputs[name]
        if not program.is_computed(name) or _all_finite(samples):
            continue
        if output.feature is None:
            _check_function(name, samples, [raw[source] for source in program.sources([name])])
            continue
        check = partial(_check_steps, name, program, program.recipe.chain(output.feature))
        given = raw[output.feature]
        if isinstance(samples, list) or isinstance(given, list):
            for row, (before, after) in enumerate(zip(given, samples, strict=True)):
                check(np.asarray(before)[None], np.asarray(after)[None], row)
        else:
            check(given, samples, 0)


def _missing(values: Values) -> Values:
    return ~np.isfinite(values) if values.dtype.kind in "fc" else np.zeros(values.shape, bool)


def _all_finite(samples: Samples) -> bool:
    parts = samples if isinstance(samples, list) else [samples]
    return all(part.dtype.kind not in "fc" or np.isfinite(part).all() for part in parts)


def _check_steps(
    name: str, program: Program, chain: list[Link], raw: Values, result: Values, first_row: int
) -> None:
    """Value by value, so that one NaN in a sample does not excuse a log(0) beside it."""
    made = _missing(result) & ~_carried(_missing(raw), chain, program.constants)
    if not made.any():
        return
    place = np.unravel_index(made.argmax(), made.shape)
    is_in_place = raw.shape == result.shape and all(link.step.is_pointwise for link in chain)
    source = f"the value {raw[place]!s}" if is_in_place else "a finite value"
    where = f" at {[int(n) for n in place[1:]]}" if len(place) > 1 else ""
    steps = ", ".join(link.step.name for link in chain)
    raise SampleError(
        name,
        first_row + int(place[0]),
        f"the steps ({steps}) made {result[place]!s}{where} out of {source}. Give a logarithm a "
        "`floor`, or keep the values within its domain and float32's range with `clip` or `scale`.",
    )


def _carried(missing: Values, chain: list[Link], constants: Mapping[StepId, Constants]) -> Values:
    """Where the result may be NaN or infinite because the input was: where a step spreads a NaN."""
    for link in chain:
        step = link.step
        if not missing.any() or step.units == "none":
            return np.zeros((), bool)
        if not (step.is_pointwise and step.units == "converted"):
            nan = (
                np.complex64(complex(np.nan, np.nan))
                if link.given.is_complex
                else np.float32(np.nan)
            )
            with np.errstate(all="ignore"):
                tracer = step.forward(
                    np.where(missing, nan, 1), constants.get(link.id, {}), link.given
                )
            missing = np.isnan(tracer)
    return missing


def _check_function(name: str, result: Samples, sources: list[Samples]) -> None:
    """Sample by sample, since nothing is known of how the function moves values."""
    for row, sample in enumerate(result):
        if not np.isfinite(sample).all() and not any(
            _missing(np.asarray(source[row])).any() for source in sources
        ):
            raise SampleError(
                name,
                row,
                "preprocessing_fn, or a step before it, made NaN or infinity out of finite "
                "input. Guard its divisions and logarithms, and stay within float32's range.",
            )
