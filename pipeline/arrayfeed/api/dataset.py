"""An opened dataset. Each method imports what it needs, so that opening one stays instant."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from arrayfeed.dataset.format.manifest import Manifest
from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.folder import Folder, folder_at
from arrayfeed.dataset.read.selection import Names
from arrayfeed.errors import UsageError
from arrayfeed.installed import require
from arrayfeed.schema import FeatureType
from arrayfeed.storage import Flags, as_arguments, run_flags

if TYPE_CHECKING:
    import keras
    import tensorflow as tf

    from arrayfeed.dataset.format.sources import Origin
    from arrayfeed.dataset.read.arrays import Arrays
    from arrayfeed.dataset.read.loader import Batches
    from arrayfeed.dataset.read.picks import Chosen, Pick
    from arrayfeed.job.predict import Prediction
    from arrayfeed.job.reuse import Inputs
    from arrayfeed.torch import Steps

Boxes = Mapping[str, int | Sequence[int]]

_REMEMBERED_PICKS = 4


def open_dataset(path: str | os.PathLike[str], flags: Flags = ()) -> "Dataset":
    """Open the output folder of a finished run: local, gs:// or s3://."""
    contents = Contents.of(folder_at(path, flags))
    return Dataset(contents.folder, contents.manifest, contents.fold)


def open_built(path: str) -> "Dataset":
    """The dataset of the run that just ended. It keeps that run's way to reach the bucket."""
    return open_dataset(path, run_flags())


