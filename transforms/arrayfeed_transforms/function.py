"""A function of the user's own: a `preprocessing_fn` or a `reader`."""

import functools
import importlib.util
import inspect
import os
import pathlib
import pickle
import symtable
import sys
import threading
import traceback
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from arrayfeed.errors import UsageError

_loading = threading.Lock()


@dataclass(frozen=True)
class UserFunction:
    """A function in a form that reaches workers which lack its file."""

    source: str
    """The text of its file or, if it is `pickled`, a digest of its code and what that uses."""
    filename: str = field(compare=False)
    name: str
    key: str = "preprocessing_fn"
    """Where the config has it."""
    pickled: bytes | None = field(default=None, compare=False, repr=False)
    folder: str = ""
    """Of its file. The same text in another folder may import other modules, and so differs."""

    @classmethod
    def of(cls, key: str, function: Callable[..., Any]) -> Self:
        from arrayfeed_transforms.pickling import pickled

        inner = inspect.unwrap(getattr(function, "func", function))  # A partial, or a decorator.
        inner = inner if inspect.isroutine(inner) else type(inner).__call__
        name = getattr(inner, "__name__", type(function).__name__)
        try:
            content, digest = pickled(function)
        except Exception as error:  # An object may raise anything when it is pickled.
            raise UsageError(
                f"The {key} {name} cannot be sent to the workers: {error}. Open files and "
                f"connections within the function, or give it as `{key}: file.py:{name}`."
            ) from error
        filename = inner.__code__.co_filename if hasattr(inner, "__code__") else ""
        return cls(digest, filename, name, key, content)

    def __str__(self) -> str:
        place = f"{os.path.basename(self.filename)}:" if self.filename else ""
        return f"{self.key} {place}{self.name}"

    def check(self) -> None:
        """Finds what can be found without running the file, which may import TensorFlow."""
        if self.pickled:
            return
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

    def load(self) -> Callable[[Any], Any]:
        """Runs its file, once in each process."""
        try:
            with _loading:
                function: Callable[[Any], Any] = _load(self, self.filename, self.pickled)
            return function
        except (Exception, SystemExit) as error:
            raise UsageError(self.failure(error)) from error

    def failure(self, error: BaseException) -> str:
        """One sentence, with the last line of the user's code that the error passed."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == self.filename]
        place = f" at line {lines[-1]}" if lines else ""
        return f"{self} failed{place} with {type(error).__name__}: {str(error).rstrip('.')}."


@functools.cache
def _load(function: UserFunction, filename: str, pickled: bytes | None) -> Any:
    """A reader's helpers must be found by name, since `multiprocessing` sends them that way."""
    if pickled:
        loaded = pickle.loads(pickled)
        if getattr(loaded, "__module__", None) == "__main__":
            for name, value in getattr(loaded, "__globals__", {}).items():
                vars(sys.modules["__main__"]).setdefault(name, value)
        return loaded
    folder = os.path.dirname(filename)
    if os.path.isdir(folder) and folder not in sys.path:
        sys.path.append(folder)  # Last, so that a neighbor named like a library cannot hide it.
    module = types.ModuleType(_module_name(function))
    module.__file__ = filename
    sys.modules[module.__name__] = module  # Dataclasses look for it while they are defined.
    try:
        exec(compile(function.source, filename, "exec"), module.__dict__)
    finally:
        # Beam pickles a file's classes by value, as remote workers need, if its module is gone.
        if function.key == "preprocessing_fn":
            del sys.modules[module.__name__]
    return getattr(module, function.name)


def _module_name(function: UserFunction) -> str:
    """A reader's file goes by the name under which a new process could import it, if it has one."""
    name = pathlib.Path(function.filename).stem
    if function.key == "reader" and name.isidentifier() and name not in sys.modules:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin == function.filename:
            return name
    return f"arrayfeed_{function.key}"
