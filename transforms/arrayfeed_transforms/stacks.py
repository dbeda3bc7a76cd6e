"""A batch of one feature as dense stacks, one for each shape. TensorFlow has `TensorBatch`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from arrayfeed.schema import Shape, Values
from arrayfeed_transforms.arrays.libraries import Operand, constant, namespace
from arrayfeed_transforms.lazy import np

OnStack: TypeAlias = Callable[[Operand, Operand | None], list[Operand]]
"""A function of a dense stack, and of the sample that each of its rows belongs to. None says that
it is the whole batch."""


@dataclass(frozen=True)
class Stacks:
    stacks: Sequence[Operand]
    rows: Sequence["Values | None"] = (None,)

    @classmethod
    def of(cls, samples: Any) -> Self:
        """From a dense batch, or from a list of samples that is not empty."""
        if not isinstance(samples, list):
            return cls([samples])
        by_shape = defaultdict(list)
        for row, sample in enumerate(samples):
            by_shape[tuple(sample.shape)].append(row)
        xp, groups = namespace(samples[0]), by_shape.values()
        stacks = [xp.stack([samples[row] for row in rows]) for rows in groups]
        return cls(stacks, [np.array(rows) for rows in groups])

    def map(self, function: OnStack, shape: Shape, *, apart: bool) -> tuple[Self, list[Operand]]:
        """The batch of the function's first results, and what `collect` makes of the others."""
        results = list(map(function, self.stacks, self.rows))
        others = _joined([result[1:] for result in results])
        return type(self)([result[0] for result in results], self.rows), others

    def collect(self, function: OnStack, *, apart: bool) -> list[Operand]:
        """Each result of the function for all stacks, joined along axis 0 in any order."""
        return _joined(list(map(function, self.stacks, self.rows)))

    def each(self, function: Callable[..., Operand], *others: Self) -> Self:
        """Applies a function that works value by value, on this and on batches of its shapes."""
        return type(self)(list(map(function, self.stacks, *(o.stacks for o in others))), self.rows)

    def stacked(self) -> Operand:
        """For samples of one shape."""
        if self.rows[0] is None:
            return self.stacks[0]
        (joined,), order = _joined([[stack] for stack in self.stacks]), self._order()
        return namespace(joined).take(joined, constant(order, joined, "int64"), axis=0)

    def listed(self) -> list[Operand]:
        samples = [stack[n, ...] for stack in self.stacks for n in range(stack.shape[0])]
        return samples if self.rows[0] is None else [samples[n] for n in self._order()]

    def _order(self) -> Values:
        return np.argsort(np.concatenate([rows for rows in self.rows if rows is not None]))


def _joined(results: list[list[Operand]]) -> list[Operand]:
    if not results[1:]:
        return results[0]
    return [namespace(parts[0]).concat(parts, axis=0) for parts in zip(*results, strict=True)]
