"""The graph as a Keras 3 layer that carries its own copy of the graph's files."""

import base64
import io
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import keras
import tensorflow as tf
from pydantic import BaseModel, ConfigDict

from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType
from arrayfeed_transforms.apply.arguments import as_tensor, check_tensor
from arrayfeed_transforms.apply.inverse import Inverse
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.apply.tf_internals import TRANSFORM_FN

_NARROW = ("float32", "float16", "bfloat16", "complex64")
_ENOUGH_TO_TELL = 8
"""Fewer values may all fit float32 by chance."""


class _Bundle(BaseModel):
    """All that the layer is. It lives in the layer's config, so saving and cloning keep it."""

    model_config = ConfigDict(frozen=True)

    names: tuple[str, ...]
    raw: dict[str, FeatureType]
    dtypes: dict[str, str]
    archive: str | None
    """transform_fn/ as a zip file, in base64."""
    too_fine: tuple[str, ...] = ()
    """The raw features whose signal float32 would round away."""


class GraphLayer(keras.layers.Layer):
    """Made by `Dataset.layer`.

    It takes a dict of batches by feature, or the batch itself if it needs one feature. It gives
    one tensor if it was made for one name, and otherwise a dict.
    """

    def __init__(self, contents: str, **options: Any) -> None:
        if keras.backend.backend() != "tensorflow":
            raise UsageError(
                f"`layer` needs Keras's tensorflow backend, not {keras.backend.backend()}. "
                "Set KERAS_BACKEND=tensorflow, or call `transform` before the model."
            )
        # Autocasting would round float64 input to float32, or to float16 under mixed precision.
        super().__init__(**{**options, "autocast": False, "trainable": False})
        self._contents = contents
        parsed = _Bundle.model_validate_json(contents)
        self._program = Program(_unpack(parsed.archive), parsed.raw, parsed.dtypes)
        self._names, self._too_fine = parsed.names, parsed.too_fine
        if self._program.folder:
            weakref.finalize(self._program, shutil.rmtree, self._program.folder, True)
            self._resources = self._program.saved.model  # Export finds tables and assets here.
        self.supports_jit = self._program.is_plain(parsed.names)

    @classmethod
    def of(cls, program: Program, names: Sequence[str], too_fine: Sequence[str] = ()) -> Self:
        archive = _pack(program.folder) if program.folder else None
        contents = _Bundle(
            names=tuple(names),
            raw=program.raw,
            dtypes=program.dtypes,
            archive=archive,
            too_fine=tuple(too_fine),
        )
        return cls(contents.model_dump_json())

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "contents": self._contents}

    def build(self, input_shape: Any) -> None:
        """There are no weights. Without this method Keras would call the layer to find out."""

    def _by_name(self, inputs: Any, needed: Sequence[str]) -> dict[str, Any]:
        if not isinstance(inputs, Mapping) and len(needed) == 1:
            return {needed[0]: inputs}
        if not isinstance(inputs, Mapping) or not set(needed) <= set(inputs):
            found = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
            raise UsageError(
                f"This layer takes a dict with the keys {list(needed)}, but got {found}."
            )
        return {name: inputs[name] for name in needed}

    def _unwrap(self, outputs: dict[str, Any]) -> Any:
        return outputs[self._names[0]] if len(self._names) == 1 else outputs


@keras.saving.register_keras_serializable(package="arrayfeed")
class TransformLayer(GraphLayer):
    """Raw features to transformed ones."""

    @tf.autograph.experimental.do_not_convert  # It would spend seconds and change nothing.
    def call(self, inputs: Any) -> Any:
        given = self._by_name(inputs, self._program.sources(self._names))
        for name in self._too_fine:
            if _has_been_float32(as_tensor(given[name])):
                raise self._rounded(name)
        return self._unwrap(self._program.apply_to_tensors(given, self._names))

    def compute_output_spec(self, inputs: Any) -> Any:
        given = self._by_name(inputs, self._program.sources(self._names))
        for name, tensor in given.items():
            check_tensor(name, str(tensor.dtype), tuple(tensor.shape), self._program.raw[name])
            if name in self._too_fine and str(tensor.dtype) in _NARROW:
                raise self._rounded(name)
        ragged = [name for name, tensor in given.items() if getattr(tensor, "ragged", False)]
        rows = next((tensor.shape[0] for tensor in given.values()), None)
        outputs = {}
        for name in self._names:
            kind = self._program.types[name]
            is_ragged = self._program.gives_ragged(name, ragged)
            outputs[name] = keras.KerasTensor((rows, *kind.shape), kind.dtype, ragged=is_ragged)
        return self._unwrap(outputs)

    def _rounded(self, name: str) -> UsageError:
        dtype = self._program.raw[name].dtype
        return UsageError(
            f"Feature {name!r} varies too little for its size to survive float32, and reaches the "
            "layer rounded to that. Keras does so in `predict` and `fit` with NumPy input. Give "
            f"the model an Input of {dtype}, and feed it a tf.data.Dataset or call it directly. "
            'To go on all the same, make the layer with accept=["rounding"].'
        )


@keras.saving.register_keras_serializable(package="arrayfeed")
class InverseLayer(GraphLayer):
    """Transformed features, such as a model's predictions, in their raw units."""

    def __init__(self, contents: str, **options: Any) -> None:
        super().__init__(contents, **options)
        self._inverse = Inverse.of(self._program)
        for name in self._names:  # One without an inverse fails now, and not in the model.
            self._inverse.result_type(name)

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: Any) -> Any:
        given = self._by_name(inputs, self._names)
        return self._unwrap({n: self._inverse.of_tensor(n, value) for n, value in given.items()})

    def compute_output_spec(self, inputs: Any) -> Any:
        outputs = {}
        for name, tensor in self._by_name(inputs, self._names).items():
            self._inverse.check(name, str(tensor.dtype), shape := tuple(tensor.shape))
            kind, ragged = self._inverse.result_type(name, shape), getattr(tensor, "ragged", False)
            outputs[name] = keras.KerasTensor((shape[0], *kind.shape), kind.dtype, ragged=ragged)
        return self._unwrap(outputs)


def _has_been_float32(value: Any) -> bool:
    """A model casts what it is given to its Input's type, which hides an earlier rounding."""
    values = value.flat_values if isinstance(value, tf.RaggedTensor) else value
    if tf.is_symbolic_tensor(values):
        while values.op.type in ("Cast", "Identity") and values.dtype.name not in _NARROW:
            values = values.op.inputs[0]
    elif values.dtype.name == "float64" and tf.size(values) >= _ENOUGH_TO_TELL:
        rounded = tf.cast(tf.cast(values, tf.float32), tf.float64)
        if tf.reduce_all(rounded == values) and tf.reduce_any(abs(values) != 0):
            return True
    return values.dtype.name in _NARROW


def _pack(folder: str) -> str:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(Path(folder, TRANSFORM_FN).rglob("*")):
            archive.write(path, path.relative_to(folder))
    return base64.b64encode(buffer.getvalue()).decode()


def _unpack(archive: str | None) -> str | None:
    if archive is None:
        return None
    folder = tempfile.mkdtemp(prefix="arrayfeed-layer-")
    with zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))) as files:
        files.extractall(folder)
    return folder
