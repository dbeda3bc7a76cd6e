"""Which of a `tf.train.Example`'s lists holds a feature: in the records, and for the graph.

An Example has only float32, int64 and strings. Any other type is kept exact as its bytes.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from arrayfeed.schema import TEXT, FeatureType, Shape

Encoding: TypeAlias = Literal["float_list", "int64_list", "bytes_list", "bytes"]
"""`bytes_list` has a string for each value of a text, and `bytes` one for a whole array."""

_PARSED_DTYPES = {"float_list": "float32", "int64_list": "int64", "bytes_list": TEXT}


@dataclass(frozen=True, slots=True)
class ExampleField:
    """One key of an Example, and the tensor that a sample of it is parsed into."""

    key: str
    dtype: str
    shape: Shape
    """A first axis of None makes it ragged."""

    @property
    def is_ragged(self) -> bool:
        return None in self.shape

    def representation(self) -> dict[str, Any]:
        """The fields of TensorFlow Metadata's TensorRepresentation."""
        if self.is_ragged:
            inner = [{"uniform_row_length": length} for length in self.shape[1:]]
            return {"ragged_tensor": {"feature_path": {"step": [self.key]}, "partition": inner}}
        dimensions = [{"size": length} for length in self.shape]
        return {"dense_tensor": {"column_name": self.key, "shape": {"dim": dimensions}}}


def encoding_of(kind: FeatureType) -> Encoding:
    if kind.is_text:
        return "bytes_list"
    if stores_shape(kind):  # TensorFlow Datasets reads such a feature only from bytes.
        return "bytes"
    if kind.dtype == "float32":
        return "float_list"
    fits_int64 = kind.dtype == "bool" or ("int" in kind.dtype and kind.dtype != "uint64")
    return "int64_list" if kind.dtype == "int64" or (kind.is_scalar and fits_int64) else "bytes"


def input_encoding(kind: FeatureType, *, stores_raw: bool) -> Encoding:
    """The graph takes a raw feature as records would hold it.

    If none do, it takes complex64 as pairs of floats, which are easier for a client to send.
    """
    if kind.dtype == "complex64" and not (stores_raw or stores_shape(kind)):
        return "float_list"
    return encoding_of(kind)


def stores_shape(kind: FeatureType) -> bool:
    """One varying dimension follows from the number of values; two do not."""
    return kind.shape.count(None) > 1


def example_fields(name: str, kind: FeatureType, encoding: Encoding) -> list[ExampleField]:
    """The field with the values, and then the one with the shape, if that is stored."""
    key = f"{name}/value" if stores_shape(kind) else name
    if encoding == "bytes":
        fields = [ExampleField(key, TEXT, ())]
    else:
        fields = [ExampleField(key, _PARSED_DTYPES[encoding], _parsed_shape(kind))]
    if stores_shape(kind):
        fields.append(ExampleField(f"{name}/shape", "int64", (len(kind.shape),)))
    return fields


def _parsed_shape(kind: FeatureType) -> Shape:
    """TensorFlow parses only a first axis that varies, so the axes before one are joined to it."""
    shape = (*kind.shape, 2) if kind.is_complex else kind.shape
    if not kind.varies:
        return shape
    return shape[shape.index(None) :] if kind.size and not stores_shape(kind) else (None,)
