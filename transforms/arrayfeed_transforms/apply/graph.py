"""Graph: everything that the writer and the readers do with the fitted graph."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from arrayfeed.errors import UsageError
from arrayfeed.schema import Batch
from arrayfeed_transforms.apply.arguments import check_names, dtype_of, is_traced, to_samples
from arrayfeed_transforms.apply.finite import check_finite
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.apply.rounding import is_too_fine
from arrayfeed_transforms.cast import cast_samples
from arrayfeed_transforms.lazy import Tensor, tf
from arrayfeed_transforms.recipe import Link, Recipe, blame, sentence
from arrayfeed_transforms.steps.base import Constants
from arrayfeed_transforms.tensor_batch import TensorBatch

if TYPE_CHECKING:
    from arrayfeed_transforms.apply.layer import GraphLayer


class Graph(Program):
    """A dataset's steps, preprocessing_fn and `dtype` casts. Safe to share between threads.

    `folder` is local and holds transform_fn/. Without one there are only casts, and TensorFlow
    is not imported. `dtypes` gives the stored type of the features that are cast.
    """

    @classmethod
    def for_writing(cls, recipe: Recipe, folder: str | None) -> Self:
        """Raises UsageError if fitting gave constants that cannot be used."""
        graph = cls(
            folder,
            {name: feature.raw for name, feature in recipe.features.items()},
            {name: feature.dtype for name, feature in recipe.features.items() if feature.dtype},
        )
        graph._review()
        return graph

    @cached_property
    def fitted(self) -> dict[str, list[dict[str, Any]]]:
        """For each feature that has some, the constants of its steps, in order."""
        fitted: dict[str, list[dict[str, Any]]] = {}
        for link, constants in self._constants():
            entry: dict[str, Any] = {"step": link.step.name, **link.step.fit_options()}
            for key, values in constants.items():
                entry[key] = values.tolist() if values.dtype == object else values
            fitted.setdefault(link.id[0], []).append(entry)
        return fitted

    @property
    def computed(self) -> frozenset[str]:
        """The features that enter the graph. The others bypass it."""
        return frozenset(self.saved.layout.inputs if self.folder else ())

    def axis_kinds(self, name: str) -> tuple[str | None, ...]:
        """Which axes of a transformed feature run over `frames` or `frequencies`."""
        feature = self.outputs[name].feature
        chain = self.recipe.chain(feature) if feature else []
        return tuple(role.kind for role in chain[-1].roles) if chain else ()

    @cached_property
    def warnings(self) -> list[str]:
        return self._review()

    def check_complete(self) -> None:
        """Raises UsageError if `raw` has only some of the features that an output needs."""
        if self.folder:
            inputs = {name: feature.raw for name, feature in self.saved.layout.features.items()}
            whole = Graph(self.folder, inputs | self.raw)
            whole._saved = self.saved
            whole.results_of(self.raw)

    def check_finite(self, raw: Batch, transformed: Batch) -> None:
        """Raises SampleError where `apply` made NaN or infinity out of finite input."""
        check_finite(self, raw, transformed)

    def apply_tensors(
        self, raw: Mapping[str, Any], names: Sequence[str] | None = None
    ) -> dict[str, Any]:
        """`apply` inside tf.data, for all features that follow or for `names`.

        A batch is a dense tensor, or if its shape varies a pair of the values in one vector and
        the int64 shapes `[batch, rank]`. Keys that are not raw features are left out.
        """
        names = self.reachable(raw) if names is None else names
        batches = {}
        for name in self.sources(names):
            kind = self.raw[name]
            values, sizes = raw[name] if kind.varies else (raw[name], None)
            batches[name] = TensorBatch(values, kind.shape, sizes)
        return {
            name: (batch.values, batch.sizes) if batch.varies else batch.values
            for name, batch in self.apply_batches(batches, names).items()
        }

    def transform(self, features: Mapping[str, Any]) -> dict[str, Tensor]:
        """`apply` on a user's batches. Gives arrays, or tensors while a function is traced."""
        check_names(features, self.raw, "transform")
        if is_traced(features.values()):
            # AutoGraph would spend seconds on the code below, and change nothing.
            as_written = tf.autograph.experimental.do_not_convert
            return dict(
                as_written(lambda: self.apply_to_tensors(features, self.results_of(features)))()
            )
        return self._transform_arrays(features)

    def layer(
        self,
        *names: str,
        inverse: bool = False,
        figures: Mapping[str, Mapping[str, Any]] | None = None,
        accept: Collection[str] = (),
    ) -> "GraphLayer":
        """A Keras 3 layer that computes these features, or all, from raw ones, or undoes that.

        `figures` are the statistics of the raw features.
        """
        from arrayfeed_transforms.apply.layer import InverseLayer, TransformLayer

        names = names or tuple(self.types)
        if inverse:
            return InverseLayer.of(self, names)
        guarded = () if "rounding" in accept else self.sources(names)
        fine = [name for name in guarded if is_too_fine(self, name, (figures or {}).get(name, {}))]
        return TransformLayer.of(self, names, fine)

    def _constants(self) -> Iterator[tuple[Link, Constants]]:
        for name in self.raw:
            for link in self.recipe.chain(name):
                if constants := self.saved.constants[link.id]:
                    yield link, constants

    def _review(self) -> list[str]:
        found = [
            sentence(link.id, link.step, remark)
            for name in self.raw
            for link in self.recipe.chain(name)
            for remark in link.step.remarks(link.given)
        ]
        for link, constants in self._constants():
            with blame(link.id, link.step):
                found += [sentence(link.id, link.step, s) for s in link.step.review(constants)]
        return found

    def _transform_arrays(self, features: Mapping[str, Any]) -> Batch:
        names, types = self.results_of(features), self.raw
        raw = {}
        for name, value in features.items():
            samples = to_samples(name, value, types[name])
            kind = self.input_type(name, dtype_of(samples), names)
            raw[name] = cast_samples(name, samples, kind.dtype, "Pass raw values.")
        if len({len(samples) for samples in raw.values()}) > 1:
            lengths = ", ".join(f"{name!r} has {len(samples)}" for name, samples in raw.items())
            raise UsageError(f"`transform` takes as many samples of each feature, but {lengths}.")
        return {
            name: samples
            if isinstance(samples, list) or samples.flags.writeable
            else samples.copy()
            for name, samples in self.apply(raw, names).items()
        }

    def results_of(self, given: Mapping[str, Any]) -> list[str]:
        """What follows from these features. One that needs another does not vanish unremarked."""
        names = self.reachable(given)
        unused = set(given) - set(self.sources(names))
        for name in self.types if unused else ():
            sources = self.sources([name])
            if stranded := sorted(unused.intersection(sources)):
                absent = " and ".join(repr(source) for source in sources if source not in given)
                raise UsageError(
                    f"Transforming {stranded[0]!r} also needs {absent}. Pass them together."
                )
        if not names:
            raise UsageError(f"preprocessing_fn makes nothing of {', '.join(map(repr, given))}.")
        return names
