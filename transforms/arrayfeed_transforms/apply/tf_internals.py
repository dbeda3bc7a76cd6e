"""All that relies on how TensorFlow keeps a SavedModel. tests/internals fails if that changes.

It cuts the exported function down to the part that a caller needs.
"""

import os
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from arrayfeed.errors import DamagedDatasetError, UsageError
from arrayfeed_transforms.apply.logarithm import with_own_logarithm
from arrayfeed_transforms.apply.screening import hazards
from arrayfeed_transforms.layout import LAYOUT_NODE, GraphLayout
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.recipe import StepId
from arrayfeed_transforms.steps.base import Constants
from arrayfeed_transforms.tensor_batch import decode_text

TRANSFORM_FN = "transform_fn"
"""The one folder of a dataset that a Graph reads."""


def tape_is_recording() -> bool:
    from tensorflow.python.eager import record

    return bool(record.could_possibly_record())


def _screen(path: str) -> None:
    from tensorflow.python.saved_model import loader_impl

    if hazard := next(hazards(loader_impl.parse_saved_model(path)), None):
        raise UsageError(
            f"The transform graph holds {hazard}. A graph may only compute, since a dataset can "
            "come from anyone, so this one is not loaded. If it is yours, do without that in its "
            "preprocessing_fn, and build it again."
        )


def _as_function(definition: Any) -> Any:
    return tf.compat.v1.wrap_function(
        lambda: tf.graph_util.import_graph_def(definition, name=""), []
    )


class SavedGraph:
    """The exported function wants every input and computes every output. Its parts do not."""

    def __init__(self, folder: str) -> None:
        path = os.path.join(folder, TRANSFORM_FN)
        self._lock = threading.Lock()
        self._parts: dict[tuple[object, ...], tuple[Any, list[str]]] = {}
        self._reached: dict[str, frozenset[str]] = {}
        with tf.init_scope():  # The first use may be inside tf.data or a model.
            try:
                _screen(path)
                self.model = tf.saved_model.load(path)
                function = self.model.transform_fn
                text = function.graph.get_operation_by_name(LAYOUT_NODE).get_attr("value")
                self.layout = GraphLayout.model_validate_json(text.string_val[0])
            except (OSError, LookupError, ValueError, AttributeError, tf.errors.OpError) as error:
                raise DamagedDatasetError(
                    f"The graph in {path} cannot be loaded ({str(error).splitlines()[0]}). "
                    "Check the dataset with `arrayfeed verify`, and that TensorFlow is up to date."
                ) from error
            self._whole = _as_function(function.graph.as_graph_def())
        # Lookup tables, asset paths and large constants come after the arguments.
        captured = function.captured_inputs
        placeholders = function.inputs[len(function.inputs) - len(captured) :]
        self._captured = {p.name: tensor for p, tensor in zip(placeholders, captured, strict=True)}
        self._owners = {
            tensor: name for name, port in self.layout.inputs.items() for tensor in port.names
        }

    @cached_property
    def constants(self) -> dict[StepId, Constants]:
        """Each step's constants, as arrays."""
        names = [name for step in self.layout.steps for name in step.constants.values()]
        with tf.init_scope():
            arrays = {
                name: np.asarray(tensor.numpy()) for name, tensor in self.run({}, names).items()
            }
        arrays = {name: decode_text(a) if a.dtype == object else a for name, a in arrays.items()}
        return {
            step.place: {key: arrays[name] for key, name in step.constants.items()}
            for step in self.layout.steps
        }

    def features_behind(self, tensors: Iterable[str]) -> set[str]:
        """The raw features that these tensors are computed from."""
        return {self._owners[s] for t in tensors for s in self._sources(t) if s in self._owners}

    def run(
        self, feeds: dict[str, Tensor], fetches: Sequence[str], *, fused: bool = False
    ) -> dict[str, Tensor]:
        """Computes tensors by name, in one call. Works eagerly and while tracing."""
        if not fetches:
            return {}
        with self._lock:
            if (key := (fused, *fetches)) not in self._parts:
                with tf.init_scope():
                    self._parts[key] = self._cut(fetches, fused)
            part, inputs = self._parts[key]
        return dict(zip(fetches, part(*(feeds[name] for name in inputs)), strict=True))

    @cached_property
    def _to_fuse(self) -> Any:
        return _as_function(with_own_logarithm(self._whole.graph.as_graph_def()))

    def _cut(self, fetches: Sequence[str], fused: bool) -> tuple[Any, list[str]]:
        """A function that computes these tensors, and the names of its arguments."""
        sources = sorted(set().union(*map(self._sources, fetches)))
        inputs = [name for name in sources if name in self._owners]
        captured = [name for name in sources if name not in self._owners]
        pruned = (self._to_fuse if fused else self._whole).prune(inputs + captured, list(fetches))

        # Called directly, a pruned function prints its arguments into an error that it then
        # discards, which takes 2 ms a call.
        @tf.function(autograph=False, jit_compile=fused or None)
        def part(*tensors: Tensor) -> Any:
            return pruned(*tensors, *(self._captured[name] for name in captured))

        specs = [tf.TensorSpec(given.shape, given.dtype) for given in pruned.inputs[: len(inputs)]]
        return part.get_concrete_function(*specs), inputs

    def _sources(self, tensor: str) -> frozenset[str]:
        """The inputs and captured tensors that one tensor depends on."""
        if tensor not in self._reached:
            found, seen = set(), set()
            pending = [self._whole.graph.get_tensor_by_name(tensor).op]
            while pending:
                node = pending.pop()
                output = f"{node.name}:0"
                if output in self._owners or output in self._captured:
                    found.add(output)
                elif node.name not in seen:
                    seen.add(node.name)
                    pending += [*(given.op for given in node.inputs), *node.control_inputs]
            self._reached[tensor] = frozenset(found)
        return self._reached[tensor]
