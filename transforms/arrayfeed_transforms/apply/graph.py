"""Graph: the exported graph, which writes the records and holds the user's preprocessing_fn."""

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from arrayfeed.errors import SampleError, UsageError
from arrayfeed.schema import Batch, FeatureType, Values
from arrayfeed_transforms.apply.fitted import Report, report_of, review
from arrayfeed_transforms.apply.fused import filled_up
from arrayfeed_transforms.apply.program import DTYPE_REMEDY, Program, unless_refused
from arrayfeed_transforms.apply.tf_internals import SavedGraph
from arrayfeed_transforms.cast import cast_samples
from arrayfeed_transforms.layout import Output, StepNodes
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.recipe import FeatureRecipe, Recipe, StepId
from arrayfeed_transforms.steps.base import Constants
from arrayfeed_transforms.steps.labels import show_label
from arrayfeed_transforms.tensor_batch import (
    TensorBatch,
    decode_batch,
    decode_samples,
    encode_batch,
    encode_samples,
    make_batch,
)

_ALIGNMENT = 64


@dataclass(frozen=True)
class _Call:
    """What computing some outputs takes from the graph."""

    features: list[str]
    fetches: list[str]
    refusals: list[tuple[StepNodes, str, str]]


class Graph(Program):
    """Loads the graph, and so TensorFlow, at the first use that needs it.

    `folder` is local and holds transform_fn/. Without one there are only casts.
    """

    def __init__(
        self, folder: str | None, raw: dict[str, FeatureType], dtypes: dict[str, str] | None = None
    ) -> None:
        self.folder, self.raw, self.dtypes = folder, raw, dtypes or {}
        self._lock = threading.Lock()
        self._saved: SavedGraph | None = None

    @classmethod
    def for_writing(cls, recipe: Recipe, folder: str | None) -> Self:
        """Raises UsageError if fitting gave constants that cannot be used."""
        graph = cls(
            folder,
            {name: feature.raw for name, feature in recipe.features.items()},
            {name: feature.dtype for name, feature in recipe.features.items() if feature.dtype},
        )
        review(graph)
        return graph

    @property
    def saved(self) -> SavedGraph:
        assert self.folder is not None
        with self._lock:
            if self._saved is None:
                self._saved = SavedGraph(self.folder)
            return self._saved

    @cached_property
    def recipe(self) -> Recipe:
        """The steps of every raw feature, without the user's function."""
        inside = self.saved.layout.features if self.folder else {}
        return Recipe({name: FeatureRecipe(kind) for name, kind in self.raw.items()} | inside)

    @cached_property
    def constants(self) -> Mapping[StepId, Constants]:
        return self.saved.constants if self.folder else {}

    @cached_property
    def outputs(self) -> dict[str, Output]:
        """In the config's order, and then those that preprocessing_fn adds.

        `raw` may lack some of the graph's inputs. The outputs that need those are left out.
        """
        layout = self.saved.layout if self.folder else None
        outputs = {
            name: output
            for name, output in (layout.outputs.items() if layout else ())
            if self._behind(output) <= self.raw.keys()
        }
        for name, kind in self.raw.items():
            if layout is None or name not in layout.inputs:
                outputs[name] = Output(type=kind, feature=name, port=None)
        return {name: outputs[name] for name in {**self.raw, **outputs} if name in outputs}

    def _behind(self, output: Output) -> set[str]:
        port = output.port
        return self.saved.features_behind(port.names) if port else {str(output.feature)}

    @cached_property
    def fitted(self) -> Report:
        return report_of(self)

    @property
    def warnings(self) -> list[str]:
        return review(self)

    @property
    def computed(self) -> frozenset[str]:
        """The features that enter the graph. The others bypass it."""
        return frozenset(self.saved.layout.inputs if self.folder else ())

    def axis_kinds(self, name: str) -> tuple[str | None, ...]:
        """Which axes of a transformed feature run over `frames` or `frequencies`."""
        feature = self.outputs[name].feature
        chain = self.recipe.chain(feature) if feature else []
        return tuple(role.kind for role in chain[-1].roles) if chain else ()

    def check_complete(self) -> None:
        """Raises UsageError if `raw` has only some of the features that an output needs."""
        if self.folder:
            inputs = {name: feature.raw for name, feature in self.saved.layout.features.items()}
            whole = Graph(self.folder, inputs | self.raw)
            whole._saved = self.saved
            whole.results_of(self.raw)

    def apply(self, raw: Batch, names: Sequence[str] | None = None) -> Batch:
        """As `Program.apply`, in one call of the graph."""
        names = self.reachable(raw) if names is None else names
        computed = self._compute(raw, names)
        result = {}
        for name in names:
            output = self.outputs[name]
            samples = computed[name] if output.port else raw[str(output.feature)]
            result[name] = cast_samples(name, samples, self.types[name].dtype, DTYPE_REMEDY)
        return result

    def apply_fused(self, raw: Batch, fused: Collection[str], rows: int) -> Batch:
        """The same, with XLA for the features that are `fused`. No batch has more than `rows`."""
        names = self.reachable(raw)
        result = self.apply(raw, [name for name in names if name not in fused])
        for name in fused:
            feed, fetch = self.saved.layout.inputs[name], self.outputs[name].port
            assert fetch is not None
            values = filled_up(encode_samples(raw[name], self.raw[name])[0], rows)
            found = self.saved.run({feed.values: _as_tensor(values)}, [fetch.values], fused=True)
            result[name] = np.asarray(found[fetch.values])[: len(raw[name])]
        return {name: result[name] for name in names}

    def _compute(self, raw: Batch, names: Sequence[str]) -> Batch:
        call = self._call(names)
        if not call.fetches:
            return {}
        try:
            tensors = self._run(
                call, {n: encode_samples(raw[n], self.raw[n]) for n in call.features}
            )
        except tf.errors.InvalidArgumentError as error:  # Only the user's function can raise it.
            raise UsageError(
                f"preprocessing_fn failed on a batch: {_reason(error.message)}"
            ) from error
        # The buffer protocol shares the tensor's memory, which `numpy()` would copy.
        fetched = {name: np.asarray(tensor) for name, tensor in tensors.items()}
        for step, row, value in call.refusals:
            if fetched[row].size:
                raise self._refused(step, int(fetched[row][0]), fetched[value][0])
        rows, result = len(next(iter(raw.values()))), {}
        for name in names:
            if port := self.outputs[name].port:
                values, sizes = fetched[port.values], fetched.get(port.sizes or "")
                result[name] = decode_samples(values, sizes, self.outputs[name].type)
                if len(result[name]) != rows:
                    raise UsageError(
                        f"preprocessing_fn gave {len(result[name])} rows of {name!r} for a batch "
                        f"of {rows} samples. Keep the first axis as the batch."
                    )
        return result

    def _run_function(
        self, raw: Mapping[str, TensorBatch], names: Sequence[str]
    ) -> dict[str, TensorBatch]:
        call, inputs, results = self._call(names), {}, {}
        for name in call.features:
            batch = encode_batch(raw[name].flattened() if self.raw[name].varies else raw[name])
            inputs[name] = batch.values, batch.sizes
        fetched = self._run(call, inputs) if call.fetches else {}
        for name in names:
            kind, port = self.outputs[name].type, self.outputs[name].port
            assert port is not None
            batch = make_batch(fetched[port.values], fetched.get(port.sizes or ""), kind)
            results[name] = decode_batch(batch, kind.dtype)
            results[name].values.set_shape([None] if kind.varies else [None, *kind.shape])
        refused = {step.place: fetched[value] for step, _, value in call.refusals}
        return unless_refused(results, refused)

    def _call(self, names: Sequence[str]) -> _Call:
        ports = [port for name in names if (port := self.outputs[name].port)]
        if not ports:
            return _Call([], [], [])
        fetches = [tensor for port in ports for tensor in port.names]
        features = self.saved.features_behind(fetches)
        refusals = [
            (step, *step.refusal)
            for step in self.saved.layout.steps
            if step.refusal and self.saved.features_behind(step.refusal) <= features
        ]
        fetches += [tensor for _, *tensors in refusals for tensor in tensors]
        return _Call(sorted(features), fetches, refusals)

    def _run(self, call: _Call, inputs: dict[str, tuple[Tensor, Tensor]]) -> dict[str, Tensor]:
        feeds = {}
        for name, (values, sizes) in inputs.items():
            port = self.saved.layout.inputs[name]
            feeds[port.values] = _as_tensor(values) if isinstance(values, np.ndarray) else values
            if port.sizes:
                feeds[port.sizes] = tf.convert_to_tensor(sizes)
        return self.saved.run(feeds, call.fetches)

    def _refused(self, step: StepNodes, row: int, value: object) -> SampleError:
        shown = show_label(value.decode(errors="replace") if isinstance(value, bytes) else value)
        problem = self.recipe.link(step.place).step.explain(shown, self.constants[step.place])
        return SampleError(step.place[0], row, problem)


def _as_tensor(values: Values) -> Tensor:
    """Without a copy, if the array is as aligned as TensorFlow's own."""
    if values.dtype == object:  # An empty one has no type to infer.
        return tf.convert_to_tensor(values, tf.string)
    if values.size and values.flags.carray and not values.ctypes.data % _ALIGNMENT:
        return tf.experimental.dlpack.from_dlpack(values.__dlpack__())
    return tf.convert_to_tensor(values)


def _reason(message: str) -> str:
    """TensorFlow puts the cause after a stack trace, and before the names of the nodes."""
    return message.split("\n\t [[")[0].strip().splitlines()[-1]
