"""NumPy and TensorFlow, imported at first use.

A step keeps its options beside its arithmetic, and reading the options must not cost the
seconds that these imports take.
"""

import importlib
from typing import TYPE_CHECKING, Any, TypeAlias

__all__ = ["Tensor", "np", "tf"]

Tensor: TypeAlias = Any
"""A tf.Tensor. TensorFlow ships no types."""


class _LazyModule:
    # importlib's LazyLoader puts the module in sys.modules, and is not thread-safe before 3.12.
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # Probes by pickle, inspect and pytest are not a use.
            raise AttributeError(attribute)
        value = getattr(importlib.import_module(self._name), attribute)
        setattr(self, attribute, value)  # The next use finds it without this method.
        return value


if TYPE_CHECKING:
    import numpy as np
    import tensorflow as tf
else:
    np = _LazyModule("numpy")
    tf = _LazyModule("tensorflow")
