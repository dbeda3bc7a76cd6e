"""The program on a user's tensors: inside a Keras model, or a function that is being traced."""

from collections.abc import Mapping, Sequence

from arrayfeed_transforms.apply.arguments import to_batch
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.tensor_batch import TensorBatch


def apply_to_tensors(
    program: Program, inputs: Mapping[str, Tensor], names: Sequence[str]
) -> dict[str, Tensor]:
    raw = {name: to_batch(name, inputs[name], program.raw[name]) for name in program.sources(names)}
    ragged = [name for name in raw if isinstance(inputs[name], tf.RaggedTensor)]
    return {
        name: batch.to_ragged() if gives_ragged(program, name, ragged) else _dense(batch)
        for name, batch in program.apply_batches(raw, names).items()
    }


def gives_ragged(program: Program, name: str, ragged_inputs: Sequence[str]) -> bool:
    """Steps keep a dense batch dense. The user's function makes no such promise."""
    output = program.outputs[name]
    return output.type.varies and (output.feature is None or output.feature in ragged_inputs)


def _dense(batch: TensorBatch) -> Tensor:
    if not batch.varies:
        return batch.values
    lengths = [
        tf.maximum(tf.reduce_max(batch.lengths(axis)), 0) if length is None else length
        for axis, length in enumerate(batch.shape)
    ]
    return tf.reshape(batch.values, [batch.rows, *lengths])
