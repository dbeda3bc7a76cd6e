"""A Python function as bytes for other processes, and a digest by which a change to it shows."""

import functools
import hashlib
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle


def pickled(function: object) -> tuple[bytes, str]:
    """With the values and the modules of the user's that it refers to."""
    with _users_modules_by_value():
        return cloudpickle.dumps(function), _digest(function)


def users_modules() -> Iterator[types.ModuleType]:
    """Those that are loaded from Python files, and belong to no installed library."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is types.ModuleType else None
        ours = name.partition(".")[0] in ("arrayfeed", "arrayfeed_transforms", "__main__")
        is_source = isinstance(file, str) and file.endswith(".py") and module.__name__ == name
        is_generated = name.startswith("__autograph")  # TensorFlow writes these while it traces.
        if is_source and not (ours or is_generated or str(file).startswith(_library_folders())):
            yield module


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return tuple(os.path.join(folder, "") for folder in folders)


@contextmanager
def _users_modules_by_value() -> Iterator[None]:
    """Workers could not import them."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in users_modules() if module.__name__ not in registered]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _digest(value: object) -> str:
    state = hashlib.blake2b(digest_size=16)
    _Digester(state).dump(value)
    return state.hexdigest()


class _Digester(cloudpickle.Pickler):
    """Leaves out what differs between two runs of one script, or of one notebook cell."""

    def __init__(self, state: Any) -> None:
        super().__init__(types.SimpleNamespace(write=state.update))
        self._state = state

    def persistent_id(self, value: object) -> object:
        if type(value) is str:  # A pickle also tells which equal strings are one object.
            self._state.update(ascii(value).encode())
            return 0
        if type(value) in (set, frozenset):
            return sorted(map(_digest, value))  # type: ignore[call-overload]
        if isinstance(value, types.CodeType):  # Without its file and its line numbers.
            names = value.co_names, value.co_varnames, value.co_freevars
            return [value.co_code, value.co_exceptiontable, value.co_consts, names]
        return None

    def reducer_override(self, value: object) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and reduced[2:]:
            return (tuple, (value.__bases__,), *reduced[2:])  # Without the class's random id.
        return reduced
