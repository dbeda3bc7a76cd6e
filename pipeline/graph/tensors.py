"""The program on a user's tensors: inside a Keras model, or a function that is being traced."""

from collections.abc import Mapping, Sequence

from arrayfeed.graph.arguments import to_column
from arrayfeed.graph.program import Program
from arrayfeed.transforms.column import Column
from arrayfeed.transforms.lazy import Tensor, tf


def apply_to_tensors(
    program: Program, inputs: Mapping[str, Tensor], names: Sequence[str]
) -> dict[str, Tensor]:
    raw = {
        name: to_column(name, inputs[name], program.raw[name]) for name in program.sources(names)
    }
    ragged = [name for name in raw if isinstance(inputs[name], tf.RaggedTensor)]
    return {
        name: column.to_ragged() if gives_ragged(program, name, ragged) else _dense(column)
        for name, column in program.apply_columns(raw, names).items()
    }


def gives_ragged(program: Program, name: str, ragged_inputs: Sequence[str]) -> bool:
    """Steps keep a dense batch dense. The user's function makes no such promise."""
    output = program.outputs[name]
    return output.type.varies and (output.feature is None or output.feature in ragged_inputs)


def _dense(column: Column) -> Tensor:
    if not column.varies:
        return column.values
    lengths = [
        tf.maximum(tf.reduce_max(column.lengths(axis)), 0) if length is None else length
        for axis, length in enumerate(column.shape)
    ]
    return tf.reshape(column.values, [column.rows, *lengths])