class Dataset:
    """The splits of a dataset, its statistics, and the fitted steps that made it."""

    def __init__(self, folder: Folder, manifest: Manifest, fold: int | None = None) -> None:
        self._contents = Contents(folder, manifest, fold)
        self._picks: dict[Pick, Chosen] = {}
        self.manifest = manifest
        """An object with the keys of manifest.json as its attributes."""

    @property
    def path(self) -> str:
        """The dataset's folder."""
        return self._contents.path

    @property
    def counts(self) -> dict[str, int]:
        """The number of samples in each split."""
        return self._contents.counts

    @property
    def features(self) -> dict[str, FeatureType]:
        """The `dtype` and `shape` of one sample of each feature, after its steps."""
        return dict(self.manifest.transformed)

    @property
    def statistics(self) -> dict[str, Any]:
        """The content of statistics.json."""
        return self._contents.statistics

    @property
    def folds(self) -> int:
        """How many folds `train` is divided into; 0 if the config has no `folds`."""
        return self._contents.folds

    def fold(self, number: int) -> Self:
        """One fold, from 0: a dataset with its own `train`, `val` and fitted constants."""
        from arrayfeed.dataset.read.options import whole_number

        fold = self._contents.of_fold(whole_number("fold", number, 0))
        return type(self)(fold.folder, fold.manifest, fold.fold)

    def batches(
        self,
        split: Names = "train",
        batch_size: int | None = None,
        *,
        shuffle: bool = False,
        x: Names | None = None,
        y: Names | None = None,
        features: Names | None = None,
        with_index: bool = False,
        with_origin: bool = False,
        raw: bool = False,
        varying: Literal["pad", "ragged"] = "pad",
        drop_remainder: bool = False,
        seed: int = 0,
        epoch: int | None = None,
        step: int = 0,
        worker: int = 0,
        workers: int = 1,
        buffer_mb: float = 64,
        where: Mapping[str, Any] | None = None,
        order: Literal["stored", "input"] = "stored",
        balance: str | None = None,
        crop: Boxes | None = None,
    ) -> "Batches":
        """A split as NumPy batches. The result has a length, and suits a PyTorch DataLoader.

        Args:
            split: A name, or a list of splits that are read as one.
            batch_size: Without it, single samples.
            shuffle: A fresh order for each pass over the dataset.
            x, y: Yield `(x, y)`, or `x` alone. A name gives an array, and a list a dict.
            features: Yield a dict of these. The default is a dict of all.
            with_index: Add `_index`, the sample's place in the input, to the dict or to `x`, which
                then is a dict. `_index` can also be named like a feature.
            with_origin: Add the `_file`, `_recording` and `_start` that each sample came from, in
                the same way. `_start` is before any `crop`, and has a number for each window axis.
            raw: The samples before their steps, from a dataset built with `store: raw`.
            varying: How samples of different shapes share a batch. "pad" fills with zeros, and
                puts their true shapes under `NAME/shape`. "ragged" gives a list.
            drop_remainder: Leave out a last, smaller batch, so that all batches have one shape.
            seed: The same seed gives the same order in each epoch.
            epoch: Give this epoch's order on every pass. Passes otherwise count from 0.
            step: Start at this batch of the epoch. What comes before is not decoded.
            worker, workers: Part `worker` of `workers` disjoint, equally long parts.
            buffer_mb: The most that is read and shuffled at once, or one sample if that is more.
                Three times as much is in memory, or five times from a bucket. More makes reads
                longer, which buckets reward, and changes the order.
            where: Keep samples by their raw values, as in `{"snr": {"min": 10}}`.
            order: "input" gives the samples by their `_index`. It does not go with `shuffle`.
            balance: A label, whose classes are drawn equally often, to within one sample for each
                worker. It needs `shuffle`. An epoch keeps its length: rare samples are repeated,
                also by two workers, and a large class gives another part of itself in each epoch.
            crop: A box of these features' first axes, as in `{"image": [64, 64]}`. It lies at
                the same relative place in each of them, and at another in each epoch.
        """
        from arrayfeed.dataset.read.loader import Batches
        from arrayfeed.dataset.read.options import Schedule
        from arrayfeed.dataset.read.picks import Pick
        from arrayfeed.dataset.read.supply import Wanted

        pick = Pick.of(self._contents, split, where, order, raw, balance, shuffle)
        schedule = Schedule(
            batch_size, shuffle, seed, epoch, step, worker, workers, drop_remainder, buffer_mb
        )
        if crop and step and epoch is None:
            raise UsageError("`crop` takes other boxes in each epoch, so `step` needs `epoch` too.")
        wanted = Wanted(
            x=x,
            y=y,
            features=features,
            with_index=with_index,
            with_origin=with_origin,
            raw=raw,
            crop=crop,
            seed=seed,
        )
        element, supply = wanted.of(self._contents, varying, batched=batch_size is not None)
        return Batches(self._chosen(pick), supply, schedule=schedule, element=element)

    def load(
        self,
        split: Names = "train",
        batch_size: int | None = None,
        *,
        shuffle: bool = False,
        x: Names | None = None,
        y: Names | None = None,
        features: Names | None = None,
        with_index: bool = False,
        with_origin: bool = False,
        raw: bool = False,
        varying: Literal["pad", "ragged"] = "pad",
        drop_remainder: bool = False,
        seed: int = 0,
        epoch: int | None = None,
        step: int = 0,
        worker: int = 0,
        workers: int = 1,
        buffer_mb: float = 64,
        where: Mapping[str, Any] | None = None,
        order: Literal["stored", "input"] = "stored",
        balance: str | None = None,
        crop: Boxes | None = None,
    ) -> "tf.data.Dataset":
        """What `batches` gives, with the same arguments and order, as a `tf.data.Dataset`.

        It knows its length, and `varying="ragged"` gives a `tf.RaggedTensor`.
        """
        require("tensorflow", "`load`")
        batches = self.batches(
            split,
            batch_size,
            shuffle=shuffle,
            x=x,
            y=y,
            features=features,
            with_index=with_index,
            with_origin=with_origin,
            raw=raw,
            varying=varying,
            drop_remainder=drop_remainder,
            seed=seed,
            epoch=epoch,
            step=step,
            worker=worker,
            workers=workers,
            buffer_mb=buffer_mb,
            where=where,
            order=order,
            balance=balance,
            crop=crop,
        )
        from arrayfeed.dataset.read.load import as_tf_data

        return as_tf_data(batches)

    def arrays(
        self,
        split: Names = "train",
        *,
        x: Names | None = None,
        y: Names | None = None,
        features: Names | None = None,
        with_index: bool = False,
        with_origin: bool = False,
        raw: bool = False,
        where: Mapping[str, Any] | None = None,
        order: Literal["stored", "input"] = "stored",
        crop: Boxes | None = None,
        seed: int = 0,
        epoch: int = 0,
    ) -> "Arrays":
        """A split as a sequence of NumPy samples. The arguments are those of `batches`.

        `arrays[17]` is one sample, in which a single text is a `str`. A list or a slice gives a
        batch, with lists where shapes vary. `seed` and `epoch` choose the boxes of `crop`, and the
        result's `set_epoch(n)` changes them.
        """
        from arrayfeed.dataset.read.arrays import Arrays
        from arrayfeed.dataset.read.picks import Pick
        from arrayfeed.dataset.read.supply import Wanted

        wanted = Wanted(
            x=x,
            y=y,
            features=features,
            with_index=with_index,
            with_origin=with_origin,
            raw=raw,
            crop=crop,
            seed=seed,
        )
        element, supply = wanted.of(self._contents, "ragged", batched=False)
        pick, fold = Pick.of(self._contents, split, where, order, raw), self._contents.fold
        name = "+".join(pick.splits) + ("" if fold is None else f" of fold {fold}")
        return Arrays(self._chosen(pick).reader, supply, element, name=name, epoch=epoch)

    def apply(
        self,
        inputs: "Inputs",
        output: str | os.PathLike[str],
        *,
        split: str = "test",
        features: Names | None = None,
        table: "Inputs | None" = None,
        reader: str | Callable[[str], Any] | None = None,
        allow_pickle: bool = False,
        accept: Sequence[str] = (),
        overwrite: bool = False,
        append: bool = False,
        quiet: bool = False,
        beam_args: Sequence[str] = (),
    ) -> "Dataset":
        """Build a dataset from new files, with this one's config and fitted graph, and open it.

        Args:
            inputs: A file, folder or glob, or a list of them.
            output: The new dataset's folder.
            split: The one split that all samples are in. It also fills `{split}` in a `path`.
            features: The config's features to read, if the files lack some, such as the labels.
                A `where` on one that is left out does not apply, and a warning says so.
            table: A label table with the same columns in place of the dataset's, or that one where
                it is now. Of several, it replaces the one whose path ends alike.
            reader, allow_pickle: As in a config. They run code, so the dataset cannot set them.
            accept: Checks to let through, as in a config.
            overwrite, append, quiet, beam_args: As for `arrayfeed.run`.
        """
        require("apache_beam", "`apply`")
        from arrayfeed.job.request import RunOptions
        from arrayfeed.job.reuse import config_for
        from arrayfeed.job.run import run_and_report
        from arrayfeed.runners import choose_runner

        config = config_for(
            self._contents,
            inputs,
            output,
            split=split,
            features=features,
            table=table,
            reader=reader,
            allow_pickle=allow_pickle,
            accept=accept,
        )
        self._contents.check_unchanged()
        if not isinstance(beam_args, str):  # Which `choose_runner` explains.
            beam_args = [*as_arguments(self._contents.folder.flags or ()), *beam_args]
        options = RunOptions(choose_runner(beam_args), overwrite=overwrite, append=append)
        run_and_report(config, options, quiet)
        return open_built(config.output)

    def read(
        self,
        inputs: "Inputs",
        *,
        features: Names | None = None,
        batch_size: int = 64,
        with_index: bool = False,
        with_origin: bool = False,
        raw: bool = False,
        split: str = "test",
        table: "Inputs | None" = None,
        reader: str | Callable[[str], Any] | None = None,
        allow_pickle: bool = False,
        accept: Sequence[str] = (),
    ) -> Iterator[dict[str, Any]]:
        """The samples that `apply` would make of new files, as NumPy batches in input order.

        Args:
            inputs, features, table, reader, allow_pickle, accept: As for `apply`.
            batch_size: The samples in each batch. A feature whose shape varies is a list.
            with_index: Add `_index`, each sample's place in this input. It means nothing to
                `origin`, which knows the dataset's own files.
            with_origin: Add the `_file`, `_recording` and `_start` of each sample.
            raw: Leave out the steps, for a model that starts with `layer` or `module`.
            split: What fills `{split}`, if the config has that.
        """
        from arrayfeed.dataset.read.options import added_types, whole_number
        from arrayfeed.job.reuse import config_for
        from arrayfeed.job.stream import stream

        size = whole_number("batch_size", batch_size, 1)
        config = config_for(
            self._contents,
            inputs,
            os.devnull,
            split=split,
            features=features,
            table=table,
            reader=reader,
            allow_pickle=allow_pickle,
            accept=accept,
        )
        added = added_types(self.manifest, with_index=with_index, with_origin=with_origin)
        return stream(self._contents, config, size, raw=raw, added=added)

    def predict(
        self,
        function: Callable[[Any], Any],
        inputs: "Inputs",
        *,
        x: Names,
        y: str | None = None,
        stride: int | Sequence[int] | None = None,
        batch_size: int = 64,
        raw: bool = False,
        inverse: bool = True,
        split: str = "test",
        table: "Inputs | None" = None,
        reader: str | Callable[[str], Any] | None = None,
        allow_pickle: bool = False,
        accept: Sequence[str] = (),
    ) -> Iterator["Prediction"]:
        """A model's answers for new files, put back together, one recording at a time.

        Args:
            function: It takes a NumPy batch of `x`, and gives an array or tensor with a row each.
            inputs: A file, folder or glob, or a list of them.
            x: A name gives the function an array, and a list a dict.
            y: The feature that it predicts, whose steps are undone. The files need not have it.
                Without `y`, the answers are rows, as the function gave them.
            stride: In place of the dataset's stride, or of its events.
            batch_size: The samples in each call.
            raw: Leave out the steps of `x`, for a model that starts with `layer` or `module`.
            inverse: False leaves the steps of `y` as they are, for a model that undoes them itself.
            split, table, reader, allow_pickle, accept: As for `read`.
        """
        from arrayfeed.dataset.read.options import whole_number
        from arrayfeed.job.predict import Predictor
        from arrayfeed.job.reuse import config_for

        predictor = Predictor(self._contents, function, x=x, y=y, raw=raw, inverse=inverse)
        config = config_for(
            self._contents,
            inputs,
            os.devnull,
            split=split,
            features=predictor.sources,
            table=table,
            reader=reader,
            allow_pickle=allow_pickle,
            accept=accept,
            stride=stride,
        )
        return predictor.run(config, whole_number("batch_size", batch_size, 1))

    def transform(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Apply the fitted steps to a batch of raw samples of any of the features.

        Tensors of PyTorch and JAX come back as such, on their device and with their gradients,
        also under `jax.jit`. So do TensorFlow's, in a traced function or under a `tf.GradientTape`.
        All else comes back as NumPy arrays.

        Values are cast to the raw type, and an overflow or a lost fraction is an error. But floats
        stay floats where the steps are arithmetic and give floats, so that a rotated or noisy uint8
        image passes. That excludes labels, and what a `preprocessing_fn` computes.

        An unknown label, or a sample that is too short for a step, is an error. In a traced
        function it is that framework's own error, raised when the function runs.

        Args:
            batch: An array, nested lists or a tensor for each feature, with equally many samples
                on the first axis. Masked values count as NaN, and `_index` is ignored. Samples of
                varying shape are a list or a `tf.RaggedTensor`, and come back so. An output that
                needs two features appears when both are given.
        """
        from arrayfeed.api.models import check_tensors

        check_tensors(self._contents, batch, are_raw=True)
        return self._contents.program.transform(batch)

    def inverse(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Take a batch of transformed values, such as predictions, back to their raw units.

        It takes the same libraries as `transform`, with gradients. Numbers come back as float64 or
        complex128, and ids as their labels; text comes back in NumPy from PyTorch and JAX. A scalar
        may come as `[batch, 1]`, as a model gives it, and keeps that shape. A feature whose steps
        cannot be undone gives an error that names the step.
        """
        from arrayfeed.api.models import check_tensors

        check_tensors(self._contents, batch, are_raw=False)
        return self._contents.inverse(batch)

    def layer(
        self, *names: str, inverse: bool = False, dtype: str = "float64", accept: Sequence[str] = ()
    ) -> "keras.Layer":
        """The fitted steps as a Keras 3 layer, on any backend.

        A feature of varying shape is a `tf.RaggedTensor`, or a dense batch whose samples share one
        shape. Text needs the TensorFlow backend. There, XLA can compile the layer unless it has
        text, labels, varying shapes, a feature's `dtype` or a `preprocessing_fn`.

        Args:
            names: The features; by default all. For one, the layer takes and gives a tensor, unless
                that one needs several raw features. Otherwise it takes and gives a dict.
            inverse: Undo the steps, as for a model's output.
            dtype: What it computes in. ONNX and LiteRT need "float32".
            accept: With "rounding", it takes input whose signal float32 has rounded away.
        """
        from arrayfeed.api.models import bundle

        require("keras", "`layer`")
        contents = bundle(self._contents, names, dtype, accept)
        from arrayfeed.keras import InverseLayer, TransformLayer

        return (InverseLayer if inverse else TransformLayer)(contents)

    def module(
        self, *names: str, inverse: bool = False, dtype: str = "float64", accept: Sequence[str] = ()
    ) -> "Steps":
        """The fitted steps as a PyTorch module. The arguments are those of `layer`.

        It takes no text, and runs on the device of its input. `.half()` and `.to(dtype)` change the
        type of its float32 results, and never its constants.
        """
        from arrayfeed.api.models import bundle

        require("torch", "`module`")
        contents = bundle(self._contents, names, dtype, accept)
        from arrayfeed.torch import Steps

        return Steps(contents, inverse=inverse)

    def classes(self, feature: str) -> list[Any]:
        """A feature's labels, in the order of their ids."""
        from arrayfeed.api.models import classes

        return classes(self._contents, feature)

    def class_weights(self, feature: str) -> dict[int, float]:
        """A weight for each class of `train`, so that all classes count the same in a loss.

        It is `samples / (classes * samples of the class)`. The keys are the ids, or the place of
        the 1 in a one-hot label. Text and negative labels need the step `vocabulary`.
        """
        from arrayfeed.dataset.read.weights import class_weights

        return class_weights(self.statistics, feature)

    def origin(self, index: int) -> "Origin":
        """Where in the input the sample with this `_index` came from."""
        return self._contents.sources.origin(index)

    def _chosen(self, pick: "Pick") -> "Chosen":
        """A loop that calls `load` for each epoch does not pay for the pass again."""
        if chosen := self._picks.get(pick):
            chosen.reader.check_files()
            return chosen
        chosen = pick.apply(self._contents)
        self._picks = dict([*self._picks.items(), (pick, chosen)][-_REMEMBERED_PICKS:])
        return chosen

    def __reduce__(self) -> tuple[type[Self], tuple[Folder, Manifest, int | None]]:
        return type(self), self._contents.__reduce__()[1]

    def __repr__(self) -> str:
        from arrayfeed.api.display import as_text

        return as_text(self._contents)

    def _repr_html_(self) -> str:
        from arrayfeed.api.display import as_html

        return as_html(self._contents)
