"""The steps as a Keras 3 layer, on any backend. Saved models name this module and its classes."""

from typing import Any, ClassVar

import keras

from arrayfeed_transforms.apply.arguments import as_written
from arrayfeed_transforms.apply.embedded import Embedded
from arrayfeed_transforms.apply.graph import Graph
from arrayfeed_transforms.arrays.libraries import with_precision


class StepsLayer(keras.layers.Layer):
    """Made by `Dataset.layer`. `contents` lives in its config, so saving and cloning keep it."""

    is_inverse: ClassVar[bool]

    def __init__(self, contents: str, **options: Any) -> None:
        # Autocasting would round float64 input to float32, or to float16 under mixed precision.
        super().__init__(**{**options, "autocast": False, "trainable": False})
        self._contents = contents
        self._steps = steps = Embedded(contents, inverse=self.is_inverse)
        if (backend := keras.backend.backend()) != "tensorflow":
            remedy = "Set KERAS_BACKEND=tensorflow, or call `transform` before the model."
            steps.check_without_tensorflow(f"Keras's {backend} backend", remedy)
            return
        self.supports_jit = _has_no_checks(steps)
        if isinstance(steps.program, Graph) and steps.program.folder:
            self._resources = steps.program.saved.model  # Export finds tables and assets here.

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "contents": self._contents}

    def build(self, input_shape: Any) -> None:
        """There are no weights. Without this method Keras would call the layer to find out."""

    def call(self, inputs: Any) -> Any:
        return as_written(lambda: self._steps(inputs))


@keras.saving.register_keras_serializable(package="arrayfeed")
class TransformLayer(StepsLayer):
    """Raw features to transformed ones."""

    is_inverse = False

    def compute_output_spec(self, inputs: Any) -> Any:
        steps, program = self._steps, self._steps.program
        given = steps.by_name(inputs)
        steps.check_precision(given)
        shapes = {
            name: program.argument(name, steps.names).check(str(tensor.dtype), tuple(tensor.shape))
            for name, tensor in given.items()
        }
        rows, outputs = next((tensor.shape[0] for tensor in given.values()), None), {}
        for name in steps.names:
            kind, feature = program.type_for(name, shapes), program.outputs[name].feature
            is_ragged = kind.varies and (feature is None or given[feature].ragged)
            dtype = with_precision(kind.dtype, steps.precision)
            outputs[name] = keras.KerasTensor((rows, *kind.shape), dtype, ragged=is_ragged)
        return steps.unwrap(outputs)


@keras.saving.register_keras_serializable(package="arrayfeed")
class InverseLayer(StepsLayer):
    """Transformed features, such as a model's predictions, in their raw units."""

    is_inverse = True

    def compute_output_spec(self, inputs: Any) -> Any:
        inverse, outputs = self._steps.inverse, {}
        assert inverse is not None
        for name, tensor in self._steps.by_name(inputs).items():
            shape = inverse.argument(name, tensor.ndim).check(str(tensor.dtype), tensor.shape)
            kind, rows = inverse.result_type(name, shape), tensor.shape[0]
            outputs[name] = keras.KerasTensor((rows, *kind.shape), kind.dtype, ragged=tensor.ragged)
        return self._steps.unwrap(outputs)


def _has_no_checks(steps: Embedded) -> bool:
    """Whether TensorFlow's XLA may compile them. It lacks text and drops assertions."""
    program = steps.program
    raw = [program.raw[name] for name in program.sources(steps.names)]
    outputs = {name: program.outputs[name] for name in steps.names}
    return not any(kind.is_text or kind.varies for kind in raw) and all(
        output.feature is not None
        and output.type == program.types[name]
        and all(link.step.units != "none" for link in program.recipe.chain(output.feature))
        for name, output in outputs.items()
    )
