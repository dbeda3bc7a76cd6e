"""An opened dataset. Each method imports what it needs, so that opening one stays instant."""

import functools
import importlib.util
import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from arrayfeed.dataset.format.manifest import STATISTICS, Manifest
from arrayfeed.dataset.read import files, selection
from arrayfeed.dataset.read.folder import Folder, folder_at
from arrayfeed.dataset.read.selection import Names
from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from arrayfeed.dataset.format.sources import Origin, SourceIndex
    from arrayfeed.dataset.read.arrays import Arrays
    from arrayfeed_transforms.apply import Graph


def open_dataset(path: str | os.PathLike[str]) -> "Dataset":
    """Open the output folder of a finished run: local, gs:// or s3://."""
    folder = folder_at(path)
    return Dataset(folder, files.read_manifest(folder))


class Dataset:
    """The splits of a dataset, its statistics, and the graph that made it."""

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self._folder = folder
        self.manifest = manifest

    @property
    def path(self) -> str:
        return self._folder.path

    @property
    def counts(self) -> dict[str, int]:
        """The number of samples in each split."""
        return {name: split.count for name, split in self.manifest.splits.items()}

    @property
    def features(self) -> dict[str, FeatureType]:
        """The `dtype` and `shape` of one sample of each feature, as `load` gives it."""
        return dict(self.manifest.transformed)

    @functools.cached_property
    def statistics(self) -> dict[str, Any]:
        """The content of statistics.json."""
        return dict(json.loads(files.read_listed(self._folder, self.manifest, STATISTICS)))

    def load(
        self,
        split: str = "train",
        batch_size: int | None = None,
        *,
        shuffle: bool = False,
        x: Names | None = None,
        y: Names | None = None,
        features: Names | None = None,
        with_index: bool = False,
        raw: bool = False,
        varying: Literal["pad", "ragged"] = "pad",
        drop_remainder: bool = False,
        seed: int = 0,
        epoch: int | None = None,
        step: int = 0,
        worker: int = 0,
        workers: int = 1,
        buffer_mb: float = 64,
    ) -> "tf.data.Dataset":
        """One split as a tf.data.Dataset that knows its length.

        Args:
            batch_size: Without it, single samples.
            shuffle: A fresh order for each pass over the dataset.
            x, y: Yield `(x, y)`, or `x` alone. A name gives a tensor, and a list a dict.
            features: Yield a dict of these. The default is a dict of all.
            with_index: Add `_index` to the dict, or to `x`, which then is one.
            raw: The samples before their steps, from a dataset built with `store: raw`.
            varying: How samples of different shapes share a batch. "pad" fills with zeros, and
                puts their true shapes under `NAME/shape`.
            drop_remainder: Leave out a last, smaller batch.
            seed: The same seed gives the same order in each epoch.
            epoch: Give this epoch's order on every pass. Passes otherwise count from 0.
            step: Start at this batch of the epoch. What comes before is not decoded.
            worker, workers: Part `worker` of `workers` disjoint, equally long parts.
            buffer_mb: The most that is read and shuffled at once; up to three times as much is
                in memory. More makes reads longer, which buckets reward, and changes the order.
        """
        from arrayfeed.dataset.read.options import Schedule, describe_element
        from arrayfeed.dataset.read.shards import SplitReader

        reader = SplitReader(self._folder, self.manifest, split)
        schedule = Schedule(
            batch_size, shuffle, seed, epoch, step, worker, workers, drop_remainder, buffer_mb
        )
        element = describe_element(
            selection.offered(self.manifest, raw),
            x=x,
            y=y,
            features=features,
            with_index=with_index,
            varying=varying,
            batched=batch_size is not None,
        )
        reader.check_files()
        _require_tensorflow("`load`")
        from arrayfeed.dataset.read.load import load_split

        graph = self._graph if selection.needs_graph(self.manifest, raw) else None
        return load_split(reader, schedule, element, graph)

    def arrays(
        self,
        split: str = "train",
        *,
        features: Names | None = None,
        with_index: bool = False,
        raw: bool = False,
    ) -> "Arrays":
        """One split as a sequence of dicts of NumPy arrays. It needs no TensorFlow.

        It applies no steps, so a dataset built with `store: raw` asks for `raw=True`.
        """
        from arrayfeed.dataset.read.arrays import Arrays
        from arrayfeed.dataset.read.shards import SplitReader

        if selection.needs_graph(self.manifest, raw):
            raise UsageError(
                f"{self.path} was built with `store: raw`, and `arrays` does not apply its steps, "
                f"which need TensorFlow. Call `arrays({split!r}, raw=True)` and pass batches to "
                "`transform`, or build it with `store: transformed`."
            )
        known = selection.offered(self.manifest, raw)
        names = selection.choose("features", known if features is None else features, known)
        return Arrays(SplitReader(self._folder, self.manifest, split), names, with_index)

    def transform(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Apply the exported graph to a batch of raw samples of any of the features."""
        return self._graph.transform(batch)

    def inverse(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Take a batch of transformed values, such as predictions, back to their raw units."""
        return self._graph.inverse(batch)

    def layer(self, *names: str) -> "keras.Layer":
        """The graph of these features as a Keras 3 layer, which takes raw input."""
        if not all(isinstance(name, str) for name in names):
            raise UsageError('`layer` takes each name as an argument: layer("a", "b").')
        _require_tensorflow("`layer`")
        return self._graph.layer(*names)

    def class_weights(self, feature: str) -> dict[int, float]:
        """Weights that balance the classes of `train`, for the `class_weight` of Keras's `fit`."""
        from arrayfeed.dataset.read.weights import class_weights

        return class_weights(self.statistics, feature)

    def origin(self, index: int) -> "Origin":
        """Where in the input the sample with this `_index` came from."""
        return self._sources.origin(index)

    @functools.cached_property
    def _graph(self) -> "Graph":
        from arrayfeed_transforms.apply import TRANSFORM_FN, Graph

        folder = None
        if self.manifest.has_graph:
            _require_tensorflow("The graph")
            folder = files.local_copy(self._folder, self.manifest, TRANSFORM_FN)
        dtypes = {name: kind.dtype for name, kind in self.manifest.transformed.items()}
        return Graph(folder, self.manifest.raw, dtypes)

    @functools.cached_property
    def _sources(self) -> "SourceIndex":
        from arrayfeed.dataset.format.sources import SourceIndex

        read = functools.partial(files.read_listed, self._folder, self.manifest)
        return SourceIndex(read, self.manifest.config)

    def __reduce__(self) -> tuple[type[Self], tuple[Folder, Manifest]]:
        return type(self), (self._folder, self.manifest)  # A loaded graph cannot be pickled.

    def __repr__(self) -> str:
        trial = (
            f", a trial on {self.manifest.sample:g} of the input" if self.manifest.sample else ""
        )
        counts = ", ".join(f"{name} {count:,}" for name, count in self.counts.items())
        features = ", ".join(f"{name} {kind}" for name, kind in self.features.items())
        return f"<arrayfeed.Dataset {self.path}{trial}\n  splits: {counts}\n  features: {features}>"


def _require_tensorflow(subject: str) -> None:
    if importlib.util.find_spec("tensorflow") is None:
        raise UsageError(
            f"{subject} needs TensorFlow, which is not installed. Run `pip install tensorflow`, "
            "or read the stored samples with `arrays`."
        )
