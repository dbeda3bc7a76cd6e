"""The user's own preprocessing_fn."""

import functools
import os
import symtable
import sys
import traceback
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from arrayfeed.errors import UsageError

_MODULE = "arrayfeed_preprocessing_fn"


@dataclass(frozen=True)
class UserFunction:
    """A function as the text of its file, so that it reaches workers that lack the file."""

    source: str
    filename: str
    name: str

    def __str__(self) -> str:
        return f"preprocessing_fn {os.path.basename(self.filename)}:{self.name}"

    def check(self) -> None:
        """Finds what can be found without running the file, which would import TensorFlow."""
        try:
            table = symtable.symtable(self.source, self.filename, "exec")
        except (SyntaxError, ValueError) as error:
            raise UsageError(f"{self} is not valid Python: {error}.") from error
        if self.name not in table.get_identifiers() and "import *" not in self.source:
            defined = [s.get_name() for s in table.get_symbols() if s.is_namespace()]
            raise UsageError(
                f"{self}: the file defines no {self.name!r}. "
                f"It defines {', '.join(defined) or 'no function'}."
            )

    def __call__(self, inputs: dict[str, Any]) -> Any:
        features = ", ".join(inputs)
        try:
            return _load(self)(inputs)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self.filename]
            place = f" at line {lines[-1]}" if lines else ""
            hint = f" Its inputs are {features}." if isinstance(error, KeyError) else ""
            raise UsageError(
                f"{self} failed{place} with {type(error).__name__}: {str(error).rstrip('.')}.{hint}"
            ) from error


@functools.cache
def _load(function: UserFunction) -> Callable[[dict[str, Any]], Any]:
    import tensorflow as tf

    folder = os.path.dirname(function.filename)
    if os.path.isdir(folder) and folder not in sys.path:
        sys.path.append(folder)  # Last, so that a neighbor named like a library cannot hide it.
    module = types.ModuleType(_MODULE)
    module.__file__ = function.filename
    # Dataclasses look for their module while they are defined. Once it is gone again, Beam
    # pickles the file's own classes by value, as remote workers need.
    sys.modules[_MODULE] = module
    try:
        with tf.init_scope():  # The file's constants must outlive the trace that first needs them.
            exec(compile(function.source, function.filename, "exec"), module.__dict__)
    finally:
        sys.modules.pop(_MODULE, None)
    loaded: Callable[[dict[str, Any]], Any] = getattr(module, function.name)
    return loaded
