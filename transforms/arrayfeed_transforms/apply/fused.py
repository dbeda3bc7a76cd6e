"""Which features a large run has XLA compile, from the exported graph, into one loop each.

TensorFlow alone writes each operation's result for the whole batch. Compiled, `db` and
`standardize` take a quarter of the time. The stored graph stays as it is, and needs no XLA.
"""

import numpy as np

from arrayfeed.schema import Values
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.steps.arithmetic import Offset
from arrayfeed_transforms.steps.scaling import RobustScale, Standardize

LEAST_VALUES = 2**28
"""In a run. For fewer, compiling takes longer than it saves."""
_LARGEST_CENTER = 1e4
"""In spreads."""


def fused_features(program: Program, samples: int) -> list[str]:
    """Those for which it pays, in a run of so many samples. Their batches must have one size."""
    if any(kind.varies for kind in program.raw.values()):
        return []
    return [
        name
        for name, output in program.outputs.items()
        if output.feature == name
        and samples * output.type.size >= LEAST_VALUES
        and name not in program.dtypes
        and _forgives_rounding(program, name)
    ]


def _forgives_rounding(program: Program, name: str) -> bool:
    """XLA joins operations and their constants, which changes float64's last digits.

    So no difference may cancel the leading ones. And the last step must promise no exact value,
    as `minmax` does its 0 and a `dtype` its whole numbers.
    """
    if not (chain := program.recipe.chain(name)):
        return False
    *earlier, last = chain
    if not isinstance(last.step, Standardize | RobustScale) or last.per_sample:
        return False
    center, spread = last.step.center_and_spread(program.constants[last.id])
    is_plain = all(link.is_formula and not isinstance(link.step, Offset) for link in earlier)
    return is_plain and bool(np.all(abs(center) < spread * _LARGEST_CENTER))


def filled_up(batch: Values, rows: int) -> Values:
    """XLA compiles anew for each shape, so all batches get one number of rows."""
    if len(batch) >= rows:
        return batch
    return np.concatenate([batch, np.ones((rows - len(batch), *batch.shape[1:]), batch.dtype)])
