"""What the Array API leaves to each library: types, devices, and checks while a function is traced.

None of the libraries is imported here. A tensor of one exists only if the caller has imported it.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from array_api_compat import array_namespace, is_jax_array, is_torch_array

from arrayfeed.errors import UsageError
from arrayfeed.schema import TEXT, Shape, Values
from arrayfeed_transforms.lazy import np, tf

Operand: TypeAlias = Any
"""A dense array or tensor of any of the libraries."""
Library: TypeAlias = Literal["numpy", "torch", "jax", "tensorflow"]
Precision: TypeAlias = Literal["float64", "float32"]
Fault: TypeAlias = Callable[[int | None, object], Exception]
"""Makes the error for a row and a value. Both are None where a traced check cannot tell them."""

_SINGLE = {"float64": "float32", "complex128": "complex64"}


def library(values: object) -> Library:
    """Numbers and lists count as NumPy's."""
    if isinstance(values, np.ndarray):
        return "numpy"
    if is_torch_array(values):
        return "torch"
    if is_jax_array(values):
        return "jax"
    return "tensorflow" if "tensorflow" in sys.modules and tf.is_tensor(values) else "numpy"


def namespace(values: Operand) -> Any:
    match library(values):
        case "numpy":
            return np
        case "tensorflow":
            return importlib.import_module("arrayfeed_transforms.arrays.tensorflow_api")
    return array_namespace(values)


def dtype_of(values: Operand) -> str:
    """By NumPy's name."""
    return _numpy_name(values.dtype) if isinstance(values, np.ndarray) else _name(values.dtype)


def _name(dtype: Any) -> str:
    name = getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")
    return TEXT if name == "object" else name


_numpy_name = functools.cache(_name)
"""NumPy works a type's name out anew each time, which shows in the steps of a small batch."""


def is_complex(values: Operand) -> bool:
    return dtype_of(values).startswith("complex")


def is_float(values: Operand) -> bool:
    return "float" in dtype_of(values)


def with_precision(dtype: str, precision: Precision) -> str:
    return _SINGLE.get(dtype, dtype) if precision == "float32" else dtype


def available(dtype: str, like: Operand) -> str:
    """JAX has 64 bits only if the user enables them, and Apple's GPUs have no float64."""
    match library(like):
        case "jax":
            return str(sys.modules["jax"].dtypes.canonicalize_dtype(dtype))
        case "torch" if like.device.type == "mps":
            return with_precision(dtype, "float32")
    return dtype


def _dtype_for(dtype: str, like: Operand) -> Any:
    if library(like) == "torch":
        return getattr(sys.modules["torch"], available(dtype, like))
    return object if dtype == TEXT and library(like) == "numpy" else available(dtype, like)


def _device(like: Operand) -> dict[str, Any]:
    """JAX and TensorFlow move a constant to where it is used."""
    return {"device": like.device} if library(like) == "torch" else {}


def astype(values: Operand, dtype: str) -> Operand:
    """To that type, or to the widest of its kind that is `available`."""
    if dtype_of(values) == dtype:
        return values
    return namespace(values).astype(values, _dtype_for(dtype, values), copy=False)


def widened(values: Operand, precision: Precision = "float64") -> Operand:
    """In the type that arithmetic is done in."""
    wide = "complex128" if is_complex(values) else "float64"
    return astype(values, with_precision(wide, precision))


def constant(values: Any, like: Operand, dtype: str | None = None) -> Operand:
    """In the library and on the device of `like`, and by default of its type."""
    dtype = dtype or dtype_of(like)
    if library(values) != "numpy":
        return astype(values, dtype)
    if "int" in dtype and library(like) == "jax":
        _check_range(values, available(dtype, like))
    if library(like) == "torch":
        # It shares no memory that is read-only. And its ONNX exporter would drop the sum with a
        # scalar below 1e-8, as if that were 0, but leaves a vector alone.
        values = np.array(values, available(dtype, like), ndmin=1)
    return namespace(like).asarray(values, dtype=_dtype_for(dtype, like), **_device(like))


def _check_range(values: Values, dtype: str) -> None:
    if (np.asarray(values).astype(dtype) != values).any():
        raise UsageError(
            f"The steps hold a number that does not fit {dtype}. Give JAX 64 bits with "
            '`jax.config.update("jax_enable_x64", True)`.'
        )


def arange(stop: Any, like: Operand) -> Operand:
    return namespace(like).arange(stop, **_device(like))


def zeros(shape: list[Any], like: Operand) -> Operand:
    """For text, empty strings."""
    if library(like) == "numpy" and dtype_of(like) == TEXT:
        return np.full(shape, "", object)
    return namespace(like).zeros(tuple(shape), dtype=like.dtype, **_device(like))


def as_complex(real: Operand, imaginary: Operand) -> Operand:
    """Unlike `real + 1j * imaginary`, this keeps an infinity in one part out of the other."""
    match library(real):
        case "numpy":
            pairs = np.stack([real, imaginary], axis=-1)
            return pairs.view(np.result_type(pairs, np.complex64))[..., 0]
        case "jax":
            return sys.modules["jax"].lax.complex(real, imaginary)
        case name:
            return sys.modules[name].complex(real, imaginary)


def as_pairs(values: Operand) -> Operand:
    """The real and imaginary parts on a new last axis."""
    xp = namespace(values)
    if library(values) == "tensorflow" and (pairs := xp.pairs_behind(values)) is not None:
        return pairs
    return xp.stack([xp.real(values), xp.imag(values)], axis=-1)


def length_of(values: Operand, axis: int = -1) -> Any:
    """A number, or a tensor or a symbol if only the running function knows it."""
    length = values.shape[axis]
    return tf.shape(values, tf.int64)[axis] if length is None else length


def known_shape(values: Operand) -> Shape:
    """With None for each length that only the running function knows."""
    return tuple(n if type(n) is int else None for n in values.shape)


def is_tracked(values: Operand) -> bool:
    """Whether a copy in NumPy would lose a gradient, or cannot be made."""
    match library(values):
        case "torch":
            return bool(values.requires_grad) or _has_no_content(values)
        case "jax":
            return isinstance(values, sys.modules["jax"].core.Tracer)
    return False


def _has_no_content(tensor: Operand) -> bool:
    return bool(tensor.is_meta or sys.modules["torch"].compiler.is_compiling())


def to_numpy(values: Any) -> Values:
    if library(values) != "numpy" and dtype_of(values) == "bfloat16":
        values = astype(values, "float32")
    if library(values) == "torch":
        values = values.numpy(force=True)
    return np.asarray(values.numpy() if hasattr(values, "numpy") else values)


def checked(values: Operand, wrong: Operand, shown: Operand, fault: Fault) -> Operand:
    """`values`, unless any place is `wrong`. The error has that place's row, and what is `shown`.

    A traced function raises its library's own error, when it runs.
    """

    def check(wrong: Operand, shown: Operand) -> None:
        if namespace(wrong).any(wrong):
            place = tuple(np.argwhere(to_numpy(wrong))[0])
            raise fault(int(place[0]) if place else 0, to_numpy(shown)[place])

    match library(wrong):
        case "tensorflow":
            assertion = tf.debugging.Assert(~tf.reduce_any(wrong), [str(fault(None, None))])
            with tf.control_dependencies([assertion]):
                return tf.identity(values)
        case "jax" if is_tracked(wrong) or is_tracked(shown):
            sys.modules["jax"].debug.callback(check, wrong, shown)
        case "torch" if _has_no_content(wrong):
            sys.modules["torch"]._assert_async(~wrong.any(), str(fault(None, None)))
        case _:
            check(wrong, shown)
    return values
