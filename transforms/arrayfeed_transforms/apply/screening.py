"""Reading a SavedModel as data, to find what it could do beyond computing. Loading it runs it."""

from collections.abc import Iterable, Iterator
from typing import Any

from arrayfeed_transforms.apply.operations import PASSES_PATHS, READS_ASSETS, SAVES, is_harmless
from arrayfeed_transforms.lazy import tf

_STREAMS = (b"", b"stdout", b"stderr", b"log(info)", b"log(warning)", b"log(error)")
_PLAIN_ATTRIBUTES = {"_input_shapes", "_construction_context"}
"""Through others, TensorFlow may run a function in the place of another."""


def hazards(model: Any) -> Iterator[str]:
    """Each as the object of a sentence. `model` is a SavedModel message."""
    for graph in model.meta_graphs:
        if not graph.HasField("object_graph_def"):
            yield "a graph of TensorFlow 1"
        for asset in graph.asset_file_def:
            if "/" in asset.filename or asset.filename == "..":
                yield f"the path {asset.filename!r}"
        yield from _Library(graph).hazards()


class _Library:
    """A graph's functions. Its other nodes are there for TensorFlow 1, and are never run."""

    def __init__(self, graph: Any) -> None:
        self._library, self._objects = graph.graph_def.library, graph.object_graph_def
        self._functions = {function.signature.name: function for function in self._library.function}
        self._callees = {
            name: {callee for node in function.node_def for callee in _named(node.attr.values())}
            for name, function in self._functions.items()
        }

    def hazards(self) -> Iterator[str]:
        if len(self._functions) < len(self._library.function):
            yield "two functions of one name"
        readers = self._readers()
        for name, function in self._functions.items():
            for unknown in self._callees[name] - self._functions.keys():
                yield f"a call of {unknown!r}, which it does not define"
            for node in function.node_def:
                if node.op in self._functions or not self._allows(name, node.op, readers):
                    yield f"the operation {node.op!r}"
                elif node.op == "PrintV2" and node.attr["output_stream"].s not in _STREAMS:
                    yield "a `tf.print` into a file"
                elif name in readers and node.op == "Const" and _may_be_path(node):
                    yield "the name of a file to read"
            if name in readers and not self._gets_only_assets(name):
                yield "a lookup table that is filled from a file outside it"

    def _allows(self, function: str, operation: str, readers: set[str]) -> bool:
        if function in readers:
            return operation in READS_ASSETS | PASSES_PATHS
        return is_harmless(operation) or (operation in SAVES and self._is_unused(function))

    def _is_unused(self, name: str) -> bool:
        library = self._library
        others = [function for other, function in self._functions.items() if other != name]
        places = (self._objects, *others, *library.gradient, *library.registered_gradients)
        is_named = any(name.encode() in place.SerializeToString() for place in places)
        return not is_named and set(self._functions[name].attr) <= _PLAIN_ATTRIBUTES

    def _readers(self) -> set[str]:
        """The functions that read a file, and all that could hand them its name."""
        found = {
            name
            for name, function in self._functions.items()
            if any(node.op in READS_ASSETS for node in function.node_def)
        }
        while True:
            callers = {name for name, callees in self._callees.items() if callees & found}
            callees = {callee for name in found for callee in self._callees.get(name, ())}
            if callers | callees <= found:
                return found
            found |= callers | callees

    def _gets_only_assets(self, name: str) -> bool:
        function, objects = self._functions[name], self._objects
        if set(function.attr) - _PLAIN_ATTRIBUTES - {"_tf_data_function"}:
            return False
        if name not in objects.concrete_functions:  # Only other readers may call it.
            gradients = (*self._library.gradient, *self._library.registered_gradients)
            return all(gradient.gradient_func != name for gradient in gradients)
        bound = objects.concrete_functions[name].bound_inputs
        kinds = [objects.nodes[number].WhichOneof("kind") for number in bound]
        texts = [
            argument.type == tf.string.as_datatype_enum for argument in function.signature.input_arg
        ]
        return kinds == ["asset" if is_text else "resource" for is_text in texts]


def _named(attributes: Iterable[Any]) -> Iterator[str]:
    for attribute in attributes:
        for function in (attribute.func, *attribute.list.func):
            if function.name:
                yield function.name
                yield from _named(function.attr.values())


def _may_be_path(constant: Any) -> bool:
    tensor = constant.attr["value"].tensor
    if tensor.dtype in (tf.variant.as_datatype_enum, tf.resource.as_datatype_enum):
        return True
    is_text = tensor.dtype == tf.string.as_datatype_enum
    return is_text and bool(tensor.tensor_content or {*tensor.string_val} - {b"", b"GZIP"})
