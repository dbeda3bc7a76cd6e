"""From raw features to stored ones: the graph, the features that bypass it, and `dtype`."""

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arrayfeed.errors import SampleError, UsageError
from arrayfeed.schema import Batch, FeatureType
from arrayfeed_transforms.apply.arguments import as_tensor, dtype_of, to_batch
from arrayfeed_transforms.apply.tf_internals import SavedGraph
from arrayfeed_transforms.cast import cast_samples, cast_tensor
from arrayfeed_transforms.chains import Chains
from arrayfeed_transforms.layout import Output, StepNodes
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.recipe import FeatureRecipe, Recipe
from arrayfeed_transforms.steps.labels import show_label
from arrayfeed_transforms.steps.registry import suggest
from arrayfeed_transforms.tensor_batch import (
    TensorBatch,
    decode_batch,
    decode_samples,
    encode_batch,
    encode_samples,
    make_batch,
    narrow,
    wire_type,
)

_DTYPE_REMEDY = "Choose a wider `dtype`, or bring the values into its range with steps."


@dataclass(frozen=True)
class _Call:
    """What computing some outputs takes from the graph."""

    names: Sequence[str]
    features: list[str]
    fetches: list[str]
    refusals: list[tuple[StepNodes, str, str]]


class Program:
    """Loads the graph, and so TensorFlow, at the first use that needs it."""

    def __init__(
        self, folder: str | None, raw: dict[str, FeatureType], dtypes: dict[str, str] | None = None
    ) -> None:
        self.folder, self.raw, self.dtypes = folder, raw, dtypes or {}
        self._lock = threading.Lock()
        self._saved: SavedGraph | None = None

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

    @cached_property
    def types(self) -> dict[str, FeatureType]:
        """Every feature after the steps, preprocessing_fn and `dtype`."""
        return {
            name: FeatureType(self.dtypes.get(name, output.type.dtype), output.type.shape)
            for name, output in self.outputs.items()
        }

    def sources(self, names: Iterable[str]) -> list[str]:
        """The raw features that these outputs are computed from."""
        needed: set[str] = set()
        for name in names:
            if name not in self.outputs:
                hint = suggest(name, self.outputs, "features")
                raise UsageError(f"There is no transformed feature {name!r}. {hint}")
            needed |= self._behind(self.outputs[name])
        return [name for name in self.raw if name in needed]

    def _behind(self, output: Output) -> set[str]:
        port = output.port
        return self.saved.features_behind(port.names) if port else {str(output.feature)}

    def reachable(self, given: Collection[str]) -> list[str]:
        """The outputs that need no other raw features than these."""
        return [name for name in self.outputs if set(self.sources([name])) <= set(given)]

    def input_type(self, feature: str, found: str, names: Sequence[str]) -> FeatureType:
        """What a batch of the dtype `found` is cast to, for computing these outputs.

        That is the raw type, but floats stay floats where only arithmetic follows: augmentation
        makes fractions of a uint8 image.
        """
        kind = self.raw[feature]
        if "float" in found and ("int" in kind.dtype or kind.dtype == "bool"):
            dependents = [name for name in names if feature in self.sources([name])]
            if all(map(self._is_arithmetic, dependents)):
                return FeatureType("float64", kind.shape)
        return kind

    def _is_arithmetic(self, name: str) -> bool:
        output = self.outputs[name]
        return (
            output.feature is not None
            and "float" in (output.type if output.port else self.types[name]).dtype
            and all(link.step.units != "none" for link in self.recipe.chain(output.feature))
        )

    def is_plain(self, names: Sequence[str]) -> bool:
        """Whether XLA may compile these outputs. It lacks text and drops assertions."""
        raw = [self.raw[name] for name in self.sources(names)]
        outputs = {name: self.outputs[name] for name in names}
        return not (
            self._call(names).refusals
            or any(kind.is_text or kind.varies for kind in raw)
            or any(o.feature is None or o.type != self.types[n] for n, o in outputs.items())
        )

    def apply(self, raw: Batch, names: Sequence[str] | None = None) -> Batch:
        """These features, or all that follow from the given ones, in one TensorFlow call.

        Raises SampleError for an unknown label, an id outside `one_hot`, or a lossy `dtype`.
        """
        names = self.reachable(raw) if names is None else names
        computed = self._compute(raw, names)
        result = {}
        for name in names:
            output = self.outputs[name]
            samples = computed[name] if output.port else raw[str(output.feature)]
            result[name] = cast_samples(name, samples, self.types[name].dtype, _DTYPE_REMEDY)
        return result

    def apply_batches(
        self, raw: dict[str, TensorBatch], names: Sequence[str]
    ) -> dict[str, TensorBatch]:
        """`apply` on tensors, which hold complex and bool values in those types."""
        call = self._call(names)
        encoded = {name: encode_batch(raw[name]) for name in call.features}
        fetched = self._run(call, {name: (c.values, c.sizes) for name, c in encoded.items()})
        checks = [_assert_none(step, fetched[value]) for step, _, value in call.refusals]
        result = {}
        with tf.control_dependencies(checks):
            for name in names:
                output = self.outputs[name]
                if output.port:
                    values = tf.identity(fetched[output.port.values])
                    batch = make_batch(values, fetched.get(output.port.sizes or ""), output.type)
                    batch = decode_batch(batch, output.type.dtype)
                else:
                    batch = raw[str(output.feature)]
                values = cast_tensor(name, batch.values, self.types[name].dtype)
                values.set_shape([None] if batch.varies else [None, *batch.shape])
                result[name] = batch.with_values(values)
        return result

    def apply_to_tensors(
        self, inputs: Mapping[str, Tensor], names: Sequence[str]
    ) -> dict[str, Tensor]:
        """`apply` on a user's tensors: inside a Keras model, or a function that is being traced."""
        raw = {}
        for name in self.sources(names):
            value = as_tensor(inputs[name])
            raw[name] = to_batch(name, value, self.input_type(name, value.dtype.name, names))
        ragged = [name for name in raw if isinstance(inputs[name], tf.RaggedTensor)]
        return {
            name: batch.to_ragged() if self.gives_ragged(name, ragged) else _dense(batch)
            for name, batch in self.apply_batches(raw, names).items()
        }

    def gives_ragged(self, name: str, ragged_inputs: Sequence[str]) -> bool:
        """Steps keep a dense batch dense. The user's function makes no such promise."""
        output = self.outputs[name]
        return output.type.varies and (output.feature is None or output.feature in ragged_inputs)

    def _compute(self, raw: Batch, names: Sequence[str]) -> Batch:
        call = self._call(names)
        if not call.fetches:
            return {}
        types = {n: self.input_type(n, dtype_of(raw[n]), names) for n in call.features}
        try:
            tensors = self._run(call, {n: encode_samples(raw[n], types[n]) for n in types})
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

    def _call(self, names: Sequence[str]) -> _Call:
        ports = [port for name in names if (port := self.outputs[name].port)]
        if not ports:
            return _Call(names, [], [], [])
        fetches = [tensor for port in ports for tensor in port.names]
        features = self.saved.features_behind(fetches)
        refusals = [
            (step, *step.refusal)
            for step in self.saved.layout.steps
            if step.refusal and self.saved.features_behind(step.refusal) <= features
        ]
        fetches += [tensor for _, *tensors in refusals for tensor in tensors]
        return _Call(names, sorted(features), fetches, refusals)

    def _run(self, call: _Call, inputs: dict[str, tuple[Tensor, Tensor]]) -> dict[str, Tensor]:
        if not call.fetches:
            return {}
        feeds, batches = {}, {}
        for name, (values, sizes) in inputs.items():
            port, kind = self.saved.layout.inputs[name], self.raw[name]
            # An empty object array has no type to infer.
            feeds[port.values] = tf.convert_to_tensor(values, tf.string if kind.is_text else None)
            if port.sizes:
                feeds[port.sizes] = tf.convert_to_tensor(sizes)
            batches[name] = make_batch(feeds[port.values], feeds.get(port.sizes or ""), kind)
        replayed = self._replay(call.names, batches)
        return replayed | self.saved.run(feeds, [t for t in call.fetches if t not in replayed])

    def _replay(self, names: Sequence[str], raw: dict[str, TensorBatch]) -> dict[str, Tensor]:
        """The graph takes each raw type alone. For floats in its place, its steps run from code."""
        widened = {n for n, b in raw.items() if b.values.dtype != wire_type(self.raw[n]).dtype}
        tensors: dict[str, Tensor] = {}
        for name in names if widened else ():
            output = self.outputs[name]
            if output.port and widened.intersection(self.sources([name])):
                chains = Chains(self.recipe, raw, fitted=self.saved.constants)
                result = narrow(chains.result(str(output.feature)))
                tensors.update(zip(output.port.names, (result.values, result.sizes), strict=False))
        return tensors

    def _refused(self, step: StepNodes, row: int, value: object) -> SampleError:
        shown = show_label(value.decode(errors="replace") if isinstance(value, bytes) else value)
        problem = self.recipe.link(step.place).step.explain(shown, self.saved.constants[step.place])
        return SampleError(step.place[0], row, problem)


def _assert_none(step: StepNodes, refused: Tensor) -> Tensor:
    name, position = step.place
    message = f"Feature {name!r}, step {position + 1} cannot take this label, value or length:"
    return tf.debugging.Assert(tf.size(refused) == 0, [message, refused])


def _reason(message: str) -> str:
    """TensorFlow puts the cause after a stack trace, and before the names of the nodes."""
    return message.split("\n\t [[")[0].strip().splitlines()[-1]


def _dense(batch: TensorBatch) -> Tensor:
    if not batch.varies:
        return batch.values
    lengths = [
        tf.maximum(tf.reduce_max(batch.lengths(axis)), 0) if length is None else length
        for axis, length in enumerate(batch.shape)
    ]
    return tf.reshape(batch.values, [batch.rows, *lengths])
